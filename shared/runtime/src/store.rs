//! The one loop: apply a command, load what it needs, commit, ring.
//!
//! What must hold:
//! - A commit is conditional on each item that it writes being as it was read. So two workers never both win.
//! - A command may run several times, and only its last run counts. So it has no effect but on its transaction.
//! - A commit whose reply was lost is not taken for a failure. Each has a random revision, which it can look for.
//! - Rings go out only after the commit, and a lost one is harmless, because `sweep` rings again.
//!
//! Within an invocation, an item that is about to be written may be taken from memory in place of a read. The commit's
//! condition then checks that guess.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;
use std::time::Duration;

use gridpost_domain::cause_chain;
use gridpost_ledger::{
    AckJob, Applied, Effects, Entity, Event, FORMAT, Halt, HistoryPage, Item, Key, Message, Need, Queue, Result,
    StorageError, Transaction, Write, decode,
};
use jiff::Timestamp;

use crate::ports::{Clock, Doorbell, Ledger, Query};
use crate::recent::Recent;

const MAX_CONFLICTS: u32 = 40;
const MAX_OUTAGES: u32 = 3;
pub(crate) const PAGE_ITEMS: usize = 1000;

type WriteGuard = Rc<dyn Fn(&mut Transaction) -> Applied<()>>;

/// The ledger, read and written as entities.
#[derive(Clone)]
pub struct Store {
    pub ledger: Rc<dyn Ledger>,
    pub doorbell: Rc<dyn Doorbell>,
    pub clock: Rc<dyn Clock>,
    /// How long finished messages stay.
    pub retention: Duration,
    /// How long payloads stay. `None` is for ever.
    pub payload_retention: Option<Duration>,
    pub(crate) own_queue: Option<Queue>,
    pub(crate) recent: Option<Rc<Recent>>,
    /// Applied to each transaction that writes.
    pub(crate) guard: Option<WriteGuard>,
    pub(crate) is_recovering: bool,
}

impl Store {
    pub fn new(ledger: Rc<dyn Ledger>, doorbell: Rc<dyn Doorbell>, clock: Rc<dyn Clock>, retention: Duration) -> Self {
        Self {
            ledger,
            doorbell,
            clock,
            retention,
            payload_retention: None,
            own_queue: None,
            recent: None,
            guard: None,
            is_recovering: false,
        }
    }

    /// Refuses every write, unless the stack's functions have our format. They could not read a higher one.
    pub fn beside_functions_of(&self, format: u32) -> Self {
        let remedy = if format < FORMAT { "deploy this version first" } else { "upgrade this command" };
        let reason = format!("the stack has ledger format {format} and this command {FORMAT}; {remedy}");
        let refuse: WriteGuard =
            Rc::new(move |_| Err(StorageError::unavailable("write the ledger", reason.clone()).into()));
        Self { guard: (format != FORMAT).then_some(refuse), ..self.clone() }
    }

    /// Applies each command, and writes nothing.
    pub fn rehearsing(&self) -> Self {
        let discard: WriteGuard = Rc::new(|transaction| {
            transaction.effects = Effects::default();
            Ok(())
        });
        Self { guard: Some(discard), ..self.clone() }
    }

    /// It works on a restored table, and rings nobody, since no function does yet.
    pub fn recovering(&self) -> Self {
        Self { is_recovering: true, ..self.clone() }
    }

    /// For one invocation.
    pub(crate) fn remembering(&self) -> Self {
        Self { recent: Some(Rc::default()), ..self.clone() }
    }

    /// For the many items that are written or read once, and would push out those that are needed again.
    pub(crate) fn forgetting(&self) -> Self {
        Self { recent: None, ..self.clone() }
    }

    /// Lambda cuts a chain of invocations through one queue, so a worker carries on with such work itself.
    pub fn never_ringing(&self, queue: &Queue) -> Self {
        Self { own_queue: Some(queue.clone()), ..self.clone() }
    }

