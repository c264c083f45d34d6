//! Every state that a message can be in. Its `stage`, `state`, `problem`, `job`, `place` and `is_parked` follow from it.

use gridpost_domain::{Code, Pair, Problem, State};
use jiff::Timestamp;

use crate::error::{Result, StorageError};
use crate::job::Job;
use crate::message::{Decision, Division, Message, Place, Stage, Via};
use crate::work::{Park, Tally, Work};

#[derive(Debug, Clone, PartialEq)]
pub enum Phase {
    /// Due, running or failed. In a lane, it is the head.
    Active(Task, Work),
    /// Waits for the ordered messages that were listed before it.
    Fetched(Tally),
    /// Waits for the head of its lane: to be sent if it has a route, and else to be decided.
    Behind(Place, Option<Route>),
    /// Waits for its receiver to be unpaused or to recover.
    Parked(Option<Place>, Route, Park),
    /// A hub has taken it, and has until then for its verdict. It has left its lane.
    Awaiting(Timestamp, Tally),
    /// That time has passed. A late verdict still settles it.
    Unanswered(Timestamp, Problem, Tally),
    Done(Ending, Tally),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Task {
    Fetch,
    Decide(Option<Place>),
    CarryOut(Option<Place>, Decision),
    Split(Option<Place>, Division),
    Send(Option<Place>, Route),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Route {
    pub pair: Pair,
    pub via: Via,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Ending {
    Delivered,
    Branched,
    Split,
    Stored,
    Duplicate(Problem),
    Rejected(Problem),
    /// By the hub that we sent it to.
    Refused(Problem),
    /// With what it was stuck on.
    Cancelled(Option<Problem>),
}

impl Task {
    pub(crate) fn take_place(&mut self) -> Option<Place> {
        match self {
            Self::Fetch => None,
            Self::Decide(place) | Self::CarryOut(place, _) | Self::Split(place, _) | Self::Send(place, _) => {
                place.take()
            }
        }
    }
}

impl Message {
    /// Fails for a message whose fields are no phase's.
    pub fn phase(&self) -> Result<Phase> {
        let what = || format!("the ledger item {}", Self::key_of(self.id).partition);
        self.read_phase().ok_or_else(|| StorageError::unreadable(what(), "its fields contradict each other"))
    }

    fn read_phase(&self) -> Option<Phase> {
        let (place, problem, tally) = (self.place.clone(), self.problem.clone(), self.job.tally());
        let task = match &self.stage {
            Stage::Fetch => Task::Fetch,
            Stage::Process => Task::Decide(place),
            Stage::CarryOut(decision) => Task::CarryOut(place, decision.clone()),
            Stage::Split(division) => Task::Split(place, division.clone()),
            Stage::Deliver(via) => Task::Send(place, Route { pair: self.pair.clone()?, via: *via }),
            Stage::Await(until) if self.state == State::Awaiting => return Some(Phase::Awaiting(*until, tally)),
            Stage::Await(until) => return Some(Phase::Unanswered(*until, problem?, tally)),
            Stage::Done => return Some(Phase::Done(self.read_ending()?, tally)),
        };
        Some(match (task, self.state) {
            (Task::Send(place, route), _) if self.is_parked => {
                Phase::Parked(place, route, Park { tally, problem: problem?, not_before: self.job.due? })
            }
            (Task::Fetch, State::Holding) => Phase::Fetched(tally),
            (Task::Decide(place), State::Holding) => Phase::Behind(place?, None),
            (Task::Send(place, route), State::Holding) => Phase::Behind(place?, Some(route)),
            (task, state) => Phase::Active(task, self.job.work(state, problem)?),
        })
    }

    fn read_ending(&self) -> Option<Ending> {
        match self.state {
            State::Delivered => Some(Ending::Delivered),
            State::Branched => Some(Ending::Branched),
            State::Split => Some(Ending::Split),
            State::Stored => Some(self.problem.clone().map_or(Ending::Stored, Ending::Duplicate)),
            State::Rejected => self.problem.clone().map(Ending::Rejected),
            State::Refused => self.problem.clone().map(Ending::Refused),
            State::Cancelled => Some(Ending::Cancelled(self.problem.clone())),
            State::Queued | State::Holding | State::Waiting | State::Awaiting | State::Failed => None,
        }
    }

    /// The only writer of those fields.
    pub(crate) fn enter(&mut self, phase: Phase) {
        self.is_parked = matches!(phase, Phase::Parked(..));
        let held = |tally| (Job::idle(tally), State::Holding, None);
        let stage_with_no_task = match phase {
            Phase::Awaiting(until, _) | Phase::Unanswered(until, ..) => Stage::Await(until),
            _ => Stage::Done,
        };
        let (task, stored) = match phase {
            Phase::Active(task, work) => (Some(task), Job::of(work)),
            Phase::Fetched(tally) => (Some(Task::Fetch), held(tally)),
            Phase::Behind(place, None) => (Some(Task::Decide(Some(place))), held(Tally::default())),
            Phase::Behind(place, Some(route)) => (Some(Task::Send(Some(place), route)), held(Tally::default())),
            Phase::Parked(place, route, Park { tally, problem, not_before }) => {
                let state = if problem.code == Code::ReceiverPaused { State::Holding } else { State::Waiting };
                (
                    Some(Task::Send(place, route)),
                    (Job { due: Some(not_before), ..Job::idle(tally) }, state, Some(problem)),
                )
            }
            Phase::Awaiting(_, tally) => (None, (Job::idle(tally), State::Awaiting, None)),
            Phase::Unanswered(_, problem, tally) => (None, (Job::idle(tally), State::Failed, Some(problem))),
            Phase::Done(ending, tally) => {
                let (state, problem) = match ending {
                    Ending::Delivered => (State::Delivered, None),
                    Ending::Branched => (State::Branched, None),
                    Ending::Split => (State::Split, None),
                    Ending::Stored => (State::Stored, None),
                    Ending::Duplicate(problem) => (State::Stored, Some(problem)),
                    Ending::Rejected(problem) => (State::Rejected, Some(problem)),
                    Ending::Refused(problem) => (State::Refused, Some(problem)),
                    Ending::Cancelled(problem) => (State::Cancelled, problem),
                };
                (None, (Job::idle(tally), state, problem))
            }
        };
        (self.job, self.state, self.problem) = stored;
        (self.stage, self.place) = match task {
            Some(Task::Fetch) => (Stage::Fetch, None),
            Some(Task::Decide(place)) => (Stage::Process, place),
            Some(Task::CarryOut(place, decision)) => (Stage::CarryOut(decision), place),
            Some(Task::Split(place, division)) => (Stage::Split(division), place),
            Some(Task::Send(place, Route { pair, via })) => {
                self.pair = Some(pair);
                (Stage::Deliver(via), place)
            }
            None => (stage_with_no_task, None),
        };
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::testing::*;

    #[test]
    fn every_message_that_release_1_wrote_has_a_phase_that_gives_it_back_whole() {
        let mut kinds = BTreeSet::new();
        for line in include_str!("../../../tests/fixtures/format-1/shapes.jsonl").lines() {
            let (partition, body): (String, serde_json::Value) = serde_json::from_str(line).unwrap();
            if Message::is_key(&partition) {
                let mut message: Message = serde_json::from_value(body.clone()).unwrap();
                let phase = message.phase().unwrap();
                kinds.insert(format!("{phase:?}").split('(').next().unwrap().to_owned());
                message.enter(phase);
                assert_eq!(serde_json::to_value(message).unwrap(), body);
            }
        }
        assert_eq!(Vec::from_iter(kinds), ["Active", "Behind", "Done", "Fetched", "Parked"]);
    }

    #[test]
    fn fields_that_contradict_each_other_are_no_phase() {
        let new = new_message("m", EO);
        for message in [
            Message { state: State::Holding, ..new.clone() },
            Message { state: State::Failed, ..new.clone() },
            Message { stage: Stage::Done, ..new.clone() },
            Message { stage: Stage::Deliver(Via::Process), ..new },
        ] {
            assert!(message.phase().is_err(), "{message:?}");
        }
    }
}
