//! Audit items, derived from the changes to the ledger, so that one exists for each committed step.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use futures::{StreamExt, TryStreamExt};
use gridpost_domain::{MessageId, NamespaceId, PolledNamespace, sha256_hex};
use gridpost_ledger::{Entity, Event, Handover, Key, Message, Result, StorageError, Transaction, keys};
use gridpost_runtime::Store;
use gridpost_runtime::ports::{Blob, Blobs};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

const FORMAT_VERSION: u32 = 1;
const PARALLEL_CALLS: usize = 16;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AuditItem {
    pub format_version: u32,
    /// The same each time that this event is written.
    pub audit_id: Uuid,
    pub message_id: MessageId,
    pub parent_message_id: Option<MessageId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part_of: Option<MessageId>,
    pub namespace_id: NamespaceId,
    pub polled_namespace_id: PolledNamespace,
    #[serde(flatten)]
    pub event: Event,
}

impl AuditItem {
    /// Nothing can be deleted from the audit, so it takes no measured value.
    pub fn new(message_id: MessageId, namespace_id: NamespaceId, event: Event) -> Self {
        let event = Event { happened: event.happened.without_values(), ..event };
        Self {
            format_version: FORMAT_VERSION,
            audit_id: message_id.related(&format!("audit {}", event.number)),
            message_id,
            parent_message_id: None,
            part_of: None,
            polled_namespace_id: PolledNamespace(namespace_id.clone()),
            namespace_id,
            event,
        }
    }
}

/// A message before and after one commit. With no `before`, all of its history is written.
pub struct MessageChange {
    pub before: Option<Message>,
    pub after: Message,
}

/// A change that `sweep` makes each minute, so that an idle stream can be told from one that nobody reads.
#[derive(Serialize, Deserialize)]
pub struct Heartbeat {
    /// In a restored table it tells how far that goes. `None` before format 3.
    #[serde(default)]
    pub at: Option<Timestamp>,
}

impl Heartbeat {
    pub const PARTITION: &str = "heartbeat";

    pub async fn send(store: &Store) -> Result<()> {
        let beat = |transaction: &mut Transaction| {
            transaction.overwrite(&Self { at: Some(transaction.now) });
            Ok(())
        };
        store.apply(beat).await
    }
}

impl Entity for Heartbeat {
    fn key(&self) -> Key {
        Key::single(Self::PARTITION.to_owned())
    }
}

/// Writes the items that these changes add, one object for each namespace and day. Returns how many.
pub async fn write(store: &Store, bucket: &dyn Blobs, changes: &[MessageChange]) -> Result<usize> {
    let mut items = Vec::new();
    for MessageChange { before, after } in changes {
        let Some(namespace) = after.audited_under() else { continue };
        // What was held back, or lies under another namespace, is written now: the resolved one has it all.
        let events = match before.as_ref().filter(|before| before.audited_under() == after.audited_under()) {
            None => store.whole_history(after).await?,
            Some(before) => {
                let last_written = before.history().last().map_or(0, |event| event.number);
                after.history().iter().filter(|event| event.number > last_written).cloned().collect()
            }
        };
        for event in events {
            let item = AuditItem::new(after.id(), namespace.clone(), event);
            let parent_message_id = after.parent();
            let part_of = after.part_of();
            let polled_namespace_id = after.polled().clone();
            items.push(AuditItem { parent_message_id, part_of, polled_namespace_id, ..item });
        }
    }
    let count = items.len();
    write_items(bucket, items).await?;
    Ok(count)
}

/// As [`write`], for the events of namespaces.
pub async fn write_handovers(bucket: &dyn Blobs, handovers: Vec<Handover>) -> Result<usize> {
    let item = |Handover { id, namespace, event }| AuditItem::new(id, namespace, event);
    let count = handovers.len();
    write_items(bucket, handovers.into_iter().map(item).collect()).await?;
    Ok(count)
}

