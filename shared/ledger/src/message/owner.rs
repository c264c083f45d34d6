//! Whose a message is.

use gridpost_domain::{Fallback, NamespaceId, PolledNamespace, ResolvedNamespace};

use super::Message;
use crate::tenancy::Choice;

impl Message {
    /// The namespace that it lies under: in the audit, in lists and in counts.
    pub fn namespace(&self) -> &NamespaceId {
        self.tenancy.namespace(&self.source.polled)
    }

    pub fn polled(&self) -> &PolledNamespace {
        &self.source.polled
    }

    pub fn fallback(&self) -> Option<&Fallback> {
        self.source.fallback.as_ref()
    }

    pub fn resolved(&self) -> Option<&ResolvedNamespace> {
        self.tenancy.resolved.as_ref()
    }

    /// Whether it holds what the polled tenant may not see.
    pub fn is_shared(&self) -> bool {
        self.tenancy.is_shared
    }

    pub fn choice(&self) -> Option<&Choice> {
        self.tenancy.choice.as_ref()
    }

    /// For a replay: where its original went.
    pub fn replayed_from(&self) -> Option<&NamespaceId> {
        self.replay()?.namespace.as_ref()
    }

    /// The edition of the owners under which it passed the last check.
    pub fn checked_under(&self) -> Option<u64> {
        self.tenancy.checked_under
    }

    /// `None` while its audit items are held back.
    pub fn audited_under(&self) -> Option<&NamespaceId> {
        self.tenancy.audited_under.as_ref()
    }

    pub(crate) fn release_audit(&mut self) {
        self.tenancy.release_audit(&self.source.polled, &self.history);
    }
}
