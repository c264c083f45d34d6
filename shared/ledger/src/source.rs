//! How a message came in. None of it changes afterwards.

use gridpost_domain::{ConnectionId, Fallback, MessageId, PolledNamespace};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::classification::Overrides;
use crate::item::is_default;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub origin: Origin,
    pub polled: PolledNamespace,
    pub fallback: Option<Fallback>,
    pub received_at: Timestamp,
    /// Set for a file in an archive. Its other facts are the archive's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub packed: Option<Packed>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Packed {
    pub archive_id: MessageId,
    /// In the order of the names, from 0.
    pub index: usize,
    pub name: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// By a connection, which may lead to a folder too.
    Hub(HubOrigin),
    Submitted {
        by: String,
        /// The id of the schedule whose owners it has.
        #[serde(default, skip_serializing_if = "is_default")]
        schedule: Option<String>,
        /// Set only for an archive and its files. Any other message has them as its own QoS and queue name.
        #[serde(default, skip_serializing_if = "is_default")]
        overrides: Overrides,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HubOrigin {
    pub connection: ConnectionId,
    pub hub_id: String,
    pub inbound_source: String,
    pub content_type: Option<String>,
    pub correlation_id: Option<String>,
    pub sender: Option<String>,
    /// Set for what came from a folder. Its `hub_id` is then the file's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub file: Option<FileOrigin>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FileOrigin {
    /// The stand-in that has kept its turn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replaces: Option<MessageId>,
    /// Set for a stand-in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub untaken: Option<Untaken>,
}

/// A file that stays in its folder, as a poll has seen it. Both are digests.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Untaken {
    /// What keeps it from being taken.
    pub obstacle: String,
    /// By this it is known under another name.
    pub version: String,
}

impl Source {
    pub fn new(origin: Origin, polled: PolledNamespace, fallback: Option<Fallback>, received_at: Timestamp) -> Self {
        Self { origin, polled, fallback, received_at, packed: None }
    }
}

impl Origin {
    pub fn submitted_by(name: &str) -> Self {
        Self::Submitted { by: name.to_owned(), schedule: None, overrides: Overrides::default() }
    }
}

impl HubOrigin {
    /// For a hub that says nothing of a message but its id.
    pub fn new(connection: &ConnectionId, hub_id: &str, inbound_source: &str) -> Self {
        Self {
            connection: connection.clone(),
            hub_id: hub_id.to_owned(),
            inbound_source: inbound_source.to_owned(),
            content_type: None,
            correlation_id: None,
            sender: None,
            file: None,
        }
    }
}
