//! The format `csv`.

use std::collections::BTreeSet;

use gridpost_config::Config;
use gridpost_decide::record::Record;
use gridpost_market::Reading;
use gridpost_template::defuse_formula;

/// The same for each message of a type, whatever its version and however few its readings.
fn further_columns<'a>(config: &'a Config, record: &'a Record) -> BTreeSet<&'a String> {
    let settings =
        config.config_set_of(&record.namespace_id).and_then(|set| set.message_types.get(&record.message_type));
    let configured = settings.into_iter().flat_map(|it| &it.versions).flat_map(|it| it.series.series_fields.keys());
    configured.chain(record.readings.first().into_iter().flat_map(|reading| reading.labels.fields.keys())).collect()
}

pub(crate) fn readings_as_csv(
    config: &Config,
    record: &Record,
    delimiter: u8,
    has_decimal_comma: bool,
) -> Result<Vec<u8>, csv::Error> {
    let further = further_columns(config, record);
    let mut writer =
        csv::WriterBuilder::new().delimiter(delimiter).terminator(csv::Terminator::CRLF).from_writer(Vec::new());
    writer.write_record(Reading::KEYS.into_iter().chain(further.iter().map(|name| name.as_str())))?;
    for reading in &record.readings {
        writer.write_record(reading_cells(reading, &further, has_decimal_comma))?;
    }
    writer.into_inner().map_err(|error| error.into_error().into())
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
