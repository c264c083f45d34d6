//! What the audit says of objects that an erasure has changed or deleted.

use std::collections::BTreeSet;

use anyhow::Result;
use gridpost_domain::{MessageId, sha256_hex};
use gridpost_ledger::{ErasedObject, Happened};
use gridpost_pipeline::audit::{AuditItem, Day};
use gridpost_runtime::ports::{Blob, Blobs};
use jiff::civil::Date;

use crate::output::time;
use crate::view::details_of;

pub(super) struct Erasures(Vec<AuditItem>);

impl Erasures {
    /// On the days that these objects name. An object may be another message's too, in any namespace.
    pub async fn read(bucket: &dyn Blobs, days: &[Day], objects: impl Iterator<Item = &Blob>) -> Result<Self> {
        let marks = objects.filter_map(|blob| blob.marks.erasure.as_ref());
        let dates: BTreeSet<&Date> = marks.flat_map(|mark| &mark.days).collect();
        let mut items = Vec::new();
        for day in days.iter().filter(|day| dates.contains(&day.date)) {
            items.extend(day.read(bucket, None, &is_erasure).await?);
        }
        Ok(Self(items))
    }

    pub fn of(&self, id: MessageId) -> impl Iterator<Item = &AuditItem> {
        self.0.iter().filter(move |item| item.message_id == id)
    }

    /// If an erasure has left the object as it is now, a sentence that says so.
    pub fn explain(&self, id: MessageId, key: &str, stored: Option<&Blob>) -> Option<String> {
        let left = stored.filter(|blob| !blob.marks.is_wholly_erased()).map(|blob| sha256_hex(&blob.bytes));
        let is_it = |object: &&ErasedObject| object.key == key && object.new_sha256 == left;
        let telling = self.0.iter().filter_map(|item| Some((item, objects_in(item).iter().find(is_it)?)));
        let (item, object) = telling.max_by_key(|(item, _)| item.message_id == id)?;
        let change = match &left {
            Some(new) => format!("had the hash {}, and has {new} since an erasure", object.sha256),
            None => format!("had the hash {}, and was erased", object.sha256),
        };
        // Another message's item may name another tenant's points.
        let details =
            if item.message_id == id { format!(", {}", details_of(&item.event.happened)) } else { String::new() };
        Some(format!("{key} {change} at {}{details}", time(item.event.at)))
    }
}

pub(super) fn is_erasure(item: &AuditItem) -> bool {
    matches!(item.event.happened, Happened::Erased { .. })
}

fn objects_in(item: &AuditItem) -> &[ErasedObject] {
    match &item.event.happened {
        Happened::Erased { objects, .. } => objects,
        _ => &[],
    }
}
