//! The one item that says which configuration is current. Every function reads it first.

use std::collections::BTreeSet;

use gridpost_domain::{ConnectionId, NamespaceId, ReceiverId};
use gridpost_ledger::{Applied, Entity, Key, Result, StorageError, Transaction};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::store::Store;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Pointer {
    /// 0 until the first `apply`.
    pub version: u64,
    pub applied_at: Option<Timestamp>,
    pub applied_by: Option<String>,
    /// Removed ones too: their messages can still be listed, shown and woken.
    pub namespaces_ever: BTreeSet<NamespaceId>,
    pub connections_ever: BTreeSet<ConnectionId>,
    pub receivers_ever: BTreeSet<ReceiverId>,
    /// Format 1 had none. The migration builds it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_owner_index: bool,
    /// Whether every message is in the index by point. For those from before format 3, that takes `reindex`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_point_index: bool,
    /// Rises with each change to the datasources, and to the configuration, which says how to find them.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub owners_edition: u64,
    /// The name of the table that this is the truth of. Any other is a restored copy, which `recover` must catch up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// Added to each sequence number that a receiver sees. Each recovery raises it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub sequence_offset: u64,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl Pointer {
    pub fn only_key() -> Key {
        Key::single("config".to_owned())
    }

    /// Every function and every command begins with this, so none works on a restored table before its recovery.
    pub async fn read(store: &Store) -> Result<Self> {
        let pointer: Self = store.get(Self::only_key()).await?.unwrap_or_default();
        match &pointer.table {
            Some(original) if *original != store.ledger.name() && !store.is_recovering => {
                let reason = format!("it is a restored copy of {original}; run `gridpost recover`");
                Err(StorageError::unreadable("the ledger", reason))
            }
            _ => Ok(pointer),
        }
    }

    /// Whether a datasource's owners can be looked up. Until they can, messages wait.
    pub fn knows_owners(&self) -> bool {
        self.has_owner_index || self.version == 0
    }

    pub fn lacks_earlier_points(&self) -> bool {
        !self.has_point_index && self.version > 0
    }

    /// Has every delivery that is still waiting pass the last check again.
    pub fn note_new_owners(transaction: &mut Transaction) -> Applied<()> {
        let pointer: Self = transaction.get(Self::only_key())?.unwrap_or_default();
        transaction.put(&Self { owners_edition: pointer.owners_edition + 1, ..pointer });
        Ok(())
    }

    /// All that a message can lie under.
    pub fn namespaces_with_messages(&self) -> impl Iterator<Item = &NamespaceId> {
        self.namespaces_ever.iter().chain([NamespaceId::shared()])
    }
}

impl Entity for Pointer {
    fn key(&self) -> Key {
        Self::only_key()
    }
}
