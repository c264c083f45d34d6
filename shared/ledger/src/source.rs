//! How a message came in. None of it changes afterwards.

use gridpost_domain::{ConnectionId, Fallback, PolledNamespace};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub origin: Origin,
    pub polled: PolledNamespace,
    pub fallback: Option<Fallback>,
    pub received_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Hub(HubOrigin),
    Submitted { by: String },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HubOrigin {
    pub connection: ConnectionId,
    pub hub_id: String,
    pub inbound_source: String,
    pub content_type: Option<String>,
    pub correlation_id: Option<String>,
    pub sender: Option<String>,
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
        }
    }
}
