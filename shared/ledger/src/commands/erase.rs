//! The table's part of an erasure.

use gridpost_domain::{MessageId, Tenure};

use crate::classification::{SearchKeys, Term};
use crate::erasure::Erased;
use crate::event::{Event, Happened, Step};
use crate::history::HistoryPage;
use crate::item::{Entity, Key};
use crate::message::Message;
use crate::moves::{finish, mark_heard};
use crate::owing::give_up;
use crate::phase::{Ending, Phase};
use crate::point_entry::PointEntry;
use crate::search::SearchEntry;
use crate::transaction::{Applied, Transaction};

/// From here on it cannot be replayed. Returns false if anything has happened to it since it was `seen`.
pub fn begin_erasing(transaction: &mut Transaction, seen: &Message) -> Applied<bool> {
    let Some(mut message) = transaction.get::<Message>(seen.key())? else { return Ok(true) };
    if message.history.last() != seen.history.last() {
        return Ok(false);
    }
    message.document.erased = Some(Erased::UnderWay);
    transaction.save(&message);
    Ok(true)
}

/// For a message whose erasure has begun, and whose objects are as they were when it was `seen`.
pub fn call_off_erasing(transaction: &mut Transaction, seen: &Message) -> Applied<()> {
    if let Some(mut message) = transaction.get::<Message>(seen.key())? {
        message.document.erased = seen.erased();
        transaction.save(&message);
    }
    Ok(())
}

/// Its objects are changed. `left` is what its payload now gives, and `erased` is `None` if that is as it came.
pub fn end_erasing(
    transaction: &mut Transaction,
    id: MessageId,
    left: &SearchKeys,
    erased: Option<Erased>,
) -> Applied<()> {
    let Some(mut message) = transaction.get::<Message>(Message::key_of(id))? else { return Ok(()) };
    for (name, value) in message.document.fields.clone() {
        if let Some(text) = value.as_ref().filter(|_| left.fields.get(&name) != Some(&value)) {
            transaction.delete(SearchEntry::key_of(id, message.received_at(), &Term::new(&name, text)));
            message.document.fields.insert(name, None);
        }
    }
    if let Phase::Done(finish) = &mut message.phase
        && let Some(problem) = finish.ending.problem_mut()
    {
        *problem = problem.without_values();
    }
    message.history = without_values(message.history);
    message.document.erased = erased;
    transaction.save(&message);
    Ok(())
}

pub fn erase_from_page(transaction: &mut Transaction, key: Key) -> Applied<()> {
    if let Some(mut page) = transaction.get::<HistoryPage>(key)? {
        page.events = without_values(page.events);
        transaction.put(&page);
    }
    Ok(())
}

fn without_values(events: Vec<Event>) -> Vec<Event> {
    events.into_iter().map(|event| Event { happened: event.happened.without_values(), ..event }).collect()
}

/// `left` is the time of what its payload still has of its point. `None` means nothing at all.
pub fn erase_readings(transaction: &mut Transaction, key: Key, left: Option<&Tenure>) -> Applied<()> {
    let Some(entry) = transaction.get::<PointEntry>(key.clone())? else { return Ok(()) };
    let rest = entry.after_erasure(left);
    if rest.as_ref().is_none_or(|rest| rest.key() != key) {
        transaction.delete(key);
    }
    if let Some(rest) = rest.filter(|rest| *rest != entry) {
        transaction.overwrite(&rest);
    }
    Ok(())
}

/// Only what is at rest is erased. So after a restore, one that is not has lost the end of its story.
pub fn end_as_erased(transaction: &mut Transaction, id: MessageId, operator: &str) -> Applied<()> {
    let message = transaction.get::<Message>(Message::key_of(id))?;
    let Some(mut message) = message.filter(|message| !message.is_at_rest()) else { return Ok(()) };
    let reason = Some("it had ended, and was erased, in the time that a restore has lost".to_owned());
    if message.has_landed() {
        finish(transaction, &mut message, Ending::Delivered)?;
    } else if !message.state().is_final() {
        message.note(transaction.now, Happened::cancelled(operator, message.step(), reason.clone()));
        finish(transaction, &mut message, Ending::Cancelled(None))?;
    }
    if message.owes_ack() {
        message.note(transaction.now, Happened::cancelled(operator, Step::Acknowledge, reason));
        give_up(transaction, &mut message);
    }
    mark_heard(transaction, &mut message);
    transaction.save(&message);
    Ok(())
}
