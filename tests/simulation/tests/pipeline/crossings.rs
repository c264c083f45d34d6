//! Where two features meet, and an old value could land last.

use std::time::Duration;

use gridpost_config::SplitBy;
use gridpost_domain::{MessageId, OnUnknownDatasource, Qos};
use gridpost_ledger::{FetchPage, commands};
use gridpost_simulation::books::bookings_in;
use gridpost_simulation::copies::{know_notes_by_queue, unnumbered};
use gridpost_simulation::features::{MeterSetting, Queues};
use gridpost_simulation::meters::{Series, give, switch};
use gridpost_simulation::story::Response;
use gridpost_simulation::twin::{Operation, Reaction, World, first_landings, run};
use gridpost_simulation::{altered, meters, note};

use crate::savings::crash_at;
use crate::{HOUR, arrivals, poll_and_wait, reason_codes, reply_to, shown, sleep};

const UNORDERED: MeterSetting = MeterSetting { qos: Qos::ExactlyOnce, ..MeterSetting::PROVIDER };

/// A version of the document `k`. Its number is its value too.
pub fn version(world: &World, number: u32, points: &[&str]) -> MessageId {
    let series = Vec::from_iter(points.iter().map(|point| Series::of(point, number)));
    meters::post(world, meters::document("k", number, "p", &series))
}

/// A document with a key of its own.
pub fn values(world: &World, value: u32, points: &[&str]) -> MessageId {
    let series = Vec::from_iter(points.iter().map(|point| Series::of(point, value)));
    meters::post(world, meters::document(&format!("k{value}"), 1, "p", &series))
}

/// The value in each document that a namespace's first interface took.
pub fn got(world: &World, namespace: &str) -> Vec<u32> {
    let state = world.state();
    let mut calls = first_landings(&state, meters::TYPE);
    calls.retain(|call| call.namespace() == namespace && call.pair.interface.as_str() == "x");
    calls.iter().map(|call| bookings_in(&call.text())[0].value).collect()
}

async fn remove_routes(world: &World, namespace: &str) {
    world.configure(|config| meters::remove_routes(config, namespace)).await;
}

async fn add_routes(world: &World, namespace: &str) {
    world.configure(|config| MeterSetting::PROVIDER.add_routes(config, namespace)).await;
}

fn note_version(root: &str, number: &str) -> String {
    unnumbered(note(root, &["a1"], "p", "x", number))
}

pub fn note_versions_taken(world: &World) -> Vec<String> {
    let state = world.state();
    let calls = ["Plain", "Quick"].into_iter().flat_map(|name| first_landings(&state, name));
    calls.map(|call| gridpost_simulation::twin::exchange::field(&call.text(), "value").to_owned()).collect()
}

#[test]
fn a_version_for_one_owner_does_not_make_the_key_forget_the_others() {
    run(1, async |world| {
        MeterSetting::PROVIDER.publish(world).await;
        for (number, points) in [(2, &["of-b", "of-c"][..]), (3, &["of-b"]), (1, &["of-c"]), (2, &["of-b", "of-c"])] {
            version(world, number, points);
            world.run_minutes(2).await;
        }
        assert_eq!([got(world, "b"), got(world, "c")], [vec![2, 3], vec![2]]);
    });
}

#[test]
fn an_older_bundle_in_the_same_poll_does_not_land_last() {
    for seed in 0..10 {
        run(seed, async |world| {
            MeterSetting::PROVIDER.publish(world).await;
            version(world, 1, &["of-b", "of-c"]);
            version(world, 3, &["of-c"]);
            version(world, 2, &["of-b", "of-c"]);
            world.run_minutes(2).await;
            assert_eq!(got(world, "c").last(), Some(&3));
        });
    }
}

#[test]
fn versions_that_come_in_the_right_order_are_all_accepted() {
    for seed in 0..10 {
        run(seed, async |world| {
            MeterSetting::PROVIDER.publish(world).await;
            give(world, "of-a", "a").await;
            version(world, 1, &["of-a", "of-b"]);
            version(world, 2, &["of-b"]);
            version(world, 3, &["of-a", "of-c"]);
            world.run_minutes(2).await;
            assert_eq!(["a", "b", "c"].map(|name| got(world, name)), [vec![1, 3], vec![1, 2], vec![3]]);
        });
    }
}

