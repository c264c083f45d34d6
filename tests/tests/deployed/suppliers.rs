//! A service provider's day, by the command, with datasources kept outside the folder.

use gridpost_simulation::between;
use gridpost_support::folder::Folder;
use gridpost_support::process::{Running, eventually};
use gridpost_support::proxy::{client, send};
use gridpost_support::suppliers::{CONFIG_SET, POINT_OF_A, POINT_OF_B, SUPPLIERS, SWITCHING_POINT, bundle};
use gridpost_tests::example::Example;
use gridpost_tests::suppliers::*;
use serde_json::{Value, json};

use super::{column, text};

const STRAY: &str = "871687120000099994";

/// All that a tenant can be shown of its part.
fn shown_to(Example { stack, .. }: &Example, part: &Value) -> String {
    let id = text(part, "message_id");
    let namespace = text(part, "namespace_id");
    let folder = Folder::empty();
    let audit = eventually("the part's audit", || {
        Some(stack.json(&["audit", "--namespace", namespace]))
            .filter(|items| column(items, "event").contains(&"delivered"))
    });
    assert!(audit.iter().filter(|item| item["message_id"] == id).all(|item| item["part_of"] == part["part_of"]));
    stack.run(&["evidence", id, "--out", folder.root()]).expect(0);
    let evidence = ["payload.xml", "record.json", "audit.jsonl"].map(|file| folder.read(file));
    assert_eq!(folder.path("").read_dir().unwrap().count(), 4);
    format!("{}{}{}", json!(audit), stack.show(id), evidence.concat())
}

pub(super) fn console_page(Example { stack, .. }: &Example, id: &str) -> String {
    let mut console =
        Running(stack.command(&["console", "--json"]).stdout(std::process::Stdio::piped()).spawn().unwrap());
    let started = serde_json::Deserializer::from_reader(console.0.stdout.take().unwrap()).into_iter::<Value>().next();
    let page = send(client().get(format!("{}messages/{id}", text(&started.unwrap().unwrap(), "url"))));
    String::from_utf8_lossy(&page.body).into_owned()
}

