//! The shelves of the index, and the summary that each entry carries. `index.rs` says what lies where.

use gridpost_domain::{Code, DatasourceId, MessageId, MessageTypeName, NamespaceId, ReceiverId, State, shard_of};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::item::{IndexEntry, Key};
use crate::ring::Queue;
use crate::sort_key::{DUE, sortable, start_of};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Shelf {
    /// Has a due time; by queue, in the order in which `sweep` looks, which may be early.
    Due,
    /// Waits for its receiver; by the interface that is down, longest first.
    Parked(ReceiverId),
    /// Waits for its hub; by connection, longest first.
    ParkedAcknowledgements,
    /// Behind a predecessor, or still to be fetched; oldest first, like the rest.
    Held,
    /// For a hub's answer; by the time at which that is late.
    Awaiting,
    Failed,
    /// By a hub, in the order of those answers. They are finished too.
    Refused,
    /// Rejected without a word to the sender, until an operator has seen to it.
    Unheard,
    Finished(NamespaceId),
}

/// Enough of a message to filter, count and sweep by, without reading it. The names are short because they are stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub id: MessageId,
    #[serde(rename = "at")]
    pub received_at: Timestamp,
    /// Set for a collected file, which is not late before then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub due_at: Option<Timestamp>,
    #[serde(rename = "n")]
    pub ordinal: u64,
    #[serde(rename = "ns")]
    pub namespace: NamespaceId,
    #[serde(rename = "type")]
    pub message_type: MessageTypeName,
    pub state: State,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<Code>,
    #[serde(rename = "to", default, skip_serializing_if = "Option::is_none")]
    pub receiver: Option<ReceiverId>,
    /// `None` where there are too many to list here.
    #[serde(rename = "ds")]
    pub datasources: Option<Vec<DatasourceId>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<Queue>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lane: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_branch: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_part: bool,
    /// It shares the acknowledgements' queue, and is none.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_for_hub: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_replay: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unheard: bool,
    /// The entry stands for its acknowledgement too.
    #[serde(rename = "ack", default, skip_serializing_if = "std::ops::Not::not")]
    pub has_inline_ack: bool,
}

impl Summary {
    /// As if that had an entry of its own.
    pub fn of_acknowledgement(&self) -> Self {
        Self {
            state: State::Queued,
            queue: Some(Queue::Acknowledgements),
            code: None,
            receiver: None,
            lane: None,
            is_for_hub: false,
            has_inline_ack: false,
            ..self.clone()
        }
    }

    pub fn is_acknowledgement(&self) -> bool {
        self.queue == Some(Queue::Acknowledgements) && !self.is_for_hub
    }
}

impl Shelf {
    /// Where work waits for a peer, given the receivers that there have ever been.
    pub fn all_parked<'a>(receivers: impl IntoIterator<Item = &'a ReceiverId>) -> impl Iterator<Item = Self> {
        receivers.into_iter().cloned().map(Self::Parked).chain([Self::ParkedAcknowledgements])
    }

    /// One partition takes about a thousand writes a second.
    pub fn shards(&self) -> u32 {
        match self {
            Self::Due | Self::Held => 16,
            Self::Finished(_) => 4,
            Self::Parked(_)
            | Self::ParkedAcknowledgements
            | Self::Awaiting
            | Self::Failed
            | Self::Refused
            | Self::Unheard => 1,
        }
    }

    pub fn has_sections(&self) -> bool {
        matches!(self, Self::Due | Self::Parked(_) | Self::ParkedAcknowledgements)
    }

    pub fn partition(&self, shard: u32) -> String {
        match self {
            Self::Due => format!("{DUE}{shard}"),
            Self::Parked(receiver) => format!("parked#{receiver}#{shard}"),
            Self::ParkedAcknowledgements => format!("parked-acknowledgements#{shard}"),
            Self::Held => format!("held#{shard}"),
            Self::Awaiting => format!("awaiting#{shard}"),
            Self::Refused => format!("refused#{shard}"),
            Self::Unheard => format!("unheard#{shard}"),
            Self::Failed => format!("failed#{shard}"),
            Self::Finished(namespace) => format!("finished#{namespace}#{shard}"),
        }
    }

    pub fn has(&self, entry: &IndexEntry) -> bool {
        let first = self.partition(0);
        entry.key.partition.starts_with(first.trim_end_matches('0'))
    }

    pub(crate) fn entry(&self, section: &str, time: Timestamp, summary: &Summary) -> IndexEntry {
        let id = summary.id.to_string();
        let kind = if summary.is_acknowledgement() { "a" } else { "m" };
        let sort = format!("{}{}#{id}{kind}", start_of(section), sortable(time));
        IndexEntry {
            key: Key { partition: self.partition(shard_of(&id, self.shards())), sort },
            summary: serde_json::to_string(summary).expect("a summary has only text keys"),
        }
    }
}
