//! What an earlier release stored must open whole. The files in `tests/fixtures/format-*` never change.

use gridpost_domain::{Interval, State};
use gridpost_pipeline::audit::{AuditItem, Day};
use gridpost_pipeline::ledger::{
    AckJob, ApplyLock, Breaker, FORMAT, FetchPage, HistoryPage, Lane, LaneEntry, Message, SearchEntry, StoredArrival,
};
use gridpost_pipeline::operator::history::Revision;
use gridpost_pipeline::operator::{Cancellation, Operator, Ownership};
use gridpost_pipeline::poll::Mailbox;
use gridpost_pipeline::ports::{Blob, Expect, IndexEntry, Item, Key, Queue, Write};
use gridpost_pipeline::record::Record;
use gridpost_pipeline::settings::Pointer;
use gridpost_simulation::twin::{Operation, World, run};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{HOUR, arrivals, post, standing};

fn rows<T: DeserializeOwned>(lines: &str) -> Vec<T> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

async fn restore(world: &World) {
    type Row = (String, String, String, Option<(String, String, String)>);
    for (partition, sort, body, index) in rows::<Row>(include_str!("../../../fixtures/format-1/ledger.jsonl")) {
        let index = index.map(|(partition, sort, summary)| IndexEntry { key: Key { partition, sort }, summary });
        let item =
            Item { key: Key { partition, sort }, revision: "1".into(), format: 1, body, index, expires_at: None };
        world.services.store.ledger.commit(vec![Write::Put(item, Expect::Anything)]).await.unwrap();
    }
    for (key, text) in rows::<(String, String)>(include_str!("../../../fixtures/format-1/objects.jsonl")) {
        let bucket = if key.starts_with("audit/") { &world.services.audit } else { &world.services.data };
        bucket.create(&key, Blob::new(text, "text/xml")).await.unwrap();
    }
}

#[test]
fn the_dictionary_that_packed_items_depend_on_never_changes() {
    let dictionary = include_bytes!("../../../../shared/aws/src/dictionary.txt");
    assert_eq!(
        gridpost_domain::sha256_hex(dictionary),
        "a8821e25612001f99982c3feba1735c527666e7774c8c8dc0ed7d1bb5b94561e"
    );
}

#[test]
fn a_ledger_in_format_1_runs_to_its_end() {
    run(1, async |world| {
        // A failed head, its successor, one that branched for a receiver that is busy, and one still to be fetched.
        let ids = [("Ordered", "x"), ("Ordered", "x"), ("Plain", "xz"), ("Ordered", "x")]
            .map(|(root, to)| post(world, root, "p", to));
        restore(world).await;
        let (audit, data) = (world.services.audit.as_ref(), world.state().data.clone());
        let day = Day::all_of(audit, &"a".parse().unwrap()).await.unwrap().remove(0);
        let lines: usize =
            world.state().audit.values().map(|blob| blob.bytes.split(|byte| *byte == b'\n').count() - 1).sum();
        assert_eq!(day.read(audit, None, &|_| true).await.unwrap().len(), lines);
        let records = data.iter().filter(|(key, _)| key.starts_with("records/"));
        assert_eq!(records.filter(|(_, blob)| serde_json::from_slice::<Record>(&blob.bytes).is_ok()).count(), 3);

        world.jump(HOUR).await;
        for (queue, body) in rows::<(Queue, String)>(include_str!("../../../fixtures/format-1/rings.jsonl")) {
            world.ring(queue, &body);
        }
        world.as_operator("ann", async |it| it.retry(ids[0], None).await).await;
        world.run_minutes(3).await;
        let in_order: Vec<_> = arrivals(world).into_iter().filter(|id| ids.contains(id)).collect();
        assert_eq!(
            (in_order, arrivals(world).len(), standing(world, ids[2]).0),
            (vec![ids[0], ids[1], ids[3]], 4, State::Branched)
        );
        assert!(world.state().messages.values().all(|it: &Message| it.state.is_final() && !it.owes_ack));
        assert!(!world.state().data.keys().any(|key| key.starts_with("set-aside/")));
    });
}

#[test]
fn the_datasources_of_format_1_count_for_all_time_before_and_after_they_are_indexed() {
    run(1, async |world| {
        world.state().items.retain(|key, _| !key.partition.starts_with("owners#"));
        restore(world).await;
        // With no files, `apply` has no reason of its own to write them.
        world.folder.borrow_mut().datasources.clear();
        let (store, config) = (&world.services.store, &world.folder.borrow().config.clone());
        for reads in [3, 1] {
            world.state().operations.clear();
            let owners = Ownership { store, config }.who("b1").await.unwrap();
            assert_eq!(owners, [(Interval::ALWAYS, "b".parse().unwrap())]);
            assert_eq!(world.state().operations.iter().filter(|it| **it == Operation::ReadDatasources).count(), reads);
            world.publish().await;
        }
    });
}

