//! Which datasources a namespace has.
//!
//! Each says in which configuration versions it counts. So `apply` can write a million of them one by one, and
//! they all take effect when it moves the pointer.

mod items;
mod owners;

use std::collections::{BTreeMap, BTreeSet};

use gridpost_config::datasources::MAX_ID_BYTES;
use gridpost_domain::{DatasourceId, Interval, MessageId, NamespaceId, Tenure};
use gridpost_ledger::{Applied, DatasourceDates, Doubts, Event, Handover, Happened, Result, Transaction};

use self::items::{Datasource, Edit, SHARDS, edit, keys_of, time_in_doubt};
use crate::pace::Pace;
use crate::pointer::Pointer;
use crate::store::Store;

pub use self::owners::{Holdings, OwnerIndex, Switch};

/// A transaction holds a hundred writes. An edit takes two, and the lock, the pointer, the audit and the doubts one each.
const EDITS_PER_COMMIT: usize = 48;
/// The audit's item lists them all, and may have 400 KB.
const INTERVALS_PER_COMMIT: usize = 2000;

/// The writes that bring a namespace's datasources to a wanted set in the next version.
#[derive(Default)]
pub struct Changes {
    pub added: Vec<DatasourceId>,
    pub removed: Vec<DatasourceId>,
    /// Those that stay, with other dates.
    pub redated: Vec<DatasourceId>,
    /// How many it has now.
    pub held: usize,
    dates_of_added: BTreeMap<DatasourceId, Tenure>,
    edits: Vec<Edit>,
    in_doubt: Vec<(DatasourceId, Interval)>,
}

impl Changes {
    /// What [`Datasources::stage`] counts its progress up to.
    pub fn steps(&self) -> usize {
        self.added.len() + self.edits.len()
    }
}

/// What the next version of the configuration says of a namespace's datasources.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    /// `None` leaves them as they are, and only undoes what an unfinished `apply` left behind.
    pub ids: Option<&'a BTreeSet<DatasourceId>>,
    /// For those that do not count for all time.
    pub dates: &'a BTreeMap<DatasourceId, Tenure>,
    /// The current version lacks the namespace, so whatever is stored under its name does not count.
    pub is_new: bool,
}

impl Wanted<'_> {
    /// `now` is what the namespace has of that id in the current version.
    pub fn tenure_of(&self, id: &DatasourceId, now: Option<&Tenure>) -> Option<Tenure> {
        match self.ids {
            Some(ids) => ids.contains(id).then(|| self.dates.get(id).cloned().unwrap_or_default()),
            None => now.cloned(),
        }
    }
}

pub struct Datasources<'a> {
    pub store: &'a Store,
    pub namespace: &'a NamespaceId,
}

