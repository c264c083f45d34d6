//! A poll can list messages while `apply` removes their connection. No later poll would come for them.

use std::collections::BTreeMap;

use gridpost_domain::{Code, ConnectionId, MessageId, Problem, State};

use crate::draft::{Applied, Draft};
use crate::fetch_list::{FetchPage, Progress};
use crate::message::{Message, Stage};
use crate::moves::carry_on;
use crate::phase::Task;
use crate::work::{Status, Work};

/// A transaction holds a hundred writes, and a message may page its history out.
const FAILURES_PER_TRANSACTION: usize = 50;

pub fn removed_connection(id: &ConnectionId) -> Problem {
    Problem::new(Code::UnknownConnection, format!("connection {id} has been removed; put it back and retry, or cancel"))
}

/// Fails a page's messages. Returns those that have left the list, or `None` if there may be more to fail.
pub fn orphan(
    draft: &mut Draft,
    config_version: u64,
    page: &FetchPage,
) -> Applied<Option<BTreeMap<MessageId, Progress>>> {
    draft.prefetch(page.entries.iter().map(|entry| Message::key_of(entry.message_id)))?;
    let (mut learned, mut room) = (BTreeMap::new(), FAILURES_PER_TRANSACTION);
    for entry in &page.entries {
        match draft.get::<Message>(Message::key_of(entry.message_id))?.filter(|it| it.stage == Stage::Fetch) {
            None => drop(learned.insert(entry.message_id, Progress::Left)),
            Some(it) if it.state == State::Failed || it.job.is_running(draft.now) => {}
            Some(it) if room == 0 || it.config_version > config_version => {}
            Some(mut message) => {
                room -= 1;
                let status = Status::Failed(removed_connection(&page.connection));
                let failed = Work { tally: message.job.tally(), status };
                carry_on(draft, &mut message, Task::Fetch, failed)?;
                draft.save(&message);
            }
        }
    }
    Ok((room > 0).then_some(learned))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn a_message_fails_once_no_poll_holds_it() {
        let mut table = Table::default();
        let id = table.listed("m", EO);
        let page = table.claim(id).and(table.page()).unwrap();
        for standing in [(State::Queued, None), (State::Failed, Some(Code::UnknownConnection))] {
            assert_eq!(table.apply(|draft, _| orphan(draft, 1, &page)), Some(BTreeMap::new()));
            assert_eq!(table.standing(id), standing);
            table.now += LEASE;
        }
    }
}
