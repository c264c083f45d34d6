//! An operator's questions about the bundles of `bundles`, and what each takes to answer.

use std::rc::Rc;
use std::time::Duration;

use gridpost_config::{Expected, SplitBy};
use gridpost_domain::{DatasourceId, Interval, MessageId, OnUnknownDatasource, Qos};
use gridpost_ledger::Term;
use gridpost_operator::{Completeness, Filter, Gap, ReadingsQuery, Watch};
use gridpost_runtime::Pointer;
use jiff::ToSpan;
use jiff::civil::{Date, Time, date};

use crate::bundles::{Setting, add_route};
use crate::calm::listed;
use crate::erasing::erasure_of;
use crate::features::MeterSetting;
use crate::twin::World;
use crate::{meters, twin};

const SERIES_IN_A_BUNDLE: usize = 100;

/// Adds the type `Bundle`, which is known by its attribute `id` and expected each day.
pub async fn expect_bundles(world: &World, qos: Qos) {
    let setting = Setting {
        by: SplitBy::Namespace,
        qos,
        has_queue_for_each_point: false,
        on_unknown: OnUnknownDatasource::Error,
    };
    setting.add_to(&mut world.folder.borrow_mut());
    world
        .configure(|config| {
            add_route(config, "c");
            let bundle = config.config_sets.get_mut("notes").unwrap().message_types.get_mut("Bundle").unwrap();
            bundle.expect = Some(Expected { daily_by: Time::constant(9, 0, 0, 0), alarm_below: 0.99 });
            bundle.versions[0].fields.insert("mrid".into(), "/*/@id".into());
            bundle.versions[0].search = ["mrid".into(), "datasource".into()].into();
        })
        .await;
}

/// A point's readings, at these positions of a period. `labels` is XML.
pub fn series(
    point: &str,
    labels: &str,
    (start, end, resolution): (&str, &str, &str),
    positions: impl IntoIterator<Item = u32>,
) -> String {
    let point_at = |position| format!("<Point><position>{position}</position><quantity>1</quantity></Point>");
    format!(
        "<Series><marketEvaluationPoint.mRID>{point}</marketEvaluationPoint.mRID>{labels}<Period><timeInterval><start>{start}</start>\
         <end>{end}</end></timeInterval><resolution>{resolution}</resolution>{}</Period></Series>",
        String::from_iter(positions.into_iter().map(point_at))
    )
}

pub fn post(world: &World, mrid: &str, series: &[String]) -> MessageId {
    let document =
        format!("<Bundle id='{mrid}'><Source><SenderID>8712345000011</SenderID></Source>{}</Bundle>", series.concat());
    world.post("a", "Bundle", document)
}

pub async fn missing(world: &World, namespace: &str, day: Date) -> Vec<Gap> {
    let store = &world.services.store;
    let config = world.folder.borrow().config.clone();
    let watch = Watch::all(&config).into_iter().find(|watch| watch.namespace.as_str() == namespace).unwrap();
    let completeness = Completeness::read(store, &watch, Pointer::read(store).await.unwrap().version).await.unwrap();
    completeness.gaps(day).await.unwrap().1
}

pub async fn found_by(world: &World, filter: Filter) -> Vec<MessageId> {
    listed(world, &filter).await.iter().map(|message| message.id()).collect()
}

pub fn with_mrid(mrid: &str) -> Filter {
    Filter { fields: vec![Term::new("mrid", mrid)], ..Filter::default() }
}

/// All but the last of `b`'s points report on each of these days.
async fn live_through(world: &Rc<World>, points: &[String], days: impl Iterator<Item = Date>) {
    for day in days {
        let [start, end] = [day, day + 1.day()].map(|day| format!("{day}T00:00"));
        for (number, some) in points[..points.len() - 1].chunks(SERIES_IN_A_BUNDLE).enumerate() {
            let all = Vec::from_iter(some.iter().map(|point| series(point, "", (&start, &end, "PT12H"), 1..=2)));
            post(world, &format!("{day}-{number}"), &all);
        }
        while world.state().hub.iter().any(|entry| !entry.is_gone)
            || !found_by(world, Filter { only_open: true, ..Filter::default() }).await.is_empty()
        {
            world.run_minutes(1).await;
        }
    }
}

