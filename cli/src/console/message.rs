use anyhow::{Result, bail};
use gridpost_decide::record::Record;
use gridpost_domain::{Code, DatasourceId, State, Tenure, shorten};
use gridpost_ledger::commands::{can_be_rejected, objection_to_replaying};
use gridpost_ledger::{Event, Happened, Message, Step};
use gridpost_operator::Found;
use gridpost_runtime::ports::Blob;
use gridpost_runtime::settings::Settings;
use gridpost_xml::Payload;
use serde_json::{Value, json};

use super::form::{FormFields, parsed};
use super::page::Response;
use super::{Console, chart, page};
use crate::exit::Misuse;
use crate::lines::MessageLine;
use crate::remarks::remarks_on;
use crate::stored::Object;
use crate::view::{details_within, given_name, name_of, remedy_for, why_routed};

const SHOWN_CHARACTERS: usize = 100_000;
const SHOWN_PARTS: usize = 200;
const SHOWN_POINTS: usize = 10;

fn as_text(blob: Blob) -> Value {
    if Payload::new(&blob.bytes).is_bare_archive() {
        return json!({ "size": blob.bytes.len(), "is_cut": false, "text": "It is an archive." });
    }
    let decoded = gridpost_xml::decode(&blob.bytes, blob.content_type.as_deref());
    let text = decoded.unwrap_or_else(|_| String::from_utf8_lossy(&blob.bytes));
    let text = gridpost_xml::indented(&text, 4 * SHOWN_CHARACTERS).map_or(text, Into::into);
    let shown = shorten(&text, SHOWN_CHARACTERS);
    json!({ "size": blob.bytes.len(), "is_cut": shown != text, "text": shown })
}

/// Those that need attention come first.
fn shown_parts(parts: &[Message]) -> Vec<MessageLine<'_>> {
    let mut parts = Vec::from_iter(parts);
    parts.sort_by_key(|part| part.problem().is_none());
    parts.into_iter().take(SHOWN_PARTS).map(MessageLine::of).collect()
}

fn timeline(history: &[Event]) -> Value {
    let entry =
        |it: &Event| json!({ "at": it.at, "name": name_of(&it.happened), "details": details_within(history, it) });
    history.iter().map(entry).collect()
}

/// The step that a retry would run again, if any.
fn stuck_at(Found { message, ack, .. }: &Found) -> Option<Step> {
    match message.state() {
        State::Failed | State::Waiting => Some(message.step()),
        _ => ack.as_ref().and_then(|ack| ack.problem()).map(|_| Step::Acknowledge),
    }
}

impl Console {
    pub(super) async fn lookup(&self, id: &str) -> Result<Message> {
        match gridpost_operator::find(self.stack.store(), id).await?.pop() {
            Some(message) => Ok(message),
            None => {
                bail!(Misuse(format!("There is no message {id} in the ledger. If it is old, try `gridpost evidence`.")))
            }
        }
    }

