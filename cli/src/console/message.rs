use anyhow::{Result, bail};
use gridpost_domain::shorten;
use gridpost_pipeline::keys;
use gridpost_pipeline::ledger::{Event, Happened, Message};
use gridpost_pipeline::operator::Found;
use gridpost_pipeline::ports::Blob;
use gridpost_pipeline::record::Record;
use gridpost_pipeline::settings::Settings;
use serde_json::{Value, json};

use super::page::{self, Response};
use super::{Console, chart};
use crate::Misuse;
use crate::commands::show::blocker_of;
use crate::view::{describe, message_json, why_routed};

const SHOWN_CHARACTERS: usize = 100_000;
const SHOWN_PARTS: usize = 200;

fn as_text(blob: Blob) -> Value {
    let decoded = gridpost_xml::decode(&blob.bytes, blob.content_type.as_deref());
    let text = decoded.unwrap_or_else(|_| String::from_utf8_lossy(&blob.bytes));
    let shown = shorten(&text, SHOWN_CHARACTERS);
    json!({ "size": blob.bytes.len(), "is_cut": shown != text, "text": shown })
}

/// Those that need attention come first.
fn shown_parts(parts: &[Message]) -> Value {
    let mut parts = Vec::from_iter(parts);
    parts.sort_by_key(|part| part.problem.is_none());
    parts.into_iter().take(SHOWN_PARTS).map(message_json).collect()
}

fn timeline_entry(event: &Event) -> Value {
    let (name, details) = describe(&event.happened);
    json!({ "at": event.at, "name": name, "details": details })
}

impl Console {
    async fn lookup(&self, id: &str) -> Result<Message> {
        match gridpost_pipeline::operator::find(self.stack.store(), id).await?.pop() {
            Some(message) => Ok(message),
            None => {
                bail!(Misuse(format!("There is no message {id} in the ledger. If it is old, try `gridpost evidence`.")))
            }
        }
    }

    pub(super) async fn message(&self, id: &str) -> Result<Response> {
        let (store, data) = (self.stack.store(), &self.stack.services.data);
        let found = Found::read(store, self.lookup(id).await?).await?;
        let message = &found.message;
        let parent = match message.parent {
            Some(id) => store.get(Message::key_of(id)).await?,
            None => None,
        };
        let parent = match parent {
            Some(parent) => Some(Found::read(store, parent).await?),
            None => None,
        };
        let original = parent.as_ref().unwrap_or(&found);
        let record = match message.record_key() {
            Some(key) => data.get(&key).await?.map(|blob| serde_json::from_slice::<Record>(&blob.bytes)).transpose()?,
            None => None,
        };
        let sent = match &message.sent {
            Some(sent) => data.get(&sent.request_key).await?,
            None => None,
        };
        let values = json!({
            "sent": sent.map(as_text),
            "message": message_json(message),
            "is_final": message.state.is_final(),
            "is_routed": message.is_routed(),
            "blocked_by": blocker_of(&self.stack, message).await?,
            "timeline": found.history.iter().map(timeline_entry).collect::<Value>(),
            "original": message_json(&original.message),
            "part_count": found.parts.len(),
            "shown_parts": shown_parts(&found.parts),
            "routing": self.routing(original).await?,
            "ack_detail": original.ack.as_ref().and_then(|ack| Some(&ack.problem.as_ref()?.detail)),
            "fields": record.as_ref().map(|record| &record.fields),
            "plot": record.as_ref().and_then(|record| chart::plot(&record.readings)),
            "payload": data.get(&message.payload_key()).await?.map(as_text),
            "acknowledgement": data.get(&keys::acknowledgement(original.message.id)).await?.map(as_text),
        });
        self.show("message.html", values)
    }

    /// Why it lies in its namespace, and where it went, in the words of the configuration that decided it.
    async fn routing(&self, Found { message, history, branches, .. }: &Found) -> Result<Value> {
        let (mut namespace_reason, mut version, mut deliveries) = (None, 0, &[][..]);
        for event in history {
            match &event.happened {
                Happened::NamespaceResolved { reason } => namespace_reason = Some(reason),
                Happened::Validated { config_version, .. } => version = *config_version,
                Happened::Routed { deliveries: planned } => deliveries = planned,
                _ => {}
            }
        }
        let config = Settings::load(self.stack.store(), version).await?.config;
        let legs = deliveries.iter().map(|delivery| {
            let leg = branches.iter().chain([message]).find(|leg| leg.id == delivery.message_id);
            let why = why_routed(delivery, message.namespace(), &config, message);
            json!({ "to": delivery.target.pair.to_string(), "why": why, "message": leg.map(message_json) })
        });
        Ok(json!({ "namespace_reason": namespace_reason, "version": version, "legs": legs.collect::<Value>() }))
    }

    pub(super) async fn download_payload(&self, id: &str) -> Result<Response> {
        let message = self.lookup(id).await?;
        page::download(&format!("{}.xml", message.payload_id()), self.stack.services.payload_of(&message).await?.bytes)
    }
}
