//! A document as it was received, with the messages that were made from it and that hold the points in question.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use futures::{StreamExt, TryStreamExt};
use gridpost_config::Config;
use gridpost_decide::{Cutout, Inventory, Owners, Plan, Reader};
use gridpost_domain::{DatasourceId, Interval, MessageId, NamespaceId};
use gridpost_ledger::commands::PARTS_PER_TRANSACTION;
use gridpost_ledger::{Happened, Message, PointEntry, Provenance, Result, Source, StorageError, Trail, keys};
use gridpost_runtime::ports::{Blob, Marks};
use gridpost_runtime::settings::Settings;
use gridpost_runtime::{PARALLEL_POINTS, Services, Store, as_payload};
use jiff::Timestamp;

use super::request::Erasure;
use super::seeds::Seed;
use crate::found::{branch_ids, collected_files};

const PARALLEL_MEMBERS: usize = 8;

pub(super) struct Family<'a> {
    pub services: &'a Services,
    pub erasure: &'a Erasure,
    pub seed: &'a Seed,
    pub root: MessageId,
    pub current: Rc<Settings>,
    /// Those under which its document came.
    pub earlier: Rc<Settings>,
    pub members: BTreeMap<MessageId, Member>,
    /// The points of which something may go, each with all its entries in the document's time, whoever's they are.
    pub points: BTreeMap<DatasourceId, Vec<PointEntry>>,
    pub owners: Owners,
}

/// A message that is no branch.
#[derive(Default)]
pub(super) struct Member {
    /// Its own item, if the ledger still has that, and then those of its branches.
    pub items: Vec<Message>,
    pub branches: BTreeSet<MessageId>,
    /// The collected files that those are in.
    pub files: Vec<Message>,
    pub namespace: Option<NamespaceId>,
    pub received_at: Option<Timestamp>,
    pub config_version: Option<u64>,
    /// The member that its payload was stored for.
    pub payload_id: Option<MessageId>,
    /// Those that were stored for it. A hub may have given several replies.
    pub payloads: Vec<StoredPayload>,
    pub plans: Vec<(String, Blob, Plan)>,
    pub acknowledgement_key: Option<String>,
    /// It is a hub's answer to another member.
    pub is_answer: bool,
    /// Nothing can be cut from an archive, so its payloads go whole.
    pub is_archive: bool,
    /// Others that it leads to, but for its parts and answers.
    relatives: Vec<MessageId>,
    answers: Vec<MessageId>,
}

pub(super) struct StoredPayload {
    pub key: String,
    pub blob: Blob,
    /// `None` for what cannot be read.
    pub inventory: Option<Inventory>,
}

/// The message that a seed's document first came as.
pub(super) async fn root_of(services: &Services, seed: &Seed) -> Result<MessageId> {
    let document = match seed.entry.as_ref().and_then(PointEntry::whereabouts) {
        Some(whereabouts) => whereabouts.document,
        None => {
            let head = services.data.head(&keys::part(seed.payload_id)).await?;
            head.and_then(|head| sources_in(&head.marks).pop()).unwrap_or(seed.payload_id)
        }
    };
    first_source(&services.store, document).await
}

/// Before format 3, a part counted as a document of its own.
async fn first_source(store: &Store, mut id: MessageId) -> Result<MessageId> {
    while let Some(source) = store.get::<Trail>(Trail::key_of(id)).await?.and_then(|trail| trail.source) {
        id = source;
    }
    Ok(id)
}

/// What a payload was cut from, and then the message that its document first came as.
fn sources_in(marks: &Marks) -> Vec<MessageId> {
    match marks.stamp.as_ref().map(|stamp| &stamp.provenance) {
        Some(Provenance::Part { of, document, .. }) => vec![*of, *document],
        Some(Provenance::Made { cut_from: Some(cut), .. }) => vec![cut.consignment.rank.document],
        _ => Vec::new(),
    }
}

impl<'a> Family<'a> {
    pub async fn gather(services: &'a Services, erasure: &'a Erasure, seed: &'a Seed, root: MessageId) -> Result<Self> {
        let store = &services.store;
        let current = services.settings.current(store, services.secrets.as_ref()).await?;
        let mut head = services.data.head(&keys::payload(root)).await?;
        if head.is_none() {
            head = services.data.head(&keys::part(root)).await?;
        }
        let stamp = head.and_then(|head| head.marks.stamp);
        let version = seed.config_version.or(stamp.map(|stamp| stamp.config_version)).unwrap_or(current.version);
        let earlier = services.settings.of_version(store, version).await?;
        let (members, points, owners) = Default::default();
        let mut family = Self { services, erasure, seed, root, current, earlier, members, points, owners };

        family.add([root, seed.message_id, seed.payload_id].into()).await?;
        family.learn_from(seed);
        family.choose_points().await?;
        family.add(BTreeSet::new()).await?;
        family.read_entries().await?;
        Ok(family)
    }

