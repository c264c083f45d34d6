//! The steps by which readings go from one namespace to another. Each leaves the index true, so any can be the last.

use gridpost_domain::{Interval, LedgerConfig, MessageId, Tenure};
use jiff::Timestamp;

use super::admit::{Admitted, admit};
use crate::event::Happened;
use crate::item::{Entity, Key};
use crate::message::Message;
use crate::misplaced::Doubts;
use crate::moves::finish;
use crate::phase::{Ending, Task};
use crate::point_entry::{PointEntry, Routed};
use crate::transaction::{Applied, Transaction};

/// A transaction holds a hundred writes. The message, its lane, the doubts and the apply lock take the rest.
pub const ENTRIES_PER_TRANSACTION: usize = 90;

/// Why a delivery is stopped.
pub const REASSIGNED: &str = "some of its readings are reassigned; any others follow in a message of their own";

/// A resend is entered as it is made, so that nobody makes it twice.
pub fn admit_resend(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    new: &Message,
    entries: &[PointEntry],
) -> Applied<()> {
    if let Admitted::New(_) = admit(transaction, config, new)? {
        let keep_until = transaction.end_of_payload_retention();
        for entry in entries {
            transaction.overwrite(&PointEntry { keep_until, ..entry.clone() });
        }
        // The owners may have changed since it was planned.
        Doubts::note(transaction, entries.iter().map(|entry| (entry.point.clone(), entry.span)));
    }
    Ok(())
}

fn change_entry(transaction: &mut Transaction, key: Key, change: impl FnOnce(&mut Routed)) -> Applied<()> {
    if let Some(mut entry) = transaction.get::<PointEntry>(key)?
        && let Some(routed) = &mut entry.routed
    {
        change(routed);
        transaction.put(&entry);
    }
    Ok(())
}

/// From here on, the namespace gets those readings anew if they become its own again.
pub fn take_readings(transaction: &mut Transaction, entry: &PointEntry, time: &Tenure) -> Applied<()> {
    change_entry(transaction, entry.key(), |routed| {
        routed.untold = routed.untold.with(&time.without(&routed.lost));
        routed.lost = routed.lost.with(time);
    })
}

/// For a time in which a rough run has turned out to have no readings.
pub fn note_gap(transaction: &mut Transaction, entry: &PointEntry, gap: Interval) -> Applied<()> {
    let rest = Tenure::default().without(&gap.into());
    change_entry(transaction, entry.key(), |routed| {
        routed.runs = routed.runs.iter().flat_map(|run| run.cut_to(&rest)).collect()
    })
}

/// `withdrawal` is for all that is untold in these entries. It is `None` where their namespace has been removed.
pub fn admit_withdrawal(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    withdrawal: Option<&Message>,
    entries: &[(&PointEntry, &Tenure)],
) -> Applied<()> {
    transaction.prefetch(entries.iter().map(|(entry, _)| entry.key()))?;
    if let Some(withdrawal) = withdrawal {
        admit(transaction, config, withdrawal)?;
    }
    for (entry, told) in entries {
        change_entry(transaction, entry.key(), |routed| routed.untold = routed.untold.without(told))?;
    }
    Ok(())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stopped {
    /// It will make no further call.
    Yes,
    UnderWay,
}

/// Ends a delivery that holds readings which its namespace has lost. Unlike after `cancel`, its document still counts.
pub fn stop_delivery(transaction: &mut Transaction, id: MessageId, operator: &str) -> Applied<Stopped> {
    let message = transaction.get::<Message>(Message::key_of(id))?;
    let Some(mut message) = message.filter(|it| !it.state().is_final() && !it.has_landed()) else {
        return Ok(Stopped::Yes);
    };
    if !message.can_be_stopped(transaction.now) {
        return Ok(Stopped::UnderWay);
    }
    let reason = Some(REASSIGNED.to_owned());
    let may_have_arrived = message.pair().is_some() && message.may_have_arrived();
    let step = message.step();
    let cancelled =
        Happened::Cancelled { operator: operator.to_owned(), step, reason, reject: false, may_have_arrived };
    message.note(transaction.now, cancelled);
    let problem = message.problem().cloned();
    finish(transaction, &mut message, Ending::Cancelled(problem))?;
    transaction.save(&message);
    Ok(Stopped::Yes)
}

impl Message {
    /// Whether no call for it is under way, and none of its branches is still to be made.
    pub fn can_be_stopped(&self, now: Timestamp) -> bool {
        !self.phase.is_running(now) && !matches!(self.phase.task(), Some(Task::CarryOut(..)))
    }
}
