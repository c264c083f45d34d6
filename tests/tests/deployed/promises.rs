//! The edges of `docs/guarantees.md`, through the command and the real clients.

use std::time::Duration;

use gridpost_support::documents::{METER, measurements, notice};
use gridpost_support::hub::{Call, fault};
use gridpost_support::process::eventually;
use gridpost_support::receiver::SampleReceiver;
use gridpost_support::server::Response;
use gridpost_tests::example::Example;
use gridpost_xml::soap::envelope;
use serde_json::json;

use super::hub::add_namespace;
use super::{CONNECTION, MEASUREMENTS, column, text};

const OF_ORG_6: &str = "871687120000060008";

#[test]
fn whatever_a_hub_gives_under_200_is_kept_and_its_text_forges_no_line() {
    let example = Example::for_test("odd-replies");
    let Example { hub, billing, folder, stack, .. } = &example;
    folder.set(CONNECTION, "max_parallel_gets", json!(1));
    stack.apply(folder);
    let document = |id: &str| measurements(id, METER, 1);
    ["error", "bare"].iter().for_each(|id| hub.post(id, &document(id)));
    let mut error = Some(envelope("", "<GetResponse><Error><Code>7</Code></Error></GetResponse>"));
    hub.misbehave(move |call, proper| match call {
        Call::Get(id) if id == "bare" => Response::new(200, document(id)),
        Call::Get(_) => error.take().map_or(proper, |error| Response::new(200, error)),
        _ => proper,
    });
    stack.run(&["poll"]).expect(0);
    let first = stack.show("error");
    let second = stack.show("bare");
    assert_eq!([&first["code"], &second["blocked_by"]], [&json!("unknown_message_type"), &first["message_id"]]);
    assert_eq!(stack.json(&["queues"])[0]["blocked_by"], first["message_id"]);
    assert!(stack.run(&["show", "error", "--payload"]).expect(0).stdout.contains("<Error>"));
    stack.run(&["retry", "error"]).expect(0);
    stack.settle(2);
    let series = billing.accepted().iter().map(|call| call.text().contains("\"series\":\"error\"")).collect::<Vec<_>>();
    assert_eq!(series, [true, false]);
    let payloads = stack.objects(&stack.resources().data_bucket, "payloads/");
    assert_eq!((payloads.len(), payloads.values().filter(|it| it.contains("<Error>")).count()), (3, 1));
    eventually("the evidence", || {
        let _ = std::fs::remove_dir_all(folder.path("evidence"));
        (stack.run(&["evidence", "error", "--out", folder.path("evidence").to_str().unwrap()]).code == 0).then_some(())
    });
    assert!(folder.read("evidence/payload.xml").contains(">error<"));

    hub.state().get_removes = true;
    (0..5).for_each(|number| hub.post(&format!("z{number}"), &notice("n", "")));
    hub.misbehave(|call, proper| if matches!(call, Call::Get(_)) { Response::new(200, "PK zipped") } else { proper });
    for _ in 0..2 {
        assert!(stack.run(&["poll"]).expect(1).stdout.contains("fetching has stopped"));
    }
    let asked = hub
        .state()
        .calls
        .iter()
        .filter_map(|(call, ..)| if let Call::Get(id) = call { Some(id.clone()) } else { None })
        .filter(|id| id.starts_with('z'))
        .collect::<std::collections::BTreeSet<_>>();
    assert_eq!(asked.len(), 1);
    assert_eq!(stack.run(&["show", asked.first().unwrap(), "--payload"]).expect(0).stdout, "PK zipped");

    hub.misbehave(|_, _| fault(500, "no&#10;forged line&#x202e;&#x9b;31m"));
    let lines = [&["poll"][..], &["poll", "--json"], &["status"], &["status", "--json"], &["doctor"]];
    let log = stack.log_of("poll", &json!({ "force": true }));
    for output in lines.map(|arguments| stack.run(arguments).stdout).into_iter().chain([log]) {
        assert!(output.contains("forged line"), "{output}");
        assert!(!output.contains(['\u{202e}', '\u{9b}']) && !output.contains("\nforged"), "{output}");
    }
}

