//! The type `Metered`, whose documents have readings. `a` polls them from a mailbox of their own, for `b` and `c`.

use std::ops::Range;
use std::time::Duration;

use gridpost_config::{
    Channel, Compiled, Config, Format, IdentityPaths, Interface, MessageType, Protocol, QueueNameRule, Route, Schedule,
    ScheduledNamespace, Split, SplitBy,
};
use gridpost_domain::{
    Cutoff, ElementName, Fallback, Interval, MessageId, NamespaceId, OnUnknownDatasource, Pair, Qos, Tenure,
};
use gridpost_market::SeriesFormat;
use gridpost_market::rules::{Check, Rule};
use jiff::{SignedDuration, Timestamp};

use crate::features::{MeterSetting, Queues};
use crate::twin::World;

pub const TYPE: &str = "Metered";
/// The interface that collects.
pub const FILES: &str = "files";
pub const WITHDRAWAL: &str = "gridpost.withdrawal";
/// Every series lies within this many hours, on the day before a run begins.
pub const HOURS: i64 = 4;
pub const TENANTS: [&str; 3] = ["a", "b", "c"];
/// Those that change hands in the storm.
pub(crate) const MOVING_POINTS: [&str; 2] = ["m1", "m2"];
const FIRST_HOUR: Timestamp = Timestamp::constant(1_799_884_800, 0);
pub const CONNECTION: &str = "meters";
const MAILBOX: &str = "4000000000006";
const POINT: &str = "/*/Series/marketEvaluationPoint.mRID";

#[derive(Debug, Clone)]
pub struct Series {
    pub point: String,
    pub direction: &'static str,
    pub hours: Range<i64>,
    /// Of each of its hours.
    pub value: u32,
    pub is_broken: bool,
}

impl MeterSetting {
    /// Ordered, split by owner and with versions.
    pub const PROVIDER: Self = Self {
        qos: Qos::ExactlyOnceInOrder,
        split: Some(SplitBy::Namespace),
        queues: Queues::One,
        has_identity: true,
        has_rules: true,
        on_unknown: OnUnknownDatasource::Error,
        has_fallback: false,
        is_branched: false,
        collected_every: None,
    };

    pub async fn publish(self, world: &World) {
        self.add_to(&mut world.folder.borrow_mut());
        world.publish().await;
    }

    /// `b` has the point `of-b`, and `c` has `of-c`. Withdrawals go to `one/gone`.
    pub(crate) fn add_to(self, folder: &mut Compiled) {
        let config = &mut folder.config;
        self.add_type(config);
        self.add_mailbox(config);
        add_interface(config, "gone");
        if let Some(minutes) = self.collected_every {
            let files = add_interface(config, FILES);
            files.format = Format::Csv { delimiter: b',', has_decimal_comma: false };
            files.collect = Some(Cutoff::Every(Duration::from_secs(60) * minutes));
        }
        for namespace in TENANTS {
            self.add_routes(config, namespace);
        }
        set_owners(folder, "of-b", [Some("b"); HOURS as usize]);
        set_owners(folder, "of-c", [Some("c"); HOURS as usize]);
    }

    pub fn interfaces(self) -> &'static [&'static str] {
        if self.is_branched { &["x", "y"] } else { &["x"] }
    }

    pub fn add_routes(self, config: &mut Config, namespace: &str) {
        let route = |name: &str, interface: &str| Route {
            message_type: name.parse().unwrap(),
            pair: Pair { receiver: "one".parse().unwrap(), interface: interface.parse().unwrap() },
            when: None,
        };
        let routes = &mut config.namespaces.get_mut(namespace).unwrap().routes;
        routes.retain(|route| ![TYPE, WITHDRAWAL].contains(&route.message_type.as_str()));
        routes.extend(self.interfaces().iter().map(|interface| route(TYPE, interface)));
        routes.push(route(WITHDRAWAL, "gone"));
        if self.collected_every.is_some() {
            routes.extend([TYPE, WITHDRAWAL].map(|name| route(name, FILES)));
        }
    }

    fn add_type(self, config: &mut Config) {
        let types = &mut config.config_sets.get_mut("notes").unwrap().message_types;
        let mut settings = types["Ordered"].clone();
        settings.qos = self.qos;
        settings.on_unknown_datasource = self.on_unknown;
        let version = &mut settings.versions[0];
        version.root = ElementName::from_braces(TYPE);
        version.datasource = Some(POINT.to_owned());
        version.time_series = Some(SeriesFormat::Cim);
        version.split = self.split.map(|by| Split { each: "/*/Series".to_owned(), by });
        version.queue_name = Some(match self.queues {
            Queues::One => QueueNameRule::Fixed("p".parse().unwrap()),
            Queues::ForEachPoint => QueueNameRule::Xpath(POINT.to_owned()),
            Queues::AsStated => QueueNameRule::Xpath("/*/@queue".to_owned()),
        });
        if self.has_identity {
            version.identity = Some(IdentityPaths { key: vec!["/*/@key".into()], version: Some("/*/@version".into()) });
        }
        if self.has_rules {
            let check = Check::Assert { for_each: Some("/*/Series".into()), assert: "not(broken)".into() };
            version.rules = vec![Rule { check, code: Some("686".into()), text: None }];
        }
        types.insert(TYPE.parse().unwrap(), settings);
    }

    fn add_mailbox(self, config: &mut Config) {
        let mut connection = config.connections["first"].clone();
        let (Protocol::ListGet(soap) | Protocol::MmcHub(soap)) = &mut connection.protocol else {
            panic!("it is no hub")
        };
        soap.hub.receiver_ean = MAILBOX.parse().unwrap();
        config.connections.insert(CONNECTION.parse().unwrap(), connection);
        let namespace: NamespaceId = "a".parse().unwrap();
        let fallback = self.has_fallback.then(|| Fallback { namespace: namespace.clone(), verify: false });
        let owners = ["b", "c"].map(|name| name.parse().unwrap()).to_vec();
        config.schedules.push(Schedule {
            id: CONNECTION.to_owned(),
            connection: CONNECTION.parse().unwrap(),
            message_types: vec![TYPE.parse().unwrap()],
            namespaces: vec![ScheduledNamespace { namespace, fallback, owners }],
            every: config.schedules[0].every,
        });
    }
}