    /// The archive that its document came in.
    pub fn archive_id(&self) -> Option<MessageId> {
        Some(self.source()?.packed.as_ref()?.archive_id)
    }

    /// Returns whether any of it is left.
    pub async fn add_archive(&mut self, id: MessageId) -> Result<bool> {
        let archive = Member { is_archive: true, ..self.load(id).await? };
        let is_left = archive.payloads.iter().any(|payload| !payload.blob.marks.is_wholly_erased());
        self.members.insert(id, archive);
        Ok(is_left)
    }

    /// How its document came.
    fn source(&self) -> Option<&Source> {
        let mut stamps = self.members[&self.root].payloads.iter().filter_map(|it| it.blob.marks.stamp.as_ref());
        stamps.find_map(|stamp| match &stamp.provenance {
            Provenance::Received { source, .. } => Some(source),
            _ => None,
        })
    }

    pub fn configs(&self) -> [&Config; 2] {
        [&self.earlier.config, &self.current.config]
    }

    /// The one that counts as the payload of this member.
    pub fn payload_of(&self, member: &Member) -> Option<&StoredPayload> {
        let replies = &self.members.get(&member.payload_id?)?.payloads;
        replies.iter().min_by_key(|reply| (reply.inventory.is_none(), reply.blob.marks.erasure.is_none()))
    }

    /// The tenant that the document lies under, or that polled it if it lies under none.
    pub fn holder(&self) -> Option<&NamespaceId> {
        let root = &self.members[&self.root];
        let polled = self.source().map(|source| &source.polled.0);
        let polled = polled.or((self.seed.message_id == self.root).then_some(&self.seed.polled));
        root.namespace.as_ref().filter(|namespace| *namespace != NamespaceId::shared()).or(polled)
    }

    pub fn received_at(&self) -> Timestamp {
        self.members.values().filter_map(|member| member.received_at).fold(self.seed.received_at, Timestamp::min)
    }

    /// Its members' entries of one point.
    pub fn entries_of(&self, point: &DatasourceId) -> impl Iterator<Item = &PointEntry> {
        self.points[point].iter().filter(|entry| self.members.contains_key(&entry.message_id))
    }

    /// Loads these, and all that they and the others lead to.
    async fn add(&mut self, mut ids: BTreeSet<MessageId>) -> Result<()> {
        loop {
            let answers = BTreeSet::from_iter(self.members.values().flat_map(|member| member.answers.clone()));
            for member in self.members.values().filter(|member| !member.is_answer) {
                ids.extend(member.relatives.iter().chain(&member.answers));
            }
            let planned = self.members.values().flat_map(|member| &member.plans).flat_map(|(.., plan)| &plan.parts);
            let is_wanted = |point: &DatasourceId| self.points.contains_key(point);
            let parts = BTreeMap::from_iter(
                planned
                    .filter(|part| points_in(part).iter().any(is_wanted))
                    .map(|it| (it.message_id, it.namespace_id.clone())),
            );
            ids.extend(parts.keys());
            ids.retain(|id| !self.members.contains_key(id));
            if ids.is_empty() {
                return Ok(());
            }
            let load = async |id: MessageId| Ok::<_, StorageError>((id, self.load(id).await?));
            let loaded: Vec<_> = futures::stream::iter(std::mem::take(&mut ids))
                .map(load)
                .buffered(PARALLEL_MEMBERS)
                .try_collect()
                .await?;
            for (id, mut member) in loaded {
                member.is_answer = answers.contains(&id);
                member.namespace = member.namespace.or(parts.get(&id).cloned().flatten());
                self.members.insert(id, member);
            }
        }
    }

