//! A worker leaves a message, at no cost to it, for an attempt that is better equipped.

use super::claim::Claimed;
use crate::draft::{Applied, Draft};
use crate::phase::Phase;

#[derive(Clone, Copy)]
pub enum Want {
    Memory { record_size: usize },
    Configuration { version: u64 },
    Time,
}

pub fn give_back(draft: &mut Draft, claimed: &Claimed, want: Want) -> Applied<()> {
    let Some((mut message, task, mut work)) = claimed.held(draft)? else { return Ok(()) };
    match want {
        Want::Memory { record_size } => message.record_size = record_size,
        Want::Configuration { version } => message.config_version = version,
        Want::Time => {}
    }
    work.tally.refund(false);
    work.release(draft.now);
    message.enter(Phase::Active(task, work));
    draft.save(&message);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn it_costs_no_attempt_and_keeps_older_workers_away() {
        let mut table = Table::default();
        let id = table.admitted("m", EO);
        let claimed = table.claim(id).unwrap();
        table.apply(|draft, _| give_back(draft, &claimed, Want::Memory { record_size: 9 }));
        let claimed = table.claim(id).unwrap();
        assert_eq!((claimed.message.job.attempts, claimed.message.record_size), (1, 9));
        table.apply(|draft, _| give_back(draft, &claimed, Want::Configuration { version: 2 }));
        assert!(table.claim(id).is_none());
    }
}
