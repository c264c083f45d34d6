//! One try of one transaction: what has been read, and what is to be written and rung.

use std::collections::BTreeMap;
use std::time::Duration;

use gridpost_domain::Code;
use jiff::Timestamp;

use crate::error::StorageError;
use crate::item::{Entity, Expect, FORMAT, IndexEntry, Item, Key, Write, decode};
use crate::ring::Ringing;
use crate::sort_key::in_old_spot;

pub type Applied<T> = Result<T, Halt>;

/// Why a command came to no result.
#[derive(Debug, thiserror::Error)]
pub enum Halt {
    /// Load it, drop the effects so far, and apply the command again.
    #[error("the command needs {0:?}")]
    Need(Need),
    #[error(transparent)]
    Trouble(#[from] StorageError),
}

#[derive(Debug)]
pub enum Need {
    Items(Vec<Key>),
    /// An item that is about to be written, so that a stale copy would only fail the commit.
    ItemToChange(Key),
    /// As `ItemToChange`, but a copy will do only if it shows that nobody else is likely to have changed the item.
    ItemToChangeIf(Key, fn(&Item) -> bool),
    /// An item that is about to be written, and that is most likely new.
    ItemToCreate(Key),
    /// An item that is seldom there. That it was missing a moment ago will do.
    RareItem(Key),
    FirstItemOf(String),
}

#[derive(Default, Clone)]
pub struct Effects {
    pub writes: BTreeMap<Key, Write>,
    /// Sent after the commit: write before you ring.
    pub rings: Vec<Ringing>,
    /// For the log.
    pub failures: Vec<Code>,
}

/// It sees its own writes.
#[derive(Default)]
pub struct Transaction {
    pub now: Timestamp,
    /// New for each try. It makes the revision, and the jitter.
    pub random: u64,
    /// How long finished messages stay.
    pub retention: Duration,
    /// How long payloads stay. `None` is for ever.
    pub payload_retention: Option<Duration>,
    pub items: BTreeMap<Key, Option<Item>>,
    /// By partition.
    pub first_items: BTreeMap<String, Option<Item>>,
    pub effects: Effects,
}

impl Transaction {
    pub fn revision(&self) -> String {
        format!("{:016x}", self.random)
    }

    /// Until when something stays that is finished now.
    pub(crate) fn end_of_retention(&self) -> Timestamp {
        self.now + self.retention
    }

    /// The same for what must stay as long as a payload that is stored now.
    pub(crate) fn end_of_payload_retention(&self) -> Option<Timestamp> {
        self.payload_retention.map(|retention| self.now + retention)
    }

    /// Asks for many items at once, for `get` to find.
    pub fn prefetch(&self, keys: impl IntoIterator<Item = Key>) -> Applied<()> {
        let mut unread: Vec<Key> = keys.into_iter().filter(|key| !self.items.contains_key(key)).collect();
        unread.sort();
        unread.dedup();
        if unread.is_empty() { Ok(()) } else { Err(Halt::Need(Need::Items(unread))) }
    }

    pub fn get<T: Entity>(&self, key: Key) -> Applied<Option<T>> {
        Ok(self.item(key)?.map(decode).transpose()?)
    }

    pub(crate) fn item(&self, key: Key) -> Applied<Option<&Item>> {
        match (self.effects.writes.get(&key), self.items.get(&key)) {
            (Some(Write::Put(item, _)), _) => Ok(Some(item)),
            (Some(Write::Delete(..)), _) => Ok(None),
            (None, Some(item)) => Ok(item.as_ref()),
            (None, None) => Err(Halt::Need(Need::Items(vec![key]))),
        }
    }

    /// Like `get`, for an item that is about to be `put` and that nobody else is likely to have changed.
    pub(crate) fn get_to_change<T: Entity>(&self, key: Key) -> Applied<Option<T>> {
        self.get_as(Need::ItemToChange, key)
    }

    pub(crate) fn get_as<T: Entity>(&self, need: impl FnOnce(Key) -> Need, key: Key) -> Applied<Option<T>> {
        if self.items.contains_key(&key) { self.get(key) } else { Err(Halt::Need(need(key))) }
    }

    /// Of an item that was read.
    pub(crate) fn is_unindexed(&self, key: &Key) -> bool {
        matches!(self.items.get(key), Some(Some(Item { index: None, .. })))
    }

    /// For an item that has just been `put`, and that is found in another way until its next write.
    pub(crate) fn leave_unindexed(&mut self, key: &Key) {
        self.set_entry(key, None);
    }

    /// For an item that has just been `put`.
    pub(crate) fn set_entry(&mut self, key: &Key, entry: Option<IndexEntry>) {
        if let Some(Write::Put(item, _)) = self.effects.writes.get_mut(key) {
            item.index = entry;
        }
    }

    /// The one that the item had when it was read.
    pub(crate) fn old_entry(&self, key: &Key) -> Option<&IndexEntry> {
        self.items.get(key)?.as_ref()?.index.as_ref()
    }

    pub(crate) fn first_of<T: Entity>(&self, partition: String) -> Applied<Option<T>> {
        let item = self.first_items.get(&partition).ok_or(Halt::Need(Need::FirstItemOf(partition)))?;
        Ok(item.as_ref().map(decode).transpose()?)
    }

    /// Replaces the item that was read, or creates one that must not exist yet.
    pub fn put(&mut self, entity: &impl Entity) {
        self.write(entity, self.expectation(&entity.key()).unwrap_or(Expect::Absent));
    }

    /// For an item that no one else writes, or that another item in this transaction guards.
    pub fn overwrite(&mut self, entity: &impl Entity) {
        self.write(entity, Expect::Anything);
    }

    pub fn delete(&mut self, key: Key) {
        let expect = self.expectation(&key).unwrap_or(Expect::Anything);
        self.effects.writes.insert(key.clone(), Write::Delete(key, expect));
    }

    /// Writes an item as an earlier commit did, whatever is there now.
    pub fn put_back(&mut self, item: Item) {
        let item = Item { revision: self.revision(), ..item };
        self.effects.writes.insert(item.key.clone(), Write::Put(item, Expect::Anything));
    }

    pub fn ring(&mut self, ringing: impl Into<Option<Ringing>>) {
        self.effects.rings.extend(ringing.into());
    }

    fn write(&mut self, entity: &impl Entity, expect: Expect) {
        let key = entity.key();
        let old_entry = self.old_entry(&key);
        let item = Item {
            key,
            revision: self.revision(),
            format: FORMAT,
            body: serde_json::to_string(entity).expect("entities have only text keys"),
            index: entity.index().map(|entry| in_old_spot(entry, old_entry, self.now)),
            expires_at: entity.expires_at(),
        };
        self.effects.writes.insert(item.key.clone(), Write::Put(item, expect));
    }

    fn expectation(&self, key: &Key) -> Option<Expect> {
        let read = self.items.get(key)?;
        Some(read.as_ref().map_or(Expect::Absent, |item| Expect::Revision(item.revision.clone())))
    }
}
