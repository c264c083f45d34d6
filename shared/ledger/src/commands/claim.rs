//! A worker wants to make an attempt: to fetch, process or deliver.

use gridpost_domain::{Code, LedgerConfig, Problem, Qos, RetryPolicy};
use jiff::Timestamp;

use crate::breaker::{Call, Passage, Peer};
use crate::collected_file::CollectedFile;
use crate::collecting::seal;
use crate::event::{Happened, Step};
use crate::item::Entity;
use crate::lane;
use crate::message::Message;
use crate::moves::{carry_on, hand_over};
use crate::phase::{Outbound, Phase, Place, Task, Via};
use crate::ring::Queue;
use crate::transaction::{Applied, Need, Transaction};
use crate::work::{Allowance, Lease, Park, Tally, Token, Work};

pub struct ClaimRequest {
    pub lease: Lease,
    /// The worker's own. It leaves alone what arrived under a newer one.
    pub config_version: u64,
    /// The queue that it reads. `poll` has none.
    pub queue: Option<Queue>,
    /// Whether it takes work that is not due yet.
    pub is_early: bool,
}

/// An attempt that holds its lease.
pub struct Claimed {
    pub message: Message,
    pub(crate) token: Token,
    pub(crate) allowance: Allowance,
    pub(crate) policy: RetryPolicy,
    /// Set where the claim is not written: the message as it must still be when the attempt first writes.
    presumed_on: Option<Box<Message>>,
}

/// A message that a claim still holds, with a copy of its phase for the command to change.
pub(super) struct Held {
    pub message: Message,
    pub task: Task,
    pub work: Work,
}

/// Whether an attempt may be made.
enum Clearance {
    Go(Allowance),
    /// Only a delivery is ever told to wait.
    Wait(Problem),
    Never(Problem),
}

impl ClaimRequest {
    pub(super) fn suits(&self, work: &Work, config_version: u64, now: Timestamp) -> bool {
        work.is_due(now, self.is_early) && config_version <= self.config_version
    }
}

/// A claim that is written only with the decision. Deciding calls no peer, so two workers may both try it.
///
/// Nothing counts a crash before that write. So it is only for a first attempt, which `sweep` has not had to ring for.
pub fn presume(request: &ClaimRequest, seen: &Message, now: Timestamp) -> Option<Claimed> {
    let mut message = seen.clone();
    let Phase::Active(Task::Decide(_), work) = &mut message.phase else { return None };
    if !work.is_untried() || seen.phase.queue() != request.queue || !request.suits(work, seen.config_version, now) {
        return None;
    }
    let policy = RetryPolicy::default();
    let allowance = Allowance::Attempts(policy.max_attempts);
    work.claim(request.lease, allowance, Step::Process);
    Some(Claimed { presumed_on: Some(Box::new(seen.clone())), ..Claimed::new(message, request, allowance, policy) })
}

/// For a message that only its page may have so far. That page, and not the index, leads to it during this get.
pub fn claim_listed(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    request: &ClaimRequest,
    listed: &Message,
) -> Applied<Option<Claimed>> {
    if transaction.get_as::<Message>(Need::ItemToCreate, listed.key())?.is_some() {
        return claim(transaction, config, request, listed);
    }
    let claimed = claim_as_it_is(transaction, config, request, listed, listed.clone())?;
    transaction.leave_unindexed(&listed.key());
    Ok(claimed)
}

/// `seen` is the message as the worker has just read it. `None` means that there is nothing for it to attempt now.
pub fn claim(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    request: &ClaimRequest,
    seen: &Message,
) -> Applied<Option<Claimed>> {
    match transaction.get_to_change::<Message>(seen.key())? {
        Some(message) if message.phase.queue() == request.queue => {
            claim_as_it_is(transaction, config, request, seen, message)
        }
        _ => Ok(None),
    }
}

