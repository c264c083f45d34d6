//! A hub has listed these messages. They are recorded before any get, so that a crash cannot lose one.

use gridpost_domain::{ConnectionId, MessageId};
use jiff::Timestamp;

use crate::counter::Counter;
use crate::fetch_list::{FetchEntry, FetchPage};
use crate::item::Entity;
use crate::message::Message;
use crate::transaction::{Applied, Transaction};

/// With the longest ids they fit in one item, and `tidy` gives them all their items in one transaction.
pub const IDS_PER_PAGE: usize = 50;

#[derive(Debug)]
pub struct Recorded {
    /// `None` if all were known.
    pub page: Option<FetchPage>,
    /// Those that had an item already, and so were left out.
    pub known: Vec<MessageId>,
}

/// For messages that are on no page.
pub fn list(transaction: &mut Transaction, connection: &ConnectionId, listed: &[Message]) -> Applied<Recorded> {
    transaction.prefetch(listed.iter().map(Entity::key))?;
    let mut known = Vec::new();
    let mut unknown = Vec::new();
    for message in listed {
        match transaction.get(message.key())? {
            Some(stored) => {
                known.push(message.id);
                keep_while_listed(transaction, stored);
            }
            None => unknown.push(message),
        }
    }
    if unknown.is_empty() {
        return Ok(Recorded { page: None, known });
    }
    let mut counter = Counter::read(transaction, connection)?;
    let mut page =
        FetchPage { connection: connection.clone(), first_position: counter.last_position + 1, entries: Vec::new() };
    for message in unknown {
        page.entries.push(FetchEntry::of(message, counter.take_turn(message.received_at())));
    }
    transaction.put(&counter);
    transaction.put(&page);
    Ok(Recorded { page: Some(page), known })
}

/// Gives the ledger back a page that a restore has lost. Of two with one position, only one was committed, so they are joined.
pub fn restore_page(transaction: &mut Transaction, lost: &FetchPage) -> Applied<()> {
    let mut counter = Counter::read(transaction, &lost.connection)?;
    let listings = lost.entries.iter().filter_map(|entry| entry.listing.as_ref());
    let last_received_at = listings.map(|it| it.received_at).fold(Timestamp::UNIX_EPOCH, Timestamp::max);
    counter.pass(lost.first_position + IDS_PER_PAGE as u64, last_received_at);
    transaction.put(&counter);

    transaction.prefetch(lost.entries.iter().map(|entry| Message::key_of(entry.message_id)))?;
    let mut page = transaction.get(lost.key())?.unwrap_or(FetchPage { entries: Vec::new(), ..lost.clone() });
    for entry in &lost.entries {
        let has_item = transaction.get::<Message>(Message::key_of(entry.message_id))?.is_some();
        if !has_item && page.entries.iter().all(|other| other.message_id != entry.message_id) {
            page.entries.push(entry.clone());
        }
    }
    if !page.entries.is_empty() {
        transaction.put(&page);
    }
    Ok(())
}

fn keep_while_listed(transaction: &mut Transaction, mut message: Message) {
    if message.keep_until.is_some_and(|keep_until| keep_until < transaction.now + transaction.retention / 2) {
        message.keep_until = Some(transaction.end_of_retention());
        transaction.save(&message);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;
    use crate::{Phase, Task};

    #[test]
    fn only_what_is_new_joins_the_list_in_the_order_listed() {
        let mut ledger = TestLedger::default();
        let listed = [("b", EOIO), ("known", EO), ("a", EO)].map(|(id, qos)| new_message(id, qos));
        let known = ledger.admitted("known", EO);
        assert_eq!(ledger.apply(|transaction, _| list(transaction, &connection(), &listed)).known, [known]);
        let entries = Vec::from_iter(ledger.page().unwrap().entries.iter().map(|it| (it.message_id, it.is_ordered)));
        assert_eq!(entries, [(listed[0].id, true), (listed[2].id, false)]);
        assert!(matches!(ledger.message(known).phase(), Phase::Active(Task::Decide(_), _)));
    }

    #[test]
    fn a_finished_message_stays_for_as_long_as_it_is_listed() {
        let mut ledger = TestLedger::default();
        let id = ledger.routed("m", EO);
        ledger.deliver(id, None);
        ledger.listed("m", EO);
        assert!(ledger.effects.writes.is_empty());
        ledger.now += RETENTION * 3 / 4;
        ledger.listed("m", EO);
        assert_eq!(ledger.message(id).keep_until, Some(ledger.now + RETENTION));
    }
}
