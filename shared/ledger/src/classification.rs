//! What is read from a document as it comes in: its type, its order, and what it can be found by.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_domain::limits::MAX_FIELD_CHARS;
use gridpost_domain::{MessageTypeName, Qos, QueueName, digest_parts, shorten};
use serde::{Deserialize, Serialize};

/// Type, QoS and queue name, which are fixed when a message comes in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Classification {
    pub message_type: MessageTypeName,
    pub qos: Qos,
    pub queue_name: Option<QueueName>,
    /// So that it can be found while it waits to be decided.
    pub keys: SearchKeys,
}

/// A submitter's own choices.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Overrides {
    pub qos: Option<Qos>,
    pub queue_name: Option<QueueName>,
}

const UNKNOWN: &str = "unknown";

impl Classification {
    /// For a document that nothing is known about. It is only ever rejected or failed.
    pub fn unknown(overrides: &Overrides) -> Self {
        let message_type: MessageTypeName = UNKNOWN.parse().expect("a valid name");
        let qos = overrides.qos.unwrap_or(Qos::ExactlyOnce);
        let queue_name = overrides.queue_name.clone().unwrap_or_else(|| (&message_type).into());
        let queue_name = (qos == Qos::ExactlyOnceInOrder).then_some(queue_name);
        Self { message_type, qos, queue_name, keys: SearchKeys::default() }
    }

    /// For a well-formed document that no type claims. It may turn out to belong to any queue.
    pub fn unplaced(overrides: &Overrides) -> Self {
        Self::unknown(&Overrides { qos: overrides.qos.or(Some(Qos::ExactlyOnceInOrder)), ..overrides.clone() })
    }

    /// For an archive or a stand-in. What it holds a place for may be ordered, so it is too.
    pub fn built_in(message_type: &MessageTypeName) -> Self {
        Self {
            message_type: message_type.clone(),
            qos: Qos::ExactlyOnceInOrder,
            queue_name: Some(message_type.into()),
            keys: SearchKeys::default(),
        }
    }

    pub fn is_archive(&self) -> bool {
        self.message_type == *MessageTypeName::archive()
    }

    pub fn is_unknown(message_type: &MessageTypeName) -> bool {
        message_type.as_str() == UNKNOWN
    }
}

/// Empty for a type that has no `search`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SearchKeys {
    /// All the type's, searchable or not.
    pub fields: BTreeMap<String, Option<String>>,
    pub terms: BTreeSet<Term>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Term {
    pub field: String,
    pub value: String,
}

impl Term {
    pub const DATASOURCE: &str = "datasource";
    pub const HUB_ID: &str = "gridpost.hub-id";

    pub fn new(field: &str, value: &str) -> Self {
        Self { field: field.to_owned(), value: shorten(value.trim(), MAX_FIELD_CHARS) }
    }

    /// By the value alone and in any case, so that one read finds whatever was typed.
    pub fn partition(&self) -> String {
        format!("search#{}", digest_parts(&[&self.value.to_lowercase()]))
    }
}

impl SearchKeys {
    pub(crate) fn digest(&self) -> Option<String> {
        let parts = Vec::from_iter(self.terms.iter().flat_map(|term| [term.field.as_str(), &term.value]));
        (!parts.is_empty()).then(|| digest_parts(&parts)[..8].to_owned())
    }
}
