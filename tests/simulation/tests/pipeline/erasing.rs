//! Erasure and `keep_for`, crossed with the other features. The storm crosses them at random too.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;

use gridpost_config::{Config, ProtocolName};
use gridpost_domain::MessageId;
use gridpost_ledger::keys;
use gridpost_operator::{Obstacle, Tally};
use gridpost_runtime::ports::Blob;
use gridpost_simulation::erasing::{erasure_of, stored_readings};
use gridpost_simulation::features::{ExchangeSetting, MeterSetting};
use gridpost_simulation::meters::{self, Series, document};
use gridpost_simulation::model_receiver::book_of;
use gridpost_simulation::sending::offer;
use gridpost_simulation::twin::exchange::{Form, Habit, Naming};
use gridpost_simulation::twin::{Fault, Operation, Reaction, World, run};

use super::{HOUR, calls, shown};

const DAY: std::time::Duration = HOUR.saturating_mul(24);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Way {
    Command,
    KeepFor,
}

/// All of `b`'s readings are to go, in either way.
fn in_both_ways(story: impl AsyncFn(&Rc<World>, Way)) {
    for way in [Way::Command, Way::KeepFor] {
        run(1, async |world| {
            MeterSetting::PROVIDER.publish(world).await;
            story(world, way).await;
        });
    }
}

async fn erase(world: &World, way: Way) -> Option<Tally> {
    world.jump(DAY * 3).await;
    if way == Way::Command {
        return world.erase(&erasure_of("b", None, None)).await;
    }
    let keep_for = Some("1d".to_owned().try_into().unwrap());
    world.configure(|config: &mut Config| config.namespaces.get_mut("b").unwrap().keep_for = keep_for).await;
    world.expire().await
}

async fn carry(world: &Rc<World>, points: &[&str]) -> MessageId {
    let id =
        meters::post(world, document("k", 1, "p", &Vec::from_iter(points.iter().map(|point| Series::of(point, 7)))));
    world.run_minutes(2).await;
    id
}

/// Each point and hour of which any version of any object has a reading.
fn stored(world: &World) -> Vec<String> {
    let bookings = stored_readings(&world.state()).into_values().flatten();
    Vec::from_iter(BTreeSet::from_iter(
        bookings.map(|it| format!("{} {}", it.slot.point, it.slot.start.strftime("%-H"))),
    ))
}

fn obstacles(tally: Option<Tally>) -> BTreeSet<Obstacle> {
    tally.unwrap().held.iter().map(|held| held.obstacle).collect()
}

const OF_C: [&str; 4] = ["of-c 0", "of-c 1", "of-c 2", "of-c 3"];

#[test]
fn a_crash_after_any_write_leaves_what_the_next_run_finishes() {
    for way in [Way::Command, Way::KeepFor] {
        let strike = |victim: u32| {
            run(1, async |world| {
                MeterSetting::PROVIDER.publish(world).await;
                let id = carry(world, &["of-b", "of-c"]).await;
                let count = Rc::new(Cell::new(0));
                let counted = count.clone();
                world.state().faults = Box::new(move |operation, _| {
                    let is_write = matches!(operation, Operation::Commit | Operation::WriteBlob);
                    (is_write && counted.replace(counted.get() + 1) == victim).then_some(Fault::CrashAfter)
                });
                let is_cut_short = erase(world, way).await.is_none();
                world.state().end_faults();
                erase(world, way).await.unwrap();
                assert_eq!(stored(world), OF_C, "{way:?}, after write {victim}");
                let marks = [id, id.part(0), id.part(1)].map(|id| world.message(id).erased().map(|it| it.to_string()));
                assert_eq!(marks.each_ref().map(Option::as_deref), [Some("partly"), Some("wholly"), None]);
                assert!(!world.state().items.keys().any(|key| key.partition == "point#of-b"));
                is_cut_short
            })
        };
        assert!((0..).take_while(|victim| strike(*victim)).count() > 10);
    }
}

#[test]
fn an_unfinished_message_keeps_its_readings_until_they_are_delivered() {
    in_both_ways(async |world, way| {
        world.state().receiver = Box::new(|_, _| Reaction::Refuse);
        let id = carry(world, &["of-b"]).await;
        assert_eq!((obstacles(erase(world, way).await), stored(world).len()), ([Obstacle::Unfinished].into(), 4));
        world.state().end_faults();
        world.retry(id).await;
        world.run_minutes(2).await;
        assert_eq!(book_of(&world.state(), "b", "x").len(), 4);
        assert_eq!((obstacles(erase(world, way).await), stored(world).len()), ([].into(), 0));
    });
}

#[test]
fn readings_that_are_to_be_reassigned_reach_their_new_owner() {
    in_both_ways(async |world, way| {
        meters::give(world, "m1", "c").await;
        carry(world, &["m1"]).await;
        meters::switch(world, "m1", Some("c"), 2, Some("b")).await;
        assert_eq!((obstacles(erase(world, way).await), stored(world).len()), ([Obstacle::ToBeReassigned].into(), 4));
        world.reassign().await;
        world.run_minutes(2).await;
        assert_eq!(book_of(&world.state(), "b", "x").len(), 2);
        // Also from the record of the namespace that got them first.
        assert_eq!(obstacles(erase(world, way).await), [].into());
        assert_eq!(stored(world), ["m1 0", "m1 1"]);
        assert!(!world.reassign().await);
    });
}

