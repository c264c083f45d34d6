//! The ledger's one index. Each message and each owed acknowledgement lies on exactly one shelf of it.
//! A message that lodges its acknowledgement lies on the due shelf for both, also if it is held or finished itself.
//!
//! The shelves of waiting work have sections, by queue or by peer, so that one backlog hides no other work.

use gridpost_domain::{Code, MessageId, MessageTypeName, NamespaceId, ReceiverId, State, shard_of};
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};

use crate::event::{Event, Happened};
use crate::item::{Entity, IndexEntry, Key};
use crate::message::{Message, Stage, Via};
use crate::ring::Queue;

const DUE: &str = "due#";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Shelf {
    /// Has a due time; by queue, in the order in which `sweep` looks, which may be early.
    Due,
    /// Waits for its receiver; by the interface that is down, longest first.
    Parked(ReceiverId),
    /// Waits for its hub; by connection, longest first.
    ParkedAcknowledgements,
    /// Behind a predecessor, or still to be fetched; oldest first, like the rest.
    Held,
    /// For a hub's verdict; by the time at which that is late.
    Awaiting,
    Failed,
    /// By a hub, in the order of those verdicts. They are finished too.
    Refused,
    /// Rejected without a word to the sender, until an operator has seen to it.
    Unheard,
    Finished(NamespaceId),
}

/// Enough of a message to filter, count and sweep by, without reading it. The names are short because they are stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub id: MessageId,
    #[serde(rename = "at")]
    pub received_at: Timestamp,
    #[serde(rename = "n")]
    pub ordinal: u64,
    #[serde(rename = "ns")]
    pub namespace: NamespaceId,
    #[serde(rename = "type")]
    pub message_type: MessageTypeName,
    pub state: State,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "known_code")]
    pub code: Option<Code>,
    #[serde(rename = "to", default, skip_serializing_if = "Option::is_none")]
    pub receiver: Option<ReceiverId>,
    /// `None` where there are too many to list here.
    #[serde(rename = "ds")]
    pub datasources: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<Queue>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lane: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_branch: bool,
    /// It shares the acknowledgements' queue, and is none.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_for_hub: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_replay: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unheard: bool,
    /// The entry stands for its acknowledgement too.
    #[serde(rename = "ack", default, skip_serializing_if = "std::ops::Not::not")]
    pub lodges_ack: bool,
}

/// A newer version's code does not keep an entry from being counted and swept.
fn known_code<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Code>, D::Error> {
    Ok(String::deserialize(deserializer)?.parse().ok())
}

impl Summary {
    pub fn of(message: &Message) -> Self {
        Self {
            id: message.id,
            received_at: message.received_at,
            ordinal: message.ordinal,
            namespace: message.namespace().clone(),
            message_type: message.message_type.clone(),
            state: message.state,
            code: message.problem.as_ref().map(|problem| problem.code),
            receiver: message.pair.as_ref().map(|pair| pair.receiver.clone()),
            // Left out until the next write, a moment later, which changes the entry anyway.
            datasources: match (&message.stage, message.state) {
                (Stage::CarryOut(_), State::Queued) => Some(Vec::new()),
                _ => (message.datasources.len() <= 4).then(|| message.datasources.clone()),
            },
            queue: message.queue(),
            lane: message.place.as_ref().map(|place| place.lane.clone()),
            is_branch: message.parent.is_some(),
            is_for_hub: message.stage == Stage::Deliver(Via::Hub),
            is_replay: message.replay.is_some(),
            is_unheard: message.is_unheard,
            lodges_ack: message.lodged_ack.is_some(),
        }
    }

    /// As if that had an entry of its own.
    pub fn of_acknowledgement(&self) -> Self {
        let (state, queue) = (State::Queued, Some(Queue::Acknowledgements));
        let (code, receiver, lane, is_for_hub, lodges_ack) = Default::default();
        Self { state, queue, code, receiver, lane, is_for_hub, lodges_ack, ..self.clone() }
    }

    pub fn is_acknowledgement(&self) -> bool {
        self.queue == Some(Queue::Acknowledgements) && !self.is_for_hub
    }
}

impl Shelf {
    /// Where work waits for a peer, given the receivers that there have ever been.
    pub fn all_parked<'a>(receivers: impl IntoIterator<Item = &'a ReceiverId>) -> impl Iterator<Item = Self> {
        receivers.into_iter().cloned().map(Self::Parked).chain([Self::ParkedAcknowledgements])
    }

    /// One partition takes about a thousand writes a second.
    pub fn shards(&self) -> u32 {
        match self {
            Self::Due | Self::Held => 16,
            Self::Finished(_) => 4,
            Self::Parked(_)
            | Self::ParkedAcknowledgements
            | Self::Awaiting
            | Self::Failed
            | Self::Refused
            | Self::Unheard => 1,
        }
    }

    pub fn has_sections(&self) -> bool {
        matches!(self, Self::Due | Self::Parked(_) | Self::ParkedAcknowledgements)
    }

    pub fn partition(&self, shard: u32) -> String {
        match self {
            Self::Due => format!("{DUE}{shard}"),
            Self::Parked(receiver) => format!("parked#{receiver}#{shard}"),
            Self::ParkedAcknowledgements => format!("parked-acknowledgements#{shard}"),
            Self::Held => format!("held#{shard}"),
            Self::Awaiting => format!("awaiting#{shard}"),
            Self::Refused => format!("refused#{shard}"),
            Self::Unheard => format!("unheard#{shard}"),
            Self::Failed => format!("failed#{shard}"),
            Self::Finished(namespace) => format!("finished#{namespace}#{shard}"),
        }
    }

    pub(crate) fn entry(&self, section: &str, time: Timestamp, summary: &Summary) -> IndexEntry {
        let id = summary.id.to_string();
        let kind = if summary.is_acknowledgement() { "a" } else { "m" };
        let sort = format!("{}{}#{id}{kind}", start_of(section), sortable(time));
        IndexEntry {
            key: Key { partition: self.partition(shard_of(&id, self.shards())), sort },
            summary: serde_json::to_string(summary).expect("a summary has only text keys"),
        }
    }
}

