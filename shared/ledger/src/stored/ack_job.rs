//! The stored form of an [`AckJob`] that has an item of its own.

use gridpost_domain::{ConnectionId, ElementName, MessageId, Problem, State};
use jiff::Timestamp;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::job::Job;
use crate::ack_job::{AckJob, AckPhase};
use crate::acknowledgement::Receipt;
use crate::error::{NOT_MIGRATED, StorageError};
use crate::item::{Item, decode, is_default};
use crate::shelf::Summary;

#[derive(Serialize, Deserialize)]
struct StoredAckJob {
    message_id: MessageId,
    created_at: Timestamp,
    root: Option<ElementName>,
    rejection: Option<Problem>,
    #[serde(default, skip_serializing_if = "is_default")]
    plan_key: Option<String>,
    job: Job,
    problem: Option<Problem>,
    /// Format 1 stored none. The migration adds it.
    connection: Option<ConnectionId>,
    #[serde(default, skip_serializing_if = "is_default")]
    is_parked: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    config_version: u64,
    summary: Summary,
}

impl Serialize for AckJob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let job = match &self.phase {
            AckPhase::Active(work) => Job::active(work),
            AckPhase::Parked(park) => Job::parked(park),
        };
        let stored = StoredAckJob {
            message_id: self.message_id,
            created_at: self.created_at,
            root: self.root.clone(),
            rejection: self.receipt.rejection.clone(),
            plan_key: self.receipt.plan_key.clone(),
            job,
            problem: self.problem().cloned(),
            connection: Some(self.connection.clone()),
            is_parked: matches!(self.phase, AckPhase::Parked(_)),
            config_version: self.config_version,
            summary: self.summary.clone(),
        };
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for AckJob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        StoredAckJob::deserialize(deserializer)?.into_job().map_err(D::Error::custom)
    }
}

impl StoredAckJob {
    fn into_job(self) -> Result<AckJob, &'static str> {
        let phase = if self.is_parked {
            self.job.to_park(self.problem).map(AckPhase::Parked)
        } else {
            self.job.to_work(State::Queued, self.problem).map(AckPhase::Active)
        };
        Ok(AckJob {
            message_id: self.message_id,
            created_at: self.created_at,
            root: self.root,
            receipt: Receipt { rejection: self.rejection, plan_key: self.plan_key },
            connection: self.connection.ok_or(NOT_MIGRATED)?,
            config_version: self.config_version,
            phase: phase.ok_or("its fields contradict each other")?,
            summary: self.summary,
        })
    }
}

/// The job in an item of format 1, completed. `None` if the item has a connection already.
pub(crate) fn with_connection(item: &Item, connection: &ConnectionId) -> Result<Option<AckJob>, StorageError> {
    let stored: StoredAckJob = decode(item)?;
    if stored.connection.is_some() {
        return Ok(None);
    }
    let job = StoredAckJob { connection: Some(connection.clone()), ..stored }.into_job();
    job.map(Some).map_err(|reason| StorageError::unreadable(&item.key.partition, reason))
}
