//! Who published each version of the configuration, why, and from which files.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use gridpost_config::{Compiled, FolderSource, datasources};
use gridpost_domain::{MessageId, MessageTypeName, NamespaceId, sha256_hex};
use gridpost_ledger::{Entity, Event, Handover, Happened, Key, Result, StorageError, keys};
use gridpost_runtime::ports::Blob;
use gridpost_runtime::settings::Settings;
use gridpost_runtime::{Pointer, Services, Store};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const PARALLEL_CALLS: usize = 8;

/// The SHA-256 of each file, by path.
type Manifest = BTreeMap<String, String>;

/// It is written with the pointer. One of format 1 may have no more than its number.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Revision {
    pub version: u64,
    pub at: Option<Timestamp>,
    pub by: Option<String>,
    pub message: Option<String>,
    pub environment: Option<String>,
    pub rollback_of: Option<u64>,
    /// Those that it changed.
    pub namespaces: BTreeSet<NamespaceId>,
    /// The SHA-256 of the list of its files.
    pub(crate) manifest: Option<String>,
    /// When a namespace that may have had messages already began to keep a name in `search`, or an `expect`.
    pub(crate) late_starts: BTreeMap<NamespaceId, BTreeMap<String, Timestamp>>,
}

impl Entity for Revision {
    fn key(&self) -> Key {
        Self::key_of(self.version)
    }
}

impl Revision {
    pub const PARTITION: &str = "config-history";

    pub(crate) fn key_of(version: u64) -> Key {
        Key { partition: Self::PARTITION.to_owned(), sort: format!("{version:010}") }
    }

    pub async fn read(store: &Store, version: u64) -> Result<Option<Self>> {
        store.get(Self::key_of(version)).await
    }

    /// Every version, the oldest first.
    pub async fn all(store: &Store) -> Result<Vec<Self>> {
        let current = Pointer::read(store).await?.version;
        let all: Vec<Self> = store.all_in(Self::PARTITION.to_owned()).await?;
        if (all.len() as u64) < current {
            return Err(StorageError::not_migrated("the configuration's history"));
        }
        Ok(all)
    }

    pub fn has_files(&self) -> bool {
        self.manifest.is_some()
    }

    pub(crate) fn name_of_expect(message_type: &MessageTypeName) -> String {
        format!("expect={message_type}")
    }

    pub(crate) fn began(&self, namespace: &NamespaceId, name: &str) -> Option<Timestamp> {
        self.late_starts.get(namespace)?.get(name).copied()
    }

    /// For the audit: one for each namespace that it changed.
    pub fn events(&self) -> Vec<Handover> {
        let event_of = |namespace: &NamespaceId| {
            let happened =
                Happened::Applied { operator: self.by.clone()?, config_version: self.version, message: None };
            let event = Event { number: 1, at: self.at?, happened };
            Some(Handover { id: MessageId::from_apply(self.version, namespace), namespace: namespace.clone(), event })
        };
        self.namespaces.iter().filter_map(event_of).collect()
    }

    async fn manifest(&self, services: &Services) -> Result<Manifest> {
        let Some(key) = self.manifest.as_deref().map(keys::folder_file) else { return Ok(Manifest::new()) };
        serde_json::from_slice(&services.stored(&key).await?.bytes)
            .map_err(|error| StorageError::unreadable(key, error))
    }

    /// The folder as it was written, by path.
    pub async fn files(&self, services: &Services) -> Result<BTreeMap<String, Arc<[u8]>>> {
        let read = async |(path, sha256): (String, String)| {
            Ok((path, Arc::from(&services.stored(&keys::folder_file(&sha256)).await?.bytes[..])))
        };
        futures::stream::iter(self.manifest(services).await?).map(read).buffered(PARALLEL_CALLS).try_collect().await
    }

