//! Older events move to pages of their own, which keeps a message small however many attempts it takes.

use gridpost_domain::MessageId;
use serde::{Deserialize, Serialize};

use crate::acknowledgement::AckJob;
use crate::draft::Draft;
use crate::event::Event;
use crate::index::can_lodge_acknowledgement;
use crate::item::{Entity, Key};
use crate::message::Message;

const PAGE_EVENTS: usize = 24;
/// More than one transaction adds, so that the stream shows every event on its message before it is paged out.
const KEPT_EVENTS: usize = 12;

#[derive(Serialize, Deserialize)]
pub struct HistoryPage {
    message_id: MessageId,
    pub events: Vec<Event>,
}

impl HistoryPage {
    pub fn partition(id: MessageId) -> String {
        format!("history#{id}")
    }
}

impl Entity for HistoryPage {
    fn key(&self) -> Key {
        let first = self.events.first().map_or(0, |event| event.number);
        Key { partition: Self::partition(self.message_id), sort: format!("{first:010}") }
    }
}

impl Draft {
    /// The one way to write a message.
    pub fn save(&mut self, message: &Message) {
        if !can_lodge_acknowledgement(message)
            && let Some(ack) = AckJob::lodged_in(message)
        {
            self.put(&ack);
            return self.save(&Message { lodged_ack: None, ..message.clone() });
        }
        if message.history.len() < PAGE_EVENTS + KEPT_EVENTS {
            return self.put(message);
        }
        let (older, kept) = message.history.split_at(PAGE_EVENTS);
        self.overwrite(&HistoryPage { message_id: message.id, events: older.to_vec() });
        self.put(&Message { history: kept.to_vec(), ..message.clone() });
    }
}
