//! Which intervals of which points have come, by the day on which they were measured.

use std::time::Duration;

use gridpost_domain::{DatasourceId, MessageId, MessageTypeName, NamespaceId, shard_of};
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::item::{Entity, Key, is_default};
use crate::sort_key::sortable;
use crate::transaction::Transaction;

/// The console's calendar reaches back a month.
const SHORTEST_RETENTION: Duration = Duration::from_secs(35 * 24 * 3600);

/// One day of what one namespace expects of one type.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ExpectedDay {
    pub namespace: NamespaceId,
    pub message_type: MessageTypeName,
    pub day: Date,
}

/// What one series has of a day.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    pub datasource: DatasourceId,
    /// Its product and direction.
    #[serde(default, skip_serializing_if = "is_default")]
    pub channel: String,
    /// The resolution in seconds, if that can be read.
    pub step: Option<i64>,
    /// From and until, in Unix seconds.
    pub spans: Vec<(i64, i64)>,
}

/// Some of a message's series. One that is written twice counts once, because spans are united.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrival {
    #[serde(flatten)]
    pub of: ExpectedDay,
    pub message_id: MessageId,
    /// Otherwise it was rejected or has failed, and has no spans.
    pub is_accepted: bool,
    pub series: Vec<Coverage>,
}

#[derive(Serialize, Deserialize)]
pub struct StoredArrival {
    #[serde(flatten)]
    pub arrival: Arrival,
    written_at: Timestamp,
    nonce: u64,
    keep_until: Timestamp,
}

impl ExpectedDay {
    pub const SHARDS: u32 = 4;

    /// In the order of writing, so that one read says whether a count is out of date.
    pub fn partition(&self, shard: u32) -> String {
        format!("arrivals#{}#{}#{}#{shard}", self.namespace, self.message_type, self.day)
    }
}

impl Arrival {
    /// With these, an item stays far below the table's limit.
    pub const MAX_SERIES: usize = 200;
    pub const MAX_SPANS_IN_A_SERIES: usize = 24;

    pub fn retention(of_messages: Duration) -> Duration {
        of_messages.max(SHORTEST_RETENTION)
    }

    pub fn write(&self, transaction: &mut Transaction) {
        let keep_until = transaction.now + Self::retention(transaction.retention);
        transaction.overwrite(&StoredArrival {
            arrival: self.clone(),
            written_at: transaction.now,
            nonce: transaction.random,
            keep_until,
        });
    }
}

impl Entity for StoredArrival {
    fn key(&self) -> Key {
        let shard = shard_of(&self.arrival.message_id.to_string(), ExpectedDay::SHARDS);
        Key {
            partition: self.arrival.of.partition(shard),
            sort: format!("{}#{:x}", sortable(self.written_at), self.nonce),
        }
    }

    fn expires_at(&self) -> Option<Timestamp> {
        Some(self.keep_until)
    }
}
