//! Bundles and dated owners, at the spots that chance may miss.

use gridpost_config::SplitBy;
use gridpost_domain::{Interval, OnUnknownDatasource, Qos};
use gridpost_ledger::commands::Replayed;
use gridpost_operator::{Ownership, Publication};
use gridpost_runtime::{ApplyLock, Locking};
use gridpost_simulation::bundles::{Setting, add_late_points, add_route, bundle, post_bundle};
use gridpost_simulation::story::Response;
use gridpost_simulation::twin::{Fault, Operation, run};

use super::*;

const ONE_QUEUE: Setting = Setting {
    by: SplitBy::Namespace,
    qos: Qos::ExactlyOnceInOrder,
    has_queue_for_each_point: false,
    on_unknown: OnUnknownDatasource::Error,
};

#[test]
fn a_part_that_needs_an_operator_holds_its_own_namespace_and_no_other() {
    run(1, async |world| {
        ONE_QUEUE.publish(world).await;
        let [first, second] = [(); 2].map(|()| post_bundle(world, &["c1", "lateb", "b1"]));
        let whole = post_bundle(world, &["c1"]);
        poll_and_wait(world, 10).await;
        assert_eq!(arrivals(world), [first.part(1), second.part(1)]);
        let stuck = [first.part(0), first.part(2), second.part(0), second.part(2), whole].map(|id| shown(world, id));
        assert_eq!(
            stuck,
            ["failed no_receiver", "failed unknown_datasource", "holding", "failed unknown_datasource", "holding"]
        );
        assert_eq!([first, second].map(|id| reason_codes(world, id)), [["000"], ["000"]]);

        world.configure(|config| add_route(config, "c")).await;
        world.retry(first.part(0)).await;
        sleep(10).await;
        assert_eq!(arrivals(world)[2..], [first.part(0), second.part(0), whole]);
    });
}

#[test]
fn a_part_that_is_split_again_stays_before_those_that_waited_behind_it() {
    run(1, async |world| {
        ONE_QUEUE.publish(world).await;
        world.configure(|config| add_route(config, "c")).await;
        let first = post_bundle(world, &["b1", "latec", "lateb"]);
        let second = post_bundle(world, &["b1", "latec"]);
        poll_and_wait(world, 10).await;
        for (point, failed) in [("lateb", first.part(1)), ("latec", first.part(1).part(1))] {
            add_late_points(world, &[point]).await;
            world.retry(failed).await;
            sleep(10).await;
        }
        assert_eq!(arrivals(world)[2..], [first.part(1).part(0), first.part(1).part(1), second.part(1)]);
        assert_eq!(world.state().acknowledgements.len(), 2);
    });
}