#[test]
fn every_shape_of_format_1_is_written_back_with_all_its_fields() {
    assert_eq!(kinds_written_back(include_str!("../../../fixtures/format-1/shapes.jsonl")), 10);
}

#[test]
fn every_shape_of_format_2_is_written_back_with_all_its_fields() {
    assert_eq!(kinds_written_back(include_str!("../../../fixtures/format-2/shapes.jsonl")), 13);
}

fn kinds_written_back(shapes: &str) -> usize {
    fn rewritten<T: Serialize + DeserializeOwned>(body: &Value) -> Value {
        serde_json::to_value(T::deserialize(body).unwrap()).unwrap()
    }
    let mut kinds = std::collections::BTreeSet::new();
    for (partition, body) in rows::<(String, Value)>(shapes) {
        let kind = partition.split_inclusive('#').next().unwrap().to_owned();
        let now = match kind.as_str() {
            "message#" => rewritten::<Message>(&body),
            "history#" => rewritten::<HistoryPage>(&body),
            "acknowledgement#" => rewritten::<AckJob>(&body),
            "lane#" => rewritten::<Lane>(&body),
            "entries#" => rewritten::<LaneEntry>(&body),
            "fetch#" => rewritten::<FetchPage>(&body),
            "mailbox#" => rewritten::<Mailbox>(&body),
            "breaker#" if body.get("receiver").is_none() => rewritten::<Breaker>(&body),
            "breaker#" => rewritten::<Breaker>(&body).to_string().replace("\"peer\"", "\"receiver\"").parse().unwrap(),
            "apply-lock" => rewritten::<ApplyLock>(&body),
            "config" => rewritten::<Pointer>(&body),
            "config-history" => rewritten::<Revision>(&body),
            "search#" => rewritten::<SearchEntry>(&body),
            "arrivals#" => rewritten::<StoredArrival>(&body),
            // Their types are private, and the whole ledgers cover them.
            _ => continue,
        };
        assert_eq!(now, body, "{partition}");
        kinds.insert(kind);
    }
    kinds.len()
}

/// Each release reads an item before it rewrites it, and the pointer before all else, and refuses a later format.
#[test]
fn nothing_is_written_in_a_format_that_an_earlier_release_would_rewrite() {
    run(1, async |world| {
        post(world, "Ordered", "p", "xz");
        world.run_minutes(1).await;
        let items = world.state().items.clone();
        assert!(items.contains_key(&Pointer::only_key()) && items.values().all(|item| item.format > 2));
    });
}

#[test]
fn an_audit_item_of_format_2_keeps_the_message_of_its_apply() {
    let answers = rows::<Value>(include_str!("../../../fixtures/format-2/answers.jsonl"));
    let audit = answers.iter().find(|answer| answer["command"][0] == "audit").unwrap();
    let first = rows::<AuditItem>(audit["stdout"].as_str().unwrap()).remove(0);
    assert_eq!(serde_json::json!(first)["message"], "First");
}

#[test]
fn a_replay_of_format_2_is_not_taken_for_a_forced_one() {
    let messages = rows::<(String, Value)>(include_str!("../../../fixtures/format-2/shapes.jsonl"));
    let messages = messages.into_iter().filter_map(|(_, body)| serde_json::from_value::<Message>(body).ok());
    let replays = Vec::from_iter(messages.filter(|it| it.replay.is_some() && it.is_forced));
    assert!(!replays.is_empty());
    assert!(replays.iter().all(|it| it.choice().is_none() && it.replayed_from() == Some(it.namespace())));
}

#[test]
fn a_command_writes_only_beside_functions_of_its_own_format() {
    run(1, async |world| {
        let id = post(world, "Plain", "p", "");
        world.run_minutes(1).await;
        let (config, before) = (world.folder.borrow().config.clone(), world.state().items.clone());
        for (format, remedy) in [(FORMAT - 1, "deploy this version"), (FORMAT + 1, "upgrade this command")] {
            let store = &world.services.store.beside_functions_of(format);
            assert!(store.get::<Message>(Message::key_of(id)).await.unwrap().is_some());
            let cancelled = Operator { store, config: &config, name: "ann" }.cancel(id, &Cancellation::default()).await;
            for error in [cancelled.unwrap_err(), ApplyLock::take(store, 1, "ann").await.unwrap_err()] {
                assert!(gridpost_domain::cause_chain(&error).contains(remedy), "{error}");
            }
        }
        assert!(world.state().items == before);
    });
}
