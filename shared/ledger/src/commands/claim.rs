//! A worker wants to make an attempt: to fetch, process or deliver.

use gridpost_domain::{Code, Problem, Qos, RetryPolicy, Rules};
use jiff::Timestamp;

use crate::breaker::{Call, Passage, Peer};
use crate::draft::{Applied, Draft, Need};
use crate::event::{Happened, Step};
use crate::item::Entity;
use crate::job::Job;
use crate::lane;
use crate::message::{Message, Origin, Via};
use crate::moves::{carry_on, hand_over};
use crate::phase::{Phase, Route, Task};
use crate::ring::Queue;
use crate::work::{Lease, Park, Status, Token, Work};

pub struct Bid {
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
    /// Made while its peer counts as down, and so free.
    pub(crate) is_probe: bool,
    pub(crate) policy: RetryPolicy,
    /// Set where the claim is not written: the message as it must still be when the attempt first writes.
    presumed_on: Option<Box<Message>>,
}

impl Bid {
    pub(super) fn suits(&self, job: &Job, config_version: u64, now: Timestamp) -> bool {
        job.is_due(now, self.is_early) && config_version <= self.config_version
    }
}

/// A claim that is written only with the verdict. Deciding calls no peer, so two workers may both try it.
///
/// Nothing counts a crash before that verdict. So it is only for a first attempt, which `sweep` has not had to ring for.
pub fn presume(bid: &Bid, seen: &Message, now: Timestamp) -> Option<Claimed> {
    let Ok(Phase::Active(task @ Task::Decide(_), mut work)) = seen.phase() else { return None };
    let is_untried = seen.job.attempts == 0 && seen.job.sweeps == 0;
    if !is_untried || seen.queue() != bid.queue || !bid.suits(&seen.job, seen.config_version, now) {
        return None;
    }
    let (mut message, policy) = (seen.clone(), RetryPolicy::default());
    work.claim(bid.lease, Some(policy.max_attempts), Step::Process);
    message.enter(Phase::Active(task, work));
    Some(Claimed { message, token: bid.lease.token, is_probe: false, policy, presumed_on: Some(seen.clone().into()) })
}

/// For a message that only its page may have so far. That page, and not the index, leads to it during this get.
pub fn claim_listed(draft: &mut Draft, rules: &impl Rules, bid: &Bid, listed: &Message) -> Applied<Option<Claimed>> {
    if draft.get_as::<Message>(Need::ItemToCreate, listed.key())?.is_some() {
        return claim(draft, rules, bid, listed);
    }
    let claimed = claim_as_it_is(draft, rules, bid, listed, listed.clone())?;
    draft.leave_unindexed(&listed.key());
    Ok(claimed)
}

/// `seen` is the message as the worker has just read it.
pub fn claim(draft: &mut Draft, rules: &impl Rules, bid: &Bid, seen: &Message) -> Applied<Option<Claimed>> {
    match draft.get_to_change::<Message>(seen.key())?.filter(|it| it.queue() == bid.queue) {
        Some(message) => claim_as_it_is(draft, rules, bid, seen, message),
        None => Ok(None),
    }
}

