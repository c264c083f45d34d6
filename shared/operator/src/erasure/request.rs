//! What is asked to be erased, and what has come of that.

use std::collections::BTreeSet;

use gridpost_domain::{DatasourceId, Interval, MessageId, NamespaceId, Tenure};
use jiff::Timestamp;
use serde::Serialize;

#[derive(Debug, Clone)]
pub struct Erasure {
    pub namespace: NamespaceId,
    pub datasource: Option<DatasourceId>,
    /// By the time measured, or else by that of reception.
    pub before: Option<Timestamp>,
    pub operator: String,
    pub reason: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Tally {
    /// As they were received. One may have many parts and replays.
    pub documents: usize,
    pub objects_deleted: usize,
    /// By one that has the rest.
    pub objects_replaced: usize,
    pub held: BTreeSet<Held>,
}

/// A message in which something stays that was asked for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Held {
    pub message_id: MessageId,
    pub obstacle: Obstacle,
    pub detail: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    /// Or an older message with the same readings is.
    Unfinished,
    ToBeReassigned,
    /// Its series cannot be cut from readings that must stay.
    Inseparable,
    Unreadable,
}

impl Erasure {
    pub(super) fn span(&self) -> Interval {
        self.before.map_or(Interval::ALWAYS, Interval::before)
    }

    pub(super) fn time(&self) -> Tenure {
        self.span().into()
    }
}

impl Tally {
    pub(super) fn add(&mut self, other: Self) {
        self.documents += other.documents;
        self.objects_deleted += other.objects_deleted;
        self.objects_replaced += other.objects_replaced;
        self.held.extend(other.held);
    }
}

impl Held {
    pub(super) fn of(message_id: MessageId, obstacle: Obstacle) -> Self {
        Self { message_id, obstacle, detail: None }
    }
}
