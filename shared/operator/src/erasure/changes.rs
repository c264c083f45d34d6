//! Works out what becomes of each object of a family. It changes nothing.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_decide::record::Record;
use gridpost_decide::{
    Cutout, EnteredDocument, Reader, Remains, Removal, acknowledgement_without_values, answer_without_values,
};
use gridpost_domain::{MessageId, NamespaceId, ResolvedNamespace, sha256_hex};
use gridpost_ledger::{
    DatasourceDates, Entity, Erased, ErasedObject, Event, Happened, Key, Message, Result, SearchEntry, StorageError,
    keys,
};
use gridpost_pipeline::audit::AuditItem;
use gridpost_runtime::as_payload;
use gridpost_runtime::ports::Blob;
use gridpost_xml::{Payload, Unwrapped};
use serde::{Deserialize, Serialize};

use super::claims::Claims;
use super::family::{Family, Member, StoredPayload};
use super::request::{Held, Obstacle, Tally};

const XML: &str = "application/xml; charset=utf-8";

pub(super) struct Changes {
    pub root: MessageId,
    /// The archive that its document came in, if that goes with these changes.
    pub archive: Option<MessageId>,
    /// In the order in which they must be made: an object that leads to others is changed after those.
    pub objects: Vec<Change>,
    pub messages: Vec<ErasedMessage>,
    /// As they were when the changes were worked out.
    pub items: Vec<Message>,
    pub search_entries: BTreeSet<Key>,
    pub held: BTreeSet<Held>,
    /// The members of which all points were considered.
    pub covered: Vec<MessageId>,
    /// Something of the namespace's stays, for now.
    pub leaves_some: bool,
}

pub(super) struct Change {
    pub key: String,
    pub old: Blob,
    /// `None` if nothing of it is left.
    pub new: Option<Blob>,
}

/// The audit item of one member, and the keys of its entries in the index by point.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ErasedMessage {
    pub item: AuditItem,
    pub entries: Vec<Key>,
}

impl Changes {
    pub fn none(root: MessageId, held: Held) -> Self {
        Self { held: [held].into(), leaves_some: true, ..Self::empty(root) }
    }

    fn empty(root: MessageId) -> Self {
        let (objects, messages, items, search_entries, held, covered) = Default::default();
        Self { root, archive: None, objects, messages, items, search_entries, held, covered, leaves_some: false }
    }

    pub async fn of(family: &Family<'_>) -> Result<Self> {
        let Claims { mut removal, mut held } = Claims::of(family).await?;
        let mut cutouts = cut_payloads(family, &removal)?;
        // All of a point's copies go or none, or nothing would lead to those that stay.
        let inseparable = BTreeSet::from_iter(cutouts.values().flat_map(|cutout| cutout.inseparable.clone()));
        if !inseparable.is_empty() {
            held.insert(Held::of(family.root, Obstacle::Inseparable));
            removal.retain(|point, _| !inseparable.contains(point));
            cutouts = cut_payloads(family, &removal)?;
        }
        let leaves_some = !held.is_empty() || has_later_readings(family);
        let mut changes = Self { held, leaves_some, ..Self::empty(family.root) };

        let mut payloads = BTreeMap::new();
        let is_touched = cutouts.values().any(|cutout| cutout.remains != Remains::All);
        for member in family.members.values() {
            for payload in member.payloads.iter().filter(|it| !it.blob.marks.is_wholly_erased()) {
                let change = match cutouts.get(&payload.key) {
                    Some(cutout) => Change::by(&payload.key, &payload.blob, &cutout.remains),
                    None if is_touched => Change::to_text(
                        &payload.key,
                        &payload.blob,
                        answer_without_values(as_payload(&payload.blob, None)),
                    ),
                    None => None,
                };
                payloads.extend(change.map(|change| (payload.key.clone(), change)));
            }
        }
        for (id, member) in &family.members {
            changes.add_member(family, (*id, member), &payloads, &cutouts, &removal).await?;
        }
        // Only entries lead back to a document, so the payloads that have none go first. An archive's key is the lowest.
        let mut payloads = Vec::from_iter(payloads.into_values());
        let entered =
            BTreeSet::from_iter(family.points.values().flatten().filter_map(|it| Some(it.whereabouts()?.payload_key)));
        payloads.sort_by_key(|change| entered.contains(&change.key));
        changes.objects.extend(payloads);

        let mut items = family.members.values().flat_map(|member| member.items.iter().chain(&member.files));
        match items.find(|item| !item.is_at_rest()) {
            Some(item) if !changes.messages.is_empty() => {
                Ok(Self::none(family.root, Held::of(item.id(), Obstacle::Unfinished)))
            }
            _ => Ok(changes),
        }
    }

