//! The ledger's part of `apply`: everything is written under a new version, and one write makes it current.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_config::Compiled;
use gridpost_domain::NamespaceId;
use gridpost_ledger::{Draft, Result, Token, keys};
use gridpost_runtime::datasources::{Changes, Datasources};
use gridpost_runtime::ports::Blob;
use gridpost_runtime::settings::{Chunk, Pointer, Settings};
use gridpost_runtime::{ApplyLock, Pace, Services, Store};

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
        let current = Settings::load(store, Pointer::read(store).await?.version).await?;
        let lock: ApplyLock = store.get(ApplyLock::only_key()).await?.unwrap_or_default();
        let (mut datasources, no_dates) = (BTreeMap::new(), BTreeMap::new());
        for namespace in compiled.datasources.keys().chain(&lock.staged).collect::<BTreeSet<_>>() {
            let (ids, dates) =
                (compiled.datasources.get(namespace), compiled.dates.get(namespace).unwrap_or(&no_dates));
            let changes = Datasources { store, namespace }.plan_dated(ids, dates, current.version).await?;
            datasources.insert(namespace.clone(), changes);
        }
        Ok(Self { services, compiled, current, datasources })
    }

    /// For an `apply` that changes nothing. The pointer is written again, which shuts every older version out.
    pub async fn upgrade(&self, token: Token) -> Result<()> {
        let store = &self.services.store.under_apply_lock(token);
        if self.current.version == 0 {
            return Ok(());
        }
        index_owners(store).await?;
        let raise = |draft: &mut Draft| {
            let pointer: Pointer = draft.get(Pointer::only_key())?.unwrap_or_default();
            draft.put(&Pointer { has_owner_index: true, ..pointer });
            Ok(())
        };
        Pace::default().patiently(async || store.apply(&raise).await).await
    }

    /// Writes the next version. Nothing reads it until [`Publication::switch`].
    pub async fn stage(&self, token: Token, progress: &dyn Fn(usize)) -> Result<()> {
        let (store, version) = (&self.services.store.under_apply_lock(token), self.current.version + 1);
        index_owners(store).await?;
        for (sha256, bytes) in &self.compiled.files {
            self.services.data.create(&keys::schema_file(sha256), Blob::new(bytes.to_vec(), "application/xml")).await?;
        }
        let note_namespaces = |draft: &mut Draft| {
            ApplyLock::change(draft, token, |it| it.staged.extend(self.datasources.keys().cloned()))
        };
        let mut pace = Pace::default();
        pace.patiently(async || store.apply(&note_namespaces).await).await?;
        for (namespace, changes) in &self.datasources {
            Datasources { store, namespace }.stage(changes, version, progress).await?;
        }
        for chunk in Chunk::split(&self.compiled.config, version) {
            let write = |draft: &mut Draft| {
                draft.overwrite(&chunk);
                Ok(())
            };
            pace.patiently(async || store.apply(&write).await).await?;
        }
        Ok(())
    }

    /// Makes the staged version current, and returns its number.
    pub async fn switch(&self, token: Token) -> Result<u64> {
        let (config, version) = (&self.compiled.config, self.current.version + 1);
        let switch = |draft: &mut Draft| {
            let lock = ApplyLock::change(draft, token, |lock| lock.staged.clear())?;
            let mut pointer: Pointer = draft.get(Pointer::only_key())?.unwrap_or_default();
            (pointer.version, pointer.has_owner_index) = (version, true);
            (pointer.applied_at, pointer.applied_by) = (Some(draft.now), Some(lock.holder));
            pointer.namespaces_ever.extend(config.namespaces.keys().cloned());
            pointer.connections_ever.extend(config.connections.keys().cloned());
            pointer.receivers_ever.extend(config.receivers.keys().cloned());
            draft.put(&pointer);
            Ok(version)
        };
        Pace::default().patiently(async || self.services.store.apply(&switch).await).await
    }
}

/// Once, for the datasources that format 1 stored.
async fn index_owners(store: &Store) -> Result<()> {
    let pointer = Pointer::read(store).await?;
    for namespace in pointer.namespaces_ever.iter().filter(|_| !pointer.has_owner_index) {
        Datasources { store, namespace }.index().await?;
    }
    Ok(())
}
