//! What the namespaces expect each day, and the count that `sweep` keeps of it.

use std::cell::RefCell;
use std::time::Duration;

use futures::StreamExt;
use gridpost_config::{Config, Expected};
use gridpost_domain::{Calendar, MessageTypeName, NamespaceId, cause_chain};
use gridpost_ledger::{Arrival, Draft, ExpectedDay, Result};
use gridpost_runtime::{Invocation, Store};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::census::{Census, DayCount};
use crate::history::Revision;

/// A count reads every point, so the more there are, the less often.
const PAUSE_FOR_EACH_POINT: Duration = Duration::from_millis(20);
const PAUSE_WHILE_ALL_IS_WELL: Duration = Duration::from_secs(15 * 60);
const PARALLEL_COUNTS: usize = 2;

/// One namespace, and one of its types that has `expect`.
pub struct Watch<'a> {
    pub namespace: &'a NamespaceId,
    pub message_type: &'a MessageTypeName,
    pub expected: Expected,
    pub calendar: Calendar,
    /// Where the dates of datasources begin.
    pub(crate) dates_zone: TimeZone,
}

impl<'a> Watch<'a> {
    pub fn all(config: &'a Config) -> Vec<Self> {
        let mut all = Vec::new();
        for namespace in config.namespaces.keys() {
            for (message_type, settings) in config.config_set_of(namespace).iter().flat_map(|set| &set.message_types) {
                let Some(expected) = settings.expect else { continue };
                let calendar = settings.calendar().unwrap_or_else(|_| TimeZone::UTC.into());
                all.push(Self { namespace, message_type, expected, calendar, dates_zone: config.time_zone() });
            }
        }
        all
    }

    pub fn day(&self, day: Date) -> ExpectedDay {
        ExpectedDay { namespace: self.namespace.clone(), message_type: self.message_type.clone(), day }
    }

    pub fn yesterday(&self, now: Timestamp) -> Date {
        self.calendar.day_of(now).yesterday().unwrap_or_default()
    }

    /// Whether the day's readings should all be there by now.
    pub fn is_due(&self, day: Date, now: Timestamp) -> bool {
        day.tomorrow().is_ok_and(|next| next.to_datetime(self.expected.daily_by) <= self.calendar.zone.to_datetime(now))
    }

    pub fn is_alarming(&self, count: &DayCount) -> bool {
        count.share() < self.expected.alarm_below
    }

    /// What `sweep` last counted, for each of these whose yesterday is due.
    pub async fn last_counts(store: &Store, config: &'a Config) -> Result<Vec<(Self, Option<DayCount>)>> {
        let (mut due, now) = (Self::all(config), store.now());
        due.retain(|watch| watch.is_due(watch.yesterday(now), now));
        let keys = Vec::from_iter(due.iter().map(|watch| DayCount::key_of(&watch.day(watch.yesterday(now)))));
        let counts = if keys.is_empty() { Vec::new() } else { store.get_many(&keys).await? };
        Ok(due.into_iter().zip(counts).collect())
    }

    /// Why documents that came for this day may not be counted.
    pub async fn caveat(&self, store: &Store, config_version: u64, day: Date) -> Result<Option<String>> {
        let revision = Revision::read(store, config_version).await?.unwrap_or_default();
        let began = revision.began(self.namespace, &Revision::name_of_expect(self.message_type));
        let kept_for = Arrival::retention(store.retention);
        let installed_at = Revision::read(store, 1).await?.and_then(|first| first.at);
        let has_forgotten = installed_at.is_none_or(|at| at + kept_for < store.now());
        let is_before = |time: Timestamp| day <= self.calendar.day_of(time);
        Ok(match began.filter(|began| is_before(*began) && *began + kept_for > store.now()) {
            Some(began) => Some(format!(
                "What came before {began:.0} is not counted, because the type had no `expect`; run `gridpost reindex`."
            )),
            None => (has_forgotten && is_before(store.now() - kept_for))
                .then(|| format!("What came more than {} days ago is no longer counted.", kept_for.as_secs() / 86_400)),
        })
    }

    fn may_rest(&self, count: &DayCount, now: Timestamp) -> bool {
        let shortest =
            if self.is_alarming(count) || count.points == 0 { Duration::ZERO } else { PAUSE_WHILE_ALL_IS_WELL };
        now < count.counted_at + shortest.max(PAUSE_FOR_EACH_POINT * count.points as u32)
    }
}

/// Renews the counts that have rested, the oldest first, for as long as there is time. `None` is one never made.
pub async fn count_yesterday<'a>(invocation: &'a Invocation<'_>) -> Result<Vec<(Watch<'a>, Option<DayCount>)>> {
    let (store, now) = (&invocation.services.store, invocation.now());
    let mut all = Watch::last_counts(store, invocation.config()).await?;
    all.sort_by_key(|(_, count)| count.as_ref().map(|count| count.counted_at));
    let all = Vec::from_iter(all.into_iter().map(|(watch, count)| (watch, RefCell::new(count))));
    let renew = async |(watch, latest): &(Watch<'_>, RefCell<Option<DayCount>>)| {
        let stored = latest.borrow().clone();
        if stored.as_ref().is_some_and(|count| watch.may_rest(count, now)) {
            return Ok(());
        }
        let census = Census::read(store, watch, invocation.settings.version).await?;
        let count = census.count(watch.yesterday(now), stored).await?;
        latest.replace(Some(count.clone()));
        let keep = |draft: &mut Draft| {
            draft.overwrite(&count);
            Ok(())
        };
        store.apply(keep).await
    };
    let counting = futures::stream::iter(&all).for_each_concurrent(PARALLEL_COUNTS, async |one| {
        let _ =
            renew(one).await.inspect_err(|error| tracing::warn!(error = cause_chain(error), "could not count a day"));
    });
    let _ = tokio::time::timeout(invocation.working_time(), counting).await;
    Ok(all.into_iter().map(|(watch, count)| (watch, count.into_inner())).collect())
}
