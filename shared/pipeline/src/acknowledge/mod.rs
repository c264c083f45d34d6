//! One attempt to answer the sender, over the connection that fetched the message.

mod send;

use gridpost_config::Connection;
use gridpost_domain::{AckState, Code, Problem, RetryPolicy};
use jiff::Timestamp;
use tracing::Instrument;

use self::send::send;
use crate::breaker::{Attempt, Breaker, Passage, Peer, Sign};
use crate::claim::refusal;
use crate::ledger::{AckJob, Entity, Happened, Lease, Message, Readiness, Step, Transaction};
use crate::ports::{CallError, Failure};
use crate::worker::span_of;
use crate::{Invocation, Result, keys};

/// Returns the hub, if it counted as down and has answered.
pub(crate) async fn attempt(invocation: &Invocation<'_>, seen: &AckJob) -> Result<Option<Peer>> {
    let (id, lease) = (seen.message_id, invocation.new_lease());
    let claim = async |transaction: &mut Transaction<'_>| claim(invocation, transaction, seen, lease).await;
    let Some((ack, message, is_probe)) = invocation.store.transact(claim).await? else { return Ok(None) };
    let called = send(invocation, &ack, &message).instrument(span_of(&message)).await;
    let (hub, policy) = (ack.connection.map(Peer::Hub).filter(|_| called.is_ok()), policy_of(invocation, &message));
    let sent = called.and_then(|(sha256, reply)| Ok((sha256, reply?)));
    let sent = sent.map_err(|error| error.after(ack.job.may_have_arrived_before()));
    span_of(&message).in_scope(|| tracing::info!(sent = sent.is_ok(), "attempted an acknowledgement"));

    let record_outcome = async |transaction: &mut Transaction<'_>| {
        let held = read(transaction, seen).await?.filter(|(ack, _)| ack.job.is_held_by(lease.token));
        let Some((mut ack, mut message)) = held else { return Ok(None) };
        let mut sign = None;
        if let Some(peer) = &hub {
            let call = Attempt { peer, id, original: id, job: &ack.job, policy: &policy };
            sign = Some(call.judge(transaction, is_probe, sent.as_ref().err()).await?);
        } else {
            ack.job.refund(is_probe);
        }
        match &sent {
            Ok((sha256, answer)) => {
                let (accepted, acknowledgement_key) = (ack.rejection.is_none(), keys::acknowledgement(id));
                let (sha256, answer) = (sha256.clone(), answer.summary.clone());
                message.note(transaction.now, Happened::Acknowledged { accepted, acknowledgement_key, sha256, answer });
                transaction.settle_acknowledgement(&mut message, AckState::Sent);
                transaction.save(message);
            }
            Err(error) => note_failure(transaction, ack, message, (error, sign), &policy),
        }
        Ok(sign)
    };
    let sign = invocation.record(record_outcome).await?;
    Ok(hub.filter(|_| sign == Some(Sign::Answered { ends_outage: true })))
}

/// With whether it is a probe.
async fn claim(
    invocation: &Invocation<'_>,
    transaction: &mut Transaction<'_>,
    seen: &AckJob,
    lease: Lease,
) -> Result<Option<(AckJob, Message, bool)>> {
    let id = seen.message_id;
    let Some((mut ack, message)) = read(transaction, seen).await? else {
        // Its message has been deleted by hand. Left in place, it would be due for ever.
        transaction.delete(seen.key());
        return Ok(None);
    };
    if ack.job.is_held_by(lease.token) {
        let is_probe = ack.job.spent == seen.job.spent;
        return Ok(Some((ack, message, is_probe)));
    }
    if ack.is_parked
        || invocation.is_behind(ack.config_version)
        || ack.job.readiness(transaction.now) != Readiness::Ready
    {
        return Ok(None);
    }
    let policy = policy_of(invocation, &message);
    ack.connection = message.hub().map(|hub| hub.connection.clone());
    let passage = match ack.connection.clone().filter(|_| connection_of(invocation, &message).is_some()).map(Peer::Hub)
    {
        Some(peer) => {
            Attempt { peer: &peer, id, original: id, job: &ack.job, policy: &policy }.passage(transaction).await?
        }
        None => Passage::Open,
    };
    let allowance = match passage {
        Passage::Open => Some(policy.max_attempts),
        Passage::Probe => None,
        Passage::Barred => {
            park(transaction, ack, Problem::new(Code::AckFailed, "its hub counts as down"), transaction.now);
            return Ok(None);
        }
    };
    if let Some(problem) = refusal(ack.job.claim(lease, allowance), Step::Acknowledge) {
        fail(transaction, ack, message, problem);
        return Ok(None);
    }
    transaction.put(&ack);
    Ok(Some((ack, message, allowance.is_none())))
}

/// There is no sign where no call was made.
fn note_failure(
    transaction: &mut Transaction<'_>,
    mut ack: AckJob,
    mut message: Message,
    (error, sign): (&CallError, Option<Sign>),
    policy: &RetryPolicy,
) {
    let (now, problem) = (transaction.now, Problem::new(Code::AckFailed, &error.detail));
    ack.job.refusals += u32::from(sign.is_some() && !error.may_have_arrived());
    if let Some(Sign::Park { not_before }) = sign {
        message.note(now, Happened::attempt_failed(Step::Acknowledge, ack.job.attempts, &problem, None));
        park(transaction, ack, problem, not_before);
        return transaction.save(message);
    }
    let is_final = error.failure == Failure::Permanent && sign != Some(Sign::TryAgain);
    if is_final || ack.job.spent >= policy.max_attempts {
        return fail(transaction, ack, message, problem);
    }
    ack.job.failures += 1;
    let due = now + policy.delay(ack.job.failures, error.retry_after, transaction.random);
    message.note(now, Happened::attempt_failed(Step::Acknowledge, ack.job.attempts, &problem, Some(due)));
    ack.job.schedule(now, due);
    ack.problem = Some(problem);
    transaction.put(&ack);
    transaction.save(message);
}

fn park(transaction: &mut Transaction<'_>, mut ack: AckJob, problem: Problem, not_before: Timestamp) {
    ack.job.park(not_before);
    (ack.is_parked, ack.problem) = (true, Some(problem));
    transaction.put(&ack);
}

fn policy_of(invocation: &Invocation<'_>, message: &Message) -> RetryPolicy {
    connection_of(invocation, message).map(|connection| connection.retry).unwrap_or_default()
}

async fn read(transaction: &mut Transaction<'_>, seen: &AckJob) -> Result<Option<(AckJob, Message)>> {
    let breaker = seen.connection.clone().map(|connection| Breaker::key_of(&Peer::Hub(connection)));
    transaction.prefetch([seen.key(), Message::key_of(seen.message_id)].into_iter().chain(breaker)).await?;
    Ok(transaction.get(seen.key()).await?.zip(transaction.get(Message::key_of(seen.message_id)).await?))
}

fn fail(transaction: &mut Transaction<'_>, mut ack: AckJob, mut message: Message, problem: Problem) {
    message.note(transaction.now, Happened::failed(Step::Acknowledge, &problem));
    message.ack = Some(AckState::Failed);
    ack.job.stop();
    ack.problem = Some(problem);
    transaction.put(&ack);
    transaction.save(message);
}

fn connection_of<'a>(invocation: &'a Invocation<'_>, message: &Message) -> Option<&'a Connection> {
    invocation.config().connections.get(&message.hub()?.connection)
}
