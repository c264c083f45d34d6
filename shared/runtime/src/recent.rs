//! The items that one invocation has just read or written, which saves reading them again.
//!
//! They may be stale, so they serve only where a write's condition checks them or where a mistake costs only time.

use gridpost_ledger::{Item, Key, Write};
use std::cell::RefCell;
use std::collections::BTreeMap;

const MAX_ITEMS: usize = 1024;

#[derive(Default)]
pub(crate) struct Recent(RefCell<BTreeMap<Key, Option<Item>>>);

impl Recent {
    /// `Some(None)` if this invocation deleted the item.
    pub fn get(&self, key: &Key) -> Option<Option<Item>> {
        self.0.borrow().get(key).cloned()
    }

    /// Where a read differs from what is known, either may be the older, so neither is kept.
    pub fn note_read(&self, key: &Key, item: &Option<Item>) {
        let differs = self.0.borrow().get(key).map(|known| known != item);
        match differs {
            None if item.is_some() => self.keep(key.clone(), item.clone()),
            Some(true) => drop(self.0.borrow_mut().remove(key)),
            // An absent item may be in a commit whose reply has not come, and must not pass for one that is gone.
            None | Some(false) => {}
        }
    }

    pub fn note_write(&self, write: Write) {
        match write {
            Write::Put(item, _) => self.keep(item.key.clone(), Some(item)),
            Write::Delete(key, _) => self.keep(key, None),
        }
    }

    fn keep(&self, key: Key, item: Option<Item>) {
        let mut items = self.0.borrow_mut();
        if items.len() >= MAX_ITEMS {
            items.clear();
        }
        items.insert(key, item);
    }
}