#[test]
fn a_split_that_outlasts_an_invocation_goes_on_in_the_next_at_no_cost() {
    run(1, async |world| {
        Setting { by: SplitBy::Datasource, ..ONE_QUEUE }.publish(world).await;
        let id = post_bundle(world, &Vec::from_iter((0..70).map(|number| format!("b{number}"))));
        world.poll(true).await;
        while !world.state().messages.contains_key(&id.part(0)) {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        world.freeze(Duration::from_secs(40));
        world.run_minutes(2).await;
        assert_eq!(arrivals(world), Vec::from_iter((0..70).map(|index| id.part(index))));
        let original = world.message(id);
        assert_eq!((original.phase().tally().attempts, original.history().len()), (1, 4));
    });
}

#[test]
fn a_repeat_makes_the_parts_that_were_decided_and_each_goes_to_who_has_it_by_then() {
    run(1, async |world| {
        ONE_QUEUE.publish(world).await;
        world.configure(|config| add_route(config, "c")).await;
        let id = post_bundle(world, &["b1", "b2", "c1"]);
        let mut writes = 0;
        // The page of the list, the payload, the plan, and the first part's payload.
        world.state().faults = Box::new(move |operation, _| {
            writes += u32::from(operation == Operation::WriteBlob);
            (operation == Operation::WriteBlob && writes == 4).then_some(Fault::CrashAfter)
        });
        poll_and_wait(world, 10).await;
        assert_eq!(shown(world, id), "queued");
        world.folder.borrow_mut().datasources.get_mut("b").unwrap().remove("b2");
        world.folder.borrow_mut().datasources.get_mut("c").unwrap().insert("b2".into());
        world.publish().await;
        world.run_minutes(3).await;
        let state = world.state();
        let got = state.deliveries.iter().map(|call| {
            let body = String::from_utf8_lossy(&call.body);
            format!(
                "{} {}",
                call.headers["Gridpost-Namespace"],
                gridpost_simulation::between(&body, "mRID>", "<").unwrap()
            )
        });
        assert_eq!(
            Vec::from_iter(got).into_iter().partition(|it| it.starts_with('b')),
            (vec!["b b1".to_owned()], vec!["c b2".to_owned(), "c c1".to_owned()])
        );
    });
}

#[test]
fn a_replay_of_a_bundle_is_split_again_and_never_goes_whole_to_one_receiver() {
    run(1, async |world| {
        ONE_QUEUE.publish(world).await;
        world.configure(|config| add_route(config, "c")).await;
        let id = post_bundle(world, &["b1", "c1"]);
        poll_and_wait(world, 10).await;
        let pair = world.message(id.part(0)).pair().cloned();
        assert!(matches!(
            world.as_operator("ann", async |it| it.replay(id, pair.as_ref(), "1").await).await,
            Replayed::Refused(_)
        ));
        for replayed in [id, id.part(1)] {
            world.replay(replayed, None).await;
            sleep(10).await;
        }
        let state = world.state();
        let bodies =
            Vec::from_iter(state.deliveries.iter().map(|call| (&call.headers["Gridpost-Namespace"], &call.body)));
        assert_eq!(bodies.len(), 5);
        assert!(
            bodies
                .iter()
                .all(|(namespace, body)| String::from_utf8_lossy(body).contains(">b1<") == (*namespace == "b"))
        );
        assert_eq!(state.acknowledgements.len(), 1);
    });
}

#[test]
fn a_submitted_bundle_is_split_once_however_long_after_it_is_repeated() {
    for qos in [Qos::BestEffort, Qos::ExactlyOnce] {
        run(1, async |world| {
            Setting { by: SplitBy::Datasource, qos, ..ONE_QUEUE }.publish(world).await;
            let (sent, _) = world.submit("b", bundle(&["b1", "b2"])).await;
            for _ in 0..2 {
                sleep(10).await;
                assert_eq!(calls(world).len(), 2);
                world.jump(2400 * HOUR).await;
                assert_eq!(world.submit_again(&sent).await, Response::Taken);
            }
        });
    }
}

#[test]
fn finding_an_owner_takes_one_read_however_many_there_are() {
    run(1, async |world| {
        ONE_QUEUE.publish(world).await;
        world
            .configure(|config| {
                for name in (0..50).map(|number| format!("owner{number}")) {
                    config.namespaces.insert(name.parse().unwrap(), config.namespaces["b"].clone());
                    config.schedules[0].namespaces[0].owners.insert(0, name.parse().unwrap());
                }
            })
            .await;
        let id = post_bundle(world, &["b1"]);
        world.state().operations.clear();
        poll_and_wait(world, 10).await;
        let reads = world.state().operations.iter().filter(|it| **it == Operation::ReadDatasources).count();
        assert_eq!((reads, arrivals(world)), (1, vec![id]));
    });
}

#[test]
fn new_dates_count_only_once_their_apply_is_through() {
    run(1, async |world| {
        let store = &world.services.store;
        let config = &gridpost_simulation::fixture().config;
        let dates = async || Ownership { store, config }.who(&"a1".into()).await.unwrap()[0].0;
        let since = |second| Interval { valid_from: jiff::Timestamp::from_second(second).ok(), valid_to: None };
        let redate = |folder: &mut gridpost_config::Compiled, second| {
            folder.dates.get_mut("a").unwrap().insert("a1".into(), since(second).into());
        };
        redate(&mut world.folder.borrow_mut(), 1);
        world.publish().await;
        let mut abandoned = gridpost_simulation::fixture();
        redate(&mut abandoned, 2);
        assert_eq!(ApplyLock::take(store, 7, "ann").await.unwrap(), Locking::Ours);
        Publication::plan(&world.services, &abandoned).await.unwrap().stage(7, &|_| {}).await.unwrap();
        assert_eq!(dates().await, since(1));
        world.publish().await;
        assert_eq!(dates().await, since(1));
    });
}

#[test]
fn a_failed_part_holds_its_own_point_where_that_is_its_queue_name() {
    run(1, async |world| {
        Setting { by: SplitBy::Datasource, has_queue_for_each_point: true, ..ONE_QUEUE }.publish(world).await;
        let [first, second] = [(); 2].map(|()| post_bundle(world, &["b1", "lateb"]));
        poll_and_wait(world, 10).await;
        assert_eq!([first, second].map(|id| shown(world, id.part(1))), ["failed unknown_datasource", "holding"]);
        add_late_points(world, &["lateb"]).await;
        sleep(10).await;
        assert_eq!(arrivals(world), [first.part(0), second.part(0), first.part(1), second.part(1)]);
    });
}

/// SQS takes ten attributes, and its client adds `Content-Type` and `Gridpost-Body`.
#[test]
fn no_delivery_has_more_headers_than_a_queue_has_room_for() {
    for is_branched in [false, true] {
        run(1, async |world| {
            ONE_QUEUE.publish(world).await;
            let more_routes = |config: &mut gridpost_config::Config| {
                add_route(config, "c");
                let other_pair = config.pairs().find(|pair| *pair != config.namespaces["b"].routes[0].pair).unwrap();
                let routes = &mut config.namespaces.get_mut("b").unwrap().routes;
                let second = gridpost_config::Route { pair: other_pair, ..routes.last().unwrap().clone() };
                routes.extend(is_branched.then_some(second));
            };
            world.configure(more_routes).await;
            let id = post_bundle(world, &["b1", "c1"]);
            poll_and_wait(world, 10).await;
            world.replay(id, None).await;
            sleep(10).await;
            let state = world.state();
            assert_eq!(
                state.deliveries.iter().any(|call| call.headers.contains_key("Gridpost-Parent-Id")),
                is_branched
            );
            assert_eq!(state.deliveries.iter().map(|call| call.headers.len()).max(), Some(8));
        });
    }
}
