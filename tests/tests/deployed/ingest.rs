use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gridpost_support::documents::{example as sample, notice};
use gridpost_support::server::Response;
use gridpost_tests::example::Example;
use gridpost_tests::stack::LocalStack;
use serde_json::{Value, json};

use super::{column, text, with};

/// The status and body for the sample event, with some of its keys replaced.
fn post(stack: &LocalStack, changes: Value) -> (u64, Value) {
    let event = with(serde_json::from_str(include_str!("../../../events/ingest.json")).unwrap(), changes);
    let response = stack.invoke("ingest", &event).unwrap();
    let status = response["statusCode"].as_u64().unwrap();
    let body = text(&response, "body");
    assert_eq!(status >= 400, response["headers"]["content-type"] == "application/problem+json", "{response}");
    (status, serde_json::from_str(body).unwrap_or(json!(body)))
}

#[test]
fn one_key_is_one_message_best_effort_answers_at_once_and_a_refused_request_stores_nothing() {
    let example = Example::for_test("ingest");
    let Example { hub, billing, folder, stack, .. } = &example;
    stack.apply(folder);

    let context = |method: &str, arn: &str| json!({ "requestContext": { "http": { "method": method }, "authorizer": { "iam": { "userArn": arn } } } });
    let refused = [
        (context("POST", ""), 403, "no_caller"),
        (context("POST", "arn:aws:sts::000000000000:assumed-role/other/session"), 403, "forbidden"),
        (context("GET", "arn:aws:iam::000000000000:role/metering-app"), 405, "method_not_allowed"),
        (json!({ "rawPath": "/" }), 404, "not_found"),
        (json!({ "headers": {} }), 400, "idempotency_key_required"),
        (json!({ "headers": { "idempotency-key": "k", "gridpost-qos": "twice" } }), 400, "bad_request"),
        (json!({ "headers": { "idempotency-key": "k", "gridpost-queue-name": "x".repeat(129) } }), 400, "bad_request"),
        (json!({ "isBase64Encoded": true }), 400, "bad_request"),
        (json!({ "body": "<open>" }), 400, "not_well_formed"),
        (json!({ "body": "<!DOCTYPE a><a/>" }), 400, "dtd_forbidden"),
        (json!({ "body": "<Other/>" }), 422, "unknown_message_type"),
    ];
    let contract = include_str!("../../../docs/openapi.yaml");
    for (changes, status, code) in refused {
        let (answered, problem) = post(stack, changes);
        assert_eq!((answered, &problem["status"], text(&problem, "code")), (status, &json!(status), code));
        assert!(contract.contains(code), "{code}");
    }
    let elsewhere = |namespace: &str| post(stack, json!({ "rawPath": format!("/namespaces/{namespace}/messages") }));
    assert_eq!((elsewhere("enrx_org_006").0, elsewhere("enrx_org_006")), (403, elsewhere("nobody")));
    let huge = folder.write("huge.xml", notice("n", &"x".repeat(64 << 20)));
    assert!(stack.run(&["submit", "--namespace", "enrx_org_004", &huge]).expect(1).stdout.contains("too_large"));
    assert!(
        stack.json(&["messages"]).is_empty() && stack.objects(&stack.resources().data_bucket, "payloads/").is_empty()
    );

    let (status, receipt) = post(stack, json!({}));
    assert_eq!((status, stack.show(text(&receipt, "message_id"))["qos"].as_str()), (202, Some("EO")));
    let (status, repeat) = post(stack, json!({}));
    assert_eq!((status, &repeat["message_id"], &repeat["repeated"]), (202, &receipt["message_id"], &json!(true)));
    assert_eq!(post(stack, json!({ "body": notice("other", "") })).0, 409);
    assert_eq!(column(&stack.settle(4), "ack"), ["-"; 4]);
    gridpost_support::process::eventually("both calls", || (billing.calls().len() == 2).then_some(()));

    let best_effort = |body: String| post(stack, json!({ "headers": { "Gridpost-Qos": "BE" }, "body": body }));
    assert_eq!(best_effort(sample("1-stays.xml")), (200, json!("thanks")));
    assert_eq!(best_effort(notice("n", "")).1["code"], "best_effort_multiple_receivers");
    assert_eq!(best_effort(sample("7-invalid.xml")).1["code"], "schema_invalid");
    billing.answer_with(|_| Response::new(503, "busy"));
    let (status, problem) = best_effort(sample("1-stays.xml"));
    assert_eq!((status, &problem["receiver_status"], &problem["receiver_body"]), (502, &json!(503), &json!("busy")));
    stack.settle(8);
    assert_eq!((billing.calls().len(), hub.acknowledgements().len()), (4, 0));
}

#[test]
fn a_body_that_the_function_url_damaged_is_refused_and_the_named_remedy_works() {
    let example = Example::for_test("ingest-encodings");
    let Example { billing, folder, stack, .. } = &example;
    folder.route("enrx_org_004", &[("MeterNotice", "billing/documents")]);
    stack.apply(folder);
    let headers = |kind: &str, length: usize| json!({ "idempotency-key": "k", "content-type": kind, "content-length": length.to_string() });
    let latin_1: Vec<u8> = notice("n", "reëel").replace("UTF-8", "ISO-8859-1").chars().map(|c| c as u8).collect();

    let as_text =
        json!({ "headers": headers("application/xml", latin_1.len()), "body": String::from_utf8_lossy(&latin_1) });
    let (status, problem) = post(stack, as_text);
    assert!(status == 400 && text(&problem, "detail").contains("application/octet-stream"), "{problem}");
    assert!(stack.objects(&stack.resources().data_bucket, "payloads/").is_empty());

    let headers = headers("application/octet-stream", latin_1.len());
    assert_eq!(
        post(stack, json!({ "headers": headers, "body": STANDARD.encode(&latin_1), "isBase64Encoded": true })).0,
        202
    );
    stack.settle(1);
    stack.submit(&notice("n", "sent as \u{fffd}"), &[]);
    stack.settle(2);
    let bodies: Vec<String> = billing.calls().iter().map(|call| call.text()).collect();
    assert!(bodies[0].contains(">reëel<") && bodies[1].contains(">sent as \u{fffd}<"), "{bodies:?}");
}
