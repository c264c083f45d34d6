//! Turns time series into readings with a start and an end in UTC.

mod cut;
mod grid;
mod measured;
mod overlaps;
mod period;
mod point;
mod reading;
mod shapes;
mod times;
mod unread;

use std::collections::BTreeMap;

use gridpost_domain::{Code, Problem};
use gridpost_xml::{Element, Position, Tree, XPaths};

pub(crate) use self::cut::{TextEdit, cut};
pub(crate) use self::grid::Grid;
pub use self::measured::Measured;
pub(crate) use self::period::Period;
use self::period::within_limit;
pub use self::point::ENERGY_QUANTITY;
pub(crate) use self::point::value_in;
pub use self::reading::{A03, Reading, SeriesFormat, SeriesLabels, SeriesOptions, SeriesShape};
use self::shapes::{cim_periods, nedu_periods};
pub use self::times::instant;
pub(crate) use self::times::instant_in;

pub fn read_series(
    tree: &Tree<'_>,
    options: &SeriesOptions<'_>,
    shape: &SeriesShape,
    xpaths: &XPaths,
) -> Result<Vec<Reading>, Problem> {
    let mut readings = Vec::new();
    for period in labelled_periods(tree, options, shape, xpaths)? {
        period.expand(options, shape.a03, &mut readings)?;
    }
    Ok(readings)
}

/// With `series_fields`.
pub(crate) fn labelled_periods<'t>(
    tree: &'t Tree<'t>,
    options: &SeriesOptions<'_>,
    shape: &SeriesShape,
    xpaths: &XPaths,
) -> Result<Vec<Period<'t>>, Problem> {
    let fields = |series| {
        shape.series_fields.iter().map(|(name, expression)| field_of(series, name, expression, xpaths)).collect()
    };
    let periods_of = |element| match options.format {
        SeriesFormat::Nedu => nedu_periods(element, || fields(element)),
        SeriesFormat::Cim => cim_periods(element, &["Point"], options.value_element, || fields(element)),
    };
    find_periods(tree.root(), periods_of)
}

/// Whether the readings say all that the document does: each value is read, and no two are for one moment.
///
/// It is no part of reading, so that a document which was once accepted can always be read again.
pub fn check_values(tree: &Tree<'_>, options: &SeriesOptions<'_>) -> Result<(), Problem> {
    let periods = periods_in(tree.root(), options.format)?;
    overlaps::refuse(&periods, options)?;
    unread::refuse(tree.root(), &periods, options.value_element, &|_| false)
}

/// Finds what [`read_series`] would refuse, but for the number of readings, and values that overlap.
pub fn check_series(tree: &Tree<'_>, options: &SeriesOptions<'_>) -> Result<(), Problem> {
    check_periods(&periods_in(tree.root(), options.format)?, options)
}

pub(crate) fn check_periods(periods: &[Period<'_>], options: &SeriesOptions<'_>) -> Result<(), Problem> {
    for period in periods {
        period.expand(options, A03::Blocks, &mut Vec::new())?;
    }
    overlaps::refuse(periods, options)
}

/// For a document that is split. Each part answers for its own series.
pub(crate) fn check_values_outside(
    tree: &Tree<'_>,
    options: &SeriesOptions<'_>,
    is_in_series: &dyn Fn(Element<'_>) -> bool,
) -> Result<(), Problem> {
    unread::refuse(tree.root(), &periods_in(tree.root(), options.format)?, options.value_element, is_in_series)
}

pub(crate) fn periods_in(top: Element<'_>, format: SeriesFormat) -> Result<Vec<Period<'_>>, Problem> {
    bare_periods(top, format, &["Point"], "quantity")
}

/// Those too that have no points, and so give no readings.
pub(crate) fn all_periods<'t>(tree: &'t Tree<'t>, options: &SeriesOptions<'_>) -> Result<Vec<Period<'t>>, Problem> {
    bare_periods(tree.root(), options.format, &["Point", "resolution"], options.value_element)
}

/// Without `series_fields`.
fn bare_periods<'t>(
    top: Element<'t>,
    format: SeriesFormat,
    marks: &[&str],
    value_element: &str,
) -> Result<Vec<Period<'t>>, Problem> {
    find_periods(top, |element| match format {
        SeriesFormat::Nedu => nedu_periods(element, || Ok(BTreeMap::new())),
        SeriesFormat::Cim => cim_periods(element, marks, value_element, || Ok(BTreeMap::new())),
    })
}

/// In document order.
fn find_periods<'t>(
    top: Element<'t>,
    periods_of: impl Fn(Element<'t>) -> Result<Vec<Period<'t>>, Problem>,
) -> Result<Vec<Period<'t>>, Problem> {
    let mut all = Vec::new();
    let mut unvisited = vec![top];
    while let Some(element) = unvisited.pop() {
        let periods = periods_of(element)?;
        if periods.is_empty() {
            let first = unvisited.len();
            unvisited.extend(element.children());
            unvisited[first..].reverse();
        }
        all.extend(periods);
    }
    Ok(all)
}

fn field_of(
    series: Element<'_>,
    name: &str,
    expression: &str,
    xpaths: &XPaths,
) -> Result<(String, Option<String>), Problem> {
    let text = xpaths.first_value_at(series.tree, Position::of(series.id), expression);
    let text = text.map_err(|error| Problem::new(Code::BadConfiguration, error.to_string()))?;
    let text = text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
    Ok((name.to_owned(), text.map(|text| within_limit(series, name, text)).transpose()?))
}
