//! Answers the rings on a queue. `process`, `deliver` and `ack` are all this one loop.

use std::time::Duration;

use gridpost_domain::{MessageId, RetryPolicy, cause_chain, digest_parts};
use tracing::Instrument;

use crate::claim::{Claimed, Slots};
use crate::delivery::{self, Attempted};
use crate::invocation::until;
use crate::ledger::{AckJob, Entity, Job, Lane, Message, Readiness, Stage, Transaction};
use crate::ports::{Answer, Blob, CallError, Key, Queue, Ring};
use crate::{Invocation, Result, acknowledge, keys, process, sweep};

const PARALLEL_ATTEMPTS: u32 = 5;
/// Attempts start only in this first part of an invocation, so that each gets its whole time-out.
const STARTING_PERCENT: i32 = 25;
const WAIT_AFTER_TROUBLE: Duration = Duration::from_secs(10);
/// Enough to postpone the unfinished rings and return.
const CLOSING_TIME: Duration = Duration::from_secs(2);
/// How many parked messages a worker wakes when their receiver is back. `sweep` wakes the rest.
const WOKEN_ON_RECOVERY: usize = 200;

pub struct QueueMessage {
    pub id: String,
    pub receipt: String,
    pub body: String,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct BatchOutcome {
    /// The ids of the queue messages that are to come back.
    pub kept: Vec<String>,
    pub set_aside: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Next {
    Done,
    After(Duration),
    SetAside,
}

pub(crate) struct Worker<'a> {
    invocation: Invocation<'a>,
    queue: Queue,
    slots: Slots,
    /// The latest reply from a receiver, for a caller who waits for it.
    pub last_reply: std::cell::Cell<Option<Result<Answer, CallError>>>,
}

/// The order of a batch does not matter, because the ledger keeps order. So no ring waits for another.
pub async fn answer_batch(invocation: &Invocation<'_>, queue: &Queue, batch: &[QueueMessage]) -> BatchOutcome {
    let answer_all = async |invocation: &Invocation<'_>| {
        let worker = Worker::new(invocation, queue);
        futures::future::join_all(batch.iter().map(|message| worker.answer(message))).await
    };
    let answers = invocation.with_outbox(answer_all).await;
    let mut outcome = BatchOutcome::default();
    for (message, next) in batch.iter().zip(answers) {
        match next {
            Next::Done => {}
            Next::After(_) => outcome.kept.push(message.id.clone()),
            Next::SetAside => outcome.set_aside += 1,
        }
    }
    outcome
}

impl<'a> Worker<'a> {
    pub fn new(invocation: &Invocation<'a>, queue: &Queue) -> Self {
        let (invocation, slots) = (invocation.reading(queue), Slots::new(PARALLEL_ATTEMPTS));
        Self { invocation, queue: queue.clone(), slots, last_reply: Default::default() }
    }

    async fn answer(&self, message: &QueueMessage) -> Next {
        let work = async {
            match serde_json::from_str(&message.body) {
                Ok(ring) => self.drain(&ring).await,
                Err(_) => self.set_aside(message).await,
            }
        };
        let time = self.invocation.time_left().saturating_sub(CLOSING_TIME);
        let next = match tokio::time::timeout(time, work).await {
            Ok(Ok(next)) => next,
            Ok(Err(error)) => {
                tracing::warn!(error = cause_chain(&error), "a ring will be answered later");
                Next::After(WAIT_AFTER_TROUBLE)
            }
            Err(_) => Next::After(WAIT_AFTER_TROUBLE),
        };
        if let Next::After(wait) = next {
            let postponed = self.invocation.store.doorbell.postpone(&self.queue, &message.receipt, wait);
            if !matches!(tokio::time::timeout(CLOSING_TIME / 2, postponed).await, Ok(Ok(()))) {
                tracing::warn!("could not postpone a ring; sweep will ring again");
            }
        }
        next
    }

    async fn set_aside(&self, message: &QueueMessage) -> Result<Next> {
        let key = format!("{}{}", keys::SET_ASIDE, digest_parts(&[&message.id]));
        self.invocation.services.data.create(&key, Blob::new(message.body.clone(), "text/plain")).await?;
        tracing::error!(key, "a queue message could not be read, and was set aside");
        Ok(Next::SetAside)
    }

    pub async fn finish_now(&self, id: MessageId) -> Result<()> {
        self.drain(&Ring::Message(id)).await.map(drop)
    }

