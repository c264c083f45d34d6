//! What one poll knows of a connection's messages so far.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use gridpost_config::Connection;
use gridpost_domain::{ConnectionId, MessageId};
use gridpost_ledger::{FetchEntry, Progress};

use super::agenda::Agenda;
use super::turn::Turn;
use crate::visit::{STARTING_PERCENT, Visit};

pub(super) struct Fetcher<'a> {
    pub visit: &'a Visit<'a>,
    pub connection_id: &'a ConnectionId,
    pub connection: &'a Connection,
    pub agenda: RefCell<Agenda>,
    /// Of each message that this poll has tried or admitted.
    pub learned: RefCell<BTreeMap<MessageId, Progress>>,
    pub entries: Vec<FetchEntry>,
    pub turn: Turn,
    /// The messages with an unreadable reply, and whether an earlier poll got that.
    pub unread: RefCell<BTreeMap<MessageId, bool>>,
}

impl<'a> Fetcher<'a> {
    pub fn new(visit: &'a Visit<'a>, connection_id: &'a ConnectionId, connection: &'a Connection) -> Self {
        let (agenda, learned, entries, turn, unread) = Default::default();
        Self { visit, connection_id, connection, agenda, learned, entries, turn, unread }
    }

    pub fn progress(&self, entry: &FetchEntry) -> Option<Progress> {
        self.learned.borrow().get(&entry.message_id).copied().or(entry.is_fetched.then_some(Progress::Fetched))
    }

    pub fn learn(&self, entry: &FetchEntry, progress: Progress) {
        self.learned.borrow_mut().insert(entry.message_id, progress);
        if matches!(progress, Progress::Fetched | Progress::Left) {
            self.unread.borrow_mut().remove(&entry.message_id);
        }
    }

    pub fn note_unreadable(&self, entry: &FetchEntry) {
        self.unread.borrow_mut().entry(entry.message_id).or_insert(false);
    }

    /// A hub that removes what it gives must not be emptied in a form that we cannot read. One that still lists a
    /// message after such a reply has shown that it does not.
    fn stopped_by(&self) -> Option<MessageId> {
        let (unread, listed) = (self.unread.borrow(), self.visit.listed.borrow());
        let is_harmless = unread.iter().any(|(id, is_earlier)| *is_earlier && listed.contains(id));
        let stops =
            |(id, is_earlier): &(&MessageId, &bool)| if **is_earlier { !listed.contains(id) } else { !is_harmless };
        unread.iter().find(stops).map(|(id, _)| *id)
    }

    pub fn is_stopped(&self, entry: &FetchEntry) -> bool {
        !self.unread.borrow().contains_key(&entry.message_id) && self.stopped_by().is_some()
    }

    pub fn may_start(&self, entry: &FetchEntry) -> bool {
        self.visit.invocation.is_within(STARTING_PERCENT) && !self.is_stopped(entry)
    }

    pub fn complain(&self, entry: &FetchEntry, error: String) {
        self.visit.report.error(self.connection_id, &entry.namespace, error);
    }

    pub fn report_pending(&self) {
        let mut stopped = BTreeSet::new();
        for entry in self.entries.iter().filter(|entry| self.progress(entry) != Some(Progress::Left)) {
            self.visit.report.update(self.connection_id, &entry.namespace, |line| line.pending += 1);
            if self.progress(entry).is_none()
                && let Some(id) = self.stopped_by()
                && stopped.insert(&entry.namespace)
            {
                let remedy = format!("see `gridpost show {id} --payload`, and cancel it if no retry can help");
                self.complain(entry, format!("fetching has stopped at a reply that cannot be read; {remedy}"));
            }
        }
    }
}
