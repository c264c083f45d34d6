//! Which value is the current one.

use gridpost_domain::{Code, Interval, Pair, State};
use gridpost_ledger::Happened;
use gridpost_ledger::commands::Mended;
use gridpost_operator::{CurrentReading, Filter, ReadingsQuery};
use gridpost_simulation::meters::{Series, give, switch};
use gridpost_simulation::twin::{Reaction, World, run};
use gridpost_simulation::{listed, meters};

use crate::crossings::{got, values, version};
use crate::{reply_to, shown, sleep};
use gridpost_simulation::features::{MeterSetting, Queues};

/// Each as its point, direction, first hour, last hour and value.
async fn current(world: &World, namespace: &str, hours: std::ops::Range<i64>) -> Vec<String> {
    let span = Interval::between(meters::hour(hours.start), meters::hour(hours.end));
    let query = ReadingsQuery { namespace: &namespace.parse().unwrap(), span, datasource: None, message_type: None };
    let line = |CurrentReading { reading, .. }: CurrentReading| {
        let [start, end] = [reading.start, reading.end].map(|time| time.duration_since(meters::hour(0)).as_hours());
        let labels = &reading.labels;
        format!(
            "{} {} {start}-{end} {}",
            labels.datasource.as_ref().unwrap(),
            labels.direction.as_ref().unwrap(),
            reading.quantity.unwrap()
        )
    };
    world.current_readings(&query).await.into_iter().map(line).collect()
}

#[test]
fn a_correction_replaces_only_the_readings_with_its_labels_and_intervals() {
    run(1, async |world| {
        MeterSetting::PROVIDER.publish(world).await;
        let document = |key, series: Series| meters::document(key, 1, "p", &[series]);
        meters::post(world, document("first", Series::of("of-b", 1)));
        meters::post(world, document("correction", Series { hours: 1..2, ..Series::of("of-b", 2) }));
        meters::post(world, document("feed-in", Series { hours: 0..1, direction: "E18", ..Series::of("of-b", 3) }));
        let total = document("total", Series { hours: 0..1, ..Series::of("of-b", 4) });
        meters::post(world, total.replace("PT1H", "PT4H").replace("T01:00:00Z", "T04:00:00Z"));
        world.run_minutes(1).await;
        let mut readings = current(world, "b", 0..3).await;
        readings[..2].sort();
        assert_eq!(
            readings,
            ["of-b E17 0-1 1", "of-b E18 0-1 3", "of-b E17 0-4 4", "of-b E17 1-2 2", "of-b E17 2-3 1"]
        );
    });
}

#[test]
fn a_namespace_is_shown_what_it_owned_even_before_reassign() {
    run(1, async |world| {
        MeterSetting::PROVIDER.publish(world).await;
        give(world, "moving", "b").await;
        values(world, 1, &["moving"]);
        world.run_minutes(1).await;
        switch(world, "moving", Some("b"), 2, Some("c")).await;
        assert_eq!(
            [current(world, "b", 1..3).await, current(world, "c", 1..3).await],
            [["moving E17 1-2 1"], ["moving E17 2-3 1"]]
        );
    });
}

#[test]
fn what_was_cancelled_counts_only_if_a_receiver_may_have_had_it() {
    for (is_branched, reaction, expected) in
        [(false, Reaction::Refuse, 1), (false, Reaction::Hang, 2), (true, Reaction::Refuse, 2)]
    {
        run(1, async |world| {
            MeterSetting { is_branched, ..MeterSetting::PROVIDER }.publish(world).await;
            crate::allow_attempts(world, 1).await;
            values(world, 1, &["of-b"]);
            let id = values(world, 2, &["of-b"]);
            let pair = Pair { receiver: "one".parse().unwrap(), interface: "y".parse().unwrap() };
            let delivery = if is_branched { id.branch(&pair) } else { id };
            reply_to(world, delivery, reaction, 1);
            world.run_minutes(1).await;
            assert!(matches!(world.cancel(delivery, false).await, Mended::Done(_)));
            assert_eq!(current(world, "b", 0..1).await, [format!("of-b E17 0-1 {expected}")]);
        });
    }
}