    /// Works on whatever the ring points at until nothing there is ready, or time is up.
    async fn drain(&self, ring: &Ring) -> Result<Next> {
        let mut is_first_look = true;
        loop {
            let (job, message) = self.look_at(ring, std::mem::take(&mut is_first_look)).await?;
            let now = self.invocation.now();
            match job.readiness(now) {
                Readiness::Idle => return Ok(Next::Done),
                Readiness::NotBefore(time) if until(now, time) > Job::LONGEST_SHORT_WAIT => return Ok(Next::Done),
                Readiness::NotBefore(time) => return Ok(Next::After(until(now, time))),
                Readiness::Ready => {}
            }
            let slot = self.slots.take(&job, message.as_ref()).await;
            if !self.invocation.is_within(STARTING_PERCENT) {
                return Ok(Next::After(Duration::ZERO));
            }
            let receiver_is_back = match (ring, &message) {
                (Ring::Acknowledgement(id), _) => acknowledge::attempt(&self.invocation, *id).await.map(|()| false)?,
                (_, Some(message)) => self.attempt(message).instrument(span_of(message)).await?,
                (_, None) => false,
            };
            drop(slot);
            if let Some(pair) = message.and_then(|message| message.pair).filter(|_| receiver_is_back) {
                let woken = sweep::wake_parked(&self.invocation.store, &pair.receiver, WOKEN_ON_RECOVERY).await?;
                futures::future::join_all(woken.iter().map(|ring| Box::pin(self.drain(ring)))).await;
            }
        }
    }

    /// The job behind a ring. One that is not this queue's to do counts as idle.
    async fn look_at(&self, ring: &Ring, is_first: bool) -> Result<(Job, Option<Message>)> {
        let id = match ring {
            Ring::Acknowledgement(id) if self.queue == Queue::Acknowledgements => {
                let ack: Option<AckJob> = self.read(AckJob::key_of(*id), is_first).await?;
                return Ok((ack.map(|ack| ack.job).unwrap_or_default(), None));
            }
            Ring::Acknowledgement(_) => None,
            Ring::Message(id) => Some(*id),
            Ring::Lane(lane) => self.read::<Lane>(Lane::key_of(lane), is_first).await?.and_then(|lane| lane.head),
        };
        let Some(id) = id else { return Ok((Job::default(), None)) };
        let message = self.read(Message::key_of(id), is_first).await?.filter(|message| self.is_ours(message));
        Ok((message.as_ref().map(|message| message.job.clone()).unwrap_or_default(), message))
    }

    /// After an attempt our own last write will do, because whoever changes more brings a ring of their own.
    async fn read<T: Entity>(&self, key: Key, is_first_look: bool) -> Result<Option<T>> {
        let store = &self.invocation.store;
        if is_first_look { store.get(key).await } else { store.recall(key).await }
    }

    fn is_ours(&self, message: &Message) -> bool {
        message.queue().as_ref() == Some(&self.queue) && !message.is_parked
    }

    /// Returns whether a receiver that counted as down has answered.
    async fn attempt(&self, seen: &Message) -> Result<bool> {
        let (invocation, lease) = (&self.invocation, self.invocation.new_lease());
        let claim = async |transaction: &mut Transaction<'_>| {
            let latest = transaction.latest(seen).await?;
            let Some(message) = latest.filter(|message| self.is_ours(message)) else { return Ok(None) };
            if message.job.is_held_by(lease.token) {
                let is_probe = message.job.spent == seen.job.spent;
                return Ok(Some(Claimed { message, token: lease.token, is_probe }));
            }
            match message.stage {
                _ if message.job.readiness(transaction.now) != Readiness::Ready => Ok(None),
                Stage::Deliver(_) => delivery::claim(invocation.config(), transaction, message, lease).await,
                _ => transaction.claim(message, lease, Some(RetryPolicy::default().max_attempts)).await,
            }
        };
        let Some(claimed) = invocation.store.transact(claim).await? else { return Ok(false) };
        if !matches!(claimed.message.stage, Stage::Deliver(_)) {
            return process::attempt(invocation, claimed).await.map(|()| false);
        }
        let Attempted { reply, receiver_is_back } = delivery::attempt(invocation, &claimed).await?;
        self.last_reply.set(Some(reply));
        Ok(receiver_is_back)
    }
}

pub(crate) fn span_of(message: &Message) -> tracing::Span {
    tracing::info_span!("message", message_id = %message.id, namespace_id = %message.namespace())
}
