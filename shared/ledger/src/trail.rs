//! What erasure must know of a message after it has left the ledger, and no entry or key says. Few messages have one.

use std::collections::BTreeSet;

use gridpost_domain::MessageId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::item::{Entity, Key, is_default};
use crate::transaction::{Applied, Transaction};

/// A hub can send answers without end.
const MAX_ANSWERS: usize = 2000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Trail {
    message_id: MessageId,
    /// What it is a part or a replay of. Set only before format 3, when payloads had no stamp.
    pub source: Option<MessageId>,
    /// A hub's answers to it, which may quote its values.
    pub answers: BTreeSet<MessageId>,
    /// The batch that has its negative acknowledgement. Since format 3, none is batched.
    pub acknowledgement_key: Option<String>,
    /// For an archive that was cancelled. The next few files may have a payload, and are no messages.
    #[serde(default, skip_serializing_if = "is_default")]
    pub files_unpacked: Option<usize>,
    keep_until: Option<Timestamp>,
}

impl Trail {
    pub fn key_of(id: MessageId) -> Key {
        Key::single(format!("trail#{id}"))
    }

    pub fn change(transaction: &mut Transaction, message_id: MessageId, change: impl FnOnce(&mut Self)) -> Applied<()> {
        let empty = Self {
            message_id,
            source: None,
            answers: BTreeSet::new(),
            acknowledgement_key: None,
            files_unpacked: None,
            keep_until: None,
        };
        let mut trail = transaction.get(Self::key_of(message_id))?.unwrap_or(empty);
        change(&mut trail);
        trail.keep_until = transaction.end_of_payload_retention();
        transaction.put(&trail);
        Ok(())
    }

    pub fn add_answer(&mut self, id: MessageId) {
        if self.answers.len() < MAX_ANSWERS {
            self.answers.insert(id);
        }
    }
}

impl Entity for Trail {
    fn key(&self) -> Key {
        Self::key_of(self.message_id)
    }

    fn expires_at(&self) -> Option<Timestamp> {
        self.keep_until
    }
}
