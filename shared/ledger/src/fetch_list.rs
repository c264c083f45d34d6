//! A connection's listed messages that have not yet gone on to `process`, in list order.
//!
//! The list only fixes the order. It is tidied once a poll, so each message's own stage says whether it still counts.

use gridpost_domain::{ConnectionId, MessageId, MessageTypeName, NamespaceId};
use serde::{Deserialize, Serialize};

use crate::item::{Entity, Key, is_default};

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
}

/// The messages that one transaction recorded.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FetchPage {
    pub(crate) connection: ConnectionId,
    pub(crate) first_position: u64,
    pub entries: Vec<FetchEntry>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    NotFetched,
    Missed {
        times: u32,
        is_unread: bool,
    },
    Fetched,
    /// Admitted or cancelled. A message never comes back to the list.
    Left,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Counter {
    pub(crate) connection: ConnectionId,
    pub(crate) last_position: u64,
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

impl Entity for Counter {
    fn key(&self) -> Key {
        Key::single(format!("fetch-counter#{}", self.connection))
    }
}
