//! Each commit to the configuration and the datasources is written to the bucket first, so that `recover` can make it again.
//!
//! A commit may fail after that, and its object stays. But each object names the one that was committed before it.
//! So only the very last is in doubt, and to make that one is what its operator asked for.

use std::rc::Rc;

use async_trait::async_trait;
use gridpost_ledger::sort_key::sortable;
use gridpost_ledger::{IndexEntry, Item, Key, Result, StorageError, Token, Transaction, Write, decode, keys};
use serde::{Deserialize, Serialize};

use crate::apply_lock::{ApplyLock, JournalMark};
use crate::invocation::Services;
use crate::pace::Pace;
use crate::pointer::Pointer;
use crate::ports::{Blob, Blobs, Ledger, Query};
use crate::store::Store;

#[derive(Serialize, Deserialize)]
struct Commit {
    lock: ApplyLock,
    puts: Vec<Item>,
    deletes: Vec<Key>,
}

struct Journaled {
    ledger: Rc<dyn Ledger>,
    bucket: Rc<dyn Blobs>,
}

impl Services {
    /// Each commit is journaled. It writes the [`ApplyLock`] too, and so fails once this token has lost that.
    pub fn under_apply_lock(&self, token: Token) -> Store {
        let guard = move |transaction: &mut Transaction| {
            let name = format!("{}-{}.json.gz", sortable(transaction.now), transaction.revision());
            let advance = |lock: &mut ApplyLock| {
                let number = lock.journal.as_ref().map_or(1, |last| last.number + 1);
                let follows = lock.journal.take().map(|last| last.key);
                lock.journal = Some(JournalMark { number, key: format!("{}-{name}", prefix_of(number)), follows });
            };
            ApplyLock::change(transaction, token, advance).map(drop)
        };
        let ledger = Rc::new(Journaled { ledger: self.store.ledger.clone(), bucket: self.data.clone() });
        Store { ledger, guard: Some(Rc::new(guard)), ..self.store.clone() }
    }
}

fn prefix_of(number: u64) -> String {
    format!("{}{number:012}", keys::JOURNAL)
}

#[async_trait(?Send)]
impl Ledger for Journaled {
    fn name(&self) -> String {
        self.ledger.name()
    }

    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>> {
        self.ledger.get(keys).await
    }

    async fn query(&self, query: &Query) -> Result<Vec<Item>> {
        self.ledger.query(query).await
    }

    async fn query_index(&self, query: &Query) -> Result<Vec<IndexEntry>> {
        self.ledger.query_index(query).await
    }

    async fn commit(&self, writes: Vec<Write>) -> Result<()> {
        let mut commit = Commit { lock: ApplyLock::default(), puts: Vec::new(), deletes: Vec::new() };
        for write in &writes {
            match write {
                Write::Put(item, _) if item.key == ApplyLock::only_key() => commit.lock = decode(item)?,
                Write::Put(item, _) => commit.puts.push(item.clone()),
                Write::Delete(key, _) => commit.deletes.push(key.clone()),
            }
        }
        if let Some(mark) = &commit.lock.journal {
            let json = serde_json::to_vec(&commit).expect("it has only text keys");
            self.bucket.create(&mark.key, Blob::new(json, "application/json")).await?;
        }
        self.ledger.commit(writes).await
    }
}

/// Makes the commits that the table lacks, in their order, and returns how many. It can be cut short and run again.
pub async fn replay_journal(services: &Services, token: Token) -> Result<usize> {
    let store = &services.store;
    let lock: ApplyLock = store.get(ApplyLock::only_key()).await?.unwrap_or_default();
    let last_made = lock.journal.map_or(0, |mark| mark.number);
    let mut lacking = Vec::new();
    let mut next = services.data.list(keys::JOURNAL, &prefix_of(last_made + 1)).await?.pop();
    while let Some(key) = next {
        let mark = read(services, &key).await?.lock.journal;
        next = mark.filter(|mark| mark.number > last_made + 1).and_then(|mark| mark.follows);
        lacking.push(key);
    }
    let mut pace = Pace::default();
    for key in lacking.iter().rev() {
        let commit = read(services, key).await?;
        pace.write(async || store.apply(|transaction| make_again(transaction, token, &commit)).await).await?;
    }
    Ok(lacking.len())
}

async fn read(services: &Services, key: &str) -> Result<Commit> {
    serde_json::from_slice(&services.stored(key).await?.bytes).map_err(|error| StorageError::unreadable(key, error))
}

/// Returns how many items that writes.
fn make_again(transaction: &mut Transaction, token: Token, commit: &Commit) -> gridpost_ledger::Applied<usize> {
    let before: Pointer = transaction.get(Pointer::only_key())?.unwrap_or_default();
    for item in &commit.puts {
        transaction.put_back(item.clone());
    }
    for key in &commit.deletes {
        transaction.delete(key.clone());
    }
    // What a `reindex` of the lost time had entered is lost too.
    let after: Pointer = transaction.get(Pointer::only_key())?.unwrap_or_default();
    if before.lacks_earlier_points() && after.has_point_index {
        transaction.put(&Pointer { has_point_index: false, ..after });
    }
    ApplyLock::change(transaction, token, |lock| {
        lock.staged.clone_from(&commit.lock.staged);
        lock.journal.clone_from(&commit.lock.journal);
    })?;
    Ok(transaction.effects.writes.len())
}
