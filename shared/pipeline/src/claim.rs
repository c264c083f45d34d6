//! Taking a message's job, and giving it back after a failure.

use std::time::Duration;

use gridpost_domain::{Code, Problem, RetryPolicy};

use crate::ledger::{Claim, Happened, Lease, Message, Step, Token, Transaction};
use crate::{Invocation, Result};

/// A message that this invocation holds the lease on.
pub(crate) struct Claimed {
    pub message: Message,
    pub token: Token,
    /// Made while its receiver counts as down, and so free.
    pub is_probe: bool,
}

impl Invocation<'_> {
    pub(crate) fn new_lease(&self) -> Lease {
        Lease { token: self.store.clock.random(), until: self.lease_end() }
    }
}

impl Step {
    pub(crate) fn failure_code(self) -> Code {
        match self {
            Self::Fetch => Code::FetchFailed,
            Self::Process => Code::StorageUnavailable,
            Self::Deliver => Code::DeliveryFailed,
            Self::Acknowledge => Code::AckFailed,
        }
    }
}

/// Why a claim that was not taken ends the job.
pub(crate) fn refusal(claim: Claim, step: Step) -> Option<Problem> {
    match claim {
        Claim::Taken => None,
        Claim::Exhausted => Some(Problem::new(
            step.failure_code(),
            "no attempt is left, and the outcome of the last one may be unknown",
        )),
        Claim::Poisonous => Some(Problem::new(
            Code::WorkerCrashed,
            "the function died each time that it worked on this message; its log says why",
        )),
    }
}

impl Transaction<'_> {
    /// Claims a message that is ready, or fails it if it has had its chances. Either way it is saved.
    pub(crate) async fn claim(
        &mut self,
        mut message: Message,
        lease: Lease,
        allowance: Option<u32>,
    ) -> Result<Option<Claimed>> {
        if message.job.lease.is_some() {
            let problem = Problem::new(Code::WorkerCrashed, "the worker stopped before it recorded an outcome");
            message.note(self.now, Happened::attempt_failed(message.step(), message.job.attempts, &problem, None));
        }
        if let Some(problem) = refusal(message.job.claim(lease, allowance), message.step()) {
            self.fail(&mut message, problem).await?;
            self.save(message);
            return Ok(None);
        }
        self.save(message.clone());
        Ok(Some(Claimed { message, token: lease.token, is_probe: allowance.is_none() }))
    }

    /// After a failed attempt: waits for the next one, or fails the message if that was the last.
    pub(crate) async fn retry_later(
        &mut self,
        message: &mut Message,
        problem: Problem,
        policy: &RetryPolicy,
        retry_after: Option<Duration>,
    ) -> Result<()> {
        if message.job.spent >= policy.max_attempts {
            message.note(self.now, Happened::attempt_failed(message.step(), message.job.attempts, &problem, None));
            return self.fail(message, problem).await;
        }
        message.job.failures += 1;
        let delay = policy.delay(message.job.failures, retry_after, self.random);
        self.wait(message, problem, self.now + delay);
        Ok(())
    }
}
