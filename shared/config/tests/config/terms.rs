//! Mistakes in a receiver's terms.

use gridpost_config::Severity::Error;
use gridpost_support::folder::Folder;
use serde_json::{Value, json};

use crate::check_mistakes::assert_finds;

const BILLING: &str = "receivers/billing.json";

fn with_interface(more: Value) -> Folder {
    let folder = Folder::example();
    let interface = json!({ "channel": "http", "url": "https://erp.example/in?client=100", "format": "csv" });
    folder.set(BILLING, "interfaces/readings", gridpost_support::with(interface, more));
    folder
}

#[test]
fn a_rate_or_closing_hours_that_cannot_be_kept_are_refused() {
    for (key, value, words) in [
        ("rate", json!("0/s"), "/s"),
        ("rate", json!("2/h"), "/m"),
        ("rate", json!("100/s"), "25"),
        ("closed", json!(["01:00"]), "01:00-03:00"),
        ("closed", json!(["01:00-25:00"]), "01:00-03:00"),
        ("closed", json!(["00:00-12:00", "12:03-24:00"]), "never open for five minutes"),
    ] {
        let folder = Folder::example();
        folder.set(BILLING, key, value);
        assert_finds(&folder, Error, &[key, words]);
    }
}

#[test]
fn each_mistake_in_an_interface_is_found_with_its_remedy() {
    let daily = json!({ "at": "09:30" });
    let oauth = json!({
        "type": "oauth2", "token_url": "https://login.example/token", "client_id": "i", "client_secret": "env:PASSWORD",
        "parameters": { "scope": "s" },
    });
    for (more, words) in [
        (json!({ "collect": { "at": "9.30" } }), "not a time of day"),
        (json!({ "collect": { "every": "90s" } }), "whole minutes"),
        (json!({ "collect": { "at": "09:30", "every": "1h" } }), "either `at` or `every`"),
        (json!({ "collect": {} }), "either `at` or `every`"),
        (json!({ "collect": daily, "format": "json" }), "only readings can be collected"),
        (json!({ "query": { "client": "200" } }), "`url` has `client` too"),
        (json!({ "query": { "id": "{{ message_id" } }), "correct the template"),
        (json!({ "headers": { "Proxy-Authorization": "Basic eDp5" } }), "`proxy_password`"),
        (json!({ "proxy": "http://me:secret@proxy.example:3128" }), "holds credentials"),
        (json!({ "proxy": "socks5://proxy.example:1080" }), "not the address of an HTTP proxy"),
        (json!({ "proxy": "http://proxy.example:3128", "proxy_username": "me" }), "proxy_password"),
        (json!({ "proxy": "http://proxy.example:3128", "url": "http://127.0.0.1:8080/" }), "unencrypted"),
        (json!({ "auth": oauth }), "gridpost sets `scope` itself"),
    ] {
        assert_finds(&with_interface(more), Error, &[words]);
    }
}

#[test]
fn the_names_of_collected_files_must_sort_in_their_order() {
    let folder = Folder::example();
    let interface = json!({
        "channel": "s3", "bucket": "inbox", "format": "csv", "collect": { "every": "1h" },
        "file_name": "{{ message_id }}.csv",
    });
    folder.set(BILLING, "interfaces/readings", interface);
    assert_finds(&folder, Error, &["{{ sequence }}"]);
}

#[test]
fn an_interface_that_collects_gets_withdrawals_with_no_route_for_them() {
    let config = with_interface(json!({ "collect": { "at": "09:30" } })).compile().unwrap().config;
    let routes = config.namespaces["enrx_org_004"].routes.iter();
    let withdrawals = routes.filter(|route| route.message_type.as_str() == "gridpost.withdrawal");
    assert_eq!(Vec::from_iter(withdrawals.map(|route| route.pair.to_string())), ["billing/readings"]);
}
