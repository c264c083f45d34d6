//! A switch that is entered late, where it meets crashes, waiting deliveries, expiry and documents that cannot be cut.

use std::rc::Rc;
use std::time::Duration;

use gridpost_config::SplitBy;
use gridpost_domain::{Qos, State};
use gridpost_ledger::{Misplaced, Transaction};
use gridpost_operator::Filter;
use gridpost_runtime::Pointer;
use gridpost_simulation::meters::{Series, give, switch};
use gridpost_simulation::model_receiver::book_of;
use gridpost_simulation::twin::{Fault, Operation, Reaction, World, first_landings, run};
use gridpost_simulation::{calm, listed, meters};

use crate::crossings::{got, values};
use crate::{HOUR, poll_and_wait, reply_to, shown, sleep};
use gridpost_simulation::features::{MeterSetting, Queues};

/// The value of each hour of a point, or 0, in what a namespace's receiver holds.
fn held(world: &World, namespace: &str, point: &str) -> [u32; 4] {
    let book = book_of(&world.state(), namespace, "x");
    let value_at = |number| book.iter().find(|(slot, _)| slot.point == point && slot.start == meters::hour(number));
    [0, 1, 2, 3].map(|number| value_at(number).map_or(0, |(_, value)| *value))
}

async fn misplaced(world: &World) -> Vec<(String, u64)> {
    let all: Vec<Misplaced> = world.services.store.all_in(Misplaced::PARTITION.to_owned()).await.unwrap();
    all.into_iter().map(|it| (it.datasource_id.to_string(), it.readings)).collect()
}

async fn reassign_and_wait(world: &Rc<World>) {
    world.reassign().await;
    sleep(30).await;
}

/// `b` has had a first value and a correction of the point `moving`.
async fn start(world: &Rc<World>, setting: MeterSetting) {
    setting.publish(world).await;
    world.state().get_removes = true;
    give(world, "moving", "b").await;
    for value in [1, 2] {
        values(world, value, &["moving", "of-b"]);
        world.run_minutes(1).await;
    }
}

#[test]
fn only_the_two_owners_get_anything_and_only_once() {
    for split in [Some(SplitBy::Namespace), Some(SplitBy::Datasource), None] {
        for (qos, days) in [(Qos::ExactlyOnceInOrder, 0), (Qos::ExactlyOnce, 400)] {
            run(1, async |world| {
                start(world, MeterSetting { split, qos, ..MeterSetting::PROVIDER }).await;
                world.jump(HOUR * 24 * days).await;
                switch(world, "moving", Some("b"), 1, Some("c")).await;
                assert_eq!(misplaced(world).await, [("moving".to_owned(), 3)]);
                let before = world.state().deliveries.len();
                for _ in 0..2 {
                    reassign_and_wait(world).await;
                }
                assert_eq!([held(world, "b", "moving"), held(world, "c", "moving")], [[2, 0, 0, 0], [0, 2, 2, 2]]);
                assert_eq!([held(world, "b", "of-b"), held(world, "c", "of-b")], [[2; 4], [0; 4]]);
                assert_eq!((got(world, "c"), world.state().deliveries.len() - before), (vec![1, 2], 3));
                assert_eq!(misplaced(world).await, []);
            });
        }
    }
}

#[test]
fn neither_owners_audit_or_records_name_the_other() {
    run(1, async |world| {
        MeterSetting::PROVIDER.publish(world).await;
        give(world, "moving", "b").await;
        world.submit("b", meters::document("k", 1, "p", &[Series::of("moving", 1), Series::of("of-b", 1)])).await;
        sleep(10).await;
        give(world, "moving", "c").await;
        world.reassign().await;
        world.run_minutes(2).await;
        let state = world.state();
        let shown_to = |name: &str| {
            let own =
                state.data.iter().chain(&state.audit).filter(|(key, _)| key.contains(&format!("namespace={name}/")));
            String::from_iter(own.map(|(_, blob)| String::from_utf8_lossy(&blob.bytes)))
        };
        assert!(shown_to("b").contains("gridpost.withdrawal") && !shown_to("b").contains("\"c\""));
        assert!(
            shown_to("c").contains("\"reassigned\"")
                && !shown_to("c").contains("\"b\"")
                && !shown_to("c").contains("of-b")
        );
    });
}

