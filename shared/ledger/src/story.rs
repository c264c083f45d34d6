//! What the audit has of a message, and how that is added to a history which a restore has cut short.

use gridpost_domain::{NamespaceId, ResolvedNamespace};

use crate::document::{PayloadFacts, PayloadForm, RecordForm};
use crate::event::{Event, Happened};
use crate::keys;
use crate::message::Message;
use crate::tenancy::Choice;

#[derive(Debug, Clone)]
pub struct Story {
    /// The last that it lay under. `None` if only gridpost's own reading of its objects is told.
    pub namespace: Option<NamespaceId>,
    /// In order.
    pub events: Vec<Event>,
}

impl Message {
    /// Takes in the events that it lacks, and the facts that those state. Its phase stays. Returns those events.
    ///
    /// For a message that `is_new`, the story's word counts from the first event on, and all events are returned.
    pub fn catch_up(&mut self, story: &Story, is_new: bool) -> Vec<Event> {
        if is_new && story.events.first().is_some_and(|first| first.number == 1) {
            self.history.clear();
        }
        let last_known = self.history.last().map_or(0, |last| last.number);
        let lacking = Vec::from_iter(story.events.iter().filter(|event| event.number > last_known).cloned());
        if let Some(namespace) = story.namespace.as_ref().filter(|_| !lacking.is_empty()) {
            self.lie_under(namespace, &lacking);
        }
        for event in &lacking {
            self.take_facts(&event.happened);
        }
        self.history.extend(lacking.iter().cloned());
        if is_new { self.history.clone() } else { lacking }
    }

    /// Only to be looked at.
    pub fn caught_up_with(mut self, story: &Story) -> Self {
        self.catch_up(story, false);
        self
    }

    fn lie_under(&mut self, namespace: &NamespaceId, events: &[Event]) {
        let is_resolution = |event: &Event| matches!(event.happened, Happened::NamespaceResolved { .. });
        if namespace == NamespaceId::shared() {
            self.tenancy.resolved = None;
            self.tenancy.is_shared = true;
        } else if namespace != self.namespace() || events.iter().any(is_resolution) {
            self.tenancy.resolved = Some(ResolvedNamespace(namespace.clone()));
            self.tenancy.is_shared = false;
        }
        self.release_audit();
    }

    fn take_facts(&mut self, happened: &Happened) {
        match happened {
            Happened::Received { sha256, size, payload_key, message_type, qos, .. } => {
                let wrapper = self.wrapper().map(str::to_owned);
                let id = self.payload_id();
                self.document.payload = Some(PayloadFacts { id, sha256: sha256.clone(), size: *size, wrapper });
                if !self.is_excerpt() {
                    self.document.form = PayloadForm::Received { reply_number: keys::number_of_reply(payload_key) };
                }
                self.document.message_type = message_type.clone();
                self.document.qos = *qos;
            }
            Happened::Validated { config_version, .. } => self.config_version = *config_version,
            Happened::Persisted { record_key } if record_key.ends_with(".gz") => {
                self.document.record = RecordForm::Gzipped;
            }
            Happened::Routed { .. }
                if self.parent().is_none() && !self.phase.is_routed() && self.document.record == RecordForm::Plain =>
            {
                self.document.record = RecordForm::Skipped;
            }
            Happened::Matched { answer_to } => self.links.answer_to = Some(*answer_to),
            Happened::Retried { settled_namespace_id: Some(namespace), forced, .. } => {
                self.tenancy.choice = Some(Choice { namespace: namespace.clone(), is_forced: *forced });
            }
            _ => {}
        }
    }

    /// For a message whose payload a hub gave in this wrapper, which the audit does not say.
    pub fn set_wrapper(&mut self, wrapper: Option<&str>) {
        if let Some(payload) = &mut self.document.payload {
            payload.wrapper = wrapper.map(str::to_owned);
        }
    }
}
