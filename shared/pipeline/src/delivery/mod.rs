//! One attempt to hand a message to its receiver.

mod breaker;
mod render;
mod templates;

use gridpost_config::{Config, Interface, Receiver};
use gridpost_domain::{Code, Pair, Problem, Qos, RetryPolicy, State};

pub use self::breaker::Breaker;
use self::breaker::Passage;
pub use self::render::{Rendered, Sources, render};
use crate::claim::Claimed;
use crate::invocation::as_payload;
use crate::ledger::{Happened, Lease, Message, Origin, Stage, Step, Transaction, Via};
use crate::ports::{Answer, CallError, Delivery, Failure};
use crate::{Invocation, Result};

pub(crate) struct Attempted {
    pub reply: Result<Answer, CallError>,
    pub receiver_is_back: bool,
}

/// Technical routing: the channel of a message's pair, as it is configured now.
fn destination<'a>(
    config: &'a Config,
    message: &'a Message,
) -> Result<(&'a Pair, &'a Receiver, &'a Interface), Problem> {
    let pair = message.pair.as_ref().ok_or_else(|| Problem::new(Code::UnknownReceiver, "it has no receiver"))?;
    let (receiver, interface) = config
        .interface(pair)
        .ok_or_else(|| Problem::new(Code::UnknownReceiver, format!("{pair} is not in the configuration")))?;
    if !receiver.allows(message.namespace()) {
        let detail = format!("receiver {} does not allow namespace {}", pair.receiver, message.namespace());
        return Err(Problem::new(Code::NamespaceNotAllowed, detail));
    }
    Ok((pair, receiver, interface))
}

fn policy_for(message: &Message, receiver: &Receiver) -> RetryPolicy {
    let max_attempts = if message.qos == Qos::BestEffort { 1 } else { receiver.retry.max_attempts };
    RetryPolicy { max_attempts, ..receiver.retry }
}

/// Claims a message that is ready, unless its receiver is gone, paused or down.
pub(crate) async fn claim(
    config: &Config,
    transaction: &mut Transaction<'_>,
    mut message: Message,
    lease: Lease,
) -> Result<Option<Claimed>> {
    let (pair, policy, is_enabled) = match destination(config, &message) {
        Ok((pair, receiver, _)) => (pair.clone(), policy_for(&message, receiver), receiver.enabled),
        Err(problem) => {
            transaction.fail(&mut message, problem).await?;
            transaction.save(message);
            return Ok(None);
        }
    };
    if !is_enabled {
        let problem = Problem::new(Code::ReceiverPaused, format!("receiver {} is paused", pair.receiver));
        // A caller who waits is told that it failed, so it must not go out later by itself.
        if message.qos == Qos::BestEffort && matches!(message.origin, Origin::Submitted { .. }) {
            transaction.fail(&mut message, problem).await?;
        } else {
            move_to_receiver_queue(transaction, &mut message).await?;
            park(&mut message, State::Holding, problem, transaction.now);
        }
        transaction.save(message);
        return Ok(None);
    }
    let passage = match message.qos {
        Qos::BestEffort => Passage::Open,
        _ => Breaker::passage(transaction, &pair.receiver, &message, &policy).await?,
    };
    match passage {
        Passage::Open => transaction.claim(message, lease, Some(policy.max_attempts)).await,
        Passage::Probe => transaction.claim(message, lease, None).await,
        Passage::Barred => {
            if message.stage == Stage::Deliver(Via::ProcessThenReceiverQueue) {
                move_to_receiver_queue(transaction, &mut message).await?;
            }
            let problem = Problem::new(Code::ReceiverDown, format!("receiver {} counts as down", pair.receiver));
            park(&mut message, State::Waiting, problem, transaction.now);
            transaction.save(message);
            Ok(None)
        }
    }
}

/// A parked message costs nothing until its receiver is back, and is then due at `not_before`.
fn park(message: &mut Message, state: State, problem: Problem, not_before: jiff::Timestamp) {
    message.job.stop();
    message.job.due = Some(not_before);
    message.is_parked = true;
    message.state = state;
    message.problem = Some(problem);
}

async fn move_to_receiver_queue(transaction: &mut Transaction<'_>, message: &mut Message) -> Result<()> {
    if message.stage != Stage::Deliver(Via::ReceiverQueue) && message.qos == Qos::ExactlyOnce {
        message.stage = Stage::Deliver(Via::ReceiverQueue);
        transaction.leave_lane(message).await?;
        transaction.ring_for(message);
    }
    Ok(())
}

