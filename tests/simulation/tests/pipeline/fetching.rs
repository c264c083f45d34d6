//! What a hub's odd replies may and may not do to a mailbox.

use gridpost_ledger::{FetchPage, FetchProgress};
use gridpost_operator::health::Health;
use gridpost_operator::stuck_queues;
use gridpost_simulation::add_second_version;
use gridpost_simulation::twin::{GetReply, Operation, run};

use super::savings::crash_at;
use super::*;

/// The hub gives this reply to the first `times` gets of one message.
fn give(world: &World, id: MessageId, reply: GetReply, mut times: u32) {
    world.state().hub_gives = Box::new(move |entry, _| {
        let is_spoiled = entry.message_id == id && times > 0;
        times -= u32::from(is_spoiled);
        if is_spoiled { reply } else { GetReply::Proper }
    });
}

fn is_stored(world: &World, text: &str) -> bool {
    world.state().data.values().any(|blob| String::from_utf8_lossy(&blob.bytes).contains(text))
}

#[test]
fn a_document_with_no_envelope_is_a_message() {
    run(1, async |world| {
        let ids: Vec<_> = (0..25).map(|_| post(world, "Ordered", "p", "x")).collect();
        world.state().get_removes = true;
        world.state().hub_gives = Box::new(|_, _| GetReply::Bare);
        world.run_minutes(1).await;
        assert_eq!(arrivals(world), ids);
    });
}

#[test]
fn an_unreadable_reply_is_stored_and_stops_a_mailbox_that_removes_what_it_gives() {
    run(1, async |world| {
        let ids: Vec<_> = (0..25).map(|_| post(world, "Plain", "", "x")).collect();
        world.state().get_removes = true;
        world.state().hub_gives = Box::new(|_, _| GetReply::Garbled);
        world.run_minutes(10).await;
        let gone: Vec<_> = world.state().hub.iter().filter(|it| it.is_gone).map(|it| it.message_id).collect();
        assert!((1..=3).contains(&gone.len()), "{} are gone", gone.len());
        let notes = world.poll(false).await.unwrap().remove(0).errors.concat();
        assert!(notes.contains("stopped") && gone.iter().any(|id| notes.contains(&id.to_string())), "{notes}");
        world.state().end_faults();
        for id in &gone {
            let payload = world.services.payload_of(&world.message(*id)).await.unwrap();
            assert!(payload.bytes.starts_with(b"PK|Plain|"));
            assert_eq!(shown(world, *id), "failed fetch_failed");
            world.cancel(*id, false).await;
        }
        world.run_minutes(2).await;
        assert_eq!(arrivals(world).len(), ids.len() - gone.len());
    });
}

#[test]
fn a_late_report_of_an_unreadable_reply_stops_no_mailbox_once_its_message_is_fetched() {
    run(1, async |world| {
        let mut ids = Vec::from_iter((0..5).map(|_| post(world, "Ordered", "p", "x")));
        world.state().get_removes = true;
        give(world, ids[0], GetReply::Fault(500), u32::MAX);
        world.run_minutes(1).await;
        let store = &world.services.store;
        let pages: Vec<FetchPage> = store.all_in(FetchPage::partition(&"first".parse().unwrap())).await.unwrap();
        let fetched = pages[0].entries.iter().filter(|entry| entry.is_fetched);
        let late_report =
            fetched.map(|entry| (entry.message_id, FetchProgress::Missed { times: 1, is_unread: true })).collect();
        store.apply(|transaction| gridpost_ledger::commands::tidy(transaction, &pages[0], &late_report)).await.unwrap();
        world.state().end_faults();
        ids.push(post(world, "Ordered", "p", "x"));
        world.run_minutes(5).await;
        assert_eq!(arrivals(world), ids);
    });
}

#[test]
fn a_maintenance_page_is_stored_and_needs_no_operator() {
    for reply in [GetReply::HtmlPage, GetReply::Fault(200)] {
        run(1, async |world| {
            let ids = [(); 5].map(|()| post(world, "Ordered", "p", "x"));
            world.state().get_removes = true;
            give(world, ids[0], reply, 2);
            world.run_minutes(4).await;
            assert_eq!(arrivals(world), ids);
            assert!(is_stored(world, "maintenance") || is_stored(world, "no such message"));
        });
    }
}

#[test]
fn a_reply_of_no_known_type_holds_its_successors_and_a_retry_fetches_it_again() {
    run(1, async |world| {
        let ids = [(); 2].map(|()| post(world, "Ordered", "p", "x"));
        give(world, ids[0], GetReply::ErrorDocument, 1);
        world.run_minutes(3).await;
        assert_eq!(ids.map(|id| shown(world, id)), ["failed unknown_message_type", "holding"]);
        world.retry(ids[0]).await;
        world.run_minutes(1).await;
        assert_eq!((arrivals(world), is_stored(world, "<Error>")), (ids.to_vec(), true));
        assert!(world.state().deliveries[0].body.ends_with(b"</Ordered>"));
    });
}

#[test]
fn a_message_with_no_queue_name_yet_holds_every_type_that_may_share_it() {
    for (list_names_types, first_type) in [(true, "Ordered"), (false, "Plain")] {
        run(1, async |world| {
            world.state().list_names_types = list_names_types;
            world
                .configure(|config| config.schedules[0].message_types.sort_by_key(|it| it.as_str() != first_type))
                .await;
            let [first, second, plain] = ["Ordered", "Sequenced", "Plain"].map(|root| post(world, root, "p", "x"));
            give(world, first, GetReply::Fault(500), 1);
            poll_and_wait(world, 1).await;
            assert_eq!(arrivals(world), [plain]);
            let queues = stuck_queues(&world.services.store).await.unwrap();
            assert_eq!(queues.iter().map(|it| (it.blocked_by, it.depth)).collect::<Vec<_>>(), [(first, 2)]);
            let behind = queues[0].behind(&world.services.store, 9).await.unwrap();
            assert_eq!(behind.iter().map(|it| it.id()).collect::<Vec<_>>(), [second]);
            world.run_minutes(2).await;
            assert_eq!(arrivals(world), [plain, first, second]);
        });
    }
}

