//! One file a day, crossed with the other features. A run begins at 09:00, and the files are due at 09:30.

use std::collections::BTreeSet;
use std::rc::Rc;

use gridpost_domain::{Cutoff, MessageId};
use gridpost_ledger::commands::Mended;
use gridpost_operator::Obstacle;
use gridpost_simulation::collected::{Row, book_of_files, files_of};
use gridpost_simulation::erasing::{erasure_of, stored_readings};
use gridpost_simulation::features::MeterSetting;
use gridpost_simulation::meters::{self, FILES, Series, document, give, switch};
use gridpost_simulation::twin::{Reaction, ReceiverCall, World, run};
use gridpost_simulation::{broken_promises, calm};
use jiff::civil::{Time, time};

use crate::crossings::{values, version};
use crate::{HOUR, health, jump_to, shown, sleep};

const COLLECTING: MeterSetting = MeterSetting { collected_every: Some(1), ..MeterSetting::PROVIDER };

async fn collect_at(world: &World, at: Time) {
    COLLECTING.publish(world).await;
    let cutoff = Some(Cutoff::At(at));
    world
        .configure(|it| it.receivers.get_mut("one").unwrap().interfaces.get_mut(FILES).unwrap().collect = cutoff)
        .await;
}

async fn start(world: &World) {
    collect_at(world, time(9, 30, 0, 0)).await;
    give(world, "moving", "b").await;
}

/// Lets what was posted arrive, and then runs past 09:30 on that day of January.
async fn end_day(world: &Rc<World>, day: u32) {
    world.run_minutes(2).await;
    jump_to(world, &format!("2027-01-{day}T08:29:30Z")).await;
    world.run_minutes(4).await;
}

/// Each file's rows: a reading as its point, hour and value, and a withdrawal as its point and first hour.
fn rows(world: &World, namespace: &str) -> Vec<Vec<String>> {
    let show = |row| match row {
        Row::Reading(it) => format!("{} {} {}", it.slot.point, it.slot.start.strftime("%-H"), it.value),
        Row::Withdrawn { point, time } => format!("{point} withdrawn from {}", time.start.strftime("%-H")),
    };
    files_of(&world.state(), namespace).values().map(|file| file.rows().into_iter().map(show).collect()).collect()
}

fn names(world: &World, namespace: &str) -> Vec<String> {
    files_of(&world.state(), namespace).into_keys().map(str::to_owned).collect()
}

/// The value of each hour of `moving`, or 0, for one who has read a namespace's files in order.
fn held(world: &World, namespace: &str) -> [u32; 4] {
    let book = book_of_files(&world.state(), namespace);
    let value_at = |hour| book.iter().find(|(slot, _)| slot.point == "moving" && slot.start == meters::hour(hour));
    [0, 1, 2, 3].map(|hour| value_at(hour).map_or(0, |(_, value)| *value))
}

/// Oldest first.
fn file_ids(world: &World, namespace: &str) -> Vec<MessageId> {
    let state = world.state();
    let own = state.messages.values().filter(|message| message.namespace().as_str() == namespace);
    let mut files = Vec::from_iter(own.filter_map(|message| Some((message.collected_file()?.number, message.id()))));
    files.sort();
    files.into_iter().map(|(_, id)| id).collect()
}

fn correct(world: &World, hour: i64, value: u32) -> MessageId {
    let series = Series { hours: hour..hour + 1, ..Series::of("moving", value) };
    meters::post(world, document(&format!("correction {value}"), 1, "p", &[series]))
}

#[test]
fn each_namespace_gets_one_file_with_the_newest_value_of_each_reading() {
    run(1, async |world| {
        start(world).await;
        values(world, 1, &["moving", "of-c"]);
        correct(world, 2, 5);
        world.run_minutes(20).await;
        assert!(world.state().files.is_empty());
        end_day(world, 15).await;
        assert_eq!(rows(world, "b"), [["moving 0 1", "moving 1 1", "moving 2 5", "moving 3 1"]]);
        assert_eq!(rows(world, "c"), [["of-c 0 1", "of-c 1 1", "of-c 2 1", "of-c 3 1"]]);
        assert_eq!(names(world, "b"), ["b_Metered_0000000001_2027-01-15.csv"]);
    });
}

