//! What an object says of itself. With the audit, that is enough to give a ledger that has lost its message a new item.

use gridpost_domain::{MessageId, MessageTypeName, NamespaceId, Qos, QueueName};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::item::is_default;
use crate::lineage::Resend;
use crate::message::Message;
use crate::point_entry::{Basis, Consignment};
use crate::source::Source;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    /// When it was stored. A copy of the object keeps this.
    pub at: Timestamp,
    pub config_version: u64,
    #[serde(flatten)]
    pub provenance: Provenance,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "most stamps are of the largest kind")]
pub enum Provenance {
    /// From a hub or a submitter. For a message that was listed, its type and QoS are what the list suggested.
    Received {
        source: Source,
        message_type: MessageTypeName,
        qos: Qos,
        #[serde(default, skip_serializing_if = "is_default")]
        queue_name: Option<QueueName>,
        #[serde(default, skip_serializing_if = "is_default")]
        ordinal: u64,
    },
    Part {
        of: MessageId,
        /// The message that its document first came as.
        document: MessageId,
        plan_key: String,
        #[serde(default, skip_serializing_if = "is_default")]
        queue_name: Option<QueueName>,
    },
    /// A resend, or with no `cut_from` a withdrawal.
    Made { namespace: NamespaceId, by: String, queue_name: QueueName, cut_from: Option<Box<CutFrom>> },
    /// Of a record.
    Accepted { basis: Basis },
}

/// Where the readings of a resend are from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CutFrom {
    pub message_id: MessageId,
    /// Of that message. Its pairs are left out, for room.
    pub consignment: Consignment,
    pub resend: Resend,
    /// It could not be cut to its namespace's time, and so lies under no tenant until it is decided.
    pub is_shared: bool,
}

impl Stamp {
    pub fn of_received(message: &Message, at: Timestamp) -> Self {
        let provenance = Provenance::Received {
            source: message.source.clone(),
            message_type: message.message_type().clone(),
            qos: message.qos(),
            queue_name: message.queue_name().cloned(),
            ordinal: message.ordinal,
        };
        Self { at, config_version: message.config_version, provenance }
    }
}
