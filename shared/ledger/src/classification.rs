use gridpost_domain::{MessageTypeName, Qos, QueueName};

use crate::message::Message;
use crate::search::SearchKeys;

/// Type, QoS and queue name, which are fixed when a message comes in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Classification {
    pub message_type: MessageTypeName,
    pub qos: Qos,
    pub queue_name: Option<QueueName>,
    /// So that it can be found while it waits to be decided.
    pub keys: SearchKeys,
}

/// A submitter's own choices.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    pub qos: Option<Qos>,
    pub queue_name: Option<QueueName>,
}

const UNKNOWN: &str = "unknown";

impl Classification {
    /// For a document that nothing is known about. It is only ever rejected or failed.
    pub fn unknown(overrides: &Overrides) -> Self {
        let message_type: MessageTypeName = UNKNOWN.parse().expect("a valid name");
        let qos = overrides.qos.unwrap_or(Qos::ExactlyOnce);
        let queue_name = overrides.queue_name.clone().unwrap_or_else(|| (&message_type).into());
        let queue_name = (qos == Qos::ExactlyOnceInOrder).then_some(queue_name);
        Self { message_type, qos, queue_name, keys: SearchKeys::default() }
    }

    pub fn is_unknown(message_type: &MessageTypeName) -> bool {
        message_type.as_str() == UNKNOWN
    }

    pub fn apply_to(&self, message: &mut Message) {
        message.message_type = self.message_type.clone();
        message.qos = self.qos;
        message.queue_name = self.queue_name.clone();
        self.keys.apply_to(message);
    }
}
