//! Answers the rings on a queue. `process`, `deliver` and `ack` are all this one loop.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use gridpost_domain::{MessageId, cause_chain, digest_parts};
use gridpost_hub::{Drafts, acknowledge};
use gridpost_ledger::commands::{claim, presume};
use gridpost_ledger::{AckJob, Job, Lane, Message, Peer, Queue, Readiness, Result, Ring, Stage, keys, until};
use gridpost_runtime::ports::Blob;
use gridpost_runtime::{CLOSING_TIME, Invocation, Slots, span_of};
use tokio::sync::Semaphore;
use tracing::Instrument;

use crate::deliver::{self, Attempted};
use crate::process;
use crate::wake::wake_recovered;

const SLOTS: u32 = 10;
/// Half the slots, so that a peer that hangs leaves room for the others in the batch.
const ATTEMPTS_PER_PEER: usize = 5;
/// Attempts start only in this first part of an invocation, so that each gets its whole time-out.
const STARTING_PERCENT: i32 = 25;
const PREPARING_TIME: Duration = Duration::from_secs(3);
const WAIT_AFTER_TROUBLE: Duration = Duration::from_secs(10);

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

/// What a ring points at.
enum Work {
    Message(Box<Message>),
    Acknowledgement(Box<AckJob>),
}

impl Work {
    fn job(&self) -> &Job {
        match self {
            Self::Message(message) => &message.job,
            Self::Acknowledgement(ack) => &ack.job,
        }
    }

    fn peer(&self) -> Option<Peer> {
        match self {
            Self::Message(message) => message.pair.clone().map(Peer::Interface),
            Self::Acknowledgement(ack) => ack.connection.clone().map(Peer::Hub),
        }
    }

    fn config_version(&self) -> u64 {
        match self {
            Self::Message(message) => message.config_version,
            Self::Acknowledgement(ack) => ack.config_version,
        }
    }
}

pub(crate) struct Worker<'a> {
    invocation: Invocation<'a>,
    queue: Queue,
    slots: Slots,
    turns: RefCell<BTreeMap<Option<Peer>, Rc<Semaphore>>>,
    /// No worker has had these rings before, so none of them has ended one.
    is_first_receipt: bool,
    drafts: Drafts,
}

/// The order of a batch does not matter, because the ledger keeps order. So no ring waits for another.
pub async fn answer_batch(invocation: &Invocation<'_>, queue: &Queue, batch: &[QueueMessage]) -> BatchOutcome {
    answer_rings(invocation, queue, batch, false).await
}

/// As [`answer_batch`], for rings that are all received for the first time. Some work then needs no claim.
pub async fn answer_new_batch(invocation: &Invocation<'_>, queue: &Queue, batch: &[QueueMessage]) -> BatchOutcome {
    answer_rings(invocation, queue, batch, true).await
}