#[test]
fn neither_a_replay_nor_a_copy_makes_a_document_new() {
    run(1, async |world| {
        MeterSetting::PROVIDER.publish(world).await;
        let first = version(world, 2, &["of-b"]);
        values(world, 7, &["of-b"]);
        let [copy, outdated] = [2, 1].map(|number| version(world, number, &["of-b"]));
        world.run_minutes(1).await;
        for id in [first, copy, outdated] {
            world.replay(id, None).await;
            sleep(20).await;
        }
        assert_eq!(got(world, "b"), [2, 7, 2, 7, 2, 7, 1, 7]);
        assert_eq!(current(world, "b", 0..1).await, ["of-b E17 0-1 7"]);
    });
}

#[test]
fn an_old_version_ranks_below_a_newer_one_that_went_to_the_former_owner() {
    run(1, async |world| {
        MeterSetting { split: None, ..MeterSetting::PROVIDER }.publish(world).await;
        for (owner, number) in [("b", 2), ("c", 1)] {
            give(world, "moving", owner).await;
            version(world, number, &["moving"]);
            world.run_minutes(1).await;
        }
        world.reassign().await;
        sleep(20).await;
        assert_eq!(got(world, "c"), [1, 2]);
    });
}

#[test]
fn a_copy_that_goes_to_the_new_owner_is_no_newer_for_that() {
    run(1, async |world| {
        MeterSetting { split: None, ..MeterSetting::PROVIDER }.publish(world).await;
        give(world, "moving", "b").await;
        let [.., copy] = [1, 2, 1].map(|value| values(world, value, &["moving"]));
        world.run_minutes(1).await;
        give(world, "moving", "c").await;
        world.replay(copy, None).await;
        sleep(20).await;
        assert_eq!(current(world, "c", 0..1).await, ["moving E17 0-1 2"]);
    });
}

#[test]
fn a_newer_value_on_another_queue_goes_again_after_the_older_one() {
    run(1, async |world| {
        MeterSetting { queues: Queues::AsStated, ..MeterSetting::PROVIDER }.publish(world).await;
        let old = values(world, 1, &["of-b"]);
        reply_to(world, old, Reaction::Refuse, 1);
        meters::post(world, meters::document("other", 1, "q", &[Series { hours: 1..2, ..Series::of("of-b", 2) }]));
        world.run_minutes(1).await;
        world.retry(old).await;
        sleep(20).await;
        assert_eq!(
            (got(world, "b"), shown(world, old), world.message(old).attempts()),
            (vec![2, 1, 2], "delivered".to_owned(), 2)
        );
        assert!(matches!(world.message(old).history().last().unwrap().happened, Happened::FollowedUp { count: 1, .. }));
    });
}

/// The receiver takes the retry of the newer one for a repeat, so that alone would not mend it.
#[test]
fn a_newer_value_whose_call_timed_out_goes_again_too() {
    for seed in 0..8 {
        run(seed, async |world| {
            MeterSetting { queues: Queues::AsStated, ..MeterSetting::PROVIDER }.publish(world).await;
            crate::allow_attempts(world, 1).await;
            let old = values(world, 1, &["of-b"]);
            let new = meters::post(world, meters::document("other", 1, "q", &[Series::of("of-b", 2)]));
            world.state().receiver =
                Box::new(move |call, _| if call.message_id == old { Reaction::Refuse } else { Reaction::Hang });
            world.run_minutes(1).await;
            world.state().end_faults();
            for id in [old, new] {
                world.retry(id).await;
                sleep(20).await;
            }
            assert_eq!(got(world, "b").last(), Some(&2));
        });
    }
}

