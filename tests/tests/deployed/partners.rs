use std::collections::BTreeMap;
use std::time::Duration;

use gridpost_simulation::between;
use gridpost_support::documents::{METER, measurements, notice};
use gridpost_support::hub::{Call, fault};
use gridpost_support::mtom;
use gridpost_support::process::eventually;
use gridpost_support::server::Response;
use gridpost_tests::example::Example;
use gridpost_xml::escape;
use gridpost_xml::soap::envelope;
use serde_json::json;

use super::{CONNECTION, MEASUREMENTS, column, route_to, text};

#[test]
fn packed_messages_are_delivered_and_acknowledged_through_a_packed_fault_and_a_409() {
    let example = Example::for_test("packed");
    let Example { hub, billing, folder, stack, .. } = &example;
    folder.route("enrx_org_004", &[("MeterNotice", "billing/documents")]);
    folder.set(CONNECTION, "retry/first_delay", json!("1s"));
    stack.apply(folder);
    let document = |id: &str| notice(id, "café");
    let mut attempts = 0..;
    hub.misbehave(move |call, proper| {
        let wrapped = |value: &str| envelope("", &format!("<GetResponse><GetResult>{value}</GetResult></GetResponse>"));
        match call {
            Call::List => mtom::reply(&proper.body, None),
            Call::Get(id) if id == "escaped" => Response::new(200, wrapped(&escape(&document(id)))),
            Call::Get(id) => mtom::reply(wrapped(mtom::INCLUDE).as_bytes(), Some(document(id).as_bytes())),
            Call::Acknowledgement | Call::Send => match attempts.next() {
                Some(0) => mtom::reply(&fault(200, "not stored").body, None),
                Some(1) => Response::new(409, ""),
                _ => mtom::reply(&proper.body, None),
            },
        }
    });
    for (count, id) in [(1, "attached"), (2, "escaped")] {
        hub.post(id, &document(id));
        stack.run(&["poll"]).expect(0);
        stack.settle(count);
        eventually("the acknowledgement", || (stack.show(id)["ack"] == "sent").then_some(()));
        assert_eq!(billing.calls()[count - 1].text(), document(id).trim_end());
    }
    let sent = hub.requests(|call| *call == Call::Acknowledgement);
    let answered: Vec<String> = sent.iter().map(|it| between(&it.text(), "<code>", "<").unwrap().to_owned()).collect();
    assert_eq!(answered, ["000"; 4]);
}

#[test]
fn a_409_is_retried_only_after_an_unknown_outcome_or_with_retry_after() {
    let example = Example::for_test("conflict");
    let Example { billing, folder, stack, .. } = &example;
    let busy = Response::new(409, "busy");
    let slow = Response::new(200, "").after(Duration::from_secs(60));
    let scripts = [
        ("slow", vec![slow, busy.clone(), busy.clone()], "delivered"),
        ("gateway", vec![Response::new(504, ""), busy.clone()], "delivered"),
        ("later", vec![busy.clone().with("retry-after", "1")], "delivered"),
        ("refused", vec![Response::new(503, ""), busy.clone()], "failed"),
        ("conflict", vec![busy], "failed"),
    ];
    let interface = |name: &str| json!({ "channel": "http", "url": billing.url(&format!("/{name}")), "timeout": "8s" });
    route_to(&example, "MeterNotice", &scripts.each_ref().map(|(name, ..)| (*name, interface(name))));
    stack.apply(folder);
    let mut replies: BTreeMap<_, _> =
        scripts.iter().map(|(name, it, _)| (format!("/{name}"), it.clone().into_iter())).collect();
    billing.answer_with(move |call| replies.get_mut(&call.path).unwrap().next().unwrap_or(Response::new(200, "")));
    stack.submit(&notice("n", "text"), &[]);
    assert_eq!(column(&stack.settle(6)[1..], "state"), scripts.map(|(.., state)| state));
}

#[test]
fn a_costly_condition_fails_one_message_and_apply_and_doctor_say_what_they_mean() {
    let example = Example::for_test("costly");
    let Example { billing, folder, stack, .. } = &example;
    let when = "count(//m:Point[count(preceding-sibling::m:Point) = 0]) = 2";
    folder.route("enrx_org_004", &[(MEASUREMENTS, "billing/readings")]);
    folder.set("routes/enrx_org_004.json", "routes/0/when", json!(when));
    stack.apply(folder);
    stack.submit(&measurements("large", METER, 10_000), &["--qos", "EO"]);
    stack.submit(&measurements("small", METER, 96), &["--qos", "EO"]);
    let messages = stack.settle(2);
    assert_eq!(column(&messages, "state"), ["failed", "delivered"]);
    assert!(text(&messages[0], "detail").contains(when));

    folder.set("receivers/billing.json", "interfaces/readings/format", json!("csv"));
    let said = stack.apply(folder);
    assert!(said.contains(r#"format: "json" -> csv (delimiter ",")"#), "{said}");

    billing.answer_with(|call| Response::new(if call.path.ends_with("readings") { 501 } else { 405 }, ""));
    let tests = stack.run(&["doctor", "--json"]).lines();
    let outcome = |pair: &str| text(tests.iter().find(|test| test["subject"] == pair).unwrap(), "outcome");
    assert_eq!([outcome("billing/readings"), outcome("billing/notices")], ["warning", "ok"]);
}
