//! The ledger and the queues.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use gridpost_config::SecretRef;
use gridpost_ledger::{
    Expect, IndexEntry, Item, Key, Message, Queue, Result, Ringing, StorageError, Track, Write, decode,
};
use gridpost_pipeline::audit::MessageChange;
use gridpost_runtime::ports::*;
use jiff::Timestamp;

use super::process::Process;
use super::{Backup, Fault, Function, Operation, Rung, State};

pub(super) fn trouble(fault: Fault) -> StorageError {
    StorageError::unavailable("reach the twin", format!("{fault:?}"))
}

fn in_range<'a, T>(
    map: &'a std::collections::BTreeMap<Key, T>,
    query: &'a Query,
) -> impl Iterator<Item = (&'a Key, &'a T)> {
    let bound =
        |sort: &Option<String>, open| Key { partition: query.partition.clone(), sort: sort.clone().unwrap_or(open) };
    let first = bound(&query.from, String::new());
    let last = bound(&query.to, char::MAX.into());
    let mut range = (first <= last).then(|| map.range(first..=last)).into_iter().flatten();
    std::iter::from_fn(move || if query.is_descending { range.next_back() } else { range.next() }).take(query.limit)
}

impl State {
    fn commit(&mut self, writes: Vec<Write>, now: Timestamp) -> Result<()> {
        assert!((1..=100).contains(&writes.len()), "a transaction of {} writes", writes.len());
        let holds = |write: &Write| {
            let (Write::Put(Item { key, .. }, expect) | Write::Delete(key, expect)) = write;
            match expect {
                Expect::Anything => true,
                Expect::Absent => !self.items.contains_key(key),
                Expect::Revision(revision) => self.items.get(key).is_some_and(|item| item.revision == *revision),
            }
        };
        if !writes.iter().all(holds) {
            return Err(StorageError::Conflict);
        }
        for write in writes {
            match write {
                Write::Put(item, _) => self.store(item.key.clone(), Some(item), now),
                Write::Delete(key, _) => self.store(key, None, now),
            }
        }
        Ok(())
    }

    fn store(&mut self, key: Key, item: Option<Item>, now: Timestamp) {
        let entry = item.as_ref().and_then(|item| item.index.clone()).map(|entry| (entry.key, entry.summary));
        let spot = entry.as_ref().map(|(key, summary)| (&key.partition, &key.sort, summary));
        let expires_at = item.as_ref().and_then(|item| item.expires_at);
        self.trace.add(format!("{now} {} {} {spot:?} {expires_at:?}", key.partition, key.sort));
        self.trace.add(item.as_ref().map_or("deleted", |item| &item.body));
        if let Some(item) = &item {
            assert!(item.body.len() < 400_000, "an item of {} bytes", item.body.len());
            if Message::is_key(&key.partition) {
                let after: Message = decode(item).unwrap();
                let is_made_by_process = after.part_of().is_some() || after.packed().is_some();
                self.rings_of_parts.extend(is_made_by_process.then(|| after.ring()));
                let last_known = self.messages.insert(after.id(), after.clone());
                let before = if self.items.contains_key(&key) { last_known } else { None };
                self.stream.push(MessageChange { before, after });
            }
        }
        let old = match item {
            Some(item) => self.items.insert(key, item),
            None => self.items.remove(&key),
        };
        let lag = Duration::from_millis(if self.is_unruly { self.random.u64(..5000) } else { 0 });
        self.index_lag.push_back((now + lag, old.and_then(|old| old.index).map(|entry| entry.key), entry));
    }

    pub fn backup(&self) -> Backup {
        Backup { items: self.items.clone(), messages: self.messages.clone() }
    }

    /// As a new table, with a new stream. The buckets and the queues stay as they are.
    pub fn restore(&mut self, Backup { items, messages }: Backup) {
        self.index =
            items.values().filter_map(|item| item.index.clone()).map(|entry| (entry.key, entry.summary)).collect();
        self.index_lag.clear();
        self.stream.clear();
        self.items = items;
        self.messages = messages;
        self.restores += 1;
    }

    pub fn expire(&mut self, now: Timestamp) {
        let expired = self.items.values().filter(|item| item.expires_at.is_some_and(|at| at <= now));
        for key in expired.map(|item| item.key.clone()).collect::<Vec<_>>() {
            self.store(key, None, now);
        }
    }

