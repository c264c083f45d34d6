//! The proof of one message, from S3 alone.

mod erasures;
mod story;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use gridpost_domain::{MessageId, counted, sha256_hex};
use gridpost_hub::read_acknowledgement;
use gridpost_ledger::{Happened, keys};
use gridpost_pipeline::audit::{self, AuditItem, Day};
use gridpost_xml::Payload;

use self::erasures::Erasures;
use self::story::{original_of, stored_payload, story_of};
use crate::archive::Archive;
use crate::exit::Exit;
use crate::lines::EvidenceLine;
use crate::output::Output;
use crate::summed_folder::SummedFolder;

const PAYLOAD: &str = "payload.xml";
const ACKNOWLEDGEMENT: &str = "acknowledgement.xml";

/// What the audit says that an object should be.
struct Wanted {
    key: String,
    sha256: Option<String>,
}

pub async fn run(out: &Output, archive: &Archive, id: &str, dir: &Path) -> Result<Exit> {
    let folder = SummedFolder::new(dir)?;
    let cannot_write = || format!("cannot write to {}", dir.display());
    let mut days = Vec::new();
    for namespace in audit::namespaces(archive.audit.as_ref()).await? {
        days.extend(Day::all_of(archive.audit.as_ref(), &namespace).await?);
    }
    days.sort();
    let original = original_of(archive, id, &days).await?;
    let mut items = story_of(archive, original, &days).await?;
    let payload_key = stored_payload(archive, original).await?.map_or(keys::payload(original), |(key, _)| key);
    let wanted = files_in(&items, original, payload_key);
    let mut stored = BTreeMap::new();
    for Wanted { key, .. } in wanted.values() {
        stored.extend(archive.data.get(key).await?.map(|blob| (key, blob)));
    }
    let erasures = Erasures::read(archive.audit.as_ref(), &days, stored.values()).await?;

    let mut erased = Vec::new();
    let mut faults = Vec::new();
    for (name, Wanted { key, sha256 }) in &wanted {
        let explanation = erasures.explain(original, key, stored.get(key));
        let mut content = stored.get(key).filter(|blob| !blob.marks.is_wholly_erased()).cloned();
        if name == ACKNOWLEDGEMENT && content.is_some() {
            content = read_acknowledgement(archive.data.as_ref(), key, original).await?;
        }
        match (explanation, &content) {
            (Some(explanation), _) => erased.push(explanation),
            (None, None) => faults.push(format!("{key} is not in the bucket")),
            (None, Some(blob)) if sha256.as_ref().is_some_and(|it| *it != sha256_hex(&blob.bytes)) => {
                faults.push(format!("{key} does not have the hash in the audit"));
            }
            (None, Some(_)) => {}
        }
        if let Some(blob) = content {
            let name =
                if name == PAYLOAD { &format!("payload.{}", Payload::new(&blob.bytes).extension()) } else { name };
            folder.append(name, &blob.bytes).with_context(cannot_write)?;
        }
    }
    if items.is_empty() {
        faults.push("it has no audit items yet; they follow once its namespace is resolved".to_owned());
    }
    items.extend(erasures.of(original).cloned());
    folder.append_lines("audit.jsonl", &items).with_context(cannot_write)?;
    let sha256 = &folder.seal().with_context(cannot_write)?;

    let audit_items = items.len();
    out.json(&EvidenceLine {
        message_id: original,
        folder: dir,
        sha256,
        audit_items,
        erased: &erased,
        faults: &faults,
    });
    out.say(format!(
        "The evidence of {original}, with {}, is in {}:",
        counted(audit_items, "audit item"),
        dir.display()
    ));
    out.table(["FILE", "SHA-256"], sha256.iter().map(|(name, hash)| [name.clone(), hash.clone()]));
    for explanation in &erased {
        out.say(format!("{explanation}."));
    }
    for fault in &faults {
        out.say(format!("Incomplete: {fault}."));
    }
    Ok(Exit::good_if(faults.is_empty()))
}

/// By the name that each gets in the folder.
fn files_in(items: &[AuditItem], original: MessageId, payload_key: String) -> BTreeMap<String, Wanted> {
    let mut wanted = BTreeMap::from([(PAYLOAD.to_owned(), Wanted { key: payload_key, sha256: None })]);
    for AuditItem { message_id, event, .. } in items {
        let (name, key, sha256) = match event.happened.clone() {
            Happened::Sending { request_key, sha256, .. } => (numbered(&wanted, "sent"), request_key, Some(sha256)),
            // One that is about other namespaces too has no key here.
            Happened::Answered { payload_key, .. } if !payload_key.is_empty() => {
                (numbered(&wanted, "answer"), payload_key, None)
            }
            _ if *message_id != original => continue,
            Happened::Received { payload_key, sha256, .. } => (PAYLOAD.into(), payload_key, Some(sha256)),
            // A collected file has no payload of its own.
            Happened::Opened { .. } => {
                wanted.remove(PAYLOAD);
                continue;
            }
            Happened::Written(file) => ("messages.json".into(), file.manifest_key, Some(file.manifest_sha256)),
            Happened::Persisted { record_key } => ("record.json".into(), record_key, None),
            Happened::Split { plan_key, .. } => ("parts.json".into(), plan_key, None),
            Happened::Acknowledged { acknowledgement_key, sha256, .. } => {
                (ACKNOWLEDGEMENT.into(), acknowledgement_key, Some(sha256))
            }
            _ => continue,
        };
        wanted.insert(name, Wanted { key, sha256 });
    }
    wanted
}

/// `sent.xml`, and then `sent-2.xml`, in the audit's order.
fn numbered<T>(files: &BTreeMap<String, T>, stem: &str) -> String {
    match files.keys().filter(|name| name.starts_with(stem)).count() {
        0 => format!("{stem}.xml"),
        count => format!("{stem}-{}.xml", count + 1),
    }
}
