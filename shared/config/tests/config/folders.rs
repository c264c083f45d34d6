//! The connections that are folders.

use gridpost_config::Severity::{Error, Warning};
use gridpost_support::folder::Folder;
use gridpost_support::with;
use serde_json::{Value, json};

use super::check_mistakes::assert_finds;

fn bucket(settings: Value) -> Value {
    with(json!({ "protocol": "s3", "bucket": "partner-drop", "prefix": "in/", "after": "delete" }), settings)
}

fn server(settings: Value) -> Value {
    let usual = json!({
        "protocol": "sftp", "host": "files.example", "username": "gridpost", "directory": "/out", "after": "delete",
        "host_key": "SHA256:47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU", "private_key": "secretsmanager:files/key",
    });
    with(usual, settings)
}

#[test]
fn each_mistake_is_found_with_its_remedy() {
    let rows: [(Value, &[&str]); 8] = [
        (bucket(json!({ "after": null })), &["after", "\"delete\", \"keep\""]),
        (bucket(json!({ "after": "remove" })), &["after", "delete"]),
        (bucket(json!({ "after": { "move_to": "in" } })), &["after.move_to", "no other folder"]),
        (bucket(json!({ "receiver_ean": "8716867000000" })), &["receiver_ean"]),
        (bucket(json!({ "pattern": "*.{xml" })), &["pattern", "*.{xml,zip}"]),
        (bucket(json!({ "done_suffix": "*.done" })), &["done_suffix", "\".done\""]),
        (server(json!({ "pattern": "day/*.xml" })), &["pattern", "`directory`"]),
        (server(json!({ "host_key": null })), &["host_key"]),
    ];
    for (connection, words) in rows {
        let folder = Folder::example();
        folder.add_polled("drop", connection);
        assert_finds(&folder, Error, words);
    }
}

#[test]
fn a_prefix_without_its_slash_does_not_reach_into_its_neighbours() {
    let folder = Folder::example();
    folder.add_polled("drop", bucket(json!({ "prefix": "in" })));
    let config = folder.compile().unwrap().config;
    let settings = config.connections[&"drop".parse::<gridpost_domain::ConnectionId>().unwrap()].protocol.folder();
    assert_eq!(settings.unwrap().place.address(), "s3://partner-drop/in/");
}

#[test]
fn two_connections_that_could_take_one_file_are_found() {
    for (first, second, severity) in [("*", "*.xml", Error), ("*.XML", "*.xml", Error), ("a*", "*.xml", Warning)] {
        let folder = Folder::example();
        folder.add_polled("outer", bucket(json!({ "pattern": first })));
        folder.add_polled("inner", bucket(json!({ "prefix": "in/day/", "pattern": second })));
        assert_finds(&folder, severity, &["`inner` and `outer`", "delivered twice"]);
    }
}

#[test]
fn a_folder_that_two_namespaces_poll_is_refused() {
    let folder = Folder::example();
    folder.add_polled("drop", bucket(json!({})));
    let both = json!([{ "namespace_id": "enrx_org_004" }, { "namespace_id": "enrx_org_006" }]);
    folder.set("schedules/schedule_config.json", "schedules/1/namespaces", both);
    assert_finds(&folder, Error, &["the first takes every file", "`owner_namespace_ids`"]);
}
