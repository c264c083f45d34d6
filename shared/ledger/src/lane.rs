//! An EOIO queue. Only its head has a due time, so only its head is ever attempted, and a held lane costs nothing.

use std::collections::BTreeMap;

use gridpost_domain::{ConnectionId, MessageId, NamespaceId, QueueName, ReceiverId, digest_parts};
use serde::{Deserialize, Serialize};

use crate::error::StorageError::Conflict;
use crate::item::{Entity, Item, Key, decode, is_default};
use crate::message::Message;
use crate::phase::{Outbound, Phase, Place, Task};
use crate::transaction::{Applied, Need, Transaction};
use crate::work::{Tally, Work};

/// As many as keep a lane within one write unit.
const MOST_NEAR: usize = 24;

pub(crate) enum LaneName<'a> {
    FromConnection(&'a ConnectionId, &'a QueueName),
    FromSubmitter(&'a NamespaceId, &'a QueueName),
    /// One of the `EO_INBOUND_PARALLEL` queues of a connection or a submitting namespace.
    Parallel(&'a str, u32),
    /// All the ordered messages of a connection or a submitting namespace, where some may be split.
    Gate(&'a str),
    /// Those of them that wait behind a failure of one namespace's.
    OfOwner(&'a str, &'a NamespaceId, &'a QueueName),

    ToReceiver(&'a NamespaceId, &'a ReceiverId, &'a QueueName),
}

impl LaneName<'_> {
    pub(crate) fn id(&self) -> String {
        match self {
            Self::FromConnection(connection, queue) => {
                digest_parts(&["connection", connection.as_str(), queue.as_str()])
            }
            Self::FromSubmitter(namespace, queue) => digest_parts(&["submitter", namespace.as_str(), queue.as_str()]),
            Self::Parallel(source, number) => digest_parts(&["parallel", source, &number.to_string()]),
            Self::Gate(source) => digest_parts(&["gate", source]),
            Self::OfOwner(source, namespace, queue) => {
                digest_parts(&["owner", source, namespace.as_str(), queue.as_str()])
            }

            Self::ToReceiver(namespace, receiver, queue) => {
                digest_parts(&["receiver", namespace.as_str(), receiver.as_str(), queue.as_str()])
            }
        }
    }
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
    /// Some of those behind the head, by [`Place::rank`]. The others each have an entry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub near: BTreeMap<String, MessageId>,
}

/// A message behind the head. Every change to the entries also writes the lane, which so guards them.
#[derive(Serialize, Deserialize)]
pub struct LaneEntry {
    place: Place,
    pub message_id: MessageId,
}

impl Lane {
    pub fn key_of(id: &str) -> Key {
        Key::single(format!("lane#{id}"))
    }

    pub fn entries_of(id: &str) -> String {
        format!("entries#{id}")
    }

    /// Lines up a message that `depth` counts already.
    fn add(&mut self, transaction: &mut Transaction, entry: LaneEntry) {
        let is_deep = self.depth - 2 > self.near.len() as u64;
        if is_deep || self.near.len() == MOST_NEAR {
            transaction.put(&entry);
        } else {
            self.near.insert(entry.place.rank(), entry.message_id);
        }
    }

    /// Takes out the first that waits, of the `depth` that do.
    fn take_next(&mut self, transaction: &mut Transaction) -> Applied<MessageId> {
        if self.depth > self.near.len() as u64 {
            let entry: LaneEntry = transaction.first_of(Self::entries_of(&self.id))?.ok_or(Conflict)?;
            if self.near.first_key_value().is_none_or(|(rank, _)| entry.place.rank() < *rank) {
                transaction.delete(entry.key());
                return Ok(entry.message_id);
            }
        }
        Ok(self.near.pop_first().ok_or(Conflict)?.1)
    }
}

impl Place {
    /// Sorts as the lane does.
    pub fn rank(&self) -> String {
        format!("{:020}{}", self.sequence, self.within)
    }
}

impl Entity for Lane {
    fn key(&self) -> Key {
        Self::key_of(&self.id)
    }
}

impl Entity for LaneEntry {
    fn key(&self) -> Key {
        Key { partition: Lane::entries_of(&self.place.lane), sort: self.place.rank() }
    }
}

/// Makes a message due: to be sent if it is outbound, and else to be decided.
pub(crate) fn start(
    transaction: &mut Transaction,
    message: &mut Message,
    place: Option<Place>,
    outbound: Option<Outbound>,
) {
    let task = match outbound {
        Some(outbound) => Task::Send(place, outbound),
        None => Task::Decide(place),
    };
    message.phase = Phase::Active(task, Work::due(Tally::default(), transaction.now));
    transaction.ring(message.ringing());
}

/// Appends a message. It starts at once only if the lane was empty.
pub(crate) fn join(
    transaction: &mut Transaction,
    message: &mut Message,
    name: &LaneName<'_>,
    outbound: Option<Outbound>,
) -> Applied<()> {
    let id = name.id();
    let is_lasting = match name {
        LaneName::ToReceiver(.., queue) => message.parent().is_none_or(|it| **queue != QueueName::generated_for(it)),
        _ => false,
    };
    let empty = Lane { id: id.clone(), head: None, tail: 0, depth: 0, is_lasting, near: BTreeMap::new() };
    let mut lane = transaction.get(Lane::key_of(&id))?.unwrap_or(empty);
    lane.tail += 1;
    lane.depth += 1;
    let place = Place { lane: id, sequence: lane.tail, within: String::new() };
    if lane.head.is_none() {
        lane.head = Some(message.id);
        start(transaction, message, Some(place), outbound);
    } else {
        lane.add(transaction, LaneEntry { place: place.clone(), message_id: message.id });
        message.phase = Phase::Behind(place, outbound);
    }
    transaction.put(&lane);
    Ok(())
}

/// Puts a part before all that waits behind its original, or a file before all that waits behind its archive.
pub(crate) fn take_over(
    transaction: &mut Transaction,
    part: &mut Message,
    original: &Place,
    index: usize,
) -> Applied<()> {
    let mut lane: Lane = transaction.get(Lane::key_of(&original.lane))?.ok_or(Conflict)?;
    lane.depth += 1;
    let place = Place { within: format!("{}{index:04}", original.within), ..original.clone() };
    lane.add(transaction, LaneEntry { place: place.clone(), message_id: part.id });
    part.phase = Phase::Behind(place, None);
    transaction.put(&lane);
    Ok(())
}

/// Gives an undecided message's place to another. Returns whether it had one.
pub(crate) fn pass_place(transaction: &mut Transaction, from: &mut Message, to: &mut Message) -> Applied<bool> {
    let Some(place) = from.place().cloned() else { return Ok(false) };
    let mut lane: Lane = transaction.get(Lane::key_of(&place.lane))?.ok_or(Conflict)?;
    if lane.head == Some(from.id) {
        lane.head = Some(to.id);
        start(transaction, to, Some(place), None);
    } else {
        match lane.near.get_mut(&place.rank()) {
            Some(waiting) => *waiting = to.id,
            None => transaction.overwrite(&LaneEntry { place: place.clone(), message_id: to.id }),
        }
        to.phase = Phase::Behind(place, None);
    }
    transaction.put(&lane);
    from.phase = match from.phase.clone() {
        Phase::Active(_, work) => Phase::Active(Task::Decide(None), work),
        _ => Phase::Active(Task::Decide(None), Work::due(Tally::default(), transaction.now)),
    };
    Ok(true)
}

/// Gives up a message's place, if it has one. If that was the head, the next message starts.
pub(crate) fn leave(transaction: &mut Transaction, message_id: MessageId, place: Option<Place>) -> Applied<()> {
    let Some(place) = place else { return Ok(()) };
    // A lane that held only its head when the worker came to it is seldom joined before the worker is done.
    let is_quiet = |item: &Item| decode::<Lane>(item).is_ok_and(|lane| lane.depth == 1);
    let need = |key| Need::ItemToChangeIf(key, is_quiet);
    // The reads are not one snapshot; what does not add up has changed in between.
    let mut lane: Lane = transaction.get_as(need, Lane::key_of(&place.lane))?.ok_or(Conflict)?;
    lane.depth = lane.depth.checked_sub(1).ok_or(Conflict)?;
    if lane.head != Some(message_id) {
        if lane.near.remove(&place.rank()).is_none() {
            transaction.delete(LaneEntry { place, message_id }.key());
        }
    } else if lane.depth == 0 {
        lane.head = None;
    } else {
        let next = Message::key_of(lane.take_next(transaction)?);
        let mut next: Message = transaction.get(next)?.ok_or(Conflict)?;
        let Phase::Behind(place, outbound) = next.phase.clone() else { return Err(Conflict.into()) };
        lane.head = Some(next.id);
        start(transaction, &mut next, Some(place), outbound);
        transaction.save(&next);
    }
    if lane.depth == 0 && !lane.is_lasting {
        transaction.delete(lane.key());
    } else {
        transaction.put(&lane);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::{Cancellation, cancel};
    use crate::testing::*;

    #[test]
    fn order_holds_whether_a_message_waits_in_the_lane_or_in_an_entry() {
        let mut ledger = TestLedger::default();
        let mut ids = Vec::from_iter((0..MOST_NEAR + 4).map(|number| ledger.admitted(&number.to_string(), EOIO)));
        let leave = |ledger: &mut TestLedger, id| {
            ledger.apply(|it, config| cancel(it, config, "", id, &Cancellation::default()))
        };
        for index in [MOST_NEAR + 2, 2] {
            leave(&mut ledger, ids.remove(index));
        }
        ids.push(ledger.admitted("late", EOIO));
        for id in ids {
            assert!(matches!(ledger.message(id).phase(), Phase::Active(..)));
            leave(&mut ledger, id);
        }
        assert!(ledger.items.keys().all(|key| Message::is_key(&key.partition) || key.partition.starts_with("point#")));
    }
}
