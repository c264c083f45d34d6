//! Which datasources a namespace has.
//!
//! Each says in which configuration versions it counts. So `apply` can write a million of them one by one, and
//! they all take effect when it moves the pointer.

mod items;
mod owners;

use std::collections::{BTreeMap, BTreeSet};

use gridpost_config::datasources::MAX_ID_BYTES;
use gridpost_domain::{NamespaceId, Tenure};
use gridpost_ledger::{Draft, Result};

use self::items::{Datasource, Edit, SHARDS, edit};
pub use self::owners::{Edition, Switch};
use crate::pace::Pace;
use crate::store::Store;

/// A transaction holds a hundred writes. An edit takes two, and the apply lock one.
const EDITS_PER_COMMIT: usize = 49;

/// The writes that bring a namespace's datasources to a wanted set in the next version.
#[derive(Default)]
pub struct Changes {
    pub added: Vec<String>,
    pub removed: Vec<String>,
    /// Those that stay, with other dates.
    pub redated: Vec<String>,
    dates_of_added: BTreeMap<String, Tenure>,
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
    /// How many of these distinct ids the namespace has, at any time.
    pub async fn count_known(&self, ids: &[String], version: u64) -> Result<usize> {
        Ok(self.held(ids, version).await?.len())
    }

    /// Those of them that it has, in their order.
    pub async fn held(&self, ids: &[String], version: u64) -> Result<Vec<(String, Tenure)>> {
        let keys = ids.iter().filter(|id| id.len() <= MAX_ID_BYTES).map(|id| Datasource::key_of(self.namespace, id));
        Ok(counting_in(version, self.store.get_many(&Vec::from_iter(keys)).await?.into_iter().flatten()).collect())
    }

    pub async fn list(&self, version: u64) -> Result<BTreeSet<String>> {
        Ok(self.list_dated(version).await?.into_keys().collect())
    }

    pub async fn list_dated(&self, version: u64) -> Result<BTreeMap<String, Tenure>> {
        let mut all = BTreeMap::new();
        for shard in 0..SHARDS {
            all.extend(counting_in(version, self.shard(shard).await?));
        }
        Ok(all)
    }

    /// For all time. Takes effect at once, and can be repeated.
    pub async fn add(&self, ids: impl Iterator<Item = String>, progress: &dyn Fn(usize)) -> Result<()> {
        self.set(ids.map(|id| (id, Tenure::default())), progress).await
    }

    pub async fn remove(&self, ids: &[String], progress: &dyn Fn(usize)) -> Result<()> {
        self.set(ids.iter().map(|id| (id.clone(), Tenure::NEVER)), progress).await
    }

    /// As `add` and `remove`, with the dates that each is to have.
    pub async fn set(&self, all: impl Iterator<Item = (String, Tenure)>, progress: &dyn Fn(usize)) -> Result<()> {
        self.write(all.map(|(id, valid)| Edit::at_once(self.namespace, &id, valid)), progress).await
    }

    /// Enters what format 1 stored in the index of owners.
    pub async fn index(&self) -> Result<()> {
        for shard in 0..SHARDS {
            self.write(self.shard(shard).await?.into_iter().map(Edit::put), &|_| {}).await?;
        }
        Ok(())
    }

    /// With no `wanted` set, it only undoes what an unfinished `apply` left behind.
    pub async fn plan(&self, wanted: Option<&BTreeSet<String>>, current_version: u64) -> Result<Changes> {
        self.plan_dated(wanted, &BTreeMap::new(), current_version).await
    }

    /// `dates` is for the wanted ids that do not count for all time.
    pub async fn plan_dated(
        &self,
        wanted: Option<&BTreeSet<String>>,
        dates: &BTreeMap<String, Tenure>,
        current_version: u64,
    ) -> Result<Changes> {
        let (next_version, mut changes) = (current_version + 1, Changes::default());
        let mut absent: BTreeSet<&String> = wanted.into_iter().flatten().collect();
        for shard in 0..SHARDS {
            for stored in self.shard(shard).await? {
                let (id, now) = (&stored.id, stored.tenure_in(current_version).cloned());
                let next =
                    wanted.map_or(now.clone(), |it| it.get(id).map(|id| dates.get(id).cloned().unwrap_or_default()));
                let Some(valid) = now else {
                    changes.edits.extend(next.is_none().then(|| Edit { id: id.clone(), wanted: None }));
                    continue;
                };
                absent.remove(id);
                let until_version = next.is_none().then_some(next_version);
                let redated = next.filter(|next| *next != valid).map(|next| (next_version, next));
                changes.removed.extend(until_version.map(|_| id.clone()));
                changes.redated.extend(redated.as_ref().map(|_| id.clone()));
                let staged = Datasource { until_version, valid, redated, ..stored.clone() };
                changes.edits.extend((staged != stored).then(|| Edit::put(staged)));
            }
        }
        changes.dates_of_added =
            absent.iter().filter_map(|id| Some(((*id).clone(), dates.get(*id)?.clone()))).collect();
        changes.added = absent.into_iter().cloned().collect();
        Ok(changes)
    }

    /// Writes the changes so that they count from `version` on.
    pub async fn stage(&self, changes: &Changes, version: u64, progress: &dyn Fn(usize)) -> Result<()> {
        let dates_of = |id| changes.dates_of_added.get(id).cloned().unwrap_or_default();
        let additions = changes.added.iter().map(|id| Datasource::new(self.namespace, id, version, dates_of(id)));
        self.write(changes.edits.iter().cloned().chain(additions.map(Edit::put)), progress).await
    }

    async fn shard(&self, shard: u32) -> Result<Vec<Datasource>> {
        Pace::default().patiently(async || self.store.all_in(Datasource::partition(self.namespace, shard)).await).await
    }

    /// A load that was cut short goes on where it stopped.
    async fn write(&self, mut edits: impl Iterator<Item = Edit>, progress: &dyn Fn(usize)) -> Result<()> {
        let mut pace = Pace::default();
        loop {
            let batch: Vec<Edit> = edits.by_ref().take(EDITS_PER_COMMIT).collect();
            if batch.is_empty() {
                return Ok(());
            }
            let write = |draft: &mut Draft| edit(draft, self.namespace, &batch).map(|()| draft.effects.writes.len());
            pace.write(async || self.store.apply(&write).await).await?;
            progress(batch.len());
        }
    }
}

fn counting_in(version: u64, stored: impl IntoIterator<Item = Datasource>) -> impl Iterator<Item = (String, Tenure)> {
    stored.into_iter().filter_map(move |it| it.tenure_in(version).cloned().map(|tenure| (it.id, tenure)))
}
