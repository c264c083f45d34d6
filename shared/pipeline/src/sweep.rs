//! The safety net: rings again for overdue work, and wakes what was parked for a receiver that is back.

use std::collections::BTreeMap;

use futures::StreamExt;
use gridpost_config::Config;
use gridpost_domain::{ReceiverId, State, cause_chain};
use serde::Serialize;

use crate::delivery::Breaker;
use crate::ledger::{AckJob, Message, Shelf, Stage, Store, Summary, Transaction, Via};
use crate::ports::{Queue, Ring};
use crate::settings::Pointer;
use crate::{Invocation, Result};

const RINGS_FOR_AN_IDLE_QUEUE: usize = 5000;
/// A queue with a backlog probably still holds the first rings, so only a few are repeated.
const RINGS_FOR_A_BUSY_QUEUE: usize = 50;
const BUSY_BACKLOG: u64 = 100;
const ENTRIES_PER_SHARD: usize = 20_000;
const PARALLEL_WRITES: usize = 16;
const WORKING_PERCENT: i32 = 60;

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize)]
pub struct SweepReport {
    pub overdue: usize,
    pub rung: usize,
    pub woken: usize,
}

pub async fn sweep(invocation: &Invocation<'_>) -> Result<SweepReport> {
    invocation.with_outbox(ring_and_wake).await
}

async fn ring_and_wake(invocation: &Invocation<'_>) -> Result<SweepReport> {
    let store = &invocation.store;
    let overdue = store.browse(&Shelf::Due, (None, Some(store.now())), ENTRIES_PER_SHARD).await?;
    let mut report = SweepReport { overdue: overdue.len(), ..SweepReport::default() };
    let mut by_queue: BTreeMap<Queue, Vec<Summary>> = BTreeMap::new();
    for summary in overdue {
        by_queue.entry(summary.queue.clone().unwrap_or(Queue::Inbound)).or_default().push(summary);
    }
    let mut chosen = Vec::new();
    for (queue, mut summaries) in by_queue {
        let is_busy = summaries.len() > RINGS_FOR_A_BUSY_QUEUE
            && store.doorbell.backlog(&queue).await.is_ok_and(|backlog| backlog > BUSY_BACKLOG);
        summaries.sort_by_key(|summary| summary.received_at);
        summaries.truncate(if is_busy { RINGS_FOR_A_BUSY_QUEUE } else { RINGS_FOR_AN_IDLE_QUEUE });
        chosen.extend(summaries.into_iter().enumerate());
    }
    // The queues take turns, in case time runs out.
    chosen.sort_by_key(|(turn, _)| *turn);
    let ring_all = futures::stream::iter(&chosen)
        .take_while(|_| std::future::ready(invocation.is_within(WORKING_PERCENT)))
        .map(|(_, summary)| ring_again(invocation, summary))
        .buffer_unordered(PARALLEL_WRITES)
        .fold(0, async |count, rung| count + usize::from(logged(rung).unwrap_or(false)));
    let (rung, woken) = futures::join!(ring_all, wake_receivers(store, invocation.config()));
    (report.rung, report.woken) = (rung, woken?);
    Ok(report)
}

/// One item's trouble must not keep the others from being swept.
fn logged<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|error| tracing::warn!(error = cause_chain(error), "could not sweep an item")).ok()
}

/// Returns whether the item was overdue.
async fn ring_again(invocation: &Invocation<'_>, summary: &Summary) -> Result<bool> {
    let ring_acknowledgement = async |transaction: &mut Transaction<'_>| {
        let Some(mut ack) = transaction.get::<AckJob>(AckJob::key_of(summary.id)).await? else { return Ok(false) };
        let is_overdue = ack.job.take_sweep(transaction.now);
        if is_overdue {
            transaction.ring(ack.ringing());
        }
        transaction.put(&ack);
        Ok(is_overdue)
    };
    let ring_message = async |transaction: &mut Transaction<'_>| {
        let Some(mut message) = transaction.get::<Message>(Message::key_of(summary.id)).await? else {
            return Ok(false);
        };
        if !message.job.take_sweep(transaction.now) {
            // Saving moves its entry on to the time at which it will be.
            if message.job.sweep_at.is_some() {
                transaction.save(message);
            }
            return Ok(false);
        }
        // A removed receiver has no queue to ring. `process` takes the message, and fails it if that is still so.
        if let Some(Queue::Receiver(receiver)) = message.queue()
            && !invocation.config().receivers.contains_key(&receiver)
        {
            message.stage = Stage::Deliver(Via::Process);
        }
        transaction.ring_for(&message);
        transaction.save(message);
        Ok(true)
    };
    match summary.is_acknowledgement() {
        true => invocation.store.transact(ring_acknowledgement).await,
        false => invocation.store.transact(ring_message).await,
    }
}

/// Wakes the parked messages of every receiver that is neither paused nor down, and one probe for each that is down.
pub async fn wake_receivers(store: &Store, config: &Config) -> Result<usize> {
    let receivers = Pointer::read(store).await?.receivers_ever;
    let unpaused: Vec<&ReceiverId> =
        receivers.iter().filter(|id| config.receivers.get(*id).is_none_or(|it| it.enabled)).collect();
    let keys: Vec<_> = unpaused.iter().map(|id| Breaker::key_of(id)).collect();
    let breakers: Vec<Option<Breaker>> = store.get_many(&keys).await?;
    let wake = async |(receiver, breaker): (&ReceiverId, Option<Breaker>)| {
        let limit = match breaker.and_then(|breaker| breaker.outage).filter(|_| config.receivers.contains_key(receiver))
        {
            None => RINGS_FOR_AN_IDLE_QUEUE,
            Some(outage) if outage.probe_at <= store.now() => 1,
            Some(_) => return 0,
        };
        logged(wake_parked(store, receiver, limit).await).map_or(0, |woken| woken.len())
    };
    let woken = futures::stream::iter(unpaused.into_iter().zip(breakers)).map(wake).buffer_unordered(4);
    Ok(woken.fold(0, async |total, count| total + count).await)
}

/// Returns the rings of the messages that it woke, longest parked first.
pub(crate) async fn wake_parked(store: &Store, receiver: &ReceiverId, limit: usize) -> Result<Vec<Ring>> {
    let parked = store.browse(&Shelf::Parked(receiver.clone()), (None, None), limit).await?;
    let wake = async |summary: &Summary| {
        let unpark = async |transaction: &mut Transaction<'_>| {
            let message: Option<Message> = transaction.get(Message::key_of(summary.id)).await?;
            let Some(mut message) = message.filter(|message| message.is_parked) else { return Ok(None) };
            let not_before = message.job.due.filter(|due| *due > transaction.now);
            transaction.make_due(&mut message);
            if let Some(due) = not_before {
                message.state = State::Waiting;
                message.job.schedule(transaction.now, due);
            }
            let ring = message.ring();
            transaction.save(message);
            Ok(Some(ring))
        };
        logged(store.transact(unpark).await).flatten()
    };
    Ok(futures::stream::iter(&parked)
        .map(wake)
        .buffered(PARALLEL_WRITES)
        .filter_map(std::future::ready)
        .collect()
        .await)
}
