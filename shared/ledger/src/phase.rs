//! Every state that a message can be in. What users see as its `state` follows from it.

use gridpost_domain::{Code, ElementName, HubVerdict, MessageId, Pair, Problem, RejectReason, State, Target};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::{Happened, MAX_IDS_IN_AN_EVENT, Step};
use crate::item::is_default;
use crate::ring::Queue;
use crate::work::{Park, Tally, Work};

#[derive(Debug, Clone, PartialEq)]
pub enum Phase {
    /// Due, running or failed. In a lane, it is the head.
    Active(Task, Work),
    /// Waits for the ordered messages that were listed before it.
    Fetched(Tally),
    /// Waits for the head of its lane: to be sent if it is outbound, and else to be decided.
    Behind(Place, Option<Outbound>),
    /// Waits for its receiver to be unpaused, to open or to recover. A collected file also waits so until it is due.
    Parked(Option<Place>, Outbound, Park),
    /// A hub has taken it, and still has time for its answer. It has left its lane.
    Awaiting(Wait),
    /// That time has passed. A late answer still settles it.
    Unanswered(Wait, Problem),
    Done(Finish),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Task {
    /// It is in its connection's fetch list.
    Fetch,
    Decide(Option<Place>),
    CarryOut(Option<Place>, Routing),
    Split(Option<Place>, Splitting),
    Send(Option<Place>, Outbound),
    /// It is delivered, and may have landed on newer values. It keeps its place until those are on their way again.
    FollowUp(Option<Place>, FollowUp),
}

#[derive(Debug, Clone, PartialEq)]
pub struct FollowUp {
    pub pair: Pair,
    /// Those that its delivery took.
    pub attempts: u32,
}

/// A message's place in a lane.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub lane: String,
    pub sequence: u64,
    /// Orders the parts that have taken over one place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub within: String,
}

/// The decision to accept. A repeat after a crash carries it out, whatever the configuration says by then.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Routing {
    pub config_version: u64,
    pub root: ElementName,
    pub targets: Vec<Target>,
    /// How many branches exist. They may have expired since, and must not be made again.
    pub branches_made: usize,
    /// How many of its points are in the index, where that has taken more than one attempt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub points_entered: usize,
}

/// The decision to split, which is also made once.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Splitting {
    pub config_version: u64,
    pub root: ElementName,
    /// Where the bucket has what goes into each part.
    pub plan_key: String,
    pub parts: usize,
    /// As `branches_made`.
    pub parts_made: usize,
    /// Set if any part is rejected.
    pub rejection: Option<Problem>,
}

/// Where a message is being sent, and by which function.
#[derive(Debug, Clone, PartialEq)]
pub struct Outbound {
    pub pair: Pair,
    pub via: Via,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Via {
    ReceiverQueue,
    Process,
    ProcessThenReceiverQueue,
    /// `ack`, which can read the keys for hubs.
    Hub,
}

/// The wait for a hub's answer.
#[derive(Debug, Clone, PartialEq)]
pub struct Wait {
    pub pair: Pair,
    pub until: Timestamp,
    pub tally: Tally,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Finish {
    pub ending: Ending,
    /// Where it went, or was about to go.
    pub pair: Option<Pair>,
    pub tally: Tally,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Ending {
    Delivered,
    Branched,
    Split,
    Unpacked,
    Stored,
    Duplicate {
        of: MessageId,
        problem: Problem,
    },
    /// Its receivers have newer values for all that it holds.
    Superseded(Problem),
    Rejected {
        problem: Problem,
        /// Its sender is not told, and no operator has replayed or dismissed it yet.
        is_unheard: bool,
    },
    /// By the hub that we sent it to.
    Refused(Problem),
    /// With what it was stuck on.
    Cancelled(Option<Problem>),
}

impl Phase {
    pub fn state(&self) -> State {
        match self {
            Self::Active(_, work) => work.state(),
            Self::Fetched(_) | Self::Behind(..) => State::Holding,
            Self::Parked(_, _, park) if park.problem.code.is_a_hold() => State::Holding,
            Self::Parked(..) => State::Waiting,
            Self::Awaiting(_) => State::Awaiting,
            Self::Unanswered(..) => State::Failed,
            Self::Done(finish) => finish.ending.state(),
        }
    }

    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Active(_, work) => work.problem(),
            Self::Fetched(_) | Self::Behind(..) | Self::Awaiting(_) => None,
            Self::Parked(_, _, park) => Some(&park.problem),
            Self::Unanswered(_, problem) => Some(problem),
            Self::Done(finish) => finish.ending.problem(),
        }
    }