    async fn load(&self, id: MessageId) -> Result<Member> {
        let store = &self.services.store;
        let mut member = Member { payloads: self.payloads_of(id).await?, ..Member::default() };
        if let Some(StoredPayload { blob, .. }) = member.payloads.first() {
            member.payload_id = Some(id);
            member.received_at = blob.marks.stamp.as_ref().map(|stamp| match &stamp.provenance {
                Provenance::Received { source, .. } => source.received_at,
                _ => stamp.at,
            });
            member.relatives = sources_in(&blob.marks);
        }
        let is_archive = |it: &StoredPayload| it.inventory.is_none() && as_payload(&it.blob, None).is_archive();
        member.is_archive =
            member.payloads.iter().all(|it| it.inventory.is_none()) && member.payloads.iter().any(is_archive);
        if let Some(item) = store.get::<Message>(Message::key_of(id)).await? {
            let history = store.whole_history(&item).await?;
            for event in &history {
                if let Happened::Replayed { replay_message_id, .. } = event.happened {
                    member.relatives.push(replay_message_id);
                }
            }
            member.relatives.extend([item.payload_id()].into_iter().chain(item.part_of()));
            member.branches.extend(branch_ids(&item, &history));
            member.namespace = Some(item.namespace().clone());
            member.received_at = Some(item.received_at());
            member.payload_id = Some(item.payload_id());
            member.items.push(item);
        }
        let ids = Vec::from_iter([id].into_iter().chain(member.branches.iter().copied()));
        self.read_trails(&mut member, &ids).await?;
        for item in &member.items {
            member.files.extend(collected_files(store, &store.whole_history(item).await?).await?);
        }
        member.plans = self.plans_of(id, &member).await?;
        Ok(member)
    }

    /// For a member and its branches. It reads the items of those too.
    async fn read_trails(&self, member: &mut Member, ids: &[MessageId]) -> Result<()> {
        let store = &self.services.store;
        let trails = store.get_many::<Trail>(&Vec::from_iter(ids.iter().copied().map(Trail::key_of))).await?;
        for (id, trail) in ids.iter().zip(trails) {
            let Some(trail) = trail else { continue };
            if let Some(made) = trail.files_unpacked {
                member.is_archive = true;
                for index in made..made + PARTS_PER_TRANSACTION {
                    member.payloads.extend(self.payloads_of(id.packed(index)).await?);
                }
            }
            member.relatives.extend(trail.source);
            member.answers.extend(trail.answers);
            member.acknowledgement_key = trail.acknowledgement_key.or(member.acknowledgement_key.take());
        }
        let branches = ids.iter().filter(|id| member.branches.contains(id)).map(|id| Message::key_of(*id));
        member.items.extend(store.get_many::<Message>(&Vec::from_iter(branches)).await?.into_iter().flatten());
        Ok(())
    }

    async fn payloads_of(&self, id: MessageId) -> Result<Vec<StoredPayload>> {
        let data = &self.services.data;
        let stored = |key: String, blob: Blob| {
            let inventory = Reader { configs: &self.configs() }.inventory(as_payload(&blob, None));
            StoredPayload { key, blob, inventory }
        };
        let mut payloads = Vec::new();
        while let key = keys::reply(id, payloads.len() as u32)
            && let Some(blob) = data.get(&key).await?
        {
            payloads.push(stored(key, blob));
        }
        if payloads.is_empty() {
            payloads.extend(data.get(&keys::part(id)).await?.map(|blob| stored(keys::part(id), blob)));
        }
        Ok(payloads)
    }

    /// A listing costs twelve times a read, so it is made only where a plan may be.
    async fn plans_of(&self, id: MessageId, member: &Member) -> Result<Vec<(String, Blob, Plan)>> {
        let data = &self.services.data;
        let sets = self.configs().into_iter().flat_map(|config| config.config_sets.values());
        let any_splits = sets.flat_map(|set| set.message_types.values()).any(|settings| settings.splits());
        let is_part = member.payloads.iter().any(|payload| keys::is_of_part(&payload.key));
        if (is_part || !any_splits) && data.head(&keys::part(id.part(0))).await?.is_none() {
            return Ok(Vec::new());
        }
        let mut plans = Vec::new();
        for key in data.list(&keys::plans_of(id), "").await?.into_iter().filter(|key| key.ends_with(".json")) {
            let blob = self.services.stored(&key).await?;
            let plan = serde_json::from_slice(&blob.bytes).map_err(|error| StorageError::unreadable(&key, error))?;
            plans.push((key, blob, plan));
        }
        Ok(plans)
    }

    /// What the ledger no longer says of a member.
    fn learn_from(&mut self, seed: &Seed) {
        let Some(member) = self.members.get_mut(&seed.message_id) else { return };
        let is_routed = seed.entry.as_ref().is_none_or(|entry| entry.routed.is_some());
        if member.items.is_empty() && (is_routed || member.namespace.is_none()) {
            member.namespace = Some(seed.namespace.clone());
            member.received_at = Some(seed.received_at);
        }
        if is_routed {
            member.config_version = seed.config_version.or(member.config_version);
        }
        member.payload_id = Some(seed.payload_id);
        member.branches.extend(&seed.branches);
    }

