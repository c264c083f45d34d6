//! A drill for each disaster in `docs/runbook.md`. It runs the commands that are printed there.

use std::os::unix::fs::symlink;
use std::process::Command;

use gridpost_simulation::between;
use gridpost_support::documents::{METER, measurements};
use gridpost_support::folder::Folder;
use gridpost_support::hub::{Call, SampleHub};
use gridpost_support::process::{Ran, eventually, executable};
use gridpost_support::project_root;
use gridpost_support::server::{RUNTIME, Response};
use gridpost_support::suppliers::{POINT_OF_A, POINT_OF_B, bundle};
use gridpost_tests::example::Example;
use gridpost_tests::stack::{FOR_TESTS, LocalStack};
use gridpost_tests::suppliers::{enter_a_late_switch, join, verify, verify_late_switch};
use serde_json::{Value, json};

use super::{CONNECTION, MEASUREMENTS, column, text};

const BILLING: &str = "receivers/billing.json";

/// The example with the suppliers, whose bundle is delivered.
fn start(name: &str) -> (Example, SampleHub) {
    let example = Example::start(name, &FOR_TESTS);
    example.folder.set(CONNECTION, "max_lists_per_minute", 1000.into());
    example.folder.allow_made_up_documents();
    example.folder.route("enrx_org_004", &[(MEASUREMENTS, "billing/readings")]);
    example.folder.set(BILLING, "retry", json!({ "first_delay": "1h", "max_delay": "1h" }));
    let provider = join(&example);
    example.folder.set("connections/provider.json", "max_lists_per_minute", 1000.into());
    example.stack.apply(&example.folder);
    provider.post("bundle", &bundle());
    example.stack.run(&["poll"]).expect(0);
    verify(&example, &provider);
    (example, provider)
}

/// The blocks of commands under a heading.
fn steps_of(procedure: &str) -> Vec<String> {
    let runbook = std::fs::read_to_string(project_root().join("docs/runbook.md")).unwrap();
    let section = between(&runbook, &format!("### {procedure}\n"), "\n##").unwrap();
    section.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0.to_owned()).collect()
}

/// Beside the example's folder, as `config`. `make` runs in this checkout.
fn follow(Example { stack, folder, .. }: &Example, commands: &str) -> String {
    let place = Folder::empty();
    symlink(folder.root(), place.path("config")).unwrap();
    let path = format!("{}:{}", executable("gridpost").parent().unwrap().display(), std::env::var("PATH").unwrap());
    let script = format!("make() {{ command make --no-print-directory -C \"$CHECKOUT\" \"$@\"; }}\n{commands}");
    let mut shell = Command::new("bash");
    shell.args(["-euc", &script]).current_dir(place.root()).env_clear();
    Ran::of(shell.env("PATH", path).env("CHECKOUT", project_root()).envs(&stack.environment)).expect(0).stdout
}

/// Waits until its sender is answered and it has this state.
fn fetch(Example { hub, stack, .. }: &Example, id: &str, state: &str) -> Value {
    hub.post(id, &measurements(id, METER, 1));
    stack.run(&["poll"]).expect(0);
    eventually(id, || Some(stack.show(id)).filter(|message| message["state"] == state && message["ack"] == "sent"))
}

fn set_paused(Example { folder, stack, .. }: &Example, is_paused: bool) {
    folder.set(BILLING, "enabled", json!(!is_paused));
    stack.apply(folder);
}

fn submit(stack: &LocalStack) -> String {
    stack.submit(&measurements("submitted", METER, 1), &["--id", "once"])
}

/// The name and the sequence number of each document that billing took.
fn taken(example: &Example) -> Vec<(String, u64)> {
    let calls = example.billing.accepted().into_iter().filter(|call| call.path == "/billing/readings");
    let name = |body: String| between(&body, "\"series\":\"", "\"").unwrap().to_owned();
    calls.map(|call| (name(call.text()), call.header("gridpost-sequence").parse().unwrap())).collect()
}