fn claim_as_it_is(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    request: &ClaimRequest,
    seen: &Message,
    mut message: Message,
) -> Applied<Option<Claimed>> {
    let Phase::Active(task, mut work) = message.phase.clone() else { return Ok(None) };
    let policy = policy_for(config, &message, &task).unwrap_or_default();
    if work.is_held_by(request.lease.token) {
        let allowance = allowance_of_own_claim(seen.phase.tally(), work.tally, policy);
        return Ok(Some(Claimed::new(message, request, allowance, policy)));
    }
    if !request.suits(&work, message.config_version, transaction.now) {
        return Ok(None);
    }
    if let Task::Send(place, outbound) = &task
        && has_changed_channel(config, &message, outbound)
    {
        message.config_version = request.config_version;
        pass_to_other_function(transaction, config, &mut message, place.clone(), outbound)?;
        transaction.save(&message);
        return Ok(None);
    }
    let clearance = match &task {
        Task::Send(_, outbound) => clear_delivery(transaction, config, &message, outbound)?,
        _ => Clearance::Go(Allowance::Attempts(policy.max_attempts)),
    };
    let mut granted = None;
    match (clearance, task) {
        (Clearance::Go(allowance), task) => {
            if work.lease().is_some() {
                let crash = Problem::new(Code::WorkerCrashed, "the worker stopped before it recorded an outcome");
                let event = Happened::attempt_failed(message.step(), work.tally.attempts, &crash, None);
                message.note(transaction.now, event);
            }
            work.claim(request.lease, allowance, message.step());
            if work.is_held_by(request.lease.token) {
                granted = Some(allowance);
            }
            seal(transaction, &message)?;
            carry_on(transaction, &mut message, task, work)?;
        }
        (Clearance::Wait(problem), Task::Send(place, outbound)) => {
            let leaves_process = problem.code.is_a_hold() || outbound.via == Via::ProcessThenReceiverQueue;
            let goes_at = message.collected_file().map(CollectedFile::goes_at).filter(|at| *at > transaction.now);
            let park = Park { tally: work.tally, problem, not_before: goes_at.unwrap_or(transaction.now) };
            message.phase = Phase::Parked(place, outbound, park);
            if leaves_process {
                hand_over(transaction, &mut message)?;
            }
        }
        (Clearance::Never(problem) | Clearance::Wait(problem), task) => {
            carry_on(transaction, &mut message, task, Work::failed(work.tally, problem))?;
        }
    }
    transaction.save(&message);
    Ok(granted.map(|allowance| Claimed::new(message, request, allowance, policy)))
}

/// `None` where the default applies.
fn policy_for(config: &impl LedgerConfig, message: &Message, task: &Task) -> Option<RetryPolicy> {
    match task {
        Task::Fetch => config.hub_retry(&message.hub()?.connection),
        Task::Decide(_) | Task::CarryOut(..) | Task::Split(..) | Task::FollowUp(..) => None,
        Task::Send(_, outbound) => Some(config.destination(&outbound.pair, message.namespace()).ok()?.retry),
    }
}

/// For a claim that meets its own commit. Only a probe spends nothing.
pub(super) fn allowance_of_own_claim(before: Tally, after: Tally, policy: RetryPolicy) -> Allowance {
    if after.spent == before.spent { Allowance::Probe } else { Allowance::Attempts(policy.max_attempts) }
}

/// Whether its interface has become a hub's, or is one no longer, and so is another function's to serve.
fn has_changed_channel(config: &impl LedgerConfig, message: &Message, outbound: &Outbound) -> bool {
    config.is_hub(&outbound.pair) != (outbound.via == Via::Hub)
        && config.destination(&outbound.pair, message.namespace()).is_ok()
}

fn pass_to_other_function(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    message: &mut Message,
    mut place: Option<Place>,
    outbound: &Outbound,
) -> Applied<()> {
    if !message.is_ordered() {
        lane::leave(transaction, message.id, place.take())?;
    }
    let task = Task::Send(place, Outbound::to(config, &outbound.pair, Via::ReceiverQueue));
    message.phase = Phase::Active(task, Work::due(message.phase.tally(), transaction.now));
    transaction.ring(message.ringing());
    Ok(())
}