/// The items that a search by key and `missing` read: after one day, and after ten.
pub fn items_read(points: usize) -> [[usize; 2]; 2] {
    twin::run(1, async |world| {
        world.state().get_removes = true;
        expect_bundles(world, Qos::ExactlyOnce).await;
        let points = Vec::from_iter((0..points).map(|number| format!("p{number:06}")));
        world
            .folder
            .borrow_mut()
            .datasources
            .insert("b".parse().unwrap(), points.iter().map(|id| id.as_str().into()).collect());
        world.publish().await;
        let first = date(2026, 2, 1);
        let mut reads = Vec::new();

        for days in [0..1, 1..10] {
            live_through(world, &points, days.map(|number| first + number.days())).await;

            let take_count = || std::mem::take(&mut world.state().items_read);
            take_count();
            let by_key = (found_by(world, with_mrid(&format!("{first}-0"))).await.len(), take_count());

            let gaps = (missing(world, "b", first).await.len(), take_count());
            assert_eq!([by_key.0, gaps.0], [1; 2]);
            reads.push([by_key.1, gaps.1]);
        }
        [reads[0], reads[1]]
    })
}

/// The items that three commands read about one point, which has reported each day for this many: a search for a recent
/// day, `readings` of an early one, and `reassign` after a switch that is five days late.
pub fn items_read_for_a_point(days: i64) -> [usize; 3] {
    twin::run(1, async |world| {
        world.state().get_removes = true;
        MeterSetting::PROVIDER.publish(world).await;
        let point = DatasourceId::from("of-b");
        let day = |number: i64| Interval::between(meters::hour(24 * number), meters::hour(24 * number + 24));
        for number in 0..days {
            let hours = 24 * number..24 * number + 24;
            let series =
                ["of-b", "of-c"].map(|point| meters::Series { hours: hours.clone(), ..meters::Series::of(point, 1) });
            meters::post(world, meters::document(&number.to_string(), 1, "p", &series));
            world.run_minutes(1).await;
            world.jump(Duration::from_secs(24 * 3600 - 60)).await;
        }
        let take_count = || std::mem::take(&mut world.state().items_read);
        let Interval { valid_from: since, valid_to: until } = day(days - 10);
        take_count();
        assert_eq!(
            found_by(world, Filter { datasource: Some(point.clone()), since, until, ..Filter::default() }).await.len(),
            2
        );
        let by_datasource = take_count();

        let query = ReadingsQuery {
            namespace: &"b".parse().unwrap(),
            span: day(5),
            datasource: Some(&point),
            message_type: None,
        };
        assert_eq!(world.current_readings(&query).await.len(), 24);
        let readings = take_count();

        let switch = day(days - 5).valid_from;
        for (name, valid_from, valid_to) in [("b", None, switch), ("c", switch, None)] {
            let folder = &mut *world.folder.borrow_mut();
            folder.datasources.get_mut(name).unwrap().insert(point.clone());
            folder.dates.get_mut(name).unwrap().insert(point.clone(), Interval { valid_from, valid_to }.into());
        }
        world.publish().await;
        let before = world.state().items_read_by_operators;
        assert_eq!(world.reassign_point(Some(&point)).await.transfers, 2);
        [by_datasource, readings, world.state().items_read_by_operators - before]
    })
}

/// The items and the objects that erasing one point reads. It has reported for ten days, and another for this many.
pub fn reads_of_an_erasure(days_of_other: i64) -> [usize; 2] {
    twin::run(1, async |world| {
        world.state().get_removes = true;
        MeterSetting::PROVIDER.publish(world).await;
        meters::give(world, "other", "b").await;
        for number in 0..days_of_other {
            let points = if number < 10 { &["of-b", "other", "of-c"][..] } else { &["other", "of-c"] };
            let day =
                |point: &&str| meters::Series { hours: 24 * number..24 * number + 24, ..meters::Series::of(point, 1) };
            meters::post(world, meters::document(&number.to_string(), 1, "p", &Vec::from_iter(points.iter().map(day))));
            world.run_minutes(1).await;
        }
        world.run_minutes(1).await;
        world.jump(Duration::from_secs(3600)).await;
        world.state().items_read = 0;
        world.state().objects_read = 0;
        assert_eq!(world.erase(&erasure_of("b", Some("of-b"), None)).await.unwrap().documents, 10);
        let state = world.state();
        [state.items_read, state.objects_read]
    })
}
