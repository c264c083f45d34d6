//! A poll writes down what it has learned, so that the next one need not read these messages again.
//! What it has not fetched gets an item, and so comes into an operator's sight.

use std::collections::BTreeMap;

use gridpost_domain::MessageId;
use jiff::Timestamp;

use crate::draft::{Applied, Draft};
use crate::fetch_list::{FetchEntry, FetchPage, Progress};
use crate::item::Entity;
use crate::message::Message;

/// A message that has expired must be among those that have `Left`, or it comes back.
pub fn tidy(draft: &mut Draft, seen: &FetchPage, learned: &BTreeMap<MessageId, Progress>) -> Applied<()> {
    let Some(page) = draft.get::<FetchPage>(seen.key())? else { return Ok(()) };
    let mut entries = page.entries_after(learned);
    let listed = Vec::from_iter(entries.iter().filter_map(FetchEntry::as_listed));
    draft.prefetch(listed.iter().map(Entity::key))?;
    for message in listed {
        match draft.get::<Message>(message.key())? {
            None => draft.save(&message),
            Some(claimed) if draft.is_unindexed(&claimed.key()) => draft.save(&claimed),
            Some(_) => {}
        }
    }
    entries.iter_mut().for_each(|entry| entry.listing = None);
    if entries.is_empty() {
        draft.delete(page.key());
    } else {
        draft.put(&FetchPage { entries, ..page });
    }
    Ok(())
}

impl FetchPage {
    pub fn listed_at(&self) -> Option<Timestamp> {
        self.entries.iter().find_map(|entry| Some(entry.listing.as_ref()?.received_at))
    }

    pub fn entries_after(&self, learned: &BTreeMap<MessageId, Progress>) -> Vec<FetchEntry> {
        let update = |entry: &FetchEntry| match learned.get(&entry.message_id) {
            Some(Progress::Left) => None,
            Some(Progress::Fetched) => {
                Some(FetchEntry { is_ordered: true, is_fetched: true, is_unread: false, ..entry.clone() })
            }
            Some(Progress::Missed { times, is_unread }) => {
                Some(FetchEntry { misses: *times, is_unread: entry.is_unread || *is_unread, ..entry.clone() })
            }
            Some(Progress::NotFetched) | None => Some(entry.clone()),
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
        let mut table = Table::default();
        let id = table.listed("m", EO);
        let seen = table.page().unwrap();
        table.apply(|draft, _| tidy(draft, &seen, &[(id, Progress::Missed { times: 2, is_unread: true })].into()));
        assert_eq!(
            table.page().unwrap().entries,
            [FetchEntry { misses: 2, is_unread: true, ..seen.entries[0].clone() }]
        );
        table.apply(|draft, _| tidy(draft, &seen, &[(id, Progress::Left)].into()));
        assert!(table.page().is_none());
    }
}
