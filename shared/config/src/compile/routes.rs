use std::collections::{BTreeMap, BTreeSet};

use gridpost_domain::limits::{MAX_COLLECTED_TYPES, MAX_PAIRS};
use gridpost_domain::{InterfaceId, MessageTypeName, NamespaceId, OnNoReceiver, Pair, Qos, ReceiverId};
use gridpost_xml::XPaths;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::config_sets::DeclaredSet;
use super::context::{Context, Declared};
use super::paths::{Documents, xpath};
use super::receivers::DeclaredReceiver;
use super::shape;
use super::shape::{List, items};
use crate::model::Channel;
use crate::report::{Location, suggest};
use crate::{Interface, Namespace, Route};

#[derive(Deserialize, JsonSchema)]
pub(super) struct RoutesFile {
    /// "error", "ignore" or {"receiver": …, "interface": …}
    on_no_receiver: Option<Value>,
    routes: List<RouteKeys>,
}

#[derive(Deserialize, JsonSchema)]
struct RouteKeys {
    /// a type in the config set, or "gridpost.withdrawal"
    #[schemars(required)]
    message_type: Option<MessageTypeName>,
    #[serde(flatten)]
    pair: PairKeys,
    /// an XPath 1.0 expression in quotes
    when: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct PairKeys {
    /// the name of a file in receivers/
    #[schemars(required)]
    receiver: Option<ReceiverId>,
    /// one of the receiver's interfaces
    #[schemars(required)]
    interface: Option<InterfaceId>,
}

struct RouteScope<'a> {
    context: &'a Context<'a>,
    namespace: &'a NamespaceId,
    config_set: Option<&'a DeclaredSet>,
    receivers: &'a Declared<ReceiverId, DeclaredReceiver>,
}

pub(super) fn read_all(
    context: &Context<'_>,
    namespaces: &mut Declared<NamespaceId, Namespace>,
    config_sets: &Declared<String, DeclaredSet>,
    receivers: &Declared<ReceiverId, DeclaredReceiver>,
) {
    let files = context.folder.list::<NamespaceId>("routes", "json");
    let known = || namespaces.keys().map(NamespaceId::as_str);
    for (id, path) in files.iter().filter(|(id, _)| !namespaces.contains_key(id)) {
        let remedy = suggest(id.as_str(), known(), "list it in service.toml or remove the file");
        context.folder.place(path).error(format!("namespace `{id}` is not in `ewx_namespaces`"), remedy);
    }
    for (id, receiver) in receivers {
        let allowed = receiver.iter().flat_map(|receiver| receiver.model.allowed_namespaces.iter().flatten());
        for unknown in allowed.filter(|namespace| !namespaces.contains_key(*namespace)) {
            let place = context.folder.place(&format!("receivers/{id}.json")).key("allowed_namespaces");
            place.error(format!("there is no namespace `{unknown}`"), suggest(unknown.as_str(), known(), "remove it"));
        }
    }
    for (id, namespace) in namespaces {
        let Some((_, path)) = files.iter().find(|(name, _)| name == id) else {
            let place = context.folder.place(&format!("routes/{id}.json"));
            place.error(format!("namespace `{id}` has no routes file"), "add it; {\"routes\": []} is enough");
            continue;
        };
        let Some((keys, file)) = context.folder.json::<RoutesFile>(path) else { continue };
        let config_set = namespace.as_ref().and_then(|namespace| config_sets.get(&namespace.config_set)?.as_ref());
        let scope = RouteScope { context, namespace: id, config_set, receivers };
        let on_no_receiver =
            keys.on_no_receiver.and_then(|policy| scope.read_policy(policy, &file.key("on_no_receiver")));
        let mut routes = Vec::from_iter(items(keys.routes, file.key("routes")).filter_map(|it| scope.read_route(it)));
        scope.add_routes_for_withdrawals(&mut routes, on_no_receiver.as_ref(), &file.key("routes"));
        scope.check_pair_counts(&routes, &file.key("routes"));
        if let Some(namespace) = namespace {
            namespace.routes = routes;
            namespace.on_no_receiver = on_no_receiver.unwrap_or_default();
        }
    }
}

