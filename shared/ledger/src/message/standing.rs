//! Where a message stands.

use gridpost_domain::{AckState, MessageId, Pair, PlannedDelivery, Problem, State, plan_deliveries};
use jiff::Timestamp;

use super::Message;
use crate::acknowledgement::Acknowledgement;
use crate::event::Step;
use crate::phase::{Ending, Finish, Phase, Place, Routing, Task};
use crate::ring::{Queue, Ring, Ringing, Track};
use crate::sent::Sent;

impl Message {
    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    pub fn state(&self) -> State {
        self.phase.state()
    }

    pub fn step(&self) -> Step {
        self.phase.step()
    }

    pub fn problem(&self) -> Option<&Problem> {
        self.phase.problem()
    }

    pub fn pair(&self) -> Option<&Pair> {
        self.phase.pair()
    }

    pub fn place(&self) -> Option<&Place> {
        self.phase.place()
    }

    /// The number that its receiver sees.
    pub fn sequence(&self) -> Option<u64> {
        if !self.is_ordered() {
            return None;
        }
        Some(self.place()?.sequence)
    }

    /// As its receiver is to see it, after restores that have made all sequence numbers jump by this much.
    pub fn with_sequence_offset(mut self, offset: u64) -> Self {
        if let Phase::Active(Task::Send(Some(place), _), _) = &mut self.phase {
            place.sequence += offset;
        }
        self
    }

    /// The calls made to its receiver, or to the hub while it is being fetched.
    pub fn attempts(&self) -> u32 {
        let is_being_fetched = self.payload().is_none() || self.phase.task() == Some(&Task::Fetch);
        match self.phase.task() {
            Some(Task::FollowUp(_, follow_up)) => follow_up.attempts,
            _ if self.pair().is_some() || is_being_fetched => self.phase.tally().attempts,
            _ => 0,
        }
    }

    /// For a message that is on its way to a pair: whether any call for it may have been taken.
    pub fn may_have_arrived(&self) -> bool {
        let tally = self.phase.tally();
        tally.attempts > tally.refusals || self.is_recovered || self.sent().is_some_and(|sent| sent.was_taken)
    }

    /// During an attempt: whether the outcome of an earlier call is unknown.
    pub fn may_have_arrived_before(&self) -> bool {
        self.phase.tally().may_have_arrived_before() || self.is_recovered
    }

    /// Whether nothing more will happen to it by itself, and no operator has to see to it.
    pub fn is_at_rest(&self) -> bool {
        self.state().is_final() && !self.owes_ack() && !self.is_unheard()
    }

    /// Whether its receiver is known to have it.
    pub fn has_landed(&self) -> bool {
        self.state() == State::Delivered || matches!(self.phase.task(), Some(Task::FollowUp(..)))
    }

    pub fn sent(&self) -> Option<&Sent> {
        self.sent.as_ref()
    }

    pub fn answer_due_at(&self) -> Option<Timestamp> {
        match &self.phase {
            Phase::Awaiting(wait) | Phase::Unanswered(wait, _) => Some(wait.until),
            _ => None,
        }
    }

    pub fn duplicate_of(&self) -> Option<MessageId> {
        match self.phase {
            Phase::Done(Finish { ending: Ending::Duplicate { of, .. }, .. }) => Some(of),
            _ => None,
        }
    }

    /// Whether it is rejected, its sender is not told, and no operator has replayed or dismissed it yet.
    pub fn is_unheard(&self) -> bool {
        matches!(self.phase, Phase::Done(Finish { ending: Ending::Rejected { is_unheard: true, .. }, .. }))
    }

    pub fn acknowledgement(&self) -> &Acknowledgement {
        &self.acknowledgement
    }

    pub fn ack_state(&self) -> Option<AckState> {
        self.acknowledgement.state()
    }

    pub fn owes_ack(&self) -> bool {
        self.acknowledgement.is_owed()
    }

    /// Names the object in which its acknowledgement's first attempt is stored with others.
    pub fn ack_batch(&self) -> Option<&str> {
        self.ack_batch.as_deref()
    }

    pub fn deliveries(&self, routing: &Routing) -> Vec<PlannedDelivery> {
        plan_deliveries(self.id, self.qos(), self.queue_name(), &routing.targets)
    }

    pub fn ring(&self) -> Ring {
        self.place().map_or(Ring::Message(self.id), |place| Ring::Lane(place.lane.clone()))
    }

    pub fn ringing(&self) -> Option<Ringing> {
        let queue = self.phase.queue()?;
        let mut attributes = vec![
            ("namespace_id", self.namespace().to_string()),
            ("message_type", self.message_type().to_string()),
            ("inbound_source", self.inbound_source().to_owned()),
        ];
        if queue == Queue::Inbound
            && let Some(fallback) = self.fallback()
        {
            attributes.push(("fallback_namespace_id", fallback.namespace.to_string()));
        }
        let hub = self.pair().filter(|_| queue == Queue::Acknowledgements);
        let track = hub.map(|pair| Track::of_document(&pair.receiver, self.id));
        Some(Ringing { queue, ring: self.ring(), attributes, track })
    }
}
