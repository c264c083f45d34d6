//! `docs/retention.md`: a planted value is looked for in every version of every object, and in every item.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use gridpost_ledger::Key;
use gridpost_runtime::ports::Ledger;
use gridpost_support::folder::Folder;
use gridpost_support::hub::{Call, SampleHub};
use gridpost_support::process::{Ran, eventually};
use gridpost_support::server::RUNTIME;
use gridpost_support::suppliers::{CONFIG_SET, POINT_OF_A, POINT_OF_B, SWITCHING_POINT, bundle};
use gridpost_tests::example::Example;
use gridpost_tests::stack::LocalStack;
use gridpost_tests::suppliers::{enter_a_late_switch, join, verify};
use serde_json::{Value, json};

use super::roles::unused_grants;
use super::{column, text};

const PLANTED: &str = "7654321";

/// `sup_a`'s first point has the value in a bundle that is delivered, and in one that is rejected for it.
fn plant(name: &str) -> (Example, SampleHub) {
    let example = Example::for_test(name);
    let hub = join(&example);
    let Example { folder, stack, .. } = &example;
    folder.set("connections/provider.json", "max_lists_per_minute", 1000.into());
    folder.set(CONFIG_SET, "message_types/MeteredData/fields/first", json!("(//*[local-name()='quantity'])[1]"));
    folder.set(CONFIG_SET, "message_types/MeteredData/search", json!(["first"]));
    stack.apply(folder);
    let bundle = bundle();
    let (before, rest) = bundle.split_once("<quantity>").unwrap();
    let with_value = |value: &str| format!("{before}<quantity>{value}<{}", rest.split_once('<').unwrap().1);
    hub.post("bundle", &with_value(PLANTED));
    stack.run(&["poll", "--schedule", "bundles"]).expect(0);
    verify(&example, &hub);
    hub.post("faulty", &with_value(&format!("{PLANTED},5")).replacen("<mRID>", "<mRID>f", 1));
    stack.run(&["poll", "--schedule", "bundles"]).expect(0);
    for message in stack.settle(5) {
        eventually("its audit", || {
            (!example.audit_events(text(&message, "namespace_id"), &message).is_empty()).then_some(())
        });
    }
    for id in ["bundle", "faulty"] {
        eventually("the audit", || evidence(stack, id).1.read("audit.jsonl").contains("acknowledged").then_some(()));
    }
    let places = BTreeSet::from_iter(
        places_with(stack, PLANTED).into_iter().map(|key| key.split(['/', '#']).next().unwrap().to_owned()),
    );
    assert_eq!(Vec::from_iter(places), ["acknowledgements", "message", "payloads", "records", "search"]);
    (example, hub)
}

/// The keys of the objects and the items, unpacked.
pub(super) fn places_with(stack: &LocalStack, value: &str) -> Vec<String> {
    let resources = stack.resources();
    let mut contents: Vec<(String, String)> = Vec::new();
    for bucket in [&resources.data_bucket, &resources.audit_bucket] {
        contents.extend(serde_json::from_value::<Vec<(String, String)>>(stack.aws(&["versions", bucket])).unwrap());
    }
    let keys: Vec<Key> = serde_json::from_value(stack.aws(&["keys", &resources.table])).unwrap();
    let table = gridpost_aws::Table::new(aws_sdk_dynamodb::Client::new(&stack.sdk), &resources.table);
    let items = RUNTIME.block_on(table.get(&keys)).unwrap().into_iter().flatten();
    contents.extend(items.map(|item| (item.key.partition.clone(), format!("{item:?}"))));
    contents.into_iter().filter(|(_, content)| content.contains(value)).map(|(key, _)| key).collect()
}

fn evidence(stack: &LocalStack, id: &str) -> (Value, Folder) {
    let proof = Folder::empty();
    (stack.run(&["evidence", id, "--out", proof.root(), "--json"]).lines().remove(0), proof)
}

