//! What the console's pages say, held against what happened.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use gridpost_ledger::{Expect, Message, Write, keys};
use gridpost_runtime::ports::{Blob, Blobs, Ledger};
use gridpost_support::documents::{METER, example as sample, measurements, notice};
use gridpost_support::hub::{Call, fault};
use gridpost_support::process::eventually;
use gridpost_support::proxy;
use gridpost_support::server::{RUNTIME, Response};
use gridpost_tests::console::Console;
use gridpost_tests::example::Example;
use serde_json::json;

use super::{CONNECTION, MEASUREMENTS, text};

#[test]
fn a_finished_message_shows_all_that_it_has_and_the_overview_agrees_with_its_lists() {
    let example = Example::for_test("console-pages");
    let Example { hub, billing, folder, stack, .. } = &example;
    let console = Console::of(stack);
    for page in ["", "messages", "queues", "missing", "hubs", "configuration"] {
        assert!(!console.get(page).html.contains("role=\"alert\""), "{page} of an empty stack");
    }
    stack.apply(folder);
    billing.answer_with(|call| Response::new(if call.path.ends_with("notices") { 400 } else { 200 }, ""));
    let two_products =
        measurements("day", METER, 96).replace("E18", "E17").replacen("8716867000030", "8716867000047", 1);
    hub.post("day", &two_products);
    hub.post("branches", &sample("3-branches.xml"));
    stack.run(&["poll"]).expect(0);
    stack.settle(5);
    let [day, branched] = ["day", "branches"].map(|id| text(&stack.show(id), "message_id").to_owned());

    let page = console.get(&format!("messages/{day}"));
    for object in ["payload", "record", "acknowledgement"] {
        let path = page.links().into_iter().map(|(_, path)| path).find(|path| path.ends_with(object)).unwrap();
        assert_eq!(
            console.get(&path).html.trim_end(),
            stack.run(&["show", "day", &format!("--{object}")]).stdout.trim_end()
        );
    }
    page.says("8716867000047 · E17 KWH").says("8716867000030 · E17 KWH").says("1.037 KWH, from 2026-03-29 00:00:00Z");
    assert_eq!([page.html.matches("<path ").count(), page.html.matches("<td class=\"number\">").count()], [2, 192]);

    let replay = console.click(&page, "Replay…");
    replay.says("Replay 1 message?").says("1 interface before: billing/readings");
    console.confirm(&replay, &[]);
    let replayed = console.click(console.confirm(&replay, &[]).says("Done: 1 replayed"), "");
    assert_eq!(
        (stack.settle(6).len(), &stack.show("day")["replays"]),
        (6, &json!([replayed.path["messages/".len()..]]))
    );
    replayed.says(&format!("Replay of{}", &day[..8]));
    console.get(&page.path).says(&format!("Replayed as{}", &replayed.path["messages/".len()..][..8]));
    console.get("messages?namespace=enrx_org_004").says(&format!("replay of {}", &day[..8]));

    let overview = console.get("");
    overview.says("enrx_org_004 2 documents received").says("The oldest unfinished one came");
    let mut totals = [0, 0];
    for (words, path) in overview.links().into_iter().filter(|(_, path)| path.contains("&since=")) {
        let count: usize = words.split(' ').next().unwrap().parse().unwrap();
        assert_eq!(console.get(&path).rows().len(), count, "{words}");
        totals[usize::from(words.contains("failed"))] += count;
    }
    assert_eq!(totals, [2, 1]);

    let resources = stack.resources();
    let bucket = gridpost_aws::Bucket::new(aws_sdk_s3::Client::new(&stack.sdk), &resources.data_bucket);
    let record_key = format!("{}namespace=enrx_org_004/{day}.json.gz", keys::RECORDS);
    RUNTIME.block_on(bucket.replace(&record_key, Blob::new("{ cut", "application/json"))).unwrap();
    console.get(&page.path).says("Its record cannot be read").says("Timeline");
    let branch = text(&stack.show("branches")["branches"][0], "message_id").to_owned();
    let table = gridpost_aws::Table::new(aws_sdk_dynamodb::Client::new(&stack.sdk), &resources.table);
    RUNTIME
        .block_on(table.commit(vec![Write::Delete(Message::key_of(branched.parse().unwrap()), Expect::Anything)]))
        .unwrap();
    console
        .get(&format!("messages/{branch}"))
        .says("which has left the ledger")
        .says("Retry the delivery")
        .lacks("Replay…");

    stack.invoke("process", &json!({ "Records": [{ "messageId": "1", "body": "not a ring" }] })).unwrap();
    let status = stack.json(&["status"]).remove(0);
    let lines = Vec::from_iter(status["attention"].as_array().unwrap().iter().map(|line| line.as_str().unwrap()));
    assert!(lines.len() == 2 && lines[1].contains("set aside") && lines[1].ends_with(" ago."), "{lines:?}");
    let cause = lines[0].split_once(", the oldest").unwrap().0.replace('`', "");
    console.get("").says(&cause).lacks("gridpost queues").says(lines[1].split_once("oldest").unwrap().0);

    let has_expired = Arc::new(AtomicBool::new(false));
    let seen_to_expire = has_expired.clone();
    let aws = proxy::start(&stack.environment["AWS_ENDPOINT_URL"], move |_, pass_on| {
        let refusal = json!({ "__type": "com.amazon.coral.service#ExpiredTokenException", "message": "expired" });
        if seen_to_expire.load(Ordering::SeqCst) { Response::new(400, refusal.to_string()) } else { pass_on() }
    });
    let mut command = stack.command(&[]);
    command.env("AWS_ENDPOINT_URL", &aws.url);
    let expiring = Console::start(command);
    has_expired.store(true, Ordering::SeqCst);
    expiring.get("queues").says("credentials have expired. Sign in again").lacks("Exception");
    has_expired.store(false, Ordering::SeqCst);
    expiring.get("queues").says("Retry the delivery");
}

