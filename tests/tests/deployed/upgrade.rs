//! A stack that release 1 left with work of every kind. `tests/fixtures/format-1/README.md` says which.

use gridpost_ledger::{Expect, FORMAT, Item, Key, Message, Write};
use gridpost_runtime::Pointer;
use gridpost_runtime::ports::Ledger;
use gridpost_simulation::between;
use gridpost_support::documents::{METER, fixture, measurements};
use gridpost_support::folder::Folder;
use gridpost_support::process::{Ran, eventually, python};
use gridpost_support::project_root;
use gridpost_support::server::RUNTIME;
use gridpost_tests::example::{ARCHIVE_BUCKET, Example};
use gridpost_tests::stack::LocalStack;
use serde_json::{Value, json};

use super::{column, text};

fn table_of(stack: &LocalStack) -> gridpost_aws::Table {
    gridpost_aws::Table::new(aws_sdk_dynamodb::Client::new(&stack.sdk), &stack.resources().table)
}

fn item_of(stack: &LocalStack, message: &Value) -> Item {
    let key = Message::key_of(text(message, "message_id").parse().unwrap());
    RUNTIME.block_on(table_of(stack).get(&[key])).unwrap().remove(0).unwrap()
}

/// `part` is `load` or `ring`.
pub(super) fn load(stack: &LocalStack, format: u32, part: &str) {
    let mut script = python("emulator", "snapshot.py");
    script
        .env_clear()
        .envs(&stack.environment)
        .arg(part)
        .arg(project_root().join(format!("tests/fixtures/format-{format}/stack.jsonl")));
    Ran::of(&mut script).expect(0);
}

#[test]
fn what_release_1_stored_opens_whole_and_runs_to_its_end() {
    let example = Example::for_test("upgrade");
    let Example { hub, billing, folder, stack, .. } = &example;
    load(stack, 1, "load");
    let then: Vec<Value> = fixture("format-1/stack-messages.jsonl").lines().map(|line| line.parse().unwrap()).collect();
    let mut listed = stack.json(&["messages"]);
    listed.iter_mut().for_each(|it| it.as_object_mut().unwrap().retain(|key, _| then[0].get(key).is_some()));
    assert_eq!(listed, then);
    assert!(stack.run(&["config", "history"]).expect(1).stderr.contains("run `gridpost apply`"));
    assert!(stack.run(&["apply", folder.root(), "--dry-run"]).stdout.contains("dry run"));
    let head = stack.show("head");
    let first = stack.show("first");
    assert_eq!(example.audit_events("enrx_org_004", &first).len(), first["history"].as_array().unwrap().len());
    assert_eq!(item_of(stack, &head).format, 1);

    // The migration does not wait for a folder that is refused.
    let broken = Folder::example();
    broken.write("service.toml", "not = [toml");
    stack.run(&["apply", broken.root()]).expect(2);
    let old_history = stack.json(&["config", "history"]);
    assert!(old_history.last().unwrap()["by"].is_string());

    // The hub still lists what was fetched long ago.
    for id in ["first", "head", "cancelled", "held", "unfetched", "fetched", "new"] {
        hub.post(id, &measurements(id, METER, 1));
    }
    stack.apply(folder);
    load(stack, 1, "ring");
    stack.run(&["poll"]).expect(0);
    stack.run(&["retry", "head", "unanswered"]).expect(0);
    stack.await_state("new", "delivered");
    eventually("the paused branch and the submitted one", || {
        (stack.objects(ARCHIVE_BUCKET, "").len() == 2).then_some(())
    });
    let now = stack.settle(then.len() + 4);
    let open = Vec::from_iter(
        now.into_iter().filter(|it| ["failed", "holding"].contains(&text(it, "state")) || it["ack"] == "failed"),
    );
    assert_eq!(column(&open, "hub_message_id"), ["8-no-receiver"]);

    // Its versions have no files, and its messages no entries in the search index.
    assert_eq!(stack.json(&["config", "history"]).split_last().unwrap().1, old_history);
    assert!(stack.run(&["config", "rollback", "1"]).expect(2).stderr.contains("kept no files"));
    assert!(column(&stack.json(&["messages", "--datasource", METER]), "hub_message_id").contains(&"first"));
    assert!(stack.run(&["messages", "--field", "series=first"]).stderr.contains("was not yet in `search`"));
    let gaps = || stack.run(&["missing", "--namespace", "enrx_org_004", "--day", "2026-03-29", "--json"]).lines();
    let counts_first = || gaps()[0]["message_ids"].as_array().unwrap().contains(&first["message_id"]);
    let about_meter = stack.json(&["messages", "--datasource", METER]);
    assert!(!counts_first());
    stack.user("operator", &["ReadOnlyPolicyArn", "OperatorPolicyArn"])(&["reindex"]).expect(0);
    let found = stack.run(&["messages", "--field", "series=first", "--json"]);
    assert!(counts_first() && found.stderr.is_empty() && found.lines()[0]["message_id"] == first["message_id"]);
    assert_eq!(stack.json(&["messages", "--datasource", METER]), about_meter);
    assert_eq!(stack.json(&["reindex"])[0]["messages"], 0);

    // Release 1 gave out the sequence numbers up to 5, and 4 was cancelled.
    let readings = billing.calls().into_iter().filter(|call| call.path == "/billing/readings");
    let readings =
        readings.map(|it| json!([between(&it.text(), "\"series\":\"", "\""), it.header("gridpost-sequence")]));
    let expected = json!([["head", "3"], ["held", "5"], ["unfetched", "6"], ["fetched", "7"], ["new", "8"]]);
    assert_eq!(readings.collect::<Value>(), expected);
    let answered = hub.acknowledgements().into_iter().map(|it| it.text());
    let mut answered =
        Vec::from_iter(answered.map(|it| between(&it, "<Received_MarketDocument><mRID>", "<").unwrap().to_owned()));
    answered.sort();
    assert_eq!(answered, ["fetched", "new", "unanswered", "unfetched"]);
    assert_eq!(item_of(stack, &head).format, FORMAT);
    assert_eq!(stack.outputs()["LedgerFormat"], FORMAT.to_string());

    // An upgrade seldom comes with a change to the folder, and must shut older versions out all the same.
    let pointer = || RUNTIME.block_on(table_of(stack).get(&[Pointer::only_key()])).unwrap().remove(0).unwrap();
    let earlier = Item { format: 1, ..pointer() };
    RUNTIME.block_on(table_of(stack).commit(vec![Write::Put(earlier.clone(), Expect::Anything)])).unwrap();
    let revision = Key { partition: "config-history".into(), sort: format!("{:010}", old_history.len() + 1) };
    RUNTIME.block_on(table_of(stack).commit(vec![Write::Delete(revision, Expect::Anything)])).unwrap();
    assert!(stack.apply(folder).contains("No changes"));
    stack.run(&["config", "export", folder.path("exported").to_str().unwrap()]).expect(0);
    assert_eq!(folder.read("exported/service.toml"), folder.read("service.toml"));
    assert_eq!((pointer().format, pointer().body), (FORMAT, earlier.body));

    // As a later release would leave it.
    let later = Item { format: FORMAT + 1, ..item_of(stack, &open[0]) };
    RUNTIME.block_on(table_of(stack).commit(vec![Write::Put(later.clone(), Expect::Anything)])).unwrap();
    assert!(stack.run(&["cancel", "8-no-receiver"]).expect(1).stderr.contains("from a newer gridpost"));
    assert_eq!(item_of(stack, &open[0]), later);
}