#[test]
fn an_unordered_version_that_is_passed_is_followed_by_the_newer_one() {
    run(1, async |world| {
        know_notes_by_queue(world).await;
        let first = world.post("a", "Plain", note_version("Plain", "1"));
        reply_to(world, first, Reaction::Busy(Some(Duration::from_secs(40))), 1);
        poll_and_wait(world, 5).await;
        world.post("a", "Plain", note_version("Plain", "2"));
        poll_and_wait(world, 120).await;
        assert_eq!(note_versions_taken(world), ["2", "1", "2"]);
    });
}

#[test]
fn a_part_that_is_retried_after_a_newer_version_does_not_land_last() {
    run(1, async |world| {
        UNORDERED.publish(world).await;
        remove_routes(world, "b").await;
        let first = version(world, 1, &["of-b", "of-c"]);
        world.run_minutes(2).await;
        add_routes(world, "b").await;
        version(world, 2, &["of-b", "of-c"]);
        world.run_minutes(2).await;
        world.retry(first.part(0)).await;
        sleep(20).await;
        assert_eq!([got(world, "b"), got(world, "c")], [vec![2, 1, 2], vec![1, 2]]);
    });
}

#[test]
fn a_new_points_first_reading_goes_on_by_itself_before_its_correction() {
    run(1, async |world| {
        MeterSetting::PROVIDER.publish(world).await;
        let first = values(world, 1, &["of-b", "new"]);
        world.run_minutes(2).await;
        assert_eq!(shown(world, first.part(1)), "failed unknown_datasource");
        give(world, "new", "c").await;
        values(world, 2, &["new"]);
        poll_and_wait(world, 20).await;
        world.retry(first.part(1)).await;
        sleep(20).await;
        assert_eq!(got(world, "c"), [1, 2]);
    });
}

#[test]
fn a_failed_part_follows_its_point_to_the_new_owner_in_order() {
    run(1, async |world| {
        MeterSetting { split: Some(SplitBy::Datasource), queues: Queues::ForEachPoint, ..MeterSetting::PROVIDER }
            .publish(world)
            .await;
        give(world, "moving", "a").await;
        remove_routes(world, "a").await;
        let first = values(world, 1, &["moving", "of-c"]);
        world.run_minutes(2).await;
        give(world, "moving", "b").await;
        values(world, 2, &["moving", "of-c"]);
        poll_and_wait(world, 20).await;
        world.retry(first.part(0)).await;
        sleep(20).await;
        assert_eq!(got(world, "b"), [1, 2]);
    });
}

#[test]
fn a_part_that_is_retried_as_the_wrong_namespace_keeps_its_place() {
    run(1, async |world| {
        MeterSetting::PROVIDER.publish(world).await;
        switch(world, "dated", None, 1, Some("a")).await;
        remove_routes(world, "a").await;
        let document = |value| {
            let series = [Series { hours: 1..2, ..Series::of("dated", value) }, Series::of("of-c", value)];
            meters::post(world, meters::document(&format!("k{value}"), 1, "p", &series))
        };
        let [first, _] = [1, 2].map(document);
        world.run_minutes(2).await;
        add_routes(world, "a").await;
        for namespace in ["b", "a"] {
            world.retry_as(first.part(0), namespace).await;
            sleep(20).await;
        }
        assert_eq!([got(world, "a"), got(world, "b")], [vec![1, 2], vec![]]);
    });
}

#[test]
fn a_replayed_bundle_gives_nothing_to_an_owner_who_has_newer_values() {
    run(1, async |world| {
        MeterSetting::PROVIDER.publish(world).await;
        give(world, "moving", "a").await;
        let bundle = values(world, 1, &["of-b", "moving"]);
        values(world, 7, &["of-b"]);
        world.run_minutes(2).await;
        give(world, "moving", "c").await;
        world.replay(bundle, None).await;
        sleep(20).await;
        assert_eq!([got(world, "b"), got(world, "c")], [vec![1, 7], vec![1]]);
    });
}