/// The quantities of each namespace and point.
fn readings(stack: &LocalStack) -> BTreeMap<(&'static str, String), Vec<Value>> {
    let mut all = BTreeMap::<_, Vec<Value>>::new();
    for namespace in ["sup_a", "sup_b", "sup_c"] {
        for reading in stack.json(&["readings", "--namespace", namespace, "--from", "2026-01-01", "--to", "2026-04-01"])
        {
            all.entry((namespace, text(&reading, "datasource").to_owned()))
                .or_default()
                .push(reading["quantity"].clone());
        }
    }
    all
}

#[test]
fn an_erased_value_is_nowhere_and_its_neighbours_keep_their_readings_and_their_evidence() {
    let (Example { billing, stack, .. }, hub) = &plant("erase");
    let operator = stack.user("operator", &["ReadOnlyPolicyArn", "OperatorPolicyArn"]);
    let eraser = stack.user("eraser", &["ReadOnlyPolicyArn", "OperatorPolicyArn", "EraserPolicyArn"]);
    let count = ["erase", "--namespace", "sup_a", "--datasource", POINT_OF_A, "--reason", "ticket 17"];
    let erase = [&count[..], &["--yes"]].concat();
    let mut expected = readings(stack);
    let first_hash = evidence(stack, "bundle").0["sha256"]["payload.xml"].clone();
    let planted = places_with(stack, PLANTED);

    assert!(operator(&count).expect(0).stdout.contains("would erase from 2 documents"));
    assert_eq!(places_with(stack, PLANTED), planted);
    assert!(operator(&erase).expect(1).stderr.contains("eraser policy"));
    assert!(eraser(&erase).expect(0).stdout.contains("Erased from 2 documents"));
    assert_eq!(places_with(stack, PLANTED), [""; 0]);
    assert!(eraser(&erase).expect(0).stdout.contains("nothing to erase"));
    expected.remove(&("sup_a", POINT_OF_A.to_owned())).unwrap();
    assert_eq!(readings(stack), expected);

    let bundle = stack.show("bundle");
    let parts = column(bundle["parts"].as_array().unwrap(), "message_id");
    let (said, proof) = evidence(stack, "bundle");
    let explanation = said["erased"][0].as_str().unwrap();
    assert_eq!(said["faults"], json!([]));
    for word in [
        first_hash.as_str().unwrap(),
        text(&said["sha256"], "payload.xml"),
        POINT_OF_A,
        "another namespace",
        ":user/eraser",
    ] {
        assert!(explanation.contains(word), "{word}: {explanation}");
    }
    assert_eq!([POINT_OF_A, POINT_OF_B].map(|point| proof.read("payload.xml").contains(point)), [false, true]);
    let (said, proof) = evidence(stack, parts[0]);
    assert_eq!((&said["faults"], said["erased"].as_array().unwrap().len()), (&json!([]), 2));
    assert!(
        proof.read("record.json").contains(SWITCHING_POINT)
            && said["erased"][0].as_str().unwrap().ends_with("ticket 17")
    );
    for id in [parts[1], "faulty"] {
        assert_eq!(evidence(stack, id).0["faults"], json!([]));
    }

    // The hub still lists both.
    stack.run(&["poll", "--schedule", "bundles"]).expect(0);
    let replay = stack.json(&["replay", parts[0]]).remove(0);
    stack.await_state(text(&replay, "message_id"), "delivered");
    let last = billing.accepted().pop().unwrap().text();
    assert!(last.contains(SWITCHING_POINT) && !last.contains(POINT_OF_A), "{last}");
    assert_eq!((hub.requests(|call| matches!(call, Call::Get(_))).len(), places_with(stack, PLANTED).len()), (2, 0));

    let resources = stack.resources();
    let keys = stack.keys_of_new_user("deleter", &["ReadOnlyPolicyArn", "OperatorPolicyArn", "EraserPolicyArn"]);
    let may_delete = |bucket: &str, prefix: &str| {
        stack.aws(&["may_delete", bucket, prefix, &keys["AWS_ACCESS_KEY_ID"], &keys["AWS_SECRET_ACCESS_KEY"]])
    };
    assert_eq!(may_delete(&resources.audit_bucket, "audit/"), false);
    assert_eq!(may_delete(&resources.data_bucket, "config/"), false);
    assert_eq!(may_delete(&resources.data_bucket, "records/"), true);
}

