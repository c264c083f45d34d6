//! The configuration in `tests/fixtures/simulation`, its documents, and changes to it.

use std::path::Path;
use std::sync::LazyLock;

use gridpost_config::{Channel, Compiled, Config, MessageType, Options, Purpose, Route, compile};
use gridpost_domain::{ElementName, Pair};
use gridpost_ledger::Message;

pub(crate) static FIXTURE: LazyLock<Compiled> = LazyLock::new(|| {
    let options = Options { purpose: Purpose::Apply, now: jiff::Timestamp::UNIX_EPOCH, environment: &|_| None };
    compile(None, &Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/simulation"), &options).unwrap()
});

pub fn fixture() -> Compiled {
    copy_of(&FIXTURE)
}

pub(crate) fn copy_of(Compiled { config, files, datasources, dates, .. }: &Compiled) -> Compiled {
    let config = config.clone();
    let files = files.clone();
    let datasources = datasources.clone();
    let (secrets, warnings, source) = Default::default();
    Compiled { config, files, datasources, dates: dates.clone(), secrets, warnings, source }
}

/// A document of the fixture's types. `to` holds the letters of the routes that it matches.
pub fn note(root: &str, datasources: &[&str], queue: &str, to: &str, value: &str) -> String {
    let datasources: String = datasources.iter().map(|id| format!("<datasource>{id}</datasource>")).collect();
    let source = "<Source><SenderID>8712345000011</SenderID></Source>";
    format!("<{root}>{source}{datasources}<queue>{queue}</queue><to>{to}</to><value>{value}</value></{root}>")
}

/// Gives receiver `one` this many more interfaces, to which `w` routes.
pub fn add_wide_routes(config: &mut Config, count: usize) {
    let receiver = config.receivers.get_mut("one").unwrap();
    for number in 0..count {
        let pair = Pair { receiver: "one".parse().unwrap(), interface: format!("w{number}").parse().unwrap() };
        let mut interface = receiver.interfaces["x"].clone();
        if let Channel::Http(endpoint) = &mut interface.channel {
            endpoint.url.set_path(&pair.to_string());
        }
        receiver.interfaces.insert(pair.interface.clone(), interface);
        for namespace in config.namespaces.values_mut() {
            namespace.routes.extend(["Ordered", "Sequenced", "Plain"].map(|root| Route {
                message_type: root.parse().unwrap(),
                pair: pair.clone(),
                when: Some("contains(/*/to, 'w')".to_owned()),
            }));
        }
    }
}

/// Lets the type `Ordered` claim the root `Ordered2` too.
pub fn add_second_version(config: &mut Config) {
    let versions = &mut config.config_sets.get_mut("notes").unwrap().message_types.get_mut("Ordered").unwrap().versions;
    versions.truncate(1);
    versions.push(gridpost_config::TypeVersion { root: ElementName::from_braces("Ordered2"), ..versions[0].clone() });
}

/// A stored message with other values for some of its stored fields.
pub fn altered(message: &Message, fields: serde_json::Value) -> Message {
    let mut stored = serde_json::json!(message);
    stored.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    serde_json::from_value(stored).unwrap()
}

pub(crate) fn set_second_receiver(config: &mut Config, is_there: bool) {
    config.receivers.remove("two");
    if is_there {
        let mut receiver = FIXTURE.config.receivers["two"].clone();
        receiver.retry = config.receivers["one"].retry;
        config.receivers.insert("two".parse().unwrap(), receiver);
    }
}

pub(crate) fn set_second_connection(config: &mut Config, is_there: bool) {
    config.connections.remove("second");
    config.schedules.retain(|schedule| schedule.id != "second");
    if is_there {
        config.connections.insert("second".parse().unwrap(), FIXTURE.config.connections["second"].clone());
        config.schedules.push(FIXTURE.config.schedules[1].clone());
    }
}

/// Adds a type that is like `Ordered`, with the same routes.
pub(crate) fn add_note_type<'c>(config: &'c mut Config, root: &str) -> &'c mut MessageType {
    for namespace in config.namespaces.values_mut() {
        let mut routes = namespace.routes.clone();
        routes.retain(|route| route.message_type.as_str() == "Ordered");
        namespace.routes.extend(routes.into_iter().map(|route| Route { message_type: root.parse().unwrap(), ..route }));
    }
    let types = &mut config.config_sets.get_mut("notes").unwrap().message_types;
    let mut settings = types["Ordered"].clone();
    settings.versions[0].root = ElementName::from_braces(root);
    types.entry(root.parse().unwrap()).or_insert(settings)
}

/// Whether a root or a type is one that the fixture has from the start.
pub(crate) fn is_note(name: &str) -> bool {
    ["Ordered", "Ordered2", "Sequenced", "Plain", "Quick"].contains(&name)
}
