use gridpost_domain::{
    Code, ConnectionId, MessageId, MessageTypeName, NamespaceId, Pair, PlannedDelivery, Problem, Qos,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Entity, Message, Store, Transaction};
use crate::Result;
use crate::ports::Key;

const PAGE_EVENTS: usize = 24;
/// More than one transaction adds, so that the stream shows every event on its message before it is paged out.
const KEPT_EVENTS: usize = 12;

/// One committed step. The audit is made of these.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// From 1, for each message.
    pub number: u32,
    pub at: Timestamp,
    #[serde(flatten)]
    pub happened: Happened,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Fetch,
    Process,
    Deliver,
    Acknowledge,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Happened {
    Received {
        sha256: String,
        size: usize,
        payload_key: String,
        message_type: MessageTypeName,
        qos: Qos,
        inbound_source: String,
        connection_id: Option<ConnectionId>,
        hub_message_id: Option<String>,
        submitted_by: Option<String>,
    },
    NamespaceResolved {
        reason: String,
    },
    Validated {
        schema: String,
        config_version: u64,
    },
    Rejected(Problem),
    Persisted {
        record_key: String,
    },
    Routed {
        deliveries: Vec<PlannedDelivery>,
    },
    Delivered {
        #[serde(flatten)]
        pair: Pair,
        attempt: u32,
        answer: String,
    },
    AttemptFailed {
        step: Step,
        attempt: u32,
        code: Code,
        detail: String,
        next_attempt_at: Option<Timestamp>,
    },
    Failed {
        step: Step,
        code: Code,
        detail: String,
    },
    Acknowledged {
        accepted: bool,
        acknowledgement_key: String,
        sha256: String,
        answer: String,
    },
    Retried {
        operator: String,
        step: Step,
        settled_namespace_id: Option<NamespaceId>,
    },
    Cancelled {
        operator: String,
        step: Step,
        reason: Option<String>,
    },
    Replayed {
        operator: String,
        original_message_id: MessageId,
        replay_message_id: MessageId,
    },
}

impl Happened {
    pub fn failed(step: Step, problem: &Problem) -> Self {
        Self::Failed { step, code: problem.code, detail: problem.detail.clone() }
    }

    pub fn attempt_failed(step: Step, attempt: u32, problem: &Problem, next_attempt_at: Option<Timestamp>) -> Self {
        Self::AttemptFailed { step, attempt, code: problem.code, detail: problem.detail.clone(), next_attempt_at }
    }
}

#[derive(Serialize, Deserialize)]
struct Page {
    message_id: MessageId,
    events: Vec<Event>,
}

fn pages_of(id: MessageId) -> String {
    format!("history#{id}")
}

impl Entity for Page {
    fn key(&self) -> Key {
        let first = self.events.first().map_or(0, |event| event.number);
        Key { partition: pages_of(self.message_id), sort: format!("{first:010}") }
    }
}

impl Transaction<'_> {
    /// The one way to write a message, because it keeps the item small however many attempts it takes.
    pub fn save(&mut self, mut message: Message) {
        if message.history.len() >= PAGE_EVENTS + KEPT_EVENTS {
            self.overwrite(&Page { message_id: message.id, events: message.history.drain(..PAGE_EVENTS).collect() });
        }
        self.put(&message);
    }
}

impl Store {
    pub async fn whole_history(&self, message: &Message) -> Result<Vec<Event>> {
        let first_kept = message.history.first().map_or(1, |event| event.number);
        let pages = if first_kept > 1 { self.all_in::<Page>(pages_of(message.id)).await? } else { Vec::new() };
        let older = pages.into_iter().flat_map(|page| page.events).filter(|event| event.number < first_kept);
        Ok(older.chain(message.history.iter().cloned()).collect())
    }
}
