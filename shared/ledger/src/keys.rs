//! Where things lie in the buckets. `template.yaml` grants access by these prefixes.

use gridpost_domain::{MessageId, NamespaceId, ResolvedNamespace, sha256_hex};
use jiff::Timestamp;
use uuid::Uuid;

use crate::sort_key::sortable;

pub const SET_ASIDE: &str = "set-aside/";
pub const PAYLOADS: &str = "payloads/";
pub const PARTS: &str = "payloads/parts/";
pub const MAPPED: &str = "payloads/mapped/";
pub const MANIFESTS: &str = "payloads/manifests/";
pub const SENT: &str = "payloads/sent/";
pub const ACKNOWLEDGEMENT_BATCHES: &str = "acknowledgements/batches/";
pub const RECORDS: &str = "records/";
pub const SCHEMA_FILES: &str = "config/files/";
/// What operators have changed of the configuration and the datasources, for `recover`.
pub const JOURNAL: &str = "config/journal/";
/// The pages of the fetch lists, for the same.
pub const LISTED_PAGES: &str = "listed/pages/";
/// The step of an erasure that is being taken.
pub const ERASING: &str = "erasing/step.json";
/// What `gridpost submit` hands to `ingest`, where a request cannot hold it.
const UPLOADS: &str = "uploads/";
pub const AUDIT: &str = "audit/";

/// Records and audit objects say so in their names, which is what query engines go by. Payloads and acknowledgements
/// cannot: finding one under its name, from whatever release, is what keeps a message from being taken twice.
pub fn is_gzipped(key: &str) -> bool {
    key.ends_with(".gz")
        || [PAYLOADS, "acknowledgements/", "listed/", UPLOADS].iter().any(|prefix| key.starts_with(prefix))
}

/// It names no namespace, because a payload is stored before anyone knows whose it is.
pub fn payload(id: MessageId) -> String {
    format!("payloads/{id}.xml")
}

/// The hub's replies to the gets of one message, from 0. The first is nearly always the only one.
pub fn reply(id: MessageId, number: u32) -> String {
    if number == 0 { payload(id) } else { format!("payloads/{id}.{number}.xml") }
}

/// Also for a file from an archive. They lie apart from what was received, so that `process` need not be able to write that.
pub fn part(id: MessageId) -> String {
    format!("payloads/parts/{id}.xml")
}

pub fn is_of_part(key: &str) -> bool {
    key.starts_with(PARTS)
}

/// Named by its content, because an attempt that died before its decision may have left another.
pub fn plan_of_parts(id: MessageId, plan: &[u8]) -> String {
    format!("payloads/parts/{id}.{}.json", &sha256_hex(plan)[..16])
}

/// What a mapping function made of a message.
pub fn mapped(id: MessageId) -> String {
    format!("{MAPPED}{id}.json")
}

/// The list of the messages in a collected file.
pub fn manifest(id: MessageId) -> String {
    format!("{MANIFESTS}{id}.json")
}

/// Named by its content, because a new certificate signs the same document otherwise.
pub fn sent(id: MessageId, sha256: &str) -> String {
    format!("{SENT}{id}.{}.xml", &sha256[..16])
}

/// Of a payload, a part, a plan, a mapped body or a sent document.
pub fn message_of_payload(key: &str) -> Option<MessageId> {
    key.strip_prefix(PAYLOADS)?.rsplit('/').next()?.split_once('.')?.0.parse().ok()
}

/// The number that [`reply`] was given.
pub fn number_of_reply(key: &str) -> u32 {
    key.split('.').nth(1).and_then(|number| number.parse().ok()).unwrap_or(0)
}

/// What the keys of a message's plans begin with, and that of its payload if it is a part.
pub fn plans_of(id: MessageId) -> String {
    format!("payloads/parts/{id}.")
}

pub fn all_sent(id: MessageId) -> String {
    format!("{SENT}{id}.")
}

pub fn record(namespace: &ResolvedNamespace, id: MessageId) -> String {
    format!("{}.gz", plain_record(namespace, id))
}

/// For a message that was accepted before format 3.
pub fn plain_record(namespace: &ResolvedNamespace, id: MessageId) -> String {
    format!("{RECORDS}namespace={}/{id}.json", namespace.0)
}

/// For a message that has left the ledger, which alone knew the form of its record.
pub fn possible_records(namespace: &ResolvedNamespace, id: MessageId) -> [String; 2] {
    [record(namespace, id), plain_record(namespace, id)]
}

pub fn acknowledgement(id: MessageId) -> String {
    format!("acknowledgements/{id}.xml")
}

/// A JSON object of requests by message id.
pub fn acknowledgement_batch(name: &str) -> String {
    format!("{ACKNOWLEDGEMENT_BATCHES}{name}.json")
}

/// They sort by time.
pub fn listed_page(at: Timestamp, name: &str) -> String {
    format!("{LISTED_PAGES}{}-{name}.json", sortable(at))
}

/// The messages that one list keeps returning, or the files that stay in one folder.
pub fn still_listed(list: &str) -> String {
    format!("listed/{list}.json")
}

pub fn upload(id: Uuid) -> String {
    format!("{UPLOADS}{id}")
}

pub fn schema_file(sha256: &str) -> String {
    format!("{SCHEMA_FILES}{sha256}")
}

/// Beside the schemas, since each of those is such a file.
pub fn folder_file(sha256: &str) -> String {
    schema_file(sha256)
}

pub fn audit_of(namespace: &NamespaceId) -> String {
    format!("{AUDIT}namespace={namespace}/")
}
