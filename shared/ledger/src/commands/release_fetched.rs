//! The ordered messages that were listed before a fetched one have all moved on, and it is its turn.

use gridpost_domain::{LedgerConfig, MessageId};

use crate::event::Step;
use crate::inbound::line_up;
use crate::message::Message;
use crate::transaction::{Applied, Transaction};

pub fn release_fetched(transaction: &mut Transaction, config: &impl LedgerConfig, id: MessageId) -> Applied<()> {
    // It may have failed since it was fetched, while its connection was away.
    if let Some(mut message) = transaction.get_to_change::<Message>(Message::key_of(id))?
        && message.step() == Step::Fetch
    {
        line_up(transaction, config, &mut message)?;
        transaction.save(&message);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Queue;
    use crate::testing::*;

    #[test]
    fn a_message_is_released_once() {
        let mut ledger = TestLedger::default();
        let id = ledger.listed("m", EO);
        ledger.apply(|transaction, config| release_fetched(transaction, config, id));
        assert_eq!((ledger.message(id).step(), ledger.rung()), (Step::Process, vec![Queue::Inbound]));
        ledger.apply(|transaction, config| release_fetched(transaction, config, id));
        assert!(ledger.effects.writes.is_empty());
    }
}
