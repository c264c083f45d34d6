//! `gridpost test`.

use gridpost_support::command::gridpost;
use gridpost_support::documents::utf16;
use gridpost_support::folder::Folder;
use gridpost_support::suppliers;
use serde_json::json;

const ROUTES: &str = "routes/enrx_org_004.json";

fn failures(folder: &Folder) -> Vec<String> {
    let ran = gridpost(&["test", folder.root(), "--json"]);
    let lines = ran.lines();
    let files = lines.iter().flat_map(|line| line["differences"].as_array().unwrap().iter().map(move |it| (line, it)));
    let files = Vec::from_iter(files.map(|(line, it)| format!("{}/{}", line["case"], it["file"]).replace('"', "")));
    ran.expect(i32::from(!files.is_empty()));
    files
}

#[test]
fn the_example_and_both_starters_ship_cases_that_pass() {
    assert!(gridpost(&["test", Folder::example().root()]).expect(0).stdout.contains("3 cases passed"));
    for hub in ["mmc", "datahub"] {
        let folder = Folder::empty();
        gridpost(&["init", folder.root(), "--hub", hub]).expect(0);
        assert_eq!(failures(&folder), [""; 0]);
        assert!(folder.read("tests/sample/outcome.json").contains("\"to\": \"billing/"));
    }
}

#[test]
fn a_change_of_route_body_or_acknowledgement_fails_with_a_diff_until_it_is_updated() {
    let folder = Folder::example();
    folder.write("tests/branches/notes.txt", "mine");
    folder.set(ROUTES, "routes/3/when", json!("false()"));
    assert_eq!(failures(&folder), ["branches/outcome.json", "branches/to.archive.raw.xml"]);
    assert!(gridpost(&["test", folder.root()]).stdout.contains("\n-      \"to\": \"archive/raw\",\n"));
    gridpost(&["test", folder.root(), "--update"]).expect(0);
    assert!(
        !folder.path("tests/branches/to.archive.raw.xml").exists() && folder.read("tests/branches/notes.txt") == "mine"
    );

    folder.write("templates/notice.json.j2", "{}");
    folder.set(
        "config_sets/allocation.json",
        "message_types/MeterNotice/acknowledgement/codes",
        json!({ "accepted": "001" }),
    );
    assert_eq!(failures(&folder), ["branches/acknowledgement.xml", "branches/to.billing.notices.json"]);
    assert!(gridpost(&["test", folder.root()]).stdout.contains("\n-<code>000</code>\n+<code>001</code>\n"));
}

#[test]
fn a_case_passes_however_git_or_an_editor_saved_its_files() {
    let folder = Folder::empty();
    gridpost(&["init", folder.root()]).expect(0);
    for file in ["input.xml", "case.toml", "to.billing.readings.json"].map(|name| format!("tests/sample/{name}")) {
        folder.write(&file, format!("\u{feff}{}\r\n", folder.read(&file).replace('\n', "\r\n")));
    }
    folder.write("tests/sample/outcome.json", utf16(&folder.read("tests/sample/outcome.json").replace("\n ", "")));
    assert_eq!(failures(&folder), [""; 0]);
}

#[test]
fn a_split_case_has_a_body_for_each_part_and_notices_a_point_that_changes_hands() {
    let folder = suppliers::folder();
    assert!(gridpost(&["test", folder.root()]).expect(2).stderr.contains("no test cases"));
    folder.write("tests/bundle/input.xml", suppliers::bundle());
    assert!(gridpost(&["test", folder.root()]).expect(2).stdout.contains("there is no case.toml"));
    folder.write("tests/bundle/case.toml", "schedul = 'bundles'");
    assert!(gridpost(&["test", folder.root()]).expect(2).stdout.contains("did you mean `schedule`"));
    folder.write("tests/bundle/case.toml", "schedule = 'bundles'");
    assert_eq!(failures(&folder).len(), 5);
    gridpost(&["test", folder.root(), "--update"]).expect(0);
    ["sup_a", "sup_c"]
        .iter()
        .for_each(|it| folder.replace(&format!("datasources/{it}.csv"), "2026-03-01", "2026-03-02"));
    let changed = failures(&folder);
    assert!(changed.len() == 2 && changed.iter().all(|file| file.starts_with("bundle/part-")), "{changed:?}");
}
