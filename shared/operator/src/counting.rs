//! The count that `sweep` keeps of how complete yesterday is.

use std::cell::RefCell;
use std::time::Duration;

use futures::StreamExt;
use gridpost_config::Config;
use gridpost_domain::cause_chain;
use gridpost_ledger::{Result, Transaction};
use gridpost_runtime::{Invocation, Store};
use jiff::Timestamp;

use crate::completeness::{Completeness, DayCount};
use crate::watch::Watch;

/// A count reads every point, so the more there are, the less often.
const PAUSE_FOR_EACH_POINT: Duration = Duration::from_millis(20);
const PAUSE_WHILE_ALL_IS_WELL: Duration = Duration::from_secs(15 * 60);
const PARALLEL_COUNTS: usize = 2;

impl<'a> Watch<'a> {
    pub fn is_alarming(&self, count: &DayCount) -> bool {
        count.share() < self.expected.alarm_below
    }

    /// What `sweep` last counted, for each of these whose yesterday is due.
    pub async fn last_counts(store: &Store, config: &'a Config) -> Result<Vec<(Self, Option<DayCount>)>> {
        let mut due = Self::all(config);
        let now = store.now();
        due.retain(|watch| watch.is_due(watch.yesterday(now), now));
        let keys = Vec::from_iter(due.iter().map(|watch| DayCount::key_of(&watch.day(watch.yesterday(now)))));
        let counts = if keys.is_empty() { Vec::new() } else { store.get_many(&keys).await? };
        Ok(due.into_iter().zip(counts).collect())
    }

    fn may_rest(&self, count: &DayCount, now: Timestamp) -> bool {
        let shortest =
            if self.is_alarming(count) || count.points == 0 { Duration::ZERO } else { PAUSE_WHILE_ALL_IS_WELL };
        now < count.counted_at + shortest.max(PAUSE_FOR_EACH_POINT * count.points as u32)
    }
}

/// Renews the counts that have rested, the oldest first, for as long as there is time. `None` is one never made.
pub async fn count_yesterday<'a>(invocation: &'a Invocation<'_>) -> Result<Vec<(Watch<'a>, Option<DayCount>)>> {
    let store = &invocation.services.store;
    let now = invocation.now();
    let mut all = Watch::last_counts(store, invocation.config()).await?;
    all.sort_by_key(|(_, count)| count.as_ref().map(|count| count.counted_at));
    let all = Vec::from_iter(all.into_iter().map(|(watch, count)| (watch, RefCell::new(count))));
    let renew = async |(watch, latest): &(Watch<'_>, RefCell<Option<DayCount>>)| {
        let stored = latest.borrow().clone();
        if stored.as_ref().is_some_and(|count| watch.may_rest(count, now)) {
            return Ok(());
        }
        let completeness = Completeness::read(store, watch, invocation.settings.version).await?;
        let count = completeness.count(watch.yesterday(now), stored).await?;
        latest.replace(Some(count.clone()));
        let keep = |transaction: &mut Transaction| {
            transaction.overwrite(&count);
            Ok(())
        };
        store.apply(keep).await
    };
    let counting = futures::stream::iter(&all).for_each_concurrent(PARALLEL_COUNTS, async |one| {
        if let Err(error) = renew(one).await {
            tracing::warn!(error = cause_chain(&error), "could not count a day");
        }
    });
    let _ = tokio::time::timeout(invocation.working_time(), counting).await;
    Ok(all.into_iter().map(|(watch, count)| (watch, count.into_inner())).collect())
}
