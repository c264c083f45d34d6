//! The procedures of `docs/runbook.md`. Adding a namespace and rotating a certificate are in `hub.rs`.

use std::process::Command;

use gridpost_ledger::{Expect, Key, Write};
use gridpost_runtime::ports::Ledger;
use gridpost_simulation::between;
use gridpost_support::documents::{METER, measurements, notice};
use gridpost_support::process::{Ran, eventually};
use gridpost_support::server::{RUNTIME, Response};
use gridpost_tests::example::Example;
use serde_json::json;

use super::{CONNECTION, MEASUREMENTS, column, text};

#[test]
fn an_operator_mends_a_missing_route_backfills_a_receiver_and_hands_over_the_proof() {
    let example = Example::for_test("mending");
    let Example { hub, billing, folder, stack, .. } = &example;
    let operator = stack.user("operator", &["ReadOnlyPolicyArn", "OperatorPolicyArn"]);
    let reader = stack.user("reader", &["ReadOnlyPolicyArn"]);
    folder.route("enrx_org_004", &[]);
    operator(&["apply", folder.root()]).expect(0);
    let ids = ["m1", "m2", "m3"];
    ids.iter().for_each(|id| hub.post(id, &measurements(id, METER, 1)));
    operator(&["poll"]).expect(0);
    assert_eq!(column(&stack.settle(3), "state"), ["failed", "holding", "holding"]);
    assert!(reader(&["status"]).expect(0).stdout.contains("1 message failed with `no_receiver`"));
    let queue = reader(&["queues", "--json"]).lines().remove(0);
    let first = stack.show("m1");
    assert_eq!(
        json!([queue["blocked_by"], queue["depth"], queue["code"]]),
        json!([first["message_id"], 3, "no_receiver"])
    );
    reader(&["retry", "m1"]).expect(1);

    folder.route("enrx_org_004", &[(MEASUREMENTS, "billing/readings")]);
    assert!(operator(&["apply", folder.root()]).expect(0).stdout.contains("+ route of enrx_org_004"));
    for _ in 0..2 {
        operator(&["retry", "--code", "no_receiver"]).expect(0);
    }
    stack.await_state("m3", "delivered");
    let series = |path: &str| -> Vec<String> {
        let calls = billing.calls().into_iter().filter(|call| call.path == path);
        calls.map(|call| between(&call.text(), "\"series\":\"", "\"").unwrap().to_owned()).collect()
    };
    assert_eq!(series("/billing/readings"), ids);

    let interface = json!({ "channel": "http", "url": billing.url("/forecast"), "format": "json" });
    folder.write("receivers/forecast.json", json!({ "interfaces": { "in": interface } }).to_string());
    operator(&["apply", folder.root()]).expect(0);
    let replay = ["replay", "--namespace", "enrx_org_004", "--since", "1h", "--to", "forecast/in", "--run", "backfill"];
    assert!(operator(&[&replay[..], &["--dry-run"]].concat()).expect(0).stdout.contains("3 messages would be"));
    for _ in 0..2 {
        operator(&replay).expect(0);
    }
    eventually("the backfill", || (stack.json(&["messages", "--state", "delivered"]).len() == 6).then_some(()));
    assert_eq!(
        (series("/forecast"), stack.settle(6).len(), hub.acknowledgements().len()),
        (ids.map(String::from).to_vec(), 6, 3)
    );

    // As it is once the message has left the ledger.
    eventually("the audit", || {
        example.audit_events("enrx_org_004", &first).contains(&"replayed".to_owned()).then_some(())
    });
    let table = gridpost_aws::Table::new(aws_sdk_dynamodb::Client::new(&stack.sdk), &stack.resources().table);
    let key = Key::single(format!("message#{}", text(&first, "message_id")));
    RUNTIME.block_on(table.commit(vec![Write::Delete(key, Expect::Anything)])).unwrap();
    assert!(reader(&["show", text(&first, "message_id")]).expect(1).stderr.contains("gridpost evidence"));
    reader(&["evidence", "m1", "--out", folder.path("proof").to_str().unwrap()]).expect(0);
    Ran::of(Command::new("sha256sum").args(["-c", "SHA256SUMS"]).current_dir(folder.path("proof"))).expect(0);
    assert!(hub.acknowledgements().iter().any(|sent| sent.text() == folder.read("proof/acknowledgement.xml")));
    assert!(folder.read("proof/payload.xml").contains("<mRID>m1<") && folder.read("proof/record.json").contains(METER));
    let is_by_operator = |line: &&str| line.contains("\"retried\"") && line.contains(":user/operator");
    assert_eq!(folder.read("proof/audit.jsonl").lines().filter(is_by_operator).count(), 1);
}

#[test]
fn an_outage_ends_by_itself_and_nothing_unfinished_can_be_removed_or_torn_down() {
    let example = Example::for_test("outage");
    let Example { hub, billing, folder, stack, .. } = &example;
    folder.route("enrx_org_004", &[("MeterNotice", "billing/documents")]);
    folder.set("receivers/billing.json", "retry", json!({ "max_attempts": 3, "first_delay": "4s", "max_delay": "4s" }));
    stack.apply(folder);
    billing.answer_with(|_| Response::new(503, ""));
    (0..20).for_each(|number| hub.post(&format!("n{number}"), &notice("n", "")));
    stack.run(&["poll"]).expect(0);
    eventually("the backlog", || (stack.json(&["messages", "--code", "receiver_down"]).len() >= 19).then_some(()));
    assert!(stack.run(&["status"]).stdout.contains("Receiver billing has been down since"));

    let receiver = folder.read("receivers/billing.json");
    let routes = folder.read("routes/enrx_org_004.json");
    folder.remove("receivers/billing.json");
    folder.route("enrx_org_004", &[]);
    assert!(stack.run(&["apply", folder.root()]).expect(2).stderr.contains("20 unfinished messages"));
    stack.run(&["teardown", "--yes"]).expect(1);
    folder.write("receivers/billing.json", receiver);
    folder.write("routes/enrx_org_004.json", routes);
    std::fs::rename(folder.path(CONNECTION), folder.path("connections/tennet.json")).unwrap();
    folder.replace("schedules/schedule_config.json", "\"mmc\"", "\"tennet\"");
    assert!(stack.run(&["apply", folder.root()]).expect(2).stderr.contains("--allow-renamed-connection"));

    billing.answer_with(|_| Response::new(200, ""));
    assert_eq!(column(&stack.settle(20), "state"), ["delivered"; 20]);
    assert_eq!(billing.accepted().len(), 20);

    let resources = stack.resources();
    let _reader = stack.user("reader", &["ReadOnlyPolicyArn"]);
    let policy = &stack.outputs()["ReadOnlyPolicyArn"];
    assert!(stack.run(&["teardown", "--yes"]).expect(0).stdout.contains(policy));
    assert_eq!(stack.aws(&["holders_of", policy]), json!(["reader"]));
    assert_eq!((stack.queue_urls(), stack.objects(&resources.data_bucket, "payloads/").len()), (vec![], 20));
    RUNTIME
        .block_on(aws_sdk_dynamodb::Client::new(&stack.sdk).describe_table().table_name(resources.table).send())
        .unwrap();
    let said = stack.run(&["status"]).expect(2).stderr;
    assert!(said.contains("there is no stack `gridpost`") && said.lines().count() == 1, "{said}");
}
