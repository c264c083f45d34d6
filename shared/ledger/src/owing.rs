//! The changes that commands make to an acknowledgement. The command saves the message.

use gridpost_domain::{ElementName, LedgerConfig};

use crate::ack_job::{AckJob, AckPhase};
use crate::acknowledgement::{Acknowledgement, InlineAck, Receipt};
use crate::event::{Happened, Step};
use crate::message::Message;
use crate::transaction::{Applied, Transaction};
use crate::work::{Status, Tally, Work};

/// The polled namespace acknowledges, even for a message that moved to its fallback.
pub fn acknowledgement_settings<'c, C: LedgerConfig>(
    config: &'c C,
    message: &Message,
    root: Option<&ElementName>,
) -> Option<&'c C::AckSettings> {
    config.acknowledgement(&message.polled().0, message.message_type(), root)
}

/// Whether it comes from a hub that takes acknowledgements, and its type has one.
pub fn can_tell_sender(config: &impl LedgerConfig, message: &Message, root: Option<&ElementName>) -> bool {
    let Some(hub) = message.hub() else { return false };
    config.takes_acknowledgements(&hub.connection) && acknowledgement_settings(config, message, root).is_some()
}

/// Whether the sender of a hub's message would never hear that it is rejected.
pub(crate) fn would_be_unheard(config: &impl LedgerConfig, message: &Message, root: Option<&ElementName>) -> bool {
    message.hub().is_some() && !can_tell_sender(config, message, root)
}

/// Whether its sender is still to be told something.
pub(crate) fn is_to_be_acknowledged(config: &impl LedgerConfig, message: &Message, root: Option<&ElementName>) -> bool {
    let is_original = message.replay().is_none() && message.part_of().is_none();
    is_original && message.acknowledgement == Acknowledgement::NotOwed && can_tell_sender(config, message, root)
}

/// Creates the message's one acknowledgement, if its type asks for one.
pub(crate) fn owe(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    message: &mut Message,
    root: Option<&ElementName>,
    receipt: Receipt,
) {
    if !is_to_be_acknowledged(config, message, root) {
        return;
    }
    let work = Work::due(Tally::default(), transaction.now);
    let inline = InlineAck { created_at: transaction.now, root: root.cloned(), receipt, work };
    message.acknowledgement = Acknowledgement::Inline(Box::new(inline));
    transaction.ring(AckJob::inline_in(message).map(|job| job.ringing()));
}

/// The acknowledgement that a message owes, wherever that is stored.
pub(crate) fn owed_by(transaction: &Transaction, message: &Message) -> Applied<Option<AckJob>> {
    if message.acknowledgement.has_own_item() {
        return transaction.get(AckJob::key_of(message.id));
    }
    Ok(AckJob::inline_in(message))
}

/// Writes the job where it belongs in its present phase, and tells its message if it has failed.
pub(crate) fn store(transaction: &mut Transaction, message: &mut Message, job: &AckJob) {
    match (&mut message.acknowledgement, &job.phase) {
        (Acknowledgement::Inline(inline), AckPhase::Active(work)) if !work.has_had_trouble() => {
            inline.work = work.clone();
        }
        (_, AckPhase::Active(Work { status: Status::Failed(problem), .. })) => {
            message.note(transaction.now, Happened::failed(Step::Acknowledge, problem));
            message.acknowledgement = Acknowledgement::Failed;
            transaction.put(job);
        }
        _ => {
            message.acknowledgement = Acknowledgement::Apart;
            transaction.put(job);
        }
    }
}

pub(crate) fn mark_sent(transaction: &mut Transaction, message: &mut Message) {
    stop_owing(transaction, message);
    message.acknowledgement = Acknowledgement::Sent;
}

pub(crate) fn give_up(transaction: &mut Transaction, message: &mut Message) {
    stop_owing(transaction, message);
    message.acknowledgement = Acknowledgement::GivenUp;
}

fn stop_owing(transaction: &mut Transaction, message: &mut Message) {
    message.keep_until = Some(transaction.end_of_retention());
    if message.acknowledgement.has_own_item() {
        transaction.delete(AckJob::key_of(message.id));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FailureKind;
    use crate::testing::*;

    #[test]
    fn it_gets_an_item_only_when_it_or_its_message_has_trouble() {
        let mut ledger = TestLedger::default();
        let [well, refused, failed] = ["w", "r", "f"].map(|hub_id| ledger.routed(hub_id, EO));
        ledger.deliver(well, None);
        ledger.acknowledge(refused, Some(FailureKind::Temporary));
        ledger.deliver(failed, Some(FailureKind::Refusal));
        let has_item = [well, refused, failed].map(|id| ledger.items.contains_key(&AckJob::key_of(id)));
        assert_eq!(has_item, [false, true, true]);
        ledger.now += LEASE;
        for id in [well, refused, failed] {
            ledger.acknowledge(id, None);
            assert_eq!((ledger.message(id).acknowledgement, ledger.ack(id)), (Acknowledgement::Sent, None));
        }
    }
}
