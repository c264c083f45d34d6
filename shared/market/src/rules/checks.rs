//! The built-in checks of one period. Each names the first point that breaks it, and counts the rest.

use std::collections::BTreeSet;

use gridpost_domain::{Calendar, shorten};
use gridpost_xml::Element;
use jiff::{Span, Timestamp, Zoned};

use super::{Check, Codes};
use crate::SeriesOptions;
use crate::series::{Grid, Period, instant_in, value_in};

struct Point<'t> {
    element: Element<'t>,
    position: i64,
    quantity: String,
}

pub(super) struct CheckedPeriod<'a, 't> {
    period: &'a Period<'t>,
    calendar: &'a Calendar,
    /// Start and end.
    times: Option<[Zoned; 2]>,
    grid: Option<Grid>,
    /// In the document's order.
    points: Vec<Point<'t>>,
    received_at: Timestamp,
}

impl<'a, 't> CheckedPeriod<'a, 't> {
    pub fn of(period: &'a Period<'t>, options: &'a SeriesOptions<'_>, received_at: Timestamp) -> Self {
        let calendar = &options.calendar;
        let time =
            |text: &Option<String>| Some(instant_in(text.as_ref()?, calendar).ok()?.to_zoned(calendar.zone.clone()));
        let point = |element: Element<'t>| {
            let quantity = value_in(element, options.value_element).map(Element::text).unwrap_or_default();
            Some(Point { element, position: element.text_at("position")?.parse().ok()?, quantity })
        };
        Self {
            period,
            calendar,
            times: time(&period.start).zip(time(&period.end)).map(Into::into),
            grid: period.grid(calendar).ok().filter(|grid| grid.start.timestamp() < grid.end),
            points: period.point_elements().filter_map(point).collect(),
            received_at,
        }
    }

    /// What no type with rules accepts, whichever they are.
    pub fn contradictions(&self) -> Vec<Breach<'t>> {
        let mut seen = BTreeSet::new();
        let repeated = self.points.iter().filter(|point| !seen.insert(point.position));
        let backwards = self.times.as_ref().filter(|[start, end]| start >= end).map(|[start, end]| {
            let start = start.timestamp();
            let end = end.timestamp();
            self.breach(Codes::START_AFTER_END, format!("the period starts at {start}, and ends at {end}"))
        });
        let repeated =
            first_of(repeated, Codes::REPEATED_POSITION, |it| format!("position {} is repeated", it.position));
        backwards.into_iter().chain(repeated).collect()
    }

    pub fn breaches(&self, check: &Check) -> Vec<Breach<'t>> {
        let quantity_is = |fault: &str, point: &Point<'_>| {
            format!("quantity {} at position {} {fault}", shown(&point.quantity), point.position)
        };
        Vec::from_iter(match check {
            Check::OrderedPositions => return self.disorder(),
            Check::CompleteSeries => self.incompleteness(),
            Check::WholeDays => self.part_of_a_day(),
            Check::NotFuture => self.future(),
            Check::Resolution { allowed } => self.other_resolution(allowed),
            Check::Unit { allowed } => self.other_unit(allowed),
            Check::NotNegative => {
                let negative = self.points.iter().filter(|it| it.quantity.parse().is_ok_and(|it: f64| it < 0.0));
                first_of(negative, Codes::NEGATIVE, |point| quantity_is("is negative", point))
            }
            Check::MaxDecimals { value } => {
                let precise = self.points.iter().filter(|point| decimals(&point.quantity) > i64::from(*value));
                first_of(precise, Codes::DECIMALS, |it| quantity_is(&format!("has more than {value} decimals"), it))
            }
            Check::EanCheckDigit | Check::Assert { .. } => None,
        })
    }

    fn breach(&self, codes: Codes, found: String) -> Breach<'t> {
        Breach { at: self.period.element, codes, found }
    }

    fn disorder(&self) -> Vec<Breach<'t>> {
        let first = self.points.first().filter(|first| first.position != 1).into_iter();
        let falling = self.points.windows(2).filter(|pair| pair[1].position < pair[0].position).map(|pair| &pair[1]);
        let first =
            first_of(first, Codes::FIRST_POSITION, |it| format!("the first position is {}, not 1", it.position));
        let falling = first_of(falling, Codes::DISORDER, |it| format!("position {} follows a higher one", it.position));
        first.into_iter().chain(falling).collect()
    }

    fn incompleteness(&self) -> Option<Breach<'t>> {
        let grid = self.grid.as_ref()?;
        let repeats = self.period.repeats_values;
        let positions = BTreeSet::from_iter(self.points.iter().map(|point| point.position));
        let missing = (1..).find(|position| !positions.contains(position))?;
        let outside = positions.first().into_iter().chain(positions.last()).find(|it| grid.slot(**it).is_none());
        let reaches_end = || grid.slot(missing - 1).is_some_and(|(_, end)| end == grid.end);
        if outside.is_none() && if repeats { missing > 1 } else { reaches_end() } {
            return None;
        }
        let found = match (grid.steps_until(grid.end), outside) {
            (Some(steps), Some(outside)) => format!("position {outside} lies outside the period's {steps} intervals"),
            (Some(steps), None) => {
                format!("{} of {steps} intervals have a point; position {missing} is missing", positions.len())
            }
            (None, Some(outside)) => format!("position {outside} lies outside the period"),
            (None, None) if grid.slot(missing).is_some() => format!("position {missing} is missing"),
            (None, None) => format!("the period ends at {}, inside an interval", grid.end),
        };
        Some(self.breach(Codes::INCOMPLETE, found))
    }

    fn part_of_a_day(&self) -> Option<Breach<'t>> {
        let [start, end] = self.times.as_ref()?;
        let starts_day = |time: &Zoned| self.calendar.starts_day(time.timestamp());
        (!starts_day(start) || !starts_day(end)).then(|| {
            let zone = start.time_zone().iana_name();
            let start = start.datetime();
            let end = end.datetime();
            let zone = zone.unwrap_or("its time zone");
            self.breach(Codes::PART_OF_A_DAY, format!("the period is no whole days: {start} to {end} in {zone}"))
        })
    }

    fn future(&self) -> Option<Breach<'t>> {
        let end = self.times.as_ref()?[1].timestamp();
        let received_at = self.received_at;
        let found = || format!("the period ends at {end}, after its reception at {received_at:.0}");
        (end > received_at).then(|| self.breach(Codes::FUTURE, found()))
    }

    fn other_resolution(&self, allowed: &[String]) -> Option<Breach<'t>> {
        let own = self.period.element.text_at("resolution")?;
        let found = || format!("resolution {} is not {}", shown(&own), allowed.join(" or "));
        allowed.iter().all(|it| length_of(it) != length_of(&own)).then(|| self.breach(Codes::RESOLUTION, found()))
    }

    fn other_unit(&self, allowed: &[String]) -> Option<Breach<'t>> {
        let found = match &self.period.labels.unit {
            Some(unit) if allowed.contains(unit) => return None,
            Some(unit) => format!("unit {} is not {}", shown(unit), allowed.join(" or ")),
            None => format!("it has no unit, and needs {}", allowed.join(" or ")),
        };
        Some(self.breach(Codes::UNIT, found))
    }
}