impl RouteScope<'_> {
    fn read_policy(&self, policy: Value, place: &Location<'_>) -> Option<OnNoReceiver> {
        match policy {
            value if value == "error" => Some(OnNoReceiver::Error),
            value if value == "ignore" => Some(OnNoReceiver::Ignore),
            value @ Value::Object(_) => self.read_pair(shape::read(value, place)?, place).map(OnNoReceiver::SendTo),
            value => place.refuse(
                format!("{value} is not a policy"),
                "set it to \"error\", \"ignore\" or {\"receiver\": …, \"interface\": …}",
            ),
        }
    }

    fn read_route(&self, (keys, entry): (RouteKeys, Location<'_>)) -> Option<Route> {
        let message_type = keys.message_type;
        let pair = self.read_pair(keys.pair, &entry);
        if message_type.as_ref() == Some(MessageTypeName::withdrawal()) {
            return self.read_withdrawal_route(pair?, keys.when, &entry);
        }
        let set = self.config_set?;
        let settings =
            message_type.as_ref().and_then(|name| find_type(set, name, self.namespace, &entry.key("message_type")));
        let prefixes = settings.and_then(|settings| settings.versions.first()).map(|version| &version.xml_namespaces);
        let when = xpath(keys.when, &entry.key("when"), &XPaths::new(prefixes.unwrap_or(&set.xml_namespaces)));
        if let Some((settings, when)) = settings.zip(when.as_ref()) {
            Documents::of(self.context, &settings.versions).review_condition(when, &entry.key("when"));
        }
        let message_type = message_type?;
        let pair = pair?;
        let interface = self.receivers.get(&pair.receiver)?.as_ref()?.model.interfaces.get(&pair.interface)?;
        let has_readings = settings?.versions.iter().all(|version| version.time_series.is_some());
        if interface.format.is_a_table() && !has_readings {
            let problem = format!("{pair} takes readings as CSV or Parquet, and `{message_type}` has none");
            entry.key("interface").error(problem, "give the type a `time_series`, or use another format");
        }
        let mut fields = settings?.versions.iter().flat_map(|version| version.series.series_fields.keys());
        if interface.has_row_origins()
            && let Some(name) = fields.find(|name| Interface::ORIGIN_COLUMNS.contains(&name.as_str()))
        {
            let problem = format!("{pair} has a column `{name}` of its own, and so has `{message_type}`");
            entry.key("interface").error(problem, "give that entry of `series_fields` another name");
        }
        if interface.needs_record() && !settings?.store_record {
            let problem = format!("{pair} needs the record, so `{message_type}` stores one for it all the same");
            entry
                .key("interface")
                .warning(problem, "use the format `xml` with no `file_name`, or remove `store_record`");
        }
        let is_unordered = matches!(&interface.channel, Channel::Sqs(queue) if !queue.name.ends_with(".fifo"));
        if is_unordered && settings?.qos == Qos::ExactlyOnceInOrder {
            let problem = format!("{pair} is a standard queue, which does not keep the order of `{message_type}`");
            entry.key("interface").warning(problem, "use a FIFO queue, or sort by the `Gridpost-Sequence` attribute");
        }
        Some(Route { message_type, pair, when })
    }

    fn read_withdrawal_route(&self, pair: Pair, when: Option<String>, entry: &Location<'_>) -> Option<Route> {
        let interface = self.receivers.get(&pair.receiver)?.as_ref()?.model.interfaces.get(&pair.interface)?;
        if when.is_some() {
            return entry.key("when").refuse("a route for withdrawals takes them all", "remove `when`");
        }
        if matches!(interface.channel, Channel::Hub(_)) {
            let problem = format!("{pair} is a hub, which takes only market documents and no withdrawal");
            return entry.key("interface").refuse(problem, "route withdrawals to a system of your own");
        }
        if interface.format.is_a_table() && !interface.has_row_origins() {
            let problem = format!("{pair} takes readings as CSV, and a withdrawal has none");
            return entry
                .key("interface")
                .refuse(problem, "use an interface with the format `json` or `xml`, or a template");
        }
        Some(Route { message_type: MessageTypeName::withdrawal().clone(), pair, when: None })
    }

    /// An interface that collects needs them, or the sums over its files would be wrong after a late switch.
    fn add_routes_for_withdrawals(&self, routes: &mut Vec<Route>, policy: Option<&OnNoReceiver>, place: &Location<'_>) {
        let mut types = BTreeMap::<Pair, BTreeSet<MessageTypeName>>::new();
        for route in routes.iter() {
            types.entry(route.pair.clone()).or_default().insert(route.message_type.clone());
        }
        if let Some(OnNoReceiver::SendTo(pair)) = policy {
            types.entry(pair.clone()).or_default();
        }
        for (pair, mut types) in types.into_iter().filter(|(pair, _)| self.collects(pair)) {
            let has_route = types.remove(MessageTypeName::withdrawal());
            if types.len() > MAX_COLLECTED_TYPES {
                let remedy = format!("route at most {MAX_COLLECTED_TYPES} to one interface");
                place.error(format!("{pair} would collect {} types", types.len()), remedy);
            }
            if !has_route {
                routes.push(Route { message_type: MessageTypeName::withdrawal().clone(), pair, when: None });
            }
        }
    }

    fn collects(&self, pair: &Pair) -> bool {
        let receiver = self.receivers.get(&pair.receiver).and_then(Option::as_ref);
        receiver.and_then(|it| it.model.interfaces.get(&pair.interface)).is_some_and(|it| it.collect.is_some())
    }

    fn read_pair(&self, PairKeys { receiver, interface }: PairKeys, entry: &Location<'_>) -> Option<Pair> {
        let receiver = receiver?;
        let Some(declared) = self.receivers.get(&receiver) else {
            let known = self.receivers.keys().map(ReceiverId::as_str);
            let remedy = suggest(receiver.as_str(), known, &format!("add receivers/{receiver}.json"));
            return entry.key("receiver").refuse(format!("there is no receiver `{receiver}`"), remedy);
        };
        let declared = declared.as_ref()?;
        let interface = interface?;
        if !declared.model.allows(self.namespace) {
            let problem = format!("receiver `{receiver}` does not allow namespace `{}`", self.namespace);
            entry.key("receiver").error(problem, "remove this, or add the namespace to its `allowed_namespaces`");
        }
        if !declared.interface_names.contains(&interface) {
            let known = declared.interface_names.iter().map(InterfaceId::as_str);
            let remedy = suggest(interface.as_str(), known, &format!("add it to receivers/{receiver}.json"));
            return entry
                .key("interface")
                .refuse(format!("receiver `{receiver}` has no interface `{interface}`"), remedy);
        }
        Some(Pair { receiver, interface })
    }

    fn check_pair_counts(&self, routes: &[Route], place: &Location<'_>) {
        for (name, settings) in self.config_set.iter().flat_map(|set| &set.message_types) {
            let certain = routes.iter().filter(|route| route.message_type == *name && route.when.is_none());
            let count = certain.map(|route| &route.pair).collect::<BTreeSet<_>>().len();
            if count > MAX_PAIRS {
                place.error(format!("`{name}` goes to {count} pairs"), format!("route it to at most {MAX_PAIRS}"));
            } else if count > 1 && settings.as_ref().is_some_and(|settings| settings.qos == Qos::BestEffort) {
                let problem = format!("`{name}` is BE and goes to {count} pairs, so such messages will fail");
                place.warning(problem, "keep one route, add conditions, or make the type EO");
            }
        }
    }
}

/// Reports a type that the namespace's config set does not have.
pub(super) fn find_type<'s>(
    set: &'s DeclaredSet,
    name: &MessageTypeName,
    namespace: &NamespaceId,
    place: &Location<'_>,
) -> Option<&'s crate::MessageType> {
    let Some(settings) = set.message_types.get(name) else {
        let remedy = suggest(name.as_str(), set.message_types.keys().map(MessageTypeName::as_str), "add it there");
        return place.refuse(format!("the config set of `{namespace}` has no message type `{name}`"), remedy);
    };
    settings.as_ref()
}
