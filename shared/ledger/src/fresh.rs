//! Most messages pass all their queues within seconds, and each move in the index costs two write units. So a message
//! that comes onto the due shelf gets one entry in the fresh section, which stays as it is while all goes well.
//!
//! What must hold:
//! - `sweep` looks at a fresh entry no later than it would at the message's own.
//! - A fresh entry's summary is out of date, so whoever browses the shelf reads the item.
//! - The section mixes all queues. So `sweep` moves out whatever is overdue there, and no backlog hides other work.

use jiff::Timestamp;

use crate::item::{Entity, IndexEntry, Key};
use crate::message::Message;
use crate::shelf::Shelf;
use crate::sort_key::{sortable, split, start_of};

/// It sorts first, so that whoever reads the shelf meets a message that leaves it further on.
pub const FRESH_SECTION: &str = "-fresh";

impl IndexEntry {
    pub fn is_fresh(&self) -> bool {
        split(&self.key.sort).0 == FRESH_SECTION
    }
}

/// The entry that stands in for the message's own, if one may. `old` is the one that it has had.
pub(crate) fn fresh_entry(message: &Message, old: Option<&IndexEntry>, now: Timestamp) -> Option<IndexEntry> {
    let own = message.index().filter(|own| Shelf::Due.has(own) && message.problem().is_none())?;
    let (_, own_time) = split(&own.key.sort);
    match old {
        Some(old) if old.is_fresh() => {
            let (_, time) = split(&old.key.sort);
            (sortable(now).as_str() < time && time <= own_time).then(|| old.clone())
        }
        Some(old) if !Shelf::Held.has(old) => None,
        _ => {
            let sort = format!("{}{own_time}", start_of(FRESH_SECTION));
            Some(IndexEntry { key: Key { sort, ..own.key }, summary: own.summary })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    fn entry(ledger: &TestLedger, id: gridpost_domain::MessageId) -> IndexEntry {
        ledger.items[&Message::key_of(id)].index.clone().unwrap()
    }

    #[test]
    fn an_entry_stays_as_it_is_only_until_it_is_overdue() {
        let mut ledger = TestLedger::default();
        let ids = ["prompt", "late"].map(|hub_id| ledger.admitted(hub_id, EO));
        let first = ids.map(|id| entry(&ledger, id));
        ledger.claim(ids[0]).unwrap();
        ledger.now += LEASE;
        ledger.claim(ids[1]).unwrap();
        assert!(first.iter().all(IndexEntry::is_fresh));
        assert_eq!(ids.map(|id| entry(&ledger, id)), [first[0].clone(), ledger.message(ids[1]).index().unwrap()]);
    }
}
