//! What a message can be found by. Its entries are written before the commit that gives it those keys.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_domain::limits::MAX_FIELD_CHARS;
use gridpost_domain::{MessageId, digest_parts, shorten};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::draft::Draft;
use crate::index::sortable;
use crate::item::{Entity, Key};
use crate::message::Message;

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

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SearchEntry {
    #[serde(flatten)]
    pub term: Term,
    pub message_id: MessageId,
    pub received_at: Timestamp,
    keep_until: Timestamp,
}

impl Term {
    pub const DATASOURCE: &str = "datasource";

    pub fn new(field: &str, value: &str) -> Self {
        Self { field: field.to_owned(), value: shorten(value.trim(), MAX_FIELD_CHARS) }
    }

    /// Stands for those of a message that has too many.
    pub fn any_datasource() -> Self {
        Self::new(Self::DATASOURCE, "")
    }

    /// By the value alone and in any case, so that one read finds whatever was typed.
    pub fn partition(&self) -> String {
        format!("search#{}", digest_parts(&[&self.value.to_lowercase()]))
    }
}

impl SearchKeys {
    fn digest(&self) -> Option<String> {
        let parts = Vec::from_iter(self.terms.iter().flat_map(|term| [term.field.as_str(), &term.value]));
        (!parts.is_empty()).then(|| digest_parts(&parts)[..8].to_owned())
    }

    /// The terms that are to be entered, unless the message has them already.
    pub fn new_for(&self, message: &Message) -> impl Iterator<Item = &Term> {
        (self.digest() != message.search_digest).then_some(&self.terms).into_iter().flatten()
    }

    pub fn apply_to(&self, message: &mut Message) {
        (message.fields, message.search_digest) = (self.fields.clone(), self.digest());
    }
}

impl SearchEntry {
    /// It outlasts a message that takes as long to finish as it then stays.
    pub fn write(draft: &mut Draft, message: &Message, term: &Term) {
        let keep_until = draft.now + 2 * draft.retention;
        draft.overwrite(&Self {
            term: term.clone(),
            message_id: message.id,
            received_at: message.received_at,
            keep_until,
        });
    }
}

impl Entity for SearchEntry {
    fn key(&self) -> Key {
        let term = &digest_parts(&[&self.term.field, &self.term.value])[..8];
        let sort = format!("{}#{}#{term}", sortable(self.received_at), self.message_id);
        Key { partition: self.term.partition(), sort }
    }

    fn expires_at(&self) -> Option<Timestamp> {
        Some(self.keep_until)
    }
}
