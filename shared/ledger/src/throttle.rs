//! Holds all functions together to a receiver's rate, and to one call at a time.

use gridpost_domain::ReceiverId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::item::{Entity, Key};
use crate::work::Lease;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Throttle {
    receiver: ReceiverId,
    /// The earliest time that is not booked.
    pub next_call_at: Timestamp,
    /// That of the attempt whose call is under way, where there may be only one.
    pub(crate) caller: Option<Lease>,
}

impl Throttle {
    pub fn unused(receiver: &ReceiverId) -> Self {
        Self { receiver: receiver.clone(), next_call_at: Timestamp::UNIX_EPOCH, caller: None }
    }

    /// Whether a call is under way that no other may join.
    pub fn is_taken(&self, now: Timestamp) -> bool {
        self.caller.is_some_and(|lease| lease.until > now)
    }
}

impl Entity for Throttle {
    fn key(&self) -> Key {
        Key::single(format!("throttle#{}", self.receiver))
    }
}
