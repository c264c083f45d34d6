//! Calls through a proxy, and a token's parameters.

use gridpost_support::direct::DirectClient;
use gridpost_support::folder::Folder;
use gridpost_support::forward_proxy::ForwardProxy;
use gridpost_support::pki::Authority;
use gridpost_support::receiver::SampleReceiver;
use gridpost_support::server::Response;
use gridpost_support::with;
use serde_json::{Value, json};

use crate::hub_client::{connect, list};

fn through(proxy: &ForwardProxy, password: &str) -> Value {
    json!({ "proxy": proxy.url, "proxy_username": "grid", "proxy_password": password })
}

/// An interface to a receiver that wants TLS and a client certificate.
fn guarded(folder: &Folder) -> (SampleReceiver, Value) {
    let authority = Authority::new("CA");
    let receiver = SampleReceiver::start(Some(&authority));
    folder.write("certs/client.pem", authority.issue("our client").bundle());
    folder.write("certs/erp-ca.crt", &authority.root);
    let interface = json!({
        "channel": "http", "url": receiver.url("/in"), "ca_cert_path": "certs/erp-ca.crt",
        "auth": { "type": "client_certificate", "client_cert_path": "certs/client.pem" },
    });
    (receiver, interface)
}

#[test]
fn https_is_tunnelled_and_the_token_is_asked_for_through_the_proxy_with_its_parameters() {
    let (folder, proxy, issuer) = (Folder::example(), ForwardProxy::start(), SampleReceiver::start(None));
    issuer.answer_with(|_| Response::new(200, r#"{ "access_token": "t", "expires_in": 3600 }"#));
    let (receiver, mut interface) = guarded(&folder);
    let oauth = json!({
        "type": "oauth2", "token_url": issuer.url("/token"), "client_id": "i", "client_secret": "env:PASSWORD",
        "parameters": { "resource": "https://erp.example/a&b" },
    });
    interface["auth"] = with(interface["auth"].take(), oauth);
    DirectClient::new(&folder, with(interface, through(&proxy, "env:PASSWORD")), &[]).deliver("<a/>").unwrap();

    let tunnel = receiver.url("").replace("https://", "CONNECT ");
    assert_eq!(proxy.passed(), [format!("POST {}", issuer.url("/token")), tunnel]);
    assert_eq!(issuer.calls()[0].text(), "grant_type=client_credentials&resource=https%3A%2F%2Ferp.example%2Fa%26b");
    let call = &receiver.calls()[0];
    assert_eq!([call.header("authorization"), call.header("proxy-authorization")], ["Bearer t", ""]);
    assert_eq!(call.client.as_deref(), Some("our client"));
}

#[test]
fn a_proxy_that_refuses_or_is_gone_is_named_and_never_bypassed() {
    let (folder, proxy) = (Folder::example(), ForwardProxy::start());
    let (receiver, interface) = guarded(&folder);
    let client =
        DirectClient::new(&folder, with(interface, through(&proxy, "secretsmanager:old")), &[("old", "stale")]);
    let refusal = client.deliver("<a/>").unwrap_err().detail;
    assert!(refusal.contains("`proxy_password`") && !refusal.contains("stale"), "{refusal}");
    drop(proxy);
    let failure = client.deliver("<a/>").unwrap_err().detail;
    assert!(failure.contains("the `proxy` cannot be reached"), "{failure}");
    assert!(receiver.calls().is_empty());
}

#[test]
fn a_hub_is_called_through_its_connections_proxy() {
    let proxy = ForwardProxy::start();
    let (_hub, session) = connect(|folder| {
        for (key, value) in through(&proxy, "env:PASSWORD").as_object().unwrap() {
            folder.set("connections/mmc.json", key, value.clone());
        }
    });
    assert_eq!(list(&*session).unwrap(), ["a&b"]);
    assert!(matches!(&proxy.passed()[..], [tunnel] if tunnel.starts_with("CONNECT ")));
}
