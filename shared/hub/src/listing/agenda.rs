//! Which message to get next, so that those that fail cannot use up a poll.

use std::collections::{BTreeMap, VecDeque};

use gridpost_domain::NamespaceId;
use gridpost_ledger::FetchEntry;

/// After this many failed gets in a row the hub is left alone, so that the rest keep their attempts.
const FAILURES_TO_STOP: u32 = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Miss {
    /// The hub answered about this message, which says little about the next.
    OfMessage,
    OfHub,
}

#[derive(Default)]
pub(super) struct Agenda {
    fresh: VecDeque<FetchEntry>,
    repeats: VecDeque<FetchEntry>,
    /// Bad entries come in runs. So once there are any, the new ones are taken from both ends in turn.
    pub is_troubled: bool,
    is_turn_of_back: bool,
    /// By namespace, and by whether they are repeats.
    failures_in_a_row: BTreeMap<(NamespaceId, bool), u32>,
}

impl Agenda {
    /// In list order.
    pub fn set(&mut self, entries: impl IntoIterator<Item = FetchEntry>) {
        let (fresh, mut repeats): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| entry.misses == 0);
        // The one that holds the others goes first, and then those that have failed least.
        let head = repeats.iter().find(|entry| entry.is_ordered).map(|entry| entry.message_id);
        repeats.sort_by_key(|entry| (Some(entry.message_id) != head, entry.misses));
        self.fresh = fresh.into();
        self.repeats = repeats.into();
    }

    pub fn next(&mut self, prefers_repeats: bool) -> Option<FetchEntry> {
        loop {
            self.is_turn_of_back = self.is_troubled && !self.is_turn_of_back;
            let entry = match (prefers_repeats || self.fresh.is_empty()).then(|| self.repeats.pop_front()).flatten() {
                Some(repeat) => repeat,
                None if self.is_turn_of_back => self.fresh.pop_back()?,
                None => self.fresh.pop_front()?,
            };
            if self.failures_in_a_row.get(&streak_of(&entry)).is_none_or(|count| *count < FAILURES_TO_STOP) {
                return Some(entry);
            }
        }
    }

    pub fn note(&mut self, entry: &FetchEntry, miss: Option<Miss>) {
        self.is_troubled |= miss.is_some();
        match miss {
            None => {
                self.failures_in_a_row.remove(&streak_of(entry));
            }
            Some(Miss::OfMessage) if entry.misses == 0 => {}
            Some(_) => *self.failures_in_a_row.entry(streak_of(entry)).or_default() += 1,
        }
    }
}

fn streak_of(entry: &FetchEntry) -> (NamespaceId, bool) {
    (entry.namespace.clone(), entry.misses > 0)
}
