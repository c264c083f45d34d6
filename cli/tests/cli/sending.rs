//! What `check` and `route` say of the channel `hub`, of answers and of DataHub.

use gridpost_support::command::gridpost;
use gridpost_support::folder::Folder;
use gridpost_support::hub::verdict;
use gridpost_support::sending::{self, RECEIVER};
use serde_json::json;

fn starter() -> Folder {
    let folder = Folder::empty();
    gridpost(&["init", "--hub", "datahub", folder.root()]).expect(0);
    folder
}

fn findings(folder: &Folder) -> Vec<String> {
    folder.compile().map_or_else(|all| all, |compiled| compiled.warnings).iter().map(ToString::to_string).collect()
}

#[test]
fn the_example_and_the_starter_are_clean_and_route_their_samples() {
    let example = sending::folder();
    let starter = starter();
    assert_eq!([findings(&example), findings(&starter)], [[""; 0]; 2]);
    let route = |folder: &Folder, namespace: &str, document: String| {
        let file = folder.write("document.xml", document);
        gridpost(&["route", "--config", folder.root(), "--namespace", namespace, &file]).expect(0).stdout
    };
    assert!(route(&starter, "my_org", starter.read("sample.xml")).contains("goes to     billing/readings"));
    assert!(route(&example, "bsp", sending::account()).contains("goes to     tennet/fcr"));
    assert!(
        route(&example, "bsp", verdict("x", "1", Some("no")))
            .contains("which is refused: the correlation id none or the mRID `x`")
    );
}

#[test]
fn check_finds_what_cannot_be_sent_or_answered() {
    let types = "config_sets/balancing.json";
    let datahub = "connections/datahub.json";
    let rows = [
        (
            sending::folder as fn() -> Folder,
            RECEIVER,
            "interfaces/fcr/connection",
            json!("balancin"),
            "did you mean `balancing`",
        ),
        (sending::folder, RECEIVER, "interfaces/fcr/receiver_id", json!(null), "`receiver_id` is missing"),
        (sending::folder, RECEIVER, "interfaces/fcr/format", json!("json"), "a hub takes XML"),
        (sending::folder, RECEIVER, "interfaces/fcr/answer", json!({}), "`within` is missing"),
        (sending::folder, types, "message_types/Verdict/answers", json!(null), "so none would come"),
        (
            sending::folder,
            types,
            "message_types/Verdict/acknowledgement",
            json!({ "format": "nedu" }),
            "never acknowledged",
        ),
        (
            sending::folder,
            types,
            "message_types/Verdict/answers/accepted_when",
            json!("/*/a:Reason/a:cod = 'A01'"),
            "`a:code`",
        ),
        (sending::folder, "connections/balancing.json", "categories", json!(["x"]), "has no `categories`"),
        (starter, datahub, "auth", json!(null), "`auth` is missing"),
        (starter, datahub, "categories", json!(["../x"]), "is not a category"),
        (starter, datahub, "soap_version", json!("1.2"), "has no `soap_version`"),
        (
            starter,
            "receivers/datahub.json",
            "interfaces/requests/url",
            json!("https://other.example/x"),
            "would go to another host",
        ),
    ];
    for (make, file, path, value, words) in rows {
        let folder = make();
        folder.set(file, path, value);
        assert!(matches!(&findings(&folder)[..], [said] if said.contains(words)), "{words}: {:#?}", findings(&folder));
    }
    for (key, words) in [("source_ean", "no `source_ean`"), ("signing_cert_path", "no key to sign with")] {
        let folder = sending::folder();
        folder.replace("service.toml", key, &format!("# {key}"));
        assert!(matches!(&findings(&folder)[..], [said] if said.contains(words)), "{words}: {:#?}", findings(&folder));
    }
}
