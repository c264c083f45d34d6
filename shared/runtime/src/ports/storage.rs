use std::io;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use gridpost_config::SecretRef;
use gridpost_ledger::sort_key::sortable;
use gridpost_ledger::{ErasureMark, IndexEntry, Item, Key, Queue, Result, Ringing, Stamp, Write};
use jiff::Timestamp;

/// The sort keys of one partition from `from` to `to`, both included, in order.
#[derive(Debug, Clone)]
pub struct Query {
    pub partition: String,
    pub from: Option<String>,
    pub to: Option<String>,
    /// A shorter answer means that there are no more.
    pub limit: usize,
    /// From `to` down to `from`.
    pub is_descending: bool,
}

/// Both ends count. A missing one is open.
#[derive(Debug, Clone, Copy)]
pub struct TimeRange {
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
}

impl TimeRange {
    pub const ALL: Self = Self { from: None, to: None };

    pub fn since(from: Timestamp) -> Self {
        Self { from: Some(from), to: None }
    }

    pub fn until(to: Timestamp) -> Self {
        Self { from: None, to: Some(to) }
    }

    pub(crate) fn first_key(self) -> Option<String> {
        self.from.map(sortable)
    }

    pub(crate) fn last_key(self) -> Option<String> {
        self.to.map(|to| format!("{}~", sortable(to)))
    }
}

impl Query {
    pub fn first(partition: String, limit: usize) -> Self {
        Self { partition, from: None, to: None, limit, is_descending: false }
    }

    /// For sort keys that begin with a time.
    pub fn newest(partition: String, times: TimeRange, limit: usize) -> Self {
        Self { partition, from: times.first_key(), to: times.last_key(), limit, is_descending: true }
    }

    pub fn continue_after(&mut self, sort: &str) {
        self.from = Some(format!("{sort}\u{1}"));
    }
}

#[async_trait(?Send)]
pub trait Ledger {
    /// The table's. A restored copy has another.
    fn name(&self) -> String;

    /// The latest value for each of these distinct keys, in their order. An incomplete answer is an error.
    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>>;
    /// Reads the latest values.
    async fn query(&self, query: &Query) -> Result<Vec<Item>>;
    /// May lag: read the item before acting on an entry.
    async fn query_index(&self, query: &Query) -> Result<Vec<IndexEntry>>;
    /// Up to 100 writes, all or none. The caller retries.
    async fn commit(&self, writes: Vec<Write>) -> Result<()>;
}

#[derive(Debug, Clone, PartialEq)]
pub struct Blob {
    pub bytes: Bytes,
    pub content_type: Option<String>,
    pub marks: Marks,
}

/// An object's metadata.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Marks {
    /// `None` before format 3, and where it was too long to store.
    pub stamp: Option<Stamp>,
    pub erasure: Option<ErasureMark>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Head {
    pub written_at: Timestamp,
    pub marks: Marks,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ObjectVersion {
    pub id: String,
    pub is_current: bool,
}

impl Marks {
    /// Only its name is left.
    pub fn is_wholly_erased(&self) -> bool {
        self.erasure.as_ref().is_some_and(|mark| mark.is_whole)
    }
}

impl Head {
    /// When its first bytes were stored, whatever has been erased or copied since.
    pub fn first_written_at(&self) -> Timestamp {
        let erased = self.marks.erasure.as_ref().map(|mark| mark.written_at);
        self.marks.stamp.as_ref().map(|stamp| stamp.at).or(erased).unwrap_or(self.written_at)
    }
}

/// Writes an object's content. It fails only if the writer does.
pub type WriteContent<'a> = &'a dyn Fn(&mut dyn io::Write) -> io::Result<()>;

impl Blob {
    pub fn written_by(write: WriteContent<'_>, content_type: &str) -> Self {
        let mut bytes = Vec::new();
        write(&mut bytes).expect("it writes to memory");
        Self::new(bytes, content_type)
    }

    pub fn new(bytes: impl Into<Bytes>, content_type: &str) -> Self {
        Self::as_received(bytes.into(), Some(content_type.to_owned()))
    }

    pub fn as_received(bytes: Bytes, content_type: Option<String>) -> Self {
        Self { bytes, content_type, marks: Marks::default() }
    }

    pub fn stamped(self, stamp: Stamp) -> Self {
        Self { marks: Marks { stamp: Some(stamp), ..self.marks }, ..self }
    }
}

/// It takes and gives plain bytes, however it stores them.
#[async_trait(?Send)]
pub trait Blobs {
    /// Leaves an existing object as it is, which is success. Returns whether it is known to have written.
    async fn create(&self, key: &str, blob: Blob) -> Result<bool>;
    /// As `create`, for content that need never be in memory whole.
    async fn create_from(&self, key: &str, content_type: &str, stamp: Stamp, write: WriteContent<'_>) -> Result<bool> {
        self.create(key, Blob::written_by(write, content_type).stamped(stamp)).await
    }
    async fn replace(&self, key: &str, blob: Blob) -> Result<()>;
    /// The whole object; a part of one is an error.
    async fn get(&self, key: &str) -> Result<Option<Blob>>;
    async fn head(&self, key: &str) -> Result<Option<Head>>;

    /// When the object was written, if it exists.
    async fn written_at(&self, key: &str) -> Result<Option<Timestamp>> {
        Ok(self.head(key).await?.map(|head| head.written_at))
    }

    /// The keys with this prefix that were written at this time or later. It goes through all that have the prefix.
    async fn written_since(&self, prefix: &str, since: Timestamp) -> Result<Vec<String>>;

    /// Of this one key. An object that has expired has no current version.
    async fn versions(&self, key: &str) -> Result<Vec<ObjectVersion>>;

    /// For good. If it was the current one, the one before it is current again.
    async fn delete_version(&self, key: &str, version: &str) -> Result<()>;
    /// Every key with this prefix that sorts after `after`.
    async fn list(&self, prefix: &str, after: &str) -> Result<Vec<String>>;
    /// The next path segment below this prefix, each once and with the prefix.
    async fn folders(&self, prefix: &str) -> Result<Vec<String>>;
}

#[async_trait(?Send)]
pub trait Doorbell {
    /// Nobody retries this: `sweep` rings for whatever is left undone.
    async fn ring(&self, rings: &[Ringing]) -> Result<()>;
    /// Makes a queue message that we hold come back after `wait`.
    async fn postpone(&self, queue: &Queue, receipt: &str, wait: Duration) -> Result<()>;
    /// Roughly how many rings are waiting to be picked up.
    async fn backlog(&self, queue: &Queue) -> Result<u64>;
}

#[async_trait(?Send)]
pub trait Secrets {
    /// May answer from a cache of a few minutes.
    async fn read(&self, secret: &SecretRef) -> Result<Bytes>;
    /// Empties that cache, because what it holds may have been rotated.
    fn forget(&self);
}
