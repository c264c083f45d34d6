//! The counts of how the stack is doing. `attention.rs` says which of them are a cause for concern.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gridpost_config::Config;
use gridpost_domain::{ConnectionId, InterfaceId, LedgerConfig, MessageId, NamespaceId, Pair, ReceiverId, State};
use gridpost_hub::{ListTask, Mailbox, StandIn, stand_ins_of};
use gridpost_ledger::{Breaker, Message, Peer, Result, Shelf, Summary, until};
use gridpost_runtime::ports::TimeRange;
use gridpost_runtime::{Pointer, Store};
use jiff::Timestamp;
use serde::Serialize;

/// A refusal is final, so nothing but time takes it out of sight. This spans a weekend.
pub const REFUSALS_SHOWN_FOR: Duration = Duration::from_secs(72 * 3600);
/// Short, so that the alarm can go off again for the next one.
const REFUSALS_NEW_FOR: Duration = Duration::from_secs(15 * 60);
const LONGEST_OVERTIME: Duration = Duration::from_secs(3600);

#[derive(Debug, Default, Clone, Serialize)]
pub struct Backlog {
    pub queued: usize,
    pub holding: usize,
    pub waiting: usize,
    /// For a hub's verdict. They count as old only an hour past their own time limit.
    pub awaiting: usize,
    pub failed: usize,
    /// By a hub, within [`REFUSALS_SHOWN_FOR`].
    pub refused: usize,
    /// Rejected without a word to the sender, and neither replayed nor dismissed.
    pub unheard: usize,
    pub oldest_unfinished_seconds: u64,
    pub acknowledgements_pending: usize,
    pub acknowledgements_failed: usize,
    pub oldest_acknowledgement_seconds: u64,
}

#[derive(Debug, Clone, Serialize)]
pub struct PollHealth {
    pub schedule_id: String,
    pub connection_id: ConnectionId,
    pub namespace_id: NamespaceId,
    pub enabled: bool,
    pub last_success: Option<Timestamp>,
    /// How long past its due time the next successful list is.
    pub overdue_seconds: u64,
    pub last_error: Option<String>,
    /// Why a file that is taken still lies in its folder.
    pub unremoved: Option<String>,
}

/// A file that stays in its folder, and that has a stand-in.
#[derive(Debug, Clone, Serialize)]
pub struct UntakenFile {
    pub connection_id: ConnectionId,
    pub name: String,
    /// Of the stand-in, and so are the rest.
    pub message_id: MessageId,
    pub state: State,
    /// `None` while it waits behind another, and once it is cancelled.
    pub detail: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct ReceiverHealth {
    pub receiver: ReceiverId,
    pub paused: bool,
    /// By its closing hours.
    pub closed: bool,
    /// Of the interface that has been down longest.
    pub down_since: Option<Timestamp>,
    pub interfaces_down: Vec<InterfaceId>,
    /// How many messages of each namespace wait for it.
    pub waiting: BTreeMap<NamespaceId, usize>,
}

#[derive(Debug, Default, Clone, Serialize)]
pub struct Health {
    pub config_version: u64,
    pub namespaces: BTreeMap<NamespaceId, Backlog>,
    pub polls: Vec<PollHealth>,
    pub untaken_files: Vec<UntakenFile>,
    pub receivers: Vec<ReceiverHealth>,
    /// The connections whose hub takes no acknowledgements, and since when.
    pub hubs_down: BTreeMap<ConnectionId, Timestamp>,
    /// In the last quarter of an hour.
    pub newly_refused: usize,
}

impl Health {
    /// Counts at most `limit` entries of each part of the index, oldest first.
    pub async fn read(store: &Store, config: &Config, limit: usize) -> Result<Self> {
        let pointer = Pointer::read(store).await?;
        let unfinished = read_unfinished(store, &pointer, limit).await?;
        Self::read_around(&unfinished, store, config, &pointer, limit).await
    }

    pub fn receiver(&self, id: &ReceiverId) -> Option<&ReceiverHealth> {
        self.receivers.iter().find(|it| it.receiver == *id)
    }

