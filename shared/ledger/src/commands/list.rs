//! A hub has listed these messages. They are recorded before any get, so that a crash cannot lose one.

use gridpost_domain::limits::MAX_PAIRS;
use gridpost_domain::{ConnectionId, MessageId};

use crate::draft::{Applied, Draft};
use crate::fetch_list::{Counter, FetchEntry, FetchPage};
use crate::item::Entity;
use crate::message::Message;

/// With the longest ids they fit in one item, and `tidy` gives them all their items in one transaction.
pub const IDS_PER_PAGE: usize = 50;

/// For messages that are on no page. Returns those that have an item already.
pub fn list(draft: &mut Draft, connection: &ConnectionId, listed: &[Message]) -> Applied<Vec<MessageId>> {
    draft.prefetch(listed.iter().map(Entity::key))?;
    let (mut known, mut unknown) = (Vec::new(), Vec::new());
    for message in listed {
        match draft.get(message.key())? {
            Some(stored) => {
                known.push(message.id);
                keep_while_listed(draft, stored);
            }
            None => unknown.push(message),
        }
    }
    if unknown.is_empty() {
        return Ok(known);
    }
    let first = Counter { connection: connection.clone(), last_position: 0 };
    let mut counter: Counter = draft.get(first.key())?.unwrap_or(first);
    let mut page =
        FetchPage { connection: connection.clone(), first_position: counter.last_position + 1, entries: Vec::new() };
    for message in unknown {
        counter.last_position += 1;
        // Leaves room for its branches to be listed right after it.
        page.entries.push(FetchEntry::of(message, counter.last_position * (MAX_PAIRS as u64 + 1)));
    }
    draft.put(&counter);
    draft.put(&page);
    Ok(known)
}

fn keep_while_listed(draft: &mut Draft, mut message: Message) {
    if message.keep_until.is_some_and(|keep_until| keep_until < draft.now + draft.retention / 2) {
        message.keep_until = Some(draft.now + draft.retention);
        draft.save(&message);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;
    use crate::{Phase, Task};

    #[test]
    fn only_what_is_new_joins_the_list_in_the_order_listed() {
        let (mut table, listed) =
            (Table::default(), [("b", EOIO), ("known", EO), ("a", EO)].map(|(id, qos)| new_message(id, qos)));
        let known = table.admitted("known", EO);
        assert_eq!(table.apply(|draft, _| list(draft, &connection(), &listed)), [known]);
        let entries = Vec::from_iter(table.page().unwrap().entries.iter().map(|it| (it.message_id, it.is_ordered)));
        assert_eq!(entries, [(listed[0].id, true), (listed[2].id, false)]);
        assert!(matches!(table.message(known).phase().unwrap(), Phase::Active(Task::Decide(_), _)));
    }

    #[test]
    fn a_finished_message_stays_for_as_long_as_it_is_listed() {
        let mut table = Table::default();
        let id = table.routed("m", EO);
        table.deliver(id, None);
        table.listed("m", EO);
        assert!(table.effects.writes.is_empty());
        table.now += RETENTION * 3 / 4;
        table.listed("m", EO);
        assert_eq!(table.message(id).keep_until, Some(table.now + RETENTION));
    }
}
