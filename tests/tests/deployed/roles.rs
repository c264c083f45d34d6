//! Every deployed test fails on a call that a role forbids. This one also fails on a grant that no call needs.

use gridpost_support::documents::{example as sample, notice};
use gridpost_support::process::eventually;
use gridpost_support::server::Response;
use gridpost_support::suppliers::bundle;
use gridpost_support::template::{RESOURCES, as_list, statements_of};
use gridpost_tests::example::Example;
use gridpost_tests::stack::AwsCall;
use gridpost_tests::suppliers;
use serde_json::{Value, json};

/// Lambda itself uses these, for the log and the mappings. `s3:ListBucket` only turns a 403 into a 404.
const NOT_CALLED_BY_FUNCTIONS: [&str; 4] =
    ["logs:CreateLogStream", "sqs:ReceiveMessage", "dynamodb:GetRecords", "s3:ListBucket"];

/// The part of a resource's ARN that tells it from the others.
fn mark_of(resource: &Value) -> String {
    let resource = resource.get("Fn::If").map_or(resource, |choice| &choice[1]);
    let text = resource["Fn::Sub"].as_str().or(resource["Fn::GetAtt"][0].as_str()).unwrap();
    match text {
        "Ledger" => ":table/".to_owned(),
        "InboundQueue" => "-inbound.fifo".to_owned(),
        "AcknowledgementQueue" => "-acknowledgements.fifo".to_owned(),
        _ => text.rsplit('}').next().unwrap().trim_end_matches('*').to_owned(),
    }
}

pub(super) fn unused_grants(calls: &[AwsCall], is_wanted: fn(&str) -> bool) -> Vec<String> {
    let mut unused = Vec::new();
    for (role, _) in
        RESOURCES.as_object().unwrap().iter().filter(|(role, it)| it["Type"] == "AWS::IAM::Role" && is_wanted(role))
    {
        for statement in statements_of(role) {
            let actions: Vec<&str> = as_list(&statement["Action"]).iter().filter_map(Value::as_str).collect();
            if actions.iter().any(|action| NOT_CALLED_BY_FUNCTIONS.contains(action)) {
                continue;
            }
            for mark in as_list(&statement["Resource"]).iter().map(mark_of) {
                let is_granted =
                    |call: &AwsCall| actions.iter().any(|it| call.action.starts_with(it.trim_end_matches('*')));
                if !calls.iter().any(|call| call.role == *role && is_granted(call) && call.resource.contains(&mark)) {
                    unused.push(format!("{role}: {actions:?} on {mark}"));
                }
            }
        }
    }
    unused
}

#[test]
fn each_function_uses_all_that_its_role_allows_and_nothing_more() {
    let example = Example::for_test("roles");
    let Example { hub, billing, folder, stack, .. } = &example;
    folder.write("service.toml", folder.read("service.toml") + "\n[tuning]\nEO_INBOUND_TO_OUTBOUND = 0\n");
    folder.set("receivers/billing.json", "retry", json!({ "first_delay": "1h" }));
    let _provider = suppliers::join(&example);
    stack.apply(folder);
    stack.aws(&["delete_mappings"]);
    let id_of = |name: &str| stack.show(name)["message_id"].clone();
    let ring = |function: &str, body: Value| {
        let queue = "arn:aws:sqs:eu-west-1:000000000000:gridpost-receiver-billing.fifo";
        stack.invoke(function, &json!({ "Records": [{ "body": body.to_string(), "eventSourceARN": queue }] })).unwrap();
    };
    let work_on = |function: &str, id: &Value| ring(function, json!({ "message": id }));
    let submit =
        |qos: &str, queue: &str| json!(stack.submit(&sample("1-stays.xml"), &["--qos", qos, "--queue-name", queue]));

    // One message each is left for `ack` and `process` to be rung for again.
    ["answered", "unanswered", "unprocessed"].iter().for_each(|id| hub.post(id, &notice(id, "")));
    stack.run(&["poll"]).expect(0);
    ["answered", "unanswered"].iter().for_each(|id| work_on("process", &id_of(id)));
    let body = json!({ "acknowledgement": id_of("answered") });
    let off_track = json!({ "body": body.to_string(), "attributes": { "MessageGroupId": "its own" } });
    stack.invoke("ack", &json!({ "Records": [off_track] })).unwrap();
    assert!(hub.acknowledgements().is_empty());
    ring("ack", body);
    for branch in as_list(&stack.show("answered")["branches"]) {
        work_on("deliver", &branch["message_id"]);
    }
    // So large that it goes by way of the bucket.
    let bundle = folder.write("bundle.xml", bundle() + &" ".repeat(5 << 20));
    work_on("process", &stack.json(&["submit", "--namespace", "sup_b", &bundle])[0]["message_id"]);
    ["process", "deliver", "ack"].iter().for_each(|function| ring(function, json!("not a ring")));
    stack.invoke(
        "audit",
        &serde_json::from_str(
            &include_str!("../../../events/audit.json")
                .replace("e60ec831-9942-5c17-b423-556b3f28d612", id_of("answered").as_str().unwrap()),
        )
        .unwrap(),
    );

    // Two outages, each with a backlog for both `process` and `deliver`. `deliver` ends one, and `ingest` the other.
    for finder in ["deliver", "ingest"] {
        billing.answer_with(|_| Response::new(503, ""));
        let ordered: Vec<Value> = (0..4).map(|number| submit("EOIO", &format!("{finder}{number}"))).collect();
        for id in &ordered {
            ["process", "deliver"].iter().for_each(|function| work_on(function, id));
        }
        let plain = submit("EO", "unused");
        work_on("process", &plain);
        billing.answer_with(|_| Response::new(200, ""));
        if finder == "deliver" {
            stack.run(&["retry", ordered[0].as_str().unwrap()]).expect(0);
            work_on("deliver", &ordered[0]);
        } else {
            submit("BE", "unused");
        }
        work_on("process", &plain);
    }
    folder.set("receivers/billing.json", "interfaces/readings/format", json!("xml"));
    stack.apply(folder);
    submit("BE", "unused");

    // Enough for a note of what stays listed, and for a second poll.
    (0..16).for_each(|number| hub.post(&format!("kept-{number}"), &notice("kept", "")));
    folder.add_mailboxes(10, false);
    stack.apply(folder);
    (0..2).for_each(|_| drop(stack.run(&["poll"]).expect(0)));

    eventually("a sweep of each queue", || {
        stack.sweep();
        unused_grants(&stack.calls(), |role| role == "SweepRole").is_empty().then_some(())
    });
    // The test of `keep_for` has the last one.
    assert_eq!(unused_grants(&stack.calls(), |role| role != "ExpireRole"), [""; 0]);
}
