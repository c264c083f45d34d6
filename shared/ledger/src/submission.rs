//! Says that a submitted message was routed, where no record does. Its key must hold after it has left the ledger.

use gridpost_domain::MessageId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::item::{Entity, Key};
use crate::transaction::Transaction;

#[derive(Serialize, Deserialize)]
pub struct RoutedSubmission {
    message_id: MessageId,
    keep_until: Option<Timestamp>,
}

impl RoutedSubmission {
    pub fn key_of(id: MessageId) -> Key {
        Key::single(format!("submitted#{id}"))
    }

    pub(crate) fn note(transaction: &mut Transaction, message_id: MessageId) {
        transaction.overwrite(&Self { message_id, keep_until: transaction.end_of_payload_retention() });
    }
}

impl Entity for RoutedSubmission {
    fn key(&self) -> Key {
        Self::key_of(self.message_id)
    }

    fn expires_at(&self) -> Option<Timestamp> {
        self.keep_until
    }
}
