//! Which shelf of the ledger's one index each message and each acknowledgement lies on, and when it expires.
//!
//! What must hold:
//! - Whatever is not finished can be found without a scan, because rings get lost. So each message and each owed
//!   acknowledgement lies on exactly one shelf, which says who looks for it: `sweep`, a peer's recovery, or an operator.
//! - One backlog hides no other work. So the shelves of waiting work have sections, by queue or by peer.
//! - The index lags. So an entry is only a hint, and a command reads the item before it acts.
//!
//! An item has one entry. A message with an inline acknowledgement therefore lies on the due shelf for both, even if
//! it is held or finished itself. `fresh.rs` says when another entry stands in for a message's own.

use gridpost_domain::{Code, State};
use jiff::Timestamp;

use crate::ack_job::{AckJob, AckPhase};
use crate::event::Happened;
use crate::item::{Entity, IndexEntry, Key};
use crate::message::Message;
use crate::phase::{Ending, Phase, Via};
use crate::ring::Queue;
use crate::shelf::{Shelf, Summary};
use crate::work::Work;

const MAX_DATASOURCES_IN_A_SUMMARY: usize = 4;
const NO_SECTION: &str = "";

impl Entity for Message {
    fn key(&self) -> Key {
        Self::key_of(self.id)
    }

    fn index(&self) -> Option<IndexEntry> {
        Some(match self.acknowledgement.inline().and_then(|inline| inline.work.sweep_at()) {
            Some(ack_sweep_at) => entry_with_acknowledgement(self, ack_sweep_at),
            None => entry_of(self),
        })
    }

    fn expires_at(&self) -> Option<Timestamp> {
        // With no payload in the bucket, this item is all that keeps a cancelled message from being fetched after all.
        let can_go = self.payload().is_some() || self.collected_file().is_some();
        if self.is_at_rest() && can_go { self.keep_until } else { None }
    }
}

impl Entity for AckJob {
    fn key(&self) -> Key {
        Self::key_of(self.message_id)
    }

    fn index(&self) -> Option<IndexEntry> {
        let summary = |state| Summary {
            state,
            code: self.problem().map(|problem| problem.code),
            queue: Some(Queue::Acknowledgements),
            lane: None,
            ..self.summary.clone()
        };
        Some(match &self.phase {
            AckPhase::Parked(park) => {
                Shelf::ParkedAcknowledgements.entry(self.connection.as_str(), park.not_before, &summary(State::Waiting))
            }
            AckPhase::Active(work) => match work.sweep_at() {
                Some(at) => Shelf::Due.entry(&section_of(&Queue::Acknowledgements), at, &summary(State::Queued)),
                None => Shelf::Failed.entry(NO_SECTION, self.created_at, &summary(State::Failed)),
            },
        })
    }
}

fn entry_of(message: &Message) -> IndexEntry {
    let summary = &Summary::of(message);
    let by_reception = |shelf: Shelf| shelf.entry(NO_SECTION, message.received_at(), summary);
    match &message.phase {
        Phase::Active(..) if message.state() == State::Failed => by_reception(Shelf::Failed),
        Phase::Active(_, work) => match message.phase.queue().zip(work.sweep_at()) {
            Some((queue, sweep_at)) => Shelf::Due.entry(&section_of(&queue), sweep_at, summary),
            // Its connection's fetch list leads to it.
            None => by_reception(Shelf::Held),
        },
        Phase::Fetched(_) | Phase::Behind(..) => by_reception(Shelf::Held),
        Phase::Parked(_, outbound, park) => {
            let pair = &outbound.pair;
            let section = if park.problem.code == Code::ReceiverDown { pair.interface.as_str() } else { NO_SECTION };
            Shelf::Parked(pair.receiver.clone()).entry(section, park.not_before, summary)
        }
        Phase::Awaiting(wait) => Shelf::Awaiting.entry(NO_SECTION, wait.until, summary),
        Phase::Unanswered(..) => by_reception(Shelf::Failed),
        Phase::Done(finish) => match finish.ending {
            Ending::Rejected { is_unheard: true, .. } => by_reception(Shelf::Unheard),
            Ending::Refused(_) => Shelf::Refused.entry(NO_SECTION, settled_at(message), summary),
            _ => by_reception(Shelf::Finished(message.namespace().clone())),
        },
    }
}

/// What is due in two queues has a section of its own, and so hides behind the backlog of neither.
fn entry_with_acknowledgement(message: &Message, ack_sweep_at: Timestamp) -> IndexEntry {
    let summary = &Summary::of(message);
    let ack_section = section_of(&Queue::Acknowledgements);
    match message.phase.queue().zip(message.phase.work().and_then(Work::sweep_at)) {
        Some((queue, sweep_at)) => {
            Shelf::Due.entry(&format!("{}+{ack_section}", section_of(&queue)), sweep_at.min(ack_sweep_at), summary)
        }
        None => Shelf::Due.entry(&ack_section, ack_sweep_at, summary),
    }
}

/// Whether somebody must find the message on a shelf of its own: to wake it, time it out or mend it.
pub(crate) fn needs_own_shelf(message: &Message) -> bool {
    matches!(message.phase, Phase::Parked(..))
        || matches!(message.state(), State::Awaiting | State::Failed | State::Refused)
}

fn section_of(queue: &Queue) -> String {
    match queue {
        Queue::Inbound => "inbound".to_owned(),
        Queue::Acknowledgements => "acknowledgements".to_owned(),
        Queue::Receiver(receiver) => format!("to-{receiver}"),
    }
}

fn settled_at(message: &Message) -> Timestamp {
    let mut newest_first = message.history.iter().rev();
    let settling = newest_first.find(|event| matches!(event.happened, Happened::Answered { settles: true, .. }));
    settling.map_or(message.received_at(), |event| event.at)
}

impl Summary {
    pub fn of(message: &Message) -> Self {
        let datasources =
            (message.datasources().len() <= MAX_DATASOURCES_IN_A_SUMMARY).then(|| message.datasources().to_vec());
        Self {
            id: message.id,
            received_at: message.received_at(),
            due_at: message.collected_file().map(|file| file.due_at),
            ordinal: message.ordinal,
            namespace: message.namespace().clone(),
            message_type: message.message_type().clone(),
            state: message.state(),
            code: message.problem().map(|problem| problem.code),
            receiver: message.pair().map(|pair| pair.receiver.clone()),
            datasources,
            queue: message.phase.queue(),
            lane: message.place().map(|place| place.lane.clone()),
            is_branch: message.parent().is_some(),
            is_part: message.part_of().is_some(),
            is_for_hub: message.phase.outbound().is_some_and(|outbound| outbound.via == Via::Hub),
            is_replay: message.replay().is_some(),
            is_unheard: message.is_unheard(),
            has_inline_ack: message.acknowledgement.inline().is_some(),
        }
    }
}