    pub(super) async fn message(&self, id: &str, query: &FormFields) -> Result<Response> {
        let store = self.stack.store();
        let config = &self.stack.settings().await?.config;
        let found = Found::read(store, self.lookup(id).await?).await?;
        let message = &found.message;
        let parent = match message.parent() {
            Some(id) => store.get(Message::key_of(id)).await?,
            None => None,
        };
        let parent = match parent {
            Some(parent) => Some(Found::read(store, parent).await?),
            None => None,
        };
        let original = parent.as_ref().unwrap_or(&found);
        let mut objects = Vec::new();
        let mut record = None;
        for object in [Object::Payload, Object::Record, Object::Acknowledgement, Object::Sent] {
            let Some(blob) = self.stack.object(message, object).await? else { continue };
            if object == Object::Record {
                record = Some(serde_json::from_slice::<Record>(&blob.bytes).map_err(|error| error.to_string()));
            }
            objects.push((object.to_string(), as_text(blob)));
        }
        let (record, record_error) = match record {
            Some(Err(error)) => (None, Some(error)),
            readable => (readable.and_then(Result::ok), None),
        };
        let problem = if !message.state().is_final() { message.problem() } else { None };
        let offspring = if message.is_archive() { &found.files } else { &found.parts };
        let values = json!({
            "message": MessageLine::of(message),
            "name": given_name(&original.message),
            "remarks": remarks_on(&self.stack, &found).await?,
            "ownerless": self.ownerless_points(message).await?,
            "is_final": message.state().is_final(),
            "stuck_at": stuck_at(&found),
            "remedy": problem.and_then(|problem| remedy_for(message.message_type(), problem.code)),
            "may_reject": can_be_rejected(config, message),
            "may_replay": objection_to_replaying(config, &original.message, None).is_none() && original.message.parent().is_none(),
            "is_archive": message.is_archive(),
            "blocked_by": found.blocker(store).await?,
            "timeline": timeline(&found.history),
            "original": MessageLine::of(&original.message),
            "replays": original.replays(),
            "part_count": offspring.len(),
            "shown_parts": shown_parts(offspring),
            "collected_in": MessageLine::all(&found.collected_in),
            "routing": self.routing(original).await?,
            "ack_detail": found.ack_problem().map(|problem| &problem.detail),
            "fields": record.as_ref().map_or(message.fields(), |record| &record.fields),
            "record_error": record_error,
            "readings": chart::panels(record.as_ref().map_or(&[], |it| &it.readings), parsed(query, "series")?.unwrap_or(0)),
            "objects": objects,
        });
        let response = self.show("message.html", values)?;
        Ok(if message.state() == State::Queued { page::refreshing(response, 5) } else { response })
    }

    /// Of a message that has failed for want of an owner: the points that have none, or else those that lack one at times.
    async fn ownerless_points(&self, message: &Message) -> Result<Vec<DatasourceId>> {
        let codes = [Code::UnknownDatasource, Code::MixedDatasources];
        if message.state() != State::Failed || message.problem().is_none_or(|problem| !codes.contains(&problem.code)) {
            return Ok(Vec::new());
        }
        let settings = self.stack.settings().await?;
        let points = message.datasources();
        let owners = settings.owner_index().owners(self.stack.store(), &settings.config, points).await?;
        let held = |point: &DatasourceId| owners.of(point).fold(Tenure::NEVER, |all, (_, tenure)| all.with(tenure));
        let has_unknown = points.iter().any(|point| held(point).is_never());
        let is_wanted =
            |point: &&DatasourceId| if has_unknown { held(point).is_never() } else { !held(point).is_always() };
        Ok(points.iter().filter(is_wanted).take(SHOWN_POINTS).cloned().collect())
    }

    /// Why it lies in its namespace, and where it went, in the words of the configuration that decided it.
    async fn routing(&self, Found { message, history, branches, .. }: &Found) -> Result<Value> {
        let mut namespace_reason = None;
        let mut version = 0;
        let mut deliveries = &[][..];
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
            let leg = branches.iter().chain([message]).find(|leg| leg.id() == delivery.message_id);
            let why = why_routed(delivery, message.namespace(), &config, message);
            json!({ "to": delivery.target.pair.to_string(), "why": why, "message": leg.map(MessageLine::of) })
        });
        Ok(json!({ "namespace_reason": namespace_reason, "version": version, "legs": legs.collect::<Value>() }))
    }

    pub(super) async fn download(&self, id: &str, object: Object) -> Result<Response> {
        let message = self.lookup(id).await?;
        let blob = self.stack.object(&message, object).await?;
        let blob = blob.ok_or_else(|| Misuse(format!("Message {} has no {object}.", message.id())))?;
        let name = match object {
            Object::Payload => format!("{}.{}", message.payload_id(), Payload::new(&blob.bytes).extension()),
            Object::Record => format!("{}.json", message.id()),
            Object::Acknowledgement | Object::Sent => format!("{}.{object}.xml", message.id()),
        };
        page::download(&name, blob.bytes)
    }
}