#[test]
fn keep_for_erases_by_itself_once_apply_is_told_that_it_may() {
    let (Example { folder, stack, .. }, _hub) = &plant("keep-for");
    let expire = || stack.invoke("expire", &include_str!("../../../events/expire.json").parse().unwrap()).unwrap();
    let mut expected = readings(stack);
    assert_eq!(expire()["documents"], 0);

    folder.replace("service.toml", "[namespaces.sup_a]", "[namespaces.sup_a]\nkeep_for = \"100y\"");
    assert!(stack.run(&["apply", folder.root()]).expect(2).stderr.contains("--allow-shorter-keep-for"));
    stack.run(&["apply", folder.root(), "--allow-shorter-keep-for"]).expect(0);
    assert_eq!(expire()["documents"], 0);
    folder.replace("service.toml", "100y", "30d");
    stack.run(&["apply", folder.root()]).expect(2);
    stack.run(&["apply", folder.root(), "--allow-shorter-keep-for"]).expect(0);
    assert_eq!([&expire()["documents"], &expire()["documents"]], [2, 0]);

    assert_eq!(places_with(stack, PLANTED), [""; 0]);
    expected.retain(|(namespace, _), _| *namespace != "sup_a");
    assert_eq!(readings(stack), expected);
    let part = stack.show("bundle")["parts"][0].clone();
    assert!(stack.run(&["show", text(&part, "message_id"), "--payload"]).expect(1).stderr.contains("it is erased"));
    let said = evidence(stack, text(&part, "message_id")).0;
    assert!(said["faults"] == json!([]) && said["erased"][1].as_str().unwrap().contains("keep_for is 30d"), "{said}");
    assert_eq!(unused_grants(&stack.calls(), |role| role == "ExpireRole"), [""; 0]);

    folder.replace("service.toml", "30d", "for ever");
    stack.apply(folder);
    assert!(stack.run(&["config", "rollback", "3"]).expect(2).stderr.contains("--allow-shorter-keep-for"));
}

#[test]
fn an_export_has_all_of_a_namespace_and_nothing_of_another() {
    let (example, _hub) = &plant("export");
    let Example { folder, stack, .. } = example;
    let reader = stack.user("reader", &["ReadOnlyPolicyArn"]);
    let export = |namespace: &str| {
        let out = Folder::empty();
        reader(&["export", "--namespace", namespace, "--out", out.root()]).expect(0);
        Ran::of(Command::new("sha256sum").args(["-c", "SHA256SUMS"]).current_dir(out.root())).expect(0);
        out
    };
    let files_with = |out: &Folder, value: &str| {
        let sums = out.read("SHA256SUMS");
        let names = sums.lines().map(|line| line.split_once("  ").unwrap().1);
        BTreeSet::from_iter(
            names.filter(|name| out.read(name).contains(value)).map(|name| name.split('/').next().unwrap().to_owned()),
        )
    };
    let of_a = export("sup_a");
    assert_eq!(Vec::from_iter(files_with(&of_a, PLANTED)), ["payloads", "readings.jsonl", "records"]);
    assert!(files_with(&of_a, POINT_OF_B).is_empty() && of_a.read("datasources.jsonl").contains(POINT_OF_A));
    assert!(!files_with(&of_a, "\"delivered\"").is_empty());
    assert!(reader(&["export", "--namespace", "sup_a", "--out", of_a.root()]).expect(2).stderr.contains("not empty"));

    // What a late switch has taken from `sup_b` is no longer its own.
    let part = stack.show("bundle")["parts"][1].clone();
    let quantities = |out: Folder| {
        out.read(&format!("payloads/parts/{}.xml", text(&part, "message_id"))).matches("<quantity>").count()
    };
    assert_eq!(quantities(export("sup_b")), 5);
    enter_a_late_switch(example);
    stack.run(&["apply", folder.root(), "--rewrite-owners"]).expect(0);
    assert_eq!(quantities(export("sup_b")), 3);
}
