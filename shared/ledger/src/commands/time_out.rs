//! The index says that a hub's time for its answer may be over.

use gridpost_domain::{AnswerState, Code, MessageId, Problem};

use crate::draft::{Applied, Draft};
use crate::event::{Happened, Step};
use crate::message::Message;
use crate::moves::finish;
use crate::phase::{Ending, Phase};

/// Returns whether it was.
pub fn time_out(draft: &mut Draft, id: MessageId) -> Applied<bool> {
    let Some(mut message) = draft.get::<Message>(Message::key_of(id))? else { return Ok(false) };
    let Phase::Awaiting(until, tally) = message.phase()? else { return Ok(false) };
    if until > draft.now {
        return Ok(false);
    }
    match message.sent.as_mut().filter(|sent| sent.terms.is_some_and(|terms| terms.accepts_silence)) {
        Some(sent) => {
            sent.answer = Some(AnswerState::Accepted);
            message.note(draft.now, Happened::AcceptedBySilence);
            finish(draft, &mut message, Ending::Delivered)?;
        }
        None => {
            let problem =
                Problem::new(Code::NoAnswer, format!("the hub took it, and no verdict had come by {until:.0}"));
            draft.effects.failures.push(problem.code);
            message.note(draft.now, Happened::failed(Step::Deliver, &problem));
            message.enter(Phase::Unanswered(until, problem, tally));
        }
    }
    draft.save(&message);
    Ok(true)
}
