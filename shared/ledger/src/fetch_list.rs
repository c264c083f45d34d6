//! A connection's listed messages that have not yet gone on to `process`, in list order.
//!
//! The list only fixes the order. It is tidied once a poll, so each message's own phase says whether it still counts.
//! A message gets its item from the claim for its first get, or else when its page is tidied.

use gridpost_domain::{ConnectionId, Fallback, MessageId, MessageTypeName, NamespaceId, PolledNamespace, Qos};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::item::{Entity, Key, is_default};
use crate::message::Message;
use crate::phase::{Phase, Task};
use crate::rank::Turn;
use crate::source::{Origin, Source};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FetchEntry {
    pub message_id: MessageId,
    pub namespace: NamespaceId,
    pub message_type: MessageTypeName,
    /// It is EOIO, or nothing says yet that it is not.
    pub is_ordered: bool,
    /// Fetched ahead, and waiting for the ordered messages before it.
    pub is_fetched: bool,
    /// The gets that have brought no message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub misses: u32,
    /// One of them brought a reply that cannot be read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_unread: bool,
    /// Set until its message is known to have an item.
    #[serde(default, skip_serializing_if = "is_default")]
    pub listing: Option<ListedAs>,
}

/// All else that is known of a message before its get.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ListedAs {
    origin: Origin,
    pub received_at: Timestamp,
    ordinal: u64,
    config_version: u64,
    fallback: Option<Fallback>,
    qos: Qos,
}

impl FetchEntry {
    pub(crate) fn of(listed: &Message, Turn(received_at, ordinal): Turn) -> Self {
        let listing = ListedAs {
            origin: listed.origin().clone(),
            received_at,
            ordinal,
            config_version: listed.config_version,
            fallback: listed.fallback().cloned(),
            qos: listed.qos(),
        };
        Self {
            message_id: listed.id,
            namespace: listed.polled().0.clone(),
            message_type: listed.message_type().clone(),
            is_ordered: listed.is_ordered(),
            is_fetched: false,
            misses: 0,
            is_unread: false,
            listing: Some(listing),
        }
    }

    /// Its message as it was listed, if that may have no item yet.
    pub fn as_listed(&self) -> Option<Message> {
        let ListedAs { origin, received_at, ordinal, config_version, fallback, qos } = self.listing.clone()?;
        let source = Source::new(origin, PolledNamespace(self.namespace.clone()), fallback, received_at);
        let mut message = Message::listed(self.message_id, source, self.message_type.clone(), qos, config_version);
        message.ordinal = ordinal;
        Some(message)
    }
}

/// The messages that one transaction recorded.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FetchPage {
    pub connection: ConnectionId,
    pub first_position: u64,
    pub entries: Vec<FetchEntry>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FetchProgress {
    NotFetched,
    Missed {
        times: u32,
        is_unread: bool,
    },
    Fetched,
    /// Admitted or cancelled. A message never comes back to the list.
    Left,
}

impl FetchPage {
    pub fn partition(connection: &ConnectionId) -> String {
        format!("fetch#{connection}")
    }
}

impl Entity for FetchPage {
    fn key(&self) -> Key {
        Key { partition: Self::partition(&self.connection), sort: format!("{:020}", self.first_position) }
    }
}

impl FetchProgress {
    /// For a message that is not being attempted. `None` is one that has left the ledger.
    pub fn of(message: Option<&Message>) -> Self {
        match message.map(Message::phase) {
            Some(Phase::Active(Task::Fetch, work)) => Self::Missed { times: work.tally.attempts, is_unread: false },
            Some(Phase::Fetched(_)) => Self::Fetched,
            _ => Self::Left,
        }
    }
}
