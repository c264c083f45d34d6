//! Where each format keeps its periods, values and labels.

use std::collections::BTreeMap;
use std::sync::Arc;

use gridpost_domain::{DatasourceId, Problem};
use gridpost_xml::Element;

use super::period::{Period, label};
use super::point::listed;
use super::reading::{SeriesFormat, SeriesLabels};

/// A series' `series_fields`.
pub(super) type Fields = Result<BTreeMap<String, Option<String>>, Problem>;

/// The name of the element with the value's own unit. A price never has a quantity's, nor a quantity a price's.
fn unit_element<'t>(series: Element<'t>, value_element: &str) -> Option<&'t str> {
    let plain = |name: &str| name.to_lowercase().replace('_', "");
    let value = plain(value_element.split(['.', '/']).next().unwrap_or_default());
    let is_price = plain(value_element).contains("price");
    let rank = |name: &str| {
        let name = plain(name);
        let subject = name.strip_suffix("measureunit.name").or(name.strip_suffix("measurementunit.name"))?;
        match subject {
            "" => Some(3),
            _ if subject.contains("price") != is_price => None,
            _ if subject == value => Some(0),
            "price" | "quantity" => Some(2),
            _ if value.starts_with(subject) => Some(1),
            _ => Some(4),
        }
    };
    let names = series.children().map(Element::name).filter(|name| name.ends_with(".name"));
    names.filter_map(|name| Some((rank(name)?, name))).min_by_key(|(rank, _)| *rank).map(|(_, name)| name)
}

pub(super) fn nedu_periods(series: Element<'_>, fields: impl Fn() -> Fields) -> Result<Vec<Period<'_>>, Problem> {
    if series.child("Detail_Series").is_none() {
        return Ok(Vec::new());
    }
    let id = label(series, &["mRID"])?;
    let datasource = label(series, &["MarketEvaluationPoint/mRID"])?.map(DatasourceId::from);
    let start = label(series, &["DateAndOrTime/startDateTime"])?;
    let end = label(series, &["DateAndOrTime/endDateTime"])?;
    let business_type = label(series, &["businessType"])?;
    let fields = fields()?;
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
            series,
            format: SeriesFormat::Nedu,
            labels: Arc::new(labels),
            start: start.clone(),
            end: end.clone(),
            repeats_values: false,
        })
    };
    series.children_named("Detail_Series").map(period).collect()
}

/// A period has a `timeInterval` and any of the `marks`.
pub(super) fn cim_periods<'t>(
    series: Element<'t>,
    marks: &[&str],
    value_element: &str,
    fields: impl Fn() -> Fields,
) -> Result<Vec<Period<'t>>, Problem> {
    // Periods go by many names: Period, Series_Period, Available_Period.
    let is_period = |child: &Element<'_>| {
        child.child("timeInterval").is_some() && listed(*child).any(|member| marks.contains(&member.name()))
    };
    if !listed(series).any(|child| is_period(&child)) {
        return Ok(Vec::new());
    }
    let first_of = |paths: &[&str]| label(series, paths);
    let labels = Arc::new(SeriesLabels {
        series: first_of(&["mRID"])?,
        datasource: first_of(&[
            "marketEvaluationPoint.mRID/value",
            "marketEvaluationPoint.mRID",
            "MarketEvaluationPoint/mRID",
            "accountingPoint.mRID",
        ])?
        .map(DatasourceId::from),
        unit: first_of(unit_element(series, value_element).as_slice())?,
        product: first_of(&["product"])?,
        business_type: first_of(&["businessType"])?,
        direction: first_of(&["flowDirection.direction", "direction"])?,
        fields: fields()?,
    });
    let repeats_values = series.text_at("curveType").as_deref() == Some("A03");
    let period = |element| Period {
        element,
        series,
        format: SeriesFormat::Cim,
        labels: labels.clone(),
        start: element.text_at("timeInterval/start"),
        end: element.text_at("timeInterval/end"),
        repeats_values,
    };
    Ok(listed(series).filter(is_period).map(period).collect())
}
