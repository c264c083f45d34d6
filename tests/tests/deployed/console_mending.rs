//! The console's buttons, and work on many messages at once.

use std::collections::BTreeSet;
use std::time::Duration;

use gridpost_support::documents::{METER, measurements, notice};
use gridpost_support::process::eventually;
use gridpost_support::proxy::{self, send};
use gridpost_support::server::Response;
use gridpost_tests::console::Console;
use gridpost_tests::example::Example;
use serde_json::json;

use super::{MEASUREMENTS, column, text};

#[test]
fn a_button_does_what_it_says_once_and_says_what_it_could_not_do() {
    let example = Example::for_test("console-buttons");
    let Example { hub, billing, folder, stack, .. } = &example;
    folder.route("enrx_org_004", &[(MEASUREMENTS, "billing/readings")]);
    stack.apply(folder);
    billing.answer_with(|call| Response::new(if call.text().contains("head") { 400 } else { 200 }, ""));
    ["head", "successor"].iter().for_each(|id| hub.post(id, &measurements(id, METER, 1)));
    hub.post("unrouted", &notice("unrouted", ""));
    stack.run(&["poll"]).expect(0);
    let submitted = stack.submit(&notice("submitted", ""), &[]);
    stack.settle(4);
    let console = Console::of(stack);
    let path_of = |id: &str| format!("messages/{}", text(&stack.show(id), "message_id"));

    console.get(&path_of("unrouted")).says("Tell the sender").says("Add a route");
    console.get(&path_of(&submitted)).says("Cancel…").lacks("Tell the sender");
    assert!(stack.run(&["cancel", &submitted, "--reject"]).expect(0).stdout.contains("nobody is told"));

    let cancel = format!("{}/cancel", path_of("head"));
    console.post(&cancel, &[("reason", " ")]).says("give a reason");
    let refused = console.post(&cancel, &[("reason", "typed & kept"), ("reject", "on")]);
    assert!(refused.says("Refused").html.contains("notice bad") && refused.html.contains("value=\"typed &amp; kept\""));
    let mut as_reader = stack.command(&[]);
    as_reader.envs(stack.keys_of_new_user("reader", &["ReadOnlyPolicyArn"]));
    Console::start(as_reader).post(&cancel, &[("reason", "r")]).says("may only read").lacks("AccessDenied");

    // The first click's request is dropped after its commit, and before its ring.
    let (committed, has_committed) = std::sync::mpsc::channel();
    let slow_aws = proxy::start(&stack.environment["AWS_ENDPOINT_URL"], move |request, pass_on| {
        let is_commit = request.header("x-amz-target").ends_with("TransactWriteItems");
        let response = pass_on();
        if is_commit && committed.send(()).is_ok() { response.after(Duration::from_secs(2)) } else { response }
    });
    let mut command = stack.command(&[]);
    command.env("AWS_ENDPOINT_URL", &slow_aws.url);
    let slow = Console::start(command);
    let form = [("reason", "twice")];
    let first_click = gridpost_support::server::RUNTIME.spawn(slow.request(&cancel, &form).send());
    has_committed.recv().unwrap();
    first_click.abort();
    slow.post(&cancel, &form).says("Done for");
    // No sweep runs here, so only that ring can move it.
    stack.await_state("successor", "delivered");

    folder.set("receivers/billing.json", "enabled", json!(false));
    stack.apply(folder);
    let paused = stack.submit(&measurements("paused", METER, 1), &[]);
    eventually("the pause", || (stack.show(&paused)["code"] == "receiver_paused").then_some(()));
    let status = eventually("its line", || {
        Some(stack.run(&["status"]).stdout)
            .filter(|it| it.contains("Receiver billing is paused") && !it.contains("will hold"))
    });
    assert!(status.contains("Receiver billing is paused. Waiting: 1 of enrx_org_004"), "{status}");
    assert_eq!(send(console.request(&format!("messages/{paused}/cancel"), &[("reason", "a test file")])).status, 303);
    let page = console.get(&format!("messages/{paused}"));
    let headline = page.text().split_once("Facts").unwrap().0.to_owned();
    assert!(
        headline.contains("Cancelled by arn:") && headline.contains("a test file") && !headline.contains("paused"),
        "{headline}"
    );
    assert!(stack.run(&["show", &paused]).stdout.contains("Because          a test file"));
}

