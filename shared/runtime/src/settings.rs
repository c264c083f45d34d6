//! The published configuration: numbered versions that never change, and one pointer to the current one.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use gridpost_config::Config;
use gridpost_ledger::{Entity, Key, Result, StorageError};
use gridpost_xml::{Schema, SchemaError};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::datasources::OwnerIndex;
use crate::pointer::Pointer;
use crate::ports::Secrets;
use crate::store::Store;

/// Well under an item's 400 KB, even with every character escaped.
const CHUNK_BYTES: usize = 150_000;
const MAX_COMPILED_SCHEMAS: usize = 64;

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
    /// As in [`Pointer`], and so are the next.
    pub knows_owners: bool,
    pub owners_edition: u64,
    pub sequence_offset: u64,
}

impl Settings {
    pub async fn load(store: &Store, version: u64) -> Result<Self> {
        if version == 0 {
            return Ok(Self {
                version,
                config: Config::default(),
                knows_owners: true,
                owners_edition: 0,
                sequence_offset: 0,
            });
        }
        let chunks: Vec<Chunk> = store.all_in(Chunk::partition(version)).await?;
        // An `apply` that was cut short may have left further chunks under this number.
        let count = chunks.first().map_or(0, |chunk| chunk.count);
        let json: String = chunks.into_iter().take(count).map(|chunk| chunk.text).collect();
        let config = serde_json::from_str(&json)
            .map_err(|error| StorageError::unreadable(format!("configuration version {version}"), error))?;
        Ok(Self { version, config, knows_owners: true, owners_edition: 0, sequence_offset: 0 })
    }

    /// Every `recover` raises the offset.
    pub fn was_restored(&self) -> bool {
        self.sequence_offset > 0
    }

    pub fn owner_index(&self) -> OwnerIndex {
        OwnerIndex { version: self.version, is_built: self.knows_owners }
    }
}

#[derive(Default)]
pub struct SettingsCache {
    latest: RefCell<Option<Rc<Settings>>>,
    /// The last that an earlier message was read under.
    earlier: RefCell<Option<Rc<Settings>>>,
    pub schemas: Rc<SchemaCache>,
}

impl SettingsCache {
    pub fn sharing(schemas: Rc<SchemaCache>) -> Self {
        Self { schemas, ..Self::default() }
    }

    /// Only its configuration counts, and not what it says of owners.
    pub async fn of_version(&self, store: &Store, version: u64) -> Result<Rc<Settings>> {
        let cached = [&self.latest, &self.earlier].map(|settings| settings.borrow().clone());
        if let Some(settings) = cached.into_iter().flatten().find(|settings| settings.version == version) {
            return Ok(settings);
        }
        let settings = Rc::new(Settings::load(store, version).await?);
        self.earlier.replace(Some(settings.clone()));
        Ok(settings)
    }

    pub async fn current(&self, store: &Store, secrets: &dyn Secrets) -> Result<Rc<Settings>> {
        let pointer = Pointer::read(store).await?;
        let Pointer { version, owners_edition, sequence_offset, .. } = pointer;
        let knows_owners = pointer.knows_owners();
        let is_current = |cached: &Rc<Settings>| {
            (cached.version, cached.knows_owners, cached.owners_edition, cached.sequence_offset)
                == (version, knows_owners, owners_edition, sequence_offset)
        };
        if let Some(cached) = self.latest.borrow().clone().filter(is_current) {
            return Ok(cached);
        }
        let settings = Rc::new(Settings {
            knows_owners,
            owners_edition,
            sequence_offset,
            ..Settings::load(store, version).await?
        });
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
