//! The last check where it meets retries, replays, late switches and a namespace that is removed.

use gridpost_config::SplitBy;
use gridpost_domain::{Fallback, Interval, NamespaceId, OnUnknownDatasource, Pair, Qos};
use gridpost_ledger::Choice;
use gridpost_ledger::commands::Mended;
use gridpost_operator::{Filter, search};
use gridpost_runtime::datasources::Datasources;
use gridpost_simulation::bundles::{Setting, add_route, post_bundle};
use gridpost_simulation::twin::run;

use super::*;

const ONE_QUEUE: Setting = Setting {
    by: SplitBy::Namespace,
    qos: Qos::ExactlyOnceInOrder,
    has_queue_for_each_point: false,
    on_unknown: OnUnknownDatasource::Error,
};

fn served(world: &World) -> Vec<String> {
    world.state().deliveries.iter().map(|call| call.headers["Gridpost-Namespace"].clone()).collect()
}

async fn give(world: &World, point: &str, owner: Option<&str>) {
    for (namespace, points) in &mut world.folder.borrow_mut().datasources {
        points.remove(point);
        points.extend((Some(namespace.as_str()) == owner).then(|| point.into()));
    }
    world.publish().await;
}

async fn pause(world: &World, is_paused: bool) {
    world.configure(|config| config.receivers.values_mut().for_each(|it| it.enabled = !is_paused)).await;
}

/// Its audit, and the messages that are listed under it.
async fn shown_to(world: &Rc<World>, namespace: &str) -> String {
    world.run_minutes(2).await;
    let filter = Filter { namespace: namespace.parse().ok(), ..Filter::default() };
    let mut shown = String::new();
    search(&world.services, &filter, |page| page.iter().for_each(|it| shown += &format!("{:?}", it.datasources())))
        .await
        .unwrap();
    let state = world.state();
    let audit = state.audit.iter().filter(|(key, _)| key.starts_with(&format!("audit/namespace={namespace}/")));
    shown + &String::from_iter(audit.map(|(_, blob)| String::from_utf8_lossy(&blob.bytes)))
}

#[test]
fn a_delivery_that_waits_is_stopped_once_its_point_is_anothers() {
    for to in ["x", "xz"] {
        run(1, async |world| {
            pause(world, true).await;
            let [moved, kept] = ["a1", "a2"].map(|it| world.post("a", "Plain", note("Plain", &[it], "", to, "1")));
            poll_and_wait(world, 5).await;
            give(world, "a1", Some("b")).await;
            pause(world, false).await;
            sleep(10).await;
            let of = |id| {
                Vec::from_iter(
                    world
                        .state()
                        .messages
                        .values()
                        .filter(|it| it.pair().is_some() && it.payload_id() == id)
                        .map(|it| it.id()),
                )
            };
            assert_eq!(calls(world).len(), to.len());
            assert!(of(kept).iter().all(|id| shown(world, *id) == "delivered"));
            assert!(of(moved).iter().all(|id| shown(world, *id) == "failed foreign_datasource"));
        });
    }
}

#[test]
fn a_change_by_command_stops_a_waiting_delivery_too_and_only_force_sends_it() {
    run(1, async |world| {
        let store = &world.services.store;
        let a = &"a".parse::<NamespaceId>().unwrap();
        let b = &"b".parse::<NamespaceId>().unwrap();
        let id = world.post("a", "Plain", note("Plain", &["nobodys"], "", "x", "1"));
        reply_to(world, id, Reaction::Refuse, 1);
        poll_and_wait(world, 5).await;
        let added = [("nobodys".into(), Default::default())].into();
        Datasources { store, namespace: a }.set(added, "ann", &|_| {}).await.unwrap();
        for _ in 0..2 {
            world.retry_as(id, "b").await;
            sleep(5).await;
            assert_eq!((shown(world, id).as_str(), arrivals(world)), ("failed foreign_datasource", vec![]));
        }
        let elsewhere = world
            .as_operator("ann", async |it| it.retry(id, Some(&Choice { namespace: a.clone(), is_forced: true })).await)
            .await;
        assert!(matches!(elsewhere, Mended::Refused(_)));
        world
            .as_operator("ann", async |it| it.retry(id, Some(&Choice { namespace: b.clone(), is_forced: true })).await)
            .await;
        sleep(5).await;
        assert_eq!(arrivals(world), [id]);
    });
}

#[test]
fn a_replay_goes_to_todays_owner_and_stays_if_there_is_none() {
    for (owner, expected) in [(Some("b"), "b"), (None, "a")] {
        run(1, async |world| {
            let id = post(world, "Plain", "", "x");
            poll_and_wait(world, 5).await;
            give(world, "a1", owner).await;
            world.replay(id, None).await;
            sleep(5).await;
            assert_eq!(served(world), ["a", expected]);
        });
    }
}