#[test]
fn a_bundle_is_split_after_a_switch_and_no_supplier_sees_anothers_point() {
    let example = &Example::for_test("suppliers");
    let hub = join(example);
    let Example { folder, stack, .. } = example;
    folder.set("connections/provider.json", "max_lists_per_minute", json!(1000));
    let file_of_b = Folder::empty();
    let file_of_b = file_of_b.write("b.csv", format!("EAN;Valid from\n{POINT_OF_B};15-1-2025\n"));
    SUPPLIERS.iter().for_each(|supplier| folder.remove(&format!("datasources/{supplier}.csv")));
    stack.apply(folder);
    let datasources = |arguments: &[&str]| stack.run(&[&["datasources"], arguments].concat());
    datasources(&["add", "--namespace", "sup_a", POINT_OF_A, SWITCHING_POINT]).expect(0);
    datasources(&["import", "--namespace", "sup_b", &file_of_b]).expect(0);
    let overlap =
        datasources(&["add", "--namespace", "sup_c", SWITCHING_POINT, "--valid-from", "2026-03-01"]).expect(2);
    assert!(overlap.stderr.contains("sup_a, behind the same mailbox, has"), "{}", overlap.stderr);
    for has_moved in [true, false] {
        let told = stack.json(&["datasources", "move", SWITCHING_POINT, "--to", "sup_c", "--from", "2026-03-01"]);
        assert_eq!(told[0]["moved"], has_moved);
    }
    let who = stack.json(&["datasources", "who", SWITCHING_POINT]);
    let switch = "2026-02-28T23:00:00Z";
    let keys = ["namespace_id", "valid_from", "valid_to"];
    assert_eq!(keys.map(|key| column(&who, key)), [["sup_a", "sup_c"], ["-", switch], [switch, "-"]]);
    assert_eq!(stack.json(&["datasources", "who", SWITCHING_POINT, "--at", "2026-03-01"]), who[1..]);

    hub.post("bundle", &bundle());
    stack.run(&["poll", "--schedule", "bundles"]).expect(0);
    verify(example, &hub);
    let original = stack.show("bundle");
    assert_eq!((text(&original, "state"), text(&original, "namespace_id")), ("split", "intake"));
    let own_points = [&[POINT_OF_A, SWITCHING_POINT][..], &[POINT_OF_B], &[SWITCHING_POINT]];
    let page = console_page(example, "bundle");
    for ((part, supplier), own) in original["parts"].as_array().unwrap().iter().zip(SUPPLIERS).zip(own_points) {
        let shown = shown_to(example, part);
        let seen = |all: [&'static str; 3]| Vec::from_iter(all.into_iter().filter(|it| shown.contains(it)));
        assert_eq!((seen([POINT_OF_A, POINT_OF_B, SWITCHING_POINT]), seen(SUPPLIERS)), (own.to_vec(), vec![supplier]));
        assert_eq!(shown.contains("datasource_moved"), supplier != "sup_b");
        assert!(page.contains(text(part, "message_id")) && part["part_of"] == original["message_id"]);
    }
    assert!(console_page(example, text(&original["parts"][0], "message_id")).contains("Part of"));
    let evidence = Folder::empty();
    stack.run(&["evidence", "bundle", "--out", evidence.root()]).expect(0);
    assert!(evidence.read("parts.json").contains(text(&original["parts"][2], "message_id")));

    // A replay by filter sends each reading once.
    let replayed = stack.json(&["replay", "--type", "MeteredData", "--dry-run"]);
    assert_eq!(column(&replayed, "replay_of"), column(original["parts"].as_array().unwrap(), "message_id"));
}

#[test]
fn unknown_series_fail_or_are_named_to_the_sender_and_the_others_are_delivered() {
    let example = &Example::for_test("strays");
    let hub = join(example);
    let Example { folder, stack, .. } = example;
    folder.set("connections/provider.json", "max_lists_per_minute", json!(1000));
    folder.allow_made_up_documents();
    // The parts have no signature, and need none.
    let signer = example.authority.issue_rsa("signer");
    folder.write_credential("signer", &signer);
    folder.set("connections/provider.json", "trusted_signer_paths", json!(["certs/signer.crt"]));
    hub.state().signer = Some(signer);
    let carry = |id: &str, points: [&str; 2], messages| {
        stack.apply(folder);
        hub.post(id, &bundle().replace(POINT_OF_B, points[0]).replace(SWITCHING_POINT, points[1]));
        stack.run(&["poll", "--schedule", "bundles"]).expect(0);
        stack.settle(messages);
        stack.show(id)["parts"].as_array().unwrap().clone()
    };
    let parts = carry("first", [STRAY, "other1"], 3);
    assert_eq!((column(&parts, "state"), hub.acknowledgements().len()), (vec!["delivered", "failed"], 1));
    for (supplier, point) in [("sup_b", STRAY), ("sup_c", "other1")] {
        folder.write(&format!("datasources/{supplier}.csv"), format!("datasource_id\n{point}\n"));
    }
    stack.run(&["cancel", text(&parts[1], "message_id"), "--reject"]).expect(1);
    assert!(stack.apply(folder).contains("Deciding again on 1 message that had failed"));
    eventually("the new owners' parts", || {
        (SUPPLIERS.map(|it| received_by(example, it).len()) == [1; 3]).then_some(())
    });

    folder.set(CONFIG_SET, "message_types/MeteredData/on_unknown_datasource", json!("reject"));
    assert_eq!(column(&carry("second", [STRAY, "other2"], 9), "state"), ["delivered", "delivered", "rejected"]);
    let answers = Vec::from_iter(hub.acknowledgements().iter().map(|request| request.text()));
    let rejected = between(&answers[1], "<Rejected_TimeSeries>", "</Rejected_TimeSeries><Reason><code>A03<").unwrap();
    let reason = "<Reason><code>A20</code><text>series series-3: other2 is not known</text></Reason>";
    assert_eq!((rejected, answers.len()), (&*format!("<mRID>series-3</mRID>{reason}"), 2));
}
