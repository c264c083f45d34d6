//! A seeded storm over documents that are split. `a` polls them, and `b` and `c` own their points.

mod judge;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use gridpost_config::{Compiled, Config, QueueNameRule, Route, Split, SplitBy};
use gridpost_domain::{
    AckState, Code, DatasourceId, ElementName, InboundToOutbound, Interval, MessageId, OnUnknownDatasource, Qos,
    RetryPolicy, State,
};
use gridpost_ledger::Message;
use gridpost_market::SeriesFormat;
use gridpost_operator::Filter;
use jiff::Timestamp;

use crate::calm::{listed, settle_audit};
use crate::storm::{at_some_moment, pick, raise_faults};
use crate::twin::World;
use crate::{Report, note, twin};

const POINT: &str = "/*/Series/marketEvaluationPoint.mRID";
/// Each series has a reading before this and one after, and `switching` goes from `b` to `c` here.
const SWITCH: &str = "2026-03-01T00:00:00Z";
/// Nobody has these until the storm is over.
const LATE: [&str; 2] = ["lateb", "latec"];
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

pub fn simulate(seed: u64) -> Report {
    twin::run(seed, async |world| {
        let random = &mut Rng::with_seed(!seed);
        let setting = Setting {
            by: pick(random, &[SplitBy::Namespace, SplitBy::Datasource]),
            qos: pick(
                random,
                &[Qos::ExactlyOnceInOrder, Qos::ExactlyOnceInOrder, Qos::ExactlyOnceInOrder, Qos::ExactlyOnce],
            ),
            has_queue_for_each_point: random.bool(),
            on_unknown: pick(random, &[OnUnknownDatasource::Error, OnUnknownDatasource::Reject]),
        };
        setting.publish(world).await;
        storm(world, random, setting).await;
        let mut broken = Vec::from_iter(calm(world, setting).await.err());
        let state = world.state();
        broken.extend(
            judge::broken_promises(&state, setting).into_iter().map(|promise| format!("{promise} ({setting:?})")),
        );
        Report::of(&state, broken)
    })
}

async fn storm(world: &Rc<World>, random: &mut Rng, setting: Setting) {
    let retry =
        RetryPolicy { max_attempts: 3, first_delay: Duration::from_secs(2), max_delay: Duration::from_secs(90) };
    world
        .configure(|config| {
            config.tuning.inbound_to_outbound = pick(random, &[InboundToOutbound::Always, InboundToOutbound::Never]);
            config.receivers.values_mut().for_each(|receiver| receiver.retry = retry);
            if random.u8(..3) > 0 {
                add_route(config, "c");
            }
        })
        .await;
    raise_faults(world, random);
    world.state().get_removes = false;
    let mut people = Vec::new();
    for _ in 0..3 {
        for _ in 0..random.u8(1..5) {
            let sender = world.clone();
            let meddler = world.clone();
            people.push(at_some_moment(random, async move |random| send_any(&sender, random, setting)));
            people.push(at_some_moment(random, async move |random| meddle(&meddler, random).await));
        }
        world.run_minutes(1).await;
    }
    world.state().end_faults();
    for person in people {
        person.await.unwrap();
    }
}

fn send_any(world: &World, random: &mut Rng, setting: Setting) {
    let mut points = ["b1", "b2", "c1", "switching", LATE[0], LATE[1]].map(String::from).to_vec();
    random.shuffle(&mut points);
    points.truncate(random.usize(1..5));
    match random.u8(..30) {
        0 => points.extend((10..CROWD).map(|number| format!("b{number}"))),
        // Of a type that is not split, on a queue name that parts have too.
        1..6 => {
            let point = pick(random, &["b1", "c1"]);
            let queue = if setting.has_queue_for_each_point { point } else { SHARED_QUEUE };
            world.post("a", "Ordered", note("Ordered", &[point], queue, "x", "1"));
            return;
        }
        _ => {}
    }
    post_bundle(world, &points);
}

async fn meddle(world: &Rc<World>, random: &mut Rng) {
    let open = Vec::from_iter(world.state().messages.values().filter(|it| !it.state().is_final()).map(|it| it.id()));
    match (random.u8(..8), random.choice(open)) {
        (0..3, Some(id)) => drop(world.retry(id).await),
        (3, _) => world.state().rings.clear(),
        (4, _) => {
            world.freeze(Duration::from_secs(100));
            tokio::join!(world.sweep(), world.poll(false));
        }
        _ => drop(world.poll(true).await),
    }
}

/// An operator adds what was missing, a little at a time, and retries whatever has failed.
async fn calm(world: &Rc<World>, setting: Setting) -> Result<(), String> {
    let mut open = Vec::new();
    let mut late = LATE.iter();
    for round in 0..80 {
        world.jump(Duration::from_secs(120)).await;
        world.run_minutes(1).await;
        world.jump(Duration::from_secs(120)).await;
        open = listed(world, &Filter { only_open: true, ..Filter::default() }).await;
        // What is decided between adding a point and the retry may pass what had failed.
        let is_at_rest = |it: &Message| {
            it.state() == State::Holding || it.problem().iter().any(|it| it.code == Code::UnknownDatasource)
        };
        if round == 3 {
            world.configure(|config| add_route(config, "c")).await;
        } else if round > 3 && setting.on_unknown == OnUnknownDatasource::Error && open.iter().all(is_at_rest) {
            add_late_points(world, &Vec::from_iter(late.next().copied())).await;
        }
        if open.is_empty() && round > 0 {
            settle_audit(world, false).await;
            return Ok(());
        }
        for message in open.iter().filter(|it| it.state() == State::Failed || it.ack_state() == Some(AckState::Failed))
        {
            world.retry(message.id()).await;
        }
    }
    Err(format!(
        "the work never ended: {:?}",
        Vec::from_iter(open.iter().map(|it| (it.id(), it.state(), it.problem())))
    ))
}
