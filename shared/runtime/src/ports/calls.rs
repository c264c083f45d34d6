//! How a call to a hub, a receiver or a function ends.

use std::time::Duration;

use bytes::Bytes;
use gridpost_domain::{Code, Problem, cause_chain};
use gridpost_ledger::{FailedAttempt, FailureKind, StorageError};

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
    /// Its receiver's rate or hours leave no time for it.
    Limits,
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
    pub reply: Option<Box<Reply>>,
}

impl CallError {
    pub fn new(failure: Failure, detail: impl Into<String>) -> Self {
        Self { failure, about: About::Message, detail: detail.into(), retry_after: None, reply: None }
    }

    pub fn denial(detail: impl Into<String>) -> Self {
        Self { about: About::Access, ..Self::new(Failure::Permanent, detail) }
    }

    /// Gives up on a call after this time.
    pub async fn within<T>(timeout: Duration, call: impl Future<Output = Result<T, Self>>) -> Result<T, Self> {
        let timed_out = |_| Self::new(Failure::UnknownOutcome, format!("no answer within {timeout:?}"));
        tokio::time::timeout(timeout, call).await.map_err(timed_out)?
    }

    fn status(&self) -> Option<u16> {
        self.reply.as_ref()?.status
    }

    /// What it means to the ledger. `was_sent` says whether it came to a call.
    pub fn failed_attempt(&self, code: Code, was_sent: bool) -> FailedAttempt {
        let kind = match (self.failure, self.about) {
            (Failure::Permanent, About::Access) => FailureKind::Denial,
            (Failure::Permanent, _) => FailureKind::Refusal,
            (Failure::UnknownOutcome, _) if self.reply.is_none() => FailureKind::Silence,
            _ => FailureKind::Temporary,
        };
        // A gateway that gives up does not know what became of the call either.
        let may_have_arrived = self.failure == Failure::UnknownOutcome || matches!(self.status(), Some(502 | 504));
        FailedAttempt {
            problem: Problem::new(code, &self.detail),
            kind,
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
}

impl From<StorageError> for CallError {
    fn from(error: StorageError) -> Self {
        if error.is_missing() {
            Self { about: About::MissingObject, ..Self::new(Failure::Permanent, cause_chain(&error)) }
        } else {
            Self::new(Failure::NotAttempted, cause_chain(&error))
        }
    }
}

/// What the other side said, up to a limit.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Reply {
    /// For the audit: a status, or where the file lies.
    pub summary: String,
    pub status: Option<u16>,
    pub content_type: Option<String>,
    pub body: Bytes,
    pub is_truncated: bool,
}

impl Reply {
    pub fn summarised(summary: String) -> Self {
        Self { summary, ..Self::default() }
    }
}