fn acknowledged(hub: &SampleHub) -> Vec<String> {
    let reference = |ack: String| between(&ack, "<Received_MarketDocument><mRID>", "<").unwrap().to_owned();
    hub.acknowledgements().iter().map(|request| reference(request.text())).collect()
}

fn await_audit(example: &Example, id: &str) {
    let message = example.stack.show(id);
    let events = message["history"].as_array().unwrap().len();
    eventually("the audit", || {
        (example.audit_events(text(&message, "namespace_id"), &message).len() == events).then_some(())
    });
}

fn expect_copy_of_bundle_to_be_known(example: &Example, provider: &SampleHub) {
    provider.post("copy", &bundle());
    example.stack.run(&["poll"]).expect(0);
    assert_eq!(example.stack.await_state("copy", "stored")["code"], "duplicate");
}

fn expect_protection(stack: &LocalStack) {
    let deletion = aws_sdk_dynamodb::Client::new(&stack.sdk).delete_table().table_name(stack.resources().table);
    assert!(format!("{:?}", RUNTIME.block_on(deletion.send()).unwrap_err()).contains("protected"));
    let deletion = aws_sdk_cloudformation::Client::new(&stack.sdk).delete_stack().stack_name("gridpost");
    assert!(format!("{:?}", RUNTIME.block_on(deletion.send()).unwrap_err()).contains("TerminationProtection"));
}

#[test]
fn table_and_stack_are_protected_and_a_new_stack_takes_over_from_one_that_is_gone() {
    let (example, provider) = &start("take-over");
    let Example { hub, folder, stack, .. } = example;
    expect_protection(stack);
    let first = fetch(example, "m1", "delivered");
    let submitted = submit(stack);
    stack.await_state(&submitted, "delivered");
    set_paused(example, true);
    fetch(example, "m2", "holding");
    await_audit(example, "m1");
    let before = stack.resources();
    let reader = stack.user("reader", &["ReadOnlyPolicyArn"]);

    stack.run(&["teardown", "--yes", "--abandon-unfinished"]).expect(0);
    stack.run(&["status"]).expect(2);
    let proof = Folder::empty();
    reader(&["evidence", "m1", "--out", proof.root()]).expect(0);
    assert!(proof.read("payload.xml").contains("<mRID>m1<"));
    let buckets = ["--stack", "other", "--data-bucket", &before.data_bucket, "--audit-bucket", &before.audit_bucket];
    let audit = reader(&[&["audit", "--namespace", "enrx_org_004"], &buckets[..]].concat()).expect(0).stdout;
    assert!(audit.contains(text(&first, "message_id")), "{audit}");

    folder.set(BILLING, "enabled", json!(true));
    for commands in steps_of("Take over from a stack that is gone") {
        follow(example, &commands);
    }
    assert_eq!((stack.resources().table, stack.resources().data_bucket), (before.table, before.data_bucket));
    assert_eq!(stack.variables_of("sweep")["GRIDPOST_DETAILED_METRICS"], "ENABLED");
    expect_protection(stack);
    assert_eq!(submit(stack), submitted);
    eventually("the unfinished message", || stack.sweep().filter(|_| taken(example).len() == 3));
    fetch(example, "m3", "delivered");
    await_audit(example, "m3");
    expect_copy_of_bundle_to_be_known(example, provider);

    let expected = [("m1", 1), ("submitted", 2), ("m2", 3), ("m3", 4)];
    assert_eq!(taken(example), expected.map(|(name, number)| (name.to_owned(), number)));
    assert_eq!(acknowledged(hub), ["m1", "m2", "m3"]);
    assert_eq!(hub.requests(|call| matches!(call, Call::Get(_))).len(), 3);
}

