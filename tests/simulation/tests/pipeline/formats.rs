//! What an earlier release stored must open whole. The files in `tests/fixtures/format-*` never change.

use gridpost_hub::Mailbox;
use gridpost_ledger::commands::Cancellation;
use gridpost_ledger::{
    AckJob, Breaker, FORMAT, FetchPage, HistoryPage, Lane, LaneEntry, Message, SearchEntry, StoredArrival,
};
use gridpost_operator::Operator;
use gridpost_operator::history::Revision;
use gridpost_pipeline::audit::AuditItem;
use gridpost_runtime::{ApplyLock, Pointer};
use gridpost_simulation::twin::run;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::migration::rows;
use super::post;

#[test]
fn the_dictionary_that_packed_items_depend_on_never_changes() {
    let addition = include_bytes!("../../../../shared/aws/src/dictionary-3.txt");
    assert_eq!(
        gridpost_domain::sha256_hex(addition),
        "7885d49347c9c6142cd3752f0843026517419244d0a198d169014f4e8c96eb20"
    );
    let dictionary = include_bytes!("../../../../shared/aws/src/dictionary.txt");
    assert_eq!(
        gridpost_domain::sha256_hex(dictionary),
        "a8821e25612001f99982c3feba1735c527666e7774c8c8dc0ed7d1bb5b94561e"
    );
}

#[test]
fn every_shape_of_format_1_is_written_back_with_all_its_fields() {
    assert_eq!(kinds_written_back(include_str!("../../../fixtures/format-1/shapes.jsonl")), 9);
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
    for (partition, mut body) in rows::<(String, Value)>(shapes) {
        let kind = partition.split_inclusive('#').next().unwrap().to_owned();
        let now = match kind.as_str() {
            // The ledger's own tests have the replays, which are brought up to date as they are read.
            "message#" if body["replay"].is_null() => rewritten::<Message>(&body),
            "history#" => rewritten::<HistoryPage>(&body),
            "acknowledgement#" => {
                // The migration adds this to those of format 1.
                body.as_object_mut().unwrap().entry("connection").or_insert("hub".into());
                rewritten::<AckJob>(&body)
            }
            "lane#" => rewritten::<Lane>(&body),
            "entries#" => rewritten::<LaneEntry>(&body),
            "fetch#" => rewritten::<FetchPage>(&body),
            "mailbox#" => rewritten::<Mailbox>(&body),
            // Format 1 had one for each receiver, under a key that nothing reads.
            "breaker#" if body.get("receiver").is_none() => rewritten::<Breaker>(&body),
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
fn a_command_writes_only_beside_functions_of_its_own_format() {
    run(1, async |world| {
        let id = post(world, "Plain", "p", "");
        world.run_minutes(1).await;
        let config = world.folder.borrow().config.clone();
        let before = world.state().items.clone();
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
