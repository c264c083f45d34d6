//! Which datasources a namespace has.
//!
//! Each says in which configuration versions it counts. So `apply` can write a million of them one by one, and
//! they all take effect when it moves the pointer.

use std::collections::BTreeSet;

use gridpost_config::datasources::MAX_ID_BYTES;
use gridpost_domain::{NamespaceId, shard_of};
use gridpost_ledger::{Applied, Draft, Entity, Key, Result};
use serde::{Deserialize, Serialize};

use crate::pace::Pace;
use crate::store::Store;

const SHARDS: u32 = 16;
/// A transaction holds a hundred writes, and the apply lock takes one.
const WRITES_PER_COMMIT: usize = 99;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Datasource {
    namespace: NamespaceId,
    id: String,
    from_version: u64,
    until_version: Option<u64>,
}

impl Datasource {
    fn counts_in(&self, version: u64) -> bool {
        self.from_version <= version && self.until_version.is_none_or(|until| version < until)
    }
}

fn partition(namespace: &NamespaceId, shard: u32) -> String {
    format!("datasources#{namespace}#{shard}")
}

fn key_of(namespace: &NamespaceId, id: &str) -> Key {
    Key { partition: partition(namespace, shard_of(id, SHARDS)), sort: id.to_owned() }
}

impl Entity for Datasource {
    fn key(&self) -> Key {
        key_of(&self.namespace, &self.id)
    }
}

#[derive(Clone)]
enum Edit {
    Put(Datasource),
    Delete(Key),
}

impl Edit {
    fn key(&self) -> Key {
        match self {
            Self::Put(datasource) => datasource.key(),
            Self::Delete(key) => key.clone(),
        }
    }
}

/// The writes that bring a namespace's datasources to a wanted set in the next version.
pub struct Changes {
    pub added: Vec<String>,
    pub removed: Vec<String>,
    edits: Vec<Edit>,
}

impl Changes {
    /// What [`Datasources::stage`] counts its progress up to.
    pub fn steps(&self) -> usize {
        self.added.len() + self.edits.len()
    }
}

pub struct Datasources<'a> {
    pub store: &'a Store,
    pub namespace: &'a NamespaceId,
}

impl Datasources<'_> {
    /// How many of these distinct ids the namespace has.
    pub async fn count_known(&self, ids: &[String], version: u64) -> Result<usize> {
        Ok(self.known(ids, version).await?.len())
    }

    /// Those of them that it has, in their order.
    pub async fn known(&self, ids: &[String], version: u64) -> Result<Vec<String>> {
        let keys: Vec<Key> =
            ids.iter().filter(|id| id.len() <= MAX_ID_BYTES).map(|id| key_of(self.namespace, id)).collect();
        let found: Vec<Option<Datasource>> = self.store.get_many(&keys).await?;
        Ok(found.into_iter().flatten().filter(|datasource| datasource.counts_in(version)).map(|it| it.id).collect())
    }

    pub async fn list(&self, version: u64) -> Result<BTreeSet<String>> {
        let mut ids = BTreeSet::new();
        for shard in 0..SHARDS {
            ids.extend(self.shard(shard).await?.into_iter().filter(|it| it.counts_in(version)).map(|it| it.id));
        }
        Ok(ids)
    }

    /// Takes effect at once, and can be repeated.
    pub async fn add(&self, ids: impl Iterator<Item = String>, progress: &dyn Fn(usize)) -> Result<()> {
        self.write(ids.map(|id| Edit::Put(self.counting_from(id, 0))), progress).await
    }

    pub async fn remove(&self, ids: &[String], progress: &dyn Fn(usize)) -> Result<()> {
        self.write(ids.iter().map(|id| Edit::Delete(key_of(self.namespace, id))), progress).await
    }

    /// With no `wanted` set, it only undoes what an unfinished `apply` left behind.
    pub async fn plan(&self, wanted: Option<&BTreeSet<String>>, current_version: u64) -> Result<Changes> {
        let next_version = current_version + 1;
        let mut changes = Changes { added: Vec::new(), removed: Vec::new(), edits: Vec::new() };
        let mut absent: BTreeSet<&String> = wanted.into_iter().flatten().collect();
        for shard in 0..SHARDS {
            for stored in self.shard(shard).await? {
                let counts_now = stored.counts_in(current_version);
                let is_wanted = wanted.map_or(counts_now, |wanted| wanted.contains(&stored.id));
                if counts_now {
                    absent.remove(&stored.id);
                    let until_version = (!is_wanted).then_some(next_version);
                    changes.removed.extend(until_version.map(|_| stored.id.clone()));
                    if stored.until_version != until_version {
                        changes.edits.push(Edit::Put(Datasource { until_version, ..stored }));
                    }
                } else if !is_wanted {
                    changes.edits.push(Edit::Delete(stored.key()));
                }
            }
        }
        changes.added = absent.into_iter().cloned().collect();
        Ok(changes)
    }

    /// Writes the changes so that they count from `version` on.
    pub async fn stage(&self, changes: &Changes, version: u64, progress: &dyn Fn(usize)) -> Result<()> {
        let additions = changes.added.iter().map(|id| Edit::Put(self.counting_from(id.clone(), version)));
        self.write(changes.edits.iter().cloned().chain(additions), progress).await
    }

    fn counting_from(&self, id: String, from_version: u64) -> Datasource {
        Datasource { namespace: self.namespace.clone(), id, from_version, until_version: None }
    }

    async fn shard(&self, shard: u32) -> Result<Vec<Datasource>> {
        Pace::default().patiently(async || self.store.all_in(partition(self.namespace, shard)).await).await
    }

    /// Writes only what is not so yet, so that a load that was cut short goes on where it stopped.
    async fn write(&self, mut edits: impl Iterator<Item = Edit>, progress: &dyn Fn(usize)) -> Result<()> {
        let mut pace = Pace::default();
        loop {
            let batch: Vec<Edit> = edits.by_ref().take(WRITES_PER_COMMIT).collect();
            if batch.is_empty() {
                return Ok(());
            }
            pace.write(async || self.store.apply(|draft| edit(draft, &batch)).await).await?;
            progress(batch.len());
        }
    }
}

/// Returns how many of the edits changed anything.
fn edit(draft: &mut Draft, edits: &[Edit]) -> Applied<usize> {
    draft.prefetch(edits.iter().map(Edit::key))?;
    let mut changed = 0;
    for edit in edits {
        match (edit, draft.get::<Datasource>(edit.key())?) {
            (Edit::Put(wanted), stored) if stored.as_ref() != Some(wanted) => draft.put(wanted),
            (Edit::Delete(key), Some(_)) => draft.delete(key.clone()),
            _ => continue,
        }
        changed += 1;
    }
    Ok(changed)
}
