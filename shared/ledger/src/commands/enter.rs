//! A message is entered in the index by point.

use crate::item::Entity;
use crate::point_entry::{PointEntry, Routed};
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

/// For `reindex`, which knows less of a message than `process` did, and so replaces nothing.
pub fn enter_earlier_point(transaction: &mut Transaction, new: &PointEntry) -> Applied<()> {
    match transaction.get::<PointEntry>(new.key())? {
        Some(stored) if stored.routed.is_some() => Ok(()),
        _ => enter_point(transaction, new),
    }
}