#[test]
fn a_late_switch_after_an_erasure_that_was_cut_short_leaves_reassign_nothing_to_give() {
    run(1, async |world| {
        MeterSetting::PROVIDER.publish(world).await;
        let id = carry(world, &["of-b"]).await;
        let mut writes = 0;
        // The audit, the note of the step, the record and the payload.
        world.state().faults = Box::new(move |operation, _| {
            writes += u32::from(operation == Operation::WriteBlob);
            (writes == 4).then_some(Fault::CrashAfter)
        });
        assert!(world.erase(&erasure_of("b", Some("of-b"), None)).await.is_none());
        assert!(world.state().data[&keys::payload(id)].marks.is_wholly_erased());
        world.state().end_faults();
        meters::give(world, "of-b", "c").await;
        assert!(!world.reassign().await);
    });
}

#[test]
fn neither_a_replay_nor_a_hub_that_still_lists_it_brings_an_erased_reading_back() {
    in_both_ways(async |world, way| {
        let bundle = carry(world, &["of-b", "of-c"]).await;
        let own = meters::post(world, document("own", 1, "p", &[Series::of("of-b", 8)]));
        world.run_minutes(2).await;
        world.replay(bundle, None).await;
        world.run_minutes(2).await;
        erase(world, way).await.unwrap();
        assert_eq!(stored(world), OF_C);

        let gets = world.state().gets.len();
        let before = calls(world).len();
        for id in [own, bundle.part(0), bundle] {
            world.replay(id, None).await;
        }
        for _ in 0..2 {
            world.run_minutes(2).await;
            world.jump(DAY * 200).await;
        }
        let namespaces =
            Vec::from_iter(world.state().deliveries[before..].iter().map(|call| call.namespace().to_owned()));
        assert_eq!((namespaces, stored(world)), (vec!["c".to_owned()], OF_C.map(String::from).to_vec()));
        assert_eq!(world.state().gets.len(), gets);
    });
}

#[test]
fn a_cancelled_document_goes_by_when_it_was_measured_and_a_damaged_one_by_when_it_came() {
    run(1, async |world| {
        MeterSetting::PROVIDER.publish(world).await;
        let whole = document("k", 1, "p", &[Series::of("of-b", 7)]);
        let damaged = world.submit("b", whole.clone()).await.0.id;
        world.state().data.get_mut(&keys::payload(damaged)).unwrap().bytes.truncate(300);
        world.state().rings.clear();
        let unread = world.submit("b", whole).await.0.id;
        for id in [damaged, unread] {
            world.cancel(id, false).await;
        }
        let erased = || [damaged, unread].map(|id| world.message(id).erased().is_some());
        world.erase(&erasure_of("b", Some("of-b"), Some(meters::HOURS))).await.unwrap();
        assert_eq!(erased(), [false, true]);
        world.erase(&erasure_of("b", Some("of-b"), None)).await.unwrap();
        assert_eq!(erased(), [true, true]);
    });
}

#[test]
fn each_branchs_mapped_body_goes_after_its_messages_have_left_the_ledger() {
    run(1, async |world| {
        MeterSetting { is_branched: true, ..MeterSetting::PROVIDER }.publish(world).await;
        carry(world, &["of-b", "of-c"]).await;
        let deliveries = world.state().deliveries.clone();
        for call in &deliveries {
            for _ in 0..2 {
                world
                    .services
                    .data
                    .replace(&keys::mapped(call.message_id), Blob::new("7 kWh", "text/plain"))
                    .await
                    .unwrap();
            }
        }
        world.jump(DAY * 200).await;
        world.erase(&erasure_of("b", Some("of-b"), None)).await.unwrap();
        assert_eq!(deliveries.len(), 4);
        for call in deliveries {
            let versions = world.services.data.versions(&keys::mapped(call.message_id)).await.unwrap();
            assert_eq!(versions.len(), if call.namespace() == "b" { 0 } else { 2 });
        }
    });
}

#[test]
fn only_what_was_measured_before_the_date_goes() {
    run(1, async |world| {
        MeterSetting::PROVIDER.publish(world).await;
        carry(world, &["of-b"]).await;
        world.erase(&erasure_of("b", Some("of-b"), Some(3))).await.unwrap();
        assert_eq!(stored(world), ["of-b 3"]);
        world.erase(&erasure_of("c", Some("of-b"), None)).await.unwrap();
        assert_eq!(stored(world), ["of-b 3"]);
    });
}

#[test]
fn a_document_that_was_sent_to_a_hub_goes_with_its_request_and_with_what_the_answer_quotes() {
    run(1, async |world| {
        let setting = ExchangeSetting { protocol: ProtocolName::MmcHub, accepts_silence: false };
        world.configure(|config| setting.apply_to(config)).await;
        let habit = Habit { naming: Naming::OurId, form: Form::Plain, delay: Default::default(), copies: 1 };
        world.state().exchange.habits.insert("bad 7654321".to_owned(), habit);
        let (sent, _) = world.submit("b", offer("doc", "bad 7654321")).await;
        world.run_minutes(3).await;
        assert_eq!(shown(world, sent.id), "refused hub_refused");
        let holders = || {
            let state = world.state();
            let holding =
                state.data.iter().filter(|(_, blob)| String::from_utf8_lossy(&blob.bytes).contains("7654321"));
            holding.count() + state.old_versions.values().flatten().flatten().count()
        };
        assert!(holders() >= 3);
        world.erase(&erasure_of("b", None, None)).await.unwrap();
        assert_eq!(holders(), 0);
    });
}
