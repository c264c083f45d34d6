//! An attempt has ended: a delivery, an acknowledgement, or processing that met trouble.

use gridpost_domain::{Code, Problem, Qos, RetryPolicy};

use super::claim::{Claimed, Held, call_to};
use crate::ack_job::AckPhase;
use crate::breaker::{Call, FailedAttempt, FailureKind, Peer, PeerSign};
use crate::event::{Happened, Step};
use crate::item::Entity;
use crate::message::Message;
use crate::moves::{carry_on, finish, hand_over};
use crate::owing::{mark_sent, owed_by};
use crate::phase::{Ending, FollowUp, Outbound, Phase, Task, Via, Wait};
use crate::transaction::{Applied, Transaction};
use crate::work::{Park, Status, Tally, Work};
use crate::{lane, owing};

#[derive(Debug, PartialEq, Eq)]
pub enum Reported {
    Recorded,
    /// And its peer, which counted as down, has replied. What is parked for it can be woken.
    PeerIsBack(Peer),
    ClaimLost,
}

/// An acknowledgement that the hub has taken.
pub struct SentAck {
    /// Where the bytes sent are stored.
    pub key: String,
    pub sha256: String,
    /// A summary of the hub's.
    pub reply: String,
}

/// What follows from a failed attempt.
struct Aftermath {
    event: Happened,
    /// Set if the work is to wait with the rest of its peer's backlog.
    park: Option<Park>,
}

/// `outcome` has a summary of the receiver's reply.
pub fn report_delivery(
    transaction: &mut Transaction,
    claimed: &Claimed,
    outcome: Result<&str, &FailedAttempt>,
) -> Applied<Reported> {
    let Some(Held { mut message, task: Task::Send(place, outbound), mut work }) = claimed.held(transaction)? else {
        return Ok(Reported::ClaimLost);
    };
    let mut call = call_to(Peer::Interface(outbound.pair.clone()), &message, work.tally, claimed.policy);
    if message.qos() == Qos::BestEffort {
        call.policy.max_attempts = 0;
    }
    let sign = count_attempt(transaction, &call, claimed, &mut work.tally, outcome.err())?;
    let leaves_process = outbound.via == Via::ProcessThenReceiverQueue;
    match outcome {
        Ok(reply) => note_taken(transaction, &mut message, outbound, work.tally, reply)?,
        Err(failure) => {
            let Aftermath { event, park } = aftermath_of(transaction, &call, &mut work, failure, sign);
            message.note(transaction.now, event);
            match park {
                Some(mut park) => {
                    park.tally.failures = park.tally.failures.max(1);
                    message.phase = Phase::Parked(place, outbound, park);
                }
                None => carry_on(transaction, &mut message, Task::Send(place, outbound), work)?,
            }
        }
    }
    if leaves_process {
        hand_over(transaction, &mut message)?;
    }
    transaction.save(&message);
    Ok(reported(call, sign))
}

/// Its receiver has it. That is the end, unless it is a hub that is still to answer.
pub(super) fn note_taken(
    transaction: &mut Transaction,
    message: &mut Message,
    outbound: Outbound,
    tally: Tally,
    reply: &str,
) -> Applied<()> {
    let mut answer_terms = None;
    if outbound.via == Via::Hub
        && let Some(sent) = &mut message.sent
    {
        sent.was_taken = true;
        answer_terms = sent.terms;
    }
    let pair = outbound.pair;
    let attempt = tally.attempts;
    let reply = reply.to_owned();
    let Some(terms) = answer_terms else {
        // The point of a withdrawal may have come back, and its readings with it.
        let can_overwrite = outbound.via != Via::Hub && message.collected_file().is_none();
        let follows_up = can_overwrite && (message.may_land_late || message.is_withdrawal());
        message.note(transaction.now, Happened::Delivered { pair: pair.clone(), attempt, reply, follows_up });
        if !follows_up {
            return finish(transaction, message, Ending::Delivered);
        }
        let task = Task::FollowUp(message.place().cloned(), FollowUp { pair, attempts: attempt });
        message.phase = Phase::Active(task, Work::due(Tally::default(), transaction.now));
        transaction.ring(message.ringing());
        return Ok(());
    };
    let until = transaction.now + terms.within;
    message.note(transaction.now, Happened::Awaiting { pair: pair.clone(), attempt, reply, until });
    lane::leave(transaction, message.id, message.place().cloned())?;
    message.phase = Phase::Awaiting(Wait { pair, until, tally });
    Ok(())
}