pub(crate) async fn attempt(invocation: &Invocation<'_>, claimed: &Claimed) -> Result<Attempted> {
    // The claim checked this against the same configuration.
    let (pair, receiver, interface) = destination(invocation.config(), &claimed.message)
        .map_err(|problem| crate::StorageError::unreadable("the destination", problem))?;
    let policy = policy_for(&claimed.message, receiver);
    let prepared = prepare(invocation, &claimed.message, interface).await;
    let reply = match &prepared {
        Err(error) => Err(error.clone()),
        Ok(delivery) => invocation.services.courier_for(&interface.channel).deliver(delivery).await,
    };
    let was_sent = prepared.is_ok() && !reply.as_ref().is_err_and(|error| error.failure == Failure::NotAttempted);
    drop(prepared);
    tracing::info!(%pair, attempt = claimed.message.job.attempts, delivered = reply.is_ok(), "attempted a delivery");

    let record_outcome = async |transaction: &mut Transaction<'_>| {
        transaction.prefetch([Message::key_of(claimed.message.id), Breaker::key_of(&pair.receiver)]).await?;
        let Some(mut message) = transaction.claimed(&claimed.message, claimed.token).await? else { return Ok(false) };
        let breaker = Breaker::read(transaction, &pair.receiver).await?;
        let mut receiver_is_back = false;
        if !was_sent {
            message.job.refund(claimed.is_probe);
        } else if reply.as_ref().err().is_none_or(|error| error.failure == Failure::Permanent) {
            receiver_is_back = breaker.note_answer(transaction);
        } else if !claimed.is_probe && message.job.spent == 1 {
            breaker.note_first_failure(transaction, &message, &policy);
        } else if let (true, Err(error)) = (claimed.is_probe, &reply)
            && breaker.note_failed_probe(transaction, &message, error.retry_after)
        {
            let problem = Problem::new(Code::ReceiverDown, &error.detail);
            message
                .note(transaction.now, Happened::attempt_failed(Step::Deliver, message.job.attempts, &problem, None));
            let not_before = transaction.now + Breaker::bounded(error.retry_after);
            park(&mut message, State::Waiting, problem, not_before);
        }
        match &reply {
            Ok(answer) => {
                let (pair, attempt, answer) = (pair.clone(), message.job.attempts, answer.summary.clone());
                message.note(transaction.now, Happened::Delivered { pair, attempt, answer });
                transaction.finish(&mut message, State::Delivered, None).await?;
            }
            Err(_) if message.is_parked => {}
            Err(error) => note_failure(transaction, &mut message, error, &policy).await?,
        }
        if message.stage == Stage::Deliver(Via::ProcessThenReceiverQueue) {
            move_to_receiver_queue(transaction, &mut message).await?;
        }
        transaction.save(message);
        Ok(receiver_is_back)
    };
    let receiver_is_back = invocation.store.transact(record_outcome).await?;
    Ok(Attempted { reply, receiver_is_back })
}

async fn note_failure(
    transaction: &mut Transaction<'_>,
    message: &mut Message,
    error: &CallError,
    policy: &RetryPolicy,
) -> Result<()> {
    let code = if error.failure == Failure::NotAttempted { Code::StorageUnavailable } else { Code::DeliveryFailed };
    let is_hopeless = error.failure == Failure::Permanent || message.qos == Qos::BestEffort;
    let policy = RetryPolicy { max_attempts: if is_hopeless { 0 } else { policy.max_attempts }, ..*policy };
    transaction.retry_later(message, Problem::new(code, &error.detail), &policy, error.retry_after).await
}

async fn prepare<'a>(
    invocation: &Invocation<'_>,
    message: &Message,
    interface: &'a Interface,
) -> Result<Delivery<'a>, CallError> {
    let (needs_payload, needs_record) = render::needs(interface);
    let services = invocation.services;
    let payload = if needs_payload { Some(services.payload_of(message).await?) } else { None };
    let record = match message.record_key().filter(|_| needs_record) {
        Some(key) => Some(services.stored(&key).await?.bytes),
        None => None,
    };
    let sources = Sources { payload: payload.as_ref().map(|blob| as_payload(blob, message.wrapper())), record };
    let Rendered { body, content_type, file_name } = render(invocation.config(), message, interface, &sources)
        .map_err(|reason| CallError::new(Failure::Permanent, reason))?;
    Ok(Delivery {
        message_id: message.id,
        interface,
        headers: render::headers(message),
        order_group: message
            .place
            .as_ref()
            .filter(|_| message.queue_name.is_some())
            .map_or(message.id.to_string(), |place| place.lane.clone()),
        file_name,
        body,
        content_type,
        timeout: invocation.call_timeout(interface.timeout),
    })
}