#[test]
fn a_replay_to_one_tenants_receiver_never_takes_what_has_become_anothers() {
    run(1, async |world| {
        let id = post(world, "Plain", "", "x");
        poll_and_wait(world, 5).await;
        let pair: Pair = world.message(id).pair().cloned().unwrap();
        world.configure(|config| config.namespaces.get_mut("b").unwrap().routes.clear()).await;
        give(world, "a1", Some("b")).await;
        world.replay(id, Some(pair)).await;
        sleep(5).await;
        let replay = world.state().messages.values().find(|it| it.replay().is_some()).unwrap().id();
        assert_eq!((shown(world, replay).as_str(), served(world)), ("failed namespace_not_allowed", vec!["a".into()]));
    });
}

#[test]
fn a_point_whose_dates_have_ended_is_unknown_and_holds_up_no_other() {
    for is_split in [false, true] {
        run(1, async |world| {
            if is_split {
                ONE_QUEUE.publish(world).await;
            }
            let ended = Interval { valid_from: None, valid_to: jiff::Timestamp::from_second(1).ok() };
            for (owner, point) in [("a", "a2"), ("b", "b2")] {
                world.folder.borrow_mut().dates.get_mut(owner).unwrap().insert(point.into(), ended.into());
            }
            world.publish().await;
            let ids = ["a2", "a1", "b2", "a2", "b1"]
                .map(|it| world.post("a", "Ordered", note("Ordered", &[it], "all", "x", "1")));
            poll_and_wait(world, 10).await;
            let unknown = "failed unknown_datasource";
            assert_eq!(ids.map(|id| shown(world, id)), [unknown, "delivered", unknown, unknown, "delivered"]);

            world.folder.borrow_mut().dates.get_mut("a").unwrap().clear();
            world.publish().await;

            sleep(10).await;
            assert_eq!(arrivals(world)[2..], [ids[0], ids[3]]);
        });
    }
}

#[test]
fn a_tenant_that_polls_is_shown_nothing_of_a_bundle_but_its_own_part() {
    run(1, async |world| {
        ONE_QUEUE.publish(world).await;
        world.configure(|config| add_route(config, "a")).await;
        let bundle = post_bundle(world, &["a1", "b1"]);
        world.post("a", "Plain", note("Plain", &["a1", "b1"], "", "x", "invalid"));
        world.post("a", "Plain", note("Plain", &["a1", "b1"], "", "x", "1"));
        poll_and_wait(world, 10).await;
        let of_a = shown_to(world, "a").await;
        assert!(of_a.contains("\"a1\"") && !of_a.contains("b1\"") && !of_a.contains("b has"), "{of_a}");
        assert!(!of_a.contains(&format!("payloads/{bundle}")), "{of_a}");
        assert!(shown_to(world, "gridpost.shared").await.contains(&format!("payloads/{bundle}")));
    });
}

#[test]
fn the_parts_of_a_namespace_that_is_removed_stay_its_own() {
    run(1, async |world| {
        ONE_QUEUE.publish(world).await;
        let [first, second] = [(); 2].map(|()| post_bundle(world, &["c1", "b1"]));
        let fallback = Fallback { namespace: "b".parse().unwrap(), verify: false };
        world.configure(|config| config.schedules[0].namespaces[0].fallback = Some(fallback)).await;
        poll_and_wait(world, 10).await;
        world.folder.borrow_mut().datasources.remove("c");
        world
            .configure(|config| {
                config.namespaces.remove("c");
                config.schedules.truncate(1);
                config.schedules[0].namespaces[0].owners.pop();
            })
            .await;
        world.retry(first.part(0)).await;
        sleep(10).await;
        assert_eq!(served(world), ["b", "b"]);
        assert_eq!([first, second].map(|id| shown(world, id.part(0))), ["failed unknown_namespace", "holding"]);
        assert_eq!(world.message(first.part(0)).namespace().as_str(), "c");
    });
}

#[test]
fn the_audit_of_a_part_that_changes_owner_names_no_other_tenant() {
    run(1, async |world| {
        ONE_QUEUE.publish(world).await;
        let id = post_bundle(world, &["c1", "b1"]).part(0);
        poll_and_wait(world, 10).await;
        assert!(shown_to(world, "c").await.contains("routes/c.json"));
        give(world, "c1", Some("b")).await;
        world.retry(id).await;
        let of_b = shown_to(world, "b").await;
        assert!(of_b.contains("no_receiver") && !of_b.contains("routes/c.json"), "{of_b}");
        assert_eq!(shown(world, id), "delivered");
    });
}
