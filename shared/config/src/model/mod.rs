//! The compiled configuration. `apply` stores it as JSON, so a new field needs a serde default.

mod connection;
mod folder;
mod message_type;
mod receiver;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gridpost_domain::limits::MAX_CLOCK_SKEW;
use gridpost_domain::{
    AnswerTerms, Code, ConnectionId, Ean13, ElementName, Fallback, KeepFor, LedgerConfig, MessageTypeName, NamespaceId,
    OnNoReceiver, Pair, Problem, Qos, ReceiverAccess, ReceiverId, RetryPolicy, Terms, Tuning,
};
use gridpost_template::Library;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use url::Url;

pub use self::connection::*;
pub use self::folder::*;
pub use self::message_type::*;
pub use self::receiver::*;
use crate::datasources::DateConventions;

/// A call that begins this long before closing time has arrived by then.
const LAST_CALL_BEFORE_CLOSING: Duration = Duration::from_secs(60);
pub(crate) const DEFAULT_TIME_ZONE: &str = "Europe/Amsterdam";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Config {
    pub namespaces: BTreeMap<NamespaceId, Namespace>,
    pub connections: BTreeMap<ConnectionId, Connection>,
    pub schedules: Vec<Schedule>,
    pub config_sets: BTreeMap<String, ConfigSet>,
    pub receivers: BTreeMap<ReceiverId, Receiver>,
    /// For each schema that a type names: the path and SHA-256 of every file that it is made of.
    pub schemas: BTreeMap<String, BTreeMap<String, String>>,
    pub tuning: Tuning,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub valid_to_is_included: Option<bool>,
    #[serde(default, skip_serializing_if = "Library::is_empty")]
    pub library: Library,
}

impl Config {
    pub fn config_set_of(&self, namespace: &NamespaceId) -> Option<&ConfigSet> {
        self.config_sets.get(&self.namespaces.get(namespace)?.config_set)
    }

    /// In which a datasource's dates begin.
    pub fn time_zone(&self) -> TimeZone {
        TimeZone::get(self.time_zone.as_deref().unwrap_or(DEFAULT_TIME_ZONE)).unwrap_or(TimeZone::UTC)
    }

    pub fn calendar(&self) -> DateConventions {
        DateConventions { time_zone: self.time_zone(), includes_last_day: self.valid_to_is_included }
    }

    /// Why a date with no offset could mean two moments, if it could.
    pub fn doubt_about_time_zone(&self) -> Option<String> {
        if self.time_zone.is_some() {
            return None;
        }
        let types = self.config_sets.values().flat_map(|set| &set.message_types);
        let mut dated = types.filter(|(_, settings)| settings.has_dated_points());
        let (name, odd) = dated.find(|(_, settings)| !have_same_clocks(&settings.time_zone, DEFAULT_TIME_ZONE))?;
        Some(format!("`{name}` has the time zone {}, and service.toml does not say where a date begins", odd.time_zone))
    }

    /// The `owner_namespace_ids` of the entries that poll this type, or of all that poll the mailbox if none does.
    pub fn owners_behind(
        &self,
        connection: &ConnectionId,
        polled: &NamespaceId,
        name: &MessageTypeName,
    ) -> BTreeSet<&NamespaceId> {
        let is_its = |it: &&ScheduledNamespace| it.namespace == *polled;
        let polls = |it: &&Schedule| it.connection == *connection && it.namespaces.iter().any(|it| is_its(&it));
        let (for_type, others): (Vec<_>, Vec<_>) =
            self.schedules.iter().filter(polls).partition(|it| it.message_types.contains(name));
        let schedules = if for_type.is_empty() { others } else { for_type };
        schedules.into_iter().flat_map(|it| &it.namespaces).filter(is_its).flat_map(|it| &it.owners).collect()
    }

    pub fn schedule(&self, id: &str) -> Option<&Schedule> {
        self.schedules.iter().find(|schedule| schedule.id == id)
    }

    pub fn pollers_of(&self, connection: &ConnectionId) -> BTreeSet<&NamespaceId> {
        let schedules = self.schedules.iter().filter(|schedule| schedule.connection == *connection);
        schedules.flat_map(|schedule| &schedule.namespaces).map(|entry| &entry.namespace).collect()
    }

    /// The namespaces that are behind one mailbox with this one, and so may share no point with it.
    pub fn rivals_of(&self, namespace: &NamespaceId) -> BTreeSet<&NamespaceId> {
        let mut rivals = BTreeSet::new();
        for schedule in &self.schedules {
            let pollers = || schedule.namespaces.iter().map(|entry| &entry.namespace);
            if pollers().any(|poller| poller == namespace) {
                rivals.extend(pollers());
            }
            for entry in schedule.namespaces.iter().filter(|entry| entry.takers().any(|taker| taker == namespace)) {
                rivals.extend(entry.takers());
            }
        }
        rivals.remove(namespace);
        rivals
    }

