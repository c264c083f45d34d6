//! A poll can list messages while `apply` removes their connection. No later poll would come for them.

use std::collections::BTreeMap;

use gridpost_domain::{Code, ConnectionId, MessageId, Problem, State};

use crate::event::Step;
use crate::fetch_list::{FetchPage, FetchProgress};
use crate::message::Message;
use crate::moves::carry_on;
use crate::phase::Task;
use crate::transaction::{Applied, Transaction};
use crate::work::Work;

/// A transaction holds a hundred writes, and a message may page its history out.
const FAILURES_PER_TRANSACTION: usize = 50;

pub fn removed_connection(id: &ConnectionId) -> Problem {
    Problem::new(Code::UnknownConnection, format!("connection {id} has been removed; put it back and retry, or cancel"))
}

#[derive(Debug, PartialEq, Eq)]
pub enum Orphaned {
    /// With those that have left the list.
    All(BTreeMap<MessageId, FetchProgress>),
    /// There may be more to fail, by applying it again.
    Some,
}

/// Fails a page's messages, but for those that a poll holds or that arrived under a newer configuration.
pub fn orphan(transaction: &mut Transaction, config_version: u64, page: &FetchPage) -> Applied<Orphaned> {
    transaction.prefetch(page.entries.iter().map(|entry| Message::key_of(entry.message_id)))?;
    let mut learned = BTreeMap::new();
    let mut failed = 0;
    for entry in &page.entries {
        let message: Option<Message> = transaction.get(Message::key_of(entry.message_id))?;
        let Some(mut message) = message.filter(|message| message.step() == Step::Fetch) else {
            learned.insert(entry.message_id, FetchProgress::Left);
            continue;
        };
        let is_left_alone = message.state() == State::Failed
            || message.phase.is_running(transaction.now)
            || message.config_version > config_version;
        if is_left_alone {
            continue;
        }
        let work = Work::failed(message.phase.tally(), removed_connection(&page.connection));
        carry_on(transaction, &mut message, Task::Fetch, work)?;
        transaction.save(&message);
        failed += 1;
        if failed == FAILURES_PER_TRANSACTION {
            return Ok(Orphaned::Some);
        }
    }
    Ok(Orphaned::All(learned))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn a_message_fails_once_no_poll_holds_it() {
        let mut ledger = TestLedger::default();
        let id = ledger.listed("m", EO);
        let page = ledger.claim(id).and(ledger.page()).unwrap();
        for standing in [(State::Queued, None), (State::Failed, Some(Code::UnknownConnection))] {
            assert_eq!(ledger.apply(|transaction, _| orphan(transaction, 1, &page)), Orphaned::All(BTreeMap::new()));
            assert_eq!(ledger.standing(id), standing);
            ledger.now += LEASE;
        }
    }
}
