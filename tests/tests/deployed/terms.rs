//! A receiver's terms, and the recipes of `docs/sap.md`.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use gridpost_runtime::ports::{Clock, SystemClock};
use gridpost_support::documents::{METER, measurements, notice};
use gridpost_support::forward_proxy::ForwardProxy;
use gridpost_support::process::{Ran, eventually};
use gridpost_support::server::Response;
use gridpost_tests::console::Console;
use gridpost_tests::example::Example;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{MEASUREMENTS, column, route_to, text};

const RECIPES: &str = include_str!("../../../docs/sap.md");

#[test]
fn the_recipes_for_sap_carry_one_id_on_every_attempt() {
    let example = Example::for_test("sap");
    let Example { billing, folder, stack, .. } = &example;
    let blocks = |language: &'static str| RECIPES.split("```").filter_map(move |block| block.strip_prefix(language));
    let read = |block: &str| serde_json::from_str(&block.replace("https://erp.example", &billing.url(""))).unwrap();
    let [service, idoc]: [Value; 2] = Vec::from_iter(blocks("json").map(read)).try_into().unwrap();
    folder.write("templates/idoc.xml.j2", blocks("jinja").next().unwrap());
    route_to(&example, MEASUREMENTS, &[("idoc", idoc), ("service", service)]);
    stack.apply(folder);
    let mut seen = std::collections::BTreeSet::new();
    billing.answer_with(move |call| Response::new(if seen.insert(call.path.clone()) { 503 } else { 200 }, ""));

    stack.submit(&measurements("m", METER, 1), &["--qos", "EOIO", "--queue-name", "a long name, in lower case & more"]);
    let branches = stack.settle(3).split_off(1);
    assert_eq!(column(&branches, "state"), ["delivered"; 2]);
    let calls_to = |path: &str| Vec::from_iter(billing.calls().into_iter().filter(|call| call.path.contains(path)));
    let [idoc_id, service_id] = [0, 1].map(|index| text(&branches[index], "message_id"));

    let idocs = calls_to("/idoc?");
    assert_eq!(idocs.len(), 2);
    for call in idocs {
        assert_eq!(call.path, format!("/sap/bc/srt/idoc?sap-client=100&MessageId={idoc_id}"));
        assert_eq!(call.header("content-type"), "application/x-sap.idoc");
        assert!(call.text().contains(&format!("msgid={idoc_id}</ARCKEY>")) && call.text().contains(METER));
    }
    let calls = calls_to("/readings?");
    let (before, queue) = calls[0].path.split_once("&QueueId=").unwrap();
    assert!(before.ends_with(&format!("?sap-client=100&MessageId={service_id}")) && calls[1].path == calls[0].path);
    assert!(queue.len() == 16 && queue.chars().all(|it| it.is_ascii_digit() || it.is_ascii_uppercase()), "{queue}");
}

#[test]
fn a_value_stays_text_in_a_query_and_a_header_and_passes_the_proxy() {
    let example = Example::for_test("templates-in-requests");
    let Example { billing, folder, stack, .. } = &example;
    let proxy = ForwardProxy::start();
    let interface = json!({
        "channel": "http", "url": billing.url("/in"),
        "query": { "queue": "{{ queue_name }}" }, "headers": { "X-Queue": "is {{ queue_name }}" },
        "proxy": proxy.url, "proxy_username": "grid", "proxy_password": "env:PASSWORD",
    });
    route_to(&example, "MeterNotice", &[("erp", interface)]);
    Ran::of(stack.command(&["apply", folder.root()]).env("PASSWORD", "sesame")).expect(0);
    stack
        .await_state(&stack.submit(&notice("a", ""), &["--qos", "EOIO", "--queue-name", "a&b=é\r\nX: #"]), "delivered");
    stack.await_state(&stack.submit(&notice("b", ""), &["--qos", "EO"]), "delivered");

    let calls = billing.calls();
    assert_eq!(calls[0].path, billing.url("/in?queue=a%26b%3D%C3%A9%0D%0AX%3A+%23"));
    assert_eq!([calls[0].header("x-queue"), calls[0].header("x")], ["is a&b=%C3%A9%0D%0AX: #", ""]);
    assert_eq!(calls[1].path, billing.url("/in"));
    assert_eq!(proxy.passed()[0], format!("POST {}", calls[0].path));
}

#[test]
fn a_closed_receiver_is_no_cause_for_alarm_and_then_gets_its_backlog_within_its_rate() {
    let example = Example::for_test("terms");
    let Example { billing, folder, stack, .. } = &example;
    route_to(&example, "MeterNotice", &[("erp", json!({ "channel": "http", "url": billing.url("/in") }))]);
    let clock = |hours| (SystemClock.now() + SignedDuration::from_hours(hours)).in_tz("Europe/Amsterdam").unwrap();
    let closed = format!("{}-{}", clock(-3).strftime("%R"), clock(3).strftime("%R"));
    folder.write("service.toml", format!("time_zone = 'Europe/Amsterdam'\n{}", folder.read("service.toml")));
    for (key, value) in [("closed", json!([closed])), ("rate", json!("30/m")), ("max_concurrency", json!(1))] {
        folder.set("receivers/erp.json", key, value);
    }
    stack.apply(folder);
    let ids = ["a", "b", "c"].map(|name| stack.submit(&notice(name, ""), &["--qos", "EO"]));
    for id in &ids {
        assert_eq!(stack.await_state(id, "holding")["code"], "receiver_closed");
    }
    let status = stack.json(&["status"]).remove(0);
    assert_eq!(status["namespaces"]["enrx_org_004"]["oldest_unfinished_seconds"], 0);
    assert_eq!(status["attention"], json!([]));
    Console::of(stack).get("").says("Receiver erp is within its closing hours. Waiting: 3 of enrx_org_004.");
    let file = folder.write("notice.xml", notice("d", ""));
    let refused = stack.run(&["submit", "--namespace", "enrx_org_004", "--qos", "BE", &file]).expect(1);
    assert!(format!("{}{}", refused.stdout, refused.stderr).contains("receiver_closed"), "{}", refused.stderr);
    stack.run(&["doctor"]);
    assert!(billing.calls().iter().all(|call| call.path != "/in"));

    let times = Arc::<Mutex<Vec<Instant>>>::default();
    let noted = times.clone();
    billing.answer_with(move |_| {
        noted.lock().unwrap().push(Instant::now());
        Response::new(200, "")
    });
    folder.set("receivers/erp.json", "closed", json!([]));
    stack.apply(folder);
    eventually("the backlog", || {
        stack.sweep();
        (billing.accepted().len() == 3).then_some(())
    });
    // A slow machine can only bring them further apart.
    let times = times.lock().unwrap();
    assert!(times[2] - times[0] > Duration::from_secs(2));
}
