//! A worker leaves a message, at no cost to it, for an attempt that is better equipped.

use super::claim::{Claimed, Held};
use crate::phase::{Phase, Task};
use crate::transaction::{Applied, Transaction};

#[derive(Clone, Copy)]
pub enum Want {
    Memory {
        record_size: usize,
    },
    Configuration {
        version: u64,
    },
    Time,
    /// And this many of its points are in the index.
    TimeForPoints {
        entered: usize,
    },
}

pub fn give_back(transaction: &mut Transaction, claimed: &Claimed, want: Want) -> Applied<()> {
    let Some(Held { mut message, mut task, mut work }) = claimed.held(transaction)? else { return Ok(()) };
    match want {
        Want::Memory { record_size } => message.document.record_size = record_size,
        Want::Configuration { version } => message.config_version = version,
        Want::Time => {}
        Want::TimeForPoints { entered } => {
            if let Task::CarryOut(_, routing) = &mut task {
                routing.points_entered = entered;
            }
        }
    }
    work.tally.refund(claimed.allowance);
    work.release(transaction.now);
    message.phase = Phase::Active(task, work);
    transaction.save(&message);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn it_costs_no_attempt_and_keeps_older_workers_away() {
        let mut ledger = TestLedger::default();
        let id = ledger.admitted("m", EO);
        let claimed = ledger.claim(id).unwrap();
        ledger.apply(|transaction, _| give_back(transaction, &claimed, Want::Memory { record_size: 9 }));
        let claimed = ledger.claim(id).unwrap();
        assert_eq!((claimed.message.phase.tally().attempts, claimed.message.record_size()), (1, 9));
        ledger.apply(|transaction, _| give_back(transaction, &claimed, Want::Configuration { version: 2 }));
        assert!(ledger.claim(id).is_none());
    }
}