    async fn add_member(
        &mut self,
        family: &Family<'_>,
        (id, member): (MessageId, &Member),
        payloads: &BTreeMap<String, Change>,
        cutouts: &BTreeMap<String, Cutout>,
        removal: &Removal,
    ) -> Result<()> {
        let payload = family.payload_of(member);
        if payload.is_some_and(|it| it.points().iter().all(|point| family.points.contains_key(point)))
            && !self.leaves_some
        {
            self.covered.push(id);
        }
        let change = payload.and_then(|payload| payloads.get(&payload.key));
        let was_erased = payload.is_some_and(|payload| payload.blob.marks.erasure.is_some());
        let mut derived = Vec::new();
        if let Some(payload) = payload.filter(|_| change.is_some() || was_erased) {
            let left = change.map_or(Some(&payload.blob), |change| change.new.as_ref());
            let left = left.filter(|blob| !blob.marks.is_wholly_erased());
            derived.extend(records_of(family, id, member, left).await?);
            derived.extend(bodies_of(family, id, member, removal).await?);
            derived.extend(acknowledgements_of(family, id, member).await?);
        }
        if !payloads.is_empty() {
            derived.extend(member.plans.iter().filter_map(|(key, blob, plan)| {
                let masked = Blob::new(plan.clone().without_values().to_json(), "application/json");
                (masked.bytes != blob.bytes).then(|| Change { key: key.clone(), old: blob.clone(), new: Some(masked) })
            }));
        }
        let own_payloads = member.payloads.iter().filter_map(|payload| payloads.get(&payload.key));
        let mut objects = Vec::from_iter(derived.iter().chain(own_payloads).chain(change).map(Change::for_audit));
        objects.sort_by(|one, other| one.key.cmp(&other.key));
        objects.dedup();

        let entries = family.points.values().flatten().chain(&family.seed.entry).filter(|entry| entry.message_id == id);
        let entries = Vec::from_iter(BTreeSet::from_iter(entries.map(Entity::key)));
        let is_left_over = member.items.iter().any(|item| item.erased() == Some(Erased::UnderWay))
            || payload.is_some_and(|payload| payload.blob.marks.is_wholly_erased()) && !entries.is_empty();
        if objects.is_empty() && !is_left_over {
            return Ok(());
        }
        if let Some((payload, change)) = payload.zip(change) {
            self.search_entries.extend(lost_search_entries(family, id, member, payload, change));
        }
        let gone = payload.and_then(|payload| cutouts.get(&payload.key)).into_iter().flat_map(|cutout| &cutout.gone);
        let datasources = gone.filter(|(point, _)| !point.is_empty());
        let datasources =
            datasources.map(|(point, time)| DatasourceDates { datasource_id: point.clone(), valid: time.clone() });
        let payload_key = payload.map(|payload| payload.key.clone()).unwrap_or_default();
        let item = audit_item(family, (id, member), payload_key, datasources.collect(), objects);
        self.messages.push(ErasedMessage { item, entries });
        self.items.extend(member.items.iter().cloned());
        self.objects.extend(derived);
        Ok(())
    }

    pub fn shares_an_object_with(&self, other: &Self) -> bool {
        let keys = BTreeSet::from_iter(self.objects.iter().map(|change| &change.key));
        other.objects.iter().any(|change| keys.contains(&change.key))
    }

    pub fn count_in(self, tally: &mut Tally) {
        let replaced = self.objects.iter().filter(|change| change.new.is_some()).count();
        tally.documents += usize::from(!self.objects.is_empty());
        tally.objects_replaced += replaced;
        tally.objects_deleted += self.objects.len() - replaced;
        tally.held.extend(self.held);
    }
}

impl Change {
    fn by(key: &str, old: &Blob, remains: &Remains) -> Option<Self> {
        let new = match remains {
            Remains::All => return None,
            Remains::Some(bytes) => Some(Blob::new(bytes.clone(), XML)),
            Remains::Nothing => None,
        };
        Some(Self { key: key.to_owned(), old: old.clone(), new })
    }

