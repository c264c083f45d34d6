use std::sync::Arc;

use gridpost_domain::limits::{MAX_LABEL_BYTES, max_readings};
use gridpost_domain::{Calendar, Code, Interval, Problem};
use gridpost_xml::Element;
use smol_str::SmolStr;

use super::grid::{Grid, PeriodOutline};
use super::point::{listed, quality_in, value_in};
use super::reading::{A03, Reading, SeriesFormat, SeriesLabels, SeriesOptions};
use super::times::instant_in;

/// An element that holds a `resolution` and `Point`s, with the times that bound it.
pub(crate) struct Period<'t> {
    pub element: Element<'t>,
    pub series: Element<'t>,
    pub format: SeriesFormat,
    pub labels: Arc<SeriesLabels>,
    pub start: Option<String>,
    pub end: Option<String>,
    /// Curve type A03: a value holds until the next position.
    pub repeats_values: bool,
}

impl<'t> Period<'t> {
    pub fn expand(&self, options: &SeriesOptions<'_>, a03: A03, readings: &mut Vec<Reading>) -> Result<(), Problem> {
        let grid = self.grid(&options.calendar).map_err(|reason| invalid(self.element, &reason))?;
        let limit = max_readings(self.element.tree.size());
        let mut points = self.points()?.into_iter().peekable();
        readings.reserve(points.len().min(limit));
        while let Some((position, point)) = points.next() {
            let Some(first) = grid.slot(position) else {
                let start = grid.start.timestamp();
                let end = grid.end;
                return Err(invalid(point, &format!("position {position} lies outside the period {start} to {end}")));
            };
            let value = value_in(point, options.value_element);
            let quantity = label_in(value)?;
            let quality = label_in(quality_in(point, self.format, value))?;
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

    pub fn interval(&self, calendar: &Calendar) -> Result<Interval, Problem> {
        let grid = self.grid(calendar).map_err(|reason| invalid(self.element, &reason))?;
        Ok(Interval::between(grid.start.timestamp(), grid.end))
    }

    /// As `interval`, whatever is wrong with its resolution.
    pub fn bounds(&self, calendar: &Calendar) -> Option<Interval> {
        let [start, end] = [&self.start, &self.end].map(|time| instant_in(time.as_deref()?, calendar).ok());
        Some(Interval::between(start?, end?)).filter(|bounds| !bounds.is_empty())
    }

    /// In the document's order.
    pub fn point_elements(&self) -> impl Iterator<Item = Element<'t>> + use<'t> {
        listed(self.element).filter(|child| child.name() == "Point")
    }

    /// By position.
    pub(super) fn points(&self) -> Result<Vec<(i64, Element<'_>)>, Problem> {
        let mut points = Vec::new();
        for point in self.point_elements() {
            let text = point.child("position").map(Element::trimmed_text).unwrap_or_default();
            points.push((text.parse().map_err(|_| invalid(point, &format!("{text:?} is not a position")))?, point));
        }
        points.sort_by_key(|(position, _)| *position);
        match points.array_windows().find(|[earlier, later]| earlier.0 == later.0) {
            Some([_, (position, point)]) => Err(invalid(*point, &format!("position {position} is repeated"))),
            None => Ok(points),
        }
    }

    pub fn grid(&self, calendar: &Calendar) -> Result<Grid, String> {
        let start = instant_in(self.start.as_deref().ok_or("the period has no start")?, calendar)?;
        let end = instant_in(self.end.as_deref().ok_or("the period has no end")?, calendar)?;
        let resolution = &self.element.text_at("resolution").ok_or("the period has no resolution")?;
        let last_position = || self.points().ok().and_then(|points| Some(points.last()?.0)).unwrap_or(0);
        Grid::of(
            &PeriodOutline { start, end, resolution, repeats_values: self.repeats_values },
            calendar,
            last_position,
        )
    }
}

/// Its text, unless it is missing or empty.
fn label_in(element: Option<Element<'_>>) -> Result<Option<SmolStr>, Problem> {
    let Some(element) = element else { return Ok(None) };
    let text = Some(SmolStr::new(element.trimmed_text())).filter(|text| !text.is_empty());
    text.map(|text| within_limit(element, element.name(), text)).transpose()
}

/// The text at the first of these paths that has any.
pub(super) fn label(element: Element<'_>, paths: &[&str]) -> Result<Option<String>, Problem> {
    paths.iter().find_map(|path| Some(within_limit(element, path, element.text_at(path)?))).transpose()
}

/// A label is copied for many readings.
pub(super) fn within_limit<T: AsRef<str>>(element: Element<'_>, name: &str, text: T) -> Result<T, Problem> {
    if text.as_ref().len() > MAX_LABEL_BYTES {
        return Err(invalid(element, &format!("{name} is longer than the limit of {MAX_LABEL_BYTES} bytes")));
    }
    Ok(text)
}

pub(super) fn invalid(element: Element<'_>, reason: &str) -> Problem {
    Problem::new(Code::InvalidSeries, format!("line {}: {reason}", element.line()))
}
