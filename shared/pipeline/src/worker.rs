//! Handles the rings on a queue. `process`, `deliver` and `ack` are all this one loop.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use gridpost_domain::{LedgerConfig, MessageId, Pair, cause_chain, digest_parts};
use gridpost_hub::{PreparedRequests, acknowledge};
use gridpost_ledger::commands::{Reported, claim, presume};
use gridpost_ledger::{
    AckJob, LONGEST_SHORT_WAIT, Lane, Message, Peer, Queue, Readiness, Result, Ring, Ringing, Step, Track, Work, keys,
    until,
};
use gridpost_runtime::ports::Blob;
use gridpost_runtime::{CLOSING_TIME, Invocation, Slots, span_of};
use tokio::sync::Semaphore;
use tracing::Instrument;

use crate::deliver::Attempted;
use crate::throttling::WaitingRoom;
use crate::wake::wake_recovered;
use crate::{deliver, process};

const SLOTS: u32 = 10;
/// Half the slots, so that a peer that hangs leaves room for the others in the batch.
const ATTEMPTS_PER_PEER: usize = 5;
/// Attempts start only in this first part of an invocation, so that each gets its whole time-out.
const STARTING_PERCENT: i32 = 25;
const PREPARING_TIME: Duration = Duration::from_secs(3);
const WAIT_FOR_MIGRATION: Duration = Duration::from_secs(30);
const WAIT_AFTER_TROUBLE: Duration = Duration::from_secs(10);

pub struct QueueMessage {
    pub id: String,
    pub receipt: String,
    pub body: String,
    /// `None` in an event that was written by hand.
    pub group: Option<String>,
    /// No worker has had it before. Where that holds for a whole batch, some work needs no claim.
    pub is_first_receipt: bool,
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
enum Rung {
    Message(Box<Message>),
    Acknowledgement(Box<AckJob>),
}

impl Rung {
    /// `None` for what is held or parked.
    fn work(&self) -> Option<&Work> {
        match self {
            Self::Message(message) => message.phase().work(),
            Self::Acknowledgement(job) => job.work(),
        }
    }

    fn message(&self) -> Option<&Message> {
        match self {
            Self::Message(message) => Some(message),
            Self::Acknowledgement(_) => None,
        }
    }

    fn peer(&self) -> Option<Peer> {
        match self {
            Self::Message(message) => message.pair().cloned().map(Peer::Interface),
            Self::Acknowledgement(ack) => Some(Peer::Hub(ack.connection().clone())),
        }
    }

    fn ringing(&self) -> Option<Ringing> {
        match self {
            Self::Message(message) => message.ringing(),
            Self::Acknowledgement(ack) => Some(ack.ringing()),
        }
    }

    fn config_version(&self) -> u64 {
        match self {
            Self::Message(message) => message.config_version(),
            Self::Acknowledgement(ack) => ack.config_version(),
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
    prepared: PreparedRequests,
    waiting_room: WaitingRoom,
}

/// The order of a batch does not matter, because the ledger keeps order. So no ring waits for another.
pub async fn handle_batch(invocation: &Invocation<'_>, queue: &Queue, batch: &[QueueMessage]) -> BatchOutcome {
    let is_first_receipt = batch.iter().all(|message| message.is_first_receipt);
    let handle_all = async |invocation: &Invocation<'_>| {
        let worker = Worker { is_first_receipt, ..Worker::new(invocation, queue) };
        let rings = Vec::from_iter(batch.iter().map(|message| serde_json::from_str(&message.body).ok()));
        // Whatever this leaves undone, each ring does for itself.
        let _ = tokio::time::timeout(PREPARING_TIME, worker.prepare(Vec::from_iter(rings.iter().flatten()))).await;
        futures::future::join_all(batch.iter().zip(&rings).map(|(message, ring)| worker.handle(message, ring))).await
    };
    let nexts = invocation.with_outbox(handle_all).await;
    let mut outcome = BatchOutcome::default();
    for (message, next) in batch.iter().zip(nexts) {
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
        let invocation = invocation.reading(queue);
        let slots = Slots::new(SLOTS);
        Self {
            invocation,
            queue: queue.clone(),
            slots,
            turns: RefCell::default(),
            is_first_receipt: false,
            prepared: PreparedRequests::default(),
            waiting_room: WaitingRoom::default(),
        }
    }

    /// What is cheaper for a whole batch than for each ring.
    async fn prepare(&self, rings: Vec<&Ring>) -> Result<()> {
        let store = &self.invocation.store;
        let mut messages = Vec::new();
        let mut lanes = Vec::new();
        let mut owing = Vec::new();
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
            self.prepared.write(&self.invocation, BTreeSet::from_iter(owing)).await?;
        }
        Ok(())
    }

