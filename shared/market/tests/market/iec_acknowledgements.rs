//! What an IEC 62325 acknowledgement says of its original, in versions 7.0 and 8.1. libxml2 validates each.

use gridpost_simulation::between;
use gridpost_support::folder::Folder;
use gridpost_support::process::{Ran, python};
use gridpost_support::project_root;
use gridpost_support::provider::{bundle_for, provider, route_with, set_type};
use gridpost_support::suppliers::{CONFIG_SET, POINT_OF_A, POINT_OF_B, SWITCHING_POINT, bundle};
use serde_json::json;

const UUID: &str = "5b0e7c52-3d1a-4c77-9a55-0f6f2f1c8e31";

/// In 7.0, and in 8.1. For what we write, they differ only in the length of an id.
fn answers(folder: &Folder, document: &str) -> [String; 2] {
    let schema =
        std::fs::read_to_string(project_root().join("examples/sending/config/schemas/Acknowledgement.xsd")).unwrap();
    [("7:0", "\"35\""), ("8:1", "\"60\"")].map(|(version, id_length)| {
        let root = format!(
            "{{urn:iec62325.351:tc57wg16:451-1:acknowledgementdocument:{version}}}Acknowledgement_MarketDocument"
        );
        set_type(folder, "acknowledgement/root", json!(root));
        let answer =
            route_with(folder, document, &["--schedule", "bundles", "--print", "acknowledgement"]).expect(0).stdout;
        let schema = folder.write("answer.xsd", schema.replace("7:0", version).replace("\"35\"", id_length));
        let list = folder.write("answers.json", json!([answer]).to_string());
        assert_eq!(
            Ran::of(python("checks", "libxml2_verdicts.py").arg(schema).arg(list)).expect(0).stdout,
            "valid\n",
            "{answer}"
        );
        answer
    })
}

fn codes(answer: &str) -> Vec<&str> {
    answer.split("<code>").skip(1).map(|rest| &rest[..3]).collect()
}

#[test]
fn it_names_the_document_and_its_revision_as_far_as_the_version_has_room() {
    let header = |revision: &str, kind: &str| {
        bundle().replacen(
            ">bundle</mRID>",
            &format!(">{UUID}</mRID><revisionNumber>{revision}</revisionNumber><type>{kind}</type>"),
            1,
        )
    };
    let said = |answer: &str| {
        ["mRID", "revisionNumber", "type", "createdDateTime"]
            .map(|name| between(answer, &format!("<received_MarketDocument.{name}>"), "<").unwrap_or("-").to_owned())
    };
    let [old, new] = answers(&provider(), &header("2", "A39"));
    assert_eq!(
        [said(&old), said(&new)],
        [["-", "2", "A39", "2026-03-04T06:00:00Z"], [UUID, "2", "A39", "2026-03-04T06:00:00Z"]]
    );
    let [_, unfit] = answers(&provider(), &header("1000", "E66"));
    assert_eq!(said(&unfit)[1..3], ["-", "-"]);
}

#[test]
fn an_own_code_for_unknown_points_follows_the_rejection() {
    let folder = provider();
    set_type(&folder, "on_unknown_datasource", json!("reject"));
    folder.set(CONFIG_SET, "message_types/MeteredData/acknowledgement/codes", json!({ "unknown_datasource": "A64" }));
    for answer in answers(&folder, &bundle_for(&["871687120000099994", "871687120000060008"])) {
        assert_eq!(codes(&answer), ["A02", "A64"]);
    }
}

#[test]
fn an_unknown_stretch_is_a_period_in_error() {
    let folder = provider();
    set_type(&folder, "on_unknown_datasource", json!("reject"));
    folder.write("datasources/sup_c.csv", "datasource_id\n871687120000100049\n");
    for answer in answers(&folder, &bundle_for(&[POINT_OF_A, POINT_OF_B, SWITCHING_POINT])) {
        let stretch = between(&answer, "<InError_Period><timeInterval>", "</timeInterval>");
        assert_eq!(stretch, Some("<start>2026-02-28T23:00Z</start><end>2026-03-01T23:00Z</end>"));
        assert_eq!(codes(&answer)[1..3], ["A21", "A03"]);
    }
}
