//! An acknowledgement that is owed. It has a job of its own, so that it never waits for a delivery or delays one.
//!
//! It lodges in its message's item, which saves two transactions. Once either has trouble, it moves to an item of its own.

use gridpost_domain::{AckState, ConnectionId, ElementName, MessageId, Problem, Rules, State};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::draft::{Applied, Draft};
use crate::event::{Happened, Step};
use crate::index::{Shelf, Summary, section_of};
use crate::item::{Entity, IndexEntry, Key, is_default};
use crate::job::Job;
use crate::message::Message;
use crate::ring::{Queue, Ring, Ringing};
use crate::work::{Park, Status, Tally, Work};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AckJob {
    pub message_id: MessageId,
    pub created_at: Timestamp,
    pub root: Option<ElementName>,
    /// `None` makes it positive.
    pub rejection: Option<Problem>,
    /// Set where only some parts are rejected, which this plan names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plan_key: Option<String>,
    pub job: Job,
    pub problem: Option<Problem>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub connection: Option<ConnectionId>,
    /// Waiting for its hub to recover.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_parked: bool,
    /// The oldest configuration that may send it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub config_version: u64,
    /// Its message, for the index.
    summary: Summary,
}

/// An [`AckJob`] that has had no trouble, less what its message says too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LodgedAck {
    created_at: Timestamp,
    root: Option<ElementName>,
    rejection: Option<Problem>,
    pub(crate) job: Job,
    #[serde(default, skip_serializing_if = "is_default")]
    plan_key: Option<String>,
}

impl AckJob {
    pub fn key_of(id: MessageId) -> Key {
        Key::single(format!("acknowledgement#{id}"))
    }

    pub fn lodged_in(message: &Message) -> Option<Self> {
        let LodgedAck { created_at, root, rejection, job, plan_key } = message.lodged_ack.clone()?;
        Some(Self {
            message_id: message.id,
            created_at,
            root,
            rejection,
            plan_key,
            job,
            problem: None,
            connection: message.hub().map(|hub| hub.connection.clone()),
            is_parked: false,
            config_version: message.config_version,
            summary: Summary::of(message).of_acknowledgement(),
        })
    }

    /// Wherever it is.
    pub(crate) fn owed_by(draft: &Draft, message: &Message) -> Applied<Option<Self>> {
        match Self::lodged_in(message) {
            None if message.owes_ack => draft.get(Self::key_of(message.id)),
            lodged => Ok(lodged),
        }
    }

    /// Writes it where it belongs now. The command saves a message that this changes.
    pub(crate) fn keep(&self, draft: &mut Draft, message: &mut Message) {
        match &mut message.lodged_ack {
            Some(lodged) if self.problem.is_none() && self.job.crashes == 0 => lodged.job = self.job.clone(),
            lodging => {
                *lodging = None;
                draft.put(self);
            }
        }
    }

    pub fn ringing(&self) -> Ringing {
        Ringing { queue: Queue::Acknowledgements, ring: Ring::Acknowledgement(self.message_id), attributes: Vec::new() }
    }

    /// The polled namespace answers, even for a message that moved to its fallback.
    pub fn settings<'r, R: Rules>(rules: &'r R, message: &Message, root: Option<&ElementName>) -> Option<&'r R::Ack> {
        rules.acknowledgement(&message.polled.0, &message.message_type, root)
    }

    /// `None` while it is parked.
    pub(crate) fn work(&self) -> Option<Work> {
        self.job.work(State::Queued, self.problem.clone()).filter(|_| !self.is_parked)
    }

    pub(crate) fn set_work(&mut self, work: Work) {
        ((self.job, _, self.problem), self.is_parked) = (Job::of(work), false);
    }

    pub(crate) fn park(&mut self, Park { tally, problem, not_before }: Park) {
        (self.job, self.problem, self.is_parked) =
            (Job { due: Some(not_before), ..Job::idle(tally) }, Some(problem), true);
    }

    /// As `set_work`, and tells its message if it has failed.
    pub(crate) fn carry_on(&mut self, now: Timestamp, message: &mut Message, work: Work) {
        if let Status::Failed(problem) = &work.status {
            message.note(now, Happened::failed(Step::Acknowledge, problem));
            message.ack = Some(AckState::Failed);
        }
        self.set_work(work);
    }
}