async fn answer_rings(
    invocation: &Invocation<'_>,
    queue: &Queue,
    batch: &[QueueMessage],
    is_first_receipt: bool,
) -> BatchOutcome {
    let answer_all = async |invocation: &Invocation<'_>| {
        let worker = Worker { is_first_receipt, ..Worker::new(invocation, queue) };
        let rings = Vec::from_iter(batch.iter().map(|message| serde_json::from_str(&message.body).ok()));
        // Whatever this leaves undone, each ring does for itself.
        let _ = tokio::time::timeout(PREPARING_TIME, worker.prepare(Vec::from_iter(rings.iter().flatten()))).await;
        futures::future::join_all(batch.iter().zip(&rings).map(|(message, ring)| worker.answer(message, ring))).await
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
        let (invocation, slots) = (invocation.reading(queue), Slots::new(SLOTS));
        let (turns, is_first_receipt, drafts) = Default::default();
        Self { invocation, queue: queue.clone(), slots, turns, is_first_receipt, drafts }
    }

    /// What is cheaper for a whole batch than for each ring.
    async fn prepare(&self, rings: Vec<&Ring>) -> Result<()> {
        let (store, mut messages, mut lanes, mut owing) = (&self.invocation.store, Vec::new(), Vec::new(), Vec::new());
        for ring in rings {
            match ring {
                Ring::Message(id) => messages.push(*id),
                Ring::Lane(lane) => lanes.push(Lane::key_of(lane)),
                Ring::Acknowledgement(id) => owing.push(*id),
            }
        }
        let lanes = store.get_many::<Lane>(&Vec::from_iter(BTreeSet::from_iter(lanes))).await?;
        messages.extend(lanes.into_iter().filter_map(|lane| lane?.head).chain(owing.clone()));
        store.read_ahead(messages.into_iter().map(Message::key_of)).await?;
        if self.is_first_receipt && self.queue == Queue::Acknowledgements {
            self.drafts.write(&self.invocation, BTreeSet::from_iter(owing)).await?;
        }
        Ok(())
    }

    async fn answer(&self, message: &QueueMessage, ring: &Option<Ring>) -> Next {
        let work = async {
            match ring {
                Some(ring) => self.drain(ring).await,
                None => self.set_aside(message).await,
            }
        };
        let next = match tokio::time::timeout(self.invocation.working_time(), work).await {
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

    /// Takes one message as far as its call, and touches no other. So what it returns is that message's.
    pub async fn send_now(&self, id: MessageId) -> Result<Option<Attempted>> {
        self.invocation.store.read_ahead([Message::key_of(id)]).await?;
        while let Some(Work::Message(message)) = self.look_at(&Ring::Message(id)).await?
            && message.job.readiness(self.invocation.now()) == Readiness::Ready
            && self.invocation.is_within(STARTING_PERCENT)
            && !self.invocation.is_behind(message.config_version)
        {
            if let Some(attempted) = self.attempt(&message).instrument(span_of(&message)).await? {
                return Ok(Some(attempted));
            }
        }
        Ok(None)
    }

    /// Works on whatever the ring points at until nothing there is ready, or time is up.
    async fn drain(&self, ring: &Ring) -> Result<Next> {
        while let Some(work) = self.look_at(ring).await? {
            let now = self.invocation.now();
            match work.job().readiness(now) {
                Readiness::Idle => break,
                Readiness::NotBefore(time) if until(now, time) > Job::LONGEST_SHORT_WAIT => break,
                Readiness::NotBefore(time) => return Ok(Next::After(until(now, time))),
                // The next invocation reads the configuration anew.
                Readiness::Ready if self.invocation.is_behind(work.config_version()) => {
                    return Ok(Next::After(Duration::ZERO));
                }
                Readiness::Ready => {}
            }
            let turns = self.turns_with(work.peer());
            let message = if let Work::Message(message) = &work { Some(&**message) } else { None };
            let permits = (turns.acquire().await, self.slots.take(work.job(), message).await);
            if !self.invocation.is_within(STARTING_PERCENT) {
                return Ok(Next::After(Duration::ZERO));
            }
            let recovered = match &work {
                Work::Acknowledgement(ack) => acknowledge(&self.invocation, ack, &self.drafts).await?,
                Work::Message(message) => {
                    self.attempt(message).instrument(span_of(message)).await?.and_then(|it| it.recovered)
                }
            };
            drop(permits);
            if let Some(peer) = recovered {
                let woken = wake_recovered(&self.invocation.store, &peer).await?;
                futures::future::join_all(woken.iter().map(|ring| Box::pin(self.drain(ring)))).await;
            }
        }
        Ok(Next::Done)
    }

    fn turns_with(&self, peer: Option<Peer>) -> Rc<Semaphore> {
        self.turns.borrow_mut().entry(peer).or_insert_with(|| Rc::new(Semaphore::new(ATTEMPTS_PER_PEER))).clone()
    }

    /// `None` for work that is parked, or not this queue's to do.
    ///
    /// What this invocation has read or written will do, because whoever changes more brings a ring of their own.
    async fn look_at(&self, ring: &Ring) -> Result<Option<Work>> {
        let store = &self.invocation.store;
        let id = match ring {
            Ring::Acknowledgement(id) if self.queue == Queue::Acknowledgements => {
                let ack = match store.recall::<Message>(Message::key_of(*id)).await? {
                    Some(message) if message.lodged_ack.is_some() || !message.owes_ack => AckJob::lodged_in(&message),
                    _ => store.recall(AckJob::key_of(*id)).await?,
                };
                return Ok(ack.filter(|ack| !ack.is_parked).map(|ack| Work::Acknowledgement(ack.into())));
            }
            Ring::Acknowledgement(_) => None,
            Ring::Message(id) => Some(*id),
            Ring::Lane(lane) => store.recall::<Lane>(Lane::key_of(lane)).await?.and_then(|lane| lane.head),
        };
        let Some(id) = id else { return Ok(None) };
        let message: Option<Message> = store.recall(Message::key_of(id)).await?;
        Ok(message.filter(|message| self.is_ours(message)).map(|message| Work::Message(message.into())))
    }

    fn is_ours(&self, message: &Message) -> bool {
        message.queue().as_ref() == Some(&self.queue) && !message.is_parked
    }

    /// Does the message's next step. Only a delivery has something to return.
    async fn attempt(&self, seen: &Message) -> Result<Option<Attempted>> {
        let (invocation, bid) = (&self.invocation, self.invocation.bid(Some(self.queue.clone())));
        let is_harmless = self.is_first_receipt && Slots::is_light(seen);
        let claimed = match presume(&bid, seen, invocation.now()).filter(|_| is_harmless) {
            None => invocation.store.apply(|draft| claim(draft, invocation.config(), &bid, seen)).await?,
            presumed => presumed,
        };
        let Some(claimed) = claimed else { return Ok(None) };
        match claimed.message.stage {
            Stage::Deliver(_) => deliver::attempt(invocation, &claimed).await.map(Some),
            _ => process::attempt(invocation, claimed).await.map(|()| None),
        }
    }
}
