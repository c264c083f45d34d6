//! Whose a message is, and what the audit of that namespace may show of it.

use gridpost_domain::{NamespaceId, PolledNamespace, ResolvedNamespace};

use crate::event::Event;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Tenancy {
    pub resolved: Option<ResolvedNamespace>,
    /// Until it is resolved, it lies under [`NamespaceId::shared`], because the polled tenant may not see all of it.
    pub is_shared: bool,
    pub choice: Option<Choice>,
    /// While it is on its way out: the edition of the owners under which it passed the last check.
    pub checked_under: Option<u64>,
    /// `None` holds the audit items back, until the namespace is resolved or cannot be.
    pub audited_under: Option<NamespaceId>,
    /// Its events up to this number happened while it lay under another namespace.
    pub moved_after: u32,
}

/// An operator's word on where a message goes, in place of the look-up.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Choice {
    pub namespace: NamespaceId,
    /// It holds even where the datasources are another namespace's.
    pub is_forced: bool,
}

impl Tenancy {
    pub fn namespace<'a>(&'a self, polled: &'a PolledNamespace) -> &'a NamespaceId {
        match &self.resolved {
            Some(resolved) => &resolved.0,
            None if self.is_shared => NamespaceId::shared(),
            None => &polled.0,
        }
    }

    /// The only kind of choice that a branch or a replay inherits.
    pub fn forced_choice(&self) -> Option<&Choice> {
        self.choice.as_ref().filter(|choice| choice.is_forced)
    }

    /// From now on its audit items are written, under the namespace that it lies under.
    pub fn release_audit(&mut self, polled: &PolledNamespace, history: &[Event]) {
        let namespace = self.namespace(polled).clone();
        let has_moved = match &self.audited_under {
            Some(earlier) => *earlier != namespace,
            None => history.iter().any(|event| event.happened.chooses_other_than(&namespace)),
        };
        if has_moved {
            self.moved_after = history.last().map_or(0, |last| last.number);
        }
        self.audited_under = Some(namespace);
    }
}
