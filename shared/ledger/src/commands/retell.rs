//! Does to a message what one of its events did when it happened. The history has the event already.
//!
//! A message gives up its place as soon as it has moved on, but joins no lane here. Only where it ends is worth that.

use gridpost_domain::{
    Code, DatasourceId, ElementName, HubVerdict, LedgerConfig, MessageId, Pair, PlannedDelivery, Problem, State,
};
use jiff::Timestamp;

use super::cancel::{note_what_is_lacking, rejection_for_sender};
use super::reassign::REASSIGNED;
use super::retry::renew_acknowledgement;
use crate::ack_job::AckJob;
use crate::acknowledgement::{Acknowledgement, Receipt};
use crate::classification::Classification;
use crate::event::{Event, Happened, Step};
use crate::identity::{count_again, note_lacking_part, receipt_of, stop_counting};
use crate::message::Message;
use crate::moves::{finish, mark_heard};
use crate::owing::{give_up, mark_sent, owe, would_be_unheard};
use crate::phase::{Ending, FollowUp, Needless, Outbound, Phase, Task, Via, Wait};
use crate::register::BusinessKey;
use crate::sent::Sent;
use crate::trail::Trail;
use crate::transaction::{Applied, Transaction};
use crate::undelivered::Undelivered;
use crate::work::{Tally, Work};
use crate::{keys, lane};

/// What a decision reads from a document, and the audit does not have.
#[derive(Debug)]
pub struct Reread {
    pub root: ElementName,
    pub classification: Classification,
    pub datasources: Vec<DatasourceId>,
    pub business_keys: Vec<BusinessKey>,
}

pub(super) struct Retelling<'a, C> {
    pub transaction: &'a mut Transaction,
    pub config: &'a C,
    pub message: Message,
    pub document: Option<&'a Reread>,
    /// For a message that is accepted or split.
    pub receipt: Option<&'a Receipt>,
    /// It has a task, and no place for that yet.
    pub needs_lining_up: bool,
}

