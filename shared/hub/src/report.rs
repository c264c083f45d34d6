use std::cell::RefCell;
use std::collections::BTreeMap;

use gridpost_domain::{ConnectionId, NamespaceId};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::task::ListTask;

pub(crate) const FRUITLESS_LIST: &str = "warning: the list keeps returning only messages that we have or do not want; \
    if the hub caps its lists, newer ones are hidden";

/// What a poll did for one namespace on one connection.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PollLine {
    pub connection_id: ConnectionId,
    pub namespace_id: NamespaceId,
    pub listed: usize,
    pub fetched: usize,
    /// Listed, but already known or of a type that the schedule does not name.
    pub skipped: usize,
    /// Recorded, and left for a later poll.
    pub pending: usize,
    pub notes: Vec<String>,
    pub errors: Vec<String>,
    pub certificate_expires_at: Option<Timestamp>,
}

#[derive(Default)]
pub(crate) struct PollReport(pub RefCell<BTreeMap<(ConnectionId, NamespaceId), PollLine>>);

impl PollReport {
    pub fn update(&self, connection: &ConnectionId, namespace: &NamespaceId, change: impl FnOnce(&mut PollLine)) {
        let mut lines = self.0.borrow_mut();
        let line = lines.entry((connection.clone(), namespace.clone())).or_insert_with(|| PollLine {
            connection_id: connection.clone(),
            namespace_id: namespace.clone(),
            listed: 0,
            fetched: 0,
            skipped: 0,
            pending: 0,
            notes: Vec::new(),
            errors: Vec::new(),
            certificate_expires_at: None,
        });
        change(line);
        line.notes.dedup();
        line.errors.dedup();
        line.errors.truncate(10);
    }

    pub fn into_lines(self) -> Vec<PollLine> {
        let mut lines = Vec::from_iter(self.0.into_inner().into_values());
        for line in &mut lines {
            // A hub rightly goes on listing what we are still fetching.
            line.notes.retain(|note| note != FRUITLESS_LIST || line.fetched + line.pending == 0);
            if line.notes.iter().any(|note| note == FRUITLESS_LIST) {
                tracing::warn!(connection_id = %line.connection_id, namespace_id = %line.namespace_id, "{FRUITLESS_LIST}");
            }
        }
        lines
    }

    pub fn note(&self, task: &ListTask<'_>, note: impl Into<String>) {
        self.update(task.connection_id(), task.namespace(), |line| line.notes.push(note.into()));
    }

    pub fn error(&self, connection: &ConnectionId, namespace: &NamespaceId, error: String) {
        tracing::warn!(connection_id = %connection, namespace_id = %namespace, error, "trouble while polling");
        self.update(connection, namespace, |line| line.errors.push(error));
    }
}
