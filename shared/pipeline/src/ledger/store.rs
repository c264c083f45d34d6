use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use gridpost_domain::cause_chain;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::recent::Recent;
use super::{ApplyLock, Token};
use crate::ports::{Clock, Doorbell, Expect, IndexEntry, Item, Key, Ledger, Query, Queue, Ringing, Write};
use crate::{Result, StorageError};

/// The version of everything stored in the ledger.
pub const FORMAT: u32 = 1;
const MAX_CONFLICTS: u32 = 40;
const MAX_OUTAGES: u32 = 3;

/// Something that is stored as one ledger item.
pub trait Entity: Serialize + DeserializeOwned {
    fn key(&self) -> Key;

    fn index(&self) -> Option<IndexEntry> {
        None
    }

    fn expires_at(&self) -> Option<Timestamp> {
        None
    }
}

pub fn decode<T: Entity>(item: &Item) -> Result<T> {
    let what = || format!("the ledger item {}", item.key.partition);
    if item.format > FORMAT {
        let reason = format!("it has format {}, from a newer gridpost; upgrade this one", item.format);
        return Err(StorageError::unreadable(what(), reason));
    }
    serde_json::from_str(&item.body).map_err(|error| StorageError::unreadable(what(), error))
}

/// The ledger, read and written as entities.
#[derive(Clone)]
pub struct Store {
    pub ledger: Rc<dyn Ledger>,
    pub doorbell: Rc<dyn Doorbell>,
    pub clock: Rc<dyn Clock>,
    /// How long finished messages stay.
    pub retention: Duration,
    own_queue: Option<Queue>,
    recent: Option<Rc<Recent>>,
    apply_lock: Option<Token>,
}

impl Store {
    pub fn new(ledger: Rc<dyn Ledger>, doorbell: Rc<dyn Doorbell>, clock: Rc<dyn Clock>, retention: Duration) -> Self {
        Self { ledger, doorbell, clock, retention, own_queue: None, recent: None, apply_lock: None }
    }

    /// Each commit writes the [`ApplyLock`] too, and so fails once this token has lost it.
    pub fn under_apply_lock(&self, token: Token) -> Self {
        Self { apply_lock: Some(token), ..self.clone() }
    }

    /// For one invocation.
    pub(crate) fn remembering(&self) -> Self {
        Self { recent: Some(Rc::default()), ..self.clone() }
    }

