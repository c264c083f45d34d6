//! `examples/suppliers` on a running stack.

use gridpost_support::hub::SampleHub;
use gridpost_support::suppliers::{POINT_OF_A, POINT_OF_B, SUPPLIERS, SWITCHING_POINT, folder};
use serde_json::Value;

use crate::example::Example;

/// Adds the provider to the example's folder, and starts its hub. Nothing is applied yet.
pub fn join(Example { authority, billing, folder: joined, .. }: &Example) -> SampleHub {
    let own = folder();
    let hub = SampleHub::start(authority);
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
    gridpost_support::process::eventually("the bundle's parts and its acknowledgement", || {
        let bundle = example.stack.show("bundle");
        let delivered = bundle["parts"].as_array()?.iter().filter(|part| part["state"] == "delivered").count();
        (delivered == 3 && bundle["ack"] == "sent").then_some(())
    });
    assert_eq!(SUPPLIERS.map(|supplier| received_by(example, supplier)), expected);
    let answers = hub.acknowledgements();
    assert!(answers.len() == 1 && answers[0].text().contains("<code>A01</code>"));
}

/// In the files: `sup_b` has lost its point to `sup_a` on 2 March. Nothing is applied yet.
pub fn enter_a_late_switch(Example { folder, .. }: &Example) {
    folder.replace("datasources/sup_b.csv", "2025-01-01,", "2025-01-01,2026-03-02");
    folder
        .write("datasources/sup_a.csv", folder.read("datasources/sup_a.csv") + &format!("{POINT_OF_B},2026-03-02,\n"));
}

/// Waits for what `reassign` sends, and returns the `withdrawn` that `sup_b` got. Panics unless `sup_a` got just that.
pub fn verify_late_switch(example: &Example) -> Value {
    let (start, end) = ("2026-03-01T23:00:00Z", "2026-03-03T23:00:00Z");
    let (withdrawal, gift) = gridpost_support::process::eventually("the withdrawal and the readings", || {
        let withdrawal = example.billing.accepted().into_iter().find(|call| call.path == "/sup_b/withdrawals");
        withdrawal.zip(received_by(example, "sup_a").get(2).cloned())
    });
    assert_eq!(gift, format!("{POINT_OF_B}  {start}  {end}  2"));
    let withdrawn = serde_json::from_slice::<Value>(&withdrawal.body).unwrap()["withdrawn"].take();
    assert_eq!(withdrawn, serde_json::json!([{ "datasource": POINT_OF_B, "start": start, "end": end }]));
    withdrawn
}
