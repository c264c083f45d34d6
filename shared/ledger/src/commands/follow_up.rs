//! Two messages hold one reading, and the older may land last. Its delivery is marked, and is followed up once it has.

use gridpost_domain::{MessageId, Pair, PlannedDelivery};

use super::claim::{Claimed, Held};
use crate::event::Happened;
use crate::lane::LaneName;
use crate::message::Message;
use crate::moves::finish;
use crate::phase::{Ending, Task};
use crate::transaction::{Applied, Transaction};

const MAX_IDS_IN_AN_EVENT: usize = 100;

/// For a message that is being carried out, and has found a newer one in the index.
pub fn mark_late(transaction: &mut Transaction, claimed: &Claimed) -> Applied<()> {
    if let Some(Held { message, .. }) = claimed.held(transaction)? {
        mark(transaction, message);
    }
    Ok(())
}

/// The message that takes this one's document to the pair: its branch, or else itself.
pub fn delivery_of(transaction: &Transaction, id: MessageId, pair: &Pair) -> Applied<Option<Message>> {
    // One after the other, or a branch that is being made could be seen in neither.
    match transaction.get::<Message>(Message::key_of(id))? {
        Some(original) if original.pair().is_some() => Ok(Some(original)),
        original => Ok(transaction.get(Message::key_of(id.branch(pair)))?.or(original)),
    }
}

/// `newer` is about to be lined up for that delivery, and `older` has the same pair.
pub fn mark_overtaken(
    transaction: &mut Transaction,
    older: MessageId,
    newer: &Message,
    delivery: &PlannedDelivery,
) -> Applied<()> {
    let pair = &delivery.target.pair;
    let on_its_way = delivery_of(transaction, older, pair)?;
    let Some(older) = on_its_way.filter(|older| older.phase.is_routed() && !older.has_landed()) else { return Ok(()) };
    let lane =
        delivery.queue_name.as_ref().map(|queue| LaneName::ToReceiver(newer.namespace(), &pair.receiver, queue).id());
    let is_ahead_in_lane = older.place().is_some_and(|place| Some(&place.lane) == lane.as_ref());
    if !is_ahead_in_lane {
        mark(transaction, older);
    }
    Ok(())
}

fn mark(transaction: &mut Transaction, mut message: Message) {
    if !message.may_land_late {
        message.may_land_late = true;
        transaction.save(&message);
    }
}

/// `resends` are on their way, if any were needed.
pub fn finish_follow_up(transaction: &mut Transaction, claimed: &Claimed, resends: &[MessageId]) -> Applied<()> {
    let Some(Held { mut message, task: Task::FollowUp(..), .. }) = claimed.held(transaction)? else { return Ok(()) };
    if !resends.is_empty() {
        let message_ids = resends.iter().copied().take(MAX_IDS_IN_AN_EVENT).collect();
        message.note(transaction.now, Happened::FollowedUp { count: resends.len(), message_ids });
    }
    finish(transaction, &mut message, Ending::Delivered)?;
    transaction.save(&message);
    Ok(())
}
