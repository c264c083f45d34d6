//! A message is entered in the index by point.

use crate::item::Entity;
use crate::message::Message;
use crate::point_entry::{PointEntry, Routed, Whereabouts};
use crate::transaction::{Applied, Need, Transaction};

/// It can be repeated. What `reassign` has noted in the entry stays.
pub fn enter_point(transaction: &mut Transaction, new: &PointEntry) -> Applied<()> {
    let mut entry = PointEntry { keep_until: transaction.end_of_payload_retention(), ..new.clone() };
    let stored = transaction.get_as::<PointEntry>(Need::ItemToCreate, new.key())?.and_then(|stored| stored.routed);
    match (&mut entry.routed, stored) {
        (None, Some(_)) => return Ok(()),
        (Some(routed), Some(Routed { lost, untold, cut_from, .. })) => {
            let cut_from = cut_from.or(routed.cut_from);
            *routed = Routed { lost, untold, cut_from, ..routed.clone() }
        }
        (_, None) => {}
    }
    transaction.put(&entry);
    Ok(())
}

/// For one whose points are not entered, which a search or an erasure by datasource must still find.
pub(super) fn enter_unread(transaction: &mut Transaction, message: &Message) -> Applied<()> {
    enter_point(transaction, &unread_entry(message))
}

/// Once it is entered under each of its points.
pub fn remove_unread(transaction: &mut Transaction, message: &Message) -> Applied<()> {
    transaction.delete(unread_entry(message).key());
    Ok(())
}

fn unread_entry(message: &Message) -> PointEntry {
    PointEntry::unaccepted(PointEntry::any_point(), (message.id, message.received_at()), Whereabouts::of(message), None)
}

/// For `reindex`, which knows less of a message than `process` did, and so replaces nothing.
pub fn enter_earlier_point(transaction: &mut Transaction, new: &PointEntry) -> Applied<()> {
    match transaction.get::<PointEntry>(new.key())? {
        Some(stored) if stored.routed.is_some() => Ok(()),
        _ => enter_point(transaction, new),
    }
}
