use gridpost_config::TypeMatch;
use gridpost_domain::{Code, NamespaceId, OnUnknownDatasource, Presence, Problem, ResolvedNamespace, shorten};

use super::{Case, Stop};
use crate::Result;

pub(super) enum Resolution {
    Resolved(ResolvedNamespace, String),
    Objected(Stop),
}

fn resolved(namespace: &NamespaceId, reason: impl Into<String>) -> Resolution {
    Resolution::Resolved(ResolvedNamespace(namespace.clone()), reason.into())
}

impl Case<'_> {
    pub(super) async fn resolve_namespace(&self, found: TypeMatch<'_>, datasources: &[String]) -> Result<Resolution> {
        let polled = &self.message.polled.0;
        if let Some(settled) = &self.message.settled {
            let reason = if self.message.replay.is_some() { "the original lies here" } else { "an operator chose it" };
            return Ok(resolved(&settled.0, reason));
        }
        if found.version.datasource.is_none() {
            return Ok(resolved(polled, "the type has no datasource"));
        }
        if datasources.is_empty() {
            return Ok(resolved(polled, "no datasource could be read"));
        }
        let mut searched = polled.to_string();
        match (self.presence(polled, datasources).await?, &self.message.fallback) {
            (Presence::All, _) => return Ok(resolved(polled, "the polled namespace has its datasources")),
            (Presence::Some, _) => return Ok(mixed(polled, datasources)),
            (Presence::None, None) => {}
            (Presence::None, Some(fallback)) => {
                let presence = if fallback.verify {
                    self.presence(&fallback.namespace, datasources).await?
                } else {
                    Presence::All
                };
                match presence {
                    Presence::All => {
                        let reason = format!("{polled} does not have its datasources, and this is its fallback");
                        return Ok(resolved(&fallback.namespace, reason));
                    }
                    Presence::Some => return Ok(mixed(&fallback.namespace, datasources)),
                    Presence::None => searched = format!("{polled} or its fallback {}", fallback.namespace),
                }
            }
        }
        let ids = shorten(&datasources.join(", "), 200);
        Ok(match found.settings.on_unknown_datasource {
            OnUnknownDatasource::Accept => resolved(polled, "its datasources are unknown, which the type accepts"),
            // The sender reads this one, and has no business with our namespaces.
            OnUnknownDatasource::Reject => Resolution::Objected(Stop::Rejected(Problem::new(
                Code::UnknownDatasource,
                format!("{ids} is not known"),
            ))),
            OnUnknownDatasource::Error => {
                let detail = format!("datasource {ids} is not known to {searched}");
                Resolution::Objected(Stop::Error(Problem::new(Code::UnknownDatasource, detail)))
            }
        })
    }

    async fn presence(&self, namespace: &NamespaceId, datasources: &[String]) -> Result<Presence> {
        Ok(Presence::of(self.lookups.count_datasources(namespace, datasources).await?, datasources.len()))
    }
}

fn mixed(namespace: &NamespaceId, datasources: &[String]) -> Resolution {
    let detail = format!("{namespace} has only some of its datasources: {}", shorten(&datasources.join(", "), 400));
    Resolution::Objected(Stop::Error(Problem::new(Code::MixedDatasources, detail)))
}
