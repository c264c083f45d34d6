//! Which of two documents is the newer. A rank is fixed when its document is accepted, and is the same in each part,
//! replay and resend of it.

use std::cmp::Ordering;

use gridpost_domain::limits::{MAX_PACKED_FILES, MAX_PAIRS};
use gridpost_domain::{MessageId, Version};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::item::is_default;

/// When a document first came. The number orders those that came in the same instant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Turn(pub Timestamp, pub u64);

impl Turn {
    /// From one document's number to the next one's. Its branches and parts have those in between.
    pub(crate) const ROOM_FOR_DOCUMENT: u64 = MAX_PAIRS as u64 + 1;
    /// The same for whatever a connection gives, which may be an archive.
    pub(crate) const ROOM_FOR_ARCHIVE: u64 = Self::ROOM_FOR_DOCUMENT * (MAX_PACKED_FILES as u64 + 1);
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rank {
    /// Its own, unless that would put it on the wrong side of another version. Then it is that version's.
    pub turn: Turn,
    /// The message that it first came as.
    pub document: MessageId,
    /// A digest of its business key, if its type has `identity`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<Version>,
}

impl Rank {
    pub fn shares_key_with(&self, other: &Self) -> bool {
        self.key.is_some() && self.key == other.key
    }
}

impl Ord for Rank {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_version = match (&self.version, &other.version) {
            (Some(own), Some(others)) => own.total_cmp(others),
            (own, others) => own.is_some().cmp(&others.is_some()),
        };
        self.turn
            .cmp(&other.turn)
            .then(by_version)
            .then(self.document.cmp(&other.document))
            .then(self.key.cmp(&other.key))
    }
}

impl PartialOrd for Rank {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
