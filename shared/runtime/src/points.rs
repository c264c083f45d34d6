//! Reading and writing the index by point.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt};
use gridpost_config::datasources::MAX_ID_BYTES;
use gridpost_domain::limits::MAX_SEARCHED_DATASOURCES;
use gridpost_domain::{DatasourceId, Interval, MessageId, Pair, State};
use gridpost_ledger::{Message, PointEntry, Result, Undelivered, Whereabouts, commands};
use jiff::Timestamp;

use crate::ports::Query;
use crate::store::{PAGE_ITEMS, Store};

pub const PARALLEL_POINTS: usize = 32;

/// Whether a pair has a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Landing {
    Certain,
    /// A call is under way, or its outcome is unknown.
    Possible,
    /// Whatever has landed by now, it lands after that.
    ToCome,
    Never,
}

/// One point's entries within a span.
pub struct PointHistory {
    pub entries: Vec<PointEntry>,
    /// The messages among them that do not count.
    pub void: BTreeSet<MessageId>,
}

fn get_own_entries(datasources: &[DatasourceId]) -> bool {
    (1..=MAX_SEARCHED_DATASOURCES).contains(&datasources.len())
}

impl Store {
    pub async fn enter_point(&self, entry: &PointEntry) -> Result<()> {
        self.forgetting().apply(|transaction| commands::enter_point(transaction, entry)).await
    }

    /// For a message that is not accepted, so that it is found by them. `measured` is the time of its readings.
    pub async fn enter_datasources(
        &self,
        message: &Message,
        datasources: &[DatasourceId],
        measured: Option<Interval>,
    ) -> Result<()> {
        let reception = (message.id(), message.received_at());
        self.enter_unaccepted(reception, &Whereabouts::of(message), datasources, measured).await
    }

    /// After `enter_datasources`, for a message that its decision has entered under no point.
    pub async fn remove_unread(&self, message: &Message, datasources: &[DatasourceId]) -> Result<()> {
        if get_own_entries(datasources) {
            self.apply(|transaction| commands::remove_unread(transaction, message)).await?;
        }
        Ok(())
    }

    /// As `enter_datasources`, for a message that may have left the ledger.
    pub async fn enter_unaccepted(
        &self,
        reception: (MessageId, Timestamp),
        whereabouts: &Whereabouts,
        datasources: &[DatasourceId],
        measured: Option<Interval>,
    ) -> Result<()> {
        let any = [PointEntry::any_point()];
        let points = if get_own_entries(datasources) { datasources } else { &any };
        let enter = async |point: &DatasourceId| {
            self.enter_point(&PointEntry::unaccepted(point.clone(), reception, whereabouts.clone(), measured)).await
        };
        let points = points.iter().filter(|point| point.len() <= MAX_ID_BYTES);
        futures::stream::iter(points).map(enter).buffer_unordered(PARALLEL_POINTS).try_collect().await
    }

    async fn entries_in(&self, point: &DatasourceId, ranges: Vec<(String, String)>) -> Result<Vec<PointEntry>> {
        let mut entries = Vec::new();
        for (from, to) in ranges.into_iter().filter(|_| point.len() <= MAX_ID_BYTES) {
            let query =
                Query { from: Some(from), to: Some(to), ..Query::first(PointEntry::partition(point), PAGE_ITEMS) };
            self.visit_pages(query, |entry| entries.push(entry)).await?;
        }
        Ok(entries)
    }

    /// All that overlap the span, whether or not they are routed or have readings.
    pub async fn entries_within(&self, point: &DatasourceId, span: Interval) -> Result<Vec<PointEntry>> {
        let mut entries = self.entries_in(point, PointEntry::keys_around(span, self.now())).await?;
        entries.retain(|entry| entry.span.overlap(span).is_some());
        Ok(entries)
    }

    /// Those with readings that may lie within the span, the highest rank first.
    pub async fn entries_around(&self, point: &DatasourceId, span: Interval) -> Result<Vec<PointEntry>> {
        let mut entries = self.entries_within(point, span).await?;
        entries.retain(PointEntry::has_runs);
        entries
            .sort_by_cached_key(|entry| Reverse(entry.routed.as_ref().map(|routed| routed.consignment.rank.clone())));
        Ok(entries)
    }

    pub async fn entries_received(&self, point: &DatasourceId, time: Interval) -> Result<Vec<PointEntry>> {
        let mut entries = self.entries_in(point, PointEntry::keys_received(time)).await?;
        entries.retain(|entry| time.contains(entry.received_at));
        Ok(entries)
    }

    pub async fn has_entries(&self, point: &DatasourceId) -> Result<bool> {
        let query = Query::first(PointEntry::partition(point), 1);
        Ok(point.len() <= MAX_ID_BYTES && !self.ledger.query(&query).await?.is_empty())
    }

    pub async fn point_history(&self, point: &DatasourceId, span: Interval) -> Result<PointHistory> {
        let entries = self.entries_around(point, span).await?;
        let void = self.void_among(entries.iter().map(|entry| entry.message_id)).await?;
        Ok(PointHistory { entries, void })
    }

    pub async fn void_among(&self, ids: impl Iterator<Item = MessageId>) -> Result<BTreeSet<MessageId>> {
        let keys = Vec::from_iter(BTreeSet::from_iter(ids).into_iter().map(Undelivered::key_of));
        let all = self.forgetting().get_many::<Undelivered>(&keys).await?.into_iter().flatten();
        Ok(all.filter(|undelivered| undelivered.is_void).map(|undelivered| undelivered.message_id).collect())
    }

    /// Of a message that the index has for this pair.
    pub async fn landing_of(&self, id: MessageId, pair: &Pair) -> Result<Landing> {
        let store = self.forgetting();
        let delivery = store.apply(|transaction| commands::delivery_of(transaction, id, pair)).await?;
        Ok(match delivery.filter(|message| message.state() != State::Branched) {
            Some(message) if message.has_landed() => Landing::Certain,
            Some(message) if message.state().is_final() => Landing::Never,
            Some(message) if message.pair().is_some() && message.may_have_arrived() => Landing::Possible,
            Some(_) => Landing::ToCome,
            None => match store.get::<Undelivered>(Undelivered::key_of(id)).await? {
                Some(undelivered) if undelivered.is_void || undelivered.pairs.contains(pair) => Landing::Never,
                _ => Landing::Certain,
            },
        })
    }
}
