//! What the buckets have of the time that the table has lost.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use gridpost_domain::{ConnectionId, MessageId, NamespaceId};
use gridpost_ledger::{
    Event, FetchPage, Happened, Key, Provenance, Result, Stamp, StorageError, Story, commands, keys,
};
use gridpost_pipeline::audit::{self, AuditItem, Day, Heartbeat};
use gridpost_runtime::{Pace, Pointer, Services};
use jiff::Timestamp;

/// An object is stored before the commit that tells of it, by a function that runs for 15 minutes at most.
const MARGIN: Duration = Duration::from_secs(20 * 60);
const PARALLEL_CALLS: usize = 48;
pub(super) const PARALLEL_MESSAGES: usize = 16;

pub(super) struct Leads {
    pub since: Timestamp,
    pub connections: BTreeSet<ConnectionId>,
    pub stories: BTreeMap<MessageId, Story>,
    pub erasures: Vec<AuditItem>,
    /// By message: the keys of its own payloads, of which a hub may have given several, with their stamps.
    pub payloads: BTreeMap<MessageId, BTreeMap<String, Stamp>>,
    /// By the message that was split.
    pub splits: BTreeMap<MessageId, StoredPlan>,
    /// The keys of the requests that were written for a hub.
    pub sent: BTreeMap<MessageId, Vec<String>>,
}

#[derive(Clone)]
pub(super) struct StoredPlan {
    pub key: String,
    pub config_version: u64,
}

impl Leads {
    /// It puts the lost pages of the fetch lists back too.
    pub async fn gather(services: &Services) -> Result<Self> {
        let store = &services.store;
        let heartbeat: Option<Heartbeat> = store.get(Key::single(Heartbeat::PARTITION.to_owned())).await?;
        let mut leads = Self {
            since: heartbeat.and_then(|it| it.at).map_or(Timestamp::UNIX_EPOCH, |at| at - MARGIN),
            connections: Pointer::read(store).await?.connections_ever,
            stories: BTreeMap::new(),
            erasures: Vec::new(),
            payloads: BTreeMap::new(),
            splits: BTreeMap::new(),
            sent: BTreeMap::new(),
        };
        leads.read_audit(services).await?;
        leads.read_stamps(services).await?;
        leads.restore_pages(services).await?;
        Ok(leads)
    }

    /// The messages whose first event lies in this time, and not before `earliest`.
    pub fn begun(&self, earliest: Timestamp) -> impl Iterator<Item = MessageId> {
        let begins =
            move |story: &Story| story.events.first().is_some_and(|first| first.number == 1 && first.at >= earliest);
        self.stories.iter().filter(move |(_, story)| begins(story)).map(|(id, _)| *id)
    }

    async fn read_audit(&mut self, services: &Services) -> Result<()> {
        let bucket = services.audit.as_ref();
        let mut all = BTreeMap::<MessageId, BTreeMap<NamespaceId, BTreeMap<u32, Event>>>::new();
        for namespace in audit::namespaces(bucket).await? {
            for day in Day::all_of(bucket, &namespace).await? {
                for item in day.read(bucket, Some(self.since), &|_| true).await? {
                    match item.event.happened {
                        Happened::Erased { .. } => self.erasures.push(item),
                        // The journal has these.
                        Happened::Applied { .. }
                        | Happened::DatasourceMoved { .. }
                        | Happened::DatasourcesChanged { .. } => {}
                        _ => {
                            let events = all.entry(item.message_id).or_default().entry(item.namespace_id).or_default();
                            events.entry(item.event.number).or_insert(item.event);
                        }
                    }
                }
            }
        }
        // A message that has moved has all its items under the namespace where it ended.
        for (id, by_namespace) in all {
            let last = by_namespace.into_iter().max_by_key(|(_, events)| events.keys().next_back().copied());
            let story = |(namespace, events): (_, BTreeMap<u32, Event>)| Story {
                namespace: Some(namespace),
                events: events.into_values().collect(),
            };
            self.stories.extend(last.map(|last| (id, story(last))));
        }
        Ok(())
    }

    /// Their keys say nothing of their time, so all are listed: in one range for each first digit of an id.
    async fn read_stamps(&mut self, services: &Services) -> Result<()> {
        let data = &services.data;
        let since = self.since;
        let folders = [keys::PAYLOADS, keys::PARTS, keys::SENT];
        let prefixes = folders.into_iter().flat_map(|folder| (0..16).map(move |digit| format!("{folder}{digit:x}")));
        let list = async |prefix: String| data.written_since(&prefix, since).await;
        let recent: Vec<String> =
            futures::stream::iter(prefixes).map(list).buffered(PARALLEL_CALLS).try_concat().await?;
        let head = async |key: String| Ok::<_, StorageError>((data.head(&key).await?, key));
        let mut heads = futures::stream::iter(recent).map(head).buffered(PARALLEL_CALLS);
        while let Some((head, key)) = heads.try_next().await? {
            let Some(id) = keys::message_of_payload(&key) else { continue };
            // An erasure writes old objects anew.
            let Some(head) = head.filter(|head| head.first_written_at().as_second() >= since.as_second()) else {
                continue;
            };
            if key.starts_with(keys::SENT) {
                self.sent.entry(id).or_default().push(key);
            } else if let Some(stamp) = head.marks.stamp {
                if let Provenance::Part { of, plan_key, .. } = &stamp.provenance {
                    self.splits.insert(*of, StoredPlan { key: plan_key.clone(), config_version: stamp.config_version });
                }
                self.payloads.entry(id).or_default().insert(key, stamp);
            }
        }
        Ok(())
    }

    async fn restore_pages(&self, services: &Services) -> Result<()> {
        let keys = services.data.list(keys::LISTED_PAGES, &keys::listed_page(self.since, "")).await?;
        let read = async |key: &String| {
            let json = services.stored(key).await?.bytes;
            serde_json::from_slice::<FetchPage>(&json).map_err(|error| StorageError::unreadable(key, error))
        };
        let mut pages = futures::stream::iter(&keys).map(read).buffered(PARALLEL_CALLS);
        while let Some(page) = pages.try_next().await? {
            let restore = async || services.store.apply(|transaction| commands::restore_page(transaction, &page)).await;
            Pace::default().patiently(restore).await?;
        }
        Ok(())
    }
}
