use std::sync::Arc;

use gridpost_domain::limits::{MAX_LABEL_BYTES, max_readings};
use gridpost_domain::{Code, Interval, Problem};
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp, Zoned};

use super::reading::{A03, Reading, SeriesLabels, SeriesOptions};
use crate::tree::Element;

/// When the European gas day begins.
pub(super) const GAS_DAY: Time = Time::constant(6, 0, 0, 0);

/// An element that holds a `resolution` and `Point`s, with the times that bound it.
pub(crate) struct Period<'t> {
    pub element: Element<'t>,
    pub labels: Arc<SeriesLabels>,
    pub start: Option<String>,
    pub end: Option<String>,
    /// Curve type A03: a value holds until the next position.
    pub repeats_values: bool,
    pub quality_element: &'static str,
}

pub(crate) struct Grid {
    pub start: Zoned,
    pub end: Timestamp,
    pub resolution: Span,
    /// The same, where it is in hours or less and so needs no calendar.
    exact_step: Option<SignedDuration>,
    /// Whether the period's end may cut its last step short.
    allows_short_tail: bool,
}

impl Period<'_> {
    pub fn expand(&self, options: &SeriesOptions<'_>, a03: A03, readings: &mut Vec<Reading>) -> Result<(), Problem> {
        let grid = self.grid(&options.time_zone).map_err(|reason| invalid(self.element, &reason))?;
        let limit = max_readings(self.element.tree.size());
        let mut points = self.points()?.into_iter().peekable();
        readings.reserve(points.len().min(limit));
        while let Some((position, point)) = points.next() {
            let Some(first) = grid.slot(position) else {
                let (start, end) = (grid.start.timestamp(), grid.end);
                return Err(invalid(point, &format!("position {position} lies outside the period {start} to {end}")));
            };
            let (quantity, quality) = (label(point, &[options.value_element])?, label(point, &[self.quality_element])?);
            let mut add = |reading, remedy: &str| {
                if readings.len() == limit {
                    return Err(invalid(point, &format!("the series expand to more than {limit} readings{remedy}")));
                }
                readings.push(reading);
                Ok(())
            };
            let reading = Reading { labels: self.labels.clone(), start: first.0, end: first.1, quantity, quality };
            let next = points.peek().map_or(i64::MAX, |(next, _)| *next);
            match a03 {
                _ if !self.repeats_values => add(reading, "")?,
                A03::Blocks => add(Reading { end: grid.slot(next).map_or(grid.end, |it| it.0), ..reading }, "")?,
                A03::Steps => {
                    (position..next).map_while(|position| grid.slot(position)).try_for_each(|(start, end)| {
                        let remedy = "; with \"a03\": \"blocks\" on the message type, each point is one reading";
                        add(Reading { start, end, ..reading.clone() }, remedy)
                    })?
                }
            }
        }
        Ok(())
    }

    pub fn interval(&self, time_zone: &TimeZone) -> Result<Interval, Problem> {
        let grid = self.grid(time_zone).map_err(|reason| invalid(self.element, &reason))?;
        Ok(Interval::between(grid.start.timestamp(), grid.end))
    }

    /// As `interval`, whatever is wrong with its resolution.
    pub fn bounds(&self, time_zone: &TimeZone) -> Option<Interval> {
        let [start, end] = [&self.start, &self.end].map(|time| instant(time.as_deref()?, time_zone).ok());
        Some(Interval::between(start?, end?)).filter(|bounds| !bounds.is_empty())
    }

    /// By position.
    pub(super) fn points(&self) -> Result<Vec<(i64, Element<'_>)>, Problem> {
        let mut points = Vec::new();
        for point in self.element.children_named("Point") {
            let text = point.child("position").map(Element::trimmed_text).unwrap_or_default();
            points.push((text.parse().map_err(|_| invalid(point, &format!("{text:?} is not a position")))?, point));
        }
        points.sort_by_key(|(position, _)| *position);
        match points.array_windows().find(|[earlier, later]| earlier.0 == later.0) {
            Some([_, (position, point)]) => Err(invalid(*point, &format!("position {position} is repeated"))),
            None => Ok(points),
        }
    }

    pub fn grid(&self, time_zone: &TimeZone) -> Result<Grid, String> {
        let start = instant(self.start.as_deref().ok_or("the period has no start")?, time_zone)?;
        let end = instant(self.end.as_deref().ok_or("the period has no end")?, time_zone)?;
        let text = self.element.text_at("resolution").ok_or("the period has no resolution")?;
        let resolution = text.parse().ok().filter(|span: &Span| span.is_positive());
        let resolution = resolution.ok_or_else(|| format!("{text:?} is not a resolution"))?;
        let start = start.to_zoned(time_zone.clone());
        if let Some(unit) = missed_boundary(&start, resolution) {
            let (local, zone) = (start.strftime("%F %H:%M"), time_zone.iana_name().unwrap_or("its time zone"));
            return Err(format!(
                "the period has steps of {text} and starts at {local} in {zone}, where no {unit} starts; \
                 set the message type's `time_zone` to the sender's"
            ));
        }
        let exact_step = SignedDuration::try_from(resolution).ok();
        Ok(Grid { start, end, resolution, exact_step, allows_short_tail: self.repeats_values })
    }
}

