//! What format 1 stored is migrated once, and work that needs that waits for it.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use gridpost_decide::record::Record;
use gridpost_domain::{AckState, Interval, MessageId, State, cause_chain};
use gridpost_ledger::{AckJob, Expect, IndexEntry, Item, Key, Message, Queue, StorageError, Write};
use gridpost_operator::Ownership;
use gridpost_operator::history::Revision;
use gridpost_operator::migration::{is_due, migrate};
use gridpost_pipeline::audit::Day;
use gridpost_runtime::ports::{Blob, Ledger, Query};
use gridpost_runtime::{ApplyLock, Locking, Pointer, Store};
use gridpost_simulation::twin::{Reaction, World, run};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{HOUR, arrivals, post, standing};

pub fn rows<T: DeserializeOwned>(lines: &str) -> Vec<T> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A failed head, its successor, one that branched for a receiver that is busy, and one still to be fetched.
fn post_what_was_listed(world: &World) -> [MessageId; 4] {
    [("Ordered", "x"), ("Ordered", "x"), ("Plain", "xz"), ("Ordered", "x")].map(|(root, to)| post(world, root, "p", to))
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
fn a_ledger_in_format_1_runs_to_its_end() {
    run(1, async |world| {
        let ids = post_what_was_listed(world);
        restore(world).await;
        let audit = world.services.audit.as_ref();
        let data = world.state().data.clone();
        let day = Day::all_of(audit, &"a".parse().unwrap()).await.unwrap().remove(0);
        let lines: usize =
            world.state().audit.values().map(|blob| blob.bytes.split(|byte| *byte == b'\n').count() - 1).sum();
        assert_eq!(day.read(audit, None, &|_| true).await.unwrap().len(), lines);
        let records = data.iter().filter(|(key, _)| key.starts_with("records/"));
        assert_eq!(records.filter(|(_, blob)| serde_json::from_slice::<Record>(&blob.bytes).is_ok()).count(), 3);

        run_migration(world).await;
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
        assert!(world.state().messages.values().all(|it: &Message| it.state().is_final() && !it.owes_ack()));
        assert!(!world.state().data.keys().any(|key| key.starts_with("set-aside/")));
    });
}

async fn run_migration(world: &World) {
    let store = &world.services.store;
    assert_eq!(ApplyLock::take(store, 1, "ann").await.unwrap(), Locking::Ours);
    migrate(&world.services, 1).await.unwrap();
    ApplyLock::release(store, 1).await.unwrap();
}

/// Nothing of the world's own first `apply` is left.
async fn restore_alone(world: &World) {
    world.state().items.clear();
    restore(world).await;
}

#[test]
fn messages_of_format_1_wait_for_the_migration_at_no_cost() {
    run(1, async |world| {
        post_what_was_listed(world);
        restore_alone(world).await;
        let id = post(world, "Plain", "new", "x");
        world.run_minutes(30).await;
        let waiting = world.message(id);
        assert_eq!((waiting.state(), waiting.phase().tally().attempts, arrivals(world)), (State::Queued, 0, vec![]));
        run_migration(world).await;
        world.run_minutes(2).await;
        assert!(arrivals(world).contains(&id));
    });
}

#[test]
fn a_question_that_needs_the_migration_is_refused_until_it_has_run() {
    run(1, async |world| {
        restore_alone(world).await;
        let store = &world.services.store;
        let config = &world.folder.borrow().config.clone();
        let ownership = Ownership { store, config };
        for error in [ownership.who(&"b1".into()).await.unwrap_err(), Revision::all(store).await.unwrap_err()] {
            assert!(cause_chain(&error).contains("run `gridpost apply`"), "{error}");
        }
        run_migration(world).await;
        assert_eq!(ownership.who(&"b1".into()).await.unwrap(), [(Interval::ALWAYS, "b".parse().unwrap())]);
        let pointer = Pointer::read(store).await.unwrap();
        let last = Revision::all(store).await.unwrap().pop().unwrap();
        assert_eq!((last.version, last.at, last.by), (pointer.version, pointer.applied_at, pointer.applied_by));
    });
}

#[test]
fn an_acknowledgement_of_format_1_waits_for_its_connection() {
    run(1, async |world| {
        world.state().hub_takes = Box::new(|_, _| Reaction::Busy(Some(Duration::from_secs(120))));
        let id = post(world, "Plain", "p", "x");
        world.run_minutes(1).await;
        assert_eq!(world.message(id).ack_state(), Some(AckState::Pending));
        let store = &world.services.store;
        for key in [AckJob::key_of(id), Pointer::only_key()] {
            let mut item = Item { format: 2, ..world.state().items[&key].clone() };
            let mut body: Value = item.body.parse().unwrap();
            body.as_object_mut().unwrap().remove("connection");
            item.body = body.to_string();
            store.ledger.commit(vec![Write::Put(item, Expect::Anything)]).await.unwrap();
        }
        world.state().hub_takes = Box::new(|_, _| Reaction::Accept);
        world.run_minutes(30).await;
        assert_eq!(world.message(id).ack_state(), Some(AckState::Pending));
        run_migration(world).await;
        world.run_minutes(2).await;
        assert_eq!(world.message(id).ack_state(), Some(AckState::Sent));
    });
}

#[test]
fn a_migration_that_is_cut_short_at_any_write_ends_the_same() {
    let migrated_after_failure_at = |victim: usize| {
        run(1, async |world| {
            restore_alone(world).await;
            let store = &world.services.store;
            assert_eq!(ApplyLock::take(store, 1, "ann").await.unwrap(), Locking::Ours);
            let cut_short = Store::new(
                Rc::new(FailingLedger { ledger: store.ledger.clone(), commits_left: Cell::new(victim) }),
                store.doorbell.clone(),
                store.clock.clone(),
                store.retention,
            );
            let is_done = migrate(&world.services.with_store(cut_short), 1).await.is_ok();
            assert_eq!(is_due(store).await.unwrap(), !is_done);
            run_migration(world).await;
            let mut items = world.state().items.clone();
            items.remove(&ApplyLock::only_key());
            (is_done, Vec::from_iter(items.into_iter().map(|(key, item)| (key, item.body))))
        })
    };
    let (_, uninterrupted) = migrated_after_failure_at(usize::MAX);
    for victim in 0.. {
        let (is_done, items) = migrated_after_failure_at(victim);
        assert!(items == uninterrupted, "after a failure at commit {victim}");
        if is_done {
            return assert!(victim > 3, "only {victim} commits were struck");
        }
    }
}

/// Fails for good after some commits.
struct FailingLedger {
    ledger: Rc<dyn Ledger>,
    commits_left: Cell<usize>,
}

#[async_trait::async_trait(?Send)]
impl Ledger for FailingLedger {
    fn name(&self) -> String {
        self.ledger.name()
    }

    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>, StorageError> {
        self.ledger.get(keys).await
    }

    async fn query(&self, query: &Query) -> Result<Vec<Item>, StorageError> {
        self.ledger.query(query).await
    }

    async fn query_index(&self, query: &Query) -> Result<Vec<IndexEntry>, StorageError> {
        self.ledger.query_index(query).await
    }

    async fn commit(&self, writes: Vec<Write>) -> Result<(), StorageError> {
        let left =
            self.commits_left.get().checked_sub(1).ok_or(StorageError::unreadable("the table", "it is cut off"))?;
        self.commits_left.set(left);
        self.ledger.commit(writes).await
    }
}