impl Datasources<'_> {
    /// Those of them that it has, in their order.
    pub async fn held(&self, ids: &[DatasourceId], version: u64) -> Result<Vec<(DatasourceId, Tenure)>> {
        let keys = ids.iter().filter(|id| id.len() <= MAX_ID_BYTES).map(|id| Datasource::key_of(self.namespace, id));
        Ok(counting_in(version, self.store.get_many(&Vec::from_iter(keys)).await?.into_iter().flatten()).collect())
    }

    pub async fn list(&self, version: u64) -> Result<BTreeMap<DatasourceId, Tenure>> {
        let mut all = BTreeMap::new();
        for shard in 0..SHARDS {
            all.extend(counting_in(version, self.shard(shard).await?));
        }
        Ok(all)
    }

    /// Gives each these dates at once, in steps that each leave an audit item. It can be repeated.
    pub async fn set(
        &self,
        all: BTreeMap<DatasourceId, Tenure>,
        operator: &str,
        progress: &dyn Fn(usize),
    ) -> Result<()> {
        let mut all = all.into_iter().map(|(datasource_id, valid)| DatasourceDates { datasource_id, valid }).peekable();
        let mut pace = Pace::default();

        while all.peek().is_some() {
            let mut batch = Vec::new();
            let mut intervals = 0;
            while let Some(next) = all.next_if(|_| batch.len() < EDITS_PER_COMMIT && intervals < INTERVALS_PER_COMMIT) {
                intervals += next.valid.intervals().len();
                batch.push(next);
            }
            let write = |transaction: &mut Transaction| self.set_in(transaction, &batch, operator);
            pace.write(async || self.store.apply(&write).await).await?;
            progress(batch.len());
        }
        Ok(())
    }

    /// Returns how many items that writes.
    fn set_in(&self, transaction: &mut Transaction, batch: &[DatasourceDates], operator: &str) -> Applied<usize> {
        transaction.prefetch(batch.iter().flat_map(|it| keys_of(self.namespace, &it.datasource_id)))?;
        let mut in_doubt = Vec::new();
        for DatasourceDates { datasource_id, valid } in batch {
            let stored: Option<Datasource> = transaction.get(Datasource::key_of(self.namespace, datasource_id))?;
            let time = match stored {
                Some(stored) if !stored.is_for_every_version() => Some(Interval::ALWAYS),
                stored => time_in_doubt(&stored.map_or(Tenure::NEVER, |stored| stored.valid), valid),
            };
            in_doubt.extend(time.map(|time| (datasource_id.clone(), time)));
        }
        Doubts::note(transaction, in_doubt);
        let edits = batch.iter().map(|it| Edit::at_once(self.namespace, &it.datasource_id, it.valid.clone()));
        edit(transaction, self.namespace, &Vec::from_iter(edits))?;
        if !transaction.effects.writes.is_empty() {
            let happened = Happened::DatasourcesChanged { operator: operator.to_owned(), datasources: batch.to_vec() };
            transaction.put(&Handover {
                id: MessageId::from_change(self.namespace, &batch[0].datasource_id, transaction.now),
                namespace: self.namespace.clone(),
                event: Event { number: 1, at: transaction.now, happened },
            });
            Pointer::note_new_owners(transaction)?;
        }
        Ok(transaction.effects.writes.len())
    }

    /// That enters each in the index of owners too.
    pub async fn write_again(&self) -> Result<()> {
        for shard in 0..SHARDS {
            self.write(self.shard(shard).await?.into_iter().map(Edit::put), &|_| {}).await?;
        }
        Ok(())
    }

    pub async fn plan(&self, wanted: Wanted<'_>, current_version: u64) -> Result<Changes> {
        let next_version = current_version + 1;
        let mut changes = Changes::default();
        let mut absent: BTreeSet<&DatasourceId> = wanted.ids.into_iter().flatten().collect();
        for shard in 0..SHARDS {
            for stored in self.shard(shard).await? {
                let id = &stored.id;
                let now = if !wanted.is_new { stored.tenure_in(current_version) } else { None };
                let next = wanted.tenure_of(id, now);
                let Some(valid) = now.cloned() else {
                    changes.edits.extend(next.is_none().then(|| Edit::clear_away(&stored, current_version)));
                    continue;
                };
                changes.held += 1;
                absent.remove(id);
                changes.in_doubt.extend(
                    time_in_doubt(&valid, next.as_ref().unwrap_or(&Tenure::NEVER)).map(|time| (id.clone(), time)),
                );
                let until_version = next.is_none().then_some(next_version);
                let redated = next.filter(|next| *next != valid).map(|next| (next_version, next));
                changes.removed.extend(until_version.map(|_| id.clone()));
                changes.redated.extend(redated.as_ref().map(|_| id.clone()));
                let staged = Datasource { until_version, valid, redated, ..stored.clone() };
                changes.edits.extend((staged != stored).then(|| Edit::put(staged)));
            }
        }
        changes.dates_of_added =
            absent.iter().filter_map(|id| Some(((*id).clone(), wanted.dates.get(*id)?.clone()))).collect();
        for id in &absent {
            let time = time_in_doubt(&Tenure::NEVER, &wanted.dates.get(*id).cloned().unwrap_or_default());
            changes.in_doubt.extend(time.map(|time| ((*id).clone(), time)));
        }
        changes.added = absent.into_iter().cloned().collect();
        Ok(changes)
    }

    /// Writes the changes so that they count from `version` on.
    pub async fn stage(&self, changes: &Changes, version: u64, progress: &dyn Fn(usize)) -> Result<()> {
        // Before the first version there are no messages.
        if version > 1 {
            Pace::default()
                .patiently(async || self.store.note_doubts_for_version(version, changes.in_doubt.iter().cloned()).await)
                .await?;
        }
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
            let write = |transaction: &mut Transaction| {
                edit(transaction, self.namespace, &batch).map(|()| transaction.effects.writes.len())
            };
            pace.write(async || self.store.apply(&write).await).await?;
            progress(batch.len());
        }
    }
}

fn counting_in(
    version: u64,
    stored: impl IntoIterator<Item = Datasource>,
) -> impl Iterator<Item = (DatasourceId, Tenure)> {
    stored.into_iter().filter_map(move |it| it.tenure_in(version).cloned().map(|tenure| (it.id, tenure)))
}
