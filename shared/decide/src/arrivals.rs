//! What a document brings of the days that namespaces expect.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_config::datasources::MAX_ID_BYTES;
use gridpost_config::{Config, TypeMatch};
use gridpost_domain::limits::{MAX_COUNTED_DAYS, MAX_POINTS_IN_A_SERIES};
use gridpost_domain::{DatasourceId, Interval, MessageId, NamespaceId, Tenure, digest_parts};
use gridpost_ledger::{Arrival, Coverage, ExpectedDay, Message, Result};
use gridpost_market::{Measured, Subjects};
use gridpost_xml::{Tree, Unwrapped, XPaths};
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::case::Case;
use crate::classify::{calendar_of, calendar_of_dates, series_options, subject_paths, type_in};
use crate::shares::Claimants;

/// Whether anyone that it can go to has `expect`, which spares the others any further reading.
fn may_be_expected(config: &Config, message: &Message) -> bool {
    let sets = Claimants::of(config, message).all().into_iter().filter_map(|it| config.config_set_of(it));
    sets.flat_map(|set| set.message_types.values()).any(|settings| settings.expect.is_some())
}

/// A document's periods, each with its datasources.
fn periods_of(tree: &Tree<'_>, found: TypeMatch<'_>) -> Option<Vec<(Vec<DatasourceId>, Measured)>> {
    let xpaths = &XPaths::new(&found.version.xml_namespaces);
    let subjects = Subjects::read(tree, &subject_paths(found, xpaths)?).ok()?;
    let periods = subjects.measured(&series_options(found).ok()??).into_iter();
    let possible = |ids: &[DatasourceId]| {
        ids.iter().filter(|id| id.len() <= MAX_ID_BYTES).take(MAX_POINTS_IN_A_SERIES).cloned().collect()
    };
    Some(periods.map(|(ids, period)| (possible(ids), period)).collect())
}

/// For a document that its namespace has accepted.
pub(crate) fn accepted(tree: &Tree<'_>, found: TypeMatch<'_>, namespace: &NamespaceId, id: MessageId) -> Vec<Arrival> {
    let periods = found.settings.expect.and_then(|_| periods_of(tree, found)).unwrap_or_default();
    let all = periods.iter().flat_map(|(ids, period)| ids.iter().map(move |id| (id, period)));
    by_day(all, found, namespace, id, true, MAX_COUNTED_DAYS.1)
}

fn by_day<'p>(
    periods: impl Iterator<Item = (&'p DatasourceId, &'p Measured)>,
    found: TypeMatch<'_>,
    namespace: &NamespaceId,
    message_id: MessageId,
    is_accepted: bool,
    limit: usize,
) -> Vec<Arrival> {
    let calendar = &calendar_of(found).unwrap_or_else(|_| TimeZone::UTC.into());
    let mut days = BTreeMap::<Date, Vec<Coverage>>::new();
    let days_of = |(id, measured): (&'p DatasourceId, &'p Measured)| {
        let dates = calendar.day_of(measured.period.start()).series(jiff::Span::new().days(1));
        let spans = dates.map_while(move |day| Some((day, calendar.span_of(day)?.overlap(measured.period)?)));
        spans.take(MAX_COUNTED_DAYS.0).map(move |(day, within)| (id, measured, day, within))
    };
    for (id, measured, day, within) in periods.flat_map(days_of).take(limit) {
        if days.len() < MAX_COUNTED_DAYS.0 || days.contains_key(&day) {
            days.entry(day).or_default().extend(coverage(id, measured, is_accepted.then_some(within)));
        }
    }
    let mut arrivals = Vec::new();
    for (day, series) in days {
        let of = ExpectedDay { namespace: namespace.clone(), message_type: found.name.clone(), day };
        let arrival =
            |series: &[Coverage]| Arrival { of: of.clone(), message_id, is_accepted, series: series.to_vec() };
        arrivals.extend(series.chunks(Arrival::MAX_SERIES).map(arrival));
    }
    arrivals
}

/// One, unless it has very many gaps.
fn coverage(
    id: &DatasourceId,
    Measured { labels, step, spans, .. }: &Measured,
    within: Option<Interval>,
) -> Vec<Coverage> {
    let later = &spans[spans.partition_point(|span| within.is_none_or(|within| span.end() <= within.start()))..];
    let spans = later.iter().map_while(|span| span.overlap(within?));
    let spans = Vec::from_iter(spans.map(|span| (span.start().as_second(), span.end().as_second())));
    let channel = match [&labels.product, &labels.direction].map(|label| label.as_deref().unwrap_or_default()) {
        ["", ""] => String::new(),
        labels => digest_parts(&labels)[..8].to_owned(),
    };
    let with =
        |spans: &[_]| Coverage { datasource: id.clone(), channel: channel.clone(), step: *step, spans: spans.to_vec() };
    if spans.is_empty() { vec![with(&[])] } else { spans.chunks(Arrival::MAX_SPANS_IN_A_SERIES).map(with).collect() }
}

impl Case<'_> {
    /// For a document that is rejected or has failed. It counts for each that could have got it, and has the point.
    pub async fn unaccepted_arrivals(&self) -> Result<Vec<Arrival>> {
        let Self { config, message, .. } = *self;
        let Some(Ok(document)) = may_be_expected(config, message).then(|| Unwrapped::of(self.payload)) else {
            return Ok(Vec::new());
        };
        let Ok(tree) = document.parse() else { return Ok(Vec::new()) };
        let type_of = |namespace| type_in(config, namespace, &tree.root_name(), message).ok();
        let mut expecting = Claimants::of(config, message).all();
        expecting.retain(|namespace| type_of(namespace).is_some_and(|found| found.settings.expect.is_some()));
        let reader = type_of(&message.polled().0).filter(|it| it.version.time_series.is_some());
        let periods =
            expecting.first().and_then(|first| periods_of(&tree, reader.or(type_of(first))?)).unwrap_or_default();
        let ids = BTreeSet::from_iter(periods.iter().flat_map(|(ids, _)| ids.iter().cloned()));
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let owners = self
            .lookups
            .owners(config, &Vec::from_iter(ids))
            .await?
            .aligned_to(&calendar_of_dates(config, reader), &config.time_zone());
        let mut held: BTreeMap<&NamespaceId, Vec<(&DatasourceId, &Measured)>> = BTreeMap::new();
        for (id, period) in periods.iter().flat_map(|(ids, period)| ids.iter().map(move |id| (id, period))) {
            let has_it_then = |tenure: &Tenure| tenure.overlap(&period.period.into()).is_some();
            for (holder, _) in
                owners.of(id).filter(|(holder, tenure)| expecting.contains(holder) && has_it_then(tenure))
            {
                held.entry(holder).or_default().push((id, period));
            }
        }
        let mut arrivals = Vec::new();
        let mut days_left = MAX_COUNTED_DAYS.1;
        for (holder, periods) in held {
            let Some(found) = type_of(holder) else { continue };
            let own = by_day(periods.into_iter(), found, holder, message.id(), false, days_left);
            days_left -= own.iter().map(|arrival| arrival.series.len()).sum::<usize>();
            arrivals.extend(own);
        }
        Ok(arrivals)
    }
}
