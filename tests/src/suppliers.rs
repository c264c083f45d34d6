//! `examples/suppliers`: a service provider's mailbox, with three suppliers behind it.

use std::fmt::Write;

use serde_json::Value;

use crate::example::Example;
use crate::folder::Folder;
use crate::hub::SampleHub;
use crate::project_root;

pub const SUPPLIERS: [&str; 3] = ["sup_a", "sup_b", "sup_c"];
pub const POINT_OF_A: &str = "871687120000100018";
pub const POINT_OF_B: &str = "871687120000100025";
/// From `sup_a` to `sup_c`, on 1 March 2026.
pub const SWITCHING_POINT: &str = "871687120000100032";
pub const CONFIG_SET: &str = "config_sets/metered.json";
pub const SCHEDULES: &str = "schedules/schedule_config.json";

pub fn folder() -> Folder {
    Folder::copy_of("examples/suppliers/config")
}

pub fn bundle() -> String {
    std::fs::read_to_string(project_root().join("examples/suppliers/bundle.xml")).unwrap()
}

/// With these series in place of the example's.
pub fn bundle_of(series: &str) -> String {
    format!("{}{series}</MeteredData_MarketDocument>", bundle().split_once("<Series>").unwrap().0)
}

/// `rest` is XML: a curve type or a total, and periods.
pub fn series(id: &str, point: &str, rest: &str) -> String {
    format!(
        "<Series><mRID>{id}</mRID><marketEvaluationPoint.mRID>{point}</marketEvaluationPoint.mRID>\
         <quantity_Measure_Unit.name>KWH</quantity_Measure_Unit.name>{rest}</Series>"
    )
}

pub fn period(start: &str, end: &str, resolution: &str, points: impl IntoIterator<Item = (usize, usize)>) -> String {
    let mut text = format!(
        "<Period><timeInterval><start>{start}</start><end>{end}</end></timeInterval><resolution>{resolution}</resolution>"
    );
    for (position, quantity) in points {
        write!(text, "\n      <Point><position>{position}</position><quantity>{quantity}</quantity></Point>").unwrap();
    }
    text + "</Period>"
}

/// Adds the provider to the example's folder, and starts its hub. Nothing is applied yet.
pub fn join(Example { authority, billing, folder: joined, .. }: &Example) -> SampleHub {
    let (own, hub) = (folder(), SampleHub::start(authority));
    own.write_secret("intake", &authority.issue("intake"));
    own.point_at("connections/provider.json", &hub);
    for letter in ["a", "b", "c"] {
        own.replace(&format!("receivers/billing_{letter}.json"), "http://127.0.0.1:8080", &billing.url(""));
    }
    joined.take_in(&own);
    hub
}

/// What a supplier's receiver took, as a line for each series of each call: point, start, end, readings.
pub fn received_by(example: &Example, supplier: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for call in example.billing.accepted().iter().filter(|call| call.path == format!("/{supplier}")) {
        let record: Value = serde_json::from_slice(&call.body).unwrap();
        assert_eq!(record["namespace_id"], supplier);
        for series in record["readings"].as_array().unwrap().chunk_by(|left, right| left["series"] == right["series"]) {
            let [point, start, end] = [&series[0]["datasource"], &series[0]["start"], &series[series.len() - 1]["end"]];
            lines.push(format!("{point}  {start}  {end}  {}", series.len()).replace('"', ""));
        }
    }
    lines
}

/// Waits for the example's bundle, and panics unless each supplier has its own readings and the hub one answer.
pub fn verify(example: &Example, hub: &SampleHub) {
    let [start, switch, end] = ["2026-02-26", "2026-02-28", "2026-03-03"].map(|day| format!("{day}T23:00:00Z"));
    let expected = [
        vec![format!("{POINT_OF_A}  {start}  {end}  5"), format!("{SWITCHING_POINT}  {start}  {switch}  2")],
        vec![format!("{POINT_OF_B}  {start}  {end}  5")],
        vec![format!("{SWITCHING_POINT}  {switch}  {end}  3")],
    ];
    crate::stack::eventually("the bundle's parts and its acknowledgement", || {
        let bundle = example.stack.show("bundle");
        let delivered = bundle["parts"].as_array()?.iter().filter(|part| part["state"] == "delivered").count();
        (delivered == 3 && bundle["ack"] == "sent").then_some(())
    });
    assert_eq!(SUPPLIERS.map(|supplier| received_by(example, supplier)), expected);
    let answers = hub.acknowledgements();
    assert!(answers.len() == 1 && answers[0].text().contains("<code>A01</code>"));
}