#[test]
fn a_switch_that_is_taken_back_needs_nothing_or_gives_all_back() {
    for is_reassigned in [false, true] {
        run(1, async |world| {
            start(world, MeterSetting::PROVIDER).await;
            give(world, "moving", "c").await;
            if is_reassigned {
                reassign_and_wait(world).await;
            }
            give(world, "moving", "b").await;
            assert_eq!(misplaced(world).await.len(), usize::from(is_reassigned));
            reassign_and_wait(world).await;
            assert_eq!([held(world, "b", "moving"), held(world, "c", "moving")], [[2; 4], [0; 4]]);
        });
    }
}

#[test]
fn a_withdrawal_that_lands_after_its_point_has_come_back_is_followed_by_the_readings() {
    run(1, async |world| {
        start(world, MeterSetting { queues: Queues::AsStated, ..MeterSetting::PROVIDER }).await;
        meters::post(
            world,
            meters::document("other queue", 1, "q", &[Series { hours: 0..1, ..Series::of("moving", 3) }]),
        );
        world.run_minutes(1).await;
        world.state().receiver = Box::new(|call, _| {
            if call.message_type() == meters::WITHDRAWAL && call.namespace() == "b" {
                Reaction::Refuse
            } else {
                Reaction::Accept
            }
        });
        for owner in ["c", "b"] {
            give(world, "moving", owner).await;
            reassign_and_wait(world).await;
        }
        calm(world).await.unwrap();
        assert_eq!(held(world, "b", "moving"), [3, 2, 2, 2]);
    });
}

#[test]
fn a_waiting_delivery_is_stopped_and_its_namespace_gets_the_rest() {
    for is_branched in [false, true] {
        run(1, async |world| {
            start(world, MeterSetting { is_branched, ..MeterSetting::PROVIDER }).await;
            world.configure(|config| config.receivers.get_mut("one").unwrap().enabled = false).await;
            values(world, 3, &["moving", "of-b"]);
            world.run_minutes(1).await;
            switch(world, "moving", Some("b"), 2, Some("c")).await;
            world.configure(|config| config.receivers.get_mut("one").unwrap().enabled = true).await;
            world.run_minutes(2).await;
            reassign_and_wait(world).await;
            let books = [held(world, "b", "moving"), held(world, "b", "of-b"), held(world, "c", "moving")];
            assert_eq!(books, [[3, 3, 0, 0], [3; 4], [0, 0, 3, 3]]);
            assert_eq!(listed(world, &Filter { only_open: true, ..Filter::default() }).await, []);
        });
    }
}

#[test]
fn one_run_mends_a_whole_backlog() {
    run(1, async |world| {
        start(world, MeterSetting { is_branched: true, ..MeterSetting::PROVIDER }).await;
        let backlog = Vec::from_iter((3..=12).map(|value| values(world, value, &["moving", "of-b"])));
        reply_to(
            world,
            backlog[0]
                .branch(&gridpost_domain::Pair { receiver: "one".parse().unwrap(), interface: "x".parse().unwrap() }),
            Reaction::Refuse,
            1,
        );
        world.run_minutes(1).await;
        give(world, "moving", "c").await;
        assert_eq!(world.reassign_point(None).await.under_way, [].into());
        sleep(30).await;
        assert_eq!(
            [held(world, "b", "moving"), held(world, "b", "of-b"), held(world, "c", "moving")],
            [[0; 4], [12; 4], [12; 4]]
        );
    });
}

#[test]
fn a_call_that_is_under_way_is_waited_for() {
    run(1, async |world| {
        start(world, MeterSetting::PROVIDER).await;
        let slow = values(world, 3, &["moving"]);
        reply_to(world, slow, Reaction::AcceptSlowly, 1);
        poll_and_wait(world, 2).await;
        give(world, "moving", "c").await;
        assert_eq!(world.reassign_point(None).await.under_way, [slow].into());
        sleep(30).await;
        assert_eq!(misplaced(world).await.len(), 1);
        reassign_and_wait(world).await;
        assert_eq!([held(world, "b", "moving"), held(world, "c", "moving")], [[0; 4], [3; 4]]);
    });
}

