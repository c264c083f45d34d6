//! `docs/corrections.md`, by the command and with no more rights than an operator has.

use gridpost_ledger::{Expect, Key, Write};
use gridpost_runtime::ports::Ledger;
use gridpost_support::folder::Folder;
use gridpost_support::hub::SampleHub;
use gridpost_support::process::{Ran, eventually, python};
use gridpost_support::project_root;
use gridpost_support::server::RUNTIME;
use gridpost_support::suppliers::{POINT_OF_A, POINT_OF_B, SUPPLIERS, SWITCHING_POINT, bundle};
use gridpost_tests::example::Example;
use gridpost_tests::suppliers::{join, received_by, verify};
use serde_json::{Value, json};

use super::{column, text};

const SWITCH: &str = "2026-03-01T23:00:00Z";
const END: &str = "2026-03-03T23:00:00Z";

fn deliver_bundle(example: &Example, hub: &SampleHub) {
    hub.post("bundle", &bundle());
    example.stack.run(&["poll", "--schedule", "bundles"]).expect(0);
    verify(example, hub);
}

fn forget(Example { stack, .. }: &Example, messages: &[Value]) {
    let table = gridpost_aws::Table::new(aws_sdk_dynamodb::Client::new(&stack.sdk), &stack.resources().table);
    let delete = |id| Write::Delete(Key::single(format!("message#{id}")), Expect::Anything);
    RUNTIME.block_on(table.commit(column(messages, "message_id").into_iter().map(delete).collect())).unwrap();
}

fn readings_of(Example { stack, .. }: &Example, namespace: &str, flags: &[&str]) -> Vec<Value> {
    stack.json(&[&["readings", "--namespace", namespace, "--from", "2026-03-01", "--to", "2026-04-01"], flags].concat())
}

#[test]
fn a_late_switch_is_counted_listed_and_mended_after_its_messages_have_left_the_ledger() {
    let example = &Example::for_test("late-switch");
    let Example { folder, stack, billing, .. } = example;
    let hub = join(example);
    let operator = stack.user("operator", &["ReadOnlyPolicyArn", "OperatorPolicyArn"]);
    let reader = stack.user("reader", &["ReadOnlyPolicyArn"]);
    folder.set("receivers/billing_b.json", "interfaces/withdrawals/format", json!("xml"));
    folder.route("sup_c", &[("MeteredData", "billing_c/readings")]);
    stack.apply(folder);
    for supplier in SUPPLIERS {
        folder.remove(&format!("datasources/{supplier}.csv"));
    }
    stack.apply(folder);
    deliver_bundle(example, &hub);
    forget(example, &stack.settle(4));

    let moved = operator(&["datasources", "move", POINT_OF_B, "--to", "sup_a", "--from", "2026-03-02"]).expect(0);
    assert!(format!("{}{}", moved.stdout, moved.stderr).contains("2 readings of 1 point"), "{}", moved.stdout);
    operator(&["datasources", "move", SWITCHING_POINT, "--to", "sup_a", "--from", "2026-03-03"]).expect(0);
    let status = reader(&["status"]).expect(0).stdout;
    assert!(status.contains(&format!("2 of {POINT_OF_B}")) && status.contains("gridpost reassign"), "{status}");

    let calls = billing.calls().len();
    let planned = reader(&["reassign", "--dry-run", "--json"]).expect(0).lines();
    let summary = |line: &Value| json!([line["action"], line["namespace_id"], line["readings"], line["must_be_told"]]);
    assert_eq!(
        json!(Vec::from_iter(planned.iter().map(summary))),
        json!([
            ["withdraw", "sup_b", 2, false],
            ["give", "sup_a", 2, false],
            ["withdraw", "sup_c", 1, true],
            ["give", "sup_a", 1, false]
        ])
    );
    operator(&["reassign", "--datasource", POINT_OF_B]).expect(0);
    assert_eq!(stack.json(&["status"])[0]["misplaced"][0]["datasource_id"], SWITCHING_POINT);
    assert!(operator(&["reassign"]).expect(0).stdout.contains("Tell sup_c"));
    assert!(operator(&["reassign"]).expect(0).stdout.contains("nothing to reassign"));
    assert!(!reader(&["status"]).expect(0).stdout.contains("reassign"));

    let made = stack.settle(4);
    assert_eq!((made.len(), billing.calls().len() - calls), (4, 3));
    assert_eq!(received_by(example, "sup_a")[2], format!("{POINT_OF_B}  {SWITCH}  {END}  2"));
    let withdrawal = billing.calls().into_iter().find(|call| call.path == "/sup_b/withdrawals").unwrap().text();
    assert!(
        withdrawal.contains(&format!("{POINT_OF_B}</datasource><start>{SWITCH}</start><end>{END}<")),
        "{withdrawal}"
    );
    let documents =
        folder.write("withdrawals.json", json!([withdrawal, withdrawal.replace("end>", "until>")]).to_string());
    let schema = project_root().join("docs/withdrawal.xsd");
    let verdicts = Ran::of(python("checks", "libxml2_verdicts.py").arg(schema).arg(documents)).expect(0).stdout;
    assert_eq!(verdicts, "valid\nschema_invalid\n");

    for (namespace, others) in [("sup_a", ["sup_b", "sup_c"]), ("sup_c", ["sup_a", "sup_b"])] {
        let own = made.iter().find(|message| message["namespace_id"] == namespace).unwrap();
        let audit = eventually("the audit of what was reassigned", || {
            let audit = stack.run(&["audit", "--namespace", namespace, "--json"]).expect(0).stdout;
            audit.contains(text(own, "message_id")).then_some(audit)
        });
        assert!(audit.contains(":user/operator") && !others.iter().any(|other| audit.contains(other)), "{audit}");
    }
    for message in &made {
        eventually("its evidence", || {
            let proof = Folder::empty();
            (stack.run(&["evidence", text(message, "message_id"), "--out", proof.root()]).code == 0).then_some(())
        });
    }
    assert_eq!(column(&readings_of(example, "sup_b", &[]), "start"), ["2026-02-28T23:00:00Z"]);
    assert_eq!(
        column(&readings_of(example, "sup_a", &[]), "datasource"),
        [POINT_OF_A, POINT_OF_A, POINT_OF_A, POINT_OF_B, POINT_OF_B, SWITCHING_POINT]
    );
}