pub fn report_acknowledgement(
    transaction: &mut Transaction,
    claimed: &Claimed,
    outcome: Result<&SentAck, &FailedAttempt>,
) -> Applied<Reported> {
    // Only its delivery is likely to have changed the message meanwhile.
    let key = claimed.message.key();
    let is_at_rest = claimed.message.state().is_final();
    let stored: Option<Message> = if is_at_rest { transaction.get_to_change(key)? } else { transaction.get(key)? };
    let Some(mut message) = stored else { return Ok(Reported::ClaimLost) };
    let Some(mut job) = owed_by(transaction, &message)? else { return Ok(Reported::ClaimLost) };
    let Some(mut work) = job.work().filter(|work| work.is_held_by(claimed.token)).cloned() else {
        return Ok(Reported::ClaimLost);
    };
    let call = call_to(Peer::Hub(job.connection.clone()), &message, work.tally, claimed.policy);
    let sign = count_attempt(transaction, &call, claimed, &mut work.tally, outcome.err())?;
    match outcome {
        Ok(sent) => {
            let acknowledged = Happened::Acknowledged {
                accepted: job.receipt.rejection.is_none(),
                acknowledgement_key: sent.key.clone(),
                sha256: sent.sha256.clone(),
                reply: sent.reply.clone(),
            };
            message.note(transaction.now, acknowledged);
            mark_sent(transaction, &mut message);
        }
        Err(failure) => {
            let Aftermath { event, park } = aftermath_of(transaction, &call, &mut work, failure, sign);
            // Its last attempt has no event but the failure.
            if !matches!(work.status, Status::Failed(_)) {
                message.note(transaction.now, event);
            }
            job.phase = park.map_or(AckPhase::Active(work), AckPhase::Parked);
            owing::store(transaction, &mut message, &job);
        }
    }
    transaction.save(&message);
    Ok(reported(call, sign))
}

/// Our own storage has failed `process`.
pub fn report_trouble(transaction: &mut Transaction, claimed: &Claimed, problem: &Problem) -> Applied<()> {
    let Some(Held { mut message, task, mut work }) = claimed.held(transaction)? else { return Ok(()) };
    if problem.code == Code::PayloadMissing {
        work.status = Status::Failed(problem.clone());
    } else {
        let event = work.retry_or_give_up(transaction, Step::Process, problem, &claimed.policy, None);
        message.note(transaction.now, event);
    }
    carry_on(transaction, &mut message, task, work)?;
    transaction.save(&message);
    Ok(())
}

/// An attempt that came to no call does not count, and says nothing of its peer.
fn count_attempt(
    transaction: &mut Transaction,
    call: &Call,
    claimed: &Claimed,
    tally: &mut Tally,
    failure: Option<&FailedAttempt>,
) -> Applied<Option<PeerSign>> {
    if let Some(failure) = failure {
        if !failure.was_sent {
            tally.refund(claimed.allowance);
            return Ok(None);
        }
        if !failure.may_have_arrived {
            tally.refusals += 1;
        }
    }
    Ok(Some(call.judge(transaction, claimed.allowance, failure)?))
}

