//! One mechanism for fetching, processing, delivering and acknowledging: claim, attempt, then retry or give up.

use std::time::Duration;

use gridpost_domain::{Code, Problem, RetryPolicy};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::{Happened, Step};

/// A queue message waits this long by staying invisible. Longer waits are left to `sweep`.
pub(crate) const LONGEST_SHORT_WAIT: Duration = Duration::from_secs(15 * 60);
/// How long a ring gets to do its work before `sweep` rings again.
const GRACE: Duration = Duration::from_secs(30);
const LONGEST_SWEEP_WAIT: Duration = Duration::from_secs(15 * 60);
/// A message that has ended this many workers in a row is taken to be the cause.
const MAX_CRASHES: u32 = 5;

pub type Token = u64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub token: Token,
    pub until: Timestamp,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Work {
    pub tally: Tally,
    pub status: Status,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Status {
    Due(Turn),
    /// The lease may have ended. Then the next claim counts a crash.
    Running {
        turn: Turn,
        lease: Lease,
        crashes: u32,
    },
    /// Left to an operator.
    Failed(Problem),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Turn {
    pub at: Timestamp,
    pub reason: Reason,
    /// When `sweep` rings if nothing has happened by then.
    pub sweep_at: Timestamp,
    pub sweeps: u32,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Reason {
    Fresh,
    Setback(Problem),
    /// It was woken before the time that its peer asked for.
    Resting,
}

/// Work whose peer is paused or down. It costs nothing until someone wakes it.
#[derive(Debug, Clone, PartialEq)]
pub struct Park {
    pub tally: Tally,
    pub problem: Problem,
    pub not_before: Timestamp,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Tally {
    /// Every real attempt.
    pub attempts: u32,
    /// The attempts that are known not to have arrived.
    pub refusals: u32,
    /// The attempts that count against the allowance: not probes, and none from before an operator's `retry`.
    pub spent: u32,
    /// Sets the length of the next wait.
    pub failures: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    Taken,
    /// The last allowed attempt never reported back.
    Exhausted,
    Poisonous,
}

impl Tally {
    /// Takes back the count of a claim that never came to a call.
    pub(crate) fn refund(&mut self, was_probe: bool) {
        self.attempts = self.attempts.saturating_sub(1);
        self.spent = self.spent.saturating_sub(u32::from(!was_probe));
    }

    /// An operator's `retry` gives the full allowance again.
    pub(crate) fn renewed(self) -> Self {
        Self { spent: 0, failures: 0, ..self }
    }
}

impl Work {
    pub(crate) fn due(tally: Tally, now: Timestamp) -> Self {
        Self::due_at(tally, now, now, Reason::Fresh)
    }

    pub(crate) fn due_at(tally: Tally, now: Timestamp, at: Timestamp, reason: Reason) -> Self {
        let is_rung = until(now, at) <= LONGEST_SHORT_WAIT;
        let sweep_at = if is_rung { at + GRACE } else { at };
        Self { tally, status: Status::Due(Turn { at, reason, sweep_at, sweeps: 0 }) }
    }

    /// For work that is ready. It is then running, or has failed. An `allowance` of `None` makes it a free probe.
    pub(crate) fn claim(&mut self, lease: Lease, allowance: Option<u32>, step: Step) -> Claim {
        let (turn, crashes) = match &self.status {
            Status::Due(turn) => (turn, 0),
            Status::Running { turn, crashes, .. } => (turn, crashes + 1),
            Status::Failed(_) => return Claim::Exhausted,
        };
        if crashes >= MAX_CRASHES {
            let detail = "the function died each time that it worked on this message; its log says why";
            self.status = Status::Failed(Problem::new(Code::WorkerCrashed, detail));
            return Claim::Poisonous;
        }
        if allowance.is_some_and(|allowance| self.tally.spent >= allowance) {
            let detail = "no attempt is left, and the outcome of the last one may be unknown";
            self.status = Status::Failed(Problem::new(step.failure_code(), detail));
            return Claim::Exhausted;
        }
        self.tally.attempts += 1;
        self.tally.spent += u32::from(allowance.is_some());
        self.status = Status::Running { turn: Turn { sweep_at: lease.until, ..turn.clone() }, lease, crashes };
        Claim::Taken
    }

    /// After a failed attempt: waits for the next one, or fails if that was the last. Returns the attempt's event.
    pub(crate) fn retry_or_give_up(
        &mut self,
        (now, random): (Timestamp, u64),
        step: Step,
        problem: &Problem,
        policy: &RetryPolicy,
        retry_after: Option<Duration>,
    ) -> Happened {
        if self.tally.spent >= policy.max_attempts {
            self.status = Status::Failed(problem.clone());
            return Happened::attempt_failed(step, self.tally.attempts, problem, None);
        }
        self.tally.failures += 1;
        let at = now + policy.delay(self.tally.failures, retry_after, random);
        *self = Self::due_at(self.tally, now, at, Reason::Setback(problem.clone()));
        Happened::attempt_failed(step, self.tally.attempts, problem, Some(at))
    }

    /// Ends the lease, if there is one, so that its holder can write nothing more.
    pub(crate) fn release(&mut self, now: Timestamp) {
        if let Status::Running { turn, .. } = &self.status {
            *self = Self::due_at(self.tally, now, now, turn.reason.clone());
        }
    }

    /// Whether `sweep` should ring now. If so, it waits twice as long before the next time.
    pub(crate) fn take_sweep(&mut self, now: Timestamp) -> bool {
        let (Status::Due(turn) | Status::Running { turn, .. }) = &mut self.status else { return false };
        if turn.sweep_at > now {
            return false;
        }
        turn.sweep_at = now + (GRACE * (2 << turn.sweeps.min(8))).min(LONGEST_SWEEP_WAIT);
        turn.sweeps += 1;
        true
    }
}

/// Zero if `later` has passed.
pub fn until(now: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(now).try_into().unwrap_or_default()
}
