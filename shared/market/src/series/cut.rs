//! Cuts a series down to a stretch of time. All that does not have to change stays as it was sent.

use std::collections::BTreeMap;
use std::ops::Range;

use gridpost_domain::{Calendar, Interval};
use gridpost_xml::Element;
use jiff::Timestamp;
use jiff::civil::Time;
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;

use super::grid::GAS_DAY;
use super::period::Period;
use super::times::instant_in;
use super::{SeriesFormat, SeriesOptions, periods_in};
use crate::amounts::is_quantity;

/// Between the points of these curves the value slopes, so that none was sent for the moment of a switch.
const SLOPING_CURVES: [&str; 2] = ["A04", "A05"];
/// Only gas is measured in these.
const UNITS_OF_VOLUME: [&str; 4] = ["MTQ", "M3", "NM3", "SM3"];

/// A range of the parsed text, and what takes its place.
pub(crate) type TextEdit = (Range<usize>, String);

/// `None` if no reading is left. An error says why the piece would not be true.
pub(crate) fn cut(
    top: Element<'_>,
    window: Interval,
    options: &SeriesOptions<'_>,
) -> Result<Option<Vec<TextEdit>>, String> {
    let periods = periods_in(top, options.format).map_err(|problem| problem.detail)?;
    let series = periods.first().map(|period| period.series).ok_or("it is not a time series")?;
    if periods.iter().any(|period| period.series.id != series.id) {
        return Err("it holds several series".to_owned());
    }
    if let Some(total) = total_in(top, options.value_element) {
        return Err(format!("it holds a total, `{}`", total.name()));
    }
    let slopes = series.text_at("curveType").is_some_and(|curve| SLOPING_CURVES.contains(&curve.as_str()));
    let mut edits = Vec::new();
    let mut holders_of_times = Vec::new();
    let mut is_empty = true;
    for period in &periods {
        match cut_period(period, window, slopes, &options.calendar)? {
            Some(own) => {
                edits.extend(own);
                holders_of_times.extend(period.element.child("timeInterval"));
                is_empty = false;
            }
            None => edits.push(removal(period.element)),
        }
    }
    let (holder, names) = match options.format {
        SeriesFormat::Nedu => ("DateAndOrTime", ["startDateTime", "endDateTime"]),
        SeriesFormat::Cim => ("timeInterval", ["start", "end"]),
    };
    holders_of_times.extend(series.children().filter(|child| child.name().ends_with(holder)));
    for bound in holders_of_times.into_iter().flat_map(|holder| names.map(|name| holder.child(name))).flatten() {
        let text = bound.text();
        let zone = &options.calendar.zone;
        let old = instant_in(&text, &options.calendar)?;
        let new = old.clamp(window.start(), window.end());
        edits.extend((new != old).then(|| new_text(bound, &spelled_like(&text, new, zone))));
    }
    edits.sort_by_key(|(range, _)| range.start);
    Ok((!is_empty).then_some(edits))
}