#[test]
fn corrections_that_arrive_in_order_are_each_delivered_once_however_long_they_wait() {
    run(1, async |world| {
        MeterSetting { is_branched: true, ..MeterSetting::PROVIDER }.publish(world).await;
        world.configure(|config| config.receivers.get_mut("one").unwrap().enabled = false).await;
        for value in 1..=5 {
            values(world, value, &["of-b", "of-c"]);
        }
        world.run_minutes(2).await;
        world.configure(|config| config.receivers.get_mut("one").unwrap().enabled = true).await;
        world.run_minutes(1).await;
        assert_eq!(got(world, "b"), [1, 2, 3, 4, 5]);
    });
}

/// The index cannot say which of such series replaces which.
#[test]
fn a_follow_up_of_series_with_many_gaps_sends_each_once() {
    run(1, async |world| {
        MeterSetting::PROVIDER.publish(world).await;
        let post = |value: u32| {
            let series = Vec::from_iter(
                (0..50).map(|number| Series { hours: 2 * number..2 * number + 1, ..Series::of("of-b", value) }),
            );
            meters::post(world, meters::document(&value.to_string(), 1, "p", &series))
        };
        let [first, ..] = [1, 2, 3, 4, 5].map(post);
        world.run_minutes(1).await;
        world.replay(first, None).await;
        world.run_minutes(2).await;
        assert_eq!(got(world, "b")[5..], [1, 2, 3, 4, 5]);
        assert_eq!(current(world, "b", 97..99).await, ["of-b E17 98-99 5"]);
    });
}

#[test]
fn readings_come_by_point_from_bundles_that_each_hold_an_hour_of_many() {
    run(1, async |world| {
        MeterSetting::PROVIDER.publish(world).await;
        let points = Vec::from_iter((0..100).map(|number| format!("p{number:03}")));
        for point in &points {
            meters::set_owners(&mut world.folder.borrow_mut(), point, [Some("b"); 4]);
        }
        world.publish().await;
        let has_reported = |number: usize, hour: i64| (number as i64 + hour) % 3 != 0;
        for hour in 0..4 {
            let some = points.iter().enumerate().rev().filter(|(number, _)| has_reported(*number, hour));
            let series = Vec::from_iter(
                some.map(|(number, point)| Series { hours: hour..hour + 1, ..Series::of(point, number as u32) }),
            );
            meters::post(world, meters::document(&hour.to_string(), 1, "p", &series));
        }
        world.run_minutes(1).await;
        let mut expected = Vec::new();
        for (number, point) in points.iter().enumerate() {
            let hours = (0..4).filter(|hour| has_reported(number, *hour));
            expected.extend(hours.map(|hour| format!("{point} E17 {hour}-{} {number}", hour + 1)));
        }
        assert_eq!(current(world, "b", 0..4).await, expected);
    });
}

#[test]
fn a_backfill_takes_only_what_counted_unless_its_filter_names_more() {
    run(1, async |world| {
        MeterSetting::PROVIDER.publish(world).await;
        let cancelled = values(world, 7, &["of-b"]);
        reply_to(world, cancelled, Reaction::Refuse, 1);
        let [delivered, copy, outdated] = [2, 2, 1].map(|number| version(world, number, &["of-b"]));
        world.run_minutes(1).await;
        world.cancel(cancelled, false).await;
        world.run_minutes(1).await;
        let by_state = |state| Filter { state: Some(state), ..Filter::default() };
        let by_code = Filter { code: Some(Code::Duplicate), ..Filter::default() };
        for (filter, expected) in [
            (Filter::default(), delivered),
            (by_code, copy),
            (by_state(State::Rejected), outdated),
            (by_state(State::Cancelled), cancelled),
        ] {
            let mut taken = Vec::new();
            for message in listed(world, &filter).await {
                let is_taken = world.as_operator("ann", async |it| it.is_to_be_replayed(&filter, &message).await).await;
                taken.extend(is_taken.then_some(message.id()));
            }
            assert_eq!(taken, [expected]);
        }
    });
}