    pub fn step(&self) -> Step {
        match self {
            Self::Active(Task::Fetch, _) | Self::Fetched(_) => Step::Fetch,
            Self::Active(Task::Decide(_) | Task::CarryOut(..) | Task::Split(..) | Task::FollowUp(..), _)
            | Self::Behind(_, None) => Step::Process,
            Self::Active(Task::Send(..), _) | Self::Behind(_, Some(_)) | Self::Parked(..) => Step::Deliver,
            Self::Awaiting(_) | Self::Unanswered(..) | Self::Done(_) => Step::Deliver,
        }
    }

    pub fn tally(&self) -> Tally {
        match self {
            Self::Active(_, work) => work.tally,
            Self::Fetched(tally) => *tally,
            Self::Behind(..) => Tally::default(),
            Self::Parked(_, _, park) => park.tally,
            Self::Awaiting(wait) | Self::Unanswered(wait, _) => wait.tally,
            Self::Done(finish) => finish.tally,
        }
    }

    pub fn place(&self) -> Option<&Place> {
        match self {
            Self::Active(Task::Decide(place) | Task::FollowUp(place, _), _)
            | Self::Active(Task::CarryOut(place, _) | Task::Split(place, _) | Task::Send(place, _), _)
            | Self::Parked(place, ..) => place.as_ref(),
            Self::Behind(place, _) => Some(place),
            Self::Active(Task::Fetch, _) | Self::Fetched(_) => None,
            Self::Awaiting(_) | Self::Unanswered(..) | Self::Done(_) => None,
        }
    }

    pub fn pair(&self) -> Option<&Pair> {
        match self {
            Self::Active(Task::FollowUp(_, follow_up), _) => Some(&follow_up.pair),
            Self::Active(..) | Self::Fetched(_) | Self::Behind(..) | Self::Parked(..) => Some(&self.outbound()?.pair),
            Self::Awaiting(wait) | Self::Unanswered(wait, _) => Some(&wait.pair),
            Self::Done(finish) => finish.pair.as_ref(),
        }
    }

    /// Set from its routing until a peer has taken it.
    pub fn outbound(&self) -> Option<&Outbound> {
        match self {
            Self::Active(Task::Send(_, outbound), _) | Self::Parked(_, outbound, _) => Some(outbound),
            Self::Behind(_, outbound) => outbound.as_ref(),
            _ => None,
        }
    }

    pub fn task(&self) -> Option<&Task> {
        match self {
            Self::Active(task, _) => Some(task),
            _ => None,
        }
    }

    pub fn work(&self) -> Option<&Work> {
        match self {
            Self::Active(_, work) => Some(work),
            _ => None,
        }
    }

    /// Whose worker does the next step. `poll` has no queue.
    pub fn queue(&self) -> Option<Queue> {
        if let Some(Outbound { pair, via }) = self.outbound() {
            return Some(match via {
                Via::Hub => Queue::Acknowledgements,
                Via::ReceiverQueue => Queue::Receiver(pair.receiver.clone()),
                Via::Process | Via::ProcessThenReceiverQueue => Queue::Inbound,
            });
        }
        (self.step() == Step::Process).then_some(Queue::Inbound)
    }

    /// Whether it is decided, and not finished yet.
    pub fn is_routed(&self) -> bool {
        match self {
            Self::Active(Task::Fetch | Task::Decide(_), _) | Self::Fetched(_) | Self::Behind(_, None) => false,
            Self::Active(Task::CarryOut(..) | Task::Split(..) | Task::Send(..), _) | Self::Behind(_, Some(_)) => true,
            Self::Active(Task::FollowUp(..), _) | Self::Parked(..) | Self::Awaiting(_) | Self::Unanswered(..) => true,
            Self::Done(_) => false,
        }
    }