#[test]
fn each_concern_leads_to_its_cause_and_its_remedy() {
    let example = Example::for_test("console-concerns");
    let Example { hub, billing, folder, stack, .. } = &example;
    folder.set(CONNECTION, "retry", json!({ "first_delay": "1h", "max_delay": "1h" }));
    folder.set("receivers/billing.json", "retry", json!({ "first_delay": "1h", "max_delay": "1h" }));
    folder.route("enrx_org_004", &[(MEASUREMENTS, "billing/readings"), ("MeterNotice", "billing/documents")]);
    stack.apply(folder);
    let console = Console::of(stack);
    let page_of = |id: &str| console.get(&format!("messages?id={id}"));

    hub.misbehave(|call, proper| match call {
        Call::Get(id) if id == "unfetched" => fault(500, "not now"),
        Call::Get(_) | Call::List => proper,
        _ => Response::new(503, "busy"),
    });
    hub.post("invalid", &sample("7-invalid.xml"));
    ["unfetched", "behind"].iter().for_each(|id| hub.post(id, &measurements(id, METER, 1)));
    stack.run(&["poll"]);
    eventually("the acknowledgement's first attempt", || stack.show("invalid")["ack_detail"].as_str().map(drop));
    page_of("invalid").says("acknowledgement is being tried again").says("Retry the acknowledgement");
    let blocker = text(&stack.show("unfetched"), "message_id").to_owned();
    console.click(page_of("behind").says("which heads its queue"), &blocker[..8]).says("Retry fetching");
    assert_eq!(console.click(&console.get(""), "1 acks owed").rows(), [text(&stack.show("invalid"), "message_id")]);

    hub.misbehave(|_, _| Response::new(503, "down for maintenance"));
    stack.run(&["poll"]).expect(1);
    console
        .click(&console.get(""), "See the connection")
        .says("The last poll for enrx_org_004 failed")
        .says("503")
        .says("gridpost doctor");

    billing.answer_with(|_| Response::new(503, ""));
    (0..8).for_each(|number| _ = stack.submit(&notice(&number.to_string(), ""), &[]));
    let overview = eventually("the outage", || {
        Some(console.get("")).filter(|page| page.text().contains("Waiting: 8 of enrx_org_004"))
    });
    console
        .click(overview.says("Receiver billing has been down"), "See what waits")
        .says("Queues of billing")
        .says("to billing");
}
