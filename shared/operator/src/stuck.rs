//! Unfinished work, grouped by what holds it up. A message that waits behind another has that one's cause.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use gridpost_config::Config;
use gridpost_domain::{Code, ConnectionId, MessageId, MessageTypeName, NamespaceId, ReceiverId, State};
use gridpost_hub::{fetch_list_of, still_to_fetch};
use gridpost_ledger::{Message, Result, Summary};
use gridpost_runtime::{Pointer, Store};

use crate::health::{Health, age_of, read_unfinished};

/// With the lag of the index and the clocks, that makes it known within five minutes.
const STUCK_AFTER: Duration = Duration::from_secs(4 * 60);
const PARALLEL_MAILBOXES: usize = 8;

/// What the index has, and what only a fetch list has.
pub(crate) struct Unfinished {
    pub summaries: Vec<Summary>,
    /// Of those on a fetch list.
    mailboxes: BTreeMap<MessageId, ConnectionId>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holdup {
    Failure {
        code: Option<Code>,
        receiver: Option<ReceiverId>,
        /// Set for one that could not be fetched.
        mailbox: Option<ConnectionId>,
        /// Set for one of gridpost's own, whose remedies differ.
        message_type: Option<MessageTypeName>,
    },
    FailedAcknowledgement,
    Receiver(ReceiverId),
    /// `None` where the index lags behind the fetch list.
    Mailbox(Option<ConnectionId>),
    Routing(Option<Code>),
    Verdict,
    Acknowledgement,
}

#[derive(Debug, Clone)]
pub struct Stuck {
    pub holdup: Holdup,
    /// How many of each namespace, with those that only wait behind another.
    pub namespaces: BTreeMap<NamespaceId, usize>,
    pub behind: usize,
    pub oldest: Duration,
    pub blocker: Blocker,
}

/// The oldest of those that have a problem of their own, or else the oldest.
#[derive(Debug, Clone)]
pub struct Blocker {
    pub message_id: MessageId,
    pub code: Option<Code>,
    pub detail: Option<String>,
}

/// What a message keeps its order in.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Line<'a> {
    Lane(&'a str),
    Mailbox(&'a ConnectionId),
}

impl Stuck {
    /// Failures come first.
    pub(crate) async fn among(
        Unfinished { mut summaries, mailboxes }: Unfinished,
        store: &Store,
        config: &Config,
        health: &Health,
    ) -> Result<Vec<Self>> {
        summaries.sort_by_key(|it| (it.state != State::Failed, it.code.is_none(), only_follows(it), it.received_at));
        let mut heads = BTreeMap::new();
        let mut groups = BTreeMap::new();
        // By their order, a head comes before those that follow it.
        for summary in &summaries {
            let mailbox = mailboxes.get(&summary.id).filter(|_| is_unfetched(summary));
            let line = summary.lane.as_deref().map(Line::Lane).or(mailbox.map(Line::Mailbox));
            let inherited = line.as_ref().and_then(|line| heads.get(line)).filter(|_| only_follows(summary)).cloned();
            let is_behind = inherited.is_some();
            let holdup = inherited.unwrap_or_else(|| holdup_of(summary, mailbox));
            if let Some(line) = line.filter(|_| !only_follows(summary)) {
                heads.entry(line).or_insert(holdup.clone());
            }
            let group = groups.entry(holdup.clone()).or_insert_with(|| Self::headed_by(summary, holdup));
            *group.namespaces.entry(summary.namespace.clone()).or_default() += 1;
            group.behind += usize::from(is_behind);
            group.oldest = group.oldest.max(age_of(summary, config, store.now()));
        }
        let mut stuck = Vec::from_iter(groups.into_values().filter(|group| group.is_worth_telling(health)));
        futures::future::try_join_all(stuck.iter_mut().map(|group| group.read_detail(store))).await?;
        Ok(stuck)
    }

    pub fn count(&self) -> usize {
        self.namespaces.values().sum()
    }

    pub fn is_of_acknowledgements(&self) -> bool {
        matches!(self.holdup, Holdup::Acknowledgement | Holdup::FailedAcknowledgement)
    }

    fn headed_by(summary: &Summary, holdup: Holdup) -> Self {
        let blocker = Blocker { message_id: summary.id, code: summary.code, detail: None };
        Self { holdup, namespaces: BTreeMap::new(), behind: 0, oldest: Duration::ZERO, blocker }
    }

    fn is_worth_telling(&self, health: &Health) -> bool {
        let is_certain = match &self.holdup {
            Holdup::Failure { .. } | Holdup::FailedAcknowledgement => true,
            Holdup::Receiver(id) => health.receiver(id).is_some_and(|it| it.paused || it.down_since.is_some()),
            Holdup::Acknowledgement => !health.hubs_down.is_empty(),
            _ => false,
        };
        is_certain || self.oldest >= STUCK_AFTER
    }

    async fn read_detail(&mut self, store: &Store) -> Result<()> {
        let Some(message) = store.get::<Message>(Message::key_of(self.blocker.message_id)).await? else {
            return Ok(());
        };
        let problem = if self.is_of_acknowledgements() {
            store.acknowledgement_of(&message).await?.and_then(|ack| ack.problem().cloned())
        } else {
            message.problem().cloned()
        };
        self.blocker.code = problem.as_ref().map(|problem| problem.code);
        self.blocker.detail = problem.map(|problem| problem.detail);
        Ok(())
    }
}

fn only_follows(summary: &Summary) -> bool {
    summary.state == State::Holding && summary.code.is_none()
}

fn is_unfetched(summary: &Summary) -> bool {
    summary.queue.is_none() && summary.lane.is_none() && summary.receiver.is_none()
}

fn holdup_of(summary: &Summary, mailbox: Option<&ConnectionId>) -> Holdup {
    match (summary.state, &summary.receiver) {
        (State::Failed, _) if summary.is_acknowledgement() => Holdup::FailedAcknowledgement,
        _ if summary.is_acknowledgement() => Holdup::Acknowledgement,
        (State::Failed, receiver) => Holdup::Failure {
            code: summary.code,
            receiver: receiver.clone(),
            mailbox: mailbox.cloned(),
            message_type: Some(summary.message_type.clone()).filter(MessageTypeName::is_built_in),
        },
        (State::Awaiting, _) => Holdup::Verdict,
        (_, Some(receiver)) => Holdup::Receiver(receiver.clone()),
        _ if is_unfetched(summary) => Holdup::Mailbox(mailbox.cloned()),
        _ => Holdup::Routing(summary.code),
    }
}

impl Unfinished {
    pub async fn read(store: &Store, pointer: &Pointer, limit: usize) -> Result<Self> {
        let mut summaries = read_unfinished(store, pointer, limit).await?;
        let indexed = BTreeSet::from_iter(summaries.iter().map(|summary| summary.id));
        let mut mailboxes = BTreeMap::new();
        let read = async |connection| Result::Ok((connection, fetch_list_of(store, connection).await?));
        let mut lists = futures::stream::iter(&pointer.connections_ever).map(read).buffered(PARALLEL_MAILBOXES);
        while let Some((connection, entries)) = lists.try_next().await? {
            mailboxes.extend(entries.iter().map(|entry| (entry.message_id, connection.clone())));
            let unindexed = entries.iter().filter(|entry| !indexed.contains(&entry.message_id));
            let unindexed = Vec::from_iter(unindexed.take(limit).cloned());
            summaries.extend(still_to_fetch(store, &unindexed).await?.iter().map(Summary::of));
        }
        Ok(Self { summaries, mailboxes })
    }
}
