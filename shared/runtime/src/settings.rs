//! The published configuration: numbered versions that never change, and one pointer to the current one.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use gridpost_config::Config;
use gridpost_domain::{ConnectionId, NamespaceId, ReceiverId};
use gridpost_ledger::{Applied, Draft, Entity, Key, Result, StorageError};
use gridpost_xml::{Schema, SchemaError};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::datasources::Edition;
use crate::ports::Secrets;
use crate::store::Store;

/// Well under an item's 400 KB, even with every character escaped.
const CHUNK_BYTES: usize = 150_000;
const MAX_COMPILED_SCHEMAS: usize = 64;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Pointer {
    /// 0 until the first `apply`.
    pub version: u64,
    pub applied_at: Option<Timestamp>,
    pub applied_by: Option<String>,
    /// Removed ones too: their messages can still be listed, shown and woken.
    pub namespaces_ever: BTreeSet<NamespaceId>,
    pub connections_ever: BTreeSet<ConnectionId>,
    pub receivers_ever: BTreeSet<ReceiverId>,
    /// Not until the first `apply` after format 1. Until then, finding an owner takes a read in each namespace.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_owner_index: bool,
    /// Rises with each change to the datasources, and to the configuration, which says how to find them.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub owners_edition: u64,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl Pointer {
    pub fn only_key() -> Key {
        Key::single("config".to_owned())
    }

    pub async fn read(store: &Store) -> Result<Self> {
        Ok(store.get(Self::only_key()).await?.unwrap_or_default())
    }

    /// Has every delivery that is still waiting pass the last check again.
    pub fn note_new_owners(draft: &mut Draft) -> Applied<()> {
        let pointer: Self = draft.get(Self::only_key())?.unwrap_or_default();
        draft.put(&Self { owners_edition: pointer.owners_edition + 1, ..pointer });
        Ok(())
    }

    /// All that a message can lie under.
    pub fn namespaces_with_messages(&self) -> impl Iterator<Item = &NamespaceId> {
        self.namespaces_ever.iter().chain([NamespaceId::shared()])
    }
}

impl Entity for Pointer {
    fn key(&self) -> Key {
        Self::only_key()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Chunk {
    version: u64,
    number: usize,
    count: usize,
    text: String,
}

impl Chunk {
    fn partition(version: u64) -> String {
        format!("config#{version}")
    }

    pub fn split(config: &Config, version: u64) -> Vec<Self> {
        let json = serde_json::to_string(config).expect("a configuration has only text keys");
        let mut parts = Vec::new();
        let mut rest = json.as_str();
        while !rest.is_empty() {
            let (part, after) = rest.split_at(rest.floor_char_boundary(CHUNK_BYTES));
            parts.push(part);
            rest = after;
        }
        let count = parts.len();
        parts.into_iter().enumerate().map(|(number, text)| Self { version, number, count, text: text.into() }).collect()
    }
}

impl Entity for Chunk {
    fn key(&self) -> Key {
        Key { partition: Self::partition(self.version), sort: format!("{:06}", self.number) }
    }
}

pub struct Settings {
    pub version: u64,
    pub config: Config,
    has_owner_index: bool,
    /// As in [`Pointer`].
    pub owners_edition: u64,
}

impl Settings {
    pub async fn load(store: &Store, version: u64) -> Result<Self> {
        if version == 0 {
            return Ok(Self { version, config: Config::default(), has_owner_index: false, owners_edition: 0 });
        }
        let chunks: Vec<Chunk> = store.all_in(Chunk::partition(version)).await?;
        // An `apply` that was cut short may have left further chunks under this number.
        let count = chunks.first().map_or(0, |chunk| chunk.count);
        let json: String = chunks.into_iter().take(count).map(|chunk| chunk.text).collect();
        let config = serde_json::from_str(&json)
            .map_err(|error| StorageError::unreadable(format!("configuration version {version}"), error))?;
        Ok(Self { version, config, has_owner_index: false, owners_edition: 0 })
    }

    pub fn datasources(&self) -> Edition {
        Edition { version: self.version, has_owner_index: self.has_owner_index }
    }
}

#[derive(Default)]
pub struct SettingsCache {
    latest: RefCell<Option<Rc<Settings>>>,
    pub schemas: Rc<SchemaCache>,
}

impl SettingsCache {
    pub fn sharing(schemas: Rc<SchemaCache>) -> Self {
        Self { latest: RefCell::default(), schemas }
    }

    pub async fn current(&self, store: &Store, secrets: &dyn Secrets) -> Result<Rc<Settings>> {
        let Pointer { version, has_owner_index, owners_edition, .. } = Pointer::read(store).await?;
        let is_current = |it: &Rc<Settings>| {
            it.version == version && it.has_owner_index == has_owner_index && it.owners_edition == owners_edition
        };
        if let Some(cached) = self.latest.borrow().clone().filter(is_current) {
            return Ok(cached);
        }
        let settings = Rc::new(Settings { has_owner_index, owners_edition, ..Settings::load(store, version).await? });
        secrets.forget();
        self.latest.replace(Some(settings.clone()));
        Ok(settings)
    }
}

/// A schema's entry file, and the SHA-256 of each of its files by path.
type SchemaIdentity = (String, BTreeMap<String, String>);

/// Compiled schemas by content, so that a new configuration compiles only those that changed.
/// The lock makes a batch's messages wait for one compilation, where each would otherwise start its own.
#[derive(Default)]
pub struct SchemaCache(Mutex<BTreeMap<SchemaIdentity, Rc<Schema>>>);

impl SchemaCache {
    pub async fn get(
        &self,
        config: &Config,
        path: &str,
        read_file: impl AsyncFn(&str) -> Result<Arc<[u8]>>,
    ) -> Result<Result<Rc<Schema>, SchemaError>> {
        let identity = (path.to_owned(), config.schemas.get(path).cloned().unwrap_or_default());
        let mut cache = self.0.lock().await;
        if let Some(schema) = cache.get(&identity) {
            return Ok(Ok(schema.clone()));
        }
        let mut files = BTreeMap::new();
        for (file, sha256) in &identity.1 {
            files.insert(file.clone(), read_file(sha256).await?);
        }
        Ok(Schema::compile(path, move |file| files.get(file).cloned()).map(|schema| {
            if cache.len() >= MAX_COMPILED_SCHEMAS {
                cache.pop_first();
            }
            cache.entry(identity).or_insert(Rc::new(schema)).clone()
        }))
    }
}