    /// The names in any type's `search`.
    pub fn searchable(&self) -> BTreeSet<&str> {
        let types = self.config_sets.values().flat_map(|set| set.message_types.values());
        types.flat_map(|it| &it.versions).flat_map(|it| &it.search).map(String::as_str).collect()
    }

    /// An interface that collects gets them in any case, and so does not speak for the namespace's other receivers.
    pub fn routes_withdrawals_of(&self, namespace: &NamespaceId) -> bool {
        let routes = self.namespaces.get(namespace).into_iter().flat_map(|settings| &settings.routes);
        let (collecting, others): (Vec<_>, Vec<_>) = routes.partition(|route| self.collects(&route.pair));
        let only_collects = others.is_empty() && !collecting.is_empty();
        only_collects || others.iter().any(|route| route.message_type == *MessageTypeName::withdrawal())
    }

    /// The types of which a namespace's routes send readings to this pair.
    pub fn types_routed_to(&self, namespace: &NamespaceId, pair: &Pair) -> BTreeSet<&MessageTypeName> {
        let routes = self.namespaces.get(namespace).into_iter().flat_map(|settings| &settings.routes);
        let types = routes.filter(|route| route.pair == *pair).map(|route| &route.message_type);
        types.filter(|name| !name.is_built_in()).collect()
    }

    /// As [`LedgerConfig::is_closed`], for an attempt that has taken long to get ready.
    pub fn is_closing(&self, receiver: &ReceiverId, now: Timestamp) -> bool {
        !self.time_closed(receiver, now, now + LAST_CALL_BEFORE_CLOSING / 2).is_zero()
    }

    /// For how long the receiver has been closed between the two.
    pub fn time_closed(&self, receiver: &ReceiverId, from: Timestamp, until: Timestamp) -> Duration {
        let hours = self.receivers.get(receiver).map(|receiver| &receiver.closed).filter(|hours| !hours.is_empty());
        hours.map_or(Duration::ZERO, |hours| hours.closed_between(from, until, &self.time_zone()))
    }

    pub fn pairs(&self) -> impl Iterator<Item = Pair> {
        self.receivers.iter().flat_map(|(id, receiver)| {
            receiver.interfaces.keys().map(|interface| Pair { receiver: id.clone(), interface: interface.clone() })
        })
    }

    /// For a pair that leads to a hub.
    pub fn hub_connection_of(&self, pair: &Pair) -> Option<&ConnectionId> {
        if let Channel::Hub(target) = &self.interface(pair)?.1.channel { Some(&target.connection) } else { None }
    }

    pub fn interface(&self, pair: &Pair) -> Option<(&Receiver, &Interface)> {
        let receiver = self.receivers.get(&pair.receiver)?;
        Some((receiver, receiver.interfaces.get(&pair.interface)?))
    }
}

/// In winter and in summer.
pub(crate) fn have_same_clocks(one: &str, other: &str) -> bool {
    let january_and_july = [1_767_225_600, 1_782_864_000].map(|second| Timestamp::constant(second, 0));
    let offsets = |name: &str| TimeZone::get(name).ok().map(|zone| january_and_july.map(|at| zone.to_offset(at)));
    offsets(one) == offsets(other)
}

impl LedgerConfig for Config {
    type AckSettings = AckSettings;

    fn tuning(&self) -> &Tuning {
        &self.tuning
    }

    fn destination(&self, pair: &Pair, namespace: &NamespaceId) -> Result<Terms, Problem> {
        let unknown = || Problem::new(Code::UnknownReceiver, format!("{pair} is not in the configuration"));
        let (receiver, _) = self.interface(pair).ok_or_else(unknown)?;
        if !receiver.allows(namespace) {
            let detail = format!("receiver {} does not allow namespace {namespace}", pair.receiver);
            return Err(Problem::new(Code::NamespaceNotAllowed, detail));
        }
        Ok(Terms { retry: receiver.retry, is_paused: !receiver.enabled })
    }

    fn access(&self, receiver: &ReceiverId, namespace: &NamespaceId) -> ReceiverAccess {
        match self.receivers.get(receiver) {
            Some(receiver) if receiver.allows(namespace) => ReceiverAccess::Allowed,
            Some(_) => ReceiverAccess::Denied,
            None => ReceiverAccess::NoSuchReceiver,
        }
    }

    fn hub_retry(&self, connection: &ConnectionId) -> Option<RetryPolicy> {
        Some(self.connections.get(connection)?.retry)
    }

    fn splits_in_order(&self, polled: &NamespaceId, name: &MessageTypeName) -> bool {
        let mut types = self.config_set_of(polled).into_iter().flat_map(|set| &set.message_types);
        types.any(|(other, it)| it.splits() && (other == name || it.qos == Qos::ExactlyOnceInOrder))
    }

    fn takes_acknowledgements(&self, connection: &ConnectionId) -> bool {
        self.connections.get(connection).is_none_or(|it| it.protocol.is_soap())
    }

