//! A type whose documents are split. `a` polls them, and `b` and `c` own their points.

use std::collections::BTreeMap;

use gridpost_config::{Compiled, Config, QueueNameRule, Route, Split, SplitBy};
use gridpost_domain::{DatasourceId, ElementName, Interval, MessageId, OnUnknownDatasource, Qos};
use gridpost_market::SeriesFormat;
use jiff::Timestamp;

use crate::twin::World;

const POINT: &str = "/*/Series/marketEvaluationPoint.mRID";
/// Each series has a reading before this and one after, and `switching` goes from `b` to `c` here.
const SWITCH: &str = "2026-03-01T00:00:00Z";

const CROWD: usize = 70;
const SHARED_QUEUE: &str = "all";

#[derive(Debug, Clone, Copy)]
pub struct Setting {
    pub by: SplitBy,
    pub qos: Qos,
    pub has_queue_for_each_point: bool,
    pub on_unknown: OnUnknownDatasource,
}

impl Setting {
    /// Adds the type `Bundle`, which only `b` has a route for yet.
    pub async fn publish(self, world: &World) {
        self.add_to(&mut world.folder.borrow_mut());
        world.publish().await;
    }

    pub(crate) fn add_to(self, folder: &mut Compiled) {
        let at = Some(SWITCH.parse::<Timestamp>().unwrap());
        for (name, valid_from, valid_to) in [("b", None, at), ("c", at, None)] {
            let crowd = (0..CROWD).map(|number| format!("{name}{number}"));
            folder.datasources.get_mut(name).unwrap().extend(crowd.map(DatasourceId::from).chain(["switching".into()]));
            let dates = BTreeMap::from([("switching".into(), Interval { valid_from, valid_to }.into())]);
            folder.dates.insert(name.parse().unwrap(), dates);
        }
        self.add_type(&mut folder.config);
        add_route(&mut folder.config, "b");
    }

    fn add_type(self, config: &mut Config) {
        let types = &mut config.config_sets.get_mut("notes").unwrap().message_types;
        let mut bundle = types["Ordered"].clone();
        bundle.qos = self.qos;
        bundle.on_unknown_datasource = self.on_unknown;
        let version = &mut bundle.versions[0];
        version.root = ElementName::from_braces("Bundle");
        version.datasource = Some(POINT.to_owned());
        version.split = Some(Split { each: "/*/Series".to_owned(), by: self.by });
        version.time_series = Some(SeriesFormat::Cim);
        version.queue_name = Some(if self.has_queue_for_each_point {
            QueueNameRule::Xpath(POINT.to_owned())
        } else {
            QueueNameRule::Fixed(SHARED_QUEUE.parse().unwrap())
        });
        types.insert("Bundle".parse().unwrap(), bundle);
        config.schedules[0].message_types.push("Bundle".parse().unwrap());
        let polled = &mut config.schedules[0].namespaces[0];
        polled.fallback = None;
        polled.owners = ["b", "c"].map(|name| name.parse().unwrap()).to_vec();
    }
}

pub fn add_route(config: &mut Config, namespace: &str) {
    let routes = &mut config.namespaces.get_mut(namespace).unwrap().routes;
    routes.push(Route { message_type: "Bundle".parse().unwrap(), when: None, ..routes[0].clone() });
}

/// Gives the late points to their owners.
pub async fn add_late_points(world: &World, points: &[&str]) {
    for point in points {
        world.folder.borrow_mut().datasources.get_mut(&point["late".len()..]).unwrap().insert((*point).into());
    }
    world.publish().await;
}

pub fn post_bundle(world: &World, points: &[impl AsRef<str>]) -> MessageId {
    world.post("a", "Bundle", bundle(points))
}

pub fn bundle(points: &[impl AsRef<str>]) -> String {
    let series = |point: &str| {
        format!(
            "<Series><marketEvaluationPoint.mRID>{point}</marketEvaluationPoint.mRID><Period><timeInterval>\
             <start>2026-02-28T23:00Z</start><end>2026-03-01T01:00Z</end></timeInterval><resolution>PT1H</resolution>\
             <Point><position>1</position><quantity>1</quantity></Point>\
             <Point><position>2</position><quantity>2</quantity></Point></Period></Series>"
        )
    };
    let all = String::from_iter(points.iter().map(|point| series(point.as_ref())));
    format!("<Bundle><Source><SenderID>8712345000011</SenderID></Source>{all}</Bundle>")
}
