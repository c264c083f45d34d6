//! The ledger's part of `apply`: everything is written under a new version, and one write makes it current.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_config::{Compiled, Config, SecretRef};
use gridpost_domain::{DatasourceId, NamespaceId, Tenure};
use gridpost_ledger::{Applied, Result, Token, Transaction, keys};
use gridpost_runtime::datasources::{Changes, Datasources, OwnerIndex, Wanted};
use gridpost_runtime::ports::Blob;
use gridpost_runtime::settings::{Chunk, Settings};
use gridpost_runtime::{ApplyLock, Pace, Pointer, Services};

use crate::history::Revision;
use crate::review::{IDS_PER_READ, Objections, Review};
use crate::{history, reach};

/// What only the caller knows of a publication.
#[derive(Default)]
pub struct Remark {
    pub message: Option<String>,
    pub rollback_of: Option<u64>,
    /// Those that get a new value.
    pub secrets: Vec<SecretRef>,
}

/// The step from the current configuration to a compiled folder.
pub struct Publication<'a> {
    services: &'a Services,
    compiled: &'a Compiled,
    pub current: Settings,
    pub datasources: BTreeMap<NamespaceId, Changes>,
}

impl<'a> Publication<'a> {
    /// Only reads.
    pub async fn plan(services: &'a Services, compiled: &'a Compiled) -> Result<Self> {
        let store = &services.store;
        let pointer = Pointer::read(store).await?;
        let current = Settings::load(store, pointer.version).await?;
        let lock: ApplyLock = store.get(ApplyLock::only_key()).await?.unwrap_or_default();
        let old = &current.config.namespaces;
        let new = &compiled.config.namespaces;
        let mut touched = BTreeSet::from_iter(compiled.datasources.keys().chain(&lock.staged));
        // One that comes back starts afresh, one that goes loses all, and one whose file goes is to be counted.
        touched.extend(new.keys().filter(|id| !old.contains_key(*id) && pointer.namespaces_ever.contains(*id)));
        for (id, before) in old {
            if new.get(id).is_none_or(|after| before.has_datasource_file && !after.has_datasource_file) {
                touched.insert(id);
            }
        }
        let mut datasources = BTreeMap::new();
        for namespace in touched {
            let wanted = wanted_of(namespace, compiled, &current.config);
            datasources
                .insert(namespace.clone(), Datasources { store, namespace }.plan(wanted, current.version).await?);
        }
        Ok(Self { services, compiled, current, datasources })
    }

    /// Holds each point that a namespace gains, or gets other dates for, against all who have it or had it.
    pub async fn review_owners(&self, may_rewrite: bool) -> Result<Objections> {
        let store = &self.services.store;
        let old = &self.current.config;
        let pointer = Pointer::read(store).await?;
        let mut review = Review::new(&self.compiled.config, store.now(), may_rewrite);
        let gained = self.datasources.values().flat_map(|changes| changes.added.iter().chain(&changes.redated));
        let ids = Vec::from_iter(BTreeSet::from_iter(gained).into_iter().cloned());
        // With nothing stored under another name, `check` has seen all that there is to see.
        let has_others = |id: &NamespaceId| pointer.namespaces_ever.iter().any(|other| other != id);
        if !self.datasources.keys().any(has_others) {
            return Ok(review.objections);
        }
        for page in ids.chunks(IDS_PER_READ) {
            let read = async || OwnerIndex::from(&pointer).holdings(store, old, page).await;
            for (id, before) in page.iter().zip(Pace::default().patiently(read).await?) {
                let mut after = BTreeMap::new();
                for namespace in before.current.keys().chain(self.datasources.keys()) {
                    let tenure = wanted_of(namespace, self.compiled, old).tenure_of(id, before.current.get(namespace));
                    after.extend(tenure.map(|tenure| (namespace.clone(), tenure)));
                }
                review.point(id, &before, &after);
            }
        }
        Ok(review.objections)
    }

