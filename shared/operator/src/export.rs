//! `gridpost export`: a namespace's audit, and every object that it names as the namespace's own.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;

use futures::{StreamExt, TryStreamExt};
use gridpost_decide::{Extent, Holding, Reader, Remains, Removal};
use gridpost_domain::{MessageId, MessageTypeName, NamespaceId, Tenure};
use gridpost_hub::read_acknowledgement;
use gridpost_ledger::{Happened, Message, Result, StorageError, keys};
use gridpost_pipeline::audit::{AuditItem, Day};
use gridpost_runtime::ports::Blob;
use gridpost_runtime::settings::Settings;
use gridpost_runtime::{Services, as_payload};
use serde::Serialize;

const PARALLEL_MESSAGES: usize = 8;

pub struct Export<'a> {
    pub services: &'a Services,
    pub settings: &'a Settings,
    pub namespace: &'a NamespaceId,
    /// Gets each file once, under a relative path.
    pub write: &'a dyn Fn(&str, &[u8]) -> io::Result<()>,
}

#[derive(Debug, Default, Serialize)]
pub struct Exported {
    pub audit_items: usize,
    /// The messages from which readings are left out that have turned out to be another's, with what was made of them.
    pub cut: BTreeSet<MessageId>,
    /// The keys of the objects that are gone, and that were not erased.
    pub missing: BTreeSet<String>,
    #[serde(skip)]
    written: BTreeSet<String>,
}

/// The keys that the audit names for one message and its branches.
#[derive(Default)]
struct Objects {
    payload: Option<String>,
    config_version: Option<u64>,
    others: Vec<String>,
    /// Until then it may move to another namespace.
    is_decided: bool,
}

impl Export<'_> {
    pub async fn run(&self) -> Result<Exported> {
        let bucket = self.services.audit.as_ref();
        let exported = RefCell::new(Exported::default());
        let mut messages = BTreeMap::<MessageId, Objects>::new();
        for day in Day::all_of(bucket, self.namespace).await? {
            let items = day.read(bucket, None, &|_| true).await?;
            let lines = items.iter().map(|item| serde_json::to_string(item).expect("only text keys") + "\n");
            self.put(&format!("audit/{}.jsonl", day.date), String::from_iter(lines).as_bytes(), &exported)?;
            exported.borrow_mut().audit_items += items.len();
            for item in items {
                note(&mut messages, item);
            }
        }
        let export = |(id, objects)| self.export_message(id, objects, &exported);
        futures::stream::iter(messages).map(export).buffer_unordered(PARALLEL_MESSAGES).try_collect::<()>().await?;
        Ok(exported.into_inner())
    }

    fn put(&self, path: &str, bytes: &[u8], exported: &RefCell<Exported>) -> Result<()> {
        if exported.borrow_mut().written.insert(path.to_owned()) {
            (self.write)(path, bytes).map_err(|error| StorageError::unavailable(format!("write {path}"), error))?;
        }
        Ok(())
    }

    async fn export_message(&self, id: MessageId, objects: Objects, exported: &RefCell<Exported>) -> Result<()> {
        let data = self.services.data.as_ref();
        let Some(payload_key) = &objects.payload else { return Ok(()) };
        if !objects.is_decided {
            let message = self.services.store.get::<Message>(Message::key_of(id)).await?;
            if message.is_none_or(|message| message.namespace() != self.namespace) {
                return Ok(());
            }
        }
        let Some(payload) = data.get(payload_key).await? else {
            exported.borrow_mut().missing.insert(payload_key.clone());
            return Ok(());
        };
        if payload.marks.is_wholly_erased() {
            return Ok(());
        }
        match self.own_part_of(id, &payload, objects.config_version).await? {
            Remains::All => self.put(payload_key, &payload.bytes, exported)?,
            remains => {
                exported.borrow_mut().cut.insert(id);
                return if let Remains::Some(bytes) = remains {
                    self.put(payload_key, &bytes, exported)
                } else {
                    Ok(())
                };
            }
        }
        for key in &objects.others {
            let is_batch = key.starts_with(keys::ACKNOWLEDGEMENT_BATCHES);
            let path = if is_batch { keys::acknowledgement(id) } else { key.trim_end_matches(".gz").to_owned() };
            match read_acknowledgement(data, key, id).await? {
                Some(blob) => self.put(&path, &blob.bytes, exported)?,
                None if payload.marks.erasure.is_some() => {}
                None => drop(exported.borrow_mut().missing.insert(key.clone())),
            }
        }
        Ok(())
    }

    /// Without the readings that a late switch has made another's.
    async fn own_part_of(&self, id: MessageId, payload: &Blob, config_version: Option<u64>) -> Result<Remains> {
        let store = &self.services.store;
        let config = &self.settings.config;
        let earlier = self.services.settings.of_version(store, config_version.unwrap_or(self.settings.version)).await?;
        let reader = Reader { configs: &[&earlier.config, config] };
        let times = reader.inventory(as_payload(payload, None)).unwrap_or_default().times;
        let owners = self.settings.owner_index().owners(store, config, &Vec::from_iter(times.keys().cloned())).await?;
        let mut removal = Removal::new();
        for (point, time) in &times {
            let has_others = owners.of(point).any(|(owner, _)| owner != self.namespace);
            let Some(span) = time.span().filter(|_| has_others) else { continue };
            for entry in store.entries_around(point, span).await?.iter().filter(|entry| entry.message_id == id) {
                let Some(routed) = &entry.routed else { continue };
                let mut rightful = Holding::of(config, &owners, point, routed).rightful;
                rightful.remove(self.namespace);
                let time = rightful.values().fold(Tenure::NEVER, |all, time| all.with(time));
                if !time.is_never() {
                    removal.insert(point.clone(), Extent { time, protected: Tenure::NEVER, takes_undated: false });
                }
            }
        }
        if removal.is_empty() {
            return Ok(Remains::All);
        }
        let cutout = reader.without(as_payload(payload, None), &removal).filter(|it| it.inseparable.is_empty());
        Ok(cutout.map_or(Remains::Nothing, |cutout| cutout.remains))
    }
}

fn note(messages: &mut BTreeMap<MessageId, Objects>, item: AuditItem) {
    let objects = messages.entry(item.parent_message_id.unwrap_or(item.message_id)).or_default();
    objects.is_decided |= item.event.happened.is_decision();
    match item.event.happened {
        // An archive cannot be cut to one namespace's readings. Its files are exported as the messages that they are.
        Happened::Received { message_type, .. } if message_type == *MessageTypeName::archive() => {
            objects.payload = None
        }
        Happened::Received { payload_key, .. } => objects.payload = Some(payload_key),
        Happened::Validated { config_version, .. } => objects.config_version = Some(config_version),
        Happened::Persisted { record_key: key }
        | Happened::Split { plan_key: key, .. }
        | Happened::Sending { request_key: key, .. }
        | Happened::Acknowledged { acknowledgement_key: key, .. } => objects.others.push(key),
        _ => {}
    }
}
