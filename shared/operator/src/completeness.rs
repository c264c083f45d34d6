//! Holds what has come for a day against the points that a namespace had on it.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use gridpost_domain::{DatasourceId, MessageId, Tenure};
use gridpost_ledger::sort_key::sortable;
use gridpost_ledger::{
    Arrival, Coverage, Entity, ExpectedDay, Key, LatestVoid, Message, Result, StoredArrival, decode,
};
use gridpost_runtime::Store;
use gridpost_runtime::datasources::Datasources;
use gridpost_runtime::ports::Query;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::watch::Watch;

/// A write may land this long after the time in its key.
const WRITING_TIME: Duration = Duration::from_secs(30);
const ARRIVALS_PER_PAGE: usize = 1000;
const COUNTS_KEPT_FOR: Duration = Duration::from_secs(35 * 24 * 3600);
/// A step of a day has 23 to 25 hours.
const SHORTEST_DAY_SECONDS: i64 = 23 * 3600;

/// From and until in Unix seconds, in order and apart.
type Spans = Vec<(i64, i64)>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Shortfall {
    None,
    Partial,
    Rejected,
}

/// A point whose readings for a day are not all there.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Gap {
    pub datasource: DatasourceId,
    pub status: Shortfall,
    pub have: i64,
    /// `None` where no document has given its resolution.
    pub want: Option<i64>,
    pub message_ids: Vec<MessageId>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DayCount {
    #[serde(flatten)]
    pub of: ExpectedDay,
    pub points: usize,
    pub complete: usize,
    pub has_arrivals: bool,
    pub counted_at: Timestamp,
    /// Of the points and their times.
    digest: u64,
}

impl DayCount {
    pub fn key_of(of: &ExpectedDay) -> Key {
        Key { partition: format!("counts#{}#{}", of.namespace, of.message_type), sort: of.day.to_string() }
    }

    pub fn share(&self) -> f64 {
        if self.points == 0 { 1.0 } else { self.complete as f64 / self.points as f64 }
    }
}

impl Entity for DayCount {
    fn key(&self) -> Key {
        Self::key_of(&self.of)
    }

    fn expires_at(&self) -> Option<Timestamp> {
        Some(self.counted_at + COUNTS_KEPT_FOR)
    }
}

/// One point's day.
#[derive(Default)]
struct PointDay {
    /// While it was the namespace's.
    wanted: Spans,
    /// What accepted documents have of each product and direction that any document has.
    channels: Vec<(String, Spans)>,
    is_any_accepted: bool,
    /// The finest of accepted documents, and else of the others.
    step: Option<(bool, i64)>,
    message_ids: Vec<MessageId>,
}

impl PointDay {
    fn add(&mut self, message_id: MessageId, coverage: Coverage, is_accepted: bool) {
        self.is_any_accepted |= is_accepted;
        self.step = self.step.into_iter().chain(coverage.step.map(|step| (!is_accepted, step))).min();
        if !self.message_ids.contains(&message_id) {
            self.message_ids.push(message_id);
        }
        let spans = if is_accepted { coverage.spans } else { Spans::new() };
        match self.channels.iter_mut().find(|(channel, _)| *channel == coverage.channel) {
            Some((_, own)) => own.extend(spans),
            None => self.channels.push((coverage.channel, spans)),
        }
    }

    /// The seconds that every channel has, and those that are wanted.
    fn seconds(&self) -> (i64, i64) {
        let length = |spans: &Spans| spans.iter().map(|(from, until)| until - from).sum();
        let had = self.channels.iter().fold(self.wanted.clone(), |had, (_, spans)| common(&had, &united(spans)));
        (if self.channels.is_empty() { 0 } else { length(&had) }, length(&self.wanted))
    }
}

fn united(spans: &Spans) -> Spans {
    let mut sorted = spans.clone();
    sorted.sort_unstable();
    sorted.dedup_by(|next, last| (next.0 <= last.1).then(|| last.1 = last.1.max(next.1)).is_some());
    sorted
}

fn common(left: &Spans, right: &Spans) -> Spans {
    let overlaps = |&(from, until): &(i64, i64)| {
        let later = right[right.partition_point(|span| span.1 <= from)..].iter();
        later.take_while(move |span| span.0 < until).map(move |span| (span.0.max(from), span.1.min(until)))
    };
    left.iter().flat_map(overlaps).collect()
}

pub struct Completeness<'a> {
    store: &'a Store,
    watch: &'a Watch<'a>,
    points: BTreeMap<DatasourceId, Tenure>,
}

impl<'a> Completeness<'a> {
    pub async fn read(store: &'a Store, watch: &'a Watch<'a>, config_version: u64) -> Result<Self> {
        Ok(Self { store, watch, points: Datasources { store, namespace: watch.namespace }.list(config_version).await? })
    }

    /// `stored`, unless a document or the points have changed since.
    pub async fn count(&self, day: Date, stored: Option<DayCount>) -> Result<DayCount> {
        let (mut tallies, mut count) = self.blank(day);
        if let Some(stored) = stored.filter(|stored| stored.digest == count.digest)
            && !self.has_news(&stored).await?
        {
            return Ok(DayCount { counted_at: count.counted_at, ..stored });
        }
        self.fill_in(&mut tallies, &mut count).await?;
        Ok(count)
    }