pub fn sortable(time: Timestamp) -> String {
    format!("{:015}", time.as_millisecond().max(0))
}

/// The section with no name comes first. It has all the entries of format 1.
pub fn start_of(section: &str) -> String {
    if section.is_empty() { String::new() } else { format!("~{section}#") }
}

pub fn end_of(section: &str) -> String {
    format!("{}~", start_of(section))
}

/// The section of a sort key, and the rest, which begins with its time.
pub fn split(sort: &str) -> (&str, &str) {
    sort.strip_prefix('~').and_then(|rest| rest.split_once('#')).unwrap_or(("", sort))
}

pub(crate) fn section_of(queue: &Queue) -> String {
    match queue {
        Queue::Inbound => "inbound".to_owned(),
        Queue::Acknowledgements => "acknowledgements".to_owned(),
        Queue::Receiver(receiver) => format!("to-{receiver}"),
    }
}

/// A move in the index costs two writes. So a due item keeps a spot that only makes `sweep` look early, and not yet.
pub(crate) fn in_old_spot(new: IndexEntry, old: Option<&IndexEntry>, now: Timestamp) -> IndexEntry {
    let earliest = format!("{}{}", start_of(split(&new.key.sort).0), sortable(now));
    let will_do = |old: &&IndexEntry| {
        old.key.partition == new.key.partition && (&earliest..&new.key.sort).contains(&&old.key.sort)
    };
    match old.filter(|old| old.key.partition.starts_with(DUE)).filter(will_do) {
        Some(old) => IndexEntry { key: old.key.clone(), ..new },
        None => new,
    }
}

/// Only where nobody needs to find the message on a shelf of its own: to wake it, time it out or mend it.
pub(crate) fn can_lodge_acknowledgement(message: &Message) -> bool {
    !message.is_parked && !matches!(message.state, State::Awaiting | State::Failed | State::Refused)
}

/// What is due in two queues has a section of its own, and so hides behind the backlog of neither.
fn with_acknowledgement(message: &Message, ack_sweep_at: Timestamp) -> IndexEntry {
    let of_acks = section_of(&Queue::Acknowledgements);
    let (section, sweep_at) = match message.job.sweep_at.zip(message.queue()) {
        Some((sweep_at, queue)) => (format!("{}+{of_acks}", section_of(&queue)), sweep_at.min(ack_sweep_at)),
        None => (of_acks, ack_sweep_at),
    };
    Shelf::Due.entry(&section, sweep_at, &Summary::of(message))
}

fn of_message(message: &Message) -> IndexEntry {
    if let Some(sweep_at) = message.lodged_ack.as_ref().and_then(|ack| ack.job.sweep_at) {
        return with_acknowledgement(message, sweep_at);
    }
    let (summary, received_at) = (Summary::of(message), message.received_at);
    let settled_at =
        |event: &Event| matches!(event.happened, Happened::Answered { settles: true, .. }).then_some(event.at);
    match (message.state, &message.stage) {
        (State::Awaiting, Stage::Await(until)) => return Shelf::Awaiting.entry("", *until, &summary),
        _ if message.is_unheard => return Shelf::Unheard.entry("", received_at, &summary),
        (State::Refused, _) => {
            return Shelf::Refused.entry(
                "",
                message.history.iter().rev().find_map(settled_at).unwrap_or(received_at),
                &summary,
            );
        }
        _ => {}
    }
    match (&message.pair, message.job.sweep_at.zip(message.queue())) {
        _ if message.state.is_final() => Shelf::Finished(message.namespace().clone()).entry("", received_at, &summary),
        _ if message.state == State::Failed => Shelf::Failed.entry("", received_at, &summary),
        (Some(pair), _) if message.is_parked => {
            let section = if summary.code == Some(Code::ReceiverDown) { pair.interface.as_str() } else { "" };
            Shelf::Parked(pair.receiver.clone()).entry(section, message.job.due.unwrap_or(received_at), &summary)
        }
        (_, Some((sweep_at, queue))) => Shelf::Due.entry(&section_of(&queue), sweep_at, &summary),
        _ => Shelf::Held.entry("", received_at, &summary),
    }
}

impl Entity for Message {
    fn key(&self) -> Key {
        Self::key_of(self.id)
    }

    fn index(&self) -> Option<IndexEntry> {
        Some(of_message(self))
    }

    fn expires_at(&self) -> Option<Timestamp> {
        // With no payload in the bucket, this item is all that keeps a cancelled message from being fetched after all.
        self.keep_until
            .filter(|_| self.state.is_final() && !self.owes_ack && !self.is_unheard && self.payload.is_some())
    }
}