impl Entity for AckJob {
    fn key(&self) -> Key {
        Self::key_of(self.message_id)
    }

    fn index(&self) -> Option<IndexEntry> {
        let (code, queue) = (self.problem.as_ref().map(|problem| problem.code), Queue::Acknowledgements);
        let summary = |state| Summary { state, code, queue: Some(queue.clone()), lane: None, ..self.summary.clone() };
        Some(match (self.job.due, &self.connection) {
            (None, _) => Shelf::Failed.entry("", self.created_at, &summary(State::Failed)),
            (Some(due), Some(connection)) if self.is_parked => {
                Shelf::ParkedAcknowledgements.entry(connection.as_str(), due, &summary(State::Waiting))
            }
            (Some(due), _) => {
                Shelf::Due.entry(&section_of(&queue), self.job.sweep_at.unwrap_or(due), &summary(State::Queued))
            }
        })
    }
}

/// What a sender is told.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Receipt {
    /// As in [`AckJob`].
    pub rejection: Option<Problem>,
    pub plan_key: Option<String>,
}

impl Receipt {
    pub(crate) fn for_parts(rejection: Option<&Problem>, plan_key: &str) -> Self {
        Self { rejection: rejection.cloned(), plan_key: rejection.map(|_| plan_key.to_owned()) }
    }
}

/// Whether its sender is still to be told something.
pub(crate) fn is_answerable(rules: &impl Rules, message: &Message, root: Option<&ElementName>) -> bool {
    let is_original = message.replay.is_none() && message.part_of.is_none();
    message.hub().is_some() && is_original && message.ack.is_none() && !is_unheard(rules, message, root)
}

/// Whether no acknowledgement would tell the sender of a hub's message that it is rejected.
pub(crate) fn is_unheard(rules: &impl Rules, message: &Message, root: Option<&ElementName>) -> bool {
    let Some(hub) = message.hub() else { return false };
    !rules.takes_acknowledgements(&hub.connection) || AckJob::settings(rules, message, root).is_none()
}

/// Creates the message's one acknowledgement, if its type asks for one.
pub(crate) fn owe(
    draft: &mut Draft,
    rules: &impl Rules,
    message: &mut Message,
    root: Option<&ElementName>,
    rejection: Option<&Problem>,
) {
    owe_receipt(draft, rules, message, root, Receipt { rejection: rejection.cloned(), plan_key: None });
}

pub(crate) fn owe_receipt(
    draft: &mut Draft,
    rules: &impl Rules,
    message: &mut Message,
    root: Option<&ElementName>,
    Receipt { rejection, plan_key }: Receipt,
) {
    if !is_answerable(rules, message, root) {
        return;
    }
    (message.ack, message.owes_ack) = (Some(AckState::Pending), true);
    let job = Job::of(Work::due(Tally::default(), draft.now)).0;
    message.lodged_ack = Some(LodgedAck { created_at: draft.now, root: root.cloned(), rejection, job, plan_key });
    draft.ring(AckJob::lodged_in(message).map(|ack| ack.ringing()));
}

/// It was sent, or an operator gave it up.
pub(crate) fn settle(draft: &mut Draft, message: &mut Message, state: AckState) {
    (message.ack, message.owes_ack) = (Some(state), false);
    message.keep_until = Some(draft.now + draft.retention);
    if message.lodged_ack.take().is_none() {
        draft.delete(AckJob::key_of(message.id));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Fault;
    use crate::testing::*;

    #[test]
    fn it_gets_an_item_only_when_it_or_its_message_has_trouble() {
        let mut table = Table::default();
        let [well, refused, failed] = ["w", "r", "f"].map(|hub_id| table.routed(hub_id, EO));
        table.deliver(well, None);
        table.acknowledge(refused, Some(Fault::Temporary));
        table.deliver(failed, Some(Fault::Refusal));
        assert_eq!(
            [well, refused, failed].map(|id| table.items.contains_key(&AckJob::key_of(id))),
            [false, true, true]
        );
        table.now += LEASE;
        for id in [well, refused, failed] {
            table.acknowledge(id, None);
            assert_eq!((table.message(id).ack, table.ack(id)), (Some(AckState::Sent), None));
        }
    }
}