    /// For a caller that has read the unfinished messages already.
    pub(crate) async fn read_around(
        unfinished: &[Summary],
        store: &Store,
        config: &Config,
        pointer: &Pointer,
        limit: usize,
    ) -> Result<Self> {
        let mut namespaces: BTreeMap<_, _> =
            config.namespaces.keys().map(|id| (id.clone(), Backlog::default())).collect();
        let mut waiting: BTreeMap<ReceiverId, BTreeMap<NamespaceId, usize>> = BTreeMap::new();
        for summary in unfinished {
            let backlog = namespaces.entry(summary.namespace.clone()).or_default();
            backlog.add(summary, age_of(summary, config, store.now()));
            if !summary.is_acknowledgement()
                && !matches!(summary.state, State::Failed | State::Awaiting)
                && let Some(receiver) = summary.receiver.clone()
            {
                *waiting.entry(receiver).or_default().entry(summary.namespace.clone()).or_default() += 1;
            }
        }
        for summary in store.browse(&Shelf::Awaiting, TimeRange::ALL, limit).await? {
            namespaces.entry(summary.namespace).or_default().awaiting += 1;
        }
        for summary in store.browse(&Shelf::Unheard, TimeRange::ALL, limit).await? {
            namespaces.entry(summary.namespace).or_default().unheard += 1;
        }
        let refused_within =
            async |time| store.browse(&Shelf::Refused, TimeRange::since(store.now() - time), limit).await;
        for summary in refused_within(REFUSALS_SHOWN_FOR).await? {
            namespaces.entry(summary.namespace).or_default().refused += 1;
        }
        let newly_refused = refused_within(REFUSALS_NEW_FOR).await?.len();
        let (receivers, hubs_down) = read_outages(store, config, waiting).await?;
        let polls = read_polls(store, config, pointer).await?;
        let untaken_files = read_untaken_files(store, config).await?;
        let config_version = pointer.version;
        Ok(Self { config_version, namespaces, polls, untaken_files, receivers, hubs_down, newly_refused })
    }
}

impl Backlog {
    fn add(&mut self, summary: &Summary, age: Duration) {
        let is_acknowledgement = summary.is_acknowledgement();
        match (is_acknowledgement, summary.state) {
            (true, State::Failed) => self.acknowledgements_failed += 1,
            (true, _) => self.acknowledgements_pending += 1,
            (false, State::Failed) => self.failed += 1,
            (false, State::Holding) => self.holding += 1,
            (false, State::Waiting) => self.waiting += 1,
            // They are counted with those that are not late.
            (false, State::Awaiting) => {}
            (false, _) => self.queued += 1,
        }
        let oldest = if is_acknowledgement {
            &mut self.oldest_acknowledgement_seconds
        } else {
            &mut self.oldest_unfinished_seconds
        };
        *oldest = age.as_secs().max(*oldest);
    }
}

/// Messages and acknowledgements. Of those that await a verdict it gives only the late ones.
pub(crate) async fn read_unfinished(store: &Store, pointer: &Pointer, limit: usize) -> Result<Vec<Summary>> {
    // A wait outlasts its time only while silence cannot be told from an answer that was missed.
    let mut all = store.browse(&Shelf::Awaiting, TimeRange::until(store.now() - LONGEST_OVERTIME), limit).await?;
    for shelf in [Shelf::Held, Shelf::Due, Shelf::Failed].into_iter().chain(Shelf::all_parked(&pointer.receivers_ever))
    {
        all.extend(store.browse(&shelf, TimeRange::ALL, limit).await?);
    }
    all.retain(|summary| !summary.state.is_final());
    Ok(all)
}

/// Neither the time in which a file collects counts, nor that in which a message's receiver is closed.
pub(crate) fn age_of(summary: &Summary, config: &Config, now: Timestamp) -> Duration {
    let since = summary.due_at.unwrap_or(summary.received_at);
    let closed = summary.receiver.as_ref().map(|receiver| config.time_closed(receiver, since, now));
    until(since, now).saturating_sub(closed.unwrap_or_default())
}

async fn read_untaken_files(store: &Store, config: &Config) -> Result<Vec<UntakenFile>> {
    let mut files = Vec::new();
    for (id, _) in config.connections.iter().filter(|(_, connection)| connection.protocol.folder().is_some()) {
        for StandIn { entry, open } in stand_ins_of(store, id).await? {
            files.push(UntakenFile {
                connection_id: id.clone(),
                name: entry.name,
                message_id: entry.message_id,
                state: open.as_ref().map_or(State::Cancelled, Message::state),
                detail: open.and_then(|message| Some(message.problem()?.detail.clone())),
            });
        }
    }
    Ok(files)
}

async fn read_outages(
    store: &Store,
    config: &Config,
    mut waiting: BTreeMap<ReceiverId, BTreeMap<NamespaceId, usize>>,
) -> Result<(Vec<ReceiverHealth>, BTreeMap<ConnectionId, Timestamp>)> {
    let hubs = config.connections.keys().cloned().map(Peer::Hub);
    let peers: Vec<Peer> = config.pairs().map(Peer::Interface).chain(hubs).collect();
    let breakers: Vec<Option<Breaker>> = store.get_many(&peers.iter().map(Breaker::key_of).collect::<Vec<_>>()).await?;
    let mut pairs_down = BTreeMap::<Pair, Timestamp>::new();
    let mut hubs_down = BTreeMap::new();
    for (peer, breaker) in peers.into_iter().zip(breakers) {
        match (peer, breaker.and_then(|breaker| breaker.outage)) {
            (Peer::Interface(pair), Some(outage)) => pairs_down.insert(pair, outage.since),
            (Peer::Hub(connection), Some(outage)) => hubs_down.insert(connection, outage.since),
            (_, None) => None,
        };
    }
    let receivers = config.receivers.iter().map(|(id, receiver)| {
        let down = || pairs_down.iter().filter(|(pair, _)| pair.receiver == *id);
        ReceiverHealth {
            receiver: id.clone(),
            paused: !receiver.enabled,
            closed: config.is_closed(id, store.now()),
            down_since: down().map(|(_, since)| *since).min(),
            interfaces_down: down().map(|(pair, _)| pair.interface.clone()).collect(),
            waiting: waiting.remove(id).unwrap_or_default(),
        }
    });
    Ok((receivers.collect(), hubs_down))
}

async fn read_polls(store: &Store, config: &Config, pointer: &Pointer) -> Result<Vec<PollHealth>> {
    let tasks = ListTask::all(config);
    let ids: BTreeSet<String> = tasks.iter().map(|task| task.connection.mailbox()).collect();
    let keys: Vec<_> = ids.iter().map(|id| Mailbox::key_of(id)).collect();
    let mailboxes: BTreeMap<&String, Option<Mailbox>> = ids.iter().zip(store.get_many(&keys).await?).collect();
    let mut polls: Vec<PollHealth> = Vec::new();
    for task in &tasks {
        let mailbox = mailboxes.get(&task.connection.mailbox()).and_then(Option::as_ref);
        let history = mailbox.map(|mailbox| mailbox.history(task)).unwrap_or_default();
        let due =
            history.last_success.map(|last| last + task.schedule.every).or(history.first_wanted).or(pointer.applied_at);
        let health = PollHealth {
            schedule_id: task.schedule.id.clone(),
            connection_id: task.connection_id().clone(),
            namespace_id: task.namespace().clone(),
            enabled: task.connection.enabled,
            last_success: history.last_success,
            overdue_seconds: match due {
                Some(due) if task.connection.enabled => until(due, store.now()).as_secs(),
                _ => 0,
            },
            last_error: history.last_error,
            unremoved: history.unremoved,
        };
        // A namespace that is listed once for each type is as well off as its worst list.
        match polls
            .last_mut()
            .filter(|last| (&last.schedule_id, &last.namespace_id) == (&health.schedule_id, &health.namespace_id))
        {
            Some(last)
                if (last.last_error.is_some(), last.overdue_seconds)
                    < (health.last_error.is_some(), health.overdue_seconds) =>
            {
                *last = health
            }
            Some(_) => {}
            None => polls.push(health),
        }
    }
    Ok(polls)
}