    pub async fn gaps(&self, day: Date) -> Result<(DayCount, Vec<Gap>)> {
        let (mut tallies, mut count) = self.blank(day);
        self.fill_in(&mut tallies, &mut count).await?;
        let unaccepted = tallies.values().filter(|it| !it.is_any_accepted).flat_map(|it| &it.message_ids);
        let keys = Vec::from_iter(BTreeSet::from_iter(unaccepted.copied().map(Message::key_of)));
        let messages = self.store.get_many::<Message>(&keys).await?.into_iter().flatten();
        let is_open = |it: &Message| !it.state().is_final();
        let not_rejected = BTreeSet::from_iter(messages.filter(is_open).map(|message| message.id()));
        let gap = |(id, tally): (&str, PointDay)| {
            let (had, wanted) = tally.seconds();
            let step = tally.step.map(|(_, step)| if step >= SHORTEST_DAY_SECONDS { wanted } else { step });
            let status = match (!tally.is_any_accepted, tally.message_ids.as_slice()) {
                (false, _) => Shortfall::Partial,
                (true, ids @ [_, ..]) if !ids.iter().any(|id| not_rejected.contains(id)) => Shortfall::Rejected,
                (true, _) => Shortfall::None,
            };
            let have = step.map_or(0, |step| had / step);
            let want = step.map(|step| (wanted + step - 1) / step);
            Gap { datasource: id.into(), status, have, want, message_ids: tally.message_ids }
        };
        Ok((count, tallies.into_iter().map(gap).collect()))
    }

    fn blank(&self, day: Date) -> (BTreeMap<&str, PointDay>, DayCount) {
        let whole_day = self.watch.calendar.span_of(day);
        let mut hasher = DefaultHasher::new();
        let tallies = self.points.iter().filter_map(|(id, tenure)| {
            let tenure = self.watch.calendar.align(tenure.clone(), &self.watch.dates_zone);
            let held = tenure.intervals().iter().filter_map(|interval| interval.overlap(whole_day?));
            let held = held.map(|it| (it.start().as_second(), it.end().as_second()));
            let wanted =
                Some(united(&held.filter(|(from, until)| from < until).collect())).filter(|it| !it.is_empty())?;
            (id, &wanted).hash(&mut hasher);
            Some((id.as_str(), PointDay { wanted, ..PointDay::default() }))
        });
        let tallies = BTreeMap::from_iter(tallies);
        let of = self.watch.day(day);
        let points = tallies.len();
        let counted_at = self.store.now();
        (tallies, DayCount { of, points, complete: 0, has_arrivals: false, counted_at, digest: hasher.finish() })
    }

    /// Leaves the points that are not complete.
    async fn fill_in(&self, tallies: &mut BTreeMap<&str, PointDay>, count: &mut DayCount) -> Result<()> {
        let has_void = self.latest_void().await?.is_some();
        for shard in 0..ExpectedDay::SHARDS {
            let mut query = Query::first(count.of.partition(shard), ARRIVALS_PER_PAGE);
            loop {
                let page = self.store.ledger.query(&query).await?;
                let arrivals =
                    page.iter().map(|item| Ok(decode::<StoredArrival>(item)?.arrival)).collect::<Result<Vec<_>>>()?;
                let accepted = arrivals.iter().filter(|arrival| arrival.is_accepted).map(|arrival| arrival.message_id);
                let void = if has_void { self.store.void_among(accepted).await? } else { BTreeSet::new() };
                for Arrival { message_id, is_accepted, series, .. } in arrivals {
                    count.has_arrivals = true;
                    for coverage in series {
                        if let Some(tally) = tallies.get_mut(coverage.datasource.as_str()) {
                            tally.add(message_id, coverage, is_accepted && !void.contains(&message_id));
                        }
                    }
                }
                match page.last() {
                    Some(last) if page.len() == query.limit => query.continue_after(&last.key.sort),
                    _ => break,
                }
            }
        }
        tallies.retain(|_, tally| matches!(tally.seconds(), (had, wanted) if had < wanted));
        count.complete = count.points - tallies.len();
        Ok(())
    }

    async fn latest_void(&self) -> Result<Option<Timestamp>> {
        Ok(self.store.get::<LatestVoid>(LatestVoid::key_of(self.watch.namespace)).await?.map(|latest| latest.at))
    }

    async fn has_news(&self, count: &DayCount) -> Result<bool> {
        if self.latest_void().await? >= Some(count.counted_at - WRITING_TIME) {
            return Ok(true);
        }
        let from = Some(sortable(count.counted_at - WRITING_TIME));
        let queries =
            (0..ExpectedDay::SHARDS).map(|it| Query { from: from.clone(), ..Query::first(count.of.partition(it), 1) });
        let pages = futures::future::try_join_all(queries.map(async |query| self.store.ledger.query(&query).await));
        Ok(pages.await?.iter().any(|page| !page.is_empty()))
    }
}
