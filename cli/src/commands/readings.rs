//! `gridpost readings`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use gridpost_config::Config;
use gridpost_domain::{DatasourceId, Interval, counted, printable};
use gridpost_ledger::until;
use gridpost_market::Reading;
use gridpost_operator::{CurrentReading, ReadingsQuery};
use gridpost_render::reading_cells;
use gridpost_runtime::Pointer;
use jiff::tz::TimeZone;

use crate::arguments::ReadingsArguments;
use crate::attention::NEEDS_REINDEX;
use crate::dates::date;
use crate::exit::{Exit, Misuse};
use crate::output::{Output, age, or_dash};
use crate::stack::{Stack, expect_among};

const SHOWN_MISSING: usize = 3;

pub async fn run(out: &Output, stack: &Stack, arguments: &ReadingsArguments) -> Result<Exit> {
    if arguments.csv && out.is_json {
        bail!(Misuse("use either --csv or --json".into()));
    }
    let settings = stack.settings().await?;
    let config = &settings.config;
    let namespace = &arguments.namespace;
    expect_among("namespace", namespace, config.namespaces.keys())?;
    let types = BTreeMap::from_iter(config.config_set_of(namespace).into_iter().flat_map(|set| &set.message_types));
    if let Some(name) = &arguments.message_type {
        expect_among("type", name, types.keys().copied())?;
    }
    let datasource = arguments.datasource.as_ref().map(|id| DatasourceId::from(id.trim()));
    let query = ReadingsQuery {
        namespace,
        span: span_of(config, arguments)?,
        datasource: datasource.as_ref(),
        message_type: arguments.message_type.as_ref(),
    };
    warn_of_earlier_messages(stack).await?;

    let versions = types.values().flat_map(|settings| &settings.versions);
    let further_columns = BTreeSet::from_iter(versions.flat_map(|version| version.series.series_fields.keys()));
    if arguments.csv {
        let further = further_columns.iter().map(|name| name.as_str());
        out.bytes(&csv_rows([Reading::KEYS
            .into_iter()
            .chain(further)
            .chain(["message_type", "message_id"])
            .map(str::to_owned)
            .collect()]));
    }
    let mut count = 0;
    let print = |readings: Vec<CurrentReading>| {
        if arguments.csv {
            out.bytes(&csv_rows(readings.iter().map(|current| cells_of(current, &further_columns))));
        } else if out.is_json {
            out.json_lines(&readings);
        } else {
            print_table(out, &readings, &config.time_zone());
        }
        count += readings.len();
    };
    let missing = query.run(&stack.services, &settings, print).await?;
    if count == 0 && !arguments.csv {
        out.say(format!("{namespace} has no readings {}.", query.span));
    }
    if !missing.is_empty() {
        let some = Vec::from_iter(missing.iter().take(SHOWN_MISSING).map(String::as_str)).join(", ");
        bail!("this leaves out the readings of {} that the bucket lacks: {some}", counted(missing.len(), "payload"));
    }
    Ok(Exit::Good)
}

fn span_of(config: &Config, arguments: &ReadingsArguments) -> Result<Interval> {
    let valid_from = date(config, "--from", Some(arguments.from.clone()))?;
    let span = Interval { valid_from, valid_to: date(config, "--to", Some(arguments.to.clone()))? };
    if valid_from.is_none() || span.is_empty() {
        bail!(Misuse("--from must be a date before --to, which is not included".into()));
    }
    Ok(span)
}

pub async fn warn_of_earlier_messages(stack: &Stack) -> Result<()> {
    if Pointer::read(stack.store()).await?.lacks_earlier_points() {
        eprintln!("{NEEDS_REINDEX}");
    }
    Ok(())
}

fn cells_of(current: &CurrentReading, further_columns: &BTreeSet<&String>) -> Vec<String> {
    let mut cells = reading_cells(&current.reading, further_columns, false);
    cells.extend([current.message_type.to_string(), current.message_id.to_string()]);
    cells
}

fn csv_rows(rows: impl IntoIterator<Item = Vec<String>>) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        writer.write_record(row.iter().map(|cell| printable(cell))).expect("rows of one length are written to memory");
    }
    writer.into_inner().expect("it is written to memory")
}

/// Those of one point.
fn print_table(out: &Output, readings: &[CurrentReading], zone: &TimeZone) {
    let row = |CurrentReading { reading, .. }: &CurrentReading| {
        let own = &reading.labels;
        let fixed = [
            own.direction.as_deref(),
            own.product.as_deref(),
            own.business_type.as_deref(),
            reading.quality.as_deref(),
        ];
        let labels = fixed.into_iter().chain(own.fields.values().map(Option::as_deref));
        [
            reading.start.to_zoned(zone.clone()).strftime("%F %R%:z").to_string(),
            age(until(reading.start, reading.end).as_secs()),
            or_dash(reading.quantity.as_ref()),
            or_dash(own.unit.as_ref()),
            Vec::from_iter(labels.flatten()).join(" "),
        ]
    };
    out.say(or_dash(readings.first().and_then(|first| first.reading.labels.datasource.as_ref())));
    out.table(["START", "FOR", "QUANTITY", "UNIT", "LABELS"], readings.iter().map(row));
    out.say(" ");
}
