//! Whose message it is: the table in `docs/routing.md`.

use gridpost_config::{Fallback, TypeMatch};
use gridpost_domain::{Code, NamespaceId, OnUnknownDatasource, Presence, Problem, ResolvedNamespace, shorten};
use gridpost_ledger::Result;

use crate::case::{Case, Stop};
use crate::owners::Owners;

pub(crate) enum Resolution {
    Resolved(ResolvedNamespace, String),
    Objected(Stop, Owners),
}

fn resolved(namespace: &NamespaceId, reason: impl Into<String>) -> Resolution {
    Resolution::Resolved(ResolvedNamespace(namespace.clone()), reason.into())
}

impl Case<'_> {
    pub(crate) async fn resolve_namespace(&self, found: TypeMatch<'_>, datasources: &[String]) -> Result<Resolution> {
        let polled = &self.message.polled.0;
        if let Some(ResolvedNamespace(settled)) = &self.message.settled {
            return match (self.message.is_forced, &self.message.replay) {
                (true, Some(_)) => Ok(resolved(settled, "the original lies here")),
                (true, None) => Ok(resolved(settled, "an operator chose it, by force")),
                (false, _) => self.unless_anothers(settled, datasources, "an operator chose it".to_owned()).await,
            };
        }
        if found.version.datasource.is_none() {
            return Ok(resolved(polled, "the type has no datasource"));
        }
        if datasources.is_empty() {
            return Ok(resolved(polled, "no datasource could be read"));
        }
        let reason = format!("{polled} does not have its datasources, and this is its fallback");
        match (self.presence(polled, datasources).await?, &self.message.fallback) {
            (Presence::All, _) => Ok(resolved(polled, "the polled namespace has its datasources")),
            (Presence::Some, _) => self.mixed(polled, datasources).await,
            (Presence::None, None) => Ok(self.unknown(found, datasources, polled.to_string())),
            (Presence::None, Some(Fallback { namespace, verify })) => match self
                .presence(namespace, datasources)
                .await?
            {
                Presence::All => Ok(resolved(namespace, reason)),
                _ if !verify => self.unless_anothers(namespace, datasources, reason).await,
                Presence::Some => self.mixed(namespace, datasources).await,
                Presence::None => Ok(self.unknown(found, datasources, format!("{polled} or its fallback {namespace}"))),
            },
        }
    }

    async fn presence(&self, namespace: &NamespaceId, datasources: &[String]) -> Result<Presence> {
        Ok(Presence::of(self.lookups.count_datasources(namespace, datasources).await?, datasources.len()))
    }

    async fn owners_of(&self, datasources: &[String]) -> Result<Owners> {
        Owners::read(self.config, async |namespace| self.lookups.known_datasources(namespace, datasources).await).await
    }

    /// A namespace may be given datasources that nobody has, and never those that only another has.
    async fn unless_anothers(
        &self,
        namespace: &NamespaceId,
        datasources: &[String],
        reason: String,
    ) -> Result<Resolution> {
        let owners = self.owners_of(datasources).await?;
        let Some(strangers) = owners.strangers_to(namespace) else { return Ok(resolved(namespace, reason)) };
        let code = if owners.includes(namespace) { Code::MixedDatasources } else { Code::ForeignDatasource };
        let problem = Problem::new(code, format!("it cannot go to {namespace}{}", self.naming(Some(strangers))));
        Ok(Resolution::Objected(Stop::Error(problem), owners))
    }

    async fn mixed(&self, namespace: &NamespaceId, datasources: &[String]) -> Result<Resolution> {
        let owners = self.owners_of(datasources).await?;
        let (strangers, ids) = (self.naming(owners.strangers_to(namespace)), shorten(&datasources.join(", "), 400));
        let detail = format!("{namespace} has only some of its datasources{strangers}: {ids}");
        Ok(Resolution::Objected(Stop::Error(Problem::new(Code::MixedDatasources, detail)), owners))
    }

    /// A submitter may get to read the problem, and must not learn from it whose a datasource is.
    fn naming(&self, strangers: Option<String>) -> String {
        strangers.filter(|_| self.message.hub().is_some()).map(|it| format!(" ({it})")).unwrap_or_default()
    }

    fn unknown(&self, found: TypeMatch<'_>, datasources: &[String], searched: String) -> Resolution {
        let (ids, problem) = (shorten(&datasources.join(", "), 200), |it| Problem::new(Code::UnknownDatasource, it));
        let stop = match found.settings.on_unknown_datasource {
            OnUnknownDatasource::Accept => {
                return resolved(&self.message.polled.0, "its datasources are unknown, which the type accepts");
            }
            // The sender reads this one, and has no business with our namespaces.
            OnUnknownDatasource::Reject => Stop::Rejected(problem(format!("{ids} is not known"))),
            OnUnknownDatasource::Error => Stop::Error(problem(format!("datasource {ids} is not known to {searched}"))),
        };
        Resolution::Objected(stop, Owners::default())
    }
}
