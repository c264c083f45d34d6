//! An operator's questions about the bundles of `bundles`, and what each takes to answer.

use std::rc::Rc;

use gridpost_config::{Expected, SplitBy};
use gridpost_domain::{MessageId, OnUnknownDatasource, Qos};
use gridpost_ledger::Term;
use gridpost_operator::{Completeness, Filter, Gap, Watch};
use gridpost_runtime::Pointer;
use jiff::ToSpan;
use jiff::civil::{Date, Time, date};

use crate::bundles::{Setting, add_route};
use crate::calm::listed;
use crate::twin;
use crate::twin::World;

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

/// The items that a search by key, one by datasource and `missing` read: after one day, and after ten.
pub fn items_read(points: usize) -> [[usize; 3]; 2] {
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
        let mut end_of_first_day = None;
        for days in [0..1, 1..10] {
            live_through(world, &points, days.map(|number| first + number.days())).await;
            let until = Some(*end_of_first_day.get_or_insert(world.now()));
            let one_day = Filter {
                datasource: Some(points[0].as_str().into()),
                message_type: "Bundle".parse().ok(),
                until,
                ..Filter::default()
            };
            let take_count = || std::mem::take(&mut world.state().items_read);
            take_count();
            let by_key = (found_by(world, with_mrid(&format!("{first}-0"))).await.len(), take_count());
            let by_datasource = (found_by(world, one_day).await.len(), take_count());
            let gaps = (missing(world, "b", first).await.len(), take_count());
            assert_eq!([by_key.0, by_datasource.0, gaps.0], [1; 3]);
            reads.push([by_key.1, by_datasource.1, gaps.1]);
        }
        [reads[0], reads[1]]
    })
}