    /// The one that is asked for, or else all of this document's that may be the namespace's.
    async fn choose_points(&mut self) -> Result<()> {
        let own = &self.erasure.namespace;
        let points_of = |id: MessageId| {
            let payloads = self.members[&id].payloads.iter().filter(|it| !it.blob.marks.is_wholly_erased());
            BTreeSet::from_iter(payloads.flat_map(StoredPayload::points))
        };
        let mut chosen = BTreeSet::from_iter(self.erasure.datasource.clone());
        let mut others = BTreeSet::new();
        if chosen.is_empty() {
            let parts = self.members.values().flat_map(|member| &member.plans).flat_map(|(.., plan)| &plan.parts);
            chosen.extend(parts.filter(|part| part.namespace_id.as_ref() == Some(own)).flat_map(points_in));
            chosen.extend(self.seed.entry.iter().map(|entry| entry.point.clone()).filter(|point| !point.is_empty()));
            others = points_of(self.root);
            others.extend(points_of(self.seed.payload_id));
            if self.holder() == Some(own) {
                chosen.append(&mut others);
            } else if self.seed.namespace == *own {
                chosen.extend(points_of(self.seed.payload_id));
            }
            let unreadable = self.members[&self.root].payloads.iter().filter(|it| it.inventory.is_none());
            others.extend(unreadable.flat_map(|it| Cutout::words_in_unreadable(as_payload(&it.blob, None))));
        }
        let all = Vec::from_iter(chosen.union(&others).cloned());
        self.owners = self.current.owner_index().owners(&self.services.store, &self.current.config, &all).await?;
        chosen.extend(others.into_iter().filter(|point| self.owners.of(point).any(|(owner, _)| owner == own)));
        self.points = chosen.into_iter().map(|point| (point, Vec::new())).collect();
        Ok(())
    }

    /// They lead to replays and resends, which no plan names.
    async fn read_entries(&mut self) -> Result<()> {
        let store = &self.services.store;
        let read = async |point: &DatasourceId| {
            let mut entries = Vec::new();
            if !point.is_empty() {
                entries = store.entries_within(point, self.span_of(point)).await?;
            }
            let own = self.seed.entry.iter().filter(|it| it.point == *point && !entries.contains(it)).cloned();
            Ok::<_, StorageError>((point.clone(), Vec::from_iter(own).into_iter().chain(entries).collect()))
        };
        self.points =
            futures::stream::iter(self.points.keys()).map(read).buffered(PARALLEL_POINTS).try_collect().await?;

        let mut roots = BTreeMap::new();
        let mut seeds = Vec::new();
        for entry in self.points.values().flatten() {
            let (Some(seed), Some(whereabouts)) = (Seed::of_entry(entry), entry.whereabouts()) else { continue };
            let document = whereabouts.document;
            let is_known = [seed.message_id, seed.payload_id, document].iter().any(|id| self.members.contains_key(id));
            if !is_known && !roots.contains_key(&document) {
                roots.insert(document, first_source(store, document).await?);
            }
            if is_known || roots[&document] == self.root {
                seeds.push(seed);
            }
        }
        self.add(seeds.iter().flat_map(|seed| [seed.message_id, seed.payload_id]).collect()).await?;
        for seed in seeds.iter().chain([self.seed]) {
            self.learn_from(seed);
        }
        self.read_forgotten_branches().await
    }

    /// A member that has left the ledger may have branches that have not, or that a hub has answered.
    async fn read_forgotten_branches(&mut self) -> Result<()> {
        let is_forgotten = |member: &Member| member.items.is_empty() && !member.branches.is_empty();
        for id in Vec::from_iter(self.members.iter().filter(|(_, it)| is_forgotten(it)).map(|(id, _)| *id)) {
            let mut member = self.members.remove(&id).unwrap_or_default();
            let branches = Vec::from_iter(member.branches.iter().copied());
            self.read_trails(&mut member, &branches).await?;
            self.members.insert(id, member);
        }
        self.add(BTreeSet::new()).await
    }

    /// When the point was measured in any payload, or else the moment of reception.
    fn span_of(&self, point: &DatasourceId) -> Interval {
        let payloads = self.members.values().flat_map(|member| &member.payloads);
        let spans = payloads.filter_map(|payload| payload.inventory.as_ref()?.times.get(point)?.span());
        spans.reduce(Interval::spanning).unwrap_or(Interval::instant(self.received_at()))
    }
}

impl StoredPayload {
    pub fn points(&self) -> BTreeSet<DatasourceId> {
        match &self.inventory {
            Some(inventory) => inventory.times.keys().cloned().collect(),
            None => Cutout::points_in_unreadable(as_payload(&self.blob, None)),
        }
    }
}

/// Series with no point are under the empty one.
pub(super) fn points_in(part: &gridpost_decide::PlannedPart) -> Vec<DatasourceId> {
    let has_none = part.pieces.iter().any(|piece| piece.datasources.is_empty());
    part.datasources().into_iter().chain(has_none.then(PointEntry::any_point)).collect()
}
