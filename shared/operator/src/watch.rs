//! What the namespaces expect each day.

use gridpost_config::{Config, Expected};
use gridpost_domain::{Calendar, MessageTypeName, NamespaceId};
use gridpost_ledger::{Arrival, ExpectedDay, Result};
use gridpost_runtime::Store;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::history::Revision;

/// One namespace, and one of its types that has `expect`.
#[derive(Clone)]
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
}