    /// With no text, it goes whole.
    fn to_text(key: &str, old: &Blob, text: Option<String>) -> Option<Self> {
        match text {
            Some(text) if text.as_bytes() == old.bytes => None,
            Some(text) => Self::by(key, old, &Remains::Some(text.into_bytes())),
            None => Self::by(key, old, &Remains::Nothing),
        }
    }

    fn for_audit(&self) -> ErasedObject {
        let new_sha256 = self.new.as_ref().map(|blob| sha256_hex(&blob.bytes));
        ErasedObject { key: self.key.clone(), sha256: sha256_hex(&self.old.bytes), new_sha256 }
    }
}

/// By key, for all but a hub's answers.
fn cut_payloads(family: &Family<'_>, removal: &Removal) -> Result<BTreeMap<String, Cutout>> {
    let reader = Reader { configs: &family.configs() };
    let mut cutouts = BTreeMap::new();
    let mut unreadable = Vec::new();
    for (id, member) in family.members.iter().filter(|(_, member)| !member.is_answer) {
        let has_readings = |entry: &gridpost_ledger::PointEntry| entry.message_id == *id && entry.has_runs();
        let was_read = !member.plans.is_empty() || family.points.values().flatten().any(has_readings);
        for StoredPayload { key, blob, .. } in member.payloads.iter().filter(|it| !it.blob.marks.is_wholly_erased()) {
            if member.is_archive {
                let remains = if archive_goes(family, *id) { Remains::Nothing } else { Remains::All };
                cutouts.insert(key.clone(), Cutout { remains, ..Cutout::default() });
                continue;
            }
            let payload = as_payload(blob, None);
            match reader.without(payload, removal) {
                Some(cutout) => drop(cutouts.insert(key.clone(), cutout)),
                // It may hold others' readings, so it cannot go whole as a garbled reply does.
                None if was_read && family.payload_of(member).is_some_and(|main| main.key == *key) => {
                    return Err(StorageError::unreadable(key, "no type in the configuration has its root"));
                }
                None => unreadable.push((key, payload)),
            }
        }
    }
    // Those go by the time of reception, or with the document that they may be a damaged copy of.
    let is_due = family.erasure.span().contains(family.received_at())
        || cutouts.values().any(|cutout| cutout.remains != Remains::All);
    for (key, payload) in unreadable {
        cutouts.insert(key.clone(), if is_due { Cutout::of_unreadable(payload, removal) } else { Cutout::default() });
    }
    Ok(cutouts)
}

/// One that a document came in joins the family only when some of that document goes. One that was never wholly
/// unpacked may hold anything of those behind its mailbox, and goes by the time of its reception.
fn archive_goes(family: &Family<'_>, id: MessageId) -> bool {
    let own = &family.erasure.namespace;
    let is_within_reach =
        |holder| holder == own || family.configs().iter().any(|it| it.rivals_of(holder).contains(own));
    id != family.root
        || family.erasure.span().contains(family.received_at()) && family.holder().is_some_and(is_within_reach)
}

fn has_later_readings(family: &Family<'_>) -> bool {
    let payloads = &family.members[&family.seed.payload_id].payloads;
    let times = payloads.iter().filter_map(|payload| payload.inventory.as_ref()).flat_map(|it| &it.times);
    let mut asked_about = times.filter(|(point, _)| family.points.contains_key(*point));
    asked_about.any(|(_, time)| !time.without(&family.erasure.time()).is_never())
}

/// A record is read again from what is `left` of its payload.
async fn records_of(family: &Family<'_>, id: MessageId, member: &Member, left: Option<&Blob>) -> Result<Vec<Change>> {
    let services = family.services;
    // An answer lies where the message that it is about does.
    let namespaces = match &member.namespace {
        Some(namespace) => BTreeSet::from([namespace]),
        None => family.members.values().filter_map(|member| member.namespace.as_ref()).collect(),
    };
    let mut changes = Vec::new();
    for key in namespaces.into_iter().flat_map(|it| keys::possible_records(&ResolvedNamespace(it.clone()), id)) {
        let Some(old) = services.data.get(&key).await? else { continue };
        let Some(left) = left else {
            changes.push(Change { key, old, new: None });
            continue;
        };
        let unreadable = |problem| StorageError::unreadable(&key, problem);
        let record: Record =
            serde_json::from_slice(&old.bytes).map_err(|error| StorageError::unreadable(&key, error))?;
        let version = old.marks.stamp.as_ref().map(|stamp| stamp.config_version).or(member.config_version);
        let settings = services.settings.of_version(&services.store, version.unwrap_or(family.earlier.version)).await?;
        let document = Unwrapped::of(as_payload(left, None)).map_err(unreadable)?;
        let tree = document.parse().map_err(unreadable)?;
        let accepted_as = (&record.namespace_id, &record.message_type);
        let entered = EnteredDocument::of(&settings.config, accepted_as, &document, &tree).map_err(unreadable)?;
        let json = record.clone().with_content(entered.content().map_err(unreadable)?).to_json();
        if json != old.bytes {
            changes.push(Change { key, old, new: Some(Blob::new(json, "application/json")) });
        }
    }
    Ok(changes)
}

