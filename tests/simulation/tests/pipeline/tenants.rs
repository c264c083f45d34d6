//! Nothing of one tenant's reaches another.

use gridpost_domain::{InboundToOutbound, NamespaceId};
use gridpost_ledger::Choice;
use gridpost_ledger::commands::Mended;
use gridpost_simulation::story::Response;
use gridpost_simulation::twin::run;

use super::*;

fn namespaces_served(world: &World) -> Vec<String> {
    world.state().deliveries.iter().map(|call| call.headers["Gridpost-Namespace"].clone()).collect()
}

#[test]
fn a_best_effort_call_that_finds_a_receiver_back_gets_its_own_answer_and_sends_nothing_else() {
    run(1, async |world| {
        world.configure(|config| config.tuning.inbound_to_outbound = InboundToOutbound::Never).await;
        world.state().receiver = Box::new(|_, _| Reaction::Busy(None));
        (0..12).for_each(|_| _ = post(world, "Plain", "", "x"));
        poll_and_wait(world, 20).await;
        world.state().end_faults();
        let (sent, response) = world.submit("b", note("Quick", &["b1"], "", "x", "1")).await;
        assert!(matches!(&response, Response::Reply(body) if body.ends_with(&sent.text)), "{response:?}");
        sleep(60).await;
        let state = world.state();
        let ingest = state.deliveries.iter().find(|call| call.message_id == sent.id).unwrap().life;
        assert_eq!(state.deliveries.iter().filter(|call| call.life == ingest).count(), 1);
        assert_eq!(state.deliveries.iter().filter(|call| call.landed_at.is_some()).count(), 13);
    });
}

#[test]
fn the_fallback_never_gets_a_point_that_only_another_namespace_has() {
    let rows: [(&[&str], &str); 6] = [
        (&["b1", "c1"], "failed mixed_datasources"),
        (&["c1"], "failed foreign_datasource"),
        (&["nobodys", "c1"], "failed foreign_datasource"),
        (&["nobodys", "b1"], "delivered"),
        (&["shared"], "delivered"),
        (&["nobodys", "shared"], "delivered"),
    ];
    for (points, expected) in rows {
        run(1, async |world| {
            for name in ["b", "c"] {
                world.folder.borrow_mut().datasources.get_mut(name).unwrap().insert("shared".into());
            }
            world.publish().await;
            let id = world.post("a", "Plain", note("Plain", points, "", "x", "1"));
            poll_and_wait(world, 5).await;
            assert_eq!(shown(world, id), expected, "{points:?}");
            match expected {
                "delivered" => assert_eq!(namespaces_served(world), ["b"]),
                _ => assert!(detail(world, id).contains("c has c1"), "{}", detail(world, id)),
            }
        });
    }
}

#[test]
fn an_operators_choice_is_refused_for_anothers_points_and_can_be_changed_until_it_is_routed() {
    run(1, async |world| {
        let crowd: Vec<String> = (0..150).map(|number| format!("nobodys{number}")).collect();
        let crowd: Vec<&str> = crowd.iter().map(String::as_str).chain(["a1", "b1"]).collect();
        let mixed =
            [&["a1", "b1", "c1"][..], &crowd].map(|it| world.post("a", "Plain", note("Plain", it, "", "x", "1")));
        let unknown = world.post("c", "Plain", note("Plain", &["nobodys"], "", "", "1"));
        poll_and_wait(world, 5).await;
        for id in mixed {
            let told = world.retry_as(id, "c").await;
            let names_owners = |why: &str| why.contains("a has a1") && why.contains("b has b1");
            assert!(matches!(&told, Mended::Refused(why) if names_owners(why)), "{told:?}");
        }
        world.retry_as(unknown, "a").await;
        sleep(5).await;
        assert_eq!(shown(world, unknown), "failed no_receiver");
        world.configure(|config| config.namespaces.get_mut("b").unwrap().routes[6].when = None).await;
        world.retry_as(unknown, "b").await;
        sleep(5).await;
        assert_eq!(namespaces_served(world), ["b"]);
        assert!(matches!(world.retry_as(unknown, "a").await, Mended::Refused(_)));
    });
}