#[test]
fn a_replayed_part_is_followed_by_its_correction_and_readings_gives_the_current_values() {
    let example = &Example::for_test("follow-up");
    let Example { folder, stack, billing, .. } = example;
    let hub = join(example);
    stack.apply(folder);
    deliver_bundle(example, &hub);
    let original = stack.show("bundle");
    let part = text(&original["parts"][1], "message_id");
    let correction = stack.run(&["show", part, "--payload"]).expect(0).stdout;
    let correction = correction.replacen("<mRID>", "<mRID>c", 1).replace("<quantity>", "<quantity>9");
    let correction = stack.submit_as("sup_b", &correction, &[]);
    stack.await_state(&correction, "delivered");

    let replay = stack.json(&["replay", part]).remove(0);
    stack.settle(7);
    let calls = billing.accepted().into_iter().filter(|call| call.path == "/sup_b");
    let first_values = calls.map(|call| serde_json::from_slice::<Value>(&call.body).unwrap()["readings"][0].clone());
    let first_values = Vec::from_iter(first_values);
    let old = text(&first_values[0], "quantity");
    assert_eq!(column(&first_values, "quantity"), [old, &format!("9{old}"), old, &format!("9{old}")]);
    assert!(stack.run(&["show", text(&replay, "message_id")]).expect(0).stdout.contains("it landed on newer values"));

    let current = readings_of(example, "sup_b", &["--datasource", POINT_OF_B, "--type", "MeteredData"]);
    assert_eq!(column(&current, "message_id"), [&correction; 3]);
    let reader = stack.user("reader", &["ReadOnlyPolicyArn"]);
    let print = |namespace, to, flags: &[&str]| {
        reader(&[&["readings", "--namespace", namespace, "--from", "2026-03-01", "--to", to], flags].concat())
    };
    let sheet = print("sup_b", "2026-03-02", &["--csv"]).expect(0).stdout;
    let rows = Vec::from_iter(sheet.lines());
    assert!(
        rows.len() == 2 && rows[0].ends_with("message_type,message_id") && rows[1].ends_with(&correction),
        "{sheet}"
    );
    let table = print("sup_b", "2026-03-02", &[]).expect(0).stdout;
    assert!(table.contains("2026-03-01 00:00+01:00") && table.contains(text(&current[0], "quantity")), "{table}");
    assert!(print("sup_b", "2026-03-01", &[]).expect(2).stderr.contains("before --to"));
    assert!(print("sup_x", "2026-03-02", &[]).expect(2).stderr.contains("sup_x"));
    assert!(readings_of(example, "sup_a", &["--datasource", POINT_OF_B]).is_empty());

    // The hub's id still leads to the hub's document, though a part's replay has the same one.
    eventually("the replay's audit", || {
        let audit = stack.run(&["audit", "--namespace", "sup_b", "--json"]).expect(0).stdout;
        audit.contains("followed_up").then_some(())
    });
    forget(example, &stack.settle(7));
    let proof = Folder::empty();
    stack.run(&["evidence", "bundle", "--out", proof.root()]).expect(0);
    assert!([POINT_OF_A, POINT_OF_B].iter().all(|point| proof.read("payload.xml").contains(point)));
}
