//! The items that one invocation has just read or written, which saves reading them again.
//!
//! They may be stale, so they serve only where a write's condition checks them or where a mistake costs only time.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use gridpost_ledger::{Item, Key, Write};
use jiff::Timestamp;
use tokio::sync::Mutex;

const MAX_ITEMS: usize = 1024;
const ABSENCE_HOLDS_FOR: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Recent {
    items: RefCell<BTreeMap<Key, Option<Item>>>,
    /// When each rare item was last found missing.
    absences: RefCell<BTreeMap<Key, Timestamp>>,
    /// Held while a rare item is read, so that the rest of a batch waits for that answer.
    pub looking: Mutex<()>,
}

impl Recent {
    /// `Some(None)` if this invocation deleted the item.
    pub fn get(&self, key: &Key) -> Option<Option<Item>> {
        self.items.borrow().get(key).cloned()
    }

    /// Where a read differs from what is known, either may be the older, so neither is kept.
    pub fn note_read(&self, key: &Key, item: &Option<Item>) {
        let differs = self.items.borrow().get(key).map(|known| known != item);
        match differs {
            None if item.is_some() => self.keep(key.clone(), item.clone()),
            Some(true) => {
                self.items.borrow_mut().remove(key);
            }
            // An absent item may be in a commit whose reply has not come, and must not pass for one that is gone.
            None | Some(false) => {}
        }
    }

    pub fn was_just_absent(&self, key: &Key, now: Timestamp) -> bool {
        let is_known_to_exist = matches!(self.items.borrow().get(key), Some(Some(_)));
        !is_known_to_exist && self.absences.borrow().get(key).is_some_and(|at| now < *at + ABSENCE_HOLDS_FOR)
    }

    pub fn note_absence(&self, key: Key, at: Timestamp) {
        self.absences.borrow_mut().insert(key, at);
    }

    pub fn note_write(&self, write: Write) {
        match write {
            Write::Put(item, _) => self.keep(item.key.clone(), Some(item)),
            Write::Delete(key, _) => self.keep(key, None),
        }
    }

    fn keep(&self, key: Key, item: Option<Item>) {
        let mut items = self.items.borrow_mut();
        if items.len() >= MAX_ITEMS {
            items.clear();
        }
        items.insert(key, item);
    }
}
