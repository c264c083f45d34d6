//! An interface's `collect`.

use std::time::Duration;

use gridpost_domain::{Cutoff, time_of_day};
use schemars::JsonSchema;
use serde::Deserialize;

use super::settings::Span;
use crate::report::Location;
use crate::{Channel, Format, Interface};

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Deserialize, JsonSchema)]
pub(super) struct CollectKeys {
    /// a time of day such as "09:30"
    at: Option<String>,
    every: Option<Span>,
}

pub(super) fn read_cutoff(keys: CollectKeys, place: &Location<'_>) -> Option<Cutoff> {
    match (keys.at, keys.every) {
        (Some(text), None) => time_of_day(&text).map(Cutoff::At).or_else(|| {
            place.key("at").refuse(format!("{text:?} is not a time of day"), "write one such as \"09:30\"")
        }),
        (None, Some(Span(period))) if period.as_millis().is_multiple_of(MINUTE.as_millis()) => {
            Some(Cutoff::Every(period))
        }
        (None, Some(_)) => place.key("every").refuse("it is not whole minutes", "set it to \"1m\" or more"),
        _ if place.is_faulty("at") || place.is_faulty("every") => None,
        _ => place.refuse("it takes either `at` or `every`", "write {\"at\": \"09:30\"} or {\"every\": \"1h\"}"),
    }
}

/// What does not go with `collect`, or with the format `parquet`.
pub(super) fn review_tables(interface: &Interface, entry: &Location<'_>) {
    if interface.collect.is_some() && !interface.format.is_a_table() {
        entry.key("collect").error("only readings can be collected", "set `format` to \"csv\" or \"parquet\"");
    } else if interface.has_row_origins() && matches!(interface.channel, Channel::Sqs(_)) {
        let key = if interface.format == Format::Parquet { "format" } else { "collect" };
        entry.key(key).error("a queue's message cannot hold such a file", "use the channel `s3`, `sftp` or `http`");
    }
}
