//! Which points got nothing, or not everything, on a day.

use std::time::Duration;

use gridpost_config::{Config, IdentityPaths, MessageType};
use gridpost_domain::{Interval, Qos};
use gridpost_market::rules::{Check, Rule};
use gridpost_operator::{Completeness, DayCount, Watch, count_yesterday};
use gridpost_simulation::calm;
use gridpost_simulation::questions::{expect_bundles, missing, post, series};
use gridpost_simulation::twin::{Fault, Function, Operation, Reaction, World, run};
use jiff::civil::{Date, date};

const DAY: Date = date(2026, 3, 2);
const HOURS: (&str, &str, &str) = ("2026-03-01T23:00Z", "2026-03-02T23:00Z", "PT1H");
const BROKEN: &str = "<broken/>";

/// `b` and `c` then have only these points, and a series can break a rule.
async fn start(world: &World, of_b: &[&str], of_c: &[&str]) {
    expect_bundles(world, Qos::ExactlyOnce).await;
    for (name, points) in [("b", of_b), ("c", of_c)] {
        *world.folder.borrow_mut().datasources.get_mut(name).unwrap() = points.iter().map(|it| (*it).into()).collect();
    }
    let check = Check::Assert { for_each: Some("/*/Series".into()), assert: "not(broken)".into() };
    configure(world, |version| version.rules = vec![Rule { check, code: None, text: None }]).await;
}

async fn configure(world: &World, change: impl FnOnce(&mut gridpost_config::TypeVersion)) {
    let bundle = |config: &mut gridpost_config::Config| {
        change(&mut config.config_sets.get_mut("notes").unwrap().message_types.get_mut("Bundle").unwrap().versions[0])
    };
    world.configure(bundle).await;
}

async fn rows(world: &World, namespace: &str, day: Date) -> Vec<String> {
    let row = |it: gridpost_operator::Gap| {
        let want = it.want.map_or("-".to_owned(), |want| want.to_string());
        format!("{} {} {}/{want} in {}", it.datasource, it.status, it.have, it.message_ids.len())
    };
    missing(world, namespace, day).await.into_iter().map(row).collect()
}

#[test]
fn intervals_are_counted_once_over_all_of_a_points_messages_and_for_each_direction() {
    run(1, async |world| {
        start(world, &["halves", "mixed", "overlap", "silent", "two-ways", "unread", "whole"], &["other"]).await;
        let [up, down] = ["A01", "A02"].map(|it| format!("<direction>{it}</direction>"));
        let quarters = (HOURS.0, HOURS.1, "PT15M");
        let unread = series("unread", "", HOURS, 1..=24).replacen("<quantity>1</quantity>", "", 2);
        let first = [
            series("whole", "", HOURS, 1..=24),
            series("halves", "", HOURS, 1..=12),
            series("overlap", "", HOURS, 1..=20),
            unread,
        ];
        post(world, "1", &first);
        post(
            world,
            "2",
            &[
                series("halves", "", HOURS, 13..=24),
                series("overlap", "", HOURS, 1..=21),
                series("mixed", "", HOURS, 1..=12),
            ],
        );
        post(
            world,
            "3",
            &[
                series("two-ways", &up, HOURS, 1..=24),
                series("two-ways", &down, HOURS, 2..=24),
                series("mixed", "", quarters, 50..=96),
            ],
        );
        world.run_minutes(2).await;
        let expected = [
            "mixed partial 95/96 in 2",
            "overlap partial 21/24 in 2",
            "silent none 0/- in 0",
            "two-ways partial 23/24 in 1",
            "unread partial 22/24 in 1",
        ];
        assert_eq!(rows(world, "b", DAY).await, expected);
        assert_eq!(rows(world, "c", DAY).await, ["other none 0/- in 0"]);
    });
}

