//! One metering point: who has it, what it has measured, and which messages said so.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use gridpost_config::Config;
use gridpost_domain::{Calendar, DatasourceId, Interval, MessageId, NamespaceId, Tenure};
use gridpost_ledger::{Message, PointEntry, Result};
use gridpost_runtime::settings::Settings;
use gridpost_runtime::{PARALLEL_POINTS, Services, Store};
use jiff::civil::Date;
use serde::Serialize;

use crate::ownership::Ownership;
use crate::readings::{CurrentReading, ReadingsQuery};
use crate::watch::Watch;

const MOMENT: Duration = Duration::from_millis(1);

pub struct PointQuery<'a> {
    services: &'a Services,
    settings: &'a Settings,
    point: &'a DatasourceId,
    /// Oldest first.
    pub owners: Vec<(Interval, NamespaceId)>,
    /// The one that `missing` counts its days by.
    pub calendar: Calendar,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DayStatus {
    Complete,
    Partial,
    /// A message has readings for it, and is not accepted yet.
    Stuck,
    /// Or cancelled.
    Rejected,
    None,
    Unowned,
}

#[derive(Debug, Serialize)]
pub struct DayOfPoint {
    pub day: Date,
    pub status: DayStatus,
    pub owners: BTreeSet<NamespaceId>,
    pub readings: usize,
    /// Those that the current readings are from.
    pub current_messages: BTreeSet<MessageId>,
    /// Those that were replaced, rejected or cancelled, or are stuck.
    pub other_messages: BTreeSet<MessageId>,
}

pub struct PointReport {
    pub days: Vec<DayOfPoint>,
    pub readings: BTreeMap<NamespaceId, Vec<CurrentReading>>,
    /// The keys of payloads that are gone, whose readings are left out.
    pub missing_payloads: BTreeSet<String>,
}

impl<'a> PointQuery<'a> {
    pub async fn new(services: &'a Services, settings: &'a Settings, point: &'a DatasourceId) -> Result<Self> {
        let config = &settings.config;
        let owners = Ownership { store: &services.store, config }.who(point).await?;
        let calendar = calendar_for(config, owners.last().map(|(_, namespace)| namespace));
        Ok(Self { services, settings, point, owners, calendar })
    }

    /// The time in which nobody has it.
    pub fn unowned(&self) -> Tenure {
        self.owners.iter().fold(Tenure::default(), |rest, (interval, _)| rest.without(&(*interval).into()))
    }

    pub async fn report(&self, days: &[Date]) -> Result<PointReport> {
        let days = Vec::from_iter(days.iter().filter_map(|day| Some((*day, self.calendar.span_of(*day)?))));
        let mut report = PointReport { days: Vec::new(), readings: BTreeMap::new(), missing_payloads: BTreeSet::new() };
        let Some(span) = days.iter().map(|(_, span)| *span).reduce(Interval::spanning) else { return Ok(report) };
        let store = &self.services.store;
        let mut entries = store.entries_within(self.point, span).await?;
        entries.retain(has_readings);

        // A month's reading may have begun before the span.
        let wider = entries.iter().map(|entry| entry.span).fold(span, Interval::spanning);
        for namespace in BTreeSet::from_iter(self.owners.iter().map(|(_, namespace)| namespace)) {
            let query = ReadingsQuery { namespace, span: wider, datasource: Some(self.point), message_type: None };
            let own = report.readings.entry(namespace.clone()).or_default();
            report.missing_payloads.extend(query.run(self.services, self.settings, |found| own.extend(found)).await?);
            own.retain(|current| time_of(current).overlap(span).is_some());
        }
        let unaccepted = entries.iter().filter(|entry| entry.routed.is_none()).map(|entry| entry.message_id);
        let unaccepted = store.get_many::<Message>(&Vec::from_iter(unaccepted.map(Message::key_of))).await?;
        let stuck = unaccepted.into_iter().flatten().filter(|it| !it.state().is_final()).map(|it| it.id()).collect();
        report.days = days.into_iter().map(|day| self.day_of_point(day, &report.readings, &entries, &stuck)).collect();
        Ok(report)
    }

