//! Which pairs a document goes to.

use gridpost_config::TypeMatch;
use gridpost_domain::{Code, LedgerConfig, NamespaceId, OnNoReceiver, Problem, Qos, Target, choose_targets};
use gridpost_xml::{Tree, XPaths};

use crate::case::Case;
use crate::classify::unknown_namespace;
use crate::values::misconfigured;

impl Case<'_> {
    pub(crate) fn route(
        &self,
        tree: &Tree<'_>,
        namespace: &NamespaceId,
        found: TypeMatch<'_>,
        qos: Qos,
    ) -> Result<Vec<Target>, Problem> {
        let settings = self.config.namespaces.get(namespace).ok_or_else(|| unknown_namespace(namespace))?;
        if let Some(pair) = self.message.only_pair().cloned() {
            // The operator named the receiver for the namespace that the original lay under.
            let meant = self.message.replayed_from().unwrap_or(&self.message.polled().0);
            if namespace != meant && !settings.has_route_to(&pair.receiver) {
                let detail = "it has turned out to be this namespace's, which has no route to the replay's receiver; \
                              cancel this, and replay it without --to";
                return Err(Problem::new(Code::NamespaceNotAllowed, detail));
            }
            return Ok(vec![Target { pair, route: None }]);
        }
        let xpaths = XPaths::new(&found.version.xml_namespaces);
        let mut matched = Vec::new();
        for (index, route) in settings.routes.iter().enumerate().filter(|(_, route)| route.message_type == *found.name)
        {
            let is_match = match &route.when {
                Some(condition) => xpaths.is_true(tree, condition).map_err(misconfigured)?,
                None => true,
            };
            // A hub has had the document from whoever sent it, and is no receiver of readings.
            if is_match && !(self.message.resend().is_some() && self.config.is_hub(&route.pair)) {
                matched.push(Target { pair: route.pair.clone(), route: Some(index) });
            }
        }
        let on_no_receiver =
            if found.version.is_always_an_answer() { &OnNoReceiver::Ignore } else { &settings.on_no_receiver };
        choose_targets(matched, on_no_receiver, qos).map_err(|problem| {
            Problem::new(problem.code, format!("{} (type {}, routes/{namespace}.json)", problem.detail, found.name))
        })
    }
}