#[test]
fn a_day_with_nothing_has_no_file_and_a_correction_goes_into_the_next() {
    run(1, async |world| {
        start(world).await;
        values(world, 1, &["moving"]);
        end_day(world, 15).await;
        end_day(world, 16).await;
        correct(world, 2, 5);
        end_day(world, 17).await;
        assert_eq!(names(world, "b"), ["b_Metered_0000000001_2027-01-15.csv", "b_Metered_0000000002_2027-01-17.csv"]);
        assert_eq!(rows(world, "b")[1], ["moving 2 5"]);
    });
}

#[test]
fn a_file_that_collects_raises_no_alarm_but_one_that_is_overdue_does() {
    run(1, async |world| {
        collect_at(world, time(8, 0, 0, 0)).await;
        values(world, 1, &["of-b"]);
        world.run_minutes(2).await;
        world.configure(|config| config.receivers.get_mut("one").unwrap().enabled = false).await;
        jump_to(world, "2027-01-16T06:59:00Z").await;
        assert_eq!(health(world).await.namespaces["b"].oldest_unfinished_seconds, 0);
        jump_to(world, "2027-01-16T08:00:00Z").await;
        assert_eq!(health(world).await.namespaces["b"].oldest_unfinished_seconds / 60, 60);
    });
}

#[test]
fn the_time_of_day_gives_one_file_on_the_days_that_the_clock_changes() {
    // 02:30 does not exist on the first of these days, and comes twice on the second.
    for (midnight, due) in
        [("2027-03-27T23:00:00Z", "2027-03-28T01:30:00Z"), ("2027-10-30T22:00:00Z", "2027-10-31T00:30:00Z")]
    {
        run(1, async |world| {
            collect_at(world, time(2, 30, 0, 0)).await;
            jump_to(world, midnight).await;
            for value in 1..=10 {
                values(world, value, &["of-b"]);
                world.run_minutes(29).await;
            }
            let sent = Vec::from_iter(world.state().files.iter().map(|call| call.at));
            let minutes_late = sent.iter().map(|at| at.duration_since(due.parse().unwrap()).as_secs().div_euclid(180));
            assert_eq!(Vec::from_iter(minutes_late), [0], "{sent:?}");
        });
    }
}

#[test]
fn neither_a_replay_nor_an_outdated_version_brings_an_old_value_back() {
    run(1, async |world| {
        start(world).await;
        let first = version(world, 2, &["moving"]);
        correct(world, 1, 7);
        end_day(world, 15).await;
        let outdated = version(world, 1, &["moving"]);
        world.run_minutes(2).await;
        for id in [first, outdated] {
            world.replay(id, None).await;
            sleep(20).await;
        }
        end_day(world, 16).await;
        assert_eq!((names(world, "b").len(), held(world, "b")), (2, [2, 7, 2, 2]));
    });
}

#[test]
fn a_late_switch_puts_a_withdrawal_in_one_owners_next_file_and_the_readings_in_the_others() {
    run(1, async |world| {
        start(world).await;
        values(world, 1, &["moving"]);
        end_day(world, 15).await;
        switch(world, "moving", Some("b"), 2, Some("c")).await;
        world.reassign().await;
        end_day(world, 16).await;
        assert_eq!(rows(world, "b")[1], ["moving withdrawn from 2"]);
        assert_eq!([held(world, "b"), held(world, "c")], [[1, 1, 0, 0], [0, 0, 1, 1]]);
    });
}

#[test]
fn a_switch_that_is_entered_while_a_file_collects_stops_the_file_until_reassign() {
    run(1, async |world| {
        start(world).await;
        values(world, 1, &["moving"]);
        world.run_minutes(2).await;
        switch(world, "moving", Some("b"), 2, Some("c")).await;
        end_day(world, 15).await;
        assert_eq!(shown(world, file_ids(world, "b")[0]), "failed foreign_datasource");
        assert!(world.state().files.is_empty());

        world.reassign().await;
        end_day(world, 16).await;
        assert_eq!(rows(world, "b")[0], ["moving 0 1", "moving 1 1"]);
        assert_eq!([held(world, "b"), held(world, "c")], [[1, 1, 0, 0], [0, 0, 1, 1]]);
    });
}