    async fn handle(&self, message: &QueueMessage, ring: &Option<Ring>) -> Next {
        let work = async {
            match ring {
                Some(ring) => self.drain(ring, message.group.as_deref()).await,
                None => self.set_aside(message).await,
            }
        };
        let next = match tokio::time::timeout(self.invocation.working_time(), work).await {
            Ok(Ok(next)) => next,
            Ok(Err(error)) => {
                tracing::warn!(error = cause_chain(&error), "a ring will be handled later");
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
        while let Some(Rung::Message(message)) = self.look_at(&Ring::Message(id)).await?
            && message.phase().work().is_some_and(|work| work.readiness(self.invocation.now()) == Readiness::Ready)
            && self.invocation.settings.knows_owners
            && self.invocation.is_within(STARTING_PERCENT)
            && !self.invocation.is_behind(message.config_version())
        {
            if let Some(attempted) = self.attempt(&message).instrument(span_of(&message)).await? {
                return Ok(Some(attempted));
            }
        }
        Ok(None)
    }

    /// Works on whatever the ring points at until nothing there is ready, or time is up.
    async fn drain(&self, ring: &Ring, group: Option<&str>) -> Result<Next> {
        while let Some(rung) = self.look_at(ring).await?
            && let Some(work) = rung.work()
        {
            let wait = self.reason_to_wait(&rung, work);
            if wait == Some(Next::Done) {
                return Ok(Next::Done);
            }
            if let Some(ringing) = self.change_of_track(&rung, work, group) {
                self.invocation.store.doorbell.ring(&[ringing]).await?;
                return Ok(Next::Done);
            }
            if let Some(next) = wait {
                return Ok(next);
            }
            let turns = self.turns_with(&rung);
            let turn = turns.acquire().await;
            let last_start = self.invocation.time_at(STARTING_PERCENT);
            if let Some(message) = rung.message()
                && let Some(wait) = self.waiting_room.wait(&self.invocation, message, last_start).await?
            {
                return Ok(Next::After(wait));
            }
            let permits = (turn, self.slots.take(work, rung.message()).await);
            if !self.invocation.is_within(STARTING_PERCENT) {
                return Ok(Next::After(Duration::ZERO));
            }
            let reported = match &rung {
                Rung::Acknowledgement(job) => Some(acknowledge(&self.invocation, job, &self.prepared).await?),
                Rung::Message(message) => {
                    self.attempt(message).instrument(span_of(message)).await?.map(|attempted| attempted.reported)
                }
            };
            drop(permits);
            if let Some(Reported::PeerIsBack(peer)) = reported {
                let woken = wake_recovered(&self.invocation.store, &peer).await?;
                futures::future::join_all(woken.iter().map(|ring| Box::pin(self.drain(ring, group)))).await;
            }
        }
        Ok(Next::Done)
    }

    /// What becomes of the ring, if the work cannot be attempted now.
    fn reason_to_wait(&self, rung: &Rung, work: &Work) -> Option<Next> {
        let now = self.invocation.now();
        match work.readiness(now) {
            Readiness::Never => Some(Next::Done),
            Readiness::NotBefore(time) if until(now, time) > LONGEST_SHORT_WAIT => Some(Next::Done),
            Readiness::NotBefore(time) => Some(Next::After(until(now, time))),
            // The next invocation reads the configuration anew.
            Readiness::Ready if self.invocation.is_behind(rung.config_version()) => Some(Next::After(Duration::ZERO)),
            Readiness::Ready if rung.message().is_some() && !self.invocation.settings.knows_owners => {
                tracing::warn!("messages wait until `gridpost apply` has migrated what gridpost 0.1 stored");
                Some(Next::After(WAIT_FOR_MIGRATION))
            }
            Readiness::Ready => None,
        }
    }

    /// The ring that must take the place of one in this group, if one must.
    ///
    /// Only a ring on one of a hub's tracks may call it. Only one off them may wait, or it would hold up the rest.
    fn change_of_track(&self, rung: &Rung, work: &Work, group: Option<&str>) -> Option<Ringing> {
        let group = group.filter(|_| self.queue == Queue::Acknowledgements)?;
        let ringing = rung.ringing()?;
        let is_ready = work.readiness(self.invocation.now()) == Readiness::Ready;
        match Track::of_group(group) {
            Some(_) if !is_ready => Some(Ringing { track: None, ..ringing }),
            Some(track) if track.has_peer_of(ringing.track.as_ref()?) => None,
            _ => is_ready.then_some(ringing),
        }
    }

    fn turns_with(&self, rung: &Rung) -> Rc<Semaphore> {
        let config = self.invocation.config();
        // Such attempts would only wait for each other: for the one call, or for the one item that they all write.
        let is_serial = |pair: &Pair| {
            config.collects(pair) || config.receivers.get(&pair.receiver).is_some_and(|it| it.max_concurrency == 1)
        };
        let count = if rung.message().and_then(Message::pair).is_some_and(is_serial) { 1 } else { ATTEMPTS_PER_PEER };
        self.turns.borrow_mut().entry(rung.peer()).or_insert_with(|| Rc::new(Semaphore::new(count))).clone()
    }

    /// `None` for what is not this queue's to do.
    ///
    /// What this invocation has read or written will do, because whoever changes more brings a ring of their own.
    async fn look_at(&self, ring: &Ring) -> Result<Option<Rung>> {
        let store = &self.invocation.store;
        let id = match ring {
            Ring::Acknowledgement(id) if self.queue == Queue::Acknowledgements => {
                let ack = match store.recall::<Message>(Message::key_of(*id)).await? {
                    Some(message) if !message.acknowledgement().has_own_item() => AckJob::inline_in(&message),
                    _ => store.recall(AckJob::key_of(*id)).await?,
                };
                return Ok(ack.map(|ack| Rung::Acknowledgement(ack.into())));
            }
            Ring::Acknowledgement(_) => None,
            Ring::Message(id) => Some(*id),
            Ring::Lane(lane) => store.recall::<Lane>(Lane::key_of(lane)).await?.and_then(|lane| lane.head),
        };
        let Some(id) = id else { return Ok(None) };
        let message: Option<Message> = store.recall(Message::key_of(id)).await?;
        Ok(message.filter(|message| self.is_ours(message)).map(|message| Rung::Message(message.into())))
    }

    fn is_ours(&self, message: &Message) -> bool {
        message.phase().queue().as_ref() == Some(&self.queue)
    }

    /// Does the message's next step. Only a delivery has something to return.
    async fn attempt(&self, seen: &Message) -> Result<Option<Attempted>> {
        let invocation = &self.invocation;
        let claim_request = self.invocation.claim_request(Some(self.queue.clone()));
        let is_harmless = self.is_first_receipt && Slots::is_light(seen);
        let presumed = if is_harmless { presume(&claim_request, seen, invocation.now()) } else { None };
        let claimed = match presumed {
            Some(presumed) => Some(presumed),
            None => {
                invocation
                    .store
                    .apply(|transaction| claim(transaction, invocation.config(), &claim_request, seen))
                    .await?
            }
        };
        let Some(claimed) = claimed else { return Ok(None) };
        if claimed.message.step() == Step::Deliver {
            return deliver::attempt(invocation, &claimed).await;
        }
        process::attempt(invocation, claimed).await?;
        Ok(None)
    }
}
