//! Following one metering point, and what the console says of each kind of message.

use gridpost_support::documents::{METER, measurements, notice};
use gridpost_support::process::eventually;
use gridpost_support::server::Response;
use gridpost_support::suppliers::{POINT_OF_A, POINT_OF_B, SWITCHING_POINT, bundle, bundle_of, period, series};
use gridpost_tests::console::Console;
use gridpost_tests::example::Example;
use gridpost_tests::suppliers::{enter_a_late_switch, join, received_by, verify, verify_late_switch};
use serde_json::json;

use super::text;

const NEW_POINT: &str = "871687120000100049";

#[test]
fn a_point_shows_its_owners_and_days_and_a_late_switch_is_mended_from_the_overview() {
    let example = &Example::for_test("point");
    let Example { folder, stack, .. } = example;
    let hub = join(example);
    stack.apply(folder);
    hub.post("bundle", &bundle());
    stack.run(&["poll", "--schedule", "bundles"]).expect(0);
    verify(example, &hub);
    let console = Console::of(stack);
    console.get("").says("intake 1 document received").says("sup_a 1 part received").says("come with those of intake");

    let original = console.get("messages?id=bundle");
    original
        .says(&format!("A series was cut where its point changes hands: {SWITCHING_POINT} at 2026-02-28 23:00:00Z."));
    let page = console.get(&format!("point?id={SWITCHING_POINT}&from=2026-02-28&to=2026-03-06"));
    let said = stack.run(&["show", SWITCHING_POINT, "--from", "2026-02-28", "--to", "2026-03-06"]).expect(0).stdout;
    let said = Vec::from_iter(said.split_whitespace()).join(" ");
    for words in [
        "Nothing came for 5 March; the last was 3 March.",
        "sup_c 2026-03-01",
        "2026-02-28 complete sup_a 1",
        "2026-03-01 complete sup_c 1",
        "2026-03-04 none sup_c 0",
    ] {
        assert!(said.contains(words), "{words}: {said}");
        assert!(page.text().replace(' ', "").contains(&words.replace(' ', "")), "{words}: {}", page.text());
    }
    page.says("sup_a · MeteredData").says("3 values from 2026-02-28 23:00:00Z").says("6.925");
    console.click(&page, "Show that week").says("All readings of 3 March are there.");

    enter_a_late_switch(example);
    stack.apply(folder);
    assert!(stack.log_of("sweep", &json!({})).contains(r#""OtherConcerns":1.0"#));
    let preview = console.click(console.get("").says("2 readings went to another owner"), "Reassign…");
    preview.says(&format!("{POINT_OF_B} sup_b lose 2")).says(&format!("{POINT_OF_B} sup_a get 2"));
    assert_eq!(received_by(example, "sup_a").len(), 2);
    console.post("reassign", &[]).says("Done: 2 transfers").says("There is nothing to reassign");
    verify_late_switch(example);
    console.get("").lacks("another owner");
    let withdrawal = stack.json(&["messages", "--type", "gridpost.withdrawal"]).remove(0);
    let taken_back = format!("It takes back from sup_b the readings of {POINT_OF_B} from 2026-03-01 23:00:00Z");
    console.get(&format!("messages/{}", text(&withdrawal, "message_id"))).says("Withdrawal").says(&taken_back);

    stack.settle(6);
    stack.run(&["erase", "--namespace", "sup_c", "--reason", "it has left", "--yes"]).expect(0);
    console.get(&original.path).says("Some of its readings are erased").says("delivered erased");
    assert!(stack.run(&["messages", "--namespace", "sup_c"]).stdout.contains("delivered (erased)"));
}

#[test]
fn an_unknown_point_leads_from_its_alarm_to_its_delivery() {
    let example = &Example::for_test("unknown-point");
    let Example { folder, stack, .. } = example;
    let hub = join(example);
    folder.set("config_sets/metered.json", "message_types/MeteredData/on_unknown_datasource", json!("error"));
    stack.apply(folder);
    folder.remove("datasources/sup_b.csv");
    stack.apply(folder);
    let day = period("2026-03-01T23:00Z", "2026-03-02T23:00Z", "P1D", [(1, 7)]);
    hub.post("new", &bundle_of(&(series("a", POINT_OF_A, &day) + &series("n", NEW_POINT, &day))));
    stack.run(&["poll", "--schedule", "bundles"]).expect(0);
    stack.settle(3);
    let console = Console::of(stack);
    console.get("messages?id=new").says("Not all of its parts have gone through: 1 failed of 2.");

    let failed = console.click(console.get("").says("1 message failed with unknown_datasource"), "Find it an owner");
    console.click(failed.says("Give an owner to"), NEW_POINT).says("No namespace has it.");
    let give = |owner, from| console.post("point", &[("id", NEW_POINT), ("namespace", owner), ("valid_from", from)]);
    give("sup_a", "2026-03-01").says("datasources/sup_a.csv").says(&format!("{NEW_POINT},2026-03-01,"));
    give("sup_b", "soon").says("That did not work").says("No namespace has it.");
    give("sup_b", "2026-03-01").says("Deciding again on 1 failed message");
    eventually("its delivery", || received_by(example, "sup_b").pop().filter(|line| line.starts_with(NEW_POINT)));
    eventually("the overview", || (!console.get("").text().contains("failed with")).then_some(()));
}

#[test]
fn a_bundle_that_is_partly_rejected_does_not_read_as_wholly_rejected() {
    let example = &Example::for_test("partly-rejected");
    let Example { folder, stack, .. } = example;
    let hub = join(example);
    stack.apply(folder);
    hub.post("bundle", &bundle().replace("21.400", "-21.400"));
    stack.run(&["poll", "--schedule", "bundles"]).expect(0);
    stack.settle(4);
    let page = Console::of(stack).get("messages?id=bundle");
    page.says("negative for the series that were rejected").says("1 rejected of 3");
}

#[test]
fn text_cannot_turn_a_page_round_and_a_retry_returns_to_the_same_filter() {
    let example = Example::for_test("console-details");
    let Example { hub, billing, folder, stack, .. } = &example;
    folder.write("datasources/enrx_org_004.csv", format!("{METER}\nodd\u{202e}id\n"));
    stack.apply(folder);
    billing.answer_with(|call| Response::new(if call.path.ends_with("readings") { 400 } else { 200 }, ""));
    hub.post("turned", &notice("turned", "a\u{202e}b").replace('\n', "").replace("  ", ""));
    hub.post("refused", &measurements("refused", METER, 1));
    stack.run(&["poll"]).expect(0);
    let refused = stack.await_state("refused", "failed");
    stack.settle(2);
    let console = Console::of(stack);

    let page = console.get("messages?id=turned");
    assert!(!page.says(r"a\u{202e}b").html.contains('\u{202e}') && page.html.contains("    &lt;kind&gt;"));
    let sheet = stack.run(&["missing", "--csv"]).expect(1).stdout;
    assert!(sheet.contains(r"odd\u{202e}id"), "{sheet}");

    let queues = console.get("queues?namespace=enrx_org_004");
    assert!(queues.html.contains(r#"name="namespace" value="enrx_org_004""#) && queues.html.contains("as of 20"));
    let retry = format!("messages/{}/retry", text(&refused, "message_id"));
    assert_eq!(console.post(&retry, &[("back", "queues"), ("namespace", "enrx_org_004")]).path, queues.path);
}
