use gridpost_config::{Config, ConfigSet, Connection, MessageType, ProtocolName, Schedule, ScheduledNamespace};
use gridpost_domain::{ConnectionId, MessageTypeName, NamespaceId, Qos};
use gridpost_runtime::ports::WantedType;
use gridpost_xml::soap::Listed;

/// One list request that the schedule asks for.
pub struct ListTask<'c> {
    pub schedule: &'c Schedule,
    pub connection: &'c Connection,
    pub polled: &'c ScheduledNamespace,
    pub config_set: &'c ConfigSet,
    pub types: &'c [MessageTypeName],
}

impl<'c> ListTask<'c> {
    /// In schedule order.
    pub fn all(config: &'c Config) -> Vec<Self> {
        let mut tasks = Vec::new();
        for schedule in &config.schedules {
            let Some(connection) = config.connections.get(&schedule.connection) else { continue };
            let types_per_list = if connection.protocol.name() == ProtocolName::ListGet { 1 } else { usize::MAX };
            for polled in &schedule.namespaces {
                let Some(config_set) = config.config_set_of(&polled.namespace) else { continue };
                let lists = schedule.message_types.chunks(types_per_list);
                tasks.extend(lists.map(|types| Self { schedule, connection, polled, config_set, types }));
            }
        }
        tasks
    }

    pub fn connection_id(&self) -> &'c ConnectionId {
        &self.schedule.connection
    }

    pub fn namespace(&self) -> &'c NamespaceId {
        &self.polled.namespace
    }

    pub(crate) fn key(&self) -> String {
        let only_type =
            if self.connection.protocol.name() == ProtocolName::ListGet { self.types.first() } else { None };
        format!("{}/{}/{}", self.schedule.id, self.namespace(), only_type.map_or("", MessageTypeName::as_str))
    }

    pub fn wanted_types(&self) -> Vec<WantedType<'c>> {
        let content_type = |name| self.config_set.message_types.get(name)?.content_type.as_deref();
        self.types.iter().map(|name| WantedType { name, content_type: content_type(name) }).collect()
    }

    /// The type of a listed entry, if the schedule names it.
    pub(crate) fn wanted_type(&self, entry: &Listed) -> Option<&'c MessageTypeName> {
        let content_type = entry.content_type.as_deref();
        if entry.root.is_none() && content_type.is_none() {
            return self.types.first();
        }
        let by_root =
            entry.root.as_ref().and_then(|root| self.config_set.find_type(root, content_type, self.types.first()));
        match by_root {
            Some(found) => self.types.iter().find(|name| *name == found.name),
            None => self
                .wanted_types()
                .into_iter()
                .find(|wanted| content_type.is_some() && wanted.content_type == content_type)
                .map(|wanted| wanted.name),
        }
    }

    /// Until its document is read, a message counts as EOIO unless the list says that it is not.
    pub(crate) fn provisional_qos(&self, entry: &Listed, wanted: &MessageTypeName) -> Qos {
        let types = &self.config_set.message_types;
        let is_named = |it: &&MessageType| it.content_type.is_some() && it.content_type == entry.content_type;
        let has_root = |it: &&MessageType| it.versions.iter().any(|it| Some(&it.root) == entry.root.as_ref());
        let mut candidates: Vec<&MessageType> = types.values().filter(has_root).collect();
        if candidates.is_empty() {
            candidates = types.values().collect();
        }
        if candidates.iter().any(is_named) {
            candidates.retain(is_named);
        }
        // The request of this protocol asks for one type.
        let is_asked_for = self.connection.protocol.name() == ProtocolName::ListGet && entry.root.is_none();
        match types.get(wanted) {
            Some(own) if is_asked_for || candidates.iter().all(|it| it.qos != Qos::ExactlyOnceInOrder) => own.qos,
            _ => Qos::ExactlyOnceInOrder,
        }
    }
}
