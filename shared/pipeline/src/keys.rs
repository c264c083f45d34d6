//! Where things lie in the buckets. `template.yaml` grants access by these prefixes.

use gridpost_domain::{MessageId, NamespaceId, ResolvedNamespace};

pub const SET_ASIDE: &str = "set-aside/";
pub const AUDIT: &str = "audit/";

/// It names no namespace, because a payload is stored before anyone knows whose it is.
pub fn payload(id: MessageId) -> String {
    format!("payloads/{id}.xml")
}

pub fn message_of_payload(key: &str) -> Option<MessageId> {
    key.strip_prefix("payloads/")?.strip_suffix(".xml")?.parse().ok()
}

pub fn record(namespace: &ResolvedNamespace, id: MessageId) -> String {
    format!("records/namespace={}/{id}.json", namespace.0)
}

pub fn acknowledgement(id: MessageId) -> String {
    format!("acknowledgements/{id}.xml")
}

pub fn schema_file(sha256: &str) -> String {
    format!("config/files/{sha256}")
}

pub fn audit_of(namespace: &NamespaceId) -> String {
    format!("{AUDIT}namespace={namespace}/")
}
