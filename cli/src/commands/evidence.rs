//! The proof of one message, from S3 alone.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail};
use gridpost_domain::{MessageId, sha256_hex};
use gridpost_hub::read_acknowledgement;
use gridpost_ledger::{Happened, Step, keys};
use gridpost_pipeline::audit::{self, AuditItem, Day, date_of};
use jiff::Timestamp;
use serde_json::json;

use crate::exit::{Exit, Misuse};
use crate::lines::EvidenceLine;
use crate::output::Output;
use crate::stack::Stack;

const ACKNOWLEDGEMENT: &str = "acknowledgement.xml";

pub async fn run(out: &Output, stack: &Stack, id: &str, folder: &Path) -> Result<Exit> {
    if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        bail!(Misuse(format!("{} is not empty; name a new folder", folder.display())));
    }
    let mut days = Vec::new();
    for namespace in audit::namespaces(stack.services.audit.as_ref()).await? {
        days.extend(Day::all_of(stack.services.audit.as_ref(), &namespace).await?);
    }
    days.sort();
    let original = original_of(stack, id, &days).await?;
    let items = story_of(stack, original, &days).await?;

    // What the audit says that each object should be.
    let payload_key = stored_payload(stack, original).await?.map_or(keys::payload(original), |(key, _)| key);
    let mut wanted = BTreeMap::from([("payload.xml".to_owned(), (payload_key, None))]);
    for AuditItem { message_id, event, .. } in &items {
        let (name, key, sha256) = match event.happened.clone() {
            Happened::Sending { request_key, sha256, .. } => (numbered(&wanted, "sent"), request_key, Some(sha256)),
            // One that is about other namespaces too has no key here.
            Happened::Answered { payload_key, .. } if !payload_key.is_empty() => {
                (numbered(&wanted, "answer"), payload_key, None)
            }
            _ if *message_id != original => continue,
            Happened::Received { payload_key, sha256, .. } => ("payload.xml".into(), payload_key, Some(sha256)),
            Happened::Persisted { record_key } => ("record.json".into(), record_key, None),
            Happened::Split { plan_key, .. } => ("parts.json".into(), plan_key, None),
            Happened::Acknowledged { acknowledgement_key, sha256, .. } => {
                (ACKNOWLEDGEMENT.into(), acknowledgement_key, Some(sha256))
            }
            _ => continue,
        };
        wanted.insert(name, (key, sha256));
    }
    let mut files = BTreeMap::new();
    let mut faults = Vec::new();
    for (name, (key, expected)) in wanted {
        let stored = match name.as_str() {
            ACKNOWLEDGEMENT => read_acknowledgement(stack.services.data.as_ref(), &key, original).await?,
            _ => stack.services.data.get(&key).await?,
        };
        match stored {
            None => faults.push(format!("{key} is not in the bucket")),
            Some(blob) => {
                faults.extend(
                    expected
                        .filter(|it| *it != sha256_hex(&blob.bytes))
                        .map(|_| format!("{key} does not have the hash in the audit")),
                );
                files.insert(name, blob.bytes.to_vec());
            }
        }
    }
    if items.is_empty() {
        faults.push("it has no audit items yet; they follow once its namespace is resolved".to_owned());
    }
    files.insert(
        "audit.jsonl".to_owned(),
        items.iter().flat_map(|item| format!("{}\n", json!(item)).into_bytes()).collect(),
    );
    let hashes: BTreeMap<String, String> =
        files.iter().map(|(name, bytes)| (name.clone(), sha256_hex(bytes))).collect();
    files.insert(
        "SHA256SUMS".to_owned(),
        hashes.iter().flat_map(|(name, hash)| format!("{hash}  {name}\n").into_bytes()).collect(),
    );
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    for (name, bytes) in &files {
        std::fs::write(folder.join(name), bytes).with_context(|| format!("cannot write {name}"))?;
    }

    out.json(&EvidenceLine {
        message_id: original,
        folder,
        sha256: &hashes,
        audit_items: items.len(),
        faults: &faults,
    });
    out.say(format!("The evidence of {original}, with {} audit item(s), is in {}:", items.len(), folder.display()));
    out.table(["FILE", "SHA-256"], hashes.iter().map(|(name, hash)| [name.to_string(), hash.clone()]));
    for fault in &faults {
        out.say(format!("Incomplete: {fault}."));
    }
    Ok(Exit::good_if(faults.is_empty()))
}

/// `sent.xml`, and then `sent-2.xml`, in the audit's order.
fn numbered<T>(files: &BTreeMap<String, T>, stem: &str) -> String {
    match files.keys().filter(|name| name.starts_with(stem)).count() {
        0 => format!("{stem}.xml"),
        count => format!("{stem}-{}.xml", count + 1),
    }
}

/// The key of an original's or a part's own payload, and when that was written.
async fn stored_payload(stack: &Stack, id: MessageId) -> Result<Option<(String, Timestamp)>> {
    for key in [keys::payload(id), keys::part(id)] {
        if let Some(written_at) = stack.services.data.written_at(&key).await? {
            return Ok(Some((key, written_at)));
        }
    }
    Ok(None)
}

/// The ledger is only a short cut here. Without it, the audit is searched for a branch's or a hub's id.
async fn original_of(stack: &Stack, id: &str, days: &[Day]) -> Result<MessageId> {
    let own: Option<MessageId> = id.parse().ok();
    if let Some(own) = own
        && stored_payload(stack, own).await?.is_some()
    {
        return Ok(own);
    }
    if let Ok(message) = stack.message(id).await {
        return Ok(message.parent().unwrap_or(message.id()));
    }
    let is_it = |item: &AuditItem| {
        Some(item.message_id) == own
            || matches!(&item.event.happened, Happened::Received { hub_message_id: Some(hub_id), payload_key, .. } if hub_id == id && !keys::is_of_part(payload_key))
    };
    for day in days.iter().rev() {
        if let Some(item) = day.read(stack.services.audit.as_ref(), None, &is_it).await?.first() {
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
async fn story_of(stack: &Stack, id: MessageId, days: &[Day]) -> Result<Vec<AuditItem>> {
    let bucket = stack.services.audit.as_ref();
    let data = stack.services.data.as_ref();
    let first_day = stored_payload(stack, id).await?.map(|(_, written_at)| date_of(written_at));
    let was_answered = data.written_at(&keys::acknowledgement(id)).await?.is_some();
    let (earlier, later) = days.split_at(days.partition_point(|day| Some(day.date) < first_day));
    let belongs = |item: &AuditItem| item.message_id == id || item.parent_message_id == Some(id);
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
