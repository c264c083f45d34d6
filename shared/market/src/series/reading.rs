use std::collections::BTreeMap;
use std::sync::Arc;

use gridpost_domain::{Calendar, DatasourceId};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SeriesFormat {
    Nedu,
    Cim,
}

pub struct SeriesOptions<'a> {
    pub format: SeriesFormat,
    /// For resolutions of a day or more, for plain dates, and for times with no offset.
    pub calendar: Calendar,
    pub value_element: &'a str,
}

/// What becomes of a point of curve type A03, whose value holds until the next point.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(description = "\"steps\" or \"blocks\"")]
pub enum A03 {
    /// A reading for each step of the resolution.
    #[default]
    Steps,
    /// One reading, however long.
    Blocks,
}

/// How a message type wants its readings.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SeriesShape {
    pub a03: A03,
    /// Further labels, each by an XPath from the series.
    pub series_fields: BTreeMap<String, String>,
}

/// What all readings of a series share.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeriesLabels {
    pub series: Option<String>,
    pub datasource: Option<DatasourceId>,
    pub unit: Option<String>,
    pub product: Option<String>,
    pub business_type: Option<String>,
    pub direction: Option<String>,
    /// The type's `series_fields`.
    #[serde(flatten)]
    pub fields: BTreeMap<String, Option<String>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    #[serde(flatten)]
    pub labels: Arc<SeriesLabels>,
    pub start: Timestamp,
    pub end: Timestamp,
    /// The digits as they were sent; a float would change them.
    pub quantity: Option<SmolStr>,
    pub quality: Option<SmolStr>,
}

impl Reading {
    /// What every reading has, in the order of the CSV format.
    pub const KEYS: [&str; 10] = [
        "series",
        "datasource",
        "start",
        "end",
        "quantity",
        "unit",
        "product",
        "business_type",
        "direction",
        "quality",
    ];
    /// Its keys, quotes and two times.
    const FRAME_BYTES: usize = 180;

    /// About what they take in a record. Labels that neighbours share are measured once.
    pub fn json_size(readings: &[Self]) -> usize {
        let runs = readings.chunk_by(|one, next| Arc::ptr_eq(&one.labels, &next.labels));
        let shared: usize = runs.map(|run| run.len() * (Self::FRAME_BYTES + run[0].labels.json_size())).sum();
        let own = readings.iter().flat_map(|reading| reading.quantity.iter().chain(&reading.quality));
        shared + own.map(|text| escaped_size(text)).sum::<usize>()
    }
}

impl SeriesLabels {
    fn json_size(&self) -> usize {
        let Self { series, datasource, unit, product, business_type, direction, fields } = self;
        let texts = [series, unit, product, business_type, direction].into_iter().chain(fields.values());
        let keys: usize = fields.keys().map(|name| escaped_size(name) + r#","":null"#.len()).sum();
        keys + datasource.as_deref().map_or(0, escaped_size)
            + texts.flatten().map(|text| escaped_size(text)).sum::<usize>()
    }
}

fn escaped_size(text: &str) -> usize {
    text.len() + text.bytes().filter(|byte| matches!(byte, b'"' | b'\\' | b'\t' | b'\r' | b'\n')).count()
}
