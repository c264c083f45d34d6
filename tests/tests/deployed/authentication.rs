use gridpost_support::documents::notice;
use gridpost_support::process::{Ran, python};
use gridpost_support::receiver::SampleReceiver;
use gridpost_support::server::Response;
use gridpost_tests::example::Example;
use serde_json::json;

use super::{column, route_to};

const WEBHOOK_SECRET: &str = "whsec_YSBzZWNyZXQgZm9yIHRoaXMgdGVzdCBvbmx5";

#[test]
fn each_kind_of_credential_reaches_its_receiver_and_no_log() {
    let example = Example::for_test("authentication");
    let Example { authority, billing, folder, stack, .. } = &example;
    let guarded = SampleReceiver::start(Some(authority));
    let issuer = SampleReceiver::start(None);
    folder.write("certs/client.pem", authority.issue("our client").bundle());
    stack.put_secret("theirs/token", "open-sesame");
    let http = |auth| json!({ "channel": "http", "url": billing.url("/"), "auth": auth });
    let receivers = [
        ("basic", http(json!({ "type": "basic", "username": "grid", "password": "env:PASSWORD" }))),
        ("bearer", http(json!({ "type": "bearer", "token": "secretsmanager:theirs/token" }))),
        ("header", http(json!({ "type": "header", "name": "X-Api-Key", "value": "env:PASSWORD" }))),
        (
            "oauth",
            http(
                json!({ "type": "oauth2", "token_url": issuer.url("/"), "client_id": "grid", "client_secret": "env:PASSWORD", "scope": "a b" }),
            ),
        ),
        (
            "webhook",
            json!({ "channel": "http", "url": billing.url("/"), "format": "json", "webhook_secret": "env:WEBHOOK" }),
        ),
        (
            "tls",
            json!({ "channel": "http", "url": guarded.url("/"), "ca_cert_path": "certs/hub-ca.crt",
            "auth": { "type": "client_certificate", "client_cert_path": "certs/client.pem" } }),
        ),
    ];
    route_to(&example, "MeterNotice", &receivers);
    assert!(stack.run(&["apply", folder.root()]).expect(2).stdout.contains("PASSWORD is not set"));
    let applied =
        Ran::of(stack.command(&["apply", folder.root()]).env("PASSWORD", "sesame").env("WEBHOOK", WEBHOOK_SECRET))
            .expect(0);
    let mut issued = 0;
    issuer.answer_with(move |_| {
        issued += 1;
        Response::new(200, json!({ "access_token": format!("token-{issued}"), "expires_in": 3600 }).to_string())
    });

    stack.submit(&notice("n", "é"), &["--qos", "EOIO", "--queue-name", "a\r\nX-Added: é"]);
    let branches = stack.settle(7).split_off(1);
    assert_eq!(column(&branches, "state"), ["delivered"; 6], "{branches:?}");
    let calls = billing.calls();
    let call = |index: usize| {
        calls.iter().find(|call| branches[index]["message_id"] == call.header("idempotency-key")).unwrap()
    };
    let shown = [
        call(0).header("authorization"),
        call(1).header("authorization"),
        call(2).header("x-api-key"),
        call(3).header("authorization"),
    ];
    assert_eq!(shown, ["Basic Z3JpZDpzZXNhbWU=", "Bearer open-sesame", "sesame", "Bearer token-1"]);
    assert_eq!([call(0).header("gridpost-queue-name"), call(0).header("x-added")], ["a%0D%0AX-Added: %C3%A9", ""]);
    assert_eq!(guarded.calls()[0].client.as_deref(), Some("our client"));
    assert_eq!(issuer.calls()[0].text(), "grant_type=client_credentials&scope=a+b");
    for (body, status) in [(call(4).text(), 0), (call(4).text() + " ", 1)] {
        let given = json!({ "secret": WEBHOOK_SECRET, "body": body, "headers": call(4).headers });
        Ran::of(python("checks", "verify_webhook.py").arg(given.to_string())).expect(status);
    }

    // Best effort is sent by `ingest`, which is one process here, so its cache shows.
    folder.route("enrx_org_004", &[("MeterNotice", "oauth/in")]);
    Ran::of(stack.command(&["apply", folder.root()]).env("PASSWORD", "sesame").env("WEBHOOK", WEBHOOK_SECRET))
        .expect(0);
    for is_revoked in [false, false, true] {
        billing.answer_with(move |call| {
            Response::new(if is_revoked && call.header("authorization").ends_with('2') { 401 } else { 200 }, "")
        });
        stack.submit(&notice("n", ""), &["--qos", "BE"]);
    }
    let tokens: Vec<String> =
        billing.calls()[calls.len()..].iter().map(|call| call.header("authorization")[7..].into()).collect();
    assert_eq!(tokens, ["token-2", "token-2", "token-2", "token-3"]);

    let written =
        [stack.aws(&["logs"]).to_string(), applied.stdout, stack.run(&["messages", "--json"]).stdout].concat();
    assert!(!["sesame", "token-1", WEBHOOK_SECRET].iter().any(|secret| written.contains(secret)));
}
