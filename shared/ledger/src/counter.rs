//! Gives a connection's listed messages and files their turns.

use gridpost_domain::ConnectionId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::item::{Entity, Key};
use crate::rank::Turn;
use crate::transaction::{Applied, Transaction};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Counter {
    connection: ConnectionId,
    pub last_position: u64,
    /// Of the last message. The next ranks after it, even if the clock of its poll is behind.
    #[serde(default)]
    last_received_at: Timestamp,
}

impl Counter {
    pub fn new(connection: &ConnectionId) -> Self {
        Self { connection: connection.clone(), last_position: 0, last_received_at: Timestamp::UNIX_EPOCH }
    }

    pub fn read(transaction: &Transaction, connection: &ConnectionId) -> Applied<Self> {
        let first = Self::new(connection);
        Ok(transaction.get(first.key())?.unwrap_or(first))
    }

    pub fn take_turn(&mut self, now: Timestamp) -> Turn {
        self.last_position += 1;
        self.last_received_at = self.last_received_at.max(now);
        Turn(self.last_received_at, self.last_position * Turn::ROOM_FOR_ARCHIVE)
    }

    /// For a turn that it has given, and that a restore has made it forget.
    pub(crate) fn pass(&mut self, position: u64, received_at: Timestamp) {
        self.last_position = self.last_position.max(position);
        self.last_received_at = self.last_received_at.max(received_at);
    }
}

impl Entity for Counter {
    fn key(&self) -> Key {
        Key::single(format!("fetch-counter#{}", self.connection))
    }
}