#[test]
fn a_whole_document_is_replayed_to_its_points_new_owner() {
    for is_broken in [false, true] {
        run(1, async |world| {
            MeterSetting { split: None, ..MeterSetting::PROVIDER }.publish(world).await;
            switch(world, "moving", Some("a"), 3, Some("c")).await;
            let series = Series { hours: 1..3, is_broken, ..Series::of("moving", 1) };
            let id = meters::post(world, meters::document("k", 1, "p", &[series]));
            world.run_minutes(2).await;
            switch(world, "moving", Some("a"), 1, Some("b")).await;
            world.configure(|config| meters::settings_in(config).versions[0].rules.clear()).await;
            world.replay(id, None).await;
            sleep(20).await;
            assert_eq!([got(world, "a").len(), got(world, "b").len()], [usize::from(!is_broken), 1]);
        });
    }
}

#[test]
fn a_key_outlasts_its_message() {
    run(1, async |world| {
        UNORDERED.publish(world).await;
        world.state().get_removes = true;
        version(world, 2, &["of-b"]);
        world.run_minutes(2).await;
        world.jump(HOUR * 24 * 400).await;
        let late = [2, 1].map(|number| version(world, number, &["of-b"]));
        world.run_minutes(2).await;
        assert_eq!(late.map(|id| shown(world, id)), ["stored duplicate", "rejected outdated_version"]);
    });
}

#[test]
fn a_document_with_only_an_unknown_point_stops_nobody() {
    for split in [Some(SplitBy::Namespace), None] {
        run(1, async |world| {
            MeterSetting { split, ..MeterSetting::PROVIDER }.publish(world).await;
            let stray = values(world, 1, &["nobodys"]);
            values(world, 2, &["of-b"]);
            world.run_minutes(2).await;
            assert_eq!((shown(world, stray).as_str(), got(world, "b")), ("failed unknown_datasource", vec![2]));
        });
    }
}

#[test]
fn a_part_that_cannot_be_cut_stops_no_owner() {
    run(1, async |world| {
        MeterSetting::PROVIDER.publish(world).await;
        switch(world, "moving", Some("b"), 2, Some("c")).await;
        let document = meters::document("k", 1, "p", &[Series::of("moving", 1), Series::of("of-b", 1)]);
        let first = meters::post(world, document.replacen("<Period>", "<total>4</total><Period>", 1));
        world.run_minutes(1).await;
        values(world, 2, &["of-b"]);
        world.run_minutes(1).await;
        assert_eq!((shown(world, first.part(1)).as_str(), got(world, "b")), ("failed spans_owners", vec![1, 2]));
    });
}

#[test]
fn a_copy_of_a_bundle_goes_to_the_owner_whose_part_was_cancelled() {
    for has_route in [false, true] {
        run(1, async |world| {
            MeterSetting::PROVIDER.publish(world).await;
            let first = version(world, 1, &["of-b", "of-c"]);
            if has_route {
                reply_to(world, first.part(0), Reaction::Refuse, 1);
            } else {
                remove_routes(world, "b").await;
            }
            world.run_minutes(2).await;
            world.cancel(first.part(0), false).await;
            add_routes(world, "b").await;
            for _ in 0..2 {
                let copy = version(world, 1, &["of-b", "of-c"]);
                world.run_minutes(2).await;
                assert_eq!([got(world, "b"), got(world, "c")], [[1], [1]]);
                assert_eq!(reason_codes(world, copy), ["000"]);
            }
        });
    }
}

#[test]
fn a_partly_rejected_bundle_can_be_corrected_under_its_key() {
    run(1, async |world| {
        MeterSetting::PROVIDER.publish(world).await;
        let mut answers = Vec::new();
        for of_b in [Series { is_broken: true, ..Series::of("of-b", 1) }, Series::of("of-b", 2), Series::of("of-b", 3)]
        {
            let id = meters::post(world, meters::document("k", 1, "p", &[of_b, Series::of("of-c", 1)]));
            world.run_minutes(2).await;
            answers.extend(reason_codes(world, id));
        }
        assert_eq!(answers, ["686", "000", "999"]);
        assert_eq!([got(world, "b"), got(world, "c")], [[2], [1]]);
    });
}

#[test]
fn a_copy_goes_to_the_owner_of_a_point_that_was_rejected_as_unknown() {
    run(1, async |world| {
        MeterSetting { on_unknown: OnUnknownDatasource::Reject, ..MeterSetting::PROVIDER }.publish(world).await;
        let send = async || {
            let id = version(world, 1, &["of-b", "new"]);
            world.run_minutes(2).await;
            shown(world, id)
        };
        assert_eq!([send().await, send().await], ["split", "stored duplicate"]);
        give(world, "new", "c").await;
        assert_eq!([send().await, send().await], ["split", "stored duplicate"]);
        assert_eq!([got(world, "b"), got(world, "c")], [[1], [1]]);
    });
}