    pub fn is_running(&self, now: Timestamp) -> bool {
        self.work().is_some_and(|work| work.is_running(now))
    }
}

impl Task {
    pub(crate) fn take_place(&mut self) -> Option<Place> {
        match self {
            Self::Fetch => None,
            Self::Decide(place)
            | Self::CarryOut(place, _)
            | Self::Split(place, _)
            | Self::Send(place, _)
            | Self::FollowUp(place, _) => place.take(),
        }
    }
}

impl Routing {
    pub fn pairs(&self) -> Vec<Pair> {
        self.targets.iter().map(|target| target.pair.clone()).collect()
    }
}

impl Splitting {
    /// Names the parts that have been made so far.
    pub(crate) fn event(&self, original: MessageId) -> Happened {
        Self::event_of(original, self.parts_made, &self.plan_key, self.rejection.as_ref())
    }

    pub fn event_of(original: MessageId, parts: usize, plan_key: &str, rejection: Option<&Problem>) -> Happened {
        Happened::Split {
            parts,
            part_ids: (0..parts.min(MAX_IDS_IN_AN_EVENT)).map(|index| original.part(index)).collect(),
            plan_key: plan_key.to_owned(),
            reasons: rejection.map(|problem| problem.reasons.clone()).unwrap_or_default(),
        }
    }
}

impl Ending {
    pub(crate) fn by_verdict(verdict: HubVerdict, reasons: &[RejectReason]) -> Self {
        if verdict == HubVerdict::Accepted {
            return Self::Delivered;
        }
        let words = reasons.iter().map(|reason| format!("{} {}", reason.code, reason.text).trim().to_owned());
        let words = Vec::from_iter(words);
        let detail = if words.is_empty() { "the hub gave no reason".to_owned() } else { words.join("; ") };
        Self::Refused(Problem { reasons: reasons.to_vec(), ..Problem::new(Code::HubRefused, detail) })
    }

    pub(crate) fn problem_mut(&mut self) -> Option<&mut Problem> {
        match self {
            Self::Delivered | Self::Branched | Self::Split | Self::Unpacked | Self::Stored => None,
            Self::Duplicate { problem, .. }
            | Self::Rejected { problem, .. }
            | Self::Refused(problem)
            | Self::Superseded(problem) => Some(problem),
            Self::Cancelled(problem) => problem.as_mut(),
        }
    }

    fn state(&self) -> State {
        match self {
            Self::Delivered => State::Delivered,
            Self::Branched => State::Branched,
            Self::Split => State::Split,
            Self::Unpacked => State::Unpacked,
            Self::Stored | Self::Duplicate { .. } | Self::Superseded(_) => State::Stored,
            Self::Rejected { .. } => State::Rejected,
            Self::Refused(_) => State::Refused,
            Self::Cancelled(_) => State::Cancelled,
        }
    }

    fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Delivered | Self::Branched | Self::Split | Self::Unpacked | Self::Stored => None,
            Self::Duplicate { problem, .. }
            | Self::Rejected { problem, .. }
            | Self::Refused(problem)
            | Self::Superseded(problem) => Some(problem),
            Self::Cancelled(problem) => problem.as_ref(),
        }
    }
}

/// Why the receivers need none of a message that was accepted.
#[derive(Debug, Clone, Copy)]
pub enum Needless {
    CopyOf(MessageId),
    SupersededBy(MessageId),
}

impl Needless {
    pub(crate) fn ending(self) -> Ending {
        match self {
            Self::CopyOf(of) => {
                let detail = format!("it is a copy of message {of}, and is not delivered");
                Ending::Duplicate { of, problem: Problem::new(Code::Duplicate, detail) }
            }
            Self::SupersededBy(newer) => {
                let detail = format!("message {newer} is newer, and so it is not delivered");
                Ending::Superseded(Problem::new(Code::Superseded, detail))
            }
        }
    }
}
