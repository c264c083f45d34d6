//! A get has ended, and its replies are stored.

use gridpost_domain::{LedgerConfig, Problem};

use super::claim::{Claimed, Held};
use crate::breaker::FailedAttempt;
use crate::classification::Classification;
use crate::document::{PayloadFacts, PayloadForm};
use crate::event::Step;
use crate::fetch_list::FetchProgress;
use crate::inbound::line_up;
use crate::message::Message;
use crate::moves::carry_on;
use crate::phase::Phase;
use crate::transaction::{Applied, Transaction};
use crate::work::Work;

/// The stored reply that counts as the payload.
pub struct FetchedPayload<'a> {
    pub reply_number: u32,
    pub facts: &'a PayloadFacts,
    pub classification: Option<&'a Classification>,
}

pub enum Got {
    Message,
    /// And the ordered messages that were listed before it have all moved on.
    MessageInTurn,
    /// A document with no type or no queue name, which takes an operator.
    Unplaced(Problem),
    /// Always tried again: a refusal may be about our certificate, and not about this message.
    Nothing(FailedAttempt),
    /// The get was not made after all.
    Withdrawn,
}

pub fn fetched(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    claimed: &Claimed,
    payload: Option<&FetchedPayload<'_>>,
    got: &Got,
) -> Applied<FetchProgress> {
    let Some(Held { mut message, task, mut work }) = claimed.held(transaction)? else {
        return Ok(FetchProgress::NotFetched);
    };
    if let Some(payload) = payload {
        take_payload(transaction, &mut message, payload);
    }
    match got {
        Got::Message if message.is_ordered() => message.phase = Phase::Fetched(work.tally),
        Got::Message | Got::MessageInTurn => line_up(transaction, config, &mut message)?,
        Got::Unplaced(problem) => carry_on(transaction, &mut message, task, Work::failed(work.tally, problem.clone()))?,
        Got::Nothing(FailedAttempt { problem, was_sent, retry_after, .. }) => {
            if !was_sent {
                work.tally.refund(claimed.allowance);
            }
            let event = work.retry_or_give_up(transaction, Step::Fetch, problem, &claimed.policy, *retry_after);
            message.note(transaction.now, event);
            carry_on(transaction, &mut message, task, work)?;
        }
        Got::Withdrawn => {
            work.tally.refund(claimed.allowance);
            work.release(transaction.now);
            message.phase = Phase::Active(task, work);
        }
    }
    transaction.save(&message);
    Ok(FetchProgress::of(Some(&message)))
}

pub(super) fn take_payload(transaction: &Transaction, message: &mut Message, payload: &FetchedPayload<'_>) {
    if let Some(classification) = payload.classification {
        message.document.classify(classification);
    }
    if message.payload() != Some(payload.facts) {
        message.document.payload = Some(payload.facts.clone());
        message.document.form = PayloadForm::Received { reply_number: payload.reply_number };
        message.note_reception(transaction.now);
    }
}

#[cfg(test)]
mod tests {
    use gridpost_domain::{Code, Qos, State};

    use super::*;
    use crate::FailureKind;
    use crate::testing::*;

    fn after(qos: Qos, got: Got) -> (Step, State, u32) {
        let mut ledger = TestLedger::default();
        let id = ledger.listed("m", qos);
        let claimed = ledger.claim(id).unwrap();
        let payload = FetchedPayload { reply_number: 1, facts: &PayloadFacts::of(id, b"<a/>"), classification: None };
        ledger.apply(|transaction, config| fetched(transaction, config, &claimed, Some(&payload), &got));
        let message = ledger.message(id);
        assert_eq!(message.payload_key(), format!("payloads/{id}.1.xml"));
        (message.step(), message.state(), message.phase.tally().spent)
    }

    #[test]
    fn only_an_ordered_message_waits_for_its_turn() {
        assert_eq!(after(EO, Got::Message), (Step::Process, State::Queued, 0));
        assert_eq!(after(EOIO, Got::Message), (Step::Fetch, State::Holding, 1));
        assert_eq!(after(EOIO, Got::MessageInTurn), (Step::Process, State::Queued, 0));
    }

    #[test]
    fn a_get_that_brings_no_usable_message_leaves_it_listed() {
        assert_eq!(
            after(EO, Got::Nothing(failed_attempt(Code::FetchFailed, FailureKind::Refusal))),
            (Step::Fetch, State::Waiting, 1)
        );
        assert_eq!(after(EO, Got::Unplaced(problem(Code::UnknownMessageType))), (Step::Fetch, State::Failed, 1));
        assert_eq!(after(EO, Got::Withdrawn), (Step::Fetch, State::Queued, 0));
    }
}
