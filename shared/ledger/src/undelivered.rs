//! Which deliveries of a message ended with certainty that their receivers never had it.
//!
//! The index by point and the counts of a day are written when a message is accepted, and have too many entries for
//! one transaction to take back. So whoever reads those asks here too.

use std::collections::BTreeSet;

use gridpost_domain::{MessageId, NamespaceId, Pair};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::item::{Entity, Key};
use crate::transaction::{Applied, Transaction};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Undelivered {
    pub message_id: MessageId,
    pub pairs: BTreeSet<Pair>,
    /// That is all of them, so its readings do not count.
    pub is_void: bool,
    keep_until: Option<Timestamp>,
}

/// When a message of this namespace last became void, which puts its counts out of date.
#[derive(Serialize, Deserialize)]
pub struct LatestVoid {
    namespace: NamespaceId,
    pub at: Timestamp,
}

impl Undelivered {
    pub fn key_of(id: MessageId) -> Key {
        Key::single(format!("undelivered#{id}"))
    }

    /// `id` is never a branch's. `pair_count` is that of all its pairs. Returns whether it is void now.
    pub fn note(
        transaction: &mut Transaction,
        id: MessageId,
        namespace: &NamespaceId,
        pairs: &[Pair],
        pair_count: usize,
    ) -> Applied<bool> {
        let mut all = transaction.get::<Self>(Self::key_of(id))?.map(|earlier| earlier.pairs).unwrap_or_default();
        all.extend(pairs.iter().cloned());
        let is_void = all.len() == pair_count;
        transaction.put(&Self {
            message_id: id,
            pairs: all,
            is_void,
            keep_until: transaction.end_of_payload_retention(),
        });
        if is_void {
            transaction.overwrite(&LatestVoid { namespace: namespace.clone(), at: transaction.now });
        }
        Ok(is_void)
    }
}

impl LatestVoid {
    pub fn key_of(namespace: &NamespaceId) -> Key {
        Key::single(format!("latest-void#{namespace}"))
    }
}

impl Entity for Undelivered {
    fn key(&self) -> Key {
        Self::key_of(self.message_id)
    }

    fn expires_at(&self) -> Option<Timestamp> {
        self.keep_until
    }
}

impl Entity for LatestVoid {
    fn key(&self) -> Key {
        Self::key_of(&self.namespace)
    }
}
