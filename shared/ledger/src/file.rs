//! What the ledger keeps of a folder's files, beside their messages.

use gridpost_domain::{ConnectionId, MessageId, digest_parts};
use serde::{Deserialize, Serialize};

use crate::item::{Entity, Key};
use crate::message::Message;
use crate::source::Untaken;
use crate::transaction::Transaction;

/// Says that a file has become a message. It never expires, because the file may lie in its folder for ever.
#[derive(Debug, Serialize, Deserialize)]
pub struct TakenFile {
    name_digest: String,
    pub message_id: MessageId,
}

/// Leads from a folder to a stand-in, for as long as its file is there and is not taken.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StandInEntry {
    connection: ConnectionId,
    pub name: String,
    pub untaken: Untaken,
    pub message_id: MessageId,
}

impl TakenFile {
    pub fn new(name: &str, message_id: MessageId) -> Self {
        Self { name_digest: digest_parts(&[name]), message_id }
    }

    /// Of all the files that have had this name, in any folder.
    pub fn partition(name: &str) -> String {
        format!("file#{}", digest_parts(&[name]))
    }
}

impl Entity for TakenFile {
    fn key(&self) -> Key {
        Key { partition: format!("file#{}", self.name_digest), sort: self.message_id.to_string() }
    }
}

impl StandInEntry {
    pub fn partition(connection: &ConnectionId) -> String {
        format!("stand-ins#{connection}")
    }

    pub fn key_of(connection: &ConnectionId, id: MessageId) -> Key {
        Key { partition: Self::partition(connection), sort: id.to_string() }
    }
}

impl Entity for StandInEntry {
    fn key(&self) -> Key {
        Self::key_of(&self.connection, self.message_id)
    }
}

/// Writes the one of the two that this message has, if it is a file or a stand-in.
pub(crate) fn note_file(transaction: &mut Transaction, message: &Message) {
    let Some((hub, file)) = message.hub().zip(message.file()) else { return };
    match &file.untaken {
        None => transaction.overwrite(&TakenFile::new(&hub.hub_id, message.id)),
        Some(untaken) => transaction.overwrite(&StandInEntry {
            connection: hub.connection.clone(),
            name: hub.hub_id.clone(),
            untaken: untaken.clone(),
            message_id: message.id,
        }),
    }
}
