//! Finds one message's items in the audit.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use gridpost_domain::MessageId;
use gridpost_ledger::{Happened, Step, keys};
use gridpost_pipeline::audit::{AuditItem, Day, date_of};
use jiff::Timestamp;

use super::erasures::is_erasure;
use crate::archive::Archive;

/// The key of an original's or a part's own payload, or of a collected file's list, and when that was written.
pub(super) async fn stored_payload(archive: &Archive, id: MessageId) -> Result<Option<(String, Timestamp)>> {
    for key in [keys::payload(id), keys::part(id), keys::manifest(id)] {
        if let Some(head) = archive.data.head(&key).await? {
            return Ok(Some((key, head.first_written_at())));
        }
    }
    Ok(None)
}

/// The ledger is only a short cut here. Without it, the audit is searched for a branch's or a hub's id.
pub(super) async fn original_of(archive: &Archive, id: &str, days: &[Day]) -> Result<MessageId> {
    let own: Option<MessageId> = id.parse().ok();
    if let Some(own) = own
        && stored_payload(archive, own).await?.is_some()
    {
        return Ok(own);
    }
    if let Ok(message) = archive.message(id).await {
        return Ok(message.parent().unwrap_or(message.id()));
    }
    let is_it = |item: &AuditItem| {
        Some(item.message_id) == own
            || matches!(&item.event.happened, Happened::Received { hub_message_id: Some(hub_id), payload_key, .. } if hub_id == id && !keys::is_of_part(payload_key))
    };
    for day in days.iter().rev() {
        if let Some(item) = day.read(archive.audit.as_ref(), None, &is_it).await?.first() {
            return Ok(match &item.event.happened {
                // A replay carries its original's hub id.
                Happened::Received { payload_key, .. } if Some(item.message_id) != own => {
                    keys::message_of_payload(payload_key).unwrap_or(item.message_id)
                }
                _ => item.parent_message_id.unwrap_or(item.message_id),
            });
        }
    }
    bail!("there is no message `{id}` in S3; check the id with `gridpost messages` or `gridpost audit`")
}

/// Reads from the day of its payload until its story is complete, so that age costs nothing.
pub(super) async fn story_of(archive: &Archive, id: MessageId, days: &[Day]) -> Result<Vec<AuditItem>> {
    let bucket = archive.audit.as_ref();
    let data = archive.data.as_ref();
    let first_day = stored_payload(archive, id).await?.map(|(_, written_at)| date_of(written_at));
    let was_answered = data.written_at(&keys::acknowledgement(id)).await?.is_some();
    let (earlier, later) = days.split_at(days.partition_point(|day| Some(day.date) < first_day));
    let belongs = |item: &AuditItem| (item.message_id == id || item.parent_message_id == Some(id)) && !is_erasure(item);
    let mut items = Vec::new();
    for same_date in later.chunk_by(|left, right| left.date == right.date) {
        for day in same_date {
            items.extend(day.read(bucket, None, &belongs).await?);
        }
        if is_complete(&items, id, was_answered) {
            break;
        }
    }
    // Gets may have failed for days before the payload came, and a payload that was copied is younger than its story.
    for day in earlier.iter().rev() {
        if in_last_namespace(&items, id).iter().any(|item| item.message_id == id && item.event.number == 1) {
            break;
        }
        items.extend(day.read(bucket, None, &belongs).await?);
    }
    Ok(in_last_namespace(&items, id))
}

/// A message that moved has all its items under the namespace where it ended.
fn in_last_namespace(items: &[AuditItem], id: MessageId) -> Vec<AuditItem> {
    let last = items.iter().filter(|item| item.message_id == id).max_by_key(|item| item.event.number);
    let mut kept: Vec<AuditItem> =
        items.iter().filter(|item| last.is_some_and(|last| last.namespace_id == item.namespace_id)).cloned().collect();
    kept.sort_by_key(|item| (item.event.at, item.parent_message_id, item.message_id, item.event.number));
    kept
}

fn is_complete(items: &[AuditItem], id: MessageId, was_answered: bool) -> bool {
    let mut open = BTreeSet::from([id]);
    let mut ended = BTreeSet::new();
    let mut owes_answer = was_answered;
    let mut unanswered = BTreeSet::new();
    for item in items {
        match &item.event.happened {
            Happened::Acknowledged { .. } | Happened::Cancelled { step: Step::Acknowledge, .. } => owes_answer = false,
            // A hub's verdict can come at any later time, even where none was asked for.
            Happened::Sending { .. } => {
                unanswered.insert(item.message_id);
            }
            Happened::Answered { settles: true, .. } => {
                unanswered.remove(&item.message_id);
                ended.insert(item.message_id);
            }
            Happened::Delivered { .. }
            | Happened::Duplicate { .. }
            | Happened::Superseded { .. }
            | Happened::Rejected(_)
            | Happened::Split { .. }
            | Happened::Unpacked { .. }
            | Happened::Cancelled { .. } => {
                ended.insert(item.message_id);
            }
            Happened::Routed { deliveries } if item.message_id == id => {
                open = deliveries.iter().map(|it| it.message_id).collect()
            }
            _ => {}
        }
    }
    !owes_answer && unanswered.is_empty() && open.is_subset(&ended)
}
