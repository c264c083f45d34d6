//! The stored fields that together say what a message's [`Phase`] is.

use gridpost_domain::{Code, MessageId, Pair, Problem, State};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::job::Job;
use crate::phase::{Ending, Finish, FollowUp, Outbound, Phase, Place, Routing, Splitting, Task, Via, Wait};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stage {
    Fetch,
    Process,
    CarryOut(Routing),
    Split(Splitting),
    Deliver(Via),
    /// With the attempts that its delivery took.
    FollowUp(u32),
    Await(Timestamp),
    Done,
}

pub(super) struct PhaseFields {
    pub stage: Stage,
    pub state: State,
    pub problem: Option<Problem>,
    pub job: Job,
    pub place: Option<Place>,
    pub pair: Option<Pair>,
    pub is_parked: bool,
    pub duplicate_of: Option<MessageId>,
    pub is_unheard: bool,
}

pub(super) fn stage_of(phase: &Phase) -> Stage {
    match phase {
        Phase::Active(Task::Fetch, _) | Phase::Fetched(_) => Stage::Fetch,
        Phase::Active(Task::Decide(_), _) | Phase::Behind(_, None) => Stage::Process,
        Phase::Active(Task::CarryOut(_, routing), _) => Stage::CarryOut(routing.clone()),
        Phase::Active(Task::Split(_, splitting), _) => Stage::Split(splitting.clone()),
        Phase::Active(Task::Send(_, outbound), _)
        | Phase::Behind(_, Some(outbound))
        | Phase::Parked(_, outbound, _) => Stage::Deliver(outbound.via),
        Phase::Active(Task::FollowUp(_, follow_up), _) => Stage::FollowUp(follow_up.attempts),
        Phase::Awaiting(wait) | Phase::Unanswered(wait, _) => Stage::Await(wait.until),
        Phase::Done(_) => Stage::Done,
    }
}

pub(super) fn job_of(phase: &Phase) -> Job {
    match phase {
        Phase::Active(_, work) => Job::active(work),
        Phase::Parked(_, _, park) => Job::parked(park),
        Phase::Fetched(_) | Phase::Behind(..) | Phase::Awaiting(_) | Phase::Unanswered(..) | Phase::Done(_) => {
            Job::idle(phase.tally())
        }
    }
}

impl PhaseFields {
    /// `None` if they contradict each other.
    pub fn into_phase(self) -> Option<Phase> {
        let tally = self.job.tally();
        let task = match self.stage {
            Stage::Fetch => Task::Fetch,
            Stage::Process => Task::Decide(self.place),
            Stage::CarryOut(routing) => Task::CarryOut(self.place, routing),
            Stage::Split(splitting) => Task::Split(self.place, splitting),
            Stage::Deliver(via) => Task::Send(self.place, Outbound { pair: self.pair?, via }),
            Stage::FollowUp(attempts) => Task::FollowUp(self.place, FollowUp { pair: self.pair?, attempts }),
            Stage::Await(until) => {
                let wait = Wait { pair: self.pair?, until, tally };
                return match self.state {
                    State::Awaiting => Some(Phase::Awaiting(wait)),
                    _ => Some(Phase::Unanswered(wait, self.problem?)),
                };
            }
            Stage::Done => return Some(Phase::Done(Finish { ending: self.ending()?, pair: self.pair, tally })),
        };
        Some(match (task, self.state) {
            (Task::Send(place, outbound), _) if self.is_parked => {
                Phase::Parked(place, outbound, self.job.to_park(self.problem)?)
            }
            (Task::Fetch, State::Holding) => Phase::Fetched(tally),
            (Task::Decide(place), State::Holding) => Phase::Behind(place?, None),
            (Task::Send(place, outbound), State::Holding) => Phase::Behind(place?, Some(outbound)),
            (task, state) => Phase::Active(task, self.job.to_work(state, self.problem)?),
        })
    }

    fn ending(&self) -> Option<Ending> {
        let problem = self.problem.clone();
        Some(match (self.state, self.duplicate_of) {
            (State::Delivered, _) => Ending::Delivered,
            (State::Branched, _) => Ending::Branched,
            (State::Split, _) => Ending::Split,
            (State::Unpacked, _) => Ending::Unpacked,
            (State::Stored, None) => {
                problem.filter(|it| it.code == Code::Superseded).map_or(Ending::Stored, Ending::Superseded)
            }
            (State::Stored, Some(of)) => Ending::Duplicate { of, problem: problem? },
            (State::Rejected, _) => Ending::Rejected { problem: problem?, is_unheard: self.is_unheard },
            (State::Refused, _) => Ending::Refused(problem?),
            (State::Cancelled, _) => Ending::Cancelled(problem),
            (State::Queued | State::Holding | State::Waiting | State::Awaiting | State::Failed, _) => return None,
        })
    }
}
