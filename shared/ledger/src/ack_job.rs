//! An acknowledgement that is owed, in one form, whether it is stored inline or in an item of its own.

use gridpost_domain::{ConnectionId, ElementName, MessageId, Problem, State};
use jiff::Timestamp;

use crate::acknowledgement::Receipt;
use crate::item::Key;
use crate::message::Message;
use crate::ring::{Queue, Ring, Ringing, Track};
use crate::shelf::Summary;
use crate::work::{Park, Tally, Work};

#[derive(Debug, Clone, PartialEq)]
pub struct AckJob {
    pub(crate) message_id: MessageId,
    pub(crate) created_at: Timestamp,
    pub(crate) root: Option<ElementName>,
    pub(crate) receipt: Receipt,
    pub(crate) connection: ConnectionId,
    pub(crate) config_version: u64,
    pub(crate) phase: AckPhase,
    /// Of its message, for the index.
    pub(crate) summary: Summary,
}

#[derive(Debug, Clone, PartialEq)]
pub enum AckPhase {
    Active(Work),
    /// Waits for its hub to recover.
    Parked(Park),
}

impl AckJob {
    pub fn key_of(id: MessageId) -> Key {
        Key::single(format!("acknowledgement#{id}"))
    }

    pub fn inline_in(message: &Message) -> Option<Self> {
        let inline = message.acknowledgement.inline()?;
        Some(Self {
            message_id: message.id,
            created_at: inline.created_at,
            root: inline.root.clone(),
            receipt: inline.receipt.clone(),
            connection: message.hub()?.connection.clone(),
            config_version: message.config_version,
            phase: AckPhase::Active(inline.work.clone()),
            summary: Summary::of(message).of_acknowledgement(),
        })
    }

    pub fn message_id(&self) -> MessageId {
        self.message_id
    }

    pub fn created_at(&self) -> Timestamp {
        self.created_at
    }

    pub fn root(&self) -> Option<&ElementName> {
        self.root.as_ref()
    }

    pub fn receipt(&self) -> &Receipt {
        &self.receipt
    }

    pub fn connection(&self) -> &ConnectionId {
        &self.connection
    }

    /// The oldest configuration that may send it.
    pub fn config_version(&self) -> u64 {
        self.config_version
    }

    /// `None` while it is parked.
    pub fn work(&self) -> Option<&Work> {
        match &self.phase {
            AckPhase::Active(work) => Some(work),
            AckPhase::Parked(_) => None,
        }
    }

    pub fn state(&self) -> State {
        self.work().map_or(State::Waiting, Work::state)
    }

    pub fn problem(&self) -> Option<&Problem> {
        match &self.phase {
            AckPhase::Active(work) => work.problem(),
            AckPhase::Parked(park) => Some(&park.problem),
        }
    }

    pub fn tally(&self) -> Tally {
        match &self.phase {
            AckPhase::Active(work) => work.tally,
            AckPhase::Parked(park) => park.tally,
        }
    }

    pub(crate) fn is_running(&self, now: Timestamp) -> bool {
        self.work().is_some_and(|work| work.is_running(now))
    }

    pub fn ringing(&self) -> Ringing {
        let ring = Ring::Acknowledgement(self.message_id);
        let track = Some(Track::of_acknowledgement(&self.connection, self.message_id));
        Ringing { queue: Queue::Acknowledgements, ring, attributes: Vec::new(), track }
    }
}