#[test]
fn a_day_is_the_markets_and_has_23_or_25_hours_when_the_clocks_change() {
    for (day, start_at, end_at, hours) in [
        (date(2026, 3, 29), "2026-03-28T23:00Z", "2026-03-29T22:00Z", 23),
        (date(2026, 10, 25), "2026-10-24T22:00Z", "2026-10-25T23:00Z", 25),
    ] {
        run(1, async |world| {
            start(world, &["blocks", "daily", "monthly", "short", "utc", "whole"], &["other"]).await;
            let [first, next] =
                [day.first_of_month(), day.last_of_month().tomorrow().unwrap()].map(|it| it.to_string());
            let in_utc = format!("{day}T00:00Z");
            let end_in_utc = format!("{}T00:00Z", day.tomorrow().unwrap());
            let all = [
                series("whole", "", (start_at, end_at, "PT1H"), 1..=hours),
                series("short", "", (start_at, end_at, "PT15M"), 1..4 * hours),
                series("blocks", "<curveType>A03</curveType>", (start_at, end_at, "PT1H"), [2, 9]),
                series("daily", "", (start_at, end_at, "P1D"), [1]),
                series("monthly", "", (&first, &next, "P1M"), [1]),
                series("utc", "", (&in_utc, &end_in_utc, "PT1H"), 1..=24),
            ];
            post(world, "1", &all);
            world.run_minutes(2).await;
            let expected = [
                format!("blocks partial {}/{hours} in 1", hours - 1),
                format!("short partial {}/{} in 1", 4 * hours - 1, 4 * hours),
                format!("utc partial {}/{hours} in 1", if hours == 23 { 22 } else { 23 }),
            ];
            assert_eq!(rows(world, "b", day).await, expected);
        });
    }
}

#[test]
fn a_point_is_expected_only_while_it_is_the_namespaces() {
    run(1, async |world| {
        start(world, &["switching"], &["switching"]).await;
        let noon = "2026-03-02T11:00Z".parse().ok();
        for (name, valid_from, valid_to) in [("b", None, noon), ("c", noon, None)] {
            let dates = [("switching".into(), Interval { valid_from, valid_to }.into())];
            world.folder.borrow_mut().dates.insert(name.parse().unwrap(), dates.into());
        }
        world.publish().await;
        post(world, "1", &[series("switching", "", HOURS, 1..=23)]);
        world.run_minutes(2).await;
        assert_eq!(
            [rows(world, "b", DAY).await, rows(world, "c", DAY).await],
            [vec![], vec!["switching partial 11/12 in 1"]]
        );
        let after = DAY.tomorrow().unwrap();
        assert_eq!(
            [rows(world, "b", after).await, rows(world, "c", after).await],
            [vec![], vec!["switching none 0/- in 0"]]
        );
    });
}

#[test]
fn rejected_means_that_nothing_else_came_and_is_told_to_the_points_owner() {
    run(1, async |world| {
        start(world, &["corrected", "good", "in-bundle", "with-all"], &["conflicting", "stuck", "with-all-too"]).await;
        let identity = IdentityPaths { key: vec!["/*/@id".into()], version: None };
        configure(world, |version| version.identity = Some(identity)).await;
        let [good, broken] = ["", BROKEN].map(|labels| move |point| series(point, labels, HOURS, 1..=24));
        post(world, "1", &[good("good"), broken("in-bundle"), broken("corrected")]);
        post(world, "2", &[broken("with-all"), broken("with-all-too")]);
        world.run_minutes(2).await;
        post(world, "3", &[good("corrected")]);
        world.run_minutes(2).await;
        post(world, "3", &[good("corrected"), good("conflicting")]);
        world.run_minutes(2).await;
        world.configure(|config| config.namespaces.get_mut("c").unwrap().routes.clear()).await;
        let stuck = post(world, "4", &[good("stuck")]);
        world.run_minutes(2).await;
        assert_eq!(rows(world, "b", DAY).await, ["in-bundle rejected 0/24 in 1", "with-all rejected 0/24 in 1"]);
        let of_c = ["conflicting rejected 0/24 in 1", "stuck none 0/24 in 1", "with-all-too rejected 0/24 in 1"];
        assert_eq!(rows(world, "c", DAY).await, of_c);
        world.cancel(stuck, true).await;
        assert_eq!(rows(world, "c", DAY).await[1], "stuck rejected 0/24 in 1");
    });
}

#[test]
fn a_series_between_two_areas_counts_for_both() {
    run(1, async |world| {
        start(world, &["from", "to"], &["other"]).await;
        configure(world, |version| {
            version.split = None;
            version.datasource = Some("/*/Series/area".into());
        })
        .await;
        post(world, "1", &[series("", "<area>from</area><area>to</area>", HOURS, 1..=23)]);
        world.run_minutes(2).await;
        assert_eq!(rows(world, "b", DAY).await, ["from partial 23/24 in 1", "to partial 23/24 in 1"]);
    });
}

