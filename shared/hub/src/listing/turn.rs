//! Lets an ordered message wait a moment for those listed before it. Then one write says that it is fetched and admitted.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use gridpost_domain::MessageId;
use gridpost_ledger::FetchEntry;
use tokio::sync::watch;

const LONGEST_WAIT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Turn {
    /// Of the ordered entries, among themselves.
    positions: BTreeMap<MessageId, usize>,
    /// The first of them that has not moved on.
    head: watch::Sender<usize>,
    /// One head that was waited for in vain, and is not worth another wait.
    stalled: Cell<Option<usize>>,
}

impl Turn {
    pub fn among(entries: &[FetchEntry]) -> Self {
        let ordered = entries.iter().filter(|entry| entry.is_ordered).map(|entry| entry.message_id);
        Self { positions: ordered.zip(0..).collect(), ..Self::default() }
    }

    pub fn pass_to(&self, entry: &FetchEntry) {
        if let Some(position) = self.positions.get(&entry.message_id) {
            self.head.send_replace(*position);
        }
    }

    /// Waits only behind as many as can be under way at once.
    pub async fn comes_for(&self, entry: &FetchEntry, under_way: usize) -> bool {
        let (Some(&own), head) = (self.positions.get(&entry.message_id), *self.head.borrow()) else { return false };
        if head < own && (own > head + under_way || self.stalled.get() == Some(head)) {
            return false;
        }
        let mut moves = self.head.subscribe();
        let has_come = tokio::time::timeout(LONGEST_WAIT, moves.wait_for(|head| *head >= own)).await.is_ok();
        if !has_come {
            self.stalled.set(Some(*self.head.borrow()));
        }
        has_come
    }
}
