//! An EOIO queue. Only its head has a due time, so only its head is ever attempted, and a held lane costs nothing.

use gridpost_domain::{ConnectionId, MessageId, NamespaceId, QueueName, ReceiverId, State, digest_parts};
use serde::{Deserialize, Serialize};

use super::{Entity, Message, Store, Transaction, decode};
use crate::ports::{Key, Query};
use crate::{Result, StorageError};

pub enum LaneName<'a> {
    FromConnection(&'a ConnectionId, &'a QueueName),
    FromSubmitter(&'a NamespaceId, &'a QueueName),
    /// One of the `EO_INBOUND_PARALLEL` queues of a connection or a submitting namespace.
    Parallel(&'a str, u32),
    ToReceiver(&'a NamespaceId, &'a ReceiverId, &'a QueueName),
}

impl LaneName<'_> {
    fn id(&self) -> String {
        match self {
            Self::FromConnection(connection, queue) => {
                digest_parts(&["connection", connection.as_str(), queue.as_str()])
            }
            Self::FromSubmitter(namespace, queue) => digest_parts(&["submitter", namespace.as_str(), queue.as_str()]),
            Self::Parallel(source, number) => digest_parts(&["parallel", source, &number.to_string()]),
            Self::ToReceiver(namespace, receiver, queue) => {
                digest_parts(&["receiver", namespace.as_str(), receiver.as_str(), queue.as_str()])
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub lane: String,
    pub sequence: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lane {
    id: String,
    pub head: Option<MessageId>,
    /// The last sequence number given out.
    tail: u64,
    pub depth: u64,
    /// Receivers see this lane's sequence numbers, so it outlives its messages and they never start again.
    is_lasting: bool,
}

/// A message behind the head. Every change to the entries also writes the lane, which so guards them.
#[derive(Serialize, Deserialize)]
struct Entry {
    place: Place,
    message_id: MessageId,
}

impl Lane {
    pub fn key_of(id: &str) -> Key {
        Key::single(format!("lane#{id}"))
    }

    /// The first messages behind the head, in order.
    pub(crate) async fn successors(store: &Store, id: &str, limit: usize) -> Result<Vec<MessageId>> {
        let entries = store.ledger.query(&Query::first(entries_of(id), limit)).await?;
        entries.iter().map(|item| Ok(decode::<Entry>(item)?.message_id)).collect()
    }
}

impl Entity for Lane {
    fn key(&self) -> Key {
        Self::key_of(&self.id)
    }
}

fn entries_of(lane: &str) -> String {
    format!("entries#{lane}")
}

impl Place {
    fn entry_key(&self) -> Key {
        Key { partition: entries_of(&self.lane), sort: format!("{:020}", self.sequence) }
    }
}

impl Entity for Entry {
    fn key(&self) -> Key {
        self.place.entry_key()
    }
}

impl Transaction<'_> {
    /// Appends a message. It is due at once only if the lane was empty.
    pub(super) async fn enter_lane(&mut self, message: &mut Message, name: &LaneName<'_>) -> Result<()> {
        let id = name.id();
        let is_lasting = match name {
            LaneName::ToReceiver(.., queue) => message.parent.is_none_or(|it| **queue != QueueName::generated_for(it)),
            _ => false,
        };
        let empty = Lane { id: id.clone(), head: None, tail: 0, depth: 0, is_lasting };
        let mut lane = self.get(Lane::key_of(&id)).await?.unwrap_or(empty);
        lane.tail += 1;
        lane.depth += 1;
        let place = Place { lane: id, sequence: lane.tail };
        message.place = Some(place.clone());
        if lane.head.is_none() {
            lane.head = Some(message.id);
            self.make_due(message);
        } else {
            self.put(&Entry { place, message_id: message.id });
            message.state = State::Holding;
        }
        self.put(&lane);
        Ok(())
    }

    /// Takes a message out of its lane, if it has one. If it was the head, the next message becomes due.
    pub(crate) async fn leave_lane(&mut self, message: &mut Message) -> Result<()> {
        let Some(place) = message.place.take() else { return Ok(()) };
        // The reads are not one snapshot; what does not add up has changed in between.
        let mut lane: Lane = self.get(Lane::key_of(&place.lane)).await?.ok_or(StorageError::Conflict)?;
        lane.depth = lane.depth.checked_sub(1).ok_or(StorageError::Conflict)?;
        if lane.head != Some(message.id) {
            self.delete(place.entry_key());
        } else if lane.depth == 0 {
            lane.head = None;
        } else {
            let first = self.store.ledger.query(&Query::first(place.entry_key().partition, 1)).await?;
            let entry: Entry = decode(first.first().ok_or(StorageError::Conflict)?)?;
            let mut next: Message = self.get(Message::key_of(entry.message_id)).await?.ok_or(StorageError::Conflict)?;
            lane.head = Some(next.id);
            self.delete(entry.key());
            self.make_due(&mut next);
            self.save(next);
        }
        if lane.depth == 0 && !lane.is_lasting {
            self.delete(lane.key());
        } else {
            self.put(&lane);
        }
        Ok(())
    }
}
