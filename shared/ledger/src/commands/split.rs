//! The parts' payloads are stored. These make the parts and, after the last of them, owe the acknowledgement.

use gridpost_domain::LedgerConfig;

use super::claim::{Claimed, Held};
use crate::acknowledgement::Receipt;

use crate::inbound::{line_up_part, prefetch};
use crate::message::Message;
use crate::moves::finish;
use crate::new_message::NewPart;
use crate::owing::{owe, would_be_unheard};
use crate::phase::{Ending, Phase, Task};
use crate::transaction::{Applied, Transaction};

/// A part is up to three writes (itself, its lane and an entry), and a transaction holds a hundred.
pub const PARTS_PER_TRANSACTION: usize = 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PartsAdded {
    /// Now or before.
    Added,
    ClaimLost,
}

pub fn add_parts(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    claimed: &Claimed,
    new_parts: &[NewPart],
) -> Applied<PartsAdded> {
    let Some(Held { message: mut original, task: Task::Split(place, mut splitting), work }) =
        claimed.held(transaction)?
    else {
        return Ok(PartsAdded::ClaimLost);
    };
    if new_parts.first().is_none_or(|first| first.index != splitting.parts_made) {
        return Ok(PartsAdded::Added);
    }
    let parts: Vec<Message> = new_parts.iter().map(|new| original.part_received(new, transaction.now)).collect();
    prefetch(transaction, config, &parts)?;
    for (new, mut part) in new_parts.iter().zip(parts) {
        match &new.rejection {
            None => line_up_part(transaction, config, &original, new.index, &mut part)?,
            // The acknowledgement says so, and no later look-up may say otherwise.
            Some(problem) => {
                let is_unheard = would_be_unheard(config, &original, Some(&splitting.root));
                finish(transaction, &mut part, Ending::Rejected { problem: problem.clone(), is_unheard })?;
            }
        }
        transaction.save(&part);
    }
    splitting.parts_made += new_parts.len();
    original.phase = Phase::Active(Task::Split(place, splitting), work);
    transaction.save(&original);
    Ok(PartsAdded::Added)
}

pub fn finish_split(transaction: &mut Transaction, config: &impl LedgerConfig, claimed: &Claimed) -> Applied<()> {
    let Some(Held { message: mut original, task: Task::Split(_, splitting), .. }) = claimed.held(transaction)? else {
        return Ok(());
    };
    if splitting.parts_made == splitting.parts {
        original.note(transaction.now, splitting.event(original.id));
        let receipt = Receipt::for_parts(splitting.rejection.as_ref(), &splitting.plan_key);
        owe(transaction, config, &mut original, Some(&splitting.root), receipt);
        finish(transaction, &mut original, Ending::Split)?;
        transaction.save(&original);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use gridpost_domain::{Code, State};

    use super::*;
    use crate::commands::{Decided, Decision, SplitOrder};
    use crate::new_message::NewPart;
    use crate::testing::*;

    fn new_part(index: usize) -> NewPart {
        let queue_name = Some("meter".parse().unwrap());
        let rejection = (index == 2).then(|| problem(Code::UnknownDatasource));
        let (datasources, keys) = Default::default();
        NewPart { index, sha256: String::new(), size: 1, queue_name, owner: None, datasources, rejection, keys }
    }

    #[test]
    fn parts_are_made_once_stay_before_later_messages_and_come_before_the_acknowledgement() {
        for has_gate in [false, true] {
            let mut ledger = TestLedger::default();
            ledger.config.splits = has_gate;
            let id = ledger.admitted("m", EOIO);
            let later = ledger.admitted("later", EOIO);
            let claimed = ledger.claim(id).unwrap();
            ledger.decide(
                &claimed,
                Decision::Split(SplitOrder {
                    root: root(),
                    plan_key: "plan".into(),
                    parts: 3,
                    rejection: None,
                    business_keys: Vec::new(),
                }),
            );
            for batch in [0..2, 0..2, 2..3] {
                ledger.apply(|transaction, config| finish_split(transaction, config, &claimed));
                assert!(ledger.ack(id).is_none());
                let parts = Vec::from_iter(batch.map(new_part));
                ledger.apply(|transaction, config| add_parts(transaction, config, &claimed, &parts));
            }
            ledger.apply(|transaction, config| finish_split(transaction, config, &claimed));
            if let Some(claimed) = ledger.claim(later) {
                assert!(matches!(ledger.decide(&claimed, accept(&[])), Decided::Deferred));
            }
            let states = [id, id.part(0), id.part(1), id.part(2), later].map(|id| ledger.standing(id).0);
            assert_eq!(states, [State::Split, State::Queued, State::Holding, State::Rejected, State::Holding]);
            assert!(ledger.ack(id).is_some() && ledger.ack(id.part(2)).is_none());
        }
    }
}
