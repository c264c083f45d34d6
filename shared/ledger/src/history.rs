//! Older events move to pages of their own, which keeps a message small however many attempts it takes.

use gridpost_domain::MessageId;
use serde::{Deserialize, Serialize};

use crate::ack_job::AckJob;
use crate::acknowledgement::Acknowledgement;
use crate::event::Event;
use crate::fresh::fresh_entry;
use crate::index::needs_own_shelf;
use crate::item::{Entity, Key};
use crate::message::Message;
use crate::transaction::Transaction;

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

impl Transaction {
    /// The one way to write a message.
    pub fn save(&mut self, message: &Message) {
        let mut message = message.clone();
        if needs_own_shelf(&message)
            && let Some(job) = AckJob::inline_in(&message)
        {
            self.put(&job);
            message.acknowledgement = Acknowledgement::Apart;
        }
        while message.history.len() >= PAGE_EVENTS + KEPT_EVENTS {
            let older = message.history.drain(..PAGE_EVENTS).collect();
            self.overwrite(&HistoryPage { message_id: message.id, events: older });
        }
        self.put(&message);
        let key = message.key();
        if let Some(entry) = fresh_entry(&message, self.old_entry(&key), self.now) {
            self.set_entry(&key, Some(entry));
        }
    }
}