    /// For parts, which are work for many workers. The chain stays short, because a part is seldom split again.
    pub fn ringing_all(&self) -> Self {
        Self { own_queue: None, ..self.clone() }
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
    pub async fn recall<T: Entity>(&self, key: Key) -> Result<Option<T>> {
        match self.remembered(&key) {
            Some(item) => item.as_ref().map(decode).transpose(),
            None => self.get(key).await,
        }
    }

    /// Reads them in one call, for `recall` to find. One that cannot be decoded fails only whoever recalls it.
    pub async fn read_ahead(&self, keys: impl IntoIterator<Item = Key>) -> Result<()> {
        self.read(&Vec::from_iter(BTreeSet::from_iter(keys))).await.map(drop)
    }

    /// The acknowledgement that a message owes, wherever that is kept.
    pub async fn acknowledgement_of(&self, message: &Message) -> Result<Option<AckJob>> {
        if message.acknowledgement().has_own_item() {
            return self.get(AckJob::key_of(message.id())).await;
        }
        Ok(AckJob::inline_in(message))
    }

    fn remembered(&self, key: &Key) -> Option<Option<Item>> {
        self.recent.as_ref()?.get(key)
    }

    async fn read(&self, keys: &[Key]) -> Result<Vec<Option<Item>>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let items = self.ledger.get(keys).await?;
        if let Some(recent) = &self.recent {
            for (key, item) in keys.iter().zip(&items) {
                recent.note_read(key, item);
            }
        }
        Ok(items)
    }

    async fn read_rare(&self, key: &Key) -> Result<Option<Item>> {
        let read = async || Result::Ok(self.read(std::slice::from_ref(key)).await?.pop().flatten());
        let Some(recent) = &self.recent else { return read().await };
        let _turn = recent.looking.lock().await;
        let asked_at = self.now();
        if recent.was_just_absent(key, asked_at) {
            return Ok(None);
        }
        let item = read().await?;
        if item.is_none() {
            recent.note_absence(key.clone(), asked_at);
        }
        Ok(item)
    }

    /// Everything in a partition, in order.
    pub async fn all_in<T: Entity>(&self, partition: String) -> Result<Vec<T>> {
        let mut entities = Vec::new();
        self.visit_all_in(partition, |entity| entities.push(entity)).await?;
        Ok(entities)
    }

    /// As `all_in`, with one page in memory at a time.
    pub async fn visit_all_in<T: Entity>(&self, partition: String, visit: impl FnMut(T)) -> Result<()> {
        self.visit_pages(Query::first(partition, PAGE_ITEMS), visit).await
    }

    /// Goes on past the query's limit.
    pub(crate) async fn visit_pages<T: Entity>(&self, mut query: Query, mut visit: impl FnMut(T)) -> Result<()> {
        loop {
            let page = self.ledger.query(&query).await?;
            for item in &page {
                visit(decode(item)?);
            }
            match page.last() {
                Some(last) if page.len() == query.limit => query.continue_after(&last.key.sort),
                _ => return Ok(()),
            }
        }
    }

    pub async fn whole_history(&self, message: &Message) -> Result<Vec<Event>> {
        let first_kept = message.history().first().map_or(1, |event| event.number);
        let pages: Vec<HistoryPage> =
            if first_kept > 1 { self.all_in(HistoryPage::partition(message.id())).await? } else { Vec::new() };
        let older = pages.into_iter().flat_map(|page| page.events).filter(|event| event.number < first_kept);
        Ok(older.chain(message.history().iter().cloned()).map(|event| message.as_shown(event)).collect())
    }

    /// Applies a command to the latest items and commits its writes, provided that those items are still the same.
    pub async fn apply<T>(&self, command: impl Fn(&mut Transaction) -> Applied<T>) -> Result<T> {
        self.transact(async |open| open.apply(&command).await).await
    }

