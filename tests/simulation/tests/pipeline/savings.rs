//! What holds although a call has gone.

use gridpost_domain::sha256_hex;
use gridpost_hub::read_acknowledgement;
use gridpost_ledger::{Happened, Queue, keys};
use gridpost_operator::health::Health;
use gridpost_operator::{Filter, search};
use gridpost_simulation::twin::{Fault, Operation, run};

use super::*;

async fn found(world: &World, filter: Filter) -> Vec<MessageId> {
    let mut ids = Vec::new();
    search(&world.services, &filter, |page| ids.extend(page.iter().map(|it| it.id()))).await.unwrap();
    ids
}

/// The next poll dies at the first call of this kind.
pub fn crash_at(world: &World, wanted: Operation) {
    let mut is_armed = true;
    world.state().faults = Box::new(move |operation, _| {
        (operation == wanted && std::mem::take(&mut is_armed)).then_some(Fault::CrashBefore)
    });
}

/// Of the rings for a message's delivery and its acknowledgement, only the other one is answered.
async fn poll_and_lose_ring(world: &Rc<World>, id: MessageId, lost: &Queue) {
    world.poll(true).await;
    while world.message(id).ack_state().is_none() || world.state().rings.len() < 2 {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    world.state().rings.retain(|rung| rung.queue != *lost);
    sleep(5).await;
}

pub fn store_no_records(config: &mut gridpost_config::Config) {
    let types = config.config_sets.values_mut().flat_map(|set| set.message_types.values_mut());
    types.for_each(|settings| settings.store_record = false);
}

#[test]
fn what_a_poll_listed_before_it_died_comes_into_sight_with_no_further_poll() {
    run(1, async |world| {
        let ids = Vec::from_iter((0..10).map(|_| post(world, "Ordered", "q", "x")));
        crash_at(world, Operation::Get);
        assert!(world.poll(true).await.is_none());
        sleep(130).await;
        world.sweep().await;
        assert_eq!(found(world, Filter { state: Some(State::Queued), ..Filter::default() }).await, ids);
        world.run_minutes(2).await;
        assert_eq!(arrivals(world), ids);
    });
}

#[test]
fn a_page_that_outlives_its_message_does_not_bring_it_back() {
    run(1, async |world| {
        let ids = [0, 1].map(|_| post(world, "Plain", "", "x"));
        world.state().hub_gives = Box::new(move |entry, _| {
            if entry.message_id == ids[1] {
                gridpost_simulation::twin::GetReply::Hang
            } else {
                gridpost_simulation::twin::GetReply::Proper
            }
        });
        let dies_later = async {
            sleep(5).await;
            crash_at(world, Operation::Commit);
        };
        assert!(tokio::join!(world.poll(true), dies_later).0.is_none());
        assert_eq!(arrivals(world), ids[..1]);
        world.state().hub_gives = Box::new(|_, _| gridpost_simulation::twin::GetReply::Proper);
        world.jump(HOUR * 24 * 100).await;
        world.run_minutes(4).await;
        assert_eq!(arrivals(world), ids);
    });
}

#[test]
fn an_idle_poll_reads_a_few_items_however_many_stay_listed_and_none_comes_twice() {
    run(1, async |world| {
        let ids = Vec::from_iter((0..600).map(|_| post(world, "Plain", "", "x")));
        world.run_minutes(4).await;
        world.state().items_read = 0;
        assert_eq!(world.poll(true).await.unwrap()[0].skipped, 600);
        assert!(world.state().items_read < 20, "{}", world.state().items_read);
        // Twice as long as the ledger keeps a message that is not listed.
        for _ in 0..36 {
            world.jump(HOUR * 24 * 5).await;
            poll_and_wait(world, 1).await;
        }
        world.state().data.retain(|key, _| !key.starts_with("listed/"));
        world.run_minutes(2).await;
        assert_eq!((calls(world).len(), world.state().gets.len()), (ids.len(), ids.len()));
    });
}

#[test]
fn a_message_and_the_acknowledgement_in_its_item_are_each_found_counted_and_swept() {
    for lost in [Queue::Acknowledgements, Queue::Receiver("one".parse().unwrap())] {
        run(1, async |world| {
            let id = post(world, "Plain", "", "x");
            poll_and_lose_ring(world, id, &lost).await;
            let is_delivered = lost == Queue::Acknowledgements;
            let state = Some(if is_delivered { State::Delivered } else { State::Queued });
            assert_eq!(found(world, Filter { state, ..Filter::default() }).await, [id]);
            let config = world.folder.borrow().config.clone();
            let backlog = &Health::read(&world.services.store, &config, 10).await.unwrap().namespaces["a"];
            let expected = (usize::from(!is_delivered), usize::from(is_delivered));
            assert_eq!((backlog.queued, backlog.acknowledgements_pending), expected);
            world.run_minutes(2).await;
            assert_eq!((arrivals(world), reason_codes(world, id)), (vec![id], vec!["000".to_owned()]));
        });
    }
}

#[test]
fn a_message_that_fails_before_it_is_acknowledged_is_listed_as_failed_at_once() {
    run(1, async |world| {
        let id = post(world, "Plain", "", "x");
        reply_to(world, id, Reaction::Refuse, 1);
        poll_and_lose_ring(world, id, &Queue::Acknowledgements).await;
        assert!(reason_codes(world, id).is_empty());
        assert_eq!(found(world, Filter { state: Some(State::Failed), ..Filter::default() }).await, [id]);
        world.run_minutes(2).await;
        assert_eq!(reason_codes(world, id), ["000"]);
    });
}

#[test]
fn a_batch_of_acknowledgements_has_the_bytes_sent_and_one_namespace() {
    run(1, async |world| {
        let post_for = |datasource| world.post("a", "Plain", note("Plain", &[datasource], "", "x", "1"));
        let ids = ["a1", "b1", "a1", "b1"].map(post_for);
        poll_and_wait(world, 5).await;
        let mut keys = Vec::new();
        for id in ids {
            let acknowledged =
                world.message(id).history().to_vec().into_iter().find_map(|event| match event.happened {
                    Happened::Acknowledged { acknowledgement_key, sha256, .. } => Some((acknowledgement_key, sha256)),
                    _ => None,
                });
            let (key, sha256) = acknowledged.unwrap();
            let stored = read_acknowledgement(world.services.data.as_ref(), &key, id).await.unwrap().unwrap().bytes;
            let sent = world.state().acknowledgements.iter().find(|it| it.message_id == id).unwrap().document.clone();
            assert_eq!((sha256_hex(&stored), stored), (sha256, sent.into()));
            keys.push(key);
        }
        assert!(keys[0] == keys[2] && keys[1] == keys[3] && keys[0] != keys[1], "{keys:?}");
    });
}

#[test]
fn acknowledgements_have_an_object_each_where_the_connection_turns_batches_off() {
    run(1, async |world| {
        let ids = [0, 1].map(|_| world.post("c", "Plain", note("Plain", &["c1"], "", "x", "1")));
        poll_and_wait(world, 5).await;
        assert!(ids.iter().all(|id| world.state().data.contains_key(&keys::acknowledgement(*id))));
    });
}

#[test]
fn with_no_store_record_there_is_one_only_where_a_receiver_needs_it() {
    run(1, async |world| {
        world.configure(store_no_records).await;
        let ids = ["x", "xy"].map(|to| post(world, "Plain", "", to));
        poll_and_wait(world, 5).await;
        let has_record = |id| world.state().data.contains_key(&format!("records/namespace=a/{id}.json.gz"));
        assert_eq!((ids.map(has_record), arrivals(world).len()), ([false, true], 3));
    });
}

#[test]
fn a_receiver_that_turns_to_json_gets_the_record_that_was_not_stored() {
    let bodies = [true, false].map(|stores_records| {
        run(1, async |world| {
            world.configure(|config| config.receivers.values_mut().for_each(|it| it.enabled = false)).await;
            if !stores_records {
                world.configure(store_no_records).await;
            }
            post(world, "Plain", "", "xz");
            poll_and_wait(world, 5).await;
            let turn_to_json = |config: &mut gridpost_config::Config| {
                let one = config.receivers.get_mut("one").unwrap();
                one.enabled = true;
                one.interfaces.get_mut("x").unwrap().format = gridpost_config::Format::Json;
            };
            world.configure(turn_to_json).await;
            sleep(5).await;
            assert_eq!(world.state().data.keys().any(|key| key.starts_with(keys::RECORDS)), stores_records);
            let mut record: serde_json::Value = serde_json::from_slice(&world.state().deliveries[0].body).unwrap();
            record["received_at"].take();
            record
        })
    });
    assert_eq!((&bodies[0], &bodies[1]["datasources"][0]), (&bodies[1], &"a1".into()));
}

#[test]
fn a_message_that_goes_well_has_two_entries_in_the_index() {
    for root in ["Plain", "Ordered"] {
        run(1, async |world| {
            let key = gridpost_ledger::Message::key_of(post(world, root, "q", "x"));
            let mut entries = Vec::new();
            let watch = async {
                for _ in 0..10_000 {
                    entries.extend(world.state().items.get(&key).and_then(|item| item.index.clone()));
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            };
            tokio::join!(world.poll(true), watch);
            entries.dedup();
            assert_eq!((entries.len(), arrivals(world).len()), (2, 1), "{entries:#?}");
        });
    }
}

#[test]
fn a_backlog_of_fresh_messages_leaves_that_section_with_one_sweep() {
    run(1, async |world| {
        world.state().concurrency = 0;
        (0..150).for_each(|_| _ = post(world, "Plain", "", "x"));
        poll_and_wait(world, 40).await;
        let fresh =
            || world.state().items.values().filter(|it| it.index.as_ref().is_some_and(|it| it.is_fresh())).count();
        assert_eq!(fresh(), 150);
        assert_eq!((world.sweep().await.unwrap().rung, fresh()), (50, 0));
    });
}
