//! The published JSON Schemas, judged by Python's `jsonschema`.

use gridpost_support::command::gridpost;
use gridpost_support::folder::{Folder, copy_tree};
use gridpost_support::process::{Ran, python};
use gridpost_support::project_root;
use serde_json::{Value, json};

fn refused_by_an_editor(folder: &Folder) -> Value {
    copy_tree(&project_root().join("docs/json-schemas"), &folder.path("json-schemas"));
    Ran::of(python("sam", "editor.py").arg(folder.root())).expect(0).lines().remove(0)
}

#[test]
fn init_writes_the_published_schemas_and_links_each_file_to_its_own() {
    let folder = Folder::empty();
    let published = Folder::copy_of("docs/json-schemas");
    gridpost(&["init", folder.root()]).expect(0);
    for (file, name) in [
        ("service.toml", "service"),
        ("config_sets/measurements.json", "config_set"),
        ("connections/mmc.json", "connection"),
        ("schedules/schedule_config.json", "schedules"),
        ("routes/my_org.json", "routes"),
        ("receivers/billing.json", "receiver"),
    ] {
        let path = format!("json-schemas/{name}.json");
        let link = if name == "service" { format!("#:schema {path}\n") } else { format!("\"$schema\": \"../{path}\"") };
        assert!(folder.read(file).contains(&link), "{file}");
        assert!(
            folder.read(&path) == published.read(&format!("{name}.json")),
            "copy what `init` writes to docs/{path}"
        );
    }
    assert_eq!(refused_by_an_editor(&folder), json!([]));
}

#[test]
fn the_example_and_a_folder_with_every_key_fit_the_schemas_and_pass_check() {
    let every_key = Folder::example();
    copy_tree(&project_root().join("tests/fixtures/every-key"), &every_key.path(""));
    for folder in [Folder::example(), gridpost_support::suppliers::folder(), every_key] {
        assert_eq!(refused_by_an_editor(&folder), json!([]));
        gridpost(&["check", folder.root()]).expect(0);
    }
}

#[test]
fn an_editor_and_check_object_to_the_same_mistakes_of_shape() {
    for (file, path, value) in [
        ("connections/mmc.json", "max_paralel_gets", json!(2)),
        ("connections/mmc.json", "max_parallel_gets", json!(257)),
        ("connections/mmc.json", "url", Value::Null),
        ("config_sets/allocation.json", "message_types/MeterNotice/qos", json!("once")),
        ("receivers/billing.json", "interfaces/readings/bucket", json!("for-another-channel")),
        ("receivers/billing.json", "interfaces/readings/auth", json!({ "type": "basic", "username": "me" })),
        ("schedules/schedule_config.json", "schedules/0/namespaces", json!([])),
    ] {
        let folder = Folder::example();
        folder.set(file, path, value);
        assert_eq!(refused_by_an_editor(&folder), json!([file]), "{path}");
        assert_eq!(folder.compile().err().unwrap()[0].file, file, "{path}");
    }
}

#[test]
fn each_mistake_within_one_object_is_reported_once() {
    let folder = Folder::example();
    let auth =
        json!({ "type": "header", "name": "a b", "value": 1234567, "client_key_path": "k", "client_cert_path": 1 });
    let interface =
        json!({ "channel": "http", "timeout": 5, "ulr": "x", "headers": { "A": null, "Host": "é" }, "auth": auth });
    folder.set("receivers/billing.json", "interfaces/readings", interface);
    folder.set("receivers/billing.json", "allowed_namespaces", json!([null, "enrx_org_004", "a b"]));
    let mut findings = folder.compile().err().unwrap();
    findings.retain(|it| it.file == "receivers/billing.json");
    let mut places = Vec::from_iter(findings.iter().map(|it| it.place.trim_start_matches("interfaces.readings.")));
    places.sort();
    let expected = "allowed_namespaces[0] allowed_namespaces[2] auth.client_cert_path auth.name auth.value \
        headers.A headers.Host headers.Host timeout ulr url";
    assert_eq!(places.join(" "), expected);
    assert!(!format!("{findings:?}").contains("1234567"));
}
