//! A stack that 0.2.0 left. `tests/fixtures/format-2/README.md` says what it holds.

use gridpost_support::documents::{METER, fixture, measurements};
use gridpost_support::folder::Folder;
use gridpost_support::hub::verdict;
use gridpost_support::process::eventually;
use gridpost_support::suppliers::{POINT_OF_A, POINT_OF_B, bundle};
use gridpost_tests::example::{ARCHIVE_BUCKET, Example};
use gridpost_tests::stack::LocalStack;
use gridpost_tests::{sending, suppliers};
use serde_json::{Value, json};

use super::erasure::places_with;
use super::upgrade::load;
use super::{column, text};

/// A line that is no JSON is a text.
fn lines_of(printed: &str) -> Value {
    let read = |line: &str| {
        let mut value = line.parse().unwrap_or_else(|_| json!(line));
        // Loading the table makes `audit` write each `applied` item again, as it is written today.
        if value["event"] == "applied" {
            value.as_object_mut().unwrap().shift_remove("message");
        }
        value
    };
    printed.lines().map(read).collect()
}

/// A release may add keys.
fn drop_new_keys(now: &mut Value, then: &Value) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            now.retain(|key, _| then.contains_key(key));
            now.iter_mut().for_each(|(key, value)| drop_new_keys(value, &then[key]));
        }
        (Value::Array(now), Value::Array(then)) => {
            now.iter_mut().zip(then).for_each(|(now, then)| drop_new_keys(now, then))
        }
        _ => {}
    }
}

