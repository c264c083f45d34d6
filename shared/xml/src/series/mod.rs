//! Turns time series into readings with a start and an end in UTC.

mod cut;
mod measured;
mod period;
mod reading;

use std::collections::BTreeMap;
use std::sync::Arc;

use gridpost_domain::{Code, Problem};

pub(crate) use self::cut::{Edit, cut};
pub use self::measured::Measured;
pub use self::period::instant;
pub(crate) use self::period::{Grid, Period};
use self::period::{label, within_limit};
pub use self::reading::{A03, Reading, SeriesFormat, SeriesLabels, SeriesOptions, SeriesShape};
use crate::tree::Element;
use crate::xpath::Position;
use crate::{Tree, XPaths};

pub fn read_series(tree: &Tree<'_>, options: &SeriesOptions<'_>) -> Result<Vec<Reading>, Problem> {
    read_series_as(tree, options, &SeriesShape::default(), &XPaths::new(&BTreeMap::new()))
}

pub fn read_series_as(
    tree: &Tree<'_>,
    options: &SeriesOptions<'_>,
    shape: &SeriesShape,
    xpaths: &XPaths,
) -> Result<Vec<Reading>, Problem> {
    let mut readings = Vec::new();
    let fields = |series| shape.series_fields.iter().map(|field| field_of(series, field, xpaths)).collect();
    visit_periods(tree.root(), options.format, fields, |period| period.expand(options, shape.a03, &mut readings))?;
    Ok(readings)
}

/// Finds what [`read_series`] would refuse, but for the number of readings, and keeps none.
pub fn check_series(tree: &Tree<'_>, options: &SeriesOptions<'_>) -> Result<(), Problem> {
    check_series_except(tree, options, |_| false)
}

pub(crate) fn check_series_except(
    tree: &Tree<'_>,
    options: &SeriesOptions<'_>,
    is_exempt: impl Fn(Element<'_>) -> bool,
) -> Result<(), Problem> {
    let check = |period: Period<'_>| match is_exempt(period.element) {
        true => Ok(()),
        false => period.expand(options, A03::Blocks, &mut Vec::new()),
    };
    visit_periods(tree.root(), options.format, |_| Ok(BTreeMap::new()), check)
}

pub(crate) fn periods_in(top: Element<'_>, format: SeriesFormat) -> Result<Vec<Period<'_>>, Problem> {
    let mut periods = Vec::new();
    visit_periods(
        top,
        format,
        |_| Ok(BTreeMap::new()),
        |period| {
            periods.push(period);
            Ok(())
        },
    )?;
    Ok(periods)
}

/// Those too that have no points, and so give no readings.
pub(crate) fn all_periods<'t>(tree: &'t Tree<'t>, format: SeriesFormat) -> Result<Vec<Period<'t>>, Problem> {
    let mut periods = Vec::new();
    let periods_of = |element| match format {
        SeriesFormat::Nedu => nedu_periods(element, || Ok(BTreeMap::new())),
        SeriesFormat::Cim => cim_periods(element, &["Point", "resolution"], || Ok(BTreeMap::new())),
    };
    visit_series(tree.root(), periods_of, |period| {
        periods.push(period);
        Ok(())
    })?;
    Ok(periods)
}

fn visit_periods<'t>(
    top: Element<'t>,
    format: SeriesFormat,
    fields: impl Fn(Element<'t>) -> Fields,
    visit: impl FnMut(Period<'t>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let periods_of = |element| match format {
        SeriesFormat::Nedu => nedu_periods(element, || fields(element)),
        SeriesFormat::Cim => cim_periods(element, &["Point"], || fields(element)),
    };
    visit_series(top, periods_of, visit)
}

/// In document order.
fn visit_series<'t>(
    top: Element<'t>,
    periods_of: impl Fn(Element<'t>) -> Result<Vec<Period<'t>>, Problem>,
    mut visit: impl FnMut(Period<'t>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let mut unvisited = vec![top];
    while let Some(element) = unvisited.pop() {
        let periods = periods_of(element)?;
        if periods.is_empty() {
            let first = unvisited.len();
            unvisited.extend(element.children());
            unvisited[first..].reverse();
        }
        periods.into_iter().try_for_each(&mut visit)?;
    }
    Ok(())
}

type Fields = Result<BTreeMap<String, Option<String>>, Problem>;

fn field_of(
    series: Element<'_>,
    (name, expression): (&String, &String),
    xpaths: &XPaths,
) -> Result<(String, Option<String>), Problem> {
    let text = xpaths.first_value_at(series.tree, Position::of(series.id), expression);
    let text = text.map_err(|error| Problem::new(Code::BadConfiguration, error.to_string()))?;
    let text = text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
    Ok((name.clone(), text.map(|text| within_limit(series, name, text)).transpose()?))
}

fn nedu_periods(series: Element<'_>, fields: impl Fn() -> Fields) -> Result<Vec<Period<'_>>, Problem> {
    if series.child("Detail_Series").is_none() {
        return Ok(Vec::new());
    }
    let (id, datasource) = (label(series, &["mRID"])?, label(series, &["MarketEvaluationPoint/mRID"])?);
    let (start, end) =
        (label(series, &["DateAndOrTime/startDateTime"])?, label(series, &["DateAndOrTime/endDateTime"])?);
    let (business_type, fields) = (label(series, &["businessType"])?, fields()?);
    let period = |detail| {
        let labels = SeriesLabels {
            series: id.clone(),
            datasource: datasource.clone(),
            unit: label(detail, &["Product/measureUnit"])?,
            product: label(detail, &["Product/identification"])?,
            business_type: business_type.clone(),
            direction: label(detail, &["FlowDirection/direction"])?,
            fields: fields.clone(),
        };
        Ok(Period {
            element: detail,
            labels: Arc::new(labels),
            start: start.clone(),
            end: end.clone(),
            repeats_values: false,
            quality_element: "validationStatus",
        })
    };
    series.children_named("Detail_Series").map(period).collect()
}

/// A period has a `timeInterval` and any of the `marks`.
fn cim_periods<'t>(
    series: Element<'t>,
    marks: &[&str],
    fields: impl Fn() -> Fields,
) -> Result<Vec<Period<'t>>, Problem> {
    // Periods go by many names: Period, Series_Period, Available_Period.
    let is_period =
        |child: &Element<'_>| child.child("timeInterval").is_some() && marks.iter().any(|it| child.child(it).is_some());
    if !series.children().any(|child| is_period(&child)) {
        return Ok(Vec::new());
    }
    let first_of = |paths: &[&str]| label(series, paths);
    let labels = Arc::new(SeriesLabels {
        series: first_of(&["mRID"])?,
        datasource: first_of(&["marketEvaluationPoint.mRID", "MarketEvaluationPoint/mRID", "accountingPoint.mRID"])?,
        unit: first_of(&[
            "quantity_Measure_Unit.name",
            "quantity_Measurement_Unit.name",
            "measure_Unit.name",
            "measurement_Unit.name",
            "price_Measure_Unit.name",
            "price_Measurement_Unit.name",
        ])?,
        product: first_of(&["product"])?,
        business_type: first_of(&["businessType"])?,
        direction: first_of(&["flowDirection.direction", "direction"])?,
        fields: fields()?,
    });
    let repeats_values = series.text_at("curveType").as_deref() == Some("A03");
    let period = |element| Period {
        element,
        labels: labels.clone(),
        start: element.text_at("timeInterval/start"),
        end: element.text_at("timeInterval/end"),
        repeats_values,
        quality_element: "quality",
    };
    Ok(series.children().filter(is_period).map(period).collect())
}
