//! The ledger's part of `apply`: everything is written under a new version, and one write makes it current.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gridpost_config::Compiled;
use gridpost_domain::NamespaceId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::datasources::{Changes, Datasources};
use crate::ledger::{Entity, Store, Token, Transaction};
use crate::ports::{Blob, Key};
use crate::settings::{Chunk, Pointer, Settings};
use crate::{Result, Services, StorageError, keys};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ApplyLock {
    token: Token,
    pub holder: String,
    pub until: Timestamp,
    /// Namespaces whose datasources an `apply` has touched and not yet published.
    staged: BTreeSet<NamespaceId>,
}

impl Entity for ApplyLock {
    fn key(&self) -> Key {
        Self::only_key()
    }
}

impl ApplyLock {
    /// Short, so that a killed `apply` is soon forgotten. A running one renews it.
    pub const DURATION: Duration = Duration::from_secs(45);

    fn only_key() -> Key {
        Key::single("apply-lock".to_owned())
    }

    /// Takes or renews the lock, or returns who has it.
    pub async fn take(store: &Store, token: Token, holder: &str) -> Result<Result<(), Self>> {
        store
            .transact(async |transaction| {
                let lock: Self = transaction.get(Self::only_key()).await?.unwrap_or_default();
                if lock.token != token && lock.until > transaction.now {
                    return Ok(Err(lock));
                }
                transaction.put(&Self {
                    token,
                    holder: holder.to_owned(),
                    until: transaction.now + Self::DURATION,
                    ..lock
                });
                Ok(Ok(()))
            })
            .await
    }

    pub async fn release(store: &Store, token: Token) -> Result<()> {
        store
            .transact(async |transaction| {
                if let Ok(lock) = Self::held(transaction, token).await {
                    transaction.put(&Self { until: transaction.now, ..lock });
                }
                Ok(())
            })
            .await
    }

    async fn held(transaction: &mut Transaction<'_>, token: Token) -> Result<Self> {
        let lock: Option<Self> = transaction.get(Self::only_key()).await?;
        lock.filter(|lock| lock.token == token)
            .ok_or_else(|| StorageError::unavailable("publish", "another apply has taken the lock"))
    }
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
        let current = Settings::load(store, Pointer::read(store).await?.version).await?;
        let lock: ApplyLock = store.get(ApplyLock::only_key()).await?.unwrap_or_default();
        let mut datasources = BTreeMap::new();
        for namespace in compiled.datasources.keys().chain(&lock.staged).collect::<BTreeSet<_>>() {
            let changes =
                Datasources { store, namespace }.plan(compiled.datasources.get(namespace), current.version).await?;
            datasources.insert(namespace.clone(), changes);
        }
        Ok(Self { services, compiled, current, datasources })
    }

    /// Writes the next version. Nothing reads it until [`Publication::switch`].
    pub async fn stage(&self, token: Token, progress: &dyn Fn(usize)) -> Result<()> {
        let (store, version) = (&self.services.store, self.current.version + 1);
        for (sha256, bytes) in &self.compiled.files {
            self.services.data.create(&keys::schema_file(sha256), Blob::new(bytes.to_vec(), "application/xml")).await?;
        }
        store
            .transact(async |transaction| {
                let mut lock = ApplyLock::held(transaction, token).await?;
                lock.staged.extend(self.datasources.keys().cloned());
                transaction.put(&lock);
                Ok(())
            })
            .await?;
        for (namespace, changes) in &self.datasources {
            Datasources { store, namespace }.stage(changes, version, progress).await?;
        }
        for chunk in Chunk::split(&self.compiled.config, version) {
            store
                .transact(async |transaction| {
                    let lock = ApplyLock::held(transaction, token).await?;
                    transaction.put(&lock);
                    transaction.overwrite(&chunk);
                    Ok(())
                })
                .await?;
        }
        Ok(())
    }

    /// Makes the staged version current, and returns its number.
    pub async fn switch(&self, token: Token) -> Result<u64> {
        let (config, version) = (&self.compiled.config, self.current.version + 1);
        self.services
            .store
            .transact(async |transaction| {
                let lock = ApplyLock::held(transaction, token).await?;
                let mut pointer: Pointer = transaction.get(Pointer::only_key()).await?.unwrap_or_default();
                pointer.version = version;
                (pointer.applied_at, pointer.applied_by) = (Some(transaction.now), Some(lock.holder.clone()));
                pointer.namespaces_ever.extend(config.namespaces.keys().cloned());
                pointer.connections_ever.extend(config.connections.keys().cloned());
                pointer.receivers_ever.extend(config.receivers.keys().cloned());
                transaction.put(&pointer);
                transaction.put(&ApplyLock { staged: BTreeSet::new(), ..lock });
                Ok(version)
            })
            .await
    }
}