/// Returns the keys of their objects.
pub async fn write_items(bucket: &dyn Blobs, items: Vec<AuditItem>) -> Result<Vec<String>> {
    let mut by_folder: BTreeMap<String, Vec<AuditItem>> = BTreeMap::new();
    for item in items {
        by_folder.entry(Day::of(&item.namespace_id, date_of(item.event.at)).folder).or_default().push(item);
    }
    let objects = futures::stream::iter(&by_folder).map(|(folder, items)| write_object(bucket, folder, items));
    objects.buffer_unordered(PARALLEL_CALLS).try_collect().await
}

async fn write_object(bucket: &dyn Blobs, folder: &str, items: &[AuditItem]) -> Result<String> {
    let mut lines = Vec::new();
    for item in items {
        serde_json::to_writer(&mut lines, item).expect("an audit item has only text keys");
        lines.push(b'\n');
    }
    // Named by content, so that a repeated batch makes no second object; and by its last time, for `since`.
    let last = items.iter().map(|item| item.event.at).max().unwrap_or_default();
    let key = format!("{folder}{}-{}.jsonl.gz", last.strftime("%H%M%S"), &sha256_hex(&lines)[..24]);
    bucket.create(&key, Blob::new(lines, "application/x-ndjson")).await?;
    Ok(key)
}

/// The items in these objects that `keep` accepts, each once and oldest first.
pub async fn read_objects(
    bucket: &dyn Blobs,
    keys: &[String],
    keep: &dyn Fn(&AuditItem) -> bool,
) -> Result<Vec<AuditItem>> {
    let mut objects = futures::stream::iter(keys)
        .map(async |key| bucket.get(key).await.map(|blob| (key, blob)))
        .buffered(PARALLEL_CALLS);
    let mut items = Vec::new();
    let mut seen = BTreeSet::new();
    while let Some((key, blob)) = objects.try_next().await? {
        for item in serde_json::Deserializer::from_slice(&blob.map(|blob| blob.bytes).unwrap_or_default()).into_iter() {
            let item: AuditItem = item.map_err(|error| StorageError::unreadable(key, error))?;
            if keep(&item) && seen.insert(item.audit_id) {
                items.push(item);
            }
        }
    }
    items.sort_by_key(|item| (item.event.at, item.parent_message_id, item.message_id, item.event.number));
    Ok(items)
}

/// One namespace's items of one day.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Day {
    pub date: Date,
    folder: String,
}

impl Day {
    pub fn of(namespace: &NamespaceId, date: Date) -> Self {
        Self { date, folder: format!("{}date={date}/", keys::audit_of(namespace)) }
    }

    /// The days on which a namespace has items, in order.
    pub async fn all_of(bucket: &dyn Blobs, namespace: &NamespaceId) -> Result<Vec<Self>> {
        let folders = bucket.folders(&keys::audit_of(namespace)).await?;
        Ok(folders.into_iter().filter_map(|folder| Some(Self { date: value_in(&folder)?, folder })).collect())
    }

    pub async fn read(
        &self,
        bucket: &dyn Blobs,
        since: Option<Timestamp>,
        keep: &dyn Fn(&AuditItem) -> bool,
    ) -> Result<Vec<AuditItem>> {
        let after = match since.map(|since| (date_of(since).cmp(&self.date), since)) {
            Some((Ordering::Greater, _)) => return Ok(Vec::new()),
            Some((Ordering::Equal, since)) => format!("{}{}", self.folder, since.strftime("%H%M%S")),
            _ => String::new(),
        };
        let keep = |item: &AuditItem| since.is_none_or(|since| item.event.at >= since) && keep(item);
        read_objects(bucket, &bucket.list(&self.folder, &after).await?, &keep).await
    }
}

pub fn date_of(time: Timestamp) -> Date {
    TimeZone::UTC.to_datetime(time).date()
}

/// The namespaces that have audit items.
pub async fn namespaces(bucket: &dyn Blobs) -> Result<Vec<NamespaceId>> {
    Ok(bucket.folders(keys::AUDIT).await?.iter().filter_map(|folder| value_in(folder)).collect())
}

/// The value in a folder such as `…/date=2026-03-29/`.
fn value_in<T: FromStr>(folder: &str) -> Option<T> {
    folder.rsplit_once('=')?.1.trim_end_matches('/').parse().ok()
}
