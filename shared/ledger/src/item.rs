//! What the table holds, and the writes that change it.

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Result, StorageError};

/// Every item is written in this format, and one in a higher format is never read, so that no rewrite drops a field.
/// Raise it, and `LedgerFormat` in `template.yaml`, in each release that stores a new field.
pub const FORMAT: u32 = 3;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    pub partition: String,
    pub sort: String,
}

impl Key {
    /// The key of an item that is alone in its partition.
    pub fn single(partition: String) -> Self {
        Self { partition, sort: "-".to_owned() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item {
    pub key: Key,
    /// Random for each commit, so that a writer can recognise its own write.
    pub revision: String,
    pub format: u32,
    /// JSON.
    pub body: String,
    pub index: Option<IndexEntry>,
    pub expires_at: Option<Timestamp>,
}

/// An item's place in the ledger's one index, and what can be read of it from there.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexEntry {
    pub key: Key,
    pub summary: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Expect {
    Absent,
    Revision(String),
    Anything,
}

#[derive(Debug, Clone)]
pub enum Write {
    Put(Item, Expect),
    Delete(Key, Expect),
}

/// Something that is stored as one ledger item.
pub trait Entity: Serialize + DeserializeOwned {
    fn key(&self) -> Key;

    fn index(&self) -> Option<IndexEntry> {
        None
    }

    fn expires_at(&self) -> Option<Timestamp> {
        None
    }
}

pub fn decode<T: DeserializeOwned>(item: &Item) -> Result<T> {
    let what = || format!("the ledger item {}", item.key.partition);
    if item.format > FORMAT {
        let reason = format!("it has format {}, from a newer gridpost; upgrade this one", item.format);
        return Err(StorageError::unreadable(what(), reason));
    }
    serde_json::from_str(&item.body).map_err(|error| StorageError::unreadable(what(), error))
}

/// Such a field is left out, so that items stay within one write unit.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