fn claim_as_it_is(
    draft: &mut Draft,
    rules: &impl Rules,
    bid: &Bid,
    seen: &Message,
    mut message: Message,
) -> Applied<Option<Claimed>> {
    let Phase::Active(task, mut work) = message.phase()? else { return Ok(None) };
    let policy = match &task {
        Task::Fetch => hub_policy(rules, &message),
        Task::Decide(_) | Task::CarryOut(..) | Task::Split(..) => None,
        Task::Send(_, route) => rules.destination(&route.pair, message.namespace()).ok().map(|terms| terms.retry),
    };
    let (policy, token) = (policy.unwrap_or_default(), bid.lease.token);
    if message.job.is_held_by(token) {
        return Ok(Some(Claimed::new(message.job.spent == seen.job.spent, message, token, policy)));
    } else if !bid.suits(&message.job, message.config_version, draft.now) {
        return Ok(None);
    }
    if let Task::Send(place, route) = &task
        && rules.is_hub(&route.pair) != (route.via == Via::Hub)
        && rules.destination(&route.pair, message.namespace()).is_ok()
    {
        // Its interface has changed channel, and is now another function's to serve.
        let mut place = place.clone();
        lane::leave(draft, message.id, place.take_if(|_| message.qos != Qos::ExactlyOnceInOrder))?;
        let task = Task::Send(place, Route::to(rules, &route.pair, Via::ReceiverQueue));
        message.config_version = bid.config_version;
        message.enter(Phase::Active(task, Work::due(work.tally, draft.now)));
        draft.ring(message.ringing());
        draft.save(&message);
        return Ok(None);
    }
    let clearance = match &task {
        Task::Send(_, route) => clear_delivery(draft, rules, &message, route)?,
        _ => Clearance::Go(Some(policy.max_attempts)),
    };
    let is_probe = matches!(clearance, Clearance::Go(None));
    match (clearance, task) {
        (Clearance::Wait(problem), Task::Send(place, route)) => {
            let leaves_process = problem.code == Code::ReceiverPaused || route.via == Via::ProcessThenReceiverQueue;
            message.enter(Phase::Parked(place, route, Park { tally: work.tally, problem, not_before: draft.now }));
            if leaves_process {
                hand_over(draft, &mut message)?;
            }
        }
        // Only a delivery is ever told to wait.
        (Clearance::Never(problem) | Clearance::Wait(problem), task) => {
            carry_on(draft, &mut message, task, Work { status: Status::Failed(problem), ..work })?;
        }
        (Clearance::Go(allowance), task) => {
            if matches!(work.status, Status::Running { .. }) {
                let crash = Problem::new(Code::WorkerCrashed, "the worker stopped before it recorded an outcome");
                message.note(draft.now, Happened::attempt_failed(message.step(), work.tally.attempts, &crash, None));
            }
            work.claim(bid.lease, allowance, message.step());
            carry_on(draft, &mut message, task, work)?;
        }
    }
    draft.save(&message);
    Ok(message.job.is_held_by(token).then(|| Claimed::new(is_probe, message, token, policy)))
}

enum Clearance {
    /// With the allowance, which a probe is free of.
    Go(Option<u32>),
    Wait(Problem),
    Never(Problem),
}

/// Whether its receiver is gone, paused or down.
fn clear_delivery(draft: &mut Draft, rules: &impl Rules, message: &Message, route: &Route) -> Applied<Clearance> {
    let (pair, is_best_effort) = (&route.pair, message.qos == Qos::BestEffort);
    let terms = match rules.destination(pair, message.namespace()) {
        Ok(terms) => terms,
        Err(problem) => return Ok(Clearance::Never(problem)),
    };
    // A caller who waits is told the outcome, so its message must not go out later by itself.
    let is_awaited = is_best_effort && matches!(message.origin, Origin::Submitted { .. }) && route.via != Via::Hub;
    if terms.is_paused {
        let problem = Problem::new(Code::ReceiverPaused, format!("receiver {} is paused", pair.receiver));
        return Ok(if is_awaited { Clearance::Never(problem) } else { Clearance::Wait(problem) });
    }
    let call = call_to(Peer::Interface(pair.clone()), message, &message.job, terms.retry);
    Ok(match if is_awaited { Passage::Open } else { call.passage(draft)? } {
        Passage::Barred => Clearance::Wait(Problem::new(Code::ReceiverDown, format!("{pair} counts as down"))),
        _ if is_best_effort => Clearance::Go(Some(1)),
        Passage::Open => Clearance::Go(Some(terms.retry.max_attempts)),
        Passage::Probe => Clearance::Go(None),
    })
}

pub(super) fn hub_policy(rules: &impl Rules, message: &Message) -> Option<RetryPolicy> {
    rules.hub_retry(&message.hub()?.connection)
}

pub(super) fn call_to(peer: Peer, message: &Message, job: &Job, policy: RetryPolicy) -> Call {
    Call { peer, id: message.id, original: message.parent.unwrap_or(message.id), tally: job.tally(), policy }
}

impl Claimed {
    pub(super) fn new(is_probe: bool, message: Message, token: Token, policy: RetryPolicy) -> Self {
        Self { message, token, is_probe, policy, presumed_on: None }
    }

    /// The message, if this claim still holds it. Every write after a claim begins here.
    pub(super) fn held(&self, draft: &Draft) -> Applied<Option<(Message, Task, Work)>> {
        // Only its acknowledgement is likely to have changed it meanwhile.
        let key = self.message.key();
        let stored: Option<Message> = if self.message.owes_ack { draft.get(key)? } else { draft.get_to_change(key)? };
        let message = match stored {
            Some(it) if it.job.is_held_by(self.token) => it,
            Some(it) if self.presumed_on.as_deref() == Some(&it) => self.message.clone(),
            _ => return Ok(None),
        };
        let Phase::Active(task, work) = message.phase()? else { return Ok(None) };
        Ok(Some((message, task, work)))
    }
}