#[test]
fn it_can_be_cut_short_at_any_moment() {
    let cut_after = |millis: u64| {
        run(1, async |world| {
            start(world, MeterSetting::PROVIDER).await;
            let waiting = values(world, 3, &["moving", "of-b"]);
            reply_to(world, waiting, Reaction::Refuse, 1);
            world.run_minutes(1).await;
            give(world, "moving", "c").await;
            let was_cut = tokio::time::timeout(Duration::from_millis(millis), world.reassign()).await.is_err();
            // At times the move was a mistake, which is put right before the command runs again.
            let [owner, other] = if millis.is_multiple_of(2) { ["c", "b"] } else { ["b", "c"] };
            give(world, "moving", owner).await;
            world.reassign().await;
            calm(world).await.unwrap();
            let books = [held(world, owner, "moving"), held(world, other, "moving"), held(world, "b", "of-b")];
            assert_eq!((books, misplaced(world).await), ([[3; 4], [0; 4], [3; 4]], vec![]), "after {millis} ms");
            was_cut
        })
    };
    assert!((0..).step_by(15).take_while(|millis| cut_after(*millis)).count() > 30);
}

#[test]
fn the_fallback_loses_a_point_that_gets_an_owner() {
    run(1, async |world| {
        MeterSetting { has_fallback: true, ..MeterSetting::PROVIDER }.publish(world).await;
        values(world, 1, &["new", "of-c"]);
        world.run_minutes(1).await;
        assert_eq!(held(world, "a", "new"), [1; 4]);
        give(world, "new", "b").await;
        reassign_and_wait(world).await;
        assert_eq!([held(world, "a", "new"), held(world, "b", "new")], [[0; 4], [1; 4]]);
    });
}

#[test]
fn an_end_date_withdraws_readings_and_dropping_a_point_does_not() {
    for (before, expected) in [(Some("b"), [2, 2, 0, 0]), (None, [2; 4])] {
        run(1, async |world| {
            start(world, MeterSetting::PROVIDER).await;
            switch(world, "moving", before, 2, None).await;
            reassign_and_wait(world).await;
            assert_eq!(held(world, "b", "moving"), expected);
            switch(world, "moving", Some("b"), 2, Some("c")).await;
            reassign_and_wait(world).await;
            assert_eq!(held(world, "c", "moving"), [0, 0, 2, 2]);
        });
    }
}

#[test]
fn a_namespace_with_no_route_for_withdrawals_is_to_be_told() {
    run(1, async |world| {
        start(world, MeterSetting::PROVIDER).await;
        world.configure(|config| drop(config.namespaces.get_mut("b").unwrap().routes.pop())).await;
        give(world, "moving", "c").await;
        assert_eq!(world.reassign_point(None).await.to_tell, ["b".parse().unwrap()].into());
        sleep(30).await;
        let withdrawal = world.state().messages.values().find(|message| message.is_withdrawal()).unwrap().id();
        assert_eq!(
            (shown(world, withdrawal).as_str(), first_landings(&world.state(), meters::WITHDRAWAL).len()),
            ("stored", 0)
        );
    });
}

#[test]
fn a_series_that_cannot_be_cut_fails_in_sight_and_reaches_no_new_owner() {
    run(1, async |world| {
        MeterSetting::PROVIDER.publish(world).await;
        give(world, "moving", "b").await;
        let document = meters::document("k", 1, "p", &[Series::of("moving", 1)]);
        meters::post(world, document.replace("<Period>", "<total>4</total><Period>"));
        world.run_minutes(1).await;
        switch(world, "moving", Some("b"), 2, Some("c")).await;
        reassign_and_wait(world).await;
        let failed = listed(world, &Filter { state: Some(State::Failed), ..Filter::default() }).await;
        let failed = Vec::from_iter(failed.iter().map(|it| (shown(world, it.id()), it.namespace().to_string())));
        assert_eq!(failed, [("failed spans_owners".to_owned(), "gridpost.shared".to_owned())]);
        assert_eq!(
            (held(world, "b", "moving"), got(world, "c"), misplaced(world).await),
            ([1, 1, 0, 0], vec![], vec![])
        );
    });
}

#[test]
fn more_points_move_than_one_transaction_holds() {
    run(1, async |world| {
        MeterSetting::PROVIDER.publish(world).await;
        let points = Vec::from_iter((0..200).map(|number| format!("p{number}")));
        let give_all = async |owner| {
            for point in &points {
                meters::set_owners(&mut world.folder.borrow_mut(), point, [Some(owner); 4]);
            }
            world.publish().await;
        };
        give_all("b").await;
        values(world, 1, &Vec::from_iter(points.iter().map(String::as_str)));
        world.run_minutes(1).await;
        give_all("c").await;
        world.reassign().await;
        world.run_minutes(3).await;
        let state = world.state();
        assert_eq!([book_of(&state, "b", "x").len(), book_of(&state, "c", "x").len()], [0, 800]);
    });
}

