use std::collections::BTreeMap;
use std::time::Duration;

use gridpost_domain::{ConnectionId, Fallback, MessageTypeName, NamespaceId};
use schemars::JsonSchema;
use serde::Deserialize;

use super::config_sets::DeclaredSet;
use super::context::{Context, Declared};
use super::folder::SERVICE_FILE;
use super::folder_connections::review_polled_folders;
use super::routes::find_type;
use super::settings::Span;
use super::shape::{List, items};
use crate::model::Connection;
use crate::report::{Location, suggest};
use crate::{MessageType, Namespace, Schedule, ScheduledNamespace, Severity, SoapSettings};

const FILE: &str = "schedules/schedule_config.json";
const TICK: Duration = Duration::from_secs(60);

#[derive(Deserialize, JsonSchema)]
pub(super) struct SchedulesFile {
    #[schemars(required)]
    schedules: List<ScheduleKeys>,
}

#[derive(Deserialize, JsonSchema)]
struct ScheduleKeys {
    /// a name for this entry
    #[schemars(required)]
    id: Option<String>,
    /// the name of a file in connections/
    #[schemars(required)]
    connection_id: Option<ConnectionId>,
    every: Option<Span>,
    /// the name of a message type
    #[schemars(required, length(min = 1))]
    message_types: List<MessageTypeName>,
    #[schemars(required, length(min = 1))]
    namespaces: List<PolledKeys>,
}

#[derive(Deserialize, JsonSchema)]
struct PolledKeys {
    /// a namespace in `ewx_namespaces`
    #[schemars(required)]
    namespace_id: Option<NamespaceId>,
    /// a namespace in `ewx_namespaces`
    owner_namespace_ids: List<NamespaceId>,
    verify_fallback: Option<bool>,
    /// a namespace in `ewx_namespaces`
    fallback_namespace_id: Option<NamespaceId>,
}

struct ScheduleScope<'a> {
    context: &'a Context<'a>,
    namespaces: &'a Declared<NamespaceId, Namespace>,
    connections: &'a Declared<ConnectionId, Connection>,
    config_sets: &'a Declared<String, DeclaredSet>,
}

pub(super) fn read(
    context: &Context<'_>,
    namespaces: &Declared<NamespaceId, Namespace>,
    connections: &Declared<ConnectionId, Connection>,
    config_sets: &Declared<String, DeclaredSet>,
) -> Vec<Schedule> {
    for (_, path) in context.folder.list_strictly::<String>("schedules", "json").iter().filter(|(_, path)| path != FILE)
    {
        context.folder.place(path).error("this file is not read", format!("put every schedule in {FILE}"));
    }
    if !context.folder.has(FILE) {
        if !connections.is_empty() {
            context.folder.place(FILE).warning("it is missing, so no connection is polled", "add it");
        }
        return Vec::new();
    }
    let Some((keys, file)) = context.folder.json::<SchedulesFile>(FILE) else { return Vec::new() };
    let scope = ScheduleScope { context, namespaces, connections, config_sets };
    let mut schedules: Vec<Schedule> = Vec::new();
    for (keys, entry) in items(keys.schedules, file.key("schedules")) {
        let Some(schedule) = scope.read_entry(keys, &entry) else { continue };
        if schedules.iter().any(|earlier| earlier.id == schedule.id) {
            entry.key("id").error(format!("the id `{}` is used twice", schedule.id), "give each entry its own id");
        }
        schedules.push(schedule);
    }
    scope.review_shared_connections(&schedules, &file.key("schedules"));
    scope.refuse_double_polling(&schedules, &file.key("schedules"));
    review_polled_folders(connections, &schedules, &file.key("schedules"));
    schedules
}

