//! Looks at what a change of owners has touched: it counts the readings that are now misplaced, and has the messages
//! decided again that had failed under the former owners.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt};
use gridpost_config::datasources::MAX_ID_BYTES;
use gridpost_decide::Reassignment;
use gridpost_domain::{DatasourceId, Interval, Qos, State};
use gridpost_ledger::commands::Retry;
use gridpost_ledger::{Doubts, Entity, Message, Misplaced, Result, Shelf, Task, Token, Transaction, commands, decode};

use crate::apply_lock::ApplyLock;
use crate::invocation::Services;
use crate::pace::Pace;
use crate::pointer::Pointer;
use crate::points::{PARALLEL_POINTS, PointHistory};
use crate::ports::{Query, TimeRange};
use crate::store::{OpenTransaction, Store};

/// In the audit, in an operator's place.
pub const GRIDPOST: &str = "gridpost";
const PAGES_AT_ONCE: usize = 20;
const MAX_FAILED_MESSAGES: usize = 20_000;

/// What was found among the points in doubt.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Survey {
    pub points: usize,
    pub readings: u64,
    pub retried: usize,
}

impl Store {
    pub async fn note_doubts(&self, points: impl Iterator<Item = (DatasourceId, Interval)>) -> Result<()> {
        self.note_doubts_for_version(0, points).await
    }

    pub(crate) async fn note_doubts_for_version(
        &self,
        version: u64,
        points: impl Iterator<Item = (DatasourceId, Interval)>,
    ) -> Result<()> {
        let points = Vec::from_iter(points.filter(|(point, _)| point.len() <= MAX_ID_BYTES));
        let store = self.forgetting();
        for page in points.chunks(Doubts::MAX_POINTS) {
            let note = |transaction: &mut Transaction| {
                Doubts::note_for_version(transaction, version, page.iter().cloned());
                Ok(())
            };
            store.apply(note).await?;
        }
        Ok(())
    }

    /// For whoever has acted under this edition of the owners, and has written all that a survey must see of that. A
    /// change that came in between may have been surveyed too early for it.
    pub async fn doubt_if_owners_changed(
        &self,
        edition: u64,
        points: impl Iterator<Item = (DatasourceId, Interval)>,
    ) -> Result<()> {
        if Pointer::read(self).await?.owners_edition > edition {
            self.note_doubts(points).await?;
        }
        Ok(())
    }
}

impl Survey {
    /// `own_lock` is the caller's apply lock. While another holds that, the survey is left to it.
    pub async fn run(services: &Services, own_lock: Option<Token>) -> Result<Self> {
        let store = &services.store;
        let mut survey = Self::default();
        let to = Some(Doubts::last_key_in_force(Pointer::read(store).await?.version));
        let mut query = Query { to, ..Query::first(Doubts::PARTITION.to_owned(), PAGES_AT_ONCE) };
        loop {
            let items = store.ledger.query(&query).await?;
            let Some(last) = items.last() else { return Ok(survey) };
            let lock: ApplyLock = store.get(ApplyLock::only_key()).await?.unwrap_or_default();
            if lock.is_anothers(own_lock, store.now()) {
                return Ok(survey);
            }
            let doubts = items.iter().map(decode).collect::<Result<Vec<Doubts>>>()?;
            let points = Doubts::merge(doubts.into_iter().flat_map(|doubts| doubts.points));
            survey.add(services, &points).await?;
            let delete = |transaction: &mut Transaction| {
                for item in &items {
                    transaction.delete(item.key.clone());
                }
                Ok(())
            };
            store.apply(delete).await?;
            if items.len() < query.limit {
                return Ok(survey);
            }
            query.continue_after(&last.key.sort);
        }
    }

    async fn add(&mut self, services: &Services, points: &BTreeMap<DatasourceId, Interval>) -> Result<()> {
        self.retried += retry_failed(&services.store, points).await?;
        let count = async |(point, span)| {
            let has_entries = Pace::default().patiently(async || services.store.has_entries(point).await).await?;
            if has_entries { Self::count_misplaced(services, point, span).await } else { Ok(None) }
        };
        let spans = points.iter().map(|(point, span)| (point, *span));
        let mut counts = futures::stream::iter(spans).map(count).buffer_unordered(PARALLEL_POINTS);
        while let Some(misplaced) = counts.try_next().await? {
            self.points += usize::from(misplaced.is_some());
            self.readings += misplaced.map_or(0, |misplaced| misplaced.readings);
        }
        Ok(())
    }

    /// Brings the point's item in the list of what is misplaced up to date, and returns it.
    pub async fn count_misplaced(
        services: &Services,
        point: &DatasourceId,
        span: Interval,
    ) -> Result<Option<Misplaced>> {
        let store = &services.store;
        // The item is read first, so that of two surveys the one with the later owners has the last word.
        let count = async |open: &mut OpenTransaction<'_>| {
            let earlier: Option<Misplaced> = open.get(Misplaced::key_of(point)).await?;
            let span = earlier.as_ref().map_or(span, |earlier| earlier.span.spanning(span));
            let settings = services.settings.current(store, services.secrets.as_ref()).await?;
            let owners = settings.owner_index().owners(store, &settings.config, std::slice::from_ref(point)).await?;
            let PointHistory { entries, void } = store.point_history(point, span).await?;
            let plan = Reassignment::plan(&settings.config, &owners, &entries, &void, span);
            let misplaced =
                plan.span().map(|span| Misplaced { datasource_id: point.clone(), span, readings: plan.readings() });
            match (&misplaced, earlier) {
                (Some(misplaced), _) => open.put(misplaced),
                (None, Some(earlier)) => open.delete(earlier.key()),
                (None, None) => {}
            }
            Ok(misplaced)
        };
        store.transact(count).await
    }
}

/// Oldest first, since they may have given up their places. Returns how many.
async fn retry_failed(store: &Store, points: &BTreeMap<DatasourceId, Interval>) -> Result<usize> {
    let names_one = |ids: &[DatasourceId]| ids.iter().any(|id| points.contains_key(id));
    let mut failed = store.browse(&Shelf::Failed, TimeRange::ALL, MAX_FAILED_MESSAGES).await?;
    failed.retain(|it| {
        !it.is_acknowledgement() && it.receiver.is_none() && it.datasources.as_deref().is_none_or(names_one)
    });
    failed.sort_by_key(|summary| (summary.received_at, summary.ordinal));
    let mut retried = 0;
    for summary in failed {
        let retry = |transaction: &mut Transaction| {
            let config_version = transaction.get::<Pointer>(Pointer::only_key())?.unwrap_or_default().version;
            let Some(message) = transaction.get::<Message>(Message::key_of(summary.id))? else { return Ok(false) };
            let may_name_more = message.datasource_count() != Some(message.datasources().len());
            if !awaits_owners(&message) || !(may_name_more || names_one(message.datasources())) {
                return Ok(false);
            }
            commands::retry(transaction, &Retry { id: summary.id, operator: GRIDPOST, config_version, choice: None })?;
            Ok(true)
        };
        retried += usize::from(store.apply(retry).await?);
    }
    Ok(retried)
}

/// A caller who waited for a best-effort message has been told that it failed, so that must not go out by itself.
fn awaits_owners(message: &Message) -> bool {
    let is_undecided = message.state() == State::Failed && matches!(message.phase().task(), Some(Task::Decide(_)));
    is_undecided && (message.qos() != Qos::BestEffort || message.hub().is_some())
}