#[test]
fn a_choice_made_before_the_document_was_read_is_checked_when_it_is() {
    run(1, async |world| {
        let [head, held] = [["a1", "b1"]; 2].map(|it| world.post("a", "Ordered", note("Ordered", &it, "p", "x", "1")));
        poll_and_wait(world, 5).await;
        assert!(matches!(world.retry_as(held, "c").await, Mended::Done(_)));
        world.cancel(head, false).await;
        sleep(5).await;
        assert_eq!((shown(world, held).as_str(), calls(world)), ("failed foreign_datasource", vec![]));
        assert!(super::detail(world, held).contains("a has a1; b has b1"), "it names every owner");
    });
}

#[test]
fn a_worker_that_began_before_an_apply_leaves_later_messages_alone() {
    for mode in [InboundToOutbound::Never, InboundToOutbound::Always] {
        run(1, async |world| {
            world
                .configure(|config| {
                    config.tuning = gridpost_domain::Tuning { inbound_to_outbound: mode, inbound_parallel: 1 }
                })
                .await;
            let root = if mode == InboundToOutbound::Never { "Plain" } else { "Ordered" };
            let slow = post(world, root, "p", "x");
            reply_to(world, slow, Reaction::AcceptSlowly, 1);
            poll_and_wait(world, 1).await;
            world.folder.borrow_mut().datasources.get_mut("a").unwrap().insert("new".into());
            world.configure(|config| gridpost_simulation::add_wide_routes(config, 1)).await;
            let later = world.post("a", root, note(root, &["new"], "p", "w", "1"));
            poll_and_wait(world, 20).await;
            assert_eq!((arrivals(world), namespaces_served(world)), (vec![slow, later], vec!["a".to_owned(); 2]));
        });
    }
}

#[test]
fn a_list_that_answers_after_an_apply_is_read_under_the_new_schedule() {
    run(1, async |world| {
        world.state().list_delay = Duration::from_secs(5);
        let change = async {
            sleep(1).await;
            world.configure(|config| config.schedules[0].namespaces[0].fallback = None).await;
            world.post("a", "Plain", note("Plain", &["nobodys"], "", "x", "1"))
        };
        let (_, id) = tokio::join!(world.poll(false), change);
        sleep(5).await;
        assert_eq!(shown(world, id), "failed unknown_datasource");
    });
}

#[test]
fn force_gives_a_namespace_anothers_points_and_a_replay_stays_where_its_original_is() {
    run(1, async |world| {
        let id = world.post("a", "Plain", note("Plain", &["a1", "b1"], "", "x", "1"));
        let c = "c".parse::<NamespaceId>().unwrap();
        poll_and_wait(world, 5).await;
        world
            .as_operator("ann", async |it| it.retry(id, Some(&Choice { namespace: c.clone(), is_forced: true })).await)
            .await;
        sleep(5).await;
        world.replay(id, None).await;
        sleep(5).await;
        assert_eq!(namespaces_served(world), ["c", "c"]);
    });
}

#[test]
fn a_submitter_is_not_told_whose_a_point_is() {
    run(1, async |world| {
        let (sent, _) = world.submit("a", note("Quick", &["a1", "c1"], "", "x", "1")).await;
        assert_eq!(detail(world, sent.id), "it is not one namespace's: a does not have c1; a has a1");
    });
}

#[test]
fn a_point_that_two_applies_have_moved_during_one_invocation_is_judged_by_the_latest() {
    run(1, async |world| {
        let tuning = gridpost_domain::Tuning { inbound_to_outbound: InboundToOutbound::Never, inbound_parallel: 1 };
        world.configure(|config| config.tuning = tuning).await;
        let slow = post(world, "Plain", "", "x");
        reply_to(world, slow, Reaction::AcceptSlowly, 1);
        poll_and_wait(world, 1).await;
        let moved = world.post("a", "Plain", note("Plain", &["a2"], "", "x", "1"));
        world.poll(true).await;
        world.folder.borrow_mut().datasources.get_mut("c").unwrap().insert("a2".into());
        for second in [1, 2] {
            let switch = jiff::Timestamp::from_second(second).ok();
            for (name, valid_from, valid_to) in [("a", None, switch), ("c", switch, None)] {
                let dates = gridpost_domain::Interval { valid_from, valid_to }.into();
                world.folder.borrow_mut().dates.get_mut(name).unwrap().insert("a2".into(), dates);
            }
            world.publish().await;
        }
        sleep(30).await;
        assert_eq!((shown(world, moved).as_str(), arrivals(world)), ("failed spans_owners", vec![slow]));
    });
}