    /// Lambda cuts a chain of invocations through one queue, so a worker carries on with such work itself.
    pub(crate) fn never_ringing(&self, queue: &Queue) -> Self {
        Self { own_queue: Some(queue.clone()), ..self.clone() }
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub async fn get<T: Entity>(&self, key: Key) -> Result<Option<T>> {
        Ok(self.get_many(&[key]).await?.pop().flatten())
    }

    pub async fn get_many<T: Entity>(&self, keys: &[Key]) -> Result<Vec<Option<T>>> {
        self.read(keys).await?.iter().map(|item| item.as_ref().map(decode).transpose()).collect()
    }

    /// As this invocation last saw it, if it did. Only for choosing what to try next.
    pub(crate) async fn recall<T: Entity>(&self, key: Key) -> Result<Option<T>> {
        match self.remembered(&key) {
            Some(item) => item.as_ref().map(decode).transpose(),
            None => self.get(key).await,
        }
    }

    fn remembered(&self, key: &Key) -> Option<Option<Item>> {
        self.recent.as_ref()?.get(key)
    }

    async fn read(&self, keys: &[Key]) -> Result<Vec<Option<Item>>> {
        let items = self.ledger.get(keys).await?;
        if let Some(recent) = &self.recent {
            keys.iter().zip(&items).for_each(|(key, item)| recent.note_read(key, item));
        }
        Ok(items)
    }

    /// Everything in a partition, in order.
    pub async fn all_in<T: Entity>(&self, partition: String) -> Result<Vec<T>> {
        let mut query = Query::first(partition, 1000);
        let mut entities = Vec::new();
        loop {
            let page = self.ledger.query(&query).await?;
            for item in &page {
                entities.push(decode(item)?);
            }
            match page.last() {
                Some(last) if page.len() == query.limit => query.continue_after(&last.key.sort),
                _ => return Ok(entities),
            }
        }
    }

    /// Runs `change` on the latest items and commits its writes, provided that those items are still the same.
    ///
    /// `change` runs again after a conflict, and may then see its own earlier commit: it must decide from what it reads.
    pub async fn transact<T>(&self, change: impl AsyncFn(&mut Transaction<'_>) -> Result<T>) -> Result<T> {
        let (mut conflicts, mut outages) = (0, 0);
        loop {
            let error = match self.try_once(&change, conflicts + outages == 0).await {
                Ok(outcome) => return Ok(outcome),
                Err(error) => error,
            };
            match error {
                StorageError::Conflict if conflicts < MAX_CONFLICTS => conflicts += 1,
                StorageError::Unavailable { .. } if outages < MAX_OUTAGES => outages += 1,
                error => return Err(error),
            }
            let longest_wait = (5u64 << (conflicts + 2 * outages).min(6)).min(250);
            tokio::time::sleep(Duration::from_millis(self.clock.random() % longest_wait)).await;
        }
    }

    async fn try_once<T>(
        &self,
        change: &impl AsyncFn(&mut Transaction<'_>) -> Result<T>,
        may_guess: bool,
    ) -> Result<T> {
        let random = self.clock.random();
        let mut transaction = Transaction {
            store: self,
            now: self.now(),
            random,
            revision: format!("{random:016x}"),
            read: BTreeMap::new(),
            writes: BTreeMap::new(),
            rings: Vec::new(),
            guessed: may_guess.then(Vec::new),
        };
        let outcome = change(&mut transaction).await?;
        if let Some(token) = self.apply_lock.filter(|_| !transaction.writes.is_empty()) {
            let lock = ApplyLock::held(&mut transaction, token).await?;
            transaction.put(&lock);
        }
        let Transaction { revision, writes, mut rings, guessed, .. } = transaction;
        // No condition would check a guess that is not written.
        if guessed.iter().flatten().any(|key| !writes.contains_key(key)) {
            return Err(StorageError::Conflict);
        }
        let witness = writes.iter().find(|(_, write)| matches!(write, Write::Put(..))).map(|(key, _)| key.clone());
        if !writes.is_empty()
            && let Err(error) = self.ledger.commit(writes.values().cloned().collect()).await
        {
            // The reply may have been lost, or the SDK's own repeat may have tripped over the first try.
            let stored = self.ledger.get(witness.as_slice()).await?;
            if !stored.iter().flatten().any(|item| item.revision == revision) {
                return Err(error);
            }
        }
        if let Some(recent) = &self.recent {
            writes.into_values().for_each(|write| recent.note_write(write));
        }
        rings.retain(|ringing| Some(&ringing.queue) != self.own_queue.as_ref());
        if !rings.is_empty()
            && let Err(error) = self.doorbell.ring(&rings).await
        {
            tracing::warn!(error = cause_chain(&error), "could not ring; sweep will");
        }
        Ok(outcome)
    }
}

/// The reads, writes and rings of one try. It sees its own writes.
pub struct Transaction<'a> {
    pub store: &'a Store,
    pub now: Timestamp,
    pub(crate) random: u64,
    revision: String,
    read: BTreeMap<Key, Option<Item>>,
    writes: BTreeMap<Key, Write>,
    rings: Vec<Ringing>,
    /// What was taken from memory in place of a read. `None` where that is not allowed.
    guessed: Option<Vec<Key>>,
}

impl Transaction<'_> {
    /// Reads many items in one call, for `get` to find.
    pub async fn prefetch(&mut self, keys: impl IntoIterator<Item = Key>) -> Result<()> {
        let mut unread: Vec<Key> = keys.into_iter().filter(|key| !self.read.contains_key(key)).collect();
        unread.sort();
        unread.dedup();
        if !unread.is_empty() {
            let items = self.store.read(&unread).await?;
            self.read.extend(unread.into_iter().zip(items));
        }
        Ok(())
    }

    pub async fn get<T: Entity>(&mut self, key: Key) -> Result<Option<T>> {
        match self.writes.get(&key) {
            Some(Write::Put(item, _)) => decode(item).map(Some),
            Some(Write::Delete(..)) => Ok(None),
            None => {
                self.prefetch([key.clone()]).await?;
                self.read.get(&key).and_then(Option::as_ref).map(decode).transpose()
            }
        }
    }

    /// Like `get`, for an item that is about to be `put` and that nobody else is likely to have changed.
    pub(crate) async fn get_to_change<T: Entity>(&mut self, key: Key) -> Result<Option<T>> {
        if let Some(guessed) = self.guessed.as_mut().filter(|_| !self.read.contains_key(&key))
            && let Some(item) = self.store.remembered(&key)
        {
            guessed.push(key.clone());
            self.read.insert(key.clone(), item);
        }
        self.get(key).await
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
        self.writes.insert(key.clone(), Write::Delete(key, expect));
    }

    /// Sent after the commit: write before you ring.
    pub fn ring(&mut self, ringing: Ringing) {
        self.rings.push(ringing);
    }

    fn write(&mut self, entity: &impl Entity, expect: Expect) {
        let key = entity.key();
        let old_entry = self.read.get(&key).and_then(|item| item.as_ref()?.index.as_ref());
        let item = Item {
            key,
            revision: self.revision.clone(),
            format: FORMAT,
            body: serde_json::to_string(entity).expect("entities have only text keys"),
            index: entity.index().map(|entry| super::index::in_old_spot(entry, old_entry, self.now)),
            expires_at: entity.expires_at(),
        };
        self.writes.insert(item.key.clone(), Write::Put(item, expect));
    }

    fn expectation(&self, key: &Key) -> Option<Expect> {
        let read = self.read.get(key)?;
        Some(read.as_ref().map_or(Expect::Absent, |item| Expect::Revision(item.revision.clone())))
    }
}