/// What was made for its receivers. Only a request to a hub can be cut, since a mapped body is no document.
async fn bodies_of(family: &Family<'_>, id: MessageId, member: &Member, removal: &Removal) -> Result<Vec<Change>> {
    let data = &family.services.data;
    let configs = family.configs();
    let may_have_sent =
        configs.iter().any(|config| config.pairs().any(|pair| config.hub_connection_of(&pair).is_some()));
    let mut changes = Vec::new();
    for id in [id].into_iter().chain(member.branches.iter().copied()) {
        let mut all = vec![keys::mapped(id)];
        if may_have_sent {
            all.extend(data.list(&keys::all_sent(id), "").await?);
        }
        for key in all {
            let Some(old) = data.get(&key).await? else { continue };
            let cutout = Reader { configs: &configs }.without(Payload::new(&old.bytes), removal);
            let remains =
                cutout.filter(|cutout| cutout.inseparable.is_empty()).map_or(Remains::Nothing, |it| it.remains);
            changes.extend(Change::by(&key, &old, &remains));
        }
    }
    Ok(changes)
}

async fn acknowledgements_of(family: &Family<'_>, id: MessageId, member: &Member) -> Result<Vec<Change>> {
    let data = &family.services.data;
    let mut changes = Vec::new();
    let key = keys::acknowledgement(id);
    if let Some(old) = data.get(&key).await? {
        changes.extend(Change::to_text(
            &key,
            &old,
            acknowledgement_without_values(&String::from_utf8_lossy(&old.bytes)),
        ));
    }
    if let Some(key) = &member.acknowledgement_key
        && let Some(old) = data.get(key).await?
    {
        let mut texts: BTreeMap<MessageId, String> =
            serde_json::from_slice(&old.bytes).map_err(|error| StorageError::unreadable(key, error))?;
        texts.entry(id).and_modify(|text| *text = acknowledgement_without_values(text).unwrap_or_default());
        let new = Blob::new(serde_json::to_vec(&texts).expect("ids are text"), "application/json");
        changes.extend((new.bytes != old.bytes).then(|| Change { key: key.clone(), old, new: Some(new) }));
    }
    Ok(changes)
}

/// They outlive their message's item, which alone knows them once the payload is changed.
fn lost_search_entries(
    family: &Family<'_>,
    id: MessageId,
    member: &Member,
    payload: &StoredPayload,
    change: &Change,
) -> Vec<Key> {
    let reader = Reader { configs: &family.configs() };
    let left = change.new.as_ref().and_then(|new| reader.inventory(as_payload(new, None))).unwrap_or_default();
    let terms = payload.inventory.iter().flat_map(|inventory| inventory.keys.terms.difference(&left.keys.terms));
    let times = BTreeSet::from_iter(member.received_at.into_iter().chain([family.received_at()]));
    terms.flat_map(|term| times.iter().map(move |at| SearchEntry::key_of(id, *at, term))).collect()
}

fn audit_item(
    family: &Family<'_>,
    (id, member): (MessageId, &Member),
    payload_key: String,
    datasources: Vec<DatasourceDates>,
    objects: Vec<ErasedObject>,
) -> AuditItem {
    let erasure = family.erasure;
    let namespace = member.namespace.as_ref().unwrap_or(NamespaceId::shared());
    let may_know_why = [&erasure.namespace, NamespaceId::shared()].contains(&namespace);
    let happened = Happened::Erased {
        operator: erasure.operator.clone(),
        reason: may_know_why.then(|| erasure.reason.clone()),
        datasources,
        objects,
        payload_key,
        config_version: member.config_version.unwrap_or(family.earlier.version),
        branch_ids: member.branches.iter().copied().collect(),
    };
    let at = family.services.store.now();
    let item = AuditItem::new(id, namespace.clone(), Event { number: 0, at, happened });
    AuditItem { audit_id: id.related(&format!("erased at {at}")), ..item }
}