    /// The last day before this one for which readings were accepted.
    pub async fn last_day_before(&self, day: Date) -> Result<Option<Date>> {
        let Some(start) = self.calendar.start_of(day) else { return Ok(None) };
        let history = self.services.store.point_history(self.point, Interval::before(start)).await?;
        let accepted = history.entries.iter().filter(|entry| !history.void.contains(&entry.message_id));
        let runs = accepted.filter_map(|entry| entry.routed.as_ref()).flat_map(|routed| &routed.runs);
        let end = runs.filter(|run| run.start < start).map(|run| run.end.min(start)).max();
        Ok(end.map(|end| self.calendar.day_of(end - MOMENT)))
    }

    fn day_of_point(
        &self,
        (day, span): (Date, Interval),
        readings: &BTreeMap<NamespaceId, Vec<CurrentReading>>,
        entries: &[PointEntry],
        stuck: &BTreeSet<MessageId>,
    ) -> DayOfPoint {
        let mut owners = BTreeSet::new();
        let mut wanted = Tenure::NEVER;
        for (interval, namespace) in &self.owners {
            let held = self.calendar.align((*interval).into(), &self.settings.config.time_zone()).within(&span.into());
            owners.extend((!held.is_never()).then(|| namespace.clone()));
            wanted = wanted.with(&held);
        }
        let readings = Vec::from_iter(readings.values().flatten().filter(|it| time_of(it).overlap(span).is_some()));
        let current_messages = BTreeSet::from_iter(readings.iter().map(|current| current.message_id));
        let came = entries.iter().filter(|entry| entry.span.overlap(span).is_some()).map(|entry| entry.message_id);
        let other_messages = &BTreeSet::from_iter(came) - &current_messages;
        let status = match readings[..] {
            _ if wanted.is_never() => DayStatus::Unowned,
            [] if other_messages.is_empty() => DayStatus::None,
            [] if other_messages.is_disjoint(stuck) => DayStatus::Rejected,
            [] => DayStatus::Stuck,
            _ if covers(&readings, &wanted) => DayStatus::Complete,
            _ => DayStatus::Partial,
        };
        DayOfPoint { day, status, owners, readings: readings.len(), current_messages, other_messages }
    }
}

fn calendar_for(config: &Config, owner: Option<&NamespaceId>) -> Calendar {
    let watch = Watch::all(config).into_iter().find(|watch| Some(watch.namespace) == owner);
    watch.map_or_else(|| config.time_zone().into(), |watch| watch.calendar)
}

fn time_of(current: &CurrentReading) -> Interval {
    Interval::between(current.reading.start, current.reading.end)
}

/// An entry with none is for the moment of its reception.
fn has_readings(entry: &PointEntry) -> bool {
    entry.span != Interval::instant(entry.received_at) && entry.routed.as_ref().is_none_or(|it| !it.runs.is_empty())
}

/// Whether each product and direction among them has a value for all of the time.
fn covers(readings: &[&CurrentReading], wanted: &Tenure) -> bool {
    let mut lacking = BTreeMap::new();
    for current in readings {
        let labels = &current.reading.labels;
        let rest = lacking.entry((&labels.product, &labels.direction)).or_insert_with(|| wanted.clone());
        if current.reading.has_value() {
            rest.cut_out(time_of(current));
        }
    }
    lacking.values().all(Tenure::is_never)
}

/// When the readings of each message's first point were measured. It has none for a message that was split.
pub async fn measured_times(store: &Store, messages: &[Message]) -> Result<BTreeMap<MessageId, Interval>> {
    let mut receptions = BTreeMap::<&DatasourceId, Interval>::new();
    for (point, message) in messages.iter().filter_map(|it| Some((it.datasources().first()?, it))) {
        let at = Interval::instant(message.received_at());
        receptions.entry(point).and_modify(|known| *known = known.spanning(at)).or_insert(at);
    }
    let entries = futures::stream::iter(receptions).map(|(point, time)| store.entries_received(point, time));
    let entries: Vec<PointEntry> = entries.buffer_unordered(PARALLEL_POINTS).try_concat().await?;
    let spans = BTreeMap::from_iter(entries.iter().filter(|it| has_readings(it)).map(|it| (it.message_id, it.span)));
    Ok(messages.iter().filter_map(|it| Some((it.id(), *spans.get(&it.parent().unwrap_or(it.id()))?))).collect())
}
