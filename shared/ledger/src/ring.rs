//! A queue message, which only says "look at this".

use gridpost_domain::{MessageId, ReceiverId};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Queue {
    Inbound,
    Acknowledgements,
    Receiver(ReceiverId),
}

/// The body of a queue message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ring {
    Message(MessageId),
    /// Whichever message is at the head of this lane.
    Lane(String),
    Acknowledgement(MessageId),
}

#[derive(Debug, Clone)]
pub struct Ringing {
    pub queue: Queue,
    pub ring: Ring,
    pub attributes: Vec<(&'static str, String)>,
}
