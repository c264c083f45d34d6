//! The ledger's one index. Each message and each owed acknowledgement lies on exactly one shelf of it.

use futures::{StreamExt, TryStreamExt};
use gridpost_domain::{Code, MessageId, MessageTypeName, NamespaceId, ReceiverId, State, shard_of};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{AckJob, Message, Stage, Store};
use crate::ports::{IndexEntry, Key, Query, Queue};
use crate::{Result, StorageError};

const DUE: &str = "due#";
const PAGE_ENTRIES: usize = 2000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Shelf {
    /// Has a due time; in the order in which `sweep` looks, which may be early.
    Due,
    /// Waits for its receiver; longest first.
    Parked(ReceiverId),
    /// Behind a predecessor, or still to be fetched; oldest first, like the rest.
    Held,
    Failed,
    Finished(NamespaceId),
}

/// Enough of a message to filter, count and sweep by, without reading it. The names are short because they are stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub id: MessageId,
    #[serde(rename = "at")]
    pub received_at: Timestamp,
    #[serde(rename = "n")]
    pub ordinal: u64,
    #[serde(rename = "ns")]
    pub namespace: NamespaceId,
    #[serde(rename = "type")]
    pub message_type: MessageTypeName,
    pub state: State,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<Code>,
    #[serde(rename = "to", default, skip_serializing_if = "Option::is_none")]
    pub receiver: Option<ReceiverId>,
    /// `None` where there are too many to list here.
    #[serde(rename = "ds")]
    pub datasources: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<Queue>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lane: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_branch: bool,
}

impl Summary {
    pub(super) fn of(message: &Message) -> Self {
        Self {
            id: message.id,
            received_at: message.received_at,
            ordinal: message.ordinal,
            namespace: message.namespace().clone(),
            message_type: message.message_type.clone(),
            state: message.state,
            code: message.problem.as_ref().map(|problem| problem.code),
            receiver: message.pair.as_ref().map(|pair| pair.receiver.clone()),
            // Left out until the next write, a moment later, which changes the entry anyway.
            datasources: match (&message.stage, message.state) {
                (Stage::CarryOut(_), State::Queued) => Some(Vec::new()),
                _ => (message.datasources.len() <= 4).then(|| message.datasources.clone()),
            },
            queue: message.queue(),
            lane: message.place.as_ref().map(|place| place.lane.clone()),
            is_branch: message.parent.is_some(),
        }
    }

    pub fn is_acknowledgement(&self) -> bool {
        self.queue == Some(Queue::Acknowledgements)
    }
}

impl Shelf {
    /// One partition takes about a thousand writes a second.
    fn shards(&self) -> u32 {
        match self {
            Self::Due | Self::Held => 16,
            Self::Finished(_) => 4,
            Self::Parked(_) | Self::Failed => 1,
        }
    }

    fn partition(&self, shard: u32) -> String {
        match self {
            Self::Due => format!("{DUE}{shard}"),
            Self::Parked(receiver) => format!("parked#{receiver}#{shard}"),
            Self::Held => format!("held#{shard}"),
            Self::Failed => format!("failed#{shard}"),
            Self::Finished(namespace) => format!("finished#{namespace}#{shard}"),
        }
    }

    fn entry(&self, time: Timestamp, summary: &Summary) -> IndexEntry {
        let id = summary.id.to_string();
        let kind = if summary.is_acknowledgement() { "a" } else { "m" };
        let sort = format!("{}#{id}{kind}", sortable(time));
        IndexEntry {
            key: Key { partition: self.partition(shard_of(&id, self.shards())), sort },
            summary: serde_json::to_string(summary).expect("a summary has only text keys"),
        }
    }
}

fn sortable(time: Timestamp) -> String {
    format!("{:015}", time.as_millisecond().max(0))
}

/// A move in the index costs two writes. So a due item keeps a spot that only makes `sweep` look early, and not yet.
pub(super) fn in_old_spot(new: IndexEntry, old: Option<&IndexEntry>, now: Timestamp) -> IndexEntry {
    let will_do = |old: &&IndexEntry| {
        old.key.partition == new.key.partition && (sortable(now)..new.key.sort.clone()).contains(&old.key.sort)
    };
    match old.filter(|old| old.key.partition.starts_with(DUE)).filter(will_do) {
        Some(old) => IndexEntry { key: old.key.clone(), ..new },
        None => new,
    }
}

pub(super) fn of_message(message: &Message) -> IndexEntry {
    let (shelf, time) = match (&message.pair, message.job.sweep_at) {
        _ if message.state.is_final() => (Shelf::Finished(message.namespace().clone()), message.received_at),
        _ if message.state == State::Failed => (Shelf::Failed, message.received_at),
        (Some(pair), _) if message.is_parked => {
            (Shelf::Parked(pair.receiver.clone()), message.job.due.unwrap_or(message.received_at))
        }
        (_, Some(sweep_at)) if message.queue().is_some() => (Shelf::Due, sweep_at),
        _ => (Shelf::Held, message.received_at),
    };
    shelf.entry(time, &Summary::of(message))
}

pub(super) fn of_acknowledgement(ack: &AckJob) -> IndexEntry {
    let (shelf, state) =
        if ack.job.due.is_some() { (Shelf::Due, State::Queued) } else { (Shelf::Failed, State::Failed) };
    let code = ack.problem.as_ref().map(|problem| problem.code);
    let summary = Summary { state, code, queue: Some(Queue::Acknowledgements), lane: None, ..ack.summary.clone() };
    shelf.entry(ack.job.sweep_at.unwrap_or(ack.created_at), &summary)
}

impl Store {
    /// Up to `limit` entries of each of the shelf's shards, within these times of the shelf's own order.
    pub async fn browse(
        &self,
        shelf: &Shelf,
        (from, to): (Option<Timestamp>, Option<Timestamp>),
        limit: usize,
    ) -> Result<Vec<Summary>> {
        let queries = (0..shelf.shards()).map(|shard| Query {
            partition: shelf.partition(shard),
            from: from.map(sortable),
            to: to.map(|to| format!("{}~", sortable(to))),
            limit: limit.min(PAGE_ENTRIES),
        });
        futures::stream::iter(queries).map(|query| self.browse_shard(query, limit)).buffered(8).try_concat().await
    }

    async fn browse_shard(&self, mut query: Query, limit: usize) -> Result<Vec<Summary>> {
        let mut summaries = Vec::new();
        loop {
            let page = self.ledger.query_index(&query).await?;
            for entry in &page {
                let summary = serde_json::from_str(&entry.summary);
                summaries.push(summary.map_err(|error| StorageError::unreadable("an index entry", error))?);
            }
            match page.last() {
                Some(last) if page.len() == query.limit && summaries.len() < limit => {
                    query.continue_after(&last.key.sort)
                }
                _ => return Ok(summaries),
            }
        }
    }
}
