//! The index says that some work may be overdue.

use gridpost_domain::{LedgerConfig, MessageId, ReceiverAccess};

use crate::ack_job::{AckJob, AckPhase};
use crate::item::IndexEntry;
use crate::message::Message;
use crate::owing;
use crate::phase::{Phase, Task, Via};
use crate::shelf::Summary;
use crate::transaction::{Applied, Transaction};
use crate::work::Status;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Swept {
    Rung,
    NotOverdue,
}

/// Either way its entry moves on to the time at which it next will be overdue.
pub fn ring_again(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    config_version: u64,
    summary: &Summary,
) -> Applied<Swept> {
    if summary.is_acknowledgement() {
        return ring_for_acknowledgement(transaction, summary.id);
    }
    let Some(mut message) = transaction.get::<Message>(Message::key_of(summary.id))? else {
        return Ok(Swept::NotOverdue);
    };
    let is_receiver_removed = message.config_version <= config_version
        && message
            .pair()
            .is_some_and(|pair| config.access(&pair.receiver, message.namespace()) == ReceiverAccess::NoSuchReceiver);
    let Phase::Active(task, work) = &mut message.phase else { return Ok(Swept::NotOverdue) };
    if let Status::Failed(_) = work.status {
        return Ok(Swept::NotOverdue);
    }
    if !work.take_sweep(transaction.now) {
        transaction.save(&message);
        return Ok(Swept::NotOverdue);
    }
    // A removed receiver has no queue to ring. `process` takes the message, and fails it if that is still so.
    if let Task::Send(_, outbound) = task
        && outbound.via == Via::ReceiverQueue
        && is_receiver_removed
    {
        outbound.via = Via::Process;
    }
    transaction.ring(message.ringing());
    transaction.save(&message);
    Ok(Swept::Rung)
}

/// Gives a message its own entry in place of a fresh one that is overdue, and rings nobody.
pub fn reshelve(transaction: &mut Transaction, id: MessageId) -> Applied<()> {
    let key = Message::key_of(id);
    let message: Option<Message> = transaction.get(key.clone())?;
    if let Some(message) = message
        && transaction.old_entry(&key).is_some_and(IndexEntry::is_fresh)
    {
        transaction.save(&message);
    }
    Ok(())
}

fn ring_for_acknowledgement(transaction: &mut Transaction, id: MessageId) -> Applied<Swept> {
    transaction.prefetch([Message::key_of(id), AckJob::key_of(id)])?;
    if let Some(mut message) = transaction.get::<Message>(Message::key_of(id))?
        && let Some(mut job) = AckJob::inline_in(&message)
    {
        let swept = sweep(transaction, &mut job);
        owing::store(transaction, &mut message, &job);
        transaction.save(&message);
        return Ok(swept);
    }
    let Some(mut job) = transaction.get::<AckJob>(AckJob::key_of(id))? else { return Ok(Swept::NotOverdue) };
    let swept = sweep(transaction, &mut job);
    transaction.put(&job);
    Ok(swept)
}

fn sweep(transaction: &mut Transaction, job: &mut AckJob) -> Swept {
    if let AckPhase::Active(work) = &mut job.phase
        && work.take_sweep(transaction.now)
    {
        transaction.ring(job.ringing());
        return Swept::Rung;
    }
    Swept::NotOverdue
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::Queue;
    use crate::testing::*;

    #[test]
    fn it_rings_ever_less_often() {
        let mut ledger = TestLedger::default();
        let id = ledger.admitted("m", EO);
        let summary = Summary::of(&ledger.message(id));
        let is_rung_at = |seconds: &u64| {
            ledger.now = jiff::Timestamp::UNIX_EPOCH + Duration::from_secs(*seconds);
            ledger.apply(|transaction, config| ring_again(transaction, config, 1, &summary)) == Swept::Rung
        };
        assert_eq!(Vec::from_iter((0..500).step_by(10).filter(is_rung_at)), [30, 90, 210, 450]);
    }

    #[test]
    fn a_removed_receivers_message_goes_to_process() {
        let mut ledger = TestLedger::default();
        let id = ledger.routed("m", EO);
        let summary = Summary::of(&ledger.message(id));
        ledger.now += LEASE;
        ledger.config.is_removed = true;
        ledger.apply(|transaction, config| ring_again(transaction, config, 1, &summary));
        assert_eq!(ledger.rung(), [Queue::Inbound]);
    }
}