/// One of the receiver `one` that is like `y`.
fn add_interface<'c>(config: &'c mut Config, name: &str) -> &'c mut Interface {
    let interfaces = &mut config.receivers.get_mut("one").unwrap().interfaces;
    let mut interface = interfaces["y"].clone();
    if let Channel::Http(endpoint) = &mut interface.channel {
        endpoint.url.set_path(&format!("one/{name}"));
    }
    interfaces.entry(name.parse().unwrap()).insert_entry(interface).into_mut()
}

/// Those for readings. The one for withdrawals stays.
pub fn remove_routes(config: &mut Config, namespace: &str) {
    config.namespaces.get_mut(namespace).unwrap().routes.retain(|route| route.message_type.as_str() != TYPE);
}

pub fn hour(number: i64) -> Timestamp {
    FIRST_HOUR + SignedDuration::from_hours(number)
}

/// Who has the point in each hour. The first has all time before too, and the last all time after.
pub fn set_owners(folder: &mut Compiled, point: &str, owners: [Option<&str>; HOURS as usize]) {
    for name in TENANTS {
        let mut tenure = Tenure::default();
        for number in (0..HOURS).filter(|number| owners[*number as usize] != Some(name)) {
            let valid_from = (number > 0).then(|| hour(number));
            let valid_to = (number + 1 < HOURS).then(|| hour(number + 1));
            tenure.cut_out(Interval { valid_from, valid_to });
        }
        let points = folder.datasources.get_mut(name).unwrap();
        let dates = folder.dates.get_mut(name).unwrap();
        points.remove(point);
        dates.remove(point);
        if !tenure.is_never() {
            points.insert(point.into());
        }
        if !tenure.is_never() && !tenure.is_always() {
            dates.insert(point.into(), tenure);
        }
    }
}

/// `before` has the point until that hour, and `after` from then on.
pub async fn switch(world: &World, point: &str, before: Option<&str>, at: i64, after: Option<&str>) {
    let owners = std::array::from_fn(|number| if (number as i64) < at { before } else { after });
    set_owners(&mut world.folder.borrow_mut(), point, owners);
    world.publish().await;
}

pub async fn give(world: &World, point: &str, owner: &str) {
    switch(world, point, None, 0, Some(owner)).await;
}

impl Series {
    /// For all the hours.
    pub fn of(point: &str, value: u32) -> Self {
        Self { point: point.to_owned(), direction: "E17", hours: 0..HOURS, value, is_broken: false }
    }

    fn to_xml(&self) -> String {
        let Self { point, direction, hours, value, is_broken } = self;
        let mark = if *is_broken { "<broken/>" } else { "" };
        let position = |number| format!("<Point><position>{number}</position><quantity>{value}</quantity></Point>");
        format!(
            "<Series><marketEvaluationPoint.mRID>{point}</marketEvaluationPoint.mRID><direction>{direction}</direction>{mark}\
             <Period><timeInterval><start>{}</start><end>{}</end></timeInterval><resolution>PT1H</resolution>{}</Period></Series>",
            hour(hours.start),
            hour(hours.end),
            String::from_iter((1..=hours.end - hours.start).map(position)),
        )
    }
}

/// It gets no serial number, so that a copy of it is one.
pub fn document(key: &str, version: u32, queue: &str, series: &[Series]) -> String {
    let series = String::from_iter(series.iter().map(Series::to_xml));
    format!(
        "<Metered key='{key}' version='{version}' queue='{queue}'><Source><SenderID>8712345000011</SenderID></Source >{series}</Metered>"
    )
}

pub fn post(world: &World, document: String) -> MessageId {
    world.post_to(&CONNECTION.parse().unwrap(), MAILBOX.to_owned(), "a", TYPE, document)
}

pub fn settings_in(config: &mut Config) -> &mut MessageType {
    config.config_sets.get_mut("notes").unwrap().message_types.get_mut(TYPE).unwrap()
}