#[test]
fn an_operator_is_kept_from_mixing_tenants_and_from_stranding_acknowledgements() {
    let example = Example::for_test("objections");
    let Example { hub, billing, folder, stack, .. } = &example;
    let points = json!("//m:MarketEvaluationPoint/m:mRID | //m:Measurement_Series/m:mRID");
    folder.set("config_sets/allocation.json", &format!("message_types/{MEASUREMENTS}/datasource"), points);
    folder.set(CONNECTION, "retry", json!({ "first_delay": "1h" }));
    stack.apply(folder);
    hub.post("mixed", &measurements(OF_ORG_6, METER, 1));
    hub.misbehave(|call, proper| if *call == Call::Acknowledgement { Response::new(403, "") } else { proper });
    stack.run(&["poll"]).expect(0);
    assert_eq!(stack.await_state("mixed", "failed")["code"], "mixed_datasources");

    let told = stack.run(&["retry", "mixed", "--as", "enrx_org_004"]).expect(1).stdout;
    assert!(told.contains(&format!("enrx_org_006 has {OF_ORG_6}")) && told.contains("--force"), "{told}");
    assert!(billing.calls().is_empty());
    stack.run(&["retry", "mixed", "--as", "enrx_org_004", "--force"]).expect(0);
    stack.await_state("mixed", "delivered");
    eventually("a refused acknowledgement", || stack.show("mixed")["ack_detail"].as_str().map(str::to_owned));
    assert_eq!(stack.show("mixed")["ack"], "pending");

    folder.remove(CONNECTION);
    folder.write("schedules/schedule_config.json", json!({ "schedules": [] }).to_string());
    assert!(stack.run(&["apply", folder.root()]).expect(2).stderr.contains("we still owe 1 acknowledgement,"));
    stack.run(&["cancel", "mixed", "--acknowledgement"]).expect(0);
    stack.apply(folder);
}

/// The bound is counted in rounds of calls that hang, since the clock is for the benchmark.
#[test]
fn a_hub_and_a_receiver_that_hang_get_only_probes_and_keep_no_other_tenant_waiting() {
    let example = Example::for_test("hanging");
    let Example { authority, hub, billing, folder, stack } = &example;
    let dead = SampleReceiver::start(None);
    folder.set(CONNECTION, "timeout", json!("4s"));
    folder.write("certs/other.pem", authority.issue("other").bundle());
    let other_hub = add_namespace(&example, "other", "certs/other.pem");
    folder.write("datasources/other.csv", format!("datasource_id\n{METER}\n"));
    folder.set(
        "receivers/billing.json",
        "interfaces/dead",
        json!({ "channel": "http", "url": dead.url("/"), "timeout": "4s" }),
    );
    folder.route("enrx_org_004", &[("MeterNotice", "billing/dead")]);
    folder.set("receivers/billing.json", "allowed_namespaces", json!(["enrx_org_004", "other"]));
    folder.route("other", &[("MeterNotice", "billing/documents")]);
    stack.apply(folder);
    let for_ever = Duration::from_secs(600);
    hub.misbehave(move |call, proper| if *call == Call::Acknowledgement { proper.after(for_ever) } else { proper });
    dead.answer_with(move |_| Response::new(200, "").after(for_ever));
    (0..60).for_each(|number| hub.post(&format!("m{number}"), &notice("n", "")));
    stack.run(&["poll"]).expect(0);

    other_hub.post("theirs", &notice("theirs", ""));
    stack.run(&["poll", "--schedule", "other"]).expect(0);
    eventually("the other tenant", || {
        (other_hub.acknowledgements().len() + billing.accepted().len() == 2).then_some(())
    });
    let hung = [hub.requests(|call| *call == Call::Acknowledgement).len(), dead.calls().len()];
    assert!(hung.iter().all(|calls| (3..=12).contains(calls)), "{hung:?}");
    let status = stack.json(&["status"]).remove(0);
    assert!(status["hubs_down"]["mmc"].is_string(), "{status}");
    let billing_health = status["receivers"].as_array().unwrap().iter().find(|it| it["receiver"] == "billing").unwrap();
    assert_eq!(billing_health["interfaces_down"], json!(["dead"]));

    hub.misbehave(|_, proper| proper);
    dead.answer_with(|_| Response::new(200, ""));
    eventually("the backlog", || {
        stack.sweep();
        let messages = stack.json(&["messages"]);
        (column(&messages, "state") == ["delivered"; 61] && messages.iter().all(|it| text(it, "ack") == "sent"))
            .then_some(())
    });
}
