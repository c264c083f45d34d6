//! The steps of a decision, in the order of `docs/routing.md`.

use gridpost_config::{Config, TypeMatch};
use gridpost_domain::{Code, NamespaceId, Problem, Qos, Target, choose_targets};
use gridpost_ledger::commands::Findings;
use gridpost_ledger::{Message, Overrides, Result};
use gridpost_xml::{Document, Payload, Tree, XPaths, signature};

use crate::case::{Case, Outcome, Stop};
use crate::classify::{classification_of, type_in, unknown_namespace};
use crate::namespace::Resolution;
use crate::record::{Content, distinct_values, misconfigured};

impl Case<'_> {
    pub async fn decide(&self) -> Result<(Findings, Outcome)> {
        let mut findings = Findings::default();
        let outcome = match self.run_steps(&mut findings).await {
            Ok((targets, content)) => Outcome::Accepted { targets, content },
            Err(Stop::Rejected(problem)) => Outcome::Rejected(problem),
            Err(Stop::Error(problem)) => Outcome::Error(problem),
            Err(Stop::Storage(error)) => return Err(error),
        };
        Ok((findings, outcome))
    }

    async fn run_steps(&self, findings: &mut Findings) -> Result<(Vec<Target>, Content), Stop> {
        let document = self.authentic_document()?;
        let tree = document.parse().map_err(Stop::Rejected)?;
        let root = findings.root.insert(tree.root_name());

        let polled_type = type_in(self.config, &self.message.polled.0, root, self.message).map_err(Stop::Error)?;
        if *polled_type.name != self.message.message_type || self.may_lack_queue_name() {
            let classification = classification_of(polled_type, Some(&tree), &Overrides::default());
            findings.reclassified = Some(classification.map_err(Stop::Error)?);
        }
        findings.datasources = datasources_of(&tree, polled_type).map_err(Stop::Error)?;

        // An objection waits until the document is known to be valid, because an invalid one is rejected regardless.
        let objection = match self.resolve_namespace(polled_type, &findings.datasources).await? {
            Resolution::Resolved(namespace, reason) => {
                findings.resolved = Some((namespace, reason));
                None
            }
            Resolution::Objected(stop, owners) => {
                owners.bring_forward(&mut findings.datasources);
                Some(stop)
            }
        };
        let namespace = findings.resolved.as_ref().map_or(&self.message.polled.0, |(resolved, _)| &resolved.0);
        let own_type = type_in(self.config, namespace, root, self.message).map_err(Stop::Error)?;

        self.validate(&tree, own_type).await?;
        findings.validated_against = Some(own_type.version.schema.clone());

        let content =
            Content::read(&tree, own_type, findings.datasources.clone()).map_err(|problem| match problem.code {
                Code::InvalidSeries | Code::TooLarge => Stop::Rejected(problem),
                _ => Stop::Error(problem),
            })?;
        objection.map_or(Ok(()), Err)?;

        let qos = findings.reclassified.as_ref().map_or(self.message.qos, |classification| classification.qos);
        let targets = self.route(&tree, namespace, own_type, qos).map_err(Stop::Error)?;
        Ok((targets, content))
    }

    /// Format 1 let a document of an unknown version in under its type's name, and a cancelled one can be replayed.
    fn may_lack_queue_name(&self) -> bool {
        let Message { qos, queue_name, message_type, .. } = self.message;
        let is_stand_in = queue_name.as_ref().is_none_or(|name| name.as_str() == message_type.as_str());
        *qos == Qos::ExactlyOnceInOrder && is_stand_in && self.message.hub().is_some()
    }

    fn authentic_document(&self) -> Result<Document, Stop> {
        let document = Document::extract(self.payload);
        let breaks_a_limit = document.as_ref().is_err_and(|problem| problem.code != Code::NotWellFormed);
        if !self.trusted_signers.is_empty() && !breaks_a_limit {
            signature::verify(self.payload, self.trusted_signers)
                .map_err(|problem| Stop::Error(Problem { code: Code::BadSignature, ..problem }))?;
        }
        document.map_err(Stop::Rejected)
    }

    async fn validate(&self, tree: &Tree<'_>, found: TypeMatch<'_>) -> Result<(), Stop> {
        let path = &found.version.schema;
        let schema = self.lookups.schema(path).await?;
        let schema =
            schema.map_err(|error| Stop::Error(Problem::new(Code::BadConfiguration, format!("{path}: {error}"))))?;
        schema.validate(tree).map_err(Stop::Rejected)
    }

    fn route(
        &self,
        tree: &Tree<'_>,
        namespace: &NamespaceId,
        found: TypeMatch<'_>,
        qos: Qos,
    ) -> Result<Vec<Target>, Problem> {
        if let Some(pair) = self.message.replay.as_ref().and_then(|replay| replay.to.clone()) {
            return Ok(vec![Target { pair, route: None }]);
        }
        let settings = self.config.namespaces.get(namespace).ok_or_else(|| unknown_namespace(namespace))?;
        let xpaths = XPaths::new(&found.version.xml_namespaces);
        let mut matched = Vec::new();
        for (index, route) in settings.routes.iter().enumerate().filter(|(_, route)| route.message_type == *found.name)
        {
            if route.when.as_ref().map_or(Ok(true), |when| xpaths.is_true(tree, when)).map_err(misconfigured)? {
                matched.push(Target { pair: route.pair.clone(), route: Some(index) });
            }
        }
        choose_targets(matched, &settings.on_no_receiver, qos).map_err(|problem| {
            Problem::new(problem.code, format!("{} (type {}, routes/{namespace}.json)", problem.detail, found.name))
        })
    }
}

/// Reads an accepted message again, under the configuration that accepted it.
pub fn content_again(config: &Config, message: &Message, payload: Payload<'_>) -> Result<Content, Problem> {
    let document = Document::extract(payload)?;
    let tree = document.parse()?;
    let root = tree.root_name();
    let datasources = datasources_of(&tree, type_in(config, &message.polled.0, &root, message)?)?;
    Content::read(&tree, type_in(config, message.namespace(), &root, message)?, datasources)
}

fn datasources_of(tree: &Tree<'_>, found: TypeMatch<'_>) -> Result<Vec<String>, Problem> {
    found.version.datasource.as_ref().map_or(Ok(Vec::new()), |expression| distinct_values(tree, found, expression))
}