#[test]
fn many_queues_and_rows_are_paged_counted_and_mended_at_once() {
    const QUEUES: usize = 102;
    let example = Example::for_test("console-bulk");
    let Example { hub, billing, folder, stack, .. } = &example;
    let meters = Vec::from_iter((0..QUEUES).map(|number| format!("87168713{number:09}1")));
    folder.write("datasources/enrx_org_004.csv", format!("{METER}\n{}\n", meters.join("\n")));
    folder.route("enrx_org_004", &[]);
    folder.remove_questions();
    stack.apply(folder);
    meters.iter().for_each(|meter| hub.post(meter, &measurements(meter, meter, 1)));
    (0..4).for_each(|number| hub.post(&format!("n{number}"), &notice("n", "")));
    eventually("the polls", || (stack.json(&["poll"])[0]["pending"] == 0).then_some(()));
    stack.settle(QUEUES + 4);
    let console = Console::of(stack);

    let mut pages = vec![console.click(&console.get(""), "See why")];
    (0..2).for_each(|index| pages.push(console.click(&pages[index], "Next")));
    pages[2].says("101 to 103 of 103");
    let heads = pages.iter().flat_map(|page| page.links()).filter(|(_, path)| path.starts_with("messages/"));
    assert_eq!(BTreeSet::from_iter(heads).len(), QUEUES + 1);

    let first = console.click(&console.get(""), "106 failed");
    for id in &first.says("1 to 100 of 106").rows()[10..15] {
        console.post(&format!("messages/{id}/cancel"), &[("reason", "r")]);
    }
    let second = console.turn(&first, "Older");
    assert_eq!(BTreeSet::from_iter([first.rows(), second.says("96 to 101 of 101").rows()].concat()).len(), 106);
    console.turn(&second, "Newer").says("1 to 100 of 101");

    let unordered = pages.iter().find(|page| page.text().contains("3 more")).unwrap();
    let notices = stack.json(&["messages", "--type", "MeterNotice"]);
    assert!(console.click(unordered, "3 more").rows().iter().rev().eq(column(&notices, "message_id")));
    folder.route("enrx_org_004", &[("MeterNotice", "billing/documents")]);
    stack.apply(folder);
    let rehearsal = stack.run(&["retry", "--type", "MeterNotice", "--dry-run", "--json"]).expect(0);
    assert!(
        column(&rehearsal.lines(), "outcome") == ["would_retry"; 4]
            && rehearsal.stderr.contains("4 messages would be retried")
    );
    console.confirm(console.click(unordered, "Retry all…").says("Retry 4 messages?"), &[]).says("Done: 4 retried");
    eventually("the deliveries", || (billing.accepted().len() == 4).then_some(()));

    let said = stack.run(&["cancel", "--state", "failed", "--dry-run"]).expect(0).stdout;
    assert!(said.ends_with("97 messages would be cancelled, 0 unchanged, 0 refused.\n"), "{said}");
    let proposal = console.click(&console.get("messages?state=failed"), "Cancel all…");
    let late = stack.submit(&measurements("late", METER, 1), &[]);
    stack.await_state(&late, "failed");
    console.post(&proposal.says("Cancel 97 messages?").path, &[]).says("give a reason");
    console.confirm(&proposal, &[("reason", "all of them")]).says("Done: 97 cancelled");
    assert_eq!(column(&stack.json(&["messages", "--state", "failed"]), "message_id"), [&late]);
    assert!(stack.run(&["cancel", &late]).stdout.ends_with("1 message cancelled, 0 unchanged, 0 refused.\n"));
}
