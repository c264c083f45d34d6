//! A connection's listed messages that have not yet gone on to `process`, in list order.

use gridpost_domain::limits::MAX_PAIRS;
use gridpost_domain::{ConnectionId, MessageId, MessageTypeName, NamespaceId, Qos};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::ledger::{Entity, Message, Stage, Store, Transaction};
use crate::ports::Key;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FetchEntry {
    connection: ConnectionId,
    position: u64,
    pub message_id: MessageId,
    pub namespace: NamespaceId,
    pub message_type: MessageTypeName,
    pub is_ordered: bool,
    /// Fetched ahead, and waiting for the messages of its type before it.
    pub is_fetched: bool,
}

#[derive(Serialize, Deserialize)]
struct Counter {
    connection: ConnectionId,
    last_position: u64,
}

fn partition(connection: &ConnectionId) -> String {
    format!("fetch#{connection}")
}

fn entry_key(connection: &ConnectionId, position: u64) -> Key {
    Key { partition: partition(connection), sort: format!("{position:020}") }
}

impl Entity for FetchEntry {
    fn key(&self) -> Key {
        entry_key(&self.connection, self.position)
    }
}

impl Entity for Counter {
    fn key(&self) -> Key {
        Key::single(format!("fetch-counter#{}", self.connection))
    }
}

impl FetchEntry {
    pub async fn all_of(store: &Store, connection: &ConnectionId) -> Result<Vec<Self>> {
        store.all_in(partition(connection)).await
    }
}

impl Transaction<'_> {
    pub(super) async fn list_for_fetching(&mut self, connection: &ConnectionId, mut message: Message) -> Result<()> {
        let first = Counter { connection: connection.clone(), last_position: 0 };
        let mut counter: Counter = self.get(first.key()).await?.unwrap_or(first);
        counter.last_position += 1;
        let position = counter.last_position;
        self.put(&counter);
        self.put(&FetchEntry {
            connection: connection.clone(),
            position,
            message_id: message.id,
            namespace: message.polled.0.clone(),
            message_type: message.message_type.clone(),
            is_ordered: message.qos == Qos::ExactlyOnceInOrder,
            is_fetched: false,
        });
        message.stage = Stage::Fetch(position);
        // Leaves room for its branches to be listed right after it.
        message.ordinal = position * (MAX_PAIRS as u64 + 1);
        self.make_due(&mut message);
        self.save(message);
        Ok(())
    }

    /// Call it before the message changes stage.
    pub(crate) fn leave_fetch_list(&mut self, message: &Message) {
        if let (Stage::Fetch(position), Some(hub)) = (&message.stage, message.hub()) {
            self.delete(entry_key(&hub.connection, *position));
        }
    }
}