#[test]
fn a_message_that_the_list_calls_eo_holds_nobody() {
    run(1, async |world| {
        let [plain, ordered] = ["Plain", "Ordered"].map(|root| post(world, root, "p", "x"));
        give(world, plain, GetReply::ErrorDocument, 1);
        poll_and_wait(world, 2).await;
        assert_eq!(arrivals(world), [ordered]);
    });
}

#[test]
fn a_version_that_is_added_later_goes_first_and_under_its_own_queue_name() {
    for get_removes in [false, true] {
        run(1, async |world| {
            world.state().get_removes = get_removes;
            let first = world.post("a", "Ordered", note("Ordered2", &["a1"], "p", "x", "1"));
            world.run_minutes(1).await;
            world.configure(add_second_version).await;
            let second = post(world, "Ordered", "p", "x");
            world.run_minutes(1).await;
            world.retry(first).await;
            world.run_minutes(1).await;
            assert_eq!(arrivals(world), [first, second]);
            assert!(world.state().deliveries.iter().all(|call| call.headers["Gridpost-Queue-Name"] == "p"));
        });
    }
}

#[test]
fn gets_that_always_fail_keep_no_good_message_waiting_for_more_than_three_polls() {
    let rows = [(GetReply::Fault(500), 30), (GetReply::Hang, 0), (GetReply::Fault(503), 0), (GetReply::HtmlPage, 30)];
    for ((reply, more_behind), root) in rows.into_iter().flat_map(|row| [(row, "Plain"), (row, "Ordered")]) {
        run(1, async |world| {
            let default = |it: &mut gridpost_config::Connection| {
                it.retry = RetryPolicy::default();
                it.timeout = Duration::from_secs(30);
            };
            world.configure(|config| config.connections.values_mut().for_each(default)).await;
            (0..30).for_each(|_| _ = post(world, root, "p", "x"));
            let mut good = [(); 3].map(|()| post(world, "Plain", "", "x"));
            (0..more_behind).for_each(|_| _ = post(world, root, "p", "x"));
            world.state().hub_gives =
                Box::new(move |entry, _| if good.contains(&entry.message_id) { GetReply::Proper } else { reply });
            world.run_minutes(3).await;
            let mut arrived = arrivals(world);
            arrived.sort();
            good.sort();
            assert_eq!(arrived, good, "{reply:?} for {root}");
        });
    }
}

#[test]
fn a_hub_whose_gets_are_down_is_spared_most_of_its_backlog() {
    run(1, async |world| {
        (0..200).for_each(|_| _ = post(world, "Plain", "", "x"));
        world.state().hub_gives = Box::new(|_, _| GetReply::Fault(503));
        poll_and_wait(world, 1).await;
        assert!(world.state().gets.len() < 20);
    });
}

#[test]
fn a_message_whose_connection_was_removed_under_it_fails_with_the_cause() {
    run(1, async |world| {
        let id = world.post("c", "Plain", note("Plain", &["c1"], "", "x", "1"));
        world.state().list_delay = Duration::from_secs(5);
        give(world, id, GetReply::Fault(500), 1);
        let original = world.folder.borrow().config.clone();
        let remove = async {
            sleep(2).await;
            world.configure(|config| drop((config.connections.remove("second"), config.schedules.pop()))).await;
        };
        tokio::join!(world.poll(false), remove);
        world.run_minutes(2).await;
        assert_eq!(shown(world, id), "failed unknown_connection");
        assert_eq!(Health::read(&world.services.store, &original, 9).await.unwrap().namespaces["c"].failed, 1);
        world.configure(|config| *config = original).await;
        world.retry(id).await;
        world.run_minutes(2).await;
        assert_eq!(arrivals(world), [id]);
    });
}

#[test]
fn a_listed_message_keeps_its_place_while_its_connection_is_removed() {
    run(1, async |world| {
        let ids = [(); 20].map(|()| world.post("c", "Ordered", note("Ordered", &["c1"], "q", "x", "1")));
        // After a failed get the last one is fetched early. Then the hub hangs, and those between are never claimed.
        let mut hangs = false;
        world.state().hub_gives = Box::new(move |entry, _| {
            let reply = if hangs { GetReply::Hang } else { GetReply::Proper };
            hangs |= entry.message_id == ids[19];
            if entry.message_id == ids[0] { GetReply::Fault(500) } else { reply }
        });
        let dies_later = async {
            sleep(5).await;
            crash_at(world, Operation::Commit);
        };
        assert!(tokio::join!(world.poll(true), dies_later).0.is_none());
        let claimed = Vec::from_iter(ids.into_iter().filter(|id| world.state().messages.contains_key(id)));
        assert!(claimed.len() < ids.len());
        world.state().end_faults();
        world.jump(HOUR * 24 * 100).await;

        let original = world.folder.borrow().config.clone();
        world.configure(|config| drop((config.connections.remove("second"), config.schedules.pop()))).await;
        world.run_minutes(2).await;
        assert_eq!(shown(world, ids[19]), "failed unknown_connection");
        world.configure(|config| *config = original).await;
        for id in claimed {
            world.retry(id).await;
        }
        world.run_minutes(3).await;
        assert_eq!(arrivals(world), ids);
    });
}