impl<C: LedgerConfig> Retelling<'_, C> {
    pub fn follow(&mut self, event: &Event) -> Applied<()> {
        let at = event.at;
        match &event.happened {
            Happened::Routed { deliveries } => self.route(deliveries, at)?,
            Happened::Split { .. } => {
                self.owe(self.receipt.cloned().unwrap_or_default(), at);
                self.finish(Ending::Split)?;
            }
            Happened::Unpacked { files, .. } => {
                self.message.document.files_unpacked = *files;
                self.finish(Ending::Unpacked)?;
            }
            Happened::Rejected(problem) => {
                self.owe(Receipt::negative(problem.clone()), at);
                let is_unheard = would_be_unheard(self.config, &self.message, self.document.map(|it| &it.root));
                self.finish(Ending::Rejected { problem: problem.clone(), is_unheard })?;
            }
            Happened::Duplicate { duplicate_of } => self.leave_out(Needless::CopyOf(*duplicate_of), at)?,
            Happened::Superseded { superseded_by } => self.leave_out(Needless::SupersededBy(*superseded_by), at)?,
            Happened::Delivered { pair, attempt, follows_up, .. } => self.deliver(pair, *attempt, *follows_up)?,
            Happened::FollowedUp { .. } => self.finish(Ending::Delivered)?,
            Happened::Sending { request_key, .. } => request_key.clone_into(&mut self.sent().request_key),
            Happened::Awaiting { pair, attempt, until, .. } => {
                self.sent().was_taken = true;
                let tally = Tally { attempts: *attempt, ..Tally::default() };
                self.move_to(Phase::Awaiting(Wait { pair: pair.clone(), until: *until, tally }))?;
            }
            Happened::Answered { answer_id, answer, reasons, settles, .. } => {
                Trail::change(self.transaction, self.message.id, |trail| trail.add_answer(*answer_id))?;
                if *settles {
                    self.settle(*answer, Some(*answer_id), Ending::by_verdict(*answer, reasons))?;
                }
            }
            Happened::AcceptedBySilence => self.settle(HubVerdict::Accepted, None, Ending::Delivered)?,
            Happened::Failed { code: Code::NoAnswer, detail, .. } => {
                if let Phase::Awaiting(wait) = self.message.phase.clone() {
                    self.message.phase = Phase::Unanswered(wait, Problem::new(Code::NoAnswer, detail));
                }
            }
            Happened::Acknowledged { acknowledgement_key, .. } => self.acknowledge(acknowledgement_key),
            Happened::Retried { step: Step::Acknowledge, .. } => {
                if let Some(job) = self.transaction.get::<AckJob>(AckJob::key_of(self.message.id))? {
                    renew_acknowledgement(self.transaction, &mut self.message, job)?;
                }
            }
            Happened::Retried { .. } => self.retry()?,
            Happened::Cancelled { step: Step::Acknowledge, .. } => give_up(self.transaction, &mut self.message),
            Happened::Cancelled { reason, reject, may_have_arrived, .. } => {
                if *reject {
                    let rejection = rejection_for_sender(self.last_failure(event).as_ref(), reason.as_deref());
                    self.owe(Receipt::negative(rejection), at);
                }
                let still_counts = *may_have_arrived || reason.as_deref() == Some(REASSIGNED);
                self.cancel(still_counts, self.last_failure(event))?;
            }
            Happened::Dismissed { .. } | Happened::Replayed { .. } => mark_heard(self.transaction, &mut self.message),
            _ => {}
        }
        Ok(())
    }

    /// With the time of then, so that it has the same bytes.
    fn owe(&mut self, receipt: Receipt, at: Timestamp) {
        if self.message.parent().is_some() || self.message.acknowledgement != Acknowledgement::NotOwed {
            return;
        }
        owe(self.transaction, self.config, &mut self.message, self.document.map(|it| &it.root), receipt);
        if let Acknowledgement::Inline(inline) = &mut self.message.acknowledgement {
            inline.created_at = at;
        }
    }

    fn finish(&mut self, ending: Ending) -> Applied<()> {
        self.needs_lining_up = false;
        finish(self.transaction, &mut self.message, ending)
    }

    fn move_to(&mut self, phase: Phase) -> Applied<()> {
        lane::leave(self.transaction, self.message.id, self.message.place().cloned())?;
        self.needs_lining_up = matches!(phase.task(), Some(Task::Send(..)));
        self.message.phase = phase;
        Ok(())
    }

    fn send_to(&mut self, pair: &Pair, tally: Tally) -> Applied<()> {
        let task = Task::Send(None, Outbound::to(self.config, pair, Via::ReceiverQueue));
        self.move_to(Phase::Active(task, Work::due(tally, self.transaction.now)))
    }

    fn route(&mut self, deliveries: &[PlannedDelivery], at: Timestamp) -> Applied<()> {
        self.owe(Receipt::default(), at);
        self.message.release_audit();
        match deliveries {
            [] => self.finish(Ending::Stored),
            [own] if own.message_id == self.message.id => {
                self.message.document.qos = own.qos;
                self.message.document.queue_name = own.queue_name.clone();
                self.send_to(&own.target.pair, Tally::default())
            }
            _ => self.finish(Ending::Branched),
        }
    }

    fn leave_out(&mut self, needless: Needless, at: Timestamp) -> Applied<()> {
        if let Some(Task::CarryOut(_, routing)) = self.message.phase.task() {
            let pairs = routing.pairs();
            Undelivered::note(self.transaction, self.message.id, self.message.namespace(), &pairs, pairs.len())?;
        } else if self.message.pair().is_some() {
            stop_counting(self.transaction, &self.message)?;
        }
        let receipt = match (needless, self.document) {
            (Needless::CopyOf(original), Some(it)) => receipt_of(self.transaction, &it.business_keys, original)?,
            _ => Receipt::default(),
        };
        self.owe(receipt, at);
        self.finish(needless.ending())
    }

    fn deliver(&mut self, pair: &Pair, attempts: u32, follows_up: bool) -> Applied<()> {
        if let Some(sent) = &mut self.message.sent {
            sent.was_taken = true;
        }
        let task = Task::FollowUp(None, FollowUp { pair: pair.clone(), attempts });
        self.move_to(Phase::Active(task, Work::due(Tally::default(), self.transaction.now)))?;
        if follows_up { Ok(()) } else { self.finish(Ending::Delivered) }
    }

    fn sent(&mut self) -> &mut Sent {
        let terms = self.message.pair().and_then(|pair| self.config.answer_terms(pair));
        self.message.sent.get_or_insert(Sent { terms, ..Sent::default() })
    }

    fn settle(&mut self, verdict: HubVerdict, answer_id: Option<MessageId>, ending: Ending) -> Applied<()> {
        let sent = self.sent();
        sent.was_taken = true;
        sent.answer = Some(verdict);
        sent.answer_id = answer_id;
        if verdict == HubVerdict::Refused {
            stop_counting(self.transaction, &self.message)?;
        }
        self.finish(ending)
    }

    fn acknowledge(&mut self, key: &str) {
        mark_sent(self.transaction, &mut self.message);
        let batch = key.strip_prefix(keys::ACKNOWLEDGEMENT_BATCHES).and_then(|name| name.strip_suffix(".json"));
        self.message.ack_batch = batch.map(str::to_owned);
    }

    /// Only a failure that the ledger has needs undoing. The later ones take effect in `resume`, if they stand.
    fn retry(&mut self) -> Applied<()> {
        if self.message.state() != State::Failed {
            return Ok(());
        }
        if self.message.phase.is_routed() {
            count_again(self.transaction, &self.message)?;
        }
        let tally = self.message.phase.tally().renewed();
        match self.message.phase.clone() {
            Phase::Unanswered(wait, _) => self.send_to(&wait.pair, tally)?,
            Phase::Active(task, _) => {
                self.needs_lining_up = task == Task::Decide(None);
                self.message.phase = Phase::Active(task, Work::due(tally, self.transaction.now));
            }
            _ => {}
        }
        Ok(())
    }

    fn cancel(&mut self, still_counts: bool, stuck_on: Option<Problem>) -> Applied<()> {
        match self.message.state() {
            _ if self.message.has_landed() => return self.finish(Ending::Delivered),
            // The event before named the branches or parts that it had made. It never came to owe an acknowledgement.
            State::Branched => self.message.acknowledgement = Acknowledgement::NotOwed,
            State::Split => {
                self.message.acknowledgement = Acknowledgement::NotOwed;
                note_lacking_part(self.transaction, &self.message)?;
            }
            _ if still_counts => {}
            _ => note_what_is_lacking(self.transaction, &self.message)?,
        }
        self.finish(Ending::Cancelled(stuck_on))
    }

    /// What it was stuck on when it came to this event.
    fn last_failure(&self, until: &Event) -> Option<Problem> {
        failure_among(self.message.history.iter().filter(|event| event.number < until.number))
    }
}

/// The failure that these events end with, whatever has become of its acknowledgement since.
pub(super) fn failure_among<'e>(events: impl DoubleEndedIterator<Item = &'e Event>) -> Option<Problem> {
    let is_of_acknowledgement = |happened: &Happened| match happened {
        Happened::AttemptFailed { step, .. }
        | Happened::Failed { step, .. }
        | Happened::Retried { step, .. }
        | Happened::Cancelled { step, .. } => *step == Step::Acknowledge,
        happened => matches!(happened, Happened::Acknowledged { .. }),
    };
    match events.map(|event| &event.happened).rfind(|happened| !is_of_acknowledgement(happened))? {
        Happened::Failed { code, detail, .. } => Some(Problem::new(*code, detail)),
        _ => None,
    }
}
