//! The format `csv`.

use std::borrow::Cow;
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
        let labels = &reading.labels;
        let start = reading.start.to_string();
        let end = reading.end.to_string();
        let quantity =
            reading.quantity.as_ref().map(|text| if has_decimal_comma { text.replace('.', ",") } else { text.clone() });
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
        let cells = cells.into_iter().chain(further.iter().map(|name| labels.fields.get(*name)?.as_deref()));
        let cells: Vec<Cow<'_, str>> = cells.map(|cell| defuse_formula(cell.unwrap_or_default())).collect();
        writer.write_record(cells.iter().map(|cell| cell.as_bytes()))?;
    }
    writer.into_inner().map_err(|error| error.into_error().into())
}