#[test]
fn a_crash_at_any_write_loses_no_arrival_and_no_key() {
    let strike = |victim: u32| {
        run(1, async |world| {
            start(world, &["of-b", "broken"], &["of-c"]).await;
            post(
                world,
                "1",
                &[
                    series("of-b", "", HOURS, 1..=24),
                    series("broken", BROKEN, HOURS, [1]),
                    series("of-c", "", HOURS, 1..=23),
                ],
            );
            let mut count = 0;
            world.state().faults = Box::new(move |operation, _| {
                count += u32::from(operation == Operation::Commit);
                (operation == Operation::Commit && count == victim).then_some(Fault::CrashBefore)
            });
            world.run_minutes(1).await;
            let was_struck =
                world.state().operations.iter().filter(|it| **it == Operation::Commit).count() > victim as usize;
            calm(world).await.unwrap();
            assert_eq!(rows(world, "b", DAY).await, ["broken rejected 0/24 in 1"], "at {victim}");
            assert_eq!(rows(world, "c", DAY).await, ["of-c partial 23/24 in 1"], "at {victim}");
            let filter = gridpost_simulation::questions::with_mrid("1");
            assert_eq!(gridpost_simulation::questions::found_by(world, filter).await.len(), 4, "at {victim}");
            was_struck
        })
    };
    assert!((1..).take_while(|victim| strike(*victim)).count() > 30);
}

async fn share_of_b(world: &World) -> Option<f64> {
    let count = async |invocation: &gridpost_runtime::Invocation<'_>| {
        let counts = count_yesterday(invocation).await.unwrap();
        counts
            .iter()
            .find(|(watch, _)| watch.namespace.as_str() == "b")
            .map(|(_, count)| count.as_ref().unwrap().share())
    };
    world.invoke(Function::Sweep, count).await.unwrap()
}

#[test]
fn yesterday_is_counted_from_its_deadline_on_and_a_kept_count_never_hides_a_change() {
    run(1, async |world| {
        start(world, &["early", "late"], &["other"]).await;
        let midnight: jiff::Timestamp = "2027-01-16T23:00Z".parse().unwrap();
        let day = date(2027, 1, 16);
        let hours = ("2027-01-15T23:00Z", "2027-01-16T23:00Z", "PT1H");
        world.jump(gridpost_ledger::until(world.now(), midnight) + Duration::from_secs(8 * 3600 + 50 * 60)).await;
        post(world, "1", &[series("early", "", hours, 1..=24)]);
        world.run_minutes(2).await;
        assert_eq!(share_of_b(world).await, None);
        world.jump(Duration::from_secs(600)).await;
        assert_eq!(share_of_b(world).await, Some(0.5));
        post(world, "2", &[series("late", "", hours, 1..=24)]);
        world.run_minutes(2).await;
        assert_eq!(share_of_b(world).await, Some(1.0));

        world.folder.borrow_mut().datasources.get_mut("b").unwrap().insert("new".into());
        world.publish().await;
        let store = &world.services.store;
        let config = world.folder.borrow().config.clone();
        let watch = Watch::all(&config).into_iter().find(|watch| watch.namespace.as_str() == "b").unwrap();
        let kept: Option<DayCount> = store.get(DayCount::key_of(&watch.day(day))).await.unwrap();
        let count = Completeness::read(store, &watch, u64::MAX).await.unwrap().count(day, kept).await.unwrap();
        assert_eq!((count.complete, count.points), (2, 3));
    });
}

#[test]
fn a_filler_that_is_marked_as_not_available_is_missing() {
    run(1, async |world| {
        start(world, &["filled"], &["other"]).await;
        let filler = "<quantity>0</quantity><quality>A02</quality>";
        post(world, "1", &[series("filled", "", HOURS, 1..=24).replacen("<quantity>1</quantity>", filler, 14)]);
        world.run_minutes(2).await;
        assert_eq!(rows(world, "b", DAY).await, ["filled partial 10/24 in 1"]);
    });
}

