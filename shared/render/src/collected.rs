//! A collected file's body and name.

use gridpost_config::{Config, Format, Interface};
use gridpost_decide::record::{Content, Record};
use gridpost_ledger::Message;

use crate::body::{Rendered, label, table_body};
use crate::parquet_readings::scaled_quantity;
use crate::table::Table;

/// Why a message may not go into this interface's files, if it may not. It would fail all the others there.
pub fn objection_to_collecting(interface: &Interface, record: &Record) -> Option<String> {
    let readings = record.readings.iter().filter(|_| interface.format == Format::Parquet);
    readings.map(scaled_quantity).find_map(Result::err)
}

/// `message` is the file. Returns the number of its rows too.
pub fn render_collected(
    config: &Config,
    message: &Message,
    interface: &Interface,
    table: &Table,
) -> Result<(Rendered, usize), String> {
    let (body, rows) = table_body(table, &interface.format)?;
    Ok((label(config, message, interface, || Ok(Record::new(message, Content::default())), body)?, rows))
}
