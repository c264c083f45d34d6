//! `gridpost route` on the service provider's example.

use crate::command::gridpost;
use crate::folder::Folder;
use crate::process::Ran;
use crate::suppliers::*;
use serde_json::{Value, json};

pub const ENTRY: &str = "schedules/0/namespaces/0";

pub fn provider() -> Folder {
    crate::suppliers::folder().without_rules()
}

pub fn set_type(folder: &Folder, key: &str, value: Value) {
    folder.set(CONFIG_SET, &format!("message_types/MeteredData/{key}"), value);
}

/// Two days around the switch.
pub fn days(point: &str, before_period: &str) -> String {
    let period = period("2026-02-27T23:00Z", "2026-03-01T23:00Z", "P1D", [(1, 10), (2, 20)]);
    series(&format!("of-{point}"), point, &format!("{before_period}{period}"))
}

pub fn bundle_for(points: &[&str]) -> String {
    bundle_of(&String::from_iter(points.iter().map(|point| days(point, ""))))
}

pub fn route_with(folder: &Folder, document: &str, flags: &[&str]) -> Ran {
    gridpost(&[&["route", "--config", folder.root(), &folder.write("bundle.xml", document)], flags].concat())
}

pub fn route(folder: &Folder, document: &str) -> Value {
    route_with(folder, document, &["--schedule", "bundles", "--json"]).lines().remove(0)
}

/// Of each part, or else of the whole: its namespace, and its code or outcome.
pub fn fates(line: &Value) -> Vec<String> {
    let fate = |it: &Value| {
        format!("{} {}", it["namespace_id"], it.get("code").filter(|it| !it.is_null()).unwrap_or(&it["outcome"]))
    };
    let parts = Some(line["parts"].as_array().unwrap().as_slice()).filter(|parts| !parts.is_empty());
    parts.unwrap_or(std::slice::from_ref(line)).iter().map(|it| fate(it).replace('"', "")).collect()
}

pub fn with_namespace(folder: &Folder, name: &str, points: &str) {
    folder.replace("service.toml", "[\"intake\"", &format!("[\"intake\", \"{name}\""));
    folder
        .write("service.toml", folder.read("service.toml") + &format!("[namespaces.{name}]\nconfig_set = 'metered'\n"));
    folder.write(&format!("routes/{name}.json"), r#"{ "routes": [], "on_no_receiver": "ignore" }"#);
    if !points.is_empty() {
        folder.write(&format!("datasources/{name}.csv"), format!("datasource_id\n{points}"));
    }
}

/// The errors of `gridpost check`.
pub fn errors(folder: &Folder) -> Vec<String> {
    let findings =
        gridpost(&["check", folder.root(), "--json"]).lines().into_iter().filter(|it| it["severity"] == "error");
    findings.map(|it| ["file", "place", "problem", "remedy"].map(|key| it[key].as_str().unwrap()).join(": ")).collect()
}

#[track_caller]
pub fn assert_refused(folder: &Folder, words: &[&str]) {
    let errors = errors(folder);
    assert!(matches!(&errors[..], [only] if words.iter().all(|word| only.contains(word))), "{words:?}: {errors:#?}");
}

/// Gives the schedule a fallback that is a tenant, with this point of its own.
pub fn with_fallback(folder: &Folder) {
    with_namespace(folder, "fallback", POINT_OF_FALLBACK);
    folder.set(SCHEDULES, &format!("{ENTRY}/fallback_namespace_id"), json!("fallback"));
}

pub const POINT_OF_FALLBACK: &str = "871687120000100049";
