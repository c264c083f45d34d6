//! The record is stored. This makes the next branches and, with the last of them, owes the acknowledgement.

use gridpost_domain::{InboundToOutbound, PlannedDelivery, Qos, Rules};

use super::claim::Claimed;
use crate::acknowledgement::owe;
use crate::draft::{Applied, Draft};
use crate::event::Happened;
use crate::message::{Message, Via};
use crate::moves::{finish, send_out};
use crate::phase::{Ending, Phase, Route, Task};

/// A branch is up to three writes (itself, its lane and an entry), and a transaction holds a hundred.
const BRANCHES_PER_TRANSACTION: usize = 30;

/// Returns whether there is more to do.
pub fn advance(draft: &mut Draft, rules: &impl Rules, claimed: &Claimed) -> Applied<bool> {
    let Some((mut message, Task::CarryOut(place, mut decision), work)) = claimed.held(draft)? else { return Ok(false) };
    let deliveries = message.plan(&decision);
    if deliveries.len() > 1 {
        for (index, delivery) in
            deliveries.iter().enumerate().skip(decision.branches_made).take(BRANCHES_PER_TRANSACTION)
        {
            make_branch(draft, rules, &message, delivery, index)?;
            decision.branches_made = index + 1;
        }
        if decision.branches_made < deliveries.len() {
            message.enter(Phase::Active(Task::CarryOut(place, decision), work));
            draft.save(&message);
            return Ok(true);
        }
    }

    if let Some(record_key) = message.record_key() {
        message.note(draft.now, Happened::Persisted { record_key });
    }
    message.note(draft.now, Happened::Routed { deliveries: deliveries.clone() });
    owe(draft, rules, &mut message, Some(&decision.root), None);
    match deliveries.as_slice() {
        [] => finish(draft, &mut message, Ending::Stored)?,
        [only] => {
            let via = match (message.qos, rules.tuning().inbound_to_outbound) {
                (Qos::BestEffort, _) | (Qos::ExactlyOnce, InboundToOutbound::Never) => Via::Process,
                (Qos::ExactlyOnce, InboundToOutbound::AfterFailure) => Via::ProcessThenReceiverQueue,
                _ => Via::ReceiverQueue,
            };
            send_out(draft, &mut message, place, Route::to(rules, &only.target.pair, via))?;
        }
        _ => finish(draft, &mut message, Ending::Branched)?,
    }
    draft.save(&message);
    Ok(false)
}

fn make_branch(
    draft: &mut Draft,
    rules: &impl Rules,
    parent: &Message,
    delivery: &PlannedDelivery,
    index: usize,
) -> Applied<()> {
    let mut branch = Message {
        parent: Some(parent.id),
        replay: parent.replay.clone(),
        ordinal: parent.ordinal + 1 + index as u64,
        resolved: parent.resolved.clone(),
        settled: parent.settled.clone().filter(|_| parent.is_forced),
        is_forced: parent.is_forced,
        first_received_at: parent.first_received_at,
        checked: parent.checked,
        lacks_record: parent.lacks_record,
        qos: delivery.qos,
        queue_name: delivery.queue_name.clone(),
        ..parent.offspring(delivery.message_id, parent.received_at)
    };
    branch.release_audit();
    branch.note(draft.now, Happened::Routed { deliveries: vec![delivery.clone()] });
    send_out(draft, &mut branch, None, Route::to(rules, &delivery.target.pair, Via::ReceiverQueue))?;
    draft.save(&branch);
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
        let (mut table, names) = (Table::default(), Vec::from_iter((0..31).map(|number| format!("r{number}"))));
        let claimed = table.accepted("m", EOIO, &Vec::from_iter(names.iter().map(String::as_str)));
        let mut step = || {
            let is_more = table.apply(|draft, book| advance(draft, book, &claimed));
            (is_more, table.rung().len(), table.ack(claimed.message.id).is_some())
        };
        assert_eq!([step(), step(), step()], [(true, 30, false), (false, 2, true), (false, 0, true)]);
        assert_eq!(table.standing(claimed.message.id).0, State::Branched);
    }

    #[test]
    fn one_pair_keeps_the_message_and_the_tuning_says_who_sends_it() {
        let billing = Queue::Receiver("billing".parse().unwrap());
        for (mode, queue) in [(InboundToOutbound::Always, billing), (InboundToOutbound::Never, Queue::Inbound)] {
            let mut table = Table::default();
            table.book.tuning.inbound_to_outbound = mode;
            let id = table.routed("m", EO);
            assert_eq!(table.message(id).place.is_some(), queue == Queue::Inbound);
            assert_eq!(table.rung(), [Queue::Acknowledgements, queue]);
        }
    }
}
