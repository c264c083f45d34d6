//! What a message can be found by. Its entries are written before the commit that gives it those keys.

use gridpost_domain::{MessageId, digest_parts};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::classification::{SearchKeys, Term};
use crate::item::{Entity, Key};
use crate::message::Message;
use crate::sort_key::sortable;
use crate::transaction::Transaction;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SearchEntry {
    #[serde(flatten)]
    pub term: Term,
    pub message_id: MessageId,
    pub received_at: Timestamp,
    keep_until: Timestamp,
}

impl SearchEntry {
    pub fn key_of(id: MessageId, received_at: Timestamp, term: &Term) -> Key {
        let digest = &digest_parts(&[&term.field, &term.value])[..8];
        Key { partition: term.partition(), sort: format!("{}#{id}#{digest}", sortable(received_at)) }
    }

    /// It outlasts a message that takes as long to finish as it then stays.
    pub fn write(transaction: &mut Transaction, id: MessageId, received_at: Timestamp, term: &Term) {
        let keep_until = transaction.now + 2 * transaction.retention;
        transaction.overwrite(&Self { term: term.clone(), message_id: id, received_at, keep_until });
    }
}

impl Entity for SearchEntry {
    fn key(&self) -> Key {
        Self::key_of(self.message_id, self.received_at, &self.term)
    }

    fn expires_at(&self) -> Option<Timestamp> {
        Some(self.keep_until)
    }
}

impl Message {
    /// Whether the search index has entries for just these keys.
    pub fn is_found_by(&self, keys: &SearchKeys) -> bool {
        self.document.search_digest == keys.digest()
    }
}