#[test]
fn a_failed_submission_that_was_sent_again_is_a_duplicate_when_retried() {
    run(1, async |world| {
        know_notes_by_queue(world).await;
        world.state().receiver = Box::new(|_, _| Reaction::Refuse);
        let (failed, _) = world.submit("a", note_version("Quick", "1")).await;
        world.state().end_faults();
        let (resent, _) = world.submit("a", note_version("Quick", "1")).await;
        world.retry(failed.id).await;
        sleep(20).await;
        assert_eq!((shown(world, failed.id).as_str(), arrivals(world)), ("stored duplicate", vec![resent.id]));
    });
}

#[test]
fn a_version_counts_for_nothing_once_it_has_failed_beside_others() {
    run(1, async |world| {
        know_notes_by_queue(world).await;
        world.state().receiver = Box::new(|_, _| Reaction::Hang);
        let submit_after = async |seconds, number| {
            sleep(seconds).await;
            world.submit("a", note_version("Quick", number)).await
        };
        tokio::join!(submit_after(0, "1"), submit_after(2, "2"), submit_after(4, "3"));
        world.state().end_faults();
        for number in ["1", "2"] {
            let (resent, _) = world.submit("a", note_version("Quick", number)).await;
            assert_eq!(shown(world, resent.id), "delivered");
        }
    });
}

#[test]
fn a_submitter_gets_no_answer_from_the_namespace_that_an_operator_chose() {
    run(1, async |world| {
        let (sent, _) = world.submit("a", note("Quick", &["b1"], "p", "x", "1")).await;
        world.retry_as(sent.id, "b").await;
        world.state().rings.clear();
        assert_eq!((world.submit_again(&sent).await, arrivals(world)), (Response::Taken, vec![sent.id]));
    });
}

#[test]
fn a_submitter_is_told_that_a_delivered_message_with_no_record_has_expired() {
    run(1, async |world| {
        world.configure(crate::savings::store_no_records).await;
        let (sent, _) = world.submit("a", note("Plain", &["a1"], "p", "x", "1")).await;
        sleep(20).await;
        world.jump(HOUR * 24 * 100).await;
        assert_eq!((world.submit_again(&sent).await, arrivals(world)), (Response::Taken, vec![sent.id]));
    });
}

#[test]
fn raising_the_retention_brings_no_listed_message_back() {
    for days_between_polls in [1, 10] {
        run(1, async |world| {
            world.state().retention = HOUR * 24 * 7;
            let ids = Vec::from_iter((0..24).map(|_| crate::post(world, "Plain", "", "x")));
            world.run_minutes(3).await;
            world.state().retention = HOUR * 24 * 90;
            for _ in 0..20 {
                world.jump(HOUR * 24 * days_between_polls).await;
                poll_and_wait(world, 20).await;
            }
            assert_eq!(arrivals(world).len(), ids.len());
        });
    }
}

#[test]
fn a_message_that_is_recorded_twice_ranks_by_its_first_entry() {
    run(1, async |world| {
        MeterSetting::PROVIDER.publish(world).await;
        (1..=8).for_each(|value| _ = values(world, value, &["of-b"]));
        crash_at(world, Operation::Get);
        assert!(world.poll(true).await.is_none());
        // `sweep` leaves so old a page to the poll, and tidies the newer one.
        world.jump(HOUR * 24 * 30).await;
        let store = &world.services.store;
        let connection = "meters".parse().unwrap();
        let pages: Vec<FetchPage> = store.all_in(FetchPage::partition(&connection)).await.unwrap();
        let unclaimed = pages[0].entries[6].as_listed().unwrap();
        let again = [altered(&unclaimed, serde_json::json!({ "received_at": world.now() }))];
        store.apply(|transaction| commands::list(transaction, &connection, &again)).await.unwrap();
        sleep(130).await;
        world.sweep().await;
        world.run_minutes(3).await;
        assert_eq!(got(world, "b"), [1, 2, 3, 4, 5, 6, 7, 8]);
    });
}
