//! Reading the index.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt};
use gridpost_domain::MessageId;
use gridpost_ledger::sort_key::{end_of, sortable, split, start_of};
use gridpost_ledger::{Entity, FRESH_SECTION, IndexEntry, Message, Result, Shelf, Summary, decode};
use jiff::Timestamp;

use crate::ports::{Query, TimeRange};
use crate::store::Store;

const PAGE_ENTRIES: usize = 2000;

type Sections = BTreeMap<String, Vec<Summary>>;

/// What was found by reading from the newest entry back, up to a limit.
pub struct Newest<T> {
    pub found: T,
    /// If the limit left any out: the time after which it left out none.
    pub horizon: Option<Timestamp>,
}

impl<T> Newest<T> {
    pub fn all(found: T) -> Self {
        Self { found, horizon: None }
    }
}

fn summary_in(entry: &IndexEntry) -> Option<Summary> {
    let complain = |error: &_| tracing::error!(key = entry.key.sort, %error, "an index entry cannot be read");
    serde_json::from_str(&entry.summary).inspect_err(complain).ok()
}

impl Store {
    /// Up to `limit` entries of each section of each of the shelf's shards, within these times of the shelf's order.
    /// An entry that stands for a message and its acknowledgement gives a summary of each.
    pub async fn browse(&self, shelf: &Shelf, times: TimeRange, limit: usize) -> Result<Vec<Summary>> {
        let from = times.first_key();
        let to = times.last_key();
        let browse_shard = async |shard| {
            let whole = Query::first(shelf.partition(shard), limit.min(PAGE_ENTRIES));
            let query =
                if shelf.has_sections() { whole } else { Query { from: from.clone(), to: to.clone(), ..whole } };
            let times = from.as_deref().unwrap_or("")..=to.as_deref().unwrap_or("~");
            let mut sections = self.read_sections(query, times, limit).await?;
            if let Some(fresh) = sections.get_mut(FRESH_SECTION) {
                self.bring_up_to_date(fresh).await?;
            }
            let summaries = sections.into_values().flatten();
            let with_acknowledgement =
                |it: Summary| it.has_inline_ack.then(|| it.of_acknowledgement()).into_iter().chain([it]);
            Ok(summaries.flat_map(with_acknowledgement).collect::<Vec<_>>())
        };
        futures::stream::iter(0..shelf.shards()).map(browse_shard).buffered(8).try_concat().await
    }

    /// One whose message has left the shelf stays as it is, like any entry that lags. So does one that cannot be read.
    async fn bring_up_to_date(&self, fresh: &mut Vec<Summary>) -> Result<()> {
        if fresh.is_empty() {
            return Ok(());
        }
        // While the index lags, a message that has come back onto the shelf can have two entries.
        let mut seen = BTreeSet::new();
        fresh.retain(|summary| seen.insert(summary.id));
        let keys = Vec::from_iter(fresh.iter().map(|summary| Message::key_of(summary.id)));
        for (summary, item) in fresh.iter_mut().zip(self.ledger.get(&keys).await?) {
            let message = item.and_then(|item| decode::<Message>(&item).ok());
            if let Some(message) = message.filter(|it| it.index().is_some_and(|own| Shelf::Due.has(&own))) {
                *summary = Summary::of(&message);
            }
        }
        Ok(())
    }

    /// Up to `limit` from each shard of the due shelf.
    pub async fn overdue_and_fresh(&self, limit: usize) -> Result<Vec<MessageId>> {
        let from = Some(start_of(FRESH_SECTION));
        let to = Some(format!("{}{}", start_of(FRESH_SECTION), sortable(self.now())));
        let read_shard = async |shard| {
            let query =
                Query { from: from.clone(), to: to.clone(), ..Query::first(Shelf::Due.partition(shard), limit) };
            let entries = self.ledger.query_index(&query).await?;
            Ok(Vec::from_iter(entries.iter().filter_map(summary_in).map(|summary| summary.id)))
        };
        futures::stream::iter(0..Shelf::Due.shards()).map(read_shard).buffered(8).try_concat().await
    }

    /// The last `limit` entries of each shard of a shelf that has no sections.
    pub async fn browse_newest(&self, shelf: &Shelf, times: TimeRange, limit: usize) -> Result<Newest<Vec<Summary>>> {
        let browse_shard = async |shard| {
            let mut query = Query::newest(shelf.partition(shard), times, limit.min(PAGE_ENTRIES));
            let mut summaries = Vec::<Summary>::new();
            loop {
                let page = self.ledger.query_index(&query).await?;
                summaries.extend(page.iter().filter_map(summary_in));
                let last = match page.last() {
                    Some(last) if page.len() == query.limit => last,
                    _ => return Ok(Newest::all(summaries)),
                };
                if summaries.len() >= limit {
                    let horizon = summaries.last().map(|oldest| oldest.received_at);
                    return Result::Ok(Newest { found: summaries, horizon });
                }
                // These keys are equally long, so one that is cut short comes just before itself.
                query.to = Some(last.key.sort[..last.key.sort.len() - 1].to_owned());
                query.limit = query.limit.min(limit - summaries.len());
            }
        };
        let shards = futures::future::try_join_all((0..shelf.shards()).map(browse_shard)).await?;
        let horizon = shards.iter().filter_map(|shard| shard.horizon).max();
        Ok(Newest { found: shards.into_iter().flat_map(|shard| shard.found).collect(), horizon })
    }

    /// The sections of a parked shelf that hold anything.
    pub async fn sections_of(&self, shelf: &Shelf) -> Result<Vec<String>> {
        Ok(self.read_sections(Query::first(shelf.partition(0), 1), ""..="~", 1).await?.into_keys().collect())
    }

    pub async fn browse_section(&self, shelf: &Shelf, section: &str, limit: usize) -> Result<Vec<Summary>> {
        let from = Some(start_of(section)).filter(|start| !start.is_empty());
        let to = Some(end_of(section));
        let query = Query { from, to, ..Query::first(shelf.partition(0), limit.min(PAGE_ENTRIES)) };
        Ok(self.read_sections(query, ""..="~", limit).await?.into_values().flatten().collect())
    }

    async fn read_sections(
        &self,
        mut query: Query,
        times: std::ops::RangeInclusive<&str>,
        limit: usize,
    ) -> Result<Sections> {
        let mut sections = Sections::new();
        loop {
            let page = self.ledger.query_index(&query).await?;
            let mut next = None;
            for entry in &page {
                let (section, time) = split(&entry.key.sort);
                let summaries = sections.entry(section.to_owned()).or_default();
                if summaries.len() < limit && times.contains(&time) {
                    summaries.extend(summary_in(entry));
                }
                let is_done = summaries.len() >= limit || time > *times.end();
                next = Some(if is_done { end_of(section) } else { entry.key.sort.clone() });
            }
            match next.filter(|next| page.len() == query.limit && query.to.as_ref().is_none_or(|to| next < to)) {
                Some(next) => query.continue_after(&next),
                None => return Ok(sections),
            }
        }
    }
}
