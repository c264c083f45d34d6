//! What `process` has learned of a message, however far it got. It is stored with every kind of decision.

use gridpost_domain::{DatasourceId, ElementName, NamespaceId, ResolvedNamespace};

use crate::answer::MatchedAnswer;
use crate::classification::{Classification, SearchKeys};

#[derive(Debug, Default)]
pub struct Findings {
    pub root: Option<ElementName>,
    /// Set where the message came in under a type that does not claim its root.
    pub reclassified: Option<Classification>,
    pub keys: SearchKeys,
    pub datasources: Vec<DatasourceId>,
    pub placement: Placement,
    /// The schema that it has passed.
    pub validated_against: Option<String>,
    /// Its type has `split`, and it is not known to stay whole.
    pub may_split: bool,
    /// For a hub's answer: what it says of each message that it settles.
    pub answers: Vec<MatchedAnswer>,
}

/// What the look-up of its namespace has come to.
#[derive(Debug, Clone, PartialEq)]
pub enum Placement {
    Resolved {
        namespace: ResolvedNamespace,
        /// In words, for the audit.
        reason: String,
    },
    Unresolved {
        /// It holds what the polled tenant may not see.
        is_shared: bool,
        /// Nobody has its points, and it must hold up no others.
        is_stray: bool,
    },
}

impl Default for Placement {
    fn default() -> Self {
        Self::unresolved(false)
    }
}

impl Placement {
    pub fn unresolved(is_shared: bool) -> Self {
        Self::Unresolved { is_shared, is_stray: false }
    }

    pub fn namespace(&self) -> Option<&ResolvedNamespace> {
        match self {
            Self::Resolved { namespace, .. } => Some(namespace),
            Self::Unresolved { .. } => None,
        }
    }

    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Unresolved { is_shared: true, .. })
    }

    pub(crate) fn is_resolved_to(&self, namespace: &NamespaceId) -> bool {
        self.namespace().is_some_and(|resolved| resolved.0 == *namespace)
    }
}
