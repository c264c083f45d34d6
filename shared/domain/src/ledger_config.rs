use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{ConnectionId, ElementName, MessageTypeName, NamespaceId, Pair, Problem, ReceiverId, RetryPolicy};

/// All that the ledger asks of a configuration.
pub trait LedgerConfig {
    type AckSettings;

    fn tuning(&self) -> &Tuning;
    /// The terms on which a namespace's message goes to a pair, or why it cannot.
    fn destination(&self, pair: &Pair, namespace: &NamespaceId) -> Result<Terms, Problem>;
    fn access(&self, receiver: &ReceiverId, namespace: &NamespaceId) -> ReceiverAccess;
    /// `None` if there is no such connection.
    fn hub_retry(&self, connection: &ConnectionId) -> Option<RetryPolicy>;
    /// Whether an ordered message of this type may be split, or share its queue name with the parts of another.
    fn splits_in_order(&self, polled: &NamespaceId, name: &MessageTypeName) -> bool;

    /// For a pair that leads to a hub, whose verdict is waited for.
    fn answer_terms(&self, pair: &Pair) -> Option<AnswerTerms>;
    fn acknowledgement(
        &self,
        polled: &NamespaceId,
        name: &MessageTypeName,
        root: Option<&ElementName>,
    ) -> Option<&Self::AckSettings>;

    fn takes_acknowledgements(&self, _connection: &ConnectionId) -> bool {
        true
    }

    /// Whether a call that began now could meet the receiver's closing hours.
    fn is_closed(&self, _receiver: &ReceiverId, _now: Timestamp) -> bool {
        false
    }

    /// Whether its messages go into files, and only those to the receiver.
    fn collects(&self, _pair: &Pair) -> bool {
        false
    }

    /// Whether it takes a hub's keys to send there.
    fn is_hub(&self, _pair: &Pair) -> bool {
        false
    }
}

/// Whether a receiver takes a namespace's messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReceiverAccess {
    Allowed,
    Denied,
    NoSuchReceiver,
}

/// What the id that an answer quotes is of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quoted {
    Document,
    Series,
    /// Its element does not say.
    Either,
}

/// How long a hub has for its verdict on a document.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct AnswerTerms {
    pub within: Duration,
    pub accepts_silence: bool,
}

pub struct Terms {
    pub retry: RetryPolicy,
    pub is_paused: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    pub inbound_to_outbound: InboundToOutbound,
    pub inbound_parallel: u32,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { inbound_to_outbound: InboundToOutbound::Always, inbound_parallel: 8 }
    }
}

/// When an EO message with one pair goes through its receiver's queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InboundToOutbound {
    Always,
    Never,
    AfterFailure,
}
