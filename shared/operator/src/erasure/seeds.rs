//! The messages from which an erasure sets out. The index by point and the namespace's audit lead to them.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use gridpost_decide::Holding;
use gridpost_domain::{DatasourceId, Interval, MessageId, NamespaceId, Tenure};
use gridpost_ledger::{Happened, PointEntry, Result, keys};
use gridpost_pipeline::audit::{AuditItem, Day};
use gridpost_runtime::datasources::Datasources;
use gridpost_runtime::{Pace, Pointer, Services};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::request::Erasure;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Seed {
    pub message_id: MessageId,
    /// The message that its payload was stored for.
    pub payload_id: MessageId,
    pub namespace: NamespaceId,
    pub polled: NamespaceId,
    pub received_at: Timestamp,
    pub config_version: Option<u64>,
    pub branches: Vec<MessageId>,
    /// `None` for one from the audit.
    pub entry: Option<PointEntry>,
}

impl Seed {
    pub fn of_entry(entry: &PointEntry) -> Option<Self> {
        let whereabouts = entry.whereabouts()?;
        let pairs = entry.routed.as_ref().map_or(&[][..], |routed| &routed.consignment.pairs);
        Some(Self {
            message_id: entry.message_id,
            payload_id: keys::message_of_payload(&whereabouts.payload_key)?,
            namespace: whereabouts.namespace,
            polled: whereabouts.polled,
            received_at: entry.received_at,
            config_version: Some(whereabouts.config_version),
            branches: pairs.iter().filter(|_| pairs.len() > 1).map(|pair| entry.message_id.branch(pair)).collect(),
            entry: Some(entry.clone()),
        })
    }

    /// Whoever deals with its family finds such an entry by itself.
    pub fn is_by_a_point(&self) -> bool {
        self.entry.as_ref().is_some_and(|entry| !entry.point.is_empty() && entry.has_runs())
    }
}

/// In order. The first stands for the points of the documents that were not read.
pub(super) async fn points_of(services: &Services, erasure: &Erasure) -> Result<Vec<DatasourceId>> {
    let store = &services.store;
    let points = match &erasure.datasource {
        Some(only) => vec![only.clone()],
        None => {
            let version = Pointer::read(store).await?.version;
            Datasources { store, namespace: &erasure.namespace }.list(version).await?.into_keys().collect()
        }
    };
    Ok([PointEntry::any_point()].into_iter().chain(points).collect())
}

/// The entries of these points that may lead to something of the namespace's, in the time that is to go.
pub(super) async fn of_points(services: &Services, erasure: &Erasure, points: &[DatasourceId]) -> Result<Vec<Seed>> {
    let store = &services.store;
    let settings = services.settings.current(store, services.secrets.as_ref()).await?;
    let owners = settings.owner_index().owners(store, &settings.config, points).await?;
    let own = &erasure.namespace;
    let may_be_own = |entry: &PointEntry| match (&entry.routed, &entry.unaccepted) {
        (Some(routed), _) if entry.has_runs() => {
            let mut rightful = Holding::of(&settings.config, &owners, &entry.point, routed).rightful;
            let mut time = rightful.remove(own).unwrap_or(Tenure::NEVER);
            if routed.consignment.namespace == *own {
                time = rightful.values().fold(routed.time(), |time, others| time.without(others)).with(&time);
            }
            time.overlap(&erasure.time()).is_some()
        }
        (Some(routed), _) => routed.consignment.namespace == *own,
        (None, Some(lying)) => {
            let is_within_reach = settings.config.rivals_of(&lying.polled).contains(own);
            !entry.point.is_empty() || is_within_reach || [own, NamespaceId::shared()].contains(&&lying.namespace)
        }
        (None, None) => false,
    };
    let read = async |point: &DatasourceId| {
        // Only its payload says when an unread message was measured.
        let span = if point.is_empty() { Interval::ALWAYS } else { erasure.span() };
        Pace::default().patiently(async || store.entries_within(point, span).await).await
    };
    let entries = try_join_all(points.iter().map(read)).await?;
    Ok(entries.iter().flatten().filter(|entry| may_be_own(entry)).filter_map(Seed::of_entry).collect())
}

/// Its own, and those of what is no tenant's, by date.
pub(super) async fn days_of(services: &Services, namespace: &NamespaceId) -> Result<Vec<Day>> {
    let mut days = Day::all_of(services.audit.as_ref(), namespace).await?;
    days.extend(Day::all_of(services.audit.as_ref(), NamespaceId::shared()).await?);
    days.sort();
    Ok(days)
}

/// Goes through the days in order. Only the event that decides a message says whose it is in the end.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct AuditWalk {
    /// The replays that an earlier day has left undecided, each with the message that its payload was stored for.
    replays: BTreeMap<MessageId, MessageId>,
}

impl AuditWalk {
    /// In the order of their ids.
    pub async fn seeds_on(&mut self, services: &Services, namespace: &NamespaceId, day: &Day) -> Result<Vec<Seed>> {
        let is_wanted = |item: &AuditItem| {
            let is_own = item.namespace_id == *namespace || item.polled_namespace_id.0 == *namespace;
            let tells = matches!(item.event.happened, Happened::Received { .. }) || item.event.happened.is_decision();
            is_own && tells && item.parent_message_id.is_none()
        };
        let mut received_at = BTreeMap::new();
        let mut seeds = BTreeMap::new();
        for item in day.read(services.audit.as_ref(), None, &is_wanted).await? {
            let id = item.message_id;
            let branches = match &item.event.happened {
                Happened::Received { payload_key, .. } => {
                    received_at.insert(id, item.event.at);
                    self.replays
                        .extend(keys::message_of_payload(payload_key).filter(|of| *of != id).map(|of| (id, of)));
                    continue;
                }
                Happened::Routed { deliveries } => {
                    deliveries.iter().map(|it| it.message_id).filter(|branch| *branch != id).collect()
                }
                _ => Vec::new(),
            };
            seeds.entry(id).or_insert_with(|| Seed {
                message_id: id,
                payload_id: self.replays.remove(&id).unwrap_or(id),
                namespace: item.namespace_id,
                polled: item.polled_namespace_id.0,
                received_at: received_at.get(&id).copied().unwrap_or(item.event.at),
                config_version: None,
                branches,
                entry: None,
            });
        }
        Ok(seeds.into_values().collect())
    }
}