#[test]
fn a_message_that_is_routed_under_the_former_owners_is_found_after_the_survey() {
    run(1, async |world| {
        start(world, MeterSetting::PROVIDER).await;
        give(world, "new", "b").await;
        let id = values(world, 3, &["new"]);
        world.poll(true).await;
        while !world.message(id).phase().is_routed() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        world.state().faults = Box::new(|operation, _| (operation == Operation::Commit).then_some(Fault::CrashBefore));
        give(world, "new", "c").await;
        assert_eq!(misplaced(world).await, []);
        world.state().end_faults();
        world.run_minutes(4).await;
        assert_eq!(misplaced(world).await, [("new".to_owned(), 4)]);
    });
}

#[test]
fn a_sweep_loses_no_doubt_of_an_apply_that_has_outlived_its_lock() {
    let pause_after = |millis: u64| {
        run(1, async |world| {
            start(world, MeterSetting::PROVIDER).await;
            let mut apply = std::pin::pin!(give(world, "moving", "c"));
            let is_unfinished = tokio::time::timeout(Duration::from_millis(millis), &mut apply).await.is_err();
            world.freeze(HOUR);
            gridpost_runtime::Survey::run(&world.services, None).await.unwrap();
            if is_unfinished {
                apply.await;
            }
            assert_eq!(misplaced(world).await, [("moving".to_owned(), 4)], "after {millis} ms");
            is_unfinished
        })
    };
    assert!((0..).step_by(20).take_while(|millis| pause_after(*millis)).count() > 10);
}

#[test]
fn reindex_enters_messages_that_have_left_the_ledger() {
    run(1, async |world| {
        start(world, MeterSetting::PROVIDER).await;
        let cancelled = values(world, 3, &["moving"]);
        reply_to(world, cancelled, Reaction::Refuse, 1);
        world.run_minutes(1).await;
        world.cancel(cancelled, false).await;
        world.run_minutes(1).await;
        world.jump(HOUR * 24 * 100).await;
        meters::post(
            world,
            meters::document("in the ledger", 1, "p", &[Series { hours: 3..4, ..Series::of("moving", 4) }]),
        );
        world.run_minutes(2).await;
        // As an earlier release left it.
        world.state().items.retain(|key, _| !["point#", "undelivered#"].iter().any(|it| key.partition.starts_with(it)));
        let forget = |transaction: &mut Transaction| {
            let pointer: Pointer = transaction.get(Pointer::only_key())?.unwrap();
            transaction.put(&Pointer { has_point_index: false, ..pointer });
            Ok(())
        };
        world.services.store.apply(forget).await.unwrap();
        give(world, "moving", "c").await;
        for _ in 0..2 {
            world.reindex().await;
            reassign_and_wait(world).await;
        }
        assert_eq!((got(world, "c"), held(world, "b", "moving")), (vec![1, 2, 4], [0; 4]));
    });
}

#[test]
fn a_late_withdrawal_of_two_stretches_is_followed_by_the_readings_of_both() {
    run(1, async |world| {
        MeterSetting { qos: Qos::ExactlyOnce, ..MeterSetting::PROVIDER }.publish(world).await;
        let send = async |version| {
            give(world, "m1", "c").await;
            meters::post(world, meters::document("k", version, "p", &[Series::of("m1", version)]));
            world.run_minutes(2).await;
        };
        send(1).await;
        world.state().receiver =
            Box::new(
                |call, _| if call.message_type() == meters::WITHDRAWAL { Reaction::Refuse } else { Reaction::Accept },
            );
        meters::set_owners(&mut world.folder.borrow_mut(), "m1", ["b", "c", "b", "b"].map(Some));
        world.publish().await;
        world.reassign().await;
        send(2).await;
        world.state().end_faults();
        let withdrawal =
            world.state().deliveries.iter().find(|call| call.reply == Reaction::Refuse).unwrap().message_id;
        world.retry(withdrawal).await;
        world.run_minutes(2).await;
        assert_eq!(Vec::from_iter(book_of(&world.state(), "c", "x").into_values()), [2; 4]);
    });
}