#[test]
fn a_switch_that_is_called_off_within_one_file_leaves_the_readings_where_they_were() {
    run(1, async |world| {
        start(world).await;
        values(world, 1, &["moving"]);
        end_day(world, 15).await;
        for owner in ["c", "b"] {
            give(world, "moving", owner).await;
            world.reassign().await;
            world.run_minutes(2).await;
        }
        end_day(world, 16).await;
        assert_eq!([held(world, "b"), held(world, "c")], [[1; 4], [0; 4]]);
        assert!(files_of(&world.state(), "c").values().all(|file| file.readings().is_empty()));
    });
}

#[test]
fn a_file_that_has_failed_holds_back_the_next_until_it_is_retried() {
    run(1, async |world| {
        start(world).await;
        let is_file = |call: &ReceiverCall| call.pair.interface.as_str() == FILES;
        world.state().receiver =
            Box::new(move |call, _| if is_file(call) { Reaction::Refuse } else { Reaction::Accept });
        values(world, 1, &["moving"]);
        end_day(world, 15).await;
        world.state().end_faults();
        correct(world, 2, 5);
        end_day(world, 16).await;
        assert_eq!(names(world, "b"), [""; 0]);

        assert!(matches!(world.retry(file_ids(world, "b")[0]).await, Mended::Done(_)));
        world.run_minutes(2).await;
        let state = world.state();
        let sent = Vec::from_iter(state.files.iter().map(|call| (call.message_id, &call.body)));
        assert_eq!((sent.len(), sent[0] == sent[1], sent[1].0 == sent[2].0), (3, true, false));
    });
}

#[test]
fn a_retry_sends_a_file_before_its_time_and_the_rest_goes_into_another() {
    run(1, async |world| {
        start(world).await;
        values(world, 1, &["moving"]);
        world.run_minutes(2).await;
        world.retry(file_ids(world, "b")[0]).await;
        sleep(20).await;
        assert_eq!(held(world, "b"), [1; 4]);
        correct(world, 2, 5);
        end_day(world, 15).await;
        assert_eq!(names(world, "b"), ["b_Metered_0000000001_2027-01-15.csv", "b_Metered_0000000002_2027-01-15.csv"]);
    });
}

#[test]
fn nothing_goes_into_a_file_that_was_cancelled() {
    run(1, async |world| {
        start(world).await;
        let first = values(world, 1, &["moving"]);
        world.run_minutes(2).await;
        assert!(matches!(world.cancel(file_ids(world, "b")[0], false).await, Mended::Done(_)));
        correct(world, 2, 5);
        end_day(world, 15).await;
        assert_eq!(held(world, "b"), [0, 0, 5, 0]);
        world.replay(first, None).await;
        end_day(world, 16).await;
        assert_eq!(held(world, "b"), [1, 1, 5, 1]);
    });
}

#[test]
fn a_restored_ledger_sends_the_file_with_all_that_was_collected() {
    run(1, async |world| {
        start(world).await;
        values(world, 1, &["moving"]);
        world.run_minutes(2).await;
        let backup = world.state().backup();
        correct(world, 2, 5);
        world.run_minutes(3).await;
        world.restore(backup).await;
        world.recover().await;
        end_day(world, 15).await;
        calm(world).await.unwrap();
        assert_eq!(held(world, "b"), [1, 1, 5, 1]);
        assert_eq!(broken_promises(&world.state()), [""; 0]);
    });
}

#[test]
fn an_erasure_waits_for_the_file_and_leaves_nothing_of_it() {
    run(1, async |world| {
        start(world).await;
        values(world, 1, &["moving"]);
        world.run_minutes(3).await;
        let erasure = erasure_of("b", None, None);
        let held_back = world.erase(&erasure).await.unwrap().held;
        let file = file_ids(world, "b")[0];
        assert_eq!(
            Vec::from_iter(held_back.iter().map(|it| (it.message_id, it.obstacle))),
            [(file, Obstacle::Unfinished)]
        );

        end_day(world, 15).await;
        assert_eq!(held(world, "b"), [1; 4]);
        world.jump(HOUR).await;
        assert!(world.erase(&erasure).await.unwrap().held.is_empty());
        assert_eq!(BTreeSet::from_iter(stored_readings(&world.state()).into_values().flatten()).len(), 0);
    });
}

#[test]
fn a_type_that_stores_no_records_is_collected_too() {
    run(1, async |world| {
        start(world).await;
        world.configure(|config| meters::settings_in(config).store_record = false).await;
        values(world, 1, &["moving"]);
        end_day(world, 15).await;
        assert_eq!(held(world, "b"), [1; 4]);
    });
}
