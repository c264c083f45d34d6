//! The stored form of [`Work`], and of what is left of it while there is nothing to attempt.

use gridpost_domain::{Problem, State};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::item::is_default;
use crate::work::{DueTime, Lease, Park, Reason, Status, Tally, Work};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Job {
    /// `None` while there is nothing to attempt: held, failed or finished.
    due: Option<Timestamp>,
    lease: Option<Lease>,
    sweep_at: Option<Timestamp>,
    attempts: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    refusals: u32,
    spent: u32,
    failures: u32,
    crashes: u32,
    sweeps: u32,
}

impl Job {
    pub fn idle(tally: Tally) -> Self {
        let Tally { attempts, refusals, spent, failures } = tally;
        Self { attempts, refusals, spent, failures, ..Self::default() }
    }

    pub fn parked(park: &Park) -> Self {
        Self { due: Some(park.not_before), ..Self::idle(park.tally) }
    }

    pub fn active(work: &Work) -> Self {
        let idle = Self::idle(work.tally);
        let waiting =
            |due: &DueTime| Self { due: Some(due.at), sweep_at: Some(due.sweep_at), sweeps: due.sweeps, ..idle };
        match &work.status {
            Status::Due(due) => waiting(due),
            Status::Running { due, lease, crashes } => Self { lease: Some(*lease), crashes: *crashes, ..waiting(due) },
            Status::Failed(_) => idle,
        }
    }

    pub fn tally(&self) -> Tally {
        Tally { attempts: self.attempts, refusals: self.refusals, spent: self.spent, failures: self.failures }
    }

    pub fn to_park(&self, problem: Option<Problem>) -> Option<Park> {
        Some(Park { tally: self.tally(), problem: problem?, not_before: self.due? })
    }

    /// `state` and `problem` are stored beside it.
    pub fn to_work(&self, state: State, problem: Option<Problem>) -> Option<Work> {
        let Some(at) = self.due else {
            return Some(Work { tally: self.tally(), status: Status::Failed(problem?) });
        };
        let reason = match problem {
            Some(problem) => Reason::FailedAttempt(problem),
            None if state == State::Waiting => Reason::Resting,
            None => Reason::Fresh,
        };
        let due = DueTime { at, reason, sweep_at: self.sweep_at?, sweeps: self.sweeps };
        let status = match self.lease {
            Some(lease) => Status::Running { due, lease, crashes: self.crashes },
            None => Status::Due(due),
        };
        Some(Work { tally: self.tally(), status })
    }
}