/// Whether its receiver is gone, paused, closed or down.
fn clear_delivery(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    message: &Message,
    outbound: &Outbound,
) -> Applied<Clearance> {
    let pair = &outbound.pair;
    let terms = match config.destination(pair, message.namespace()) {
        Ok(terms) => terms,
        Err(problem) => return Ok(Clearance::Never(problem)),
    };
    if message.collected_file().is_some() && !config.collects(pair) {
        return Ok(Clearance::Never(Problem::new(Code::BadConfiguration, format!("{pair} no longer has `collect`"))));
    }
    let is_best_effort = message.qos() == Qos::BestEffort;
    let is_awaited = message.is_awaited();
    if let Some(problem) = message.hold(config, transaction.now) {
        return Ok(if is_awaited { Clearance::Never(problem) } else { Clearance::Wait(problem) });
    }
    let call = call_to(Peer::Interface(pair.clone()), message, message.phase.tally(), terms.retry);
    let passage =
        if is_awaited || message.goes_into_a_file(config) { Passage::Open } else { call.passage(transaction)? };
    Ok(match passage {
        Passage::Barred => Clearance::Wait(Problem::new(Code::ReceiverDown, format!("{pair} counts as down"))),
        _ if is_best_effort => Clearance::Go(Allowance::Attempts(1)),
        Passage::Open => Clearance::Go(Allowance::Attempts(terms.retry.max_attempts)),
        Passage::Probe => Clearance::Go(Allowance::Probe),
    })
}

/// What the terms of its interface mean for a message that is on its way there.
impl Message {
    /// A caller who waits is told the outcome, so its message must not go out later by itself.
    pub fn is_awaited(&self) -> bool {
        let is_for_hub = self.phase.outbound().is_some_and(|outbound| outbound.via == Via::Hub);
        self.qos() == Qos::BestEffort && self.hub().is_none() && !is_for_hub
    }

    /// Its delivery is then no call to the receiver.
    pub fn goes_into_a_file(&self, config: &impl LedgerConfig) -> bool {
        self.collected_file().is_none() && self.pair().is_some_and(|pair| config.collects(pair))
    }

    /// Why the configuration lets it make no attempt now, if it does not.
    pub fn hold(&self, config: &impl LedgerConfig, now: Timestamp) -> Option<Problem> {
        let pair = self.pair()?;
        let receiver = &pair.receiver;
        if let Some(file) = self.collected_file().filter(|file| file.goes_at() > now) {
            Some(file.reason_to_wait())
        } else if config.destination(pair, self.namespace()).ok()?.is_paused {
            Some(Problem::new(Code::ReceiverPaused, format!("receiver {receiver} is paused")))
        } else if config.is_closed(receiver, now) && !self.goes_into_a_file(config) {
            Some(Problem::new(Code::ReceiverClosed, format!("receiver {receiver} is closed")))
        } else {
            None
        }
    }
}

pub(super) fn call_to(peer: Peer, message: &Message, tally: Tally, policy: RetryPolicy) -> Call {
    Call { peer, id: message.id, original: message.parent().unwrap_or(message.id), tally, policy }
}

impl Claimed {
    pub(super) fn new(message: Message, request: &ClaimRequest, allowance: Allowance, policy: RetryPolicy) -> Self {
        Self { message, token: request.lease.token, allowance, policy, presumed_on: None }
    }

    /// `None` if this claim has lost the message. Every write after a claim begins here.
    pub(super) fn held(&self, transaction: &Transaction) -> Applied<Option<Held>> {
        let message = match self.stored(transaction)? {
            Some(stored) if stored.phase.work().is_some_and(|work| work.is_held_by(self.token)) => stored,
            Some(stored) if self.presumed_on.as_deref() == Some(&stored) => self.message.clone(),
            _ => return Ok(None),
        };
        let Phase::Active(task, work) = message.phase.clone() else { return Ok(None) };
        Ok(Some(Held { message, task, work }))
    }

    fn stored(&self, transaction: &Transaction) -> Applied<Option<Message>> {
        // Only its acknowledgement is likely to have changed it meanwhile.
        let key = self.message.key();
        if self.message.owes_ack() { transaction.get(key) } else { transaction.get_to_change(key) }
    }
}

#[cfg(test)]
mod tests {
    use gridpost_domain::State;

    use super::*;
    use crate::testing::*;

    #[test]
    fn a_lease_keeps_others_out_until_it_ends_and_then_its_holder() {
        let mut ledger = TestLedger::default();
        let id = ledger.admitted("m", EO);
        let first = ledger.claim(id).unwrap();
        assert!(ledger.claim(id).is_none());
        ledger.now += LEASE;
        assert!(matches!(
            ledger.claim(id).unwrap().message.phase.work().unwrap().status,
            crate::Status::Running { crashes: 1, .. }
        ));
        assert!(ledger.apply(|transaction, _| first.held(transaction)).is_none());
    }