    pub fn put_ring(
        &mut self,
        queue: Queue,
        body: String,
        attributes: Vec<(&'static str, String)>,
        track: Option<Track>,
        visible_at: Timestamp,
    ) {
        self.rings_sent += 1;
        self.trace.add(format!("{body} {attributes:?} {visible_at}"));
        self.rings.push(Rung { id: self.rings_sent, queue, body, attributes, track, visible_at, receipts: 0 });
    }
}

impl Process {
    fn counted<T>(&self, answer: Result<Vec<T>, Fault>) -> Result<Vec<T>> {
        let items = answer.map_err(trouble)?;
        let state = &mut *self.shared.state.borrow_mut();
        state.items_read += items.len();
        if self.function == Function::Command {
            state.items_read_by_operators += items.len();
        }
        Ok(items)
    }
}

#[async_trait(?Send)]
impl Ledger for Process {
    fn name(&self) -> String {
        format!("table-{}", self.shared.state.borrow().restores)
    }

    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>> {
        assert_eq!(keys.iter().collect::<std::collections::BTreeSet<_>>().len(), keys.len(), "a key is repeated");
        let is_lookup =
            keys.first().is_some_and(|key| ["datasources#", "owners#"].iter().any(|it| key.partition.starts_with(it)));
        let operation = if is_lookup { Operation::ReadDatasources } else { Operation::ReadLedger };
        self.counted(
            self.perform(operation, |state, _| keys.iter().map(|key| state.items.get(key).cloned()).collect()).await,
        )
    }

    async fn query(&self, query: &Query) -> Result<Vec<Item>> {
        let read = |state: &mut State, _| in_range(&state.items, query).map(|(_, item)| item.clone()).collect();
        self.counted(self.perform(Operation::ReadLedger, read).await)
    }

    async fn query_index(&self, query: &Query) -> Result<Vec<IndexEntry>> {
        let read = |state: &mut State, now| {
            while let Some((_, old, new)) = state.index_lag.pop_front_if(|(at, ..)| *at <= now) {
                old.and_then(|key| state.index.remove(&key));
                state.index.extend(new);
            }
            in_range(&state.index, query)
                .map(|(key, summary)| IndexEntry { key: key.clone(), summary: summary.clone() })
                .collect()
        };
        // Most shards are empty. If each could fail, hardly any sweep would get through.
        if read(&mut self.shared.state.borrow_mut(), self.shared.now()) == Vec::<IndexEntry>::new() {
            return Ok(Vec::new());
        }
        self.counted(self.perform(Operation::ReadLedger, read).await)
    }

    async fn commit(&self, writes: Vec<Write>) -> Result<()> {
        match self.perform(Operation::Commit, |state, now| state.commit(writes, now)).await {
            Ok(outcome) => outcome,
            Err(Fault::Conflict | Fault::RepeatedWrite) => Err(StorageError::Conflict),
            Err(fault) => Err(trouble(fault)),
        }
    }
}

#[async_trait(?Send)]
impl Doorbell for Process {
    async fn ring(&self, rings: &[Ringing]) -> Result<()> {
        let send = |state: &mut State, now: Timestamp| {
            for ringing in rings {
                let is_own = matches!(&self.function, Function::Reading(own) if *own == ringing.queue);
                let may_change_track = ringing.queue == Queue::Acknowledgements;
                if is_own && !may_change_track && !state.rings_of_parts.contains(&ringing.ring) {
                    state.violations.push(format!("a function rang its own queue, {:?}", ringing.queue));
                }
                let copies = if state.is_unruly { [0, 1, 1, 1, 1, 1, 2, 3][state.random.usize(..8)] } else { 1 };
                for _ in 0..copies {
                    let delay = Duration::from_millis(if state.is_unruly { state.random.u64(..3000) } else { 0 });
                    let body = serde_json::to_string(&ringing.ring).unwrap();
                    state.put_ring(
                        ringing.queue.clone(),
                        body,
                        ringing.attributes.clone(),
                        ringing.track.clone(),
                        now + delay,
                    );
                }
            }
            self.shared.bell.notify_one();
        };
        self.perform(Operation::Ring, send).await.map_err(trouble)
    }

    async fn postpone(&self, _: &Queue, receipt: &str, wait: Duration) -> Result<()> {
        let postpone = |state: &mut State, now: Timestamp| {
            let held = state.rings.iter_mut().filter(|rung| rung.id.to_string() == receipt);
            held.for_each(|rung| rung.visible_at = now + Duration::from_secs(wait.as_secs_f64().ceil() as u64));
            self.shared.bell.notify_one();
        };
        self.perform(Operation::Ring, postpone).await.map_err(trouble)
    }

    async fn backlog(&self, queue: &Queue) -> Result<u64> {
        let count = |state: &mut State, now| {
            state.rings.iter().filter(|it| it.queue == *queue && it.visible_at <= now).count() as u64
        };
        self.perform(Operation::Ring, count).await.map_err(trouble)
    }
}

/// The twins' peers ask for no credentials.
pub(super) struct NoSecrets;

#[async_trait(?Send)]
impl Secrets for NoSecrets {
    async fn read(&self, secret: &SecretRef) -> Result<Bytes> {
        Err(StorageError::unavailable(format!("read {secret:?}"), "there are no secrets"))
    }

    fn forget(&self) {}
}
