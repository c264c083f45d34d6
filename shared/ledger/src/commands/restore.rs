//! The table has been put back to an earlier time. This brings one message as far as its story goes.
//!
//! What must hold:
//! - Messages are restored in the order in which they came, so each joins its lane behind its predecessors.
//! - It can be repeated, since only the events that a message lacks have any effect.
//! - It decides nothing. A message whose story has no decision waits for `process`, like any other.

use gridpost_domain::{LedgerConfig, MessageId};

use super::fetched::{FetchedPayload, take_payload};
use super::retell::{Reread, Retelling};
use super::take_file::take_place_of_stand_in;
use crate::acknowledgement::Receipt;
use crate::counter::Counter;
use crate::document::ListedDatasources;
use crate::event::Step;
use crate::file::note_file;
use crate::identity::register_again;
use crate::inbound::{line_up, line_up_packed, line_up_restored_part};
use crate::item::Entity;
use crate::message::Message;
use crate::moves::send_out;
use crate::phase::{Phase, Task};
use crate::rank::Turn;
use crate::story::Story;
use crate::submission::RoutedSubmission;
use crate::tenancy::Choice;
use crate::transaction::{Applied, Transaction};

pub struct Restoration<'a> {
    /// As it was first made. It counts only if the ledger has no item for it.
    pub first: &'a Message,
    pub story: &'a Story,
    /// Set if the story has a decision, and the document can be read.
    pub document: Option<&'a Reread>,
    /// Set if that decision is to accept it or to split it.
    pub receipt: Option<&'a Receipt>,
    /// An operator's, where only its record tells of it.
    pub choice: Option<&'a Choice>,
    pub wrapper: Option<&'a str>,
    pub fetched: Option<Fetched<'a>>,
    /// For a part: its original, which has not finished yet, and its index there.
    pub part_of: Option<(MessageId, usize)>,
}

/// For a listed message whose reply is stored, and that has no decision.
pub struct Fetched<'a> {
    pub payload: FetchedPayload<'a>,
    /// No ordered message that was listed before it is still to be fetched.
    pub is_in_turn: bool,
}

/// Returns the message as it is now.
pub fn restore(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    restoration: &Restoration<'_>,
) -> Applied<Message> {
    let stored: Option<Message> = transaction.get(restoration.first.key())?;
    let mut message = stored.clone().unwrap_or_else(|| restoration.first.clone());
    let events = message.catch_up(restoration.story, stored.is_none());
    if !message.phase.is_routed() && !message.state().is_final() {
        take_document(transaction, &mut message, restoration)?;
    }
    let is_listed = message.step() == Step::Fetch;
    let mut retelling = Retelling {
        transaction,
        config,
        message,
        document: restoration.document,
        receipt: restoration.receipt,
        needs_lining_up: stored.is_none() && !is_listed,
    };
    for event in &events {
        retelling.follow(event)?;
    }
    let Retelling { mut message, needs_lining_up, .. } = retelling;

    if message.step() == Step::Fetch {
        release_if_fetched(transaction, config, &mut message, restoration)?;
    } else if needs_lining_up {
        line_up_again(transaction, config, &mut message, restoration.part_of)?;
    }
    // An answer that is decided again looks for its document again.
    if matches!(message.phase.task(), Some(Task::Decide(_))) && message.replay().is_none() {
        message.links.answer_to = None;
    }
    if stored.is_none() {
        count_file(transaction, &message)?;
    }
    if stored.as_ref() != Some(&message) {
        transaction.save(&message);
    }
    Ok(message)
}

/// Does what taking it from its folder did, if it came from one.
fn count_file(transaction: &mut Transaction, message: &Message) -> Applied<()> {
    let Some(hub) = message.hub().filter(|_| message.file().is_some()) else { return Ok(()) };
    let mut counter = Counter::read(transaction, &hub.connection)?;
    counter.pass(message.ordinal / Turn::ROOM_FOR_ARCHIVE, message.received_at());
    transaction.put(&counter);
    note_file(transaction, message);
    Ok(())
}

fn take_document(transaction: &mut Transaction, message: &mut Message, restoration: &Restoration<'_>) -> Applied<()> {
    if restoration.wrapper.is_some() {
        message.set_wrapper(restoration.wrapper);
    }
    if let Some(choice) = restoration.choice {
        message.tenancy.choice = Some(choice.clone());
    }
    let Some(document) = restoration.document else { return Ok(()) };
    message.document.classify(&document.classification);
    message.document.datasources = ListedDatasources::of(&document.datasources);
    let Some(receipt) = restoration.receipt else { return Ok(()) };
    if message.links.identity_keys.is_empty() {
        register_again(transaction, message, &document.business_keys, receipt)?;
    }
    if message.lacks_record() && message.hub().is_none() && !message.is_excerpt() {
        RoutedSubmission::note(transaction, message.id);
    }
    Ok(())
}

fn release_if_fetched(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    message: &mut Message,
    restoration: &Restoration<'_>,
) -> Applied<()> {
    // One that was split has been released, and is lined up so that its parts can take its place.
    if restoration.receipt.is_some() {
        return line_up(transaction, config, message);
    }
    let Some(Fetched { payload, is_in_turn }) = &restoration.fetched else { return Ok(()) };
    take_payload(transaction, message, payload);
    if *is_in_turn || !message.is_ordered() {
        return line_up(transaction, config, message);
    }
    message.phase = Phase::Fetched(message.phase.tally());
    Ok(())
}

fn line_up_again(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    message: &mut Message,
    part_of: Option<(MessageId, usize)>,
) -> Applied<()> {
    match (message.phase.task().cloned(), part_of) {
        (Some(Task::Send(_, outbound)), _) => send_out(transaction, message, None, outbound),
        (Some(Task::Decide(_)), Some((original, index))) => match transaction.get(Message::key_of(original))? {
            Some(original) => line_up_restored_part(transaction, config, &original, index, message),
            None => line_up(transaction, config, message),
        },
        (Some(Task::Decide(_)), None) => line_up_original(transaction, config, message),
        _ => Ok(()),
    }
}

/// Its archive or its stand-in has not been ended yet, and so still has the place that is its due.
fn line_up_original(transaction: &mut Transaction, config: &impl LedgerConfig, message: &mut Message) -> Applied<()> {
    if let Some(packed) = message.packed().filter(|_| message.is_as_received())
        && let Some(archive) = transaction.get(Message::key_of(packed.archive_id))?
    {
        return line_up_packed(transaction, config, &archive, message);
    }
    if !take_place_of_stand_in(transaction, message)? {
        line_up(transaction, config, message)?;
    }
    Ok(())
}
