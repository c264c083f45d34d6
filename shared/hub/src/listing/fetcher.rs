//! What one poll knows of a connection's messages so far.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use gridpost_domain::MessageId;
use gridpost_ledger::{FetchEntry, FetchProgress};

use super::agenda::Agenda;
use super::turn::Turn;
use crate::mailbox_poll::{MailboxPoll, STARTING_PERCENT};
use crate::sessions::SoapConnection;

pub(super) struct Fetcher<'a> {
    pub poll: &'a MailboxPoll<'a>,
    pub hub: SoapConnection<'a>,
    pub agenda: RefCell<Agenda>,
    /// Of each message that this poll has tried or admitted.
    pub learned: RefCell<BTreeMap<MessageId, FetchProgress>>,
    pub entries: Vec<FetchEntry>,
    pub turn: Turn,
    /// The messages with an unreadable reply, and whether an earlier poll got that.
    pub unread: RefCell<BTreeMap<MessageId, bool>>,
}

impl<'a> Fetcher<'a> {
    pub fn new(poll: &'a MailboxPoll<'a>, hub: SoapConnection<'a>) -> Self {
        Self {
            poll,
            hub,
            agenda: RefCell::default(),
            learned: RefCell::default(),
            entries: Vec::new(),
            turn: Turn::default(),
            unread: RefCell::default(),
        }
    }

    pub fn progress(&self, entry: &FetchEntry) -> Option<FetchProgress> {
        self.learned.borrow().get(&entry.message_id).copied().or(entry.is_fetched.then_some(FetchProgress::Fetched))
    }

    pub fn learn(&self, entry: &FetchEntry, progress: FetchProgress) {
        self.learned.borrow_mut().insert(entry.message_id, progress);
        if matches!(progress, FetchProgress::Fetched | FetchProgress::Left) {
            self.unread.borrow_mut().remove(&entry.message_id);
        }
    }

    pub fn note_unreadable(&self, entry: &FetchEntry) {
        self.unread.borrow_mut().entry(entry.message_id).or_insert(false);
    }

    /// A hub that removes what it gives must not be emptied in a form that we cannot read. One that still lists a
    /// message after such a reply has shown that it does not.
    fn stopped_by(&self) -> Option<MessageId> {
        let unread = self.unread.borrow();
        let listed = self.poll.listed.borrow();
        let is_harmless = unread.iter().any(|(id, is_earlier)| *is_earlier && listed.contains(id));
        let stops =
            |(id, is_earlier): &(&MessageId, &bool)| if **is_earlier { !listed.contains(id) } else { !is_harmless };
        unread.iter().find(stops).map(|(id, _)| *id)
    }

    pub fn is_stopped(&self, entry: &FetchEntry) -> bool {
        !self.unread.borrow().contains_key(&entry.message_id) && self.stopped_by().is_some()
    }

    pub fn may_start(&self, entry: &FetchEntry) -> bool {
        self.poll.invocation.is_within(STARTING_PERCENT) && !self.is_stopped(entry)
    }

    pub fn complain(&self, entry: &FetchEntry, error: String) {
        self.poll.report.error(self.hub.id, &entry.namespace, error);
    }

    pub fn report_pending(&self) {
        let mut stopped = BTreeSet::new();
        for entry in self.entries.iter().filter(|entry| self.progress(entry) != Some(FetchProgress::Left)) {
            self.poll.report.update(self.hub.id, &entry.namespace, |line| line.pending += 1);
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