#[cfg(test)]
mod tests {
    use gridpost_domain::State;

    use super::*;
    use crate::testing::*;

    #[test]
    fn a_lease_keeps_others_out_until_it_ends_and_then_its_holder() {
        let mut table = Table::default();
        let id = table.admitted("m", EO);
        let first = table.claim(id).unwrap();
        assert!(table.claim(id).is_none());
        table.now += LEASE;
        assert_eq!(table.claim(id).unwrap().message.job.crashes, 1);
        assert!(table.apply(|draft, _| first.held(draft)).is_none());
    }

    #[test]
    fn a_claim_that_meets_its_own_commit_counts_once() {
        let mut table = Table::default();
        let (id, bid) = (table.admitted("m", EO), table.bid(Some(Queue::Inbound)));
        let seen = table.message(id);
        for _ in 0..2 {
            assert_eq!(table.apply(|draft, book| claim(draft, book, &bid, &seen)).unwrap().message.job.attempts, 1);
        }
    }

    #[test]
    fn it_leaves_what_is_another_queues_or_needs_a_newer_configuration() {
        let mut table = Table::default();
        let id = table.routed("m", EO);
        let (seen, wrong_queue) = (table.message(id), table.bid(Some(Queue::Inbound)));
        for bid in [wrong_queue, Bid { config_version: 0, ..table.bid(seen.queue()) }] {
            assert!(table.apply(|draft, book| claim(draft, book, &bid, &seen)).is_none());
        }
    }

    #[test]
    fn attempts_that_never_report_back_end_in_failure() {
        let mut table = Table::default();
        let (sending, deciding) = (table.routed("s", EO), table.admitted("d", EO));
        for (id, attempts, code) in [(sending, 2, Code::DeliveryFailed), (deciding, 5, Code::WorkerCrashed)] {
            while table.claim(id).is_some() {
                table.now += LEASE;
            }
            assert_eq!((table.message(id).job.attempts, table.standing(id)), (attempts, (State::Failed, Some(code))));
        }
        while table.claim_acknowledgement(sending).is_some() {
            table.now += LEASE;
        }
        assert_eq!(table.message(sending).ack, Some(gridpost_domain::AckState::Failed));
    }

    #[test]
    fn a_paused_receiver_parks_its_message_and_a_removed_one_fails_it() {
        let mut table = Table::default();
        let (first, second) = (table.routed("1", EO), table.routed("2", EO));
        table.book.is_paused = true;
        assert!(table.claim(first).is_none());
        table.book.is_removed = true;
        assert!(table.claim(second).is_none());
        assert_eq!(table.standing(first), (State::Holding, Some(Code::ReceiverPaused)));
        assert_eq!(table.standing(second), (State::Failed, Some(Code::UnknownReceiver)));
    }

    #[test]
    fn a_receiver_that_is_down_gets_one_free_probe_at_a_time() {
        let mut table = Table::default();
        let (probe, barred) = (table.outage(Table::deliver), table.routed("m", EO));
        table.now += LEASE;
        let job = table.claim(probe).unwrap().message.job;
        assert_eq!((job.attempts, job.spent), (1, 0));
        assert!(table.claim(barred).is_none());
        assert_eq!(table.standing(barred), (State::Waiting, Some(Code::ReceiverDown)));
    }

    #[test]
    fn a_presumed_claim_holds_only_while_the_message_is_as_it_was_seen() {
        let mut table = Table::default();
        let (id, bids) = (table.admitted("m", EO), [0, 1].map(|_| table.bid(Some(Queue::Inbound))));
        let [first, second] = bids.each_ref().map(|bid| presume(bid, &table.message(id), table.now).unwrap());
        assert!(table.decide(&first, crate::commands::Verdict::Accepted(&[])).unwrap().job.is_held_by(first.token));
        assert!(table.apply(|draft, _| second.held(draft)).is_none());
    }

    #[test]
    fn nothing_is_presumed_once_sweep_has_rung_or_for_a_delivery() {
        let mut table = Table::default();
        let (swept, sending) = (table.admitted("m", EO), table.routed("s", EO));
        table.now += LEASE;
        let summary = crate::Summary::of(&table.message(swept));
        table.apply(|draft, book| crate::commands::ring_again(draft, (book, 1), &summary));
        for seen in [swept, sending].map(|id| table.message(id)) {
            assert!(presume(&table.bid(seen.queue()), &seen, table.now).is_none());
        }
    }
}
