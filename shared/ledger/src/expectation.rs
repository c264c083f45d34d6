//! The ids by which a hub's answer finds the message that we sent.

use gridpost_domain::{ConnectionId, MessageId, digest_parts};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::item::{Entity, Key};
use crate::transaction::{Applied, Transaction};

/// Revisions share their document's id. An answer by that id alone finds only the latest ones.
const MAX_DOCUMENTS_PER_KEY: usize = 50;

/// What an answer may quote.
#[derive(Debug, Clone, Copy)]
pub enum CorrelationKey<'a> {
    Correlation(&'a str),
    Reference(&'a str),
    Series(&'a str),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SentDocument {
    pub message_id: MessageId,
    /// The fingerprint of the answer that settled it, so that a copy of that settles no other.
    pub answered_by: Option<String>,
    /// Its document's `revisionNumber`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
}

/// The messages that one connection sent under one correlation key, oldest first.
#[derive(Serialize, Deserialize)]
pub(crate) struct Expectation {
    id: String,
    pub sent: Vec<SentDocument>,
    keep_until: Timestamp,
}

impl Entity for Expectation {
    fn key(&self) -> Key {
        Key::single(format!("expectation#{}", self.id))
    }

    fn expires_at(&self) -> Option<Timestamp> {
        Some(self.keep_until)
    }
}

impl Expectation {
    pub fn read(transaction: &Transaction, connection: &ConnectionId, key: CorrelationKey<'_>) -> Applied<Self> {
        let empty = Self { id: Self::id_of(connection, key), sent: Vec::new(), keep_until: transaction.now };
        Ok(transaction.get(empty.key())?.unwrap_or(empty))
    }

    pub fn key_of(connection: &ConnectionId, key: CorrelationKey<'_>) -> Key {
        Key::single(format!("expectation#{}", Self::id_of(connection, key)))
    }

    fn id_of(connection: &ConnectionId, key: CorrelationKey<'_>) -> String {
        match key {
            CorrelationKey::Correlation(id) => digest_parts(&[connection.as_str(), "correlation", &id.to_lowercase()]),
            CorrelationKey::Reference(id) => digest_parts(&[connection.as_str(), "reference", id]),
            CorrelationKey::Series(id) => digest_parts(&[connection.as_str(), "series", id]),
        }
    }

    pub fn has(&self, id: MessageId) -> bool {
        self.sent.iter().any(|it| it.message_id == id)
    }

    pub fn add(
        transaction: &mut Transaction,
        connection: &ConnectionId,
        key: CorrelationKey<'_>,
        message_id: MessageId,
        revision: Option<&str>,
    ) -> Applied<()> {
        let mut expectation = Self::read(transaction, connection, key)?;
        if !expectation.has(message_id) {
            expectation.sent.push(SentDocument {
                message_id,
                answered_by: None,
                revision: revision.map(str::to_owned),
            });
            expectation.sent.drain(..expectation.sent.len().saturating_sub(MAX_DOCUMENTS_PER_KEY));
        }
        expectation.keep_until = transaction.end_of_retention();
        transaction.put(&expectation);
        Ok(())
    }
}
