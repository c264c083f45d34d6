//! One mechanism for fetching, processing, delivering and acknowledging: claim, attempt, then retry or give up.

use std::time::Duration;

use gridpost_domain::{Code, Problem, RetryPolicy, State};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::{Happened, Step};
use crate::transaction::Transaction;

/// A queue message waits this long by staying invisible. Longer waits are left to `sweep`.
pub const LONGEST_SHORT_WAIT: Duration = Duration::from_secs(15 * 60);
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
    Due(DueTime),
    /// The lease may have ended. Then the next claim counts a crash.
    Running {
        due: DueTime,
        lease: Lease,
        crashes: u32,
    },
    /// Left to an operator.
    Failed(Problem),
}

#[derive(Debug, Clone, PartialEq)]
pub struct DueTime {
    pub at: Timestamp,
    pub reason: Reason,
    /// When `sweep` rings if nothing has happened by then.
    pub sweep_at: Timestamp,
    pub sweeps: u32,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Reason {
    Fresh,
    FailedAttempt(Problem),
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
pub enum Readiness {
    /// It has failed.
    Never,
    NotBefore(Timestamp),
    Ready,
}

/// What an attempt counts against.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Allowance {
    Attempts(u32),
    /// It is made while its peer counts as down, and so is free.
    Probe,
}

impl Tally {
    /// During an attempt.
    pub fn may_have_arrived_before(self) -> bool {
        self.attempts > self.refusals + 1
    }

    /// Takes back the count of a claim that never came to a call.
    pub(crate) fn refund(&mut self, allowance: Allowance) {
        self.attempts = self.attempts.saturating_sub(1);
        if allowance != Allowance::Probe {
            self.spent = self.spent.saturating_sub(1);
        }
    }

    /// An operator's `retry` gives the full allowance again.
    pub(crate) fn renewed(self) -> Self {
        Self { spent: 0, failures: 0, ..self }
    }
}

impl Work {
    pub fn state(&self) -> State {
        match self.due_time().map(|due| &due.reason) {
            Some(Reason::Fresh) => State::Queued,
            Some(Reason::FailedAttempt(_) | Reason::Resting) => State::Waiting,
            None => State::Failed,
        }
    }

    pub fn problem(&self) -> Option<&Problem> {
        match &self.status {
            Status::Failed(problem) => Some(problem),
            Status::Due(due) | Status::Running { due, .. } => match &due.reason {
                Reason::FailedAttempt(problem) => Some(problem),
                Reason::Fresh | Reason::Resting => None,
            },
        }
    }

    fn due_time(&self) -> Option<&DueTime> {
        match &self.status {
            Status::Due(due) | Status::Running { due, .. } => Some(due),
            Status::Failed(_) => None,
        }
    }

    /// `None` if it has failed.
    pub fn next_attempt_at(&self) -> Option<Timestamp> {
        Some(self.due_time()?.at)
    }

    pub(crate) fn sweep_at(&self) -> Option<Timestamp> {
        Some(self.due_time()?.sweep_at)
    }

    /// That of the last claim, which may have ended.
    pub fn lease(&self) -> Option<Lease> {
        match self.status {
            Status::Running { lease, .. } => Some(lease),
            Status::Due(_) | Status::Failed(_) => None,
        }
    }

    pub(crate) fn is_held_by(&self, token: Token) -> bool {
        self.lease().is_some_and(|lease| lease.token == token)
    }

    pub fn is_running(&self, now: Timestamp) -> bool {
        self.lease().is_some_and(|lease| lease.until > now)
    }

    pub fn readiness(&self, now: Timestamp) -> Readiness {
        let Some(due) = self.next_attempt_at() else { return Readiness::Never };
        let earliest = self.lease().map_or(due, |lease| lease.until.max(due));
        if earliest <= now { Readiness::Ready } else { Readiness::NotBefore(earliest) }
    }

    /// With `is_early`, work that only waits for its time counts too.
    pub fn is_due(&self, now: Timestamp, is_early: bool) -> bool {
        match self.readiness(now) {
            Readiness::Never => false,
            Readiness::NotBefore(_) => is_early && !self.is_running(now),
            Readiness::Ready => true,
        }
    }

    /// Whether no worker has claimed it, and `sweep` has not had to ring for it.
    pub fn is_untried(&self) -> bool {
        self.tally.attempts == 0 && self.due_time().is_none_or(|due| due.sweeps == 0)
    }

    pub(crate) fn has_had_trouble(&self) -> bool {
        self.problem().is_some() || matches!(self.status, Status::Running { crashes: 1.., .. })
    }
}

/// Its changes.
impl Work {
    pub(crate) fn due(tally: Tally, now: Timestamp) -> Self {
        Self::due_at(tally, now, now, Reason::Fresh)
    }

    pub(crate) fn due_at(tally: Tally, now: Timestamp, at: Timestamp, reason: Reason) -> Self {
        let is_rung = until(now, at) <= LONGEST_SHORT_WAIT;
        let sweep_at = if is_rung { at + GRACE } else { at };
        Self { tally, status: Status::Due(DueTime { at, reason, sweep_at, sweeps: 0 }) }
    }

    /// For work that is ready. It is then running, or has failed.
    pub(crate) fn claim(&mut self, lease: Lease, allowance: Allowance, step: Step) {
        let (due, crashes) = match &self.status {
            Status::Due(due) => (due, 0),
            Status::Running { due, crashes, .. } => (due, crashes + 1),
            Status::Failed(_) => return,
        };
        if crashes >= MAX_CRASHES {
            let detail = "the function died each time that it worked on this message; its log says why";
            self.status = Status::Failed(Problem::new(Code::WorkerCrashed, detail));
            return;
        }
        if let Allowance::Attempts(most) = allowance {
            if self.tally.spent >= most {
                let detail = "no attempt is left, and the outcome of the last one may be unknown";
                self.status = Status::Failed(Problem::new(step.failure_code(), detail));
                return;
            }
            self.tally.spent += 1;
        }
        self.tally.attempts += 1;
        self.status = Status::Running { due: DueTime { sweep_at: lease.until, ..due.clone() }, lease, crashes };
    }

    pub(crate) fn failed(tally: Tally, problem: Problem) -> Self {
        Self { tally, status: Status::Failed(problem) }
    }

    /// After a failed attempt: waits for the next one, or fails if that was the last. Returns the attempt's event.
    pub(crate) fn retry_or_give_up(
        &mut self,
        transaction: &Transaction,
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
        let at = transaction.now + policy.delay(self.tally.failures, retry_after, transaction.random);
        *self = Self::due_at(self.tally, transaction.now, at, Reason::FailedAttempt(problem.clone()));
        Happened::attempt_failed(step, self.tally.attempts, problem, Some(at))
    }

    /// Ends the lease, if there is one, so that its holder can write nothing more.
    pub(crate) fn release(&mut self, now: Timestamp) {
        if let Status::Running { due, .. } = &self.status {
            *self = Self::due_at(self.tally, now, now, due.reason.clone());
        }
    }

    /// Whether `sweep` should ring now. If so, it waits twice as long before the next time.
    pub(crate) fn take_sweep(&mut self, now: Timestamp) -> bool {
        let (Status::Due(due) | Status::Running { due, .. }) = &mut self.status else { return false };
        if due.sweep_at > now {
            return false;
        }
        due.sweep_at = now + (GRACE * (2 << due.sweeps.min(8))).min(LONGEST_SWEEP_WAIT);
        due.sweeps += 1;
        true
    }
}

/// Zero if `later` has passed.
pub fn until(now: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(now).try_into().unwrap_or_default()
}