    /// As `apply`, for a change that has calls of its own to make.
    pub async fn transact<T>(&self, change: impl AsyncFn(&mut OpenTransaction<'_>) -> Result<T>) -> Result<T> {
        let mut conflicts = 0;
        let mut outages = 0;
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
        change: &impl AsyncFn(&mut OpenTransaction<'_>) -> Result<T>,
        may_guess: bool,
    ) -> Result<T> {
        let transaction = Transaction {
            random: self.clock.random(),
            now: self.now(),
            retention: self.retention,
            payload_retention: self.payload_retention,
            ..Transaction::default()
        };
        let mut open = OpenTransaction { store: self, transaction, guessed: may_guess.then(Vec::new) };
        let outcome = change(&mut open).await?;
        if let Some(guard) = self.guard.as_deref()
            && !open.effects.writes.is_empty()
        {
            open.apply(guard).await?;
        }
        let revision = open.revision();
        let guessed = open.guessed;
        let Effects { writes, mut rings, failures } = open.transaction.effects;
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
            for write in writes.into_values() {
                recent.note_write(write);
            }
        }
        for code in &failures {
            tracing::warn!(code = code.as_str(), "the message has failed");
        }
        rings.retain(|ringing| !self.is_recovering && Some(&ringing.queue) != self.own_queue.as_ref());
        if !rings.is_empty()
            && let Err(error) = self.doorbell.ring(&rings).await
        {
            tracing::warn!(error = cause_chain(&error), "could not ring; sweep will");
        }
        Ok(outcome)
    }
}

/// A transaction, and the store that it loads from.
pub struct OpenTransaction<'a> {
    pub store: &'a Store,
    transaction: Transaction,
    /// What was taken from memory in place of a read. `None` where that is not allowed.
    guessed: Option<Vec<Key>>,
}

impl OpenTransaction<'_> {
    pub async fn apply<T>(&mut self, command: impl Fn(&mut Transaction) -> Applied<T>) -> Result<T> {
        let before = self.transaction.effects.clone();
        loop {
            match command(&mut self.transaction) {
                Ok(outcome) => return Ok(outcome),
                Err(Halt::Trouble(error)) => return Err(error),
                Err(Halt::Need(need)) => self.load(need).await?,
            }
            self.transaction.effects = before.clone();
        }
    }

    async fn load(&mut self, need: Need) -> Result<()> {
        let guess = match &need {
            Need::ItemToChange(key) => self.store.remembered(key).map(|item| (key, item)),
            Need::ItemToChangeIf(key, is_quiet) => {
                self.store.remembered(key).flatten().filter(is_quiet).map(|item| (key, Some(item)))
            }
            Need::ItemToCreate(key) => Some((key, self.store.remembered(key).flatten())),
            _ => None,
        };
        if let (Some((key, item)), Some(guessed)) = (guess, &mut self.guessed) {
            guessed.push(key.clone());
            self.transaction.items.insert(key.clone(), item);
            return Ok(());
        }
        let keys = match need {
            Need::Items(keys) => keys,
            Need::RareItem(key) if self.guessed.is_some() => {
                let item = self.store.read_rare(&key).await?;
                self.transaction.items.insert(key, item);
                return Ok(());
            }
            Need::ItemToChange(key) | Need::ItemToChangeIf(key, _) | Need::ItemToCreate(key) | Need::RareItem(key) => {
                vec![key]
            }
            Need::FirstItemOf(partition) => {
                let first = self.store.ledger.query(&Query::first(partition.clone(), 1)).await?.pop();
                self.transaction.first_items.insert(partition, first);
                return Ok(());
            }
        };
        let items = self.store.read(&keys).await?;
        self.transaction.items.extend(keys.into_iter().zip(items));
        Ok(())
    }

    pub async fn get<T: Entity>(&mut self, key: Key) -> Result<Option<T>> {
        self.apply(|transaction| transaction.get(key.clone())).await
    }
}

impl Deref for OpenTransaction<'_> {
    type Target = Transaction;

    fn deref(&self) -> &Transaction {
        &self.transaction
    }
}

impl DerefMut for OpenTransaction<'_> {
    fn deref_mut(&mut self) -> &mut Transaction {
        &mut self.transaction
    }
}
