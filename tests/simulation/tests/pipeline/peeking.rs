//! A hub that takes no acknowledgement, and forgets what is dequeued.

use std::rc::Rc;

use gridpost_config::{ProtocolName, SplitBy};
use gridpost_domain::{MessageId, OnUnknownDatasource, Qos};
use gridpost_ledger::commands::Cancellation;
use gridpost_operator::health::Health;
use gridpost_operator::{Filter, Kind};
use gridpost_simulation::bundles::{self, add_route, bundle};
use gridpost_simulation::twin::{World, run};
use gridpost_simulation::{listed, note};

use super::{HOUR, arrivals, poll_and_wait, shown, sleep};
use gridpost_simulation::features::ExchangeSetting;

async fn set_up(world: &World) {
    world
        .configure(|config| {
            ExchangeSetting { protocol: ProtocolName::Datahub, accepts_silence: false }.apply_to(config)
        })
        .await;
}

fn post(world: &World, text: String) -> MessageId {
    let now = world.now();
    world.state().exchange.post(text, now)
}

async fn unheard(world: &Rc<World>) -> Vec<MessageId> {
    sleep(10).await;
    let found = listed(world, &Filter { kind: Some(Kind::Unheard), ..Filter::default() }).await;
    let health = world.as_operator("ann", async |it| Health::read(it.store, it.config, usize::MAX).await).await;
    assert_eq!(health.namespaces.values().map(|it| it.unheard).sum::<usize>(), found.len());
    found.iter().map(|message| message.id()).collect()
}

#[test]
fn a_rejection_that_nobody_hears_of_stays_in_sight_until_it_is_replayed_or_dismissed() {
    run(1, async |world| {
        set_up(world).await;
        let [replayed, dismissed] = ["x", "y"].map(|value| post(world, note("Ordered", &["a1"], "p", "x", value)));
        poll_and_wait(world, 5).await;
        world.jump(24 * 400 * HOUR).await;
        assert_eq!(unheard(world).await.len(), 2);

        world.cancel(dismissed, false).await;
        assert_eq!(unheard(world).await.len(), 2, "it takes a reason");
        let cancellation = Cancellation { reject: false, reason: Some("a test of theirs".into()) };
        world.as_operator("ann", async |it| it.cancel(dismissed, &cancellation).await).await;
        assert_eq!(
            (unheard(world).await, shown(world, dismissed).as_str()),
            (vec![replayed], "rejected schema_invalid")
        );

        world.replay(replayed, None).await;
        let left = unheard(world).await;
        assert_eq!(Vec::from_iter(left.iter().map(|id| world.message(*id).replay().unwrap().of)), [replayed]);
    });
}

#[test]
fn an_invalid_series_holds_up_no_other_not_even_its_owners() {
    let faults = [("<position>2<", "<position>9<"), ("PT1H", "hourly"), ("2026-02-28T23:00Z", "yesterday")];
    for (old, new) in faults {
        run(1, async |world| {
            let qos = Qos::ExactlyOnceInOrder;
            let on_unknown = OnUnknownDatasource::Error;
            bundles::Setting { by: SplitBy::Namespace, qos, has_queue_for_each_point: false, on_unknown }
                .publish(world)
                .await;
            world.configure(|config| add_route(config, "c")).await;
            set_up(world).await;
            world.configure(|config| config.schedules[0].message_types.push("Bundle".parse().unwrap())).await;
            let id = post(world, bundle(&["b1", "b2", "switching", "c1"]).replacen(old, new, 1));
            poll_and_wait(world, 20).await;
            let fates = [0, 1, 2]
                .map(|index| format!("{} {}", world.message(id.part(index)).namespace(), shown(world, id.part(index))));
            assert_eq!(fates, ["b rejected invalid_series", "b delivered", "c delivered"], "{new}");
            assert_eq!(unheard(world).await, [id.part(0)]);
        });
    }
}

#[test]
fn a_damaged_peek_is_peeked_again_and_never_dequeued_unconfirmed() {
    run(1, async |world| {
        set_up(world).await;
        let id = post(world, note("Ordered", &["a1"], "p", "x", "1"));
        world.state().exchange.cuts = [30, 40, 50].into();
        assert!(world.poll(true).await.unwrap()[0].errors[0].contains("differ"));
        assert!(!world.state().exchange.mailbox[0].is_gone);
        poll_and_wait(world, 5).await;
        assert_eq!(arrivals(world), [id]);
    });
}

#[test]
fn the_whole_document_is_used_once_where_a_damaged_one_was_stored_and_not_dequeued() {
    run(1, async |world| {
        set_up(world).await;
        let damaged = post(world, note("Ordered", &["a1"], "p", "x", "1"));
        world.state().exchange.cuts = [30, 30].into();
        world.state().exchange.refuses_dequeues = true;
        poll_and_wait(world, 5).await;
        assert_eq!((shown(world, damaged).as_str(), arrivals(world).len()), ("rejected not_well_formed", 0));
        poll_and_wait(world, 5).await;
        world.state().exchange.refuses_dequeues = false;
        poll_and_wait(world, 5).await;
        assert_eq!((arrivals(world).len(), unheard(world).await.len()), (1, 0));
        assert!(world.state().exchange.mailbox[0].is_gone);
    });
}
