use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use gridpost_config::{Channel, Interface, MappingFunction};
use gridpost_domain::{Code, MessageId, Problem, cause_chain};
use gridpost_ledger::{Fault, Setback, StorageError};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    /// The other side did not take it, and may later.
    Temporary,
    /// The other side may have taken it.
    UnknownOutcome,
    /// Sending the same again will not help.
    Permanent,
    /// Our own storage or secrets failed, so nothing was tried.
    NotAttempted,
}

/// What a permanent failure is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum About {
    Message,
    /// We are not let in, or the address leads nowhere. A proxy in front of a peer that is down says so too.
    Access,
    /// What we stored for the message is gone.
    MissingObject,
    /// It has become another namespace's since it was routed.
    Ownership,
}

/// A failed call to a hub or a receiver. The pipeline does all retrying.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{detail}")]
pub struct CallError {
    pub failure: Failure,
    pub about: About,
    /// The whole chain of causes, as it goes into the ledger.
    pub detail: String,
    pub retry_after: Option<Duration>,
    pub answer: Option<Box<Answer>>,
}

impl CallError {
    pub fn new(failure: Failure, detail: impl Into<String>) -> Self {
        Self { failure, about: About::Message, detail: detail.into(), retry_after: None, answer: None }
    }

    pub fn denial(detail: impl Into<String>) -> Self {
        Self { about: About::Access, ..Self::new(Failure::Permanent, detail) }
    }

    fn status(&self) -> Option<u16> {
        self.answer.as_ref()?.status
    }

    /// What it means to the ledger. `was_sent` says whether it came to a call.
    pub fn setback(&self, code: Code, was_sent: bool) -> Setback {
        let fault = match (self.failure, self.about) {
            (Failure::Permanent, About::Access) => Fault::Denial,
            (Failure::Permanent, _) => Fault::Refusal,
            (Failure::UnknownOutcome, _) if self.answer.is_none() => Fault::Silence,
            _ => Fault::Temporary,
        };
        // A gateway that gives up does not know what became of the call either.
        let may_have_arrived = self.failure == Failure::UnknownOutcome || matches!(self.status(), Some(502 | 504));
        Setback {
            problem: Problem::new(code, &self.detail),
            fault,
            was_sent,
            may_have_arrived,
            retry_after: self.retry_after,
        }
    }

    /// After a call that may have arrived, 409 says that the peer is still working on that one.
    pub fn after(self, earlier_call_may_have_arrived: bool) -> Self {
        let is_busy = earlier_call_may_have_arrived && self.status() == Some(409);
        Self { failure: if is_busy { Failure::Temporary } else { self.failure }, ..self }
    }

    pub fn wrong_courier(channel: &Channel) -> Self {
        Self::new(Failure::Permanent, format!("this courier does not serve the channel {}", channel.name()))
    }
}

impl From<StorageError> for CallError {
    fn from(error: StorageError) -> Self {
        match error.is_missing() {
            true => Self { about: About::MissingObject, ..Self::new(Failure::Permanent, cause_chain(&error)) },
            false => Self::new(Failure::NotAttempted, cause_chain(&error)),
        }
    }
}

/// What the other side said, up to a limit.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Answer {
    /// For the audit: a status, or where the file lies.
    pub summary: String,
    pub status: Option<u16>,
    pub content_type: Option<String>,
    pub body: Bytes,
    pub is_truncated: bool,
}

impl Answer {
    pub fn summarised(summary: String) -> Self {
        Self { summary, ..Self::default() }
    }
}

pub struct Delivery<'a> {
    pub message_id: MessageId,
    pub interface: &'a Interface,
    /// `Idempotency-Key` and the `Gridpost-` headers; printable ASCII.
    pub headers: Vec<(&'static str, String)>,
    /// Deliveries with the same group must stay in order.
    pub order_group: String,
    /// One safe path, relative to the channel's folder or prefix.
    pub file_name: String,
    pub body: Bytes,
    pub content_type: String,
    pub timeout: Duration,
    /// Whether the outcome of an earlier attempt is unknown.
    pub may_have_arrived: bool,
}

#[async_trait(?Send)]
pub trait Courier {
    /// One attempt. `Ok` means that the receiver has it; a repeat must not leave a second file or object.
    async fn deliver(&self, delivery: &Delivery<'_>) -> Result<Answer, CallError>;
    /// Goes as far towards the receiver as it can without delivering anything, and says how far that was.
    async fn probe(&self, interface: &Interface) -> Result<String, CallError>;

    /// Calls a mapping function once, and returns its reply. No failure of this means that a receiver has anything.
    async fn invoke(
        &self,
        function: &MappingFunction,
        _event: Vec<u8>,
        _timeout: Duration,
    ) -> Result<Bytes, CallError> {
        Err(CallError::new(Failure::Permanent, format!("this courier cannot call {}", function.arn)))
    }
}
