//! A poll has stored a file from a folder, or a stand-in for one that it cannot take.

use gridpost_domain::{ConnectionId, LedgerConfig, MessageId};

use super::admit::admit;
use crate::counter::Counter;
use crate::event::{Happened, Step};
use crate::file::{StandInEntry, note_file};
use crate::item::Entity;
use crate::lane;
use crate::message::Message;
use crate::moves::finish;
use crate::phase::Ending;
use crate::transaction::{Applied, Transaction};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileTaken {
    /// Now or before.
    Admitted,
    /// Another poll has taken a file since this one read the counter, so this one's view of the folder is out of date.
    Overtaken,
}

/// `counter` has just given the message its turn.
pub fn take_file(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    new: &Message,
    counter: &Counter,
) -> Applied<FileTaken> {
    transaction.prefetch([new.key(), counter.key()])?;
    if transaction.get::<Message>(new.key())?.is_some() {
        return Ok(FileTaken::Admitted);
    }
    let last_position = transaction.get::<Counter>(counter.key())?.map_or(0, |stored| stored.last_position);
    if last_position + 1 != counter.last_position {
        return Ok(FileTaken::Overtaken);
    }
    transaction.put(counter);
    note_file(transaction, new);

    let replaced = new.hub().zip(new.file().and_then(|file| file.replaces));
    let mut message = new.clone();
    if take_place_of_stand_in(transaction, &mut message)? {
        transaction.save(&message);
    } else {
        admit(transaction, config, new)?;
    }
    if let Some((hub, stand_in)) = replaced {
        end_stand_in(transaction, &hub.connection, stand_in, &format!("message {} has taken its place", new.id))?;
    }
    Ok(FileTaken::Admitted)
}

/// Returns whether the message has a place now. Only an ordered one needs its stand-in's.
pub(super) fn take_place_of_stand_in(transaction: &mut Transaction, message: &mut Message) -> Applied<bool> {
    let Some(id) = message.file().and_then(|file| file.replaces).filter(|_| message.is_ordered()) else {
        return Ok(false);
    };
    let Some(mut stand_in) = transaction.get::<Message>(Message::key_of(id))? else { return Ok(false) };
    let has_place = lane::pass_place(transaction, &mut stand_in, message)?;
    if has_place {
        transaction.save(&stand_in);
    }
    Ok(has_place)
}

/// Its file is taken, or has gone. An operator may have cancelled it before.
pub fn end_stand_in(
    transaction: &mut Transaction,
    connection: &ConnectionId,
    id: MessageId,
    reason: &str,
) -> Applied<()> {
    transaction.delete(StandInEntry::key_of(connection, id));
    let stored: Option<Message> = transaction.get(Message::key_of(id))?;
    if let Some(mut stand_in) = stored.filter(|message| !message.state().is_final()) {
        stand_in.note(transaction.now, Happened::cancelled("gridpost", Step::Process, Some(reason.to_owned())));
        let problem = stand_in.problem().cloned();
        finish(transaction, &mut stand_in, Ending::Cancelled(problem))?;
        transaction.save(&stand_in);
    }
    Ok(())
}