    /// Writes the next version. Nothing reads it until [`Publication::switch`].
    pub async fn stage(&self, token: Token, progress: &dyn Fn(usize)) -> Result<()> {
        let store = &self.services.under_apply_lock(token);
        let version = self.current.version + 1;
        for (sha256, bytes) in &self.compiled.files {
            self.services.data.create(&keys::schema_file(sha256), Blob::new(bytes.to_vec(), "application/xml")).await?;
        }
        let earlier = Revision::read(store, self.current.version).await?;
        history::keep_files(self.services, &self.compiled.source, earlier.as_ref()).await?;
        let note_namespaces = |transaction: &mut Transaction| {
            ApplyLock::change(transaction, token, |it| it.staged.extend(self.datasources.keys().cloned()))
        };
        let mut pace = Pace::default();
        pace.patiently(async || store.apply(&note_namespaces).await).await?;
        for (namespace, changes) in &self.datasources {
            Datasources { store, namespace }.stage(changes, version, progress).await?;
        }
        for chunk in Chunk::split(&self.compiled.config, version) {
            let write = |transaction: &mut Transaction| {
                transaction.overwrite(&chunk);
                Ok(())
            };
            pace.patiently(async || store.apply(&write).await).await?;
        }
        Ok(())
    }

    /// Makes the staged version current, and returns its number.
    pub async fn switch(&self, token: Token, remark: &Remark) -> Result<u64> {
        let config = &self.compiled.config;
        let version = self.current.version + 1;
        let revision = self.revision(remark);
        let store = &self.services.under_apply_lock(token);
        let switch = |transaction: &mut Transaction| {
            let lock = ApplyLock::change(transaction, token, |lock| lock.staged.clear())?;
            let mut pointer: Pointer = transaction.get(Pointer::only_key())?.unwrap_or_default();
            self.write_history(transaction, &pointer, Revision { by: Some(lock.holder.clone()), ..revision.clone() })?;
            pointer.has_point_index |= pointer.version == 0;
            pointer.version = version;
            pointer.has_owner_index = true;
            pointer.table = Some(store.ledger.name());
            pointer.owners_edition += 1;
            pointer.applied_at = Some(transaction.now);
            pointer.applied_by = Some(lock.holder);
            pointer.namespaces_ever.extend(config.namespaces.keys().cloned());
            pointer.connections_ever.extend(config.connections.keys().cloned());
            pointer.receivers_ever.extend(config.receivers.keys().cloned());
            transaction.put(&pointer);
            Ok(version)
        };
        Pace::default().patiently(async || store.apply(&switch).await).await
    }

    fn revision(&self, Remark { message, rollback_of, secrets }: &Remark) -> Revision {
        let source = &self.compiled.source;
        let mut namespaces = reach::changed_namespaces(&self.current.config, &self.compiled.config, secrets);
        let is_changed = |it: &Changes| [&it.added, &it.removed, &it.redated].iter().any(|ids| !ids.is_empty());
        namespaces.extend(self.datasources.iter().filter(|(_, it)| is_changed(it)).map(|(id, _)| id.clone()));
        Revision {
            version: self.current.version + 1,
            message: message.clone(),
            environment: source.environment.clone(),
            rollback_of: *rollback_of,
            namespaces,
            manifest: history::digest_of(source),
            ..Revision::default()
        }
    }

    /// `pointer` is as it was before.
    fn write_history(&self, transaction: &mut Transaction, pointer: &Pointer, mut revision: Revision) -> Applied<()> {
        let old = &self.current.config;
        let new = &self.compiled.config;
        if let Some(earlier) = transaction.get::<Revision>(Revision::key_of(self.current.version))? {
            revision.late_starts = earlier.late_starts;
        }
        for id in new.namespaces.keys() {
            let is_returning = pointer.namespaces_ever.contains(id) && !old.namespaces.contains_key(id);
            for name in reach::late_starts(old, new, id, is_returning) {
                revision.late_starts.entry(id.clone()).or_default().insert(name, transaction.now);
            }
        }
        // After a lost reply this runs again, and must not write over what it wrote.
        if pointer.version < revision.version {
            transaction.overwrite(&Revision { at: Some(transaction.now), ..revision });
        }
        Ok(())
    }
}

fn wanted_of<'c>(namespace: &NamespaceId, compiled: &'c Compiled, current: &Config) -> Wanted<'c> {
    static NO_IDS: BTreeSet<DatasourceId> = BTreeSet::new();
    static NO_DATES: BTreeMap<DatasourceId, Tenure> = BTreeMap::new();
    let is_kept = compiled.config.namespaces.contains_key(namespace);
    Wanted {
        ids: if is_kept { compiled.datasources.get(namespace) } else { Some(&NO_IDS) },
        dates: compiled.dates.get(namespace).unwrap_or(&NO_DATES),
        is_new: !current.namespaces.contains_key(namespace),
    }
}