    fn is_closed(&self, receiver: &ReceiverId, now: Timestamp) -> bool {
        !self.time_closed(receiver, now - MAX_CLOCK_SKEW, now + LAST_CALL_BEFORE_CLOSING).is_zero()
    }

    fn collects(&self, pair: &Pair) -> bool {
        self.interface(pair).is_some_and(|(_, interface)| interface.collect.is_some())
    }

    fn is_hub(&self, pair: &Pair) -> bool {
        self.interface(pair).is_some_and(|(_, interface)| matches!(interface.channel, Channel::Hub(_)))
    }

    fn answer_terms(&self, pair: &Pair) -> Option<AnswerTerms> {
        if let Channel::Hub(target) = &self.interface(pair)?.1.channel { target.answer } else { None }
    }

    fn acknowledgement(
        &self,
        polled: &NamespaceId,
        name: &MessageTypeName,
        root: Option<&ElementName>,
    ) -> Option<&AckSettings> {
        self.config_set_of(polled)?.named_type(name, root)?.version.acknowledgement.as_ref()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Namespace {
    pub config_set: String,
    pub source_ean: Option<Ean13>,
    pub client_identity: Option<IdentityRef>,
    pub signing_identity: Option<IdentityRef>,
    pub submitters: Vec<String>,
    pub routes: Vec<Route>,
    pub on_no_receiver: OnNoReceiver,
    /// Whether the folder says which datasources it has, if only that it has none. Then `apply` owns them.
    pub has_datasource_file: bool,
    /// `None` is for ever.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_for: Option<KeepFor>,
}

impl Namespace {
    pub fn sends_to(&self, pair: &Pair) -> bool {
        self.pairs().any(|own| own == pair)
    }

    pub fn has_route_to(&self, receiver: &ReceiverId) -> bool {
        self.pairs().any(|pair| pair.receiver == *receiver)
    }

    /// One that accepts none is only a service provider's way of polling.
    pub fn accepts_messages(&self) -> bool {
        !self.routes.is_empty() || self.on_no_receiver != OnNoReceiver::Error
    }

    fn pairs(&self) -> impl Iterator<Item = &Pair> {
        let last_resort = if let OnNoReceiver::SendTo(pair) = &self.on_no_receiver { Some(pair) } else { None };
        self.routes.iter().map(|route| &route.pair).chain(last_resort)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub message_type: MessageTypeName,
    #[serde(flatten)]
    pub pair: Pair,
    pub when: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub id: String,
    pub connection: ConnectionId,
    pub every: Duration,
    pub message_types: Vec<MessageTypeName>,
    pub namespaces: Vec<ScheduledNamespace>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ScheduledNamespace {
    pub namespace: NamespaceId,
    pub fallback: Option<Fallback>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owners: Vec<NamespaceId>,
}

impl Schedule {
    pub fn entry_of(&self, polled: &NamespaceId) -> Option<&ScheduledNamespace> {
        self.namespaces.iter().find(|entry| entry.namespace == *polled)
    }
}

impl ScheduledNamespace {
    /// All that a message of this entry can go to.
    pub fn takers(&self) -> impl Iterator<Item = &NamespaceId> {
        let fallback = self.fallback.as_ref().map(|fallback| &fallback.namespace);
        [&self.namespace].into_iter().chain(&self.owners).chain(fallback)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SecretRef {
    /// Written by `apply`, at this name below the stack's.
    Managed(String),
    /// The name or ARN of a secret that someone else keeps.
    External(String),
}

impl SecretRef {
    /// For a secret that is named by its ARN.
    pub fn region_and_account(&self) -> Option<(&str, &str)> {
        let Self::External(name) = self else { return None };
        match name.split(':').collect::<Vec<_>>()[..] {
            ["arn", _, "secretsmanager", region, account, ..] => Some((region, account)),
            _ => None,
        }
    }
}

/// Where a certificate chain and its private key are kept. One secret may hold both.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct IdentityRef {
    pub certificate: SecretRef,
    pub key: SecretRef,
    pub password: Option<SecretRef>,
}

impl IdentityRef {
    pub fn secrets(&self) -> impl Iterator<Item = &SecretRef> {
        [&self.certificate, &self.key].into_iter().chain(&self.password)
    }
}

/// Public certificates to trust.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trust {
    Pem(String),
    Secret(SecretRef),
}

impl Trust {
    pub fn secret(&self) -> Option<&SecretRef> {
        match self {
            Self::Pem(_) => None,
            Self::Secret(secret) => Some(secret),
        }
    }
}

/// An HTTP proxy that every call goes through.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proxy {
    pub url: Url,
    /// A user's name and password.
    pub login: Option<(String, SecretRef)>,
}

impl Proxy {
    pub fn secret(&self) -> Option<&SecretRef> {
        self.login.as_ref().map(|(_, password)| password)
    }
}