impl ScheduleScope<'_> {
    fn read_entry(&self, keys: ScheduleKeys, entry: &Location<'_>) -> Option<Schedule> {
        let id = keys.id;
        let connection_id = keys.connection_id;
        if let Some(name) = connection_id.as_ref().filter(|name| !self.connections.contains_key(*name)) {
            let known = self.connections.keys().map(ConnectionId::as_str);
            let remedy = suggest(name.as_str(), known, &format!("add connections/{name}.json"));
            entry.key("connection_id").error(format!("there is no connection `{name}`"), remedy);
        }
        let connection = connection_id.as_ref().and_then(|name| self.connections.get(name)?.as_ref());
        let every = keys.every.map_or(TICK, |it| it.0);
        if every < TICK {
            entry.key("every").warning("the schedule fires only once a minute", "set it to \"1m\" or longer");
        }
        let types = Vec::from_iter(items(keys.message_types, entry.key("message_types")));
        let polled =
            items(keys.namespaces, entry.key("namespaces")).filter_map(|it| self.read_polled(it, connection, &types));
        let namespaces = polled.collect();
        let message_types = types.into_iter().map(|(name, _)| name).collect();
        Some(Schedule { id: id?, connection: connection_id?, every, message_types, namespaces })
    }

    fn read_polled(
        &self,
        (keys, entry): (PolledKeys, Location<'_>),
        connection: Option<&Connection>,
        types: &[(MessageTypeName, Location<'_>)],
    ) -> Option<ScheduledNamespace> {
        let id = self.known_namespace(keys.namespace_id, entry.key("namespace_id"));
        let verify = keys.verify_fallback.unwrap_or(false);
        if verify && keys.fallback_namespace_id.is_none() && !entry.is_faulty("fallback_namespace_id") {
            entry.key("verify_fallback").warning("there is no fallback to verify", "add one, or remove this");
        }
        let fallback = self.known_namespace(keys.fallback_namespace_id, entry.key("fallback_namespace_id"));
        if fallback.is_some() && fallback == id {
            entry.key("fallback_namespace_id").error("a namespace cannot be its own fallback", "name another");
        }
        let mut owners = Vec::new();
        for (owner, place) in items(keys.owner_namespace_ids, entry.key("owner_namespace_ids")) {
            if owners.contains(&owner) {
                place.error(format!("`{owner}` is listed twice"), "remove one");
            } else if Some(&owner) == id.as_ref() {
                place.error(format!("`{owner}` is the polled namespace, which always comes first"), "remove it here");
            } else {
                owners.extend(self.known_namespace(Some(owner), place));
            }
        }
        let mut acknowledges = false;
        for (name, place) in types {
            let settings = id.as_ref().and_then(|id| find_type(self.set_of(id)?, name, id, place));
            acknowledges |= settings.iter().flat_map(|it| &it.versions).any(|it| it.acknowledgement.is_some());
            if let Some(fallback) = &fallback
                && self.set_of(fallback).is_some_and(|set| !set.message_types.contains_key(name))
            {
                let problem = format!("the config set of fallback `{fallback}` has no message type `{name}`");
                place.warning(problem, "add it there, or such messages fail when they fall back");
            }
            for owner in
                owners.iter().filter(|it| self.set_of(it).is_some_and(|it| !it.message_types.contains_key(name)))
            {
                let problem = format!("the config set of owner `{owner}` has no message type `{name}`");
                place.warning(problem, "add it there, or its messages of that type fail");
            }
        }
        let id = id?;
        if let Some((namespace, connection)) = self.namespaces.get(&id)?.as_ref().zip(connection) {
            self.check_fit(&id, namespace, connection, acknowledges);
        }
        let fallback = fallback.map(|namespace| Fallback { namespace, verify });
        Some(ScheduledNamespace { namespace: id, fallback, owners })
    }

    fn check_fit(&self, id: &NamespaceId, namespace: &Namespace, connection: &Connection, acknowledges: bool) {
        let Some(SoapSettings { hub, .. }) = connection.protocol.soap() else { return };
        let block = self.context.folder.place(SERVICE_FILE).key("namespaces").key(id.as_str());
        if namespace.client_identity.is_none() && connection.enabled && hub.url.scheme() == "https" {
            let problem = format!("namespace `{id}` is polled, and has no client certificate");
            block.key("client_cert_path").error(problem, "set `client_cert_path` and `client_key_path`");
        }
        match &namespace.source_ean {
            None if acknowledges => block.key("source_ean").error(
                format!("namespace `{id}` sends acknowledgements, and has no `source_ean`"),
                "set it to the 13-digit EAN that they come from",
            ),
            Some(ean) if *ean != hub.receiver_ean => block.key("source_ean").warning(
                format!("{ean} differs from its connection's `receiver_ean`, {}", hub.receiver_ean),
                "make them the same, unless the hub expects this",
            ),
            _ => {}
        }
    }

    fn known_namespace(&self, id: Option<NamespaceId>, place: Location<'_>) -> Option<NamespaceId> {
        let id = id?;
        if !self.namespaces.contains_key(&id) {
            let remedy =
                suggest(id.as_str(), self.namespaces.keys().map(NamespaceId::as_str), "add it to service.toml");
            return place.refuse(format!("there is no namespace `{id}`"), remedy);
        }
        Some(id)
    }

    /// A message's id is made from its connection's, so two connections would each deliver and acknowledge it.
    fn refuse_double_polling(&self, schedules: &[Schedule], place: &Location<'_>) {
        let mut by_mailbox: BTreeMap<_, Vec<(&Schedule, &Connection)>> = BTreeMap::new();
        for schedule in schedules {
            if let Some(connection) =
                self.connections.get(&schedule.connection).and_then(Option::as_ref).filter(|it| it.enabled)
                && let Some(hub) = connection.protocol.hub()
            {
                let address = hub.url.as_str().trim_end_matches('/');
                by_mailbox
                    .entry((address, &hub.receiver_ean, connection.datahub_client()))
                    .or_default()
                    .push((schedule, connection));
            }
        }
        for polls in by_mailbox.values() {
            for (index, (first, connection)) in polls.iter().enumerate() {
                for (second, other) in polls[index + 1..].iter().filter(|(it, _)| it.connection != first.connection) {
                    let name = match (connection.protocol.datahub(), other.protocol.datahub()) {
                        (None, _) => self.type_in_both(first, second).map(MessageTypeName::as_str),
                        (Some(own), Some(others)) => {
                            own.categories.iter().find(|name| others.categories.contains(name)).map(String::as_str)
                        }
                        (Some(_), None) => None,
                    };
                    let Some(name) = name else { continue };
                    // A template of one's own may ask for a part of the mailbox.
                    let asks_alike = connection.protocol.name() != other.protocol.name()
                        || list_template_of(connection) == list_template_of(other);
                    place.add(
                        if asks_alike { Severity::Error } else { Severity::Warning },
                        format!(
                            "connections `{}` and `{}` have one `url` and `receiver_ean`, and both are polled for `{name}`, \
                             so each such message would be delivered and acknowledged twice",
                            first.connection, second.connection
                        ),
                        "poll that type over one of them, and name the other namespaces in `owner_namespace_ids`",
                    );
                }
            }
        }
    }

    /// Two config sets may have different names for what the hub lists as one type.
    fn type_in_both<'s>(&self, first: &'s Schedule, second: &Schedule) -> Option<&'s MessageTypeName> {
        let settings_of = |schedule: &Schedule, name: &MessageTypeName| -> Vec<&MessageType> {
            let sets = schedule.namespaces.iter().filter_map(|polled| self.set_of(&polled.namespace));
            sets.filter_map(|set| set.message_types.get(name)?.as_ref()).collect()
        };
        let others: Vec<_> = second.message_types.iter().flat_map(|name| settings_of(second, name)).collect();
        let is_alike = |own: &MessageType, other: &MessageType| {
            let shares_root = own.versions.iter().any(|own| other.versions.iter().any(|it| it.root == own.root));
            shares_root && own.content_type.as_ref().zip(other.content_type.as_ref()).is_none_or(|(own, it)| own == it)
        };
        first.message_types.iter().find(|name| {
            second.message_types.contains(name)
                || settings_of(first, name).iter().any(|own| others.iter().any(|other| is_alike(own, other)))
        })
    }

    /// Whichever lists a message first owns it. So only a `datasource` keeps it from the wrong one.
    fn review_shared_connections(&self, schedules: &[Schedule], place: &Location<'_>) {
        let mut pollers: BTreeMap<&ConnectionId, BTreeMap<&NamespaceId, Vec<&MessageTypeName>>> = BTreeMap::new();
        for schedule in schedules {
            for polled in &schedule.namespaces {
                let types = pollers.entry(&schedule.connection).or_default().entry(&polled.namespace).or_default();
                types.extend(&schedule.message_types);
            }
        }
        for (connection, types) in pollers.iter().filter(|(_, types)| types.len() > 1) {
            let names = Vec::from_iter(types.keys().map(|name| name.as_str())).join(" and ");
            let problem = format!("{names} share connection `{connection}`: whichever lists a message first owns it");
            let is_raced_for = |name: &MessageTypeName| types.values().filter(|own| own.contains(&name)).count() > 1;
            let mut polled = types.iter().flat_map(|(id, own)| own.iter().map(move |name| (*id, *name)));
            let remedy = "poll only one, and name the others in its `owner_namespace_ids`";
            let declared = self.connections.get(*connection).and_then(Option::as_ref);
            match polled.find(|(id, name)| is_raced_for(name) && self.stays_where_polled(id, name)) {
                _ if declared.is_some_and(|it| it.protocol.folder().is_some()) => {
                    place.error(format!("{problem}, and in a folder the first takes every file"), remedy);
                }
                Some((_, name)) => place.error(format!("{problem}, and `{name}` has no `datasource`"), remedy),
                None => place.warning(problem, remedy),
            }
        }
    }

    fn stays_where_polled(&self, namespace: &NamespaceId, name: &MessageTypeName) -> bool {
        let settings = self.set_of(namespace).and_then(|set| set.message_types.get(name)?.as_ref());
        settings.iter().flat_map(|it| &it.versions).any(|it| it.datasource.is_none() && it.answers.is_none())
    }

    fn set_of(&self, namespace: &NamespaceId) -> Option<&DeclaredSet> {
        self.config_sets.get(&self.namespaces.get(namespace)?.as_ref()?.config_set)?.as_ref()
    }
}

fn list_template_of(connection: &Connection) -> Option<&str> {
    Some(&connection.protocol.soap()?.dialect.list_template)
}