#[test]
fn a_gas_day_is_counted_and_changes_hands_at_its_own_start() {
    run(1, async |world| {
        start(world, &["switching"], &["switching"]).await;
        let midnight = "2026-03-02T23:00Z".parse().ok();
        for (name, valid_from, valid_to) in [("b", None, midnight), ("c", midnight, None)] {
            let dates = [("switching".into(), Interval { valid_from, valid_to }.into())];
            world.folder.borrow_mut().dates.insert(name.parse().unwrap(), dates.into());
        }
        let for_gas = |config: &mut gridpost_config::Config| {
            let bundle = config.config_sets.get_mut("notes").unwrap().message_types.get_mut("Bundle").unwrap();
            bundle.day_starts_at = Some(jiff::civil::time(6, 0, 0, 0));
        };
        world.configure(for_gas).await;
        post(world, "1", &[series("switching", "", ("2026-03-02T05:00Z", "2026-03-04T05:00Z", "PT1H"), 1..=47)]);
        world.run_minutes(2).await;
        let next = DAY.tomorrow().unwrap();
        assert_eq!(
            [rows(world, "b", DAY).await, rows(world, "b", next).await, rows(world, "c", DAY).await],
            [[""; 0]; 3]
        );
        assert_eq!(rows(world, "c", next).await, ["switching partial 23/24 in 1"]);
    });
}

#[test]
fn a_point_with_one_direction_rejected_is_partial() {
    run(1, async |world| {
        start(world, &["two-ways"], &["other"]).await;
        let up = series("two-ways", "<direction>E17</direction>", HOURS, 1..=24);
        let down = |mark| series("two-ways", &format!("<direction>E18</direction>{mark}"), HOURS, 1..=24);
        post(world, "1", &[up, down(BROKEN)]);
        world.run_minutes(2).await;
        assert_eq!(rows(world, "b", DAY).await, ["two-ways partial 0/24 in 2"]);
        post(world, "2", &[down("")]);
        world.run_minutes(2).await;
        assert_eq!(rows(world, "b", DAY).await, [""; 0]);
    });
}

#[test]
fn what_was_cancelled_before_any_receiver_had_it_is_missing() {
    run(1, async |world| {
        start(world, &["of-b"], &["of-c"]).await;
        let id = post(world, "1", &["of-b", "of-c"].map(|point| series(point, "", HOURS, 1..=24)));
        crate::reply_to(world, id.part(0), Reaction::Refuse, 1);
        world.run_minutes(2).await;
        let store = &world.services.store;
        let config = world.folder.borrow().config.clone();
        let watch = Watch::all(&config).into_iter().find(|watch| watch.namespace.as_str() == "b").unwrap();
        let completeness = Completeness::read(store, &watch, u64::MAX).await.unwrap();
        let kept = completeness.count(DAY, None).await.unwrap();
        world.cancel(id.part(0), false).await;
        assert_eq!(
            [rows(world, "b", DAY).await, rows(world, "c", DAY).await],
            [vec!["of-b rejected 0/24 in 1"], vec![]]
        );
        assert_eq!((kept.complete, completeness.count(DAY, Some(kept)).await.unwrap().complete), (1, 0));
    });
}

#[test]
fn reindex_counts_a_day_that_has_no_record() {
    run(1, async |world| {
        start(world, &["of-b"], &["other"]).await;
        let expected = bundle_type(&mut world.folder.borrow_mut().config).expect.take();
        world.configure(crate::savings::store_no_records).await;
        post(world, "1", &[series("of-b", "", HOURS, 1..=24)]);
        world.run_minutes(2).await;
        world.configure(|config| bundle_type(config).expect = expected).await;
        world.reindex().await;
        assert_eq!(rows(world, "b", DAY).await, [""; 0]);
    });
}

fn bundle_type(config: &mut Config) -> &mut MessageType {
    config.config_sets.get_mut("notes").unwrap().message_types.get_mut("Bundle").unwrap()
}

#[test]
fn the_limit_on_counted_days_is_for_the_whole_message() {
    run(1, async |world| {
        let points = Vec::from_iter((0..1650).map(|number| format!("p{number}")));
        let points = Vec::from_iter(points.iter().map(String::as_str));
        start(world, &points, &points).await;
        let year = ("2025-12-31T23:00Z", "2026-12-31T23:00Z", "P1Y");
        let all = Vec::from_iter(points.iter().map(|point| series(point, BROKEN, year, [1])));
        post(world, "1", &all);
        world.run_minutes(2).await;
        let state = world.state();
        let arrivals = state.items.values().filter(|item| item.key.partition.starts_with("arrivals#"));
        let days: usize = arrivals.map(|item| item.body.matches("\"datasource\"").count()).sum();
        assert!((1..=gridpost_domain::limits::MAX_COUNTED_DAYS.1).contains(&days), "{days}");
    });
}