fn assert_answers_as_then(stack: &LocalStack) {
    for line in fixture("format-2/answers.jsonl").lines() {
        let then: Value = line.parse().unwrap();
        let command = Vec::from_iter(then["command"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
        let now = stack.run(&command);
        assert_eq!(json!(now.code), then["status"], "{command:?}");
        let mut now = lines_of(&now.stdout);
        // The words of a change are for people, and have the right plural now.
        let then = lines_of(&text(&then, "stdout").replace("1 datasource(s) of", "1 datasource of"));
        drop_new_keys(&mut now, &then);
        assert_eq!(now, then, "{command:?}");
    }
}

#[test]
fn what_0_2_0_stored_opens_whole_and_runs_to_its_end() {
    let example = &Example::for_test("upgrade-2");
    let Example { folder, stack, hub, .. } = example;
    load(stack, 2, "load");
    assert_answers_as_then(stack);
    let evidence = Folder::empty();
    stack.run(&["evidence", "version-2", "--out", evidence.root()]).expect(0);

    // On its stored configuration, in which `direct` reads only the first series' point.
    let own = "871687120000100056";
    let mixed = stack.submit_as("direct", &bundle().replace(POINT_OF_A, own), &[]);
    assert_eq!(stack.await_state(&mixed, "failed")["code"], "foreign_datasource");
    stack.run(&["cancel", &mixed]).expect(0);
    assert!(stack.run(&["config", "rollback", "3", "--rewrite-owners"]).expect(2).stdout.contains("holds dates"));

    let _provider = suppliers::join(example);
    let (balancing, _) = sending::join(example);
    folder.write("config_sets/allocation.json", Folder::example().read("config_sets/allocation.json"));
    folder.remove("datasources/sup_b.csv");
    folder.write("datasources/sup_a.csv", folder.read("datasources/sup_a.csv") + "871687120000099994\n");
    for letter in ["a", "c"] {
        let interface = json!({ "channel": "s3", "bucket": ARCHIVE_BUCKET, "prefix": format!("{letter}/") });
        folder.set(&format!("receivers/billing_{letter}.json"), "interfaces/readings", interface);
    }
    stack.apply(folder);
    stack.run(&["retry", "--state", "failed"]).expect(0);
    hub.post("late-copy", &measurements("versions", METER, 4).replace("2026-03-30T06", "2026-03-31T06"));
    stack.run(&["poll", "--schedule", "measurements"]).expect(0);
    assert_eq!(stack.await_state("late-copy", "stored")["duplicate_of"], stack.show("version-2")["message_id"]);
    balancing.post_as("verdict", &verdict("fcr-2026-03-01", "8712345000028", None), "ACK_ACTIVATED_FCR");
    assert_eq!(sending::follow(stack, "account")["answer"], "accepted");

    let all = stack.settle(19);
    assert!(!column(&all, "state").iter().any(|state| ["failed", "holding"].contains(state)), "{all:#?}");
    assert_eq!(["a/", "c/"].map(|prefix| stack.objects(ARCHIVE_BUCKET, prefix).len()), [1, 2]);

    // What 0.2.0 routed can be asked for and reassigned, once it is entered.
    assert!(stack.run(&["status"]).expect(0).stdout.contains("gridpost reindex"));
    let erase = |namespace, flags: &[&str]| {
        stack.run(&[&["erase", "--namespace", namespace, "--reason", "asked", "--yes"], flags].concat())
    };
    assert!(erase("sup_a", &[]).expect(2).stderr.contains("gridpost reindex"));
    stack.run(&["reindex"]).expect(0);
    assert!(!stack.run(&["status"]).expect(0).stdout.contains("gridpost reindex"));
    let readings = |namespace, point| {
        stack.json(&[
            "readings",
            "--namespace",
            namespace,
            "--datasource",
            point,
            "--from",
            "2026-01-01",
            "--to",
            "2027-01-01",
        ])
    };
    let versions = readings("enrx_org_004", METER);
    assert!(column(&versions, "message_id").contains(&text(&stack.show("version-2"), "message_id")), "{versions:#?}");
    assert!(!column(&versions, "message_id").contains(&text(&stack.show("version-1"), "message_id")), "{versions:#?}");
    let before = readings("sup_a", POINT_OF_A);
    folder.replace("datasources/sup_a.csv", &format!("{POINT_OF_A},,"), &format!("{POINT_OF_A},,2026-03-02"));
    folder
        .write("datasources/sup_c.csv", folder.read("datasources/sup_c.csv") + &format!("{POINT_OF_A},2026-03-02,\n"));
    stack.apply(folder);
    assert_eq!(column(&stack.json(&["reassign", "--datasource", POINT_OF_A]), "namespace_id"), ["sup_a", "sup_c"]);
    eventually("the new owner's readings", || {
        stack.objects(ARCHIVE_BUCKET, "c/").into_values().find(|it| it.contains(POINT_OF_A))
    });
    let after = [readings("sup_a", POINT_OF_A), readings("sup_c", POINT_OF_A)];
    assert_eq!((column(&after.concat(), "quantity"), after[1].len()), (column(&before, "quantity"), 2));

    // And erased, also where it was a copy, rejected or replayed.
    stack.settle(19);
    let objects_with = |point| {
        let is_object =
            |key: &String| key.starts_with("payloads/") && key.ends_with(".xml") || key.starts_with("records/");
        Vec::from_iter(places_with(stack, point).into_iter().filter(is_object))
    };
    assert!(objects_with(METER).len() > 6);
    erase("enrx_org_004", &["--datasource", METER]).expect(0);
    assert_eq!(objects_with(METER), [""; 0]);
    let evidence = stack.json(&["evidence", "version-2", "--out", Folder::empty().root()]).remove(0);
    // Its acknowledgement lies in one batch with a negative one.
    assert_eq!(evidence["erased"].as_array().unwrap().len(), 3, "{evidence}");
    assert!(objects_with(POINT_OF_B).len() > 2);
    let of_a = readings("sup_a", POINT_OF_A);
    erase("sup_b", &[]).expect(0);
    assert_eq!((objects_with(POINT_OF_B), readings("sup_a", POINT_OF_A)), (vec![], of_a));
}
