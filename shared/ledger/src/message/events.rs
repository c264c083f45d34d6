//! What has happened to a message.

use jiff::Timestamp;

use super::Message;
use crate::event::{Event, Happened};
use crate::source::Origin;

impl Message {
    /// The latest events. Older ones move to pages of their own.
    pub fn history(&self) -> &[Event] {
        &self.history
    }

    /// An event of its history, as the namespace that it lies under may see it.
    pub fn as_shown(&self, event: Event) -> Event {
        if event.number > self.tenancy.moved_after {
            return event;
        }
        Event { happened: event.happened.without_others_than(self.namespace()), ..event }
    }

    pub(crate) fn note(&mut self, at: Timestamp, happened: Happened) {
        let number = self.history.last().map_or(1, |last| last.number + 1);
        self.history.push(Event { number, at, happened });
    }

    pub(crate) fn note_reception(&mut self, at: Timestamp) {
        let Some(payload) = self.payload() else { return };
        let submitted_by = match self.origin() {
            Origin::Submitted { by, .. } => Some(by.clone()),
            Origin::Hub(_) => None,
        };
        let received = Happened::Received {
            sha256: payload.sha256.clone(),
            size: payload.size,
            payload_key: self.payload_key(),
            message_type: self.message_type().clone(),
            qos: self.qos(),
            inbound_source: self.inbound_source().to_owned(),
            connection_id: self.hub().map(|hub| hub.connection.clone()),
            hub_message_id: self.hub().map(|hub| hub.hub_id.clone()),
            submitted_by,
            packed: self.packed().cloned(),
        };
        self.note(at, received);
    }
}
