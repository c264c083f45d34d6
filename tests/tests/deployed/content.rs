//! Rules, copies, versions and mapping functions, on one stack.

use std::collections::BTreeSet;
use std::process::Command;

use gridpost_simulation::between;
use gridpost_support::documents::{example as sample, notice};
use gridpost_support::folder::Folder;
use gridpost_support::process::{Ran, eventually};
use gridpost_support::project_root;
use gridpost_support::server::Response;
use gridpost_tests::example::Example;
use serde_json::{Value, json};

use super::{MEASUREMENTS, column, route_to, text};

/// Its body is new on every call, and its parameter `does` says what goes wrong.
const FICKLE: &str = r#"
import json, time, uuid
def handler(event, context):
    does = event["parameters"].get("does")
    if does == "fail":
        raise KeyError("no tariff for " + event["datasource"])
    time.sleep(5 if does == "sleep" else 0)
    return {"body": json.dumps({**event, "call": str(uuid.uuid4())}), "content_type": "application/x+json"}
"#;

#[test]
fn content_is_judged_and_mapped() {
    let example = &Example::for_test("content");
    copies_and_versions(example);
    xslt(example);
    a_function_that_misbehaves(example);
}

fn copies_and_versions(Example { hub, billing, folder, stack, .. }: &Example) {
    let identity =
        json!({ "key": ["//m:SenderID", "/*/m:Measurement_Series/m:mRID"], "version": "//m:CreationTimestamp" });
    folder.set("config_sets/allocation.json", &format!("message_types/{MEASUREMENTS}/identity"), identity);
    stack.apply(folder);
    let first = sample("1-stays.xml");
    let at = |time: &str| first.replace("2026-03-30T06:00:00Z", time);
    let documents = [
        ("first", first.clone(), "delivered -", "000"),
        ("copy", first.replace("\n", "\r\n  "), "stored duplicate", "000"),
        ("other", first.replace("0.250", "0.251"), "rejected conflicting_version", "999"),
        ("older", at("2026-03-30T07:00:00+02:00"), "rejected outdated_version", "704"),
        ("negative", at("2026-04-09T06:00:00Z").replace("0.250", "-0.25"), "rejected rule_failed", "686"),
        ("newer", at("2026-03-31T06:00:00Z"), "delivered -", "000"),
    ];
    documents.iter().for_each(|(id, document, ..)| hub.post(id, document));
    stack.run(&["poll"]).expect(0);
    stack.settle(documents.len());
    let first_id = stack.show("first")["message_id"].clone();
    for (id, _, fate, code) in &documents {
        let shown = [stack.show(id)];
        assert_eq!(format!("{} {}", column(&shown, "state")[0], column(&shown, "code")[0]), *fate);
        assert_eq!(shown[0]["reasons"][0]["code"].as_str().unwrap_or("000"), *code);
        assert_eq!(between(&stack.run(&["show", id, "--acknowledgement"]).stdout, "<code>", "<"), Some(*code));
        assert_eq!(
            [&shown[0]["duplicate_of"], &shown[0]["supersedes"]].map(|it| *it == first_id),
            [*id == "copy", *id == "newer"]
        );
    }
    assert!(stack.run(&["show", "negative"]).stdout.contains("quantity -0.25 at position 1 is negative"));
    stack.run(&["replay", "copy"]).expect(0);
    stack.settle(documents.len() + 2);
    let records = Vec::from_iter(billing.calls().iter().map(|it| serde_json::from_slice::<Value>(&it.body).unwrap()));
    // The newer version follows the replayed one again.
    assert_eq!(column(&records, "hub_message_id"), ["first", "newer", "copy", "-"]);
    assert_eq!(records[3]["replay_of"], stack.show("newer")["message_id"]);
    assert_eq!(
        (column(&records[..3], "supersedes"), hub.acknowledgements().len()),
        (vec!["-", first_id.as_str().unwrap(), "-"], 6)
    );
}

fn mapped_by(example: &Example, path: &str, arn: &Value, more: Value) -> Value {
    gridpost_support::with(
        json!({ "channel": "http", "url": example.billing.url(path), "format": "function", "function_arn": arn }),
        more,
    )
}

/// By receiver.
fn branch(example: &Example, id: &str, receiver: &str, state: &str) -> Value {
    eventually(&format!("the branch for {receiver} to be {state}"), || {
        let branches = example.stack.show(id)["branches"].as_array()?.clone();
        branches.into_iter().find(|it| it["receiver"] == receiver && it["state"] == state)
    })
}