/// Calendar steps from any other moment were counted in another time zone, and would drift from the sender's.
fn missed_boundary(start: &Zoned, resolution: Span) -> Option<&'static str> {
    let starts_day = || start.time() == GAS_DAY || start.start_of_day().is_ok_and(|midnight| midnight == *start);
    if resolution.get_years() != 0 || resolution.get_months() != 0 {
        return (start.day() != 1 || !starts_day()).then_some("month");
    }
    ((resolution.get_weeks() != 0 || resolution.get_days() != 0) && !starts_day()).then_some("day")
}

impl Grid {
    /// Hours and minutes add exactly; days and months follow the calendar, so such a day may have 23 or 25 hours.
    pub fn slot(&self, position: i64) -> Option<(Timestamp, Timestamp)> {
        if position < 1 {
            return None;
        }
        let (start, end) = (self.boundary(position - 1)?, self.boundary(position)?);
        (end <= self.end || self.allows_short_tail && start < self.end).then_some((start, end.min(self.end)))
    }

    fn boundary(&self, steps: i64) -> Option<Timestamp> {
        if let Some((step, steps)) = self.exact_step.zip(i32::try_from(steps).ok()) {
            return self.start.timestamp().checked_add(step.checked_mul(steps)?).ok();
        }
        Some(self.start.checked_add(self.resolution.checked_mul(steps).ok()?).ok()?.timestamp())
    }

    /// `None` for a time that falls inside a step.
    pub fn steps_until(&self, time: Timestamp) -> Option<i64> {
        let (mut least, mut most) = (0, i64::MAX);
        while least < most {
            let middle = least + (most - least) / 2;
            if self.boundary(middle).is_some_and(|it| it < time) { least = middle + 1 } else { most = middle }
        }
        (self.boundary(least) == Some(time)).then_some(least)
    }
}

/// A date, or a date and time. One with no offset is in the time zone.
pub fn instant(text: &str, time_zone: &TimeZone) -> Result<Timestamp, String> {
    let unreadable = || format!("{text:?} is not a date and time");
    // XSD spells the end of a day as 24:00.
    if let Some((date, rest)) = text.split_once("T24:00").filter(|(_, rest)| !rest.contains('T')) {
        let next_day = date.parse::<jiff::civil::Date>().and_then(|date| date.tomorrow()).map_err(|_| unreadable())?;
        return instant(&format!("{next_day}T00:00{rest}"), time_zone);
    }
    // An XSD date may have an offset.
    if let Some((date, offset)) = text.split_at_checked("2026-03-01".len())
        && offset.starts_with(['Z', '+', '-'])
    {
        return format!("{date}T00:00{offset}").parse().map_err(|_| unreadable());
    }
    if let Ok(timestamp) = text.parse() {
        return Ok(timestamp);
    }
    let local: DateTime = text.parse().map_err(|_| unreadable())?;
    let exact = time_zone.to_ambiguous_timestamp(local).unambiguous();
    exact.map_err(|_| format!("{text:?} has no UTC offset and falls in a change of the clocks"))
}

/// The text at the first of these paths that has any.
pub(super) fn label(element: Element<'_>, paths: &[&str]) -> Result<Option<String>, Problem> {
    paths.iter().find_map(|path| Some(within_limit(element, path, element.text_at(path)?))).transpose()
}

/// A label is copied for many readings.
pub(super) fn within_limit(element: Element<'_>, name: &str, text: String) -> Result<String, Problem> {
    if text.len() > MAX_LABEL_BYTES {
        return Err(invalid(element, &format!("{name} is longer than the limit of {MAX_LABEL_BYTES} bytes")));
    }
    Ok(text)
}

pub(super) fn invalid(element: Element<'_>, reason: &str) -> Problem {
    Problem::new(Code::InvalidSeries, format!("line {}: {reason}", element.line()))
}