    #[test]
    fn a_claim_that_meets_its_own_commit_counts_once() {
        let mut ledger = TestLedger::default();
        let id = ledger.admitted("m", EO);
        let claim_request = ledger.claim_request(Some(Queue::Inbound));
        let seen = ledger.message(id);
        for _ in 0..2 {
            assert_eq!(
                ledger
                    .apply(|transaction, config| claim(transaction, config, &claim_request, &seen))
                    .unwrap()
                    .message
                    .phase
                    .tally()
                    .attempts,
                1
            );
        }
    }

    #[test]
    fn it_leaves_what_is_another_queues_or_needs_a_newer_configuration() {
        let mut ledger = TestLedger::default();
        let id = ledger.routed("m", EO);
        let seen = ledger.message(id);
        let wrong_queue = ledger.claim_request(Some(Queue::Inbound));
        for claim_request in
            [wrong_queue, ClaimRequest { config_version: 0, ..ledger.claim_request(seen.phase.queue()) }]
        {
            assert!(ledger.apply(|transaction, config| claim(transaction, config, &claim_request, &seen)).is_none());
        }
    }

    #[test]
    fn attempts_that_never_report_back_end_in_failure() {
        let mut ledger = TestLedger::default();
        let sending = ledger.routed("s", EO);
        let deciding = ledger.admitted("d", EO);
        for (id, attempts, code) in [(sending, 2, Code::DeliveryFailed), (deciding, 5, Code::WorkerCrashed)] {
            while ledger.claim(id).is_some() {
                ledger.now += LEASE;
            }
            assert_eq!(
                (ledger.message(id).phase.tally().attempts, ledger.standing(id)),
                (attempts, (State::Failed, Some(code)))
            );
        }
        while ledger.claim_acknowledgement(sending).is_some() {
            ledger.now += LEASE;
        }
        assert_eq!(ledger.message(sending).ack_state(), Some(gridpost_domain::AckState::Failed));
    }

    #[test]
    fn a_paused_receiver_parks_its_message_and_a_removed_one_fails_it() {
        let mut ledger = TestLedger::default();
        let first = ledger.routed("1", EO);
        let second = ledger.routed("2", EO);
        ledger.config.is_paused = true;
        assert!(ledger.claim(first).is_none());
        ledger.config.is_removed = true;
        assert!(ledger.claim(second).is_none());
        assert_eq!(ledger.standing(first), (State::Holding, Some(Code::ReceiverPaused)));
        assert_eq!(ledger.standing(second), (State::Failed, Some(Code::UnknownReceiver)));
    }

    #[test]
    fn a_receiver_that_is_down_gets_one_free_probe_at_a_time() {
        let mut ledger = TestLedger::default();
        let probe = ledger.outage(TestLedger::deliver);
        let barred = ledger.routed("m", EO);
        ledger.now += LEASE;
        let job = ledger.claim(probe).unwrap().message.phase.tally();
        assert_eq!((job.attempts, job.spent), (1, 0));
        assert!(ledger.claim(barred).is_none());
        assert_eq!(ledger.standing(barred), (State::Waiting, Some(Code::ReceiverDown)));
    }

    #[test]
    fn a_presumed_claim_holds_only_while_the_message_is_as_it_was_seen() {
        let mut ledger = TestLedger::default();
        let id = ledger.admitted("m", EO);
        let claim_requests = [0, 1].map(|_| ledger.claim_request(Some(Queue::Inbound)));
        let [first, second] = claim_requests
            .each_ref()
            .map(|claim_request| presume(claim_request, &ledger.message(id), ledger.now).unwrap());
        assert!(matches!(ledger.decide(&first, accept(&[])), crate::commands::Decided::ToCarryOut(_)));
        assert!(ledger.apply(|transaction, _| second.held(transaction)).is_none());
    }

    #[test]
    fn nothing_is_presumed_once_sweep_has_rung_or_for_a_delivery() {
        let mut ledger = TestLedger::default();
        let swept = ledger.admitted("m", EO);
        let sending = ledger.routed("s", EO);
        ledger.now += LEASE;
        let summary = crate::Summary::of(&ledger.message(swept));
        ledger.apply(|transaction, config| crate::commands::ring_again(transaction, config, 1, &summary));
        for seen in [swept, sending].map(|id| ledger.message(id)) {
            assert!(presume(&ledger.claim_request(seen.phase.queue()), &seen, ledger.now).is_none());
        }
    }
}
