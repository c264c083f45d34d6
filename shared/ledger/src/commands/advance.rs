//! The record is stored. This makes the next branches and, with the last of them, owes the acknowledgement.

use gridpost_domain::{InboundToOutbound, LedgerConfig, PlannedDelivery, Qos};

use super::claim::{Claimed, Held};
use crate::acknowledgement::Receipt;
use crate::event::Happened;
use crate::message::Message;
use crate::moves::{finish, finish_as_needless, send_out};
use crate::owing::owe;
use crate::phase::{Ending, Needless, Outbound, Phase, Task, Via};
use crate::transaction::{Applied, Transaction};
use crate::undelivered::Undelivered;

/// A branch is up to three writes (itself, its lane and an entry), and a transaction holds a hundred.
const BRANCHES_PER_TRANSACTION: usize = 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Advanced {
    /// More branches are to be made, by applying it again.
    Partly,
    Fully,
    ClaimLost,
}

pub fn advance(transaction: &mut Transaction, config: &impl LedgerConfig, claimed: &Claimed) -> Applied<Advanced> {
    let Some(Held { mut message, task: Task::CarryOut(place, mut routing), work }) = claimed.held(transaction)? else {
        return Ok(Advanced::ClaimLost);
    };
    let deliveries = message.deliveries(&routing);
    if deliveries.len() > 1 {
        for index in (routing.branches_made..deliveries.len()).take(BRANCHES_PER_TRANSACTION) {
            make_branch(transaction, config, &message, &deliveries, index)?;
            routing.branches_made = index + 1;
        }
        if routing.branches_made < deliveries.len() {
            message.phase = Phase::Active(Task::CarryOut(place, routing), work);
            transaction.save(&message);
            return Ok(Advanced::Partly);
        }
    }

    if let Some(record_key) = message.record_key() {
        message.note(transaction.now, Happened::Persisted { record_key });
    }
    message.note(transaction.now, Happened::Routed { deliveries: deliveries.clone() });
    owe(transaction, config, &mut message, Some(&routing.root), Receipt::default());
    match deliveries.as_slice() {
        [] => finish(transaction, &mut message, Ending::Stored)?,
        [only] => {
            let via = match (message.qos(), config.tuning().inbound_to_outbound) {
                (Qos::BestEffort, _) | (Qos::ExactlyOnce, InboundToOutbound::Never) => Via::Process,
                (Qos::ExactlyOnce, InboundToOutbound::AfterFailure) => Via::ProcessThenReceiverQueue,
                _ => Via::ReceiverQueue,
            };
            send_out(transaction, &mut message, place, Outbound::to(config, &only.target.pair, via))?;
        }
        _ => finish(transaction, &mut message, Ending::Branched)?,
    }
    transaction.save(&message);
    Ok(Advanced::Fully)
}

fn make_branch(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    parent: &Message,
    deliveries: &[PlannedDelivery],
    index: usize,
) -> Applied<()> {
    let delivery = &deliveries[index];
    let mut branch = parent.branch(deliveries, index, transaction.now);
    send_out(transaction, &mut branch, None, Outbound::to(config, &delivery.target.pair, Via::ReceiverQueue))?;
    transaction.save(&branch);
    Ok(())
}

/// In place of [`advance`], for a message that has no branches yet.
pub fn leave_out(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    claimed: &Claimed,
    needless: Needless,
) -> Applied<()> {
    let Some(Held { mut message, task: Task::CarryOut(_, routing), .. }) = claimed.held(transaction)? else {
        return Ok(());
    };

    // An earlier attempt may have entered its points.
    let pairs = routing.pairs();
    Undelivered::note(transaction, message.id, message.namespace(), &pairs, pairs.len())?;
    owe(transaction, config, &mut message, Some(&routing.root), Receipt::default());
    finish_as_needless(transaction, &mut message, needless)?;
    transaction.save(&message);
    Ok(())
}

#[cfg(test)]
mod tests {
    use gridpost_domain::State;

    use super::*;
    use crate::Queue;
    use crate::testing::*;

    #[test]
    fn the_acknowledgement_comes_with_the_last_branches() {
        let mut ledger = TestLedger::default();
        let names = Vec::from_iter((0..31).map(|number| format!("r{number}")));
        let claimed = ledger.accepted("m", EOIO, &Vec::from_iter(names.iter().map(String::as_str)));
        let mut step = || {
            let advanced = ledger.apply(|transaction, config| advance(transaction, config, &claimed));
            (advanced, ledger.rung().len(), ledger.ack(claimed.message.id).is_some())
        };
        assert_eq!(
            [step(), step(), step()],
            [(Advanced::Partly, 30, false), (Advanced::Fully, 2, true), (Advanced::ClaimLost, 0, true)]
        );
        assert_eq!(ledger.standing(claimed.message.id).0, State::Branched);
    }

    #[test]
    fn one_pair_keeps_the_message_and_the_tuning_says_who_sends_it() {
        let billing = Queue::Receiver("billing".parse().unwrap());
        for (mode, queue) in [(InboundToOutbound::Always, billing), (InboundToOutbound::Never, Queue::Inbound)] {
            let mut ledger = TestLedger::default();
            ledger.config.tuning.inbound_to_outbound = mode;
            let id = ledger.routed("m", EO);
            assert_eq!(ledger.message(id).place().is_some(), queue == Queue::Inbound);
            assert_eq!(ledger.rung(), [Queue::Acknowledgements, queue]);
        }
    }
}