fn first_of<'p, 't: 'p>(
    mut points: impl Iterator<Item = &'p Point<'t>>,
    codes: Codes,
    describe: impl Fn(&Point<'_>) -> String,
) -> Option<Breach<'t>> {
    let first = points.next()?;
    let found = match points.count() {
        0 => describe(first),
        more => format!("{}, and {more} more", describe(first)),
    };
    Some(Breach { at: first.element, codes, found })
}

/// Zeros at the end do not count, as in XSD's `fractionDigits`.
fn decimals(number: &str) -> i64 {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut digits = fraction.bytes().rev().chain(whole.bytes().rev());
    let Some(zeros) = digits.position(|digit| (b'1'..=b'9').contains(&digit)) else { return 0 };
    (fraction.len() as i64 - zeros as i64).saturating_sub(exponent.parse().unwrap_or(0))
}

/// Months, days and seconds, none of which is a fixed number of the next. So PT60M is PT1H, and P1D is not PT24H.
fn length_of(resolution: &str) -> Option<[i64; 3]> {
    let span: Span = resolution.parse().ok()?;
    let months = 12 * i64::from(span.get_years()) + i64::from(span.get_months());
    let seconds = 3600 * i64::from(span.get_hours()) + 60 * span.get_minutes() + span.get_seconds();
    Some([months, i64::from(7 * span.get_weeks() + span.get_days()), seconds])
}

const SHOWN_CHARS: usize = 40;

/// What is wrong, and where.
pub(super) struct Breach<'t> {
    pub at: Element<'t>,
    pub codes: Codes,
    pub found: String,
}

pub(super) fn shown(text: &str) -> String {
    shorten(text, SHOWN_CHARS)
}