fn xslt(example @ Example { billing, folder, stack, .. }: &Example) {
    let mut find = Command::new(project_root().join(".tools/checks/bin/python"));
    let lxml = Ran::of(find.args(["-c", "import lxml; print(lxml.__path__[0])"])).expect(0).stdout;
    let code = project_root().join("examples/xslt/function");
    let arn = stack.aws(&["python_function", "xslt", "20", code.to_str().unwrap(), lxml.trim()]);
    folder.write("schemas/profile.xsd", include_str!("../../../examples/xslt/profile.xsd"));
    let interface = |path, client| {
        let parameters = json!({ "stylesheet": "profile.xsl", "client": client });
        mapped_by(example, path, &arn, json!({ "parameters": parameters, "output_schema": "schemas/profile.xsd" }))
    };
    route_to(example, MEASUREMENTS, &[("erp", interface("/erp", "100")), ("odd", interface("/odd", "none"))]);
    let granted = stack.apply(folder);
    assert!(granted.contains(&format!("lambda:InvokeFunction on {}\n", arn.as_str().unwrap())), "{granted}");

    let id = stack.submit(&sample("4-in-order-1.xml"), &[]);
    let delivered = branch(example, &id, "erp", "delivered");
    assert!(
        text(&branch(example, &id, "odd", "failed"), "detail").contains("the output does not fit schemas/profile.xsd")
    );
    let call = billing.calls().pop().unwrap();
    assert_eq!((call.path.as_str(), call.header("content-type")), ("/erp", "application/xml; charset=utf-8"));
    let body = call.text();
    let values = ["<CLIENT>", "<REFERENCE>", "<POINT>"].map(|tag| between(&body, tag, "<").unwrap());
    assert_eq!(
        (values, body.matches("<VALUE ").count()),
        (["100", text(&delivered, "message_id"), "871687120000020019"], 4)
    );
}

fn a_function_that_misbehaves(example @ Example { billing, folder, stack, .. }: &Example) {
    let code = Folder::empty();
    code.write("handler.py", FICKLE);
    let arn = stack.aws(&["python_function", "fickle", "2", code.root()]);
    let does = |what: &str| mapped_by(example, &format!("/{what}"), &arn, json!({ "parameters": { "does": what } }));
    route_to(example, "MeterNotice", &[("good", does("well")), ("bad", does("fail")), ("slow", does("sleep"))]);
    folder.set("receivers/slow.json", "retry/max_attempts", json!(2));
    stack.apply(folder);
    let mut statuses = [503, 503].into_iter();
    billing.answer_with(move |_| Response::new(statuses.next().unwrap_or(200), ""));

    let id = stack.submit(&notice("n", "é"), &[]);
    let delivered = branch(example, &id, "good", "delivered");
    assert!(text(&branch(example, &id, "bad", "failed"), "detail").contains("no tariff for 8716"));
    let slow = branch(example, &id, "slow", "failed");
    assert!(text(&slow, "detail").contains("timed out") && slow["attempts"] == 2, "{slow}");
    let calls = Vec::from_iter(billing.calls().into_iter().filter(|call| call.path == "/well"));
    assert_eq!((calls.len(), BTreeSet::from_iter(calls.iter().map(|call| call.text())).len()), (3, 1));
    let event: Value = serde_json::from_slice(&calls[0].body).unwrap();
    assert!(notice("n", "é").trim_end().ends_with(text(&event, "document")) && event.get("readings").is_none());
    assert_eq!([&event["message_id"], &event["fields"]["text"]], [&delivered["message_id"], &json!("é")]);
    assert_eq!(calls[0].header("content-type"), "application/x+json");

    route_to(example, "MeterNotice", &[("good", does("well"))]);
    stack.apply(folder);
    stack.aws(&["concurrency", "fickle", "0"]);
    let id = stack.submit(&notice("throttled", ""), &[]);
    assert!(text(&stack.await_state(&id, "waiting"), "detail").contains("TooManyRequests"));
    stack.aws(&["concurrency", "fickle", "5"]);
    stack.await_state(&id, "delivered");

    example
        .hub
        .post("large", &notice("large", "").replace("</text>", &format!("<!--{}--></text>", " ".repeat(6 << 20))));
    stack.run(&["poll"]).expect(0);
    assert!(text(&stack.await_state("large", "failed"), "detail").contains("at most 6 MiB"));
}
