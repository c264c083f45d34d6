//! Carries a message through every function with the files in `events/`, and checks what the peers saw at each step.

use gridpost_support::hub::Call;
use gridpost_support::process::eventually;
use serde_json::{Value, json};

use crate::containers::ON_THE_HUB;
use crate::example::Example;

/// For an example whose messages are staged. `invoke` runs one function on its file, and `tell` hears what came of it.
pub fn carry_through(example: &Example, invoke: impl Fn(&str) -> Value, tell: impl Fn(&str)) {
    let Example { hub, billing, stack, .. } = example;
    let resources = stack.resources();
    let answer_rings = |function| assert_eq!(invoke(function), json!({ "batchItemFailures": [] }));

    assert_eq!(invoke("poll")["polls"][0]["fetched"], 1);
    let id = stack.show(ON_THE_HUB)["message_id"].as_str().unwrap().to_owned();
    let gets = hub.requests(|call| *call == Call::Get(ON_THE_HUB.to_owned()));
    assert_eq!(gets.iter().map(|get| get.client.as_deref()).collect::<Vec<_>>(), [Some("enrx_org_004")]);
    assert!(stack.objects(&resources.data_bucket, "payloads/")[&format!("payloads/{id}.xml")].contains(">stays<"));
    tell(&format!("The hub handed {ON_THE_HUB} over on mutual TLS, and the bucket has it as payloads/{id}.xml"));

    answer_rings("process");
    let record_key = format!("records/namespace=enrx_org_004/{id}.json.gz");
    let record = stack.objects(&resources.data_bucket, "records/").remove(&record_key).unwrap();
    assert!(billing.calls().is_empty() && hub.acknowledgements().is_empty());
    tell(&format!("It is valid and routed, and the bucket has {record_key}"));

    answer_rings("deliver");
    let calls = billing.calls().into_iter().filter(|call| call.header("idempotency-key") == id);
    assert_eq!(calls.map(|call| (call.text(), call.path)).collect::<Vec<_>>(), [(record, "/billing/readings".into())]);
    // Its event has been received fifty times, which is no attempt.
    assert_eq!(stack.show(ON_THE_HUB)["attempts"], 1);
    tell("Billing got that record, once, at /billing/readings");

    answer_rings("ack");
    assert_eq!(example.acknowledgement_code(ON_THE_HUB).as_deref(), Some("000"));
    tell("The hub got one acknowledgement for it, with code 000");

    assert!(!stack.objects(&resources.audit_bucket, "").values().any(|lines| lines.contains("\"received\"")));
    invoke("audit");
    let objects = stack.objects(&resources.audit_bucket, "audit/namespace=enrx_org_004/");
    let items = objects.values().flat_map(|lines| lines.lines()).map(|it| serde_json::from_str::<Value>(it).unwrap());
    let events: Vec<String> =
        items.filter(|item| item["message_id"] == id).map(|item| item["event"].as_str().unwrap().to_owned()).collect();
    assert_eq!(
        events,
        ["received", "namespace_resolved", "validated", "persisted", "routed", "delivered", "acknowledged"]
    );
    tell(&format!("The audit bucket has its story: {}", events.join(", ")));

    let response = invoke("ingest");
    assert_eq!(response["statusCode"], 202);
    let submitted = response["headers"]["gridpost-message-id"].as_str().unwrap();
    assert!(
        stack.objects(&resources.data_bucket, "payloads/")[&format!("payloads/{submitted}.xml")].contains("sealed")
    );
    tell(&format!("An application's notice got 202, and the bucket has it as payloads/{submitted}.xml"));

    assert_eq!(invoke("expire")["documents"], 0);
    tell("It erased nothing, because no namespace has a `keep_for`");

    // Work counts as overdue half a minute after its ring.
    let rung = eventually("overdue work", || invoke("sweep")["rung"].as_u64().filter(|rung| *rung > 0));
    tell(&format!("It rang again for {} that nobody had taken", gridpost_domain::counted(rung, "step")));
}
