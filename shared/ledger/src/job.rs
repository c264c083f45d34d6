//! The stored form of [`Work`].

use std::time::Duration;

use gridpost_domain::{Problem, State};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::Step;
use crate::item::is_default;
use crate::work::{Claim, LONGEST_SHORT_WAIT, Lease, Reason, Status, Tally, Token, Turn, Work};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    /// `None` while there is nothing to attempt: held, failed or finished.
    pub due: Option<Timestamp>,
    pub lease: Option<Lease>,
    pub sweep_at: Option<Timestamp>,
    pub attempts: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub refusals: u32,
    pub spent: u32,
    pub failures: u32,
    pub crashes: u32,
    pub sweeps: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Readiness {
    Idle,
    NotBefore(Timestamp),
    Ready,
}

impl Job {
    pub const LONGEST_SHORT_WAIT: Duration = LONGEST_SHORT_WAIT;

    pub fn readiness(&self, now: Timestamp) -> Readiness {
        let Some(due) = self.due else { return Readiness::Idle };
        let earliest = self.lease.map_or(due, |lease| lease.until.max(due));
        if earliest <= now { Readiness::Ready } else { Readiness::NotBefore(earliest) }
    }

    /// With `is_early`, work that only waits for its time counts too.
    pub fn is_due(&self, now: Timestamp, is_early: bool) -> bool {
        self.readiness(now) == Readiness::Ready || is_early && self.due.is_some() && !self.is_running(now)
    }

    pub fn is_held_by(&self, token: Token) -> bool {
        self.lease.is_some_and(|lease| lease.token == token)
    }

    pub fn is_running(&self, now: Timestamp) -> bool {
        self.lease.is_some_and(|lease| lease.until > now)
    }

    /// During an attempt.
    pub fn may_have_arrived_before(&self) -> bool {
        self.attempts > self.refusals + 1
    }

    pub(crate) fn tally(&self) -> Tally {
        Tally { attempts: self.attempts, refusals: self.refusals, spent: self.spent, failures: self.failures }
    }

    pub(crate) fn idle(Tally { attempts, refusals, spent, failures }: Tally) -> Self {
        Self { attempts, refusals, spent, failures, ..Self::default() }
    }

    /// The inverse of [`Job::of`], or `None` if that gives no such job.
    pub(crate) fn work(&self, state: State, problem: Option<Problem>) -> Option<Work> {
        let Some(at) = self.due else { return Some(Work { tally: self.tally(), status: Status::Failed(problem?) }) };
        let unexplained = if state == State::Waiting { Reason::Resting } else { Reason::Fresh };
        let reason = problem.map_or(unexplained, Reason::Setback);
        let turn = Turn { at, reason, sweep_at: self.sweep_at?, sweeps: self.sweeps };
        let status = match self.lease {
            Some(lease) => Status::Running { turn, lease, crashes: self.crashes },
            None => Status::Due(turn),
        };
        Some(Work { tally: self.tally(), status })
    }

    /// With the state and the problem that are stored beside it.
    pub(crate) fn of(work: Work) -> (Self, State, Option<Problem>) {
        let (Turn { at, reason, sweep_at, sweeps }, lease, crashes) = match work.status {
            Status::Due(turn) => (turn, None, 0),
            Status::Running { turn, lease, crashes } => (turn, Some(lease), crashes),
            Status::Failed(problem) => return (Self::idle(work.tally), State::Failed, Some(problem)),
        };
        let job = Self { due: Some(at), lease, sweep_at: Some(sweep_at), crashes, sweeps, ..Self::idle(work.tally) };
        match reason {
            Reason::Fresh => (job, State::Queued, None),
            Reason::Setback(problem) => (job, State::Waiting, Some(problem)),
            Reason::Resting => (job, State::Waiting, None),
        }
    }
}

/// The changes of [`Work`], for programs that hold only its stored form.
impl Job {
    fn change<T>(&mut self, change: impl FnOnce(&mut Work) -> T) -> Option<T> {
        let mut work = self.work(State::Queued, None)?;
        let outcome = change(&mut work);
        *self = Self::of(work).0;
        Some(outcome)
    }

    pub fn claim(&mut self, lease: Lease, allowance: Option<u32>) -> Claim {
        self.change(|work| work.claim(lease, allowance, Step::Process)).unwrap_or(Claim::Exhausted)
    }

    pub fn refund(&mut self, was_probe: bool) {
        self.change(|work| work.tally.refund(was_probe));
    }

    pub fn take_sweep(&mut self, now: Timestamp) -> bool {
        self.change(|work| work.take_sweep(now)).unwrap_or(false)
    }

    pub fn schedule(&mut self, now: Timestamp, due: Timestamp) {
        *self = Self::of(Work::due_at(self.tally(), now, due, Reason::Fresh)).0;
    }

    pub fn stop(&mut self) {
        *self = Self::idle(self.tally());
    }

    pub fn renew(&mut self) {
        *self = Self::idle(self.tally().renewed());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_can_be_changed_by_itself() {
        let (now, mut job) = (Timestamp::UNIX_EPOCH, Job::default());
        let lease = Lease { token: 1, until: now + Duration::from_secs(60) };
        job.schedule(now, now);
        assert_eq!([(); 2].map(|()| job.claim(lease, Some(2))), [Claim::Taken; 2]);
        assert_eq!([now, lease.until].map(|at| job.take_sweep(at)), [false, true]);
        job.refund(false);
        assert_eq!((job.attempts, job.crashes, job.is_held_by(1)), (1, 1, true));
        job.stop();
        assert_eq!(job, Job { attempts: 1, spent: 1, ..Job::default() });
        job.renew();
        assert_eq!(job, Job { attempts: 1, ..Job::default() });
    }
}
