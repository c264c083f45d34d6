//! The index says that a hub's time for its answer may be over.

use gridpost_domain::{AnswerState, Code, MessageId, Problem};
use jiff::Timestamp;

use crate::draft::{Applied, Draft};
use crate::event::{Happened, Step};
use crate::message::Message;
use crate::moves::finish;
use crate::phase::{Ending, Phase};

/// How well a connection has been listened to.
#[derive(Debug, Default)]
pub struct Hearing {
    /// All that the hub had for us by then has been recorded.
    pub polled_until: Option<Timestamp>,
    /// When each message came that may be an answer, and has not been understood.
    pub unread: Vec<Timestamp>,
}

/// Returns whether the wait has ended.
pub fn time_out(draft: &mut Draft, id: MessageId, hearing: &Hearing) -> Applied<bool> {
    let Some(mut message) = draft.get::<Message>(Message::key_of(id))? else { return Ok(false) };
    let Phase::Awaiting(until, tally) = message.phase()? else { return Ok(false) };
    if until > draft.now {
        return Ok(false);
    }
    match message.sent.as_mut().filter(|sent| sent.terms.is_some_and(|terms| terms.accepts_silence)) {
        Some(sent) => {
            if hearing.polled_until < Some(until) {
                return Ok(false);
            }
            let is_first_look = sent.polled_at.is_none();
            let listened = message.received_at..=*sent.polled_at.get_or_insert(draft.now);
            if hearing.unread.iter().any(|received_at| listened.contains(received_at)) {
                if is_first_look {
                    draft.save(&message);
                }
                return Ok(false);
            }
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