fn aftermath_of(
    transaction: &Transaction,
    call: &Call,
    work: &mut Work,
    failure: &FailedAttempt,
    sign: Option<PeerSign>,
) -> Aftermath {
    let (step, code_when_down) = match call.peer {
        Peer::Interface(_) => (Step::Deliver, Code::ReceiverDown),
        Peer::Hub(_) => (Step::Acknowledge, Code::AckFailed),
    };
    if let Some(PeerSign::Park { not_before }) = sign {
        let problem = Problem { code: code_when_down, ..failure.problem.clone() };
        let event = Happened::attempt_failed(step, work.tally.attempts, &problem, None);
        return Aftermath { event, park: Some(Park { tally: work.tally, problem, not_before }) };
    }
    let is_final =
        matches!(failure.kind, FailureKind::Denial | FailureKind::Refusal) && sign != Some(PeerSign::TryAgain);
    let policy = RetryPolicy { max_attempts: if is_final { 0 } else { call.policy.max_attempts }, ..call.policy };
    let event = work.retry_or_give_up(transaction, step, &failure.problem, &policy, failure.retry_after);
    Aftermath { event, park: None }
}

fn reported(call: Call, sign: Option<PeerSign>) -> Reported {
    if sign == Some(PeerSign::Back) { Reported::PeerIsBack(call.peer) } else { Reported::Recorded }
}

#[cfg(test)]
mod tests {
    use gridpost_domain::State;

    use super::*;
    use crate::testing::*;

    #[test]
    fn a_delivery_waits_fails_and_holds_its_lane() {
        let mut ledger = TestLedger::default();
        let id = ledger.routed("m", EOIO);
        let next = ledger.routed("next", EOIO);
        for state in [State::Waiting, State::Failed] {
            ledger.deliver(id, Some(FailureKind::Temporary));
            assert_eq!((ledger.standing(id).0, ledger.standing(next).0), (state, State::Holding));
            assert!(ledger.claim(id).is_none());
            ledger.now += LEASE;
        }
    }

    #[test]
    fn a_delivered_head_starts_its_successor() {
        let mut ledger = TestLedger::default();
        let id = ledger.routed("m", EOIO);
        let next = ledger.routed("next", EOIO);
        ledger.deliver(id, None);
        assert_eq!(
            (ledger.standing(next).0, ledger.message(next).sequence(), ledger.rung().len()),
            (State::Queued, Some(2), 1)
        );
    }

    #[test]
    fn a_refusal_and_any_failure_of_best_effort_are_final() {
        let mut ledger = TestLedger::default();
        for (qos, kind) in [(EO, FailureKind::Refusal), (Qos::BestEffort, FailureKind::Temporary)] {
            let id = ledger.routed(qos.as_str(), qos);
            ledger.deliver(id, Some(kind));
            assert_eq!(ledger.standing(id), (State::Failed, Some(Code::DeliveryFailed)));
        }
    }

    #[test]
    fn a_failed_probe_parks_and_a_reply_ends_the_outage() {
        let mut ledger = TestLedger::default();
        let probe = ledger.outage(TestLedger::acknowledge);
        let second_probe = ledger.routed("m", EO);
        ledger.now += LEASE;
        assert_eq!(ledger.acknowledge(probe, Some(FailureKind::Temporary)), Reported::Recorded);
        assert!(matches!(ledger.ack(probe).unwrap().phase, AckPhase::Parked(_)));
        ledger.now += LEASE;
        assert_eq!(ledger.acknowledge(second_probe, None), Reported::PeerIsBack(Peer::Hub(connection())));
        assert_eq!(
            (ledger.message(second_probe).acknowledgement, ledger.ack(second_probe)),
            (crate::Acknowledgement::Sent, None)
        );
    }

    #[test]
    fn trouble_is_retried_unless_the_payload_is_gone() {
        let mut ledger = TestLedger::default();
        for (code, state) in [(Code::StorageUnavailable, State::Waiting), (Code::PayloadMissing, State::Failed)] {
            let id = ledger.admitted(code.as_str(), EO);
            let claimed = ledger.claim(id).unwrap();
            ledger.apply(|transaction, _| report_trouble(transaction, &claimed, &problem(code)));
            assert_eq!(ledger.standing(id), (state, Some(code)));
        }
    }
}
