//! The format `csv`.

use std::collections::BTreeSet;

use gridpost_config::{Config, Interface};
use gridpost_decide::record::Record;
use gridpost_domain::{MessageTypeName, NamespaceId};
use gridpost_market::Reading;
use gridpost_template::defuse_formula;

use crate::table::{Row, Table};

/// The same for each message of a type, whatever its version and however few its readings.
pub fn series_fields_of(config: &Config, namespace: &NamespaceId, message_type: &MessageTypeName) -> BTreeSet<String> {
    let settings = config.config_set_of(namespace).and_then(|set| set.message_types.get(message_type));
    settings.into_iter().flat_map(|it| &it.versions).flat_map(|it| it.series.series_fields.keys().cloned()).collect()
}

fn writer_with(delimiter: u8) -> csv::Writer<Vec<u8>> {
    csv::WriterBuilder::new().delimiter(delimiter).terminator(csv::Terminator::CRLF).from_writer(Vec::new())
}

pub(crate) fn readings_as_csv(
    config: &Config,
    record: &Record,
    delimiter: u8,
    has_decimal_comma: bool,
) -> Result<Vec<u8>, csv::Error> {
    let configured = series_fields_of(config, &record.namespace_id, &record.message_type);
    let own = record.readings.first().into_iter().flat_map(|reading| reading.labels.fields.keys());
    let further = BTreeSet::from_iter(configured.iter().chain(own));
    let mut writer = writer_with(delimiter);
    writer.write_record(Reading::KEYS.into_iter().chain(further.iter().map(|name| name.as_str())))?;
    for reading in &record.readings {
        writer.write_record(reading_cells(reading, &further, has_decimal_comma))?;
    }
    writer.into_inner().map_err(|error| error.into_error().into())
}

/// Returns the number of its rows too.
pub(crate) fn table_as_csv(
    table: &Table,
    delimiter: u8,
    has_decimal_comma: bool,
) -> Result<(Vec<u8>, usize), csv::Error> {
    let further = table.further_columns();
    let mut writer = writer_with(delimiter);
    let of_reading = Reading::KEYS.into_iter().chain(further.iter().map(|name| name.as_str()));
    writer.write_record(of_reading.chain(Interface::ORIGIN_COLUMNS))?;
    let mut count = 0;
    for Row { reading, origin, is_withdrawn } in table.rows() {
        let of_origin = [
            table.namespace().to_string(),
            origin.message_id.to_string(),
            format!("{:.3}", origin.received_at),
            is_withdrawn.to_string(),
        ];
        writer.write_record(reading_cells(reading, &further, has_decimal_comma).into_iter().chain(of_origin))?;
        count += 1;
    }
    Ok((writer.into_inner().map_err(|error| error.into_error())?, count))
}

/// Under [`Reading::KEYS`], and then under these `series_fields`. No cell is a formula.
pub fn reading_cells(reading: &Reading, further_columns: &BTreeSet<&String>, has_decimal_comma: bool) -> Vec<String> {
    let labels = &reading.labels;
    let start = reading.start.to_string();
    let end = reading.end.to_string();
    let quantity =
        reading.quantity.as_ref().map(|text| if has_decimal_comma { text.replace('.', ",") } else { text.to_string() });
    let cells = [
        labels.series.as_deref(),
        labels.datasource.as_deref(),
        Some(&start),
        Some(&end),
        quantity.as_deref(),
        labels.unit.as_deref(),
        labels.product.as_deref(),
        labels.business_type.as_deref(),
        labels.direction.as_deref(),
        reading.quality.as_deref(),
    ];
    let cells = cells.into_iter().chain(further_columns.iter().map(|name| labels.fields.get(*name)?.as_deref()));
    cells.map(|cell| defuse_formula(cell.unwrap_or_default()).into_owned()).collect()
}
