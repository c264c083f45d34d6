//! The real binaries, deployed from `template.yaml`.

#![expect(clippy::unwrap_used, reason = "a test's helpers may panic")]

mod archives;
mod authentication;
mod aws_answers;
mod channels;
mod collecting;
mod console;
mod console_mending;
mod console_pages;
mod content;
mod contract;
mod corrections;
mod datahub;
mod disasters;
mod distribution;
mod erasure;
mod events;
mod folders;
mod history;
mod hub;
mod ingest;
mod main_job;
mod owners;
mod partners;
mod point;
mod promises;
mod questions;
mod roles;
mod runbook;
mod savings;
mod sending;
mod suppliers;
mod terminal;
mod terms;
mod tutorial;
mod upgrade;
mod upgrade_from_format_2;

use gridpost_support::with;
use gridpost_tests::example::Example;
use serde_json::{Value, json};

const MEASUREMENTS: &str = "MeasurementSeriesNotification";
const CONNECTION: &str = "connections/mmc.json";

/// Makes each of these a receiver with the one interface `in`, and routes a type to all of them.
fn route_to(example: &Example, message_type: &str, receivers: &[(&str, Value)]) {
    for (name, interface) in receivers {
        let receiver = json!({ "retry": { "first_delay": "1s" }, "interfaces": { "in": interface } });
        example.folder.write(&format!("receivers/{name}.json"), receiver.to_string());
    }
    let pairs: Vec<String> = receivers.iter().map(|(name, _)| format!("{name}/in")).collect();
    example.folder.route("enrx_org_004", &pairs.iter().map(|pair| (message_type, pair.as_str())).collect::<Vec<_>>());
}

fn column<'a>(lines: &'a [Value], key: &str) -> Vec<&'a str> {
    lines.iter().map(|line| line[key].as_str().unwrap_or("-")).collect()
}

fn text<'a>(line: &'a Value, key: &str) -> &'a str {
    line[key].as_str().unwrap_or_else(|| panic!("no {key} in {line}"))
}
