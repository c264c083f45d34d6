//! The index says that a hub's time for its answer may be over.

use gridpost_domain::{Code, HubVerdict, MessageId, Problem};
use jiff::Timestamp;

use crate::event::{Happened, Step};
use crate::message::Message;
use crate::moves::finish;
use crate::phase::{Ending, Phase};
use crate::transaction::{Applied, Transaction};

/// How well a connection has been listened to.
#[derive(Debug, Default)]
pub struct Hearing {
    /// All that the hub had for us by then has been recorded.
    pub polled_until: Option<Timestamp>,
    /// When each message came that may be an answer, and has not been understood.
    pub unread: Vec<Timestamp>,
}

pub fn time_out(transaction: &mut Transaction, id: MessageId, hearing: &Hearing) -> Applied<()> {
    let Some(mut message) = transaction.get::<Message>(Message::key_of(id))? else { return Ok(()) };
    let Phase::Awaiting(wait) = message.phase.clone() else { return Ok(()) };
    if wait.until > transaction.now {
        return Ok(());
    }
    if message.sent().and_then(|sent| sent.terms).is_some_and(|terms| terms.accepts_silence) {
        return accept_silence(transaction, message, wait.until, hearing);
    }
    let problem =
        Problem::new(Code::NoAnswer, format!("the hub took it, and no verdict had come by {:.0}", wait.until));
    transaction.effects.failures.push(problem.code);
    message.note(transaction.now, Happened::failed(Step::Deliver, &problem));
    message.phase = Phase::Unanswered(wait, problem);
    transaction.save(&message);
    Ok(())
}

/// Silence is a yes only where a no would have been heard. Until that is known, the wait goes on.
fn accept_silence(
    transaction: &mut Transaction,
    mut message: Message,
    until: Timestamp,
    hearing: &Hearing,
) -> Applied<()> {
    if hearing.polled_until < Some(until) {
        return Ok(());
    }
    let received_at = message.received_at();
    let sent = message.sent.get_or_insert_default();
    let is_first_look = sent.polled_at.is_none();
    let listened = received_at..=*sent.polled_at.get_or_insert(transaction.now);
    if hearing.unread.iter().any(|received_at| listened.contains(received_at)) {
        if is_first_look {
            transaction.save(&message);
        }
        return Ok(());
    }
    sent.answer = Some(HubVerdict::Accepted);
    message.note(transaction.now, Happened::AcceptedBySilence);
    finish(transaction, &mut message, Ending::Delivered)?;
    transaction.save(&message);
    Ok(())
}
