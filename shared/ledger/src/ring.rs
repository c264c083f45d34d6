//! A queue message, which only says "look at this".

use gridpost_domain::{ConnectionId, MessageId, ReceiverId, digest_parts, shard_of};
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
    /// With none, the ring is a message group of its own, and so neither waits for another nor holds one up.
    pub track: Option<Track>,
}

/// A message group that rings for one hub's calls share. SQS gives a group to one function at a time, so the tracks
/// bound the calls to each hub, and nothing need bound the functions.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Track {
    peer: String,
    number: u32,
}

impl Track {
    pub const PER_PEER: u32 = 2;

    pub(crate) fn of_acknowledgement(connection: &ConnectionId, id: MessageId) -> Self {
        Self::new(["connection", connection.as_str()], id)
    }

    pub(crate) fn of_document(receiver: &ReceiverId, id: MessageId) -> Self {
        Self::new(["receiver", receiver.as_str()], id)
    }

    fn new(peer: [&str; 2], id: MessageId) -> Self {
        Self { peer: digest_parts(&peer), number: shard_of(&id.to_string(), Self::PER_PEER) }
    }

    /// `None` for the group of a single ring.
    pub fn of_group(group: &str) -> Option<Self> {
        let (peer, number) = group.split_once('#')?;
        Some(Self { peer: peer.to_owned(), number: number.parse().ok()? })
    }

    pub fn group(&self) -> String {
        format!("{}#{}", self.peer, self.number)
    }

    pub fn has_peer_of(&self, other: &Self) -> bool {
        self.peer == other.peer
    }
}