    /// As it was compiled then, but for its secrets. Without its files it has no datasources.
    ///
    /// What today's reader has against those files is in `warnings`, whatever its severity.
    pub async fn compiled(&self, services: &Services) -> Result<Compiled> {
        let mut compiled = self.without_datasources(services).await?;
        let Compiled { config, datasources: ids, dates, warnings, source, .. } = &mut compiled;
        for (namespace, _) in config.namespaces.iter().filter(|(_, it)| it.has_datasource_file && self.has_files()) {
            let mut tenures = BTreeMap::new();
            if let Some((path, bytes)) =
                source.files.iter().find(|(path, _)| owner_of_file(path) == Some(namespace.as_str()))
            {
                let mut listing = datasources::read(path, bytes, Some(namespace), &config.calendar());
                tenures = listing.tenures.remove(namespace).unwrap_or_default();
                warnings.append(&mut listing.findings);
            }
            ids.insert(namespace.clone(), tenures.keys().cloned().collect());
            tenures.retain(|_, tenure| !tenure.is_always());
            dates.insert(namespace.clone(), tenures);
        }
        Ok(compiled)
    }

    /// For a rollback that leaves each namespace the datasources, and the file, that it has in `current`.
    pub async fn with_datasources_of(&self, current: &Self, services: &Services) -> Result<Compiled> {
        let mut compiled = self.without_datasources(services).await?;
        let kept = current.without_datasources(services).await?;
        let namespaces = &mut compiled.config.namespaces;
        for (id, namespace) in namespaces.iter_mut() {
            namespace.has_datasource_file = kept.config.namespaces.get(id).is_some_and(|it| it.has_datasource_file);
        }
        if self.has_files() {
            let is_kept = |path: &String| owner_of_file(path).is_some_and(|owner| namespaces.contains_key(owner));
            compiled.source.files.retain(|path, _| owner_of_file(path).is_none());
            compiled.source.files.extend(kept.source.files.into_iter().filter(|(path, _)| is_kept(path)));
        }
        Ok(compiled)
    }

    async fn without_datasources(&self, services: &Services) -> Result<Compiled> {
        Ok(Compiled {
            config: Settings::load(&services.store, self.version).await?.config,
            source: FolderSource {
                files: self.files(services).await?,
                environment: self.environment.clone(),
                stack: None,
            },
            ..Compiled::default()
        })
    }
}

/// For a datasource file.
fn owner_of_file(path: &str) -> Option<&str> {
    Some(path.strip_prefix("datasources/")?.rsplit_once('.')?.0)
}

fn manifest_of(source: &FolderSource) -> (Manifest, Vec<u8>) {
    let manifest = Manifest::from_iter(source.files.iter().map(|(path, bytes)| (path.clone(), sha256_hex(bytes))));
    let json = serde_json::to_vec(&manifest).expect("a manifest has only text keys");
    (manifest, json)
}

pub(crate) fn digest_of(source: &FolderSource) -> Option<String> {
    (!source.files.is_empty()).then(|| sha256_hex(&manifest_of(source).1))
}

/// Each file is stored once, whatever the number of versions that have it.
pub(crate) async fn keep_files(services: &Services, source: &FolderSource, earlier: Option<&Revision>) -> Result<()> {
    if source.files.is_empty() {
        return Ok(());
    }
    let (manifest, json) = manifest_of(source);
    let mut stored = BTreeSet::new();
    if let Some(earlier) = earlier {
        stored.extend(earlier.manifest(services).await?.into_values());
    }
    let keep = async |bytes: &[u8]| {
        let blob = Blob::new(bytes.to_vec(), "application/octet-stream");
        services.data.create(&keys::folder_file(&sha256_hex(bytes)), blob).await.map(drop)
    };
    let new =
        source.files.iter().filter(|(path, _)| stored.insert(manifest[*path].clone())).map(|(_, bytes)| &bytes[..]);
    futures::stream::iter(new.chain([&json[..]])).map(keep).buffer_unordered(PARALLEL_CALLS).try_collect().await
}