fn cut_period(
    period: &Period<'_>,
    window: Interval,
    slopes: bool,
    calendar: &Calendar,
) -> Result<Option<Vec<TextEdit>>, String> {
    let grid = period.grid(calendar)?;
    let zone = &calendar.zone;
    let whole = Interval::between(grid.start.timestamp(), grid.end);
    let Some(kept) = whole.overlap(window) else { return Ok(None) };
    if kept == whole {
        return Ok(Some(Vec::new()));
    } else if slopes {
        return Err("its curve slopes from point to point".to_owned());
    } else if grid.months_in_a_step().is_some()
        && grid.start.day() > 28
        && grid.slot(1).is_some_and(|(_, end)| zone.to_datetime(end).day() != 1)
    {
        return Err("its months start on a day that not every month has".to_owned());
    }
    let mut switches = [window.valid_from, window.valid_to].into_iter().flatten().filter(|at| whole.contains(*at));
    if is_of_gas_days(period, whole, zone) && switches.any(|at| zone.to_datetime(at).time() == Time::midnight()) {
        return Err("a switch at midnight falls inside a gas day; set the type's `day_starts_at`".to_owned());
    }
    let steps = |time| grid.steps_until(time).ok_or_else(|| format!("the switch at {time} falls inside an interval"));
    let skipped = steps(kept.start())?;
    let last = if kept.end() == grid.end { i64::MAX } else { steps(kept.end())? };
    let points = BTreeMap::from_iter(period.points().map_err(|problem| problem.detail)?);
    let in_force = if period.repeats_values { points.range(..=skipped + 1).next_back() } else { None };
    let first = in_force.map_or(skipped + 1, |(position, _)| *position);
    if points.range(first..=last).next().is_none() {
        return Ok(None);
    }
    let edit = |(position, point): (&i64, &Element<'_>)| match (first..=last).contains(position) {
        true if skipped == 0 => None,
        true => Some(new_text(point.child("position")?, &(position - skipped).max(1).to_string())),
        false => Some(removal(*point)),
    };
    Ok(Some(points.iter().filter_map(edit).collect()))
}

/// The gas day starts at the same moment in all of the EU, which is 07:00 in Helsinki.
fn is_of_gas_days(period: &Period<'_>, whole: Interval, zone: &TimeZone) -> bool {
    let zones = [zone.clone(), TimeZone::get("Europe/Brussels").unwrap_or(TimeZone::UTC)];
    let starts_gas_day = |at: Timestamp| zones.iter().any(|zone| zone.to_datetime(at).time() == GAS_DAY);
    let unit = period.labels.unit.as_deref().unwrap_or_default();
    if UNITS_OF_VOLUME.iter().any(|volume| volume.eq_ignore_ascii_case(unit)) {
        return starts_gas_day(whole.start()) || starts_gas_day(whole.end());
    }
    starts_gas_day(whole.start()) && starts_gas_day(whole.end())
}

/// A number beside the points that is named as a quantity is about the whole series, and cannot be shared out.
fn total_in<'t>(element: Element<'t>, value_element: &str) -> Option<Element<'t>> {
    if is_quantity(element, value_element) {
        return Some(element);
    }
    element.children().filter(|child| child.name() != "Point").find_map(|child| total_in(child, value_element))
}

fn removal(element: Element<'_>) -> TextEdit {
    (element.range_with_indentation(), String::new())
}

/// For an element that has text.
fn new_text(element: Element<'_>, text: &str) -> TextEdit {
    let dom = &element.tree.dom;
    let content = dom.first_child(element.id).and_then(|it| dom.node_range(it)).unwrap_or_default();
    let end_tag = dom.input_text()[..element.range().end].rfind('<').unwrap_or_default();
    (content.start..end_tag, text.to_owned())
}

/// A schema may demand seconds, or forbid them, or allow only UTC.
fn spelled_like(model: &str, time: Timestamp, zone: &TimeZone) -> String {
    let Some((_, clock)) = model.split_once('T') else { return time.to_zoned(zone.clone()).date().to_string() };
    let (clock, offset_text) = clock.split_at(clock.find(['Z', '+', '-']).unwrap_or(clock.len()));
    let stated = Pieces::parse(&format!("2000-01-01T00:00{offset_text}")).ok().and_then(|it| it.to_numeric_offset());
    let offset = if offset_text.is_empty() { zone.to_offset(time) } else { stated.unwrap_or(jiff::tz::Offset::UTC) };
    let local = offset.to_datetime(time);
    let has_seconds = clock.len() > "00:00".len() || local.second() != 0;
    let text = local.strftime(if has_seconds { "%FT%T%.f" } else { "%FT%R" });
    if offset_text.is_empty() && zone.to_ambiguous_timestamp(local).is_ambiguous() {
        format!("{text}{}", time.to_zoned(zone.clone()).strftime("%:z"))
    } else {
        format!("{text}{offset_text}")
    }
}