/// The emulator's restore copies the table as it is now. So the table is restored first, and the hour that it lacks follows.
#[test]
fn a_table_that_is_restored_to_an_hour_ago_catches_up() {
    let (example, provider) = &start("restore");
    let Example { hub, billing, folder, stack, .. } = example;
    let [restore, switch_over] = &steps_of("Restore the table")[..] else { panic!("the runbook has other steps") };
    hub.state().get_removes = true;
    fetch(example, "m1", "delivered");
    set_paused(example, true);
    fetch(example, "m2", "holding");
    stack.sweep().unwrap();
    let table = follow(example, &format!("moment=$(date -u +%FT%TZ)\n{restore}echo $table"));

    set_paused(example, false);
    fetch(example, "m3", "delivered");
    let submitted = submit(stack);
    stack.await_state(&submitted, "delivered");
    stack.run(&["erase", "--namespace", "sup_a", "--datasource", POINT_OF_A, "--reason", "asked", "--yes"]).expect(0);
    enter_a_late_switch(example);
    stack.run(&["apply", folder.root(), "--rewrite-owners"]).expect(0);
    billing.answer_with(|_| Response::new(503, ""));
    let unfinished = fetch(example, "m4", "waiting");
    await_audit(example, "m4");
    billing.answer_with(|_| Response::new(200, ""));
    let readings = ["readings", "--namespace", "sup_a", "--from", "2026-01-01", "--to", "2026-04-01"];
    let questions: [&[&str]; 3] = [&["config", "history"], &["datasources", "who", POINT_OF_B], &readings];
    let answers = questions.map(|question| stack.json(question));
    assert!(!column(&answers[2], "datasource").contains(&POINT_OF_A));

    // Between the runbook's first two commands, nothing works on the restored table.
    let (deploy, recover) = switch_over.split_once('\n').unwrap();
    follow(example, &format!("table={table}{deploy}"));
    assert!(stack.run(&["status"]).expect(1).stderr.contains("gridpost recover") && stack.sweep().is_none());
    let operator = stack.keys_of_new_user("operator", &["ReadOnlyPolicyArn", "OperatorPolicyArn"]);
    let keys = String::from_iter(operator.iter().map(|(name, value)| format!("export {name}='{value}'\n")));
    assert!(follow(example, &(keys + recover)).contains("Sequence numbers jump by 1000000."));

    verify_late_switch(example);
    assert_eq!(submit(stack), submitted);
    fetch(example, "m5", "delivered");
    await_audit(example, "m5");
    expect_copy_of_bundle_to_be_known(example, provider);
    let (names, numbers): (Vec<_>, Vec<_>) = taken(example).into_iter().unzip();
    assert_eq!(names, ["m1", "m2", "m3", "submitted", "m4", "m5"]);
    assert!(numbers[..4] == [1, 2, 3, 4] && numbers[4] > 1_000_000 && numbers[5] == numbers[4] + 1, "{numbers:?}");
    let keys = billing.calls().into_iter().filter(|call| call.text().contains("\"series\":\"m4\""));
    assert_eq!(
        Vec::from_iter(keys.map(|call| json!(call.header("idempotency-key")))),
        vec![unfinished["message_id"].clone(); 2]
    );
    assert_eq!(acknowledged(hub), ["m1", "m2", "m3", "m4", "m5"]);
    assert_eq!(questions[..2].iter().map(|question| stack.json(question)).collect::<Vec<_>>(), answers[..2]);
    assert_eq!(column(&stack.json(&readings), "quantity"), column(&answers[2], "quantity"));
    assert_eq!(stack.show("bundle")["erased"], "partly");

    assert_eq!(stack.resources().table, table.trim());
    expect_protection(stack);
    assert_eq!(stack.aws(&["table_settings", table.trim()]), json!({ "expiry": "ENABLED", "recovery": "ENABLED" }));
    assert!(stack.run(&["recover"]).expect(0).stdout.contains("nothing to recover"));
    let emptied = follow(example, "make check-deployment PARAMETERS=RestoredTable= 2>&1 || true");
    assert!(emptied.contains("cannot be emptied"), "{emptied}");
}
