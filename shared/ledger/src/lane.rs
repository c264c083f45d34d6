//! An EOIO queue. Only its head has a due time, so only its head is ever attempted, and a held lane costs nothing.

use std::collections::BTreeMap;

use gridpost_domain::{ConnectionId, MessageId, NamespaceId, QueueName, ReceiverId, digest_parts};
use serde::{Deserialize, Serialize};

use crate::draft::{Applied, Draft};
use crate::error::StorageError::Conflict;
use crate::item::{Entity, Key, is_default};
use crate::message::{Message, Place};
use crate::phase::{Phase, Route, Task};
use crate::work::{Tally, Work};

/// As many as keep a lane within one write unit.
const MOST_NEAR: usize = 24;

pub enum LaneName<'a> {
    FromConnection(&'a ConnectionId, &'a QueueName),
    FromSubmitter(&'a NamespaceId, &'a QueueName),
    /// One of the `EO_INBOUND_PARALLEL` queues of a connection or a submitting namespace.
    Parallel(&'a str, u32),
    /// All the ordered messages of a connection or a submitting namespace, where some may be split.
    Gate(&'a str),
    /// Those of them that wait behind a failure of one namespace's.
    OfOwner(&'a str, &'a NamespaceId, &'a QueueName),
    /// Those that have failed because the dates of this point do not cover them.
    OfLapsedPoint(&'a str, &'a str, &'a QueueName),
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
            Self::OfLapsedPoint(source, point, queue) => digest_parts(&["lapsed", source, point, queue.as_str()]),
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
    fn add(&mut self, draft: &mut Draft, entry: LaneEntry) {
        let is_deep = self.depth - 2 > self.near.len() as u64;
        if is_deep || self.near.len() == MOST_NEAR {
            draft.put(&entry);
        } else {
            self.near.insert(entry.place.rank(), entry.message_id);
        }
    }

    /// Takes out the first that waits, of the `depth` that do.
    fn take_next(&mut self, draft: &mut Draft) -> Applied<MessageId> {
        if self.depth > self.near.len() as u64 {
            let entry: LaneEntry = draft.first_of(Self::entries_of(&self.id))?.ok_or(Conflict)?;
            if self.near.first_key_value().is_none_or(|(rank, _)| entry.place.rank() < *rank) {
                draft.delete(entry.key());
                return Ok(entry.message_id);
            }
        }
        Ok(self.near.pop_first().ok_or(Conflict)?.1)
    }
}

impl Place {
    /// Sorts as the lane does.
    fn rank(&self) -> String {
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

/// Makes a message due: to be sent if it has a route, and else to be decided.
pub(crate) fn start(draft: &mut Draft, message: &mut Message, place: Option<Place>, route: Option<Route>) {
    let task = match route {
        Some(route) => Task::Send(place, route),
        None => Task::Decide(place),
    };
    message.enter(Phase::Active(task, Work::due(Tally::default(), draft.now)));
    draft.ring(message.ringing());
}

/// Appends a message. It starts at once only if the lane was empty.
pub(crate) fn join(draft: &mut Draft, message: &mut Message, name: &LaneName<'_>, route: Option<Route>) -> Applied<()> {
    let id = name.id();
    let is_lasting = match name {
        LaneName::ToReceiver(.., queue) => message.parent.is_none_or(|it| **queue != QueueName::generated_for(it)),
        _ => false,
    };
    let empty = Lane { id: id.clone(), head: None, tail: 0, depth: 0, is_lasting, near: BTreeMap::new() };
    let mut lane = draft.get(Lane::key_of(&id))?.unwrap_or(empty);
    lane.tail += 1;
    lane.depth += 1;
    let place = Place { lane: id, sequence: lane.tail, within: String::new() };
    if lane.head.is_none() {
        lane.head = Some(message.id);
        start(draft, message, Some(place), route);
    } else {
        lane.add(draft, LaneEntry { place: place.clone(), message_id: message.id });
        message.enter(Phase::Behind(place, route));
    }
    draft.put(&lane);
    Ok(())
}

/// Puts a part before all that waits behind its original, which is the head.
pub(crate) fn take_over(draft: &mut Draft, part: &mut Message, original: &Place, index: usize) -> Applied<()> {
    let mut lane: Lane = draft.get(Lane::key_of(&original.lane))?.ok_or(Conflict)?;
    lane.depth += 1;
    let place = Place { within: format!("{}{index:04}", original.within), ..original.clone() };
    lane.add(draft, LaneEntry { place: place.clone(), message_id: part.id });
    part.enter(Phase::Behind(place, None));
    draft.put(&lane);
    Ok(())
}

/// Gives up a message's place, if it has one. If that was the head, the next message starts.
pub(crate) fn leave(draft: &mut Draft, message_id: MessageId, place: Option<Place>) -> Applied<()> {
    let Some(place) = place else { return Ok(()) };
    // The reads are not one snapshot; what does not add up has changed in between.
    let mut lane: Lane = draft.get(Lane::key_of(&place.lane))?.ok_or(Conflict)?;
    lane.depth = lane.depth.checked_sub(1).ok_or(Conflict)?;
    if lane.head != Some(message_id) {
        if lane.near.remove(&place.rank()).is_none() {
            draft.delete(LaneEntry { place, message_id }.key());
        }
    } else if lane.depth == 0 {
        lane.head = None;
    } else {
        let next = Message::key_of(lane.take_next(draft)?);
        let mut next: Message = draft.get(next)?.ok_or(Conflict)?;
        let Phase::Behind(place, route) = next.phase()? else { return Err(Conflict.into()) };
        lane.head = Some(next.id);
        start(draft, &mut next, Some(place), route);
        draft.save(&next);
    }
    if lane.depth == 0 && !lane.is_lasting {
        draft.delete(lane.key());
    } else {
        draft.put(&lane);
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
        let mut table = Table::default();
        let mut ids = Vec::from_iter((0..MOST_NEAR + 4).map(|number| table.admitted(&number.to_string(), EOIO)));
        let leave = |table: &mut Table, id| table.apply(|it, book| cancel(it, book, "", id, &Cancellation::default()));
        for index in [MOST_NEAR + 2, 2] {
            leave(&mut table, ids.remove(index));
        }
        ids.push(table.admitted("late", EOIO));
        for id in ids {
            assert!(matches!(table.message(id).phase().unwrap(), Phase::Active(..)));
            leave(&mut table, id);
        }
        assert!(table.items.keys().all(|key| Message::is_key(&key.partition)));
    }
}
