//! A get has ended, and its replies are stored.

use gridpost_domain::{Problem, Qos, Rules};

use super::claim::Claimed;
use crate::breaker::Setback;
use crate::classification::Classification;
use crate::draft::{Applied, Draft};
use crate::event::Step;
use crate::inbound::admit;
use crate::message::{Message, PayloadFacts};
use crate::moves::carry_on;
use crate::phase::Phase;
use crate::work::{Status, Work};

/// The stored reply that counts as the payload.
pub struct Reply<'a> {
    pub number: u32,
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
    Nothing(Setback),
    /// The get was not made after all.
    Withdrawn,
}

/// Returns the message, unless the claim has lost it.
pub fn fetched(
    draft: &mut Draft,
    rules: &impl Rules,
    claimed: &Claimed,
    (reply, got): (Option<&Reply<'_>>, &Got),
) -> Applied<Option<Message>> {
    let Some((mut message, task, mut work)) = claimed.held(draft)? else { return Ok(None) };
    if let Some(Reply { number, facts, classification }) = reply {
        classification.inspect(|classification| classification.apply_to(&mut message));
        if message.payload.replace((*facts).clone()).as_ref() != Some(facts) {
            message.reply = *number;
            message.note_reception(draft.now);
        }
    }
    match got {
        Got::Message if message.qos == Qos::ExactlyOnceInOrder => message.enter(Phase::Fetched(work.tally)),
        Got::Message | Got::MessageInTurn => admit(draft, rules, &mut message)?,
        Got::Unplaced(problem) => {
            carry_on(draft, &mut message, task, Work { status: Status::Failed(problem.clone()), ..work })?;
        }
        Got::Nothing(Setback { problem, was_sent, retry_after, .. }) => {
            if !was_sent {
                work.tally.refund(false);
            }
            let event =
                work.retry_or_give_up((draft.now, draft.random), Step::Fetch, problem, &claimed.policy, *retry_after);
            message.note(draft.now, event);
            carry_on(draft, &mut message, task, work)?;
        }
        Got::Withdrawn => {
            work.tally.refund(false);
            work.release(draft.now);
            message.enter(Phase::Active(task, work));
        }
    }
    draft.save(&message);
    Ok(Some(message))
}

#[cfg(test)]
mod tests {
    use gridpost_domain::{Code, State};

    use super::*;
    use crate::testing::*;
    use crate::{Fault, Stage};

    fn after(qos: Qos, got: Got) -> (Stage, State, u32) {
        let mut table = Table::default();
        let id = table.listed("m", qos);
        let (claimed, facts) = (table.claim(id).unwrap(), new_message("m", qos).payload.unwrap());
        let reply = Reply { number: 1, facts: &facts, classification: None };
        let message = table.apply(|draft, book| fetched(draft, book, &claimed, (Some(&reply), &got))).unwrap();
        assert_eq!(message.payload_key(), format!("payloads/{id}.1.xml"));
        (message.stage, message.state, message.job.spent)
    }

    #[test]
    fn only_an_ordered_message_waits_for_its_turn() {
        assert_eq!(after(EO, Got::Message), (Stage::Process, State::Queued, 0));
        assert_eq!(after(EOIO, Got::Message), (Stage::Fetch, State::Holding, 1));
        assert_eq!(after(EOIO, Got::MessageInTurn), (Stage::Process, State::Queued, 0));
    }

    #[test]
    fn a_get_that_brings_no_usable_message_leaves_it_listed() {
        assert_eq!(
            after(EO, Got::Nothing(setback(Code::FetchFailed, Fault::Refusal))),
            (Stage::Fetch, State::Waiting, 1)
        );
        assert_eq!(after(EO, Got::Unplaced(problem(Code::UnknownMessageType))), (Stage::Fetch, State::Failed, 1));
        assert_eq!(after(EO, Got::Withdrawn), (Stage::Fetch, State::Queued, 0));
    }
}
