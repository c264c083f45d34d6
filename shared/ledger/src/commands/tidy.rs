//! A poll writes down what it has learned, so that the next one need not read these messages again.
//! What it has not fetched gets an item, and so comes into an operator's sight.

use std::collections::BTreeMap;

use gridpost_domain::MessageId;
use jiff::Timestamp;

use crate::fetch_list::{FetchEntry, FetchPage, FetchProgress};
use crate::item::Entity;
use crate::message::Message;
use crate::transaction::{Applied, Transaction};

/// A message that has expired must be among those that have `Left`, or it comes back.
/// An entry that `seen` lacks is dropped.
pub fn tidy(
    transaction: &mut Transaction,
    seen: &FetchPage,
    learned: &BTreeMap<MessageId, FetchProgress>,
) -> Applied<()> {
    let Some(page) = transaction.get::<FetchPage>(seen.key())? else { return Ok(()) };
    let mut entries = page.entries_after(learned);
    entries.retain(|entry| seen.entries.iter().any(|kept| kept.message_id == entry.message_id));
    let listed = Vec::from_iter(entries.iter().filter_map(FetchEntry::as_listed));
    transaction.prefetch(listed.iter().map(Entity::key))?;
    for message in listed {
        match transaction.get::<Message>(message.key())? {
            None => transaction.save(&message),
            Some(claimed) if transaction.is_unindexed(&claimed.key()) => transaction.save(&claimed),
            Some(_) => {}
        }
    }
    for entry in &mut entries {
        entry.listing = None;
    }
    if entries.is_empty() {
        transaction.delete(page.key());
    } else {
        transaction.put(&FetchPage { entries, ..page });
    }
    Ok(())
}

impl FetchPage {
    pub fn listed_at(&self) -> Option<Timestamp> {
        self.entries.iter().find_map(|entry| Some(entry.listing.as_ref()?.received_at))
    }

    pub fn entries_after(&self, learned: &BTreeMap<MessageId, FetchProgress>) -> Vec<FetchEntry> {
        let update = |entry: &FetchEntry| match learned.get(&entry.message_id) {
            Some(FetchProgress::Left) => None,
            Some(FetchProgress::Fetched) => {
                Some(FetchEntry { is_ordered: true, is_fetched: true, is_unread: false, ..entry.clone() })
            }
            Some(FetchProgress::Missed { times, is_unread }) => {
                Some(FetchEntry { misses: *times, is_unread: entry.is_unread || *is_unread, ..entry.clone() })
            }
            Some(FetchProgress::NotFetched) | None => Some(entry.clone()),
        };
        self.entries.iter().filter_map(update).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn a_page_remembers_misses_and_goes_with_its_last_message() {
        let mut ledger = TestLedger::default();
        let id = ledger.listed("m", EO);
        let seen = ledger.page().unwrap();
        ledger.apply(|transaction, _| {
            tidy(transaction, &seen, &[(id, FetchProgress::Missed { times: 2, is_unread: true })].into())
        });
        assert_eq!(
            ledger.page().unwrap().entries,
            [FetchEntry { misses: 2, is_unread: true, ..seen.entries[0].clone() }]
        );
        ledger.apply(|transaction, _| tidy(transaction, &seen, &[(id, FetchProgress::Left)].into()));
        assert!(ledger.page().is_none());
    }
}
