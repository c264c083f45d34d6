//! A document has come whole, from a hub or a submitter, and its payload is stored.

use gridpost_domain::LedgerConfig;

use crate::inbound::line_up;
use crate::item::Entity;
use crate::message::Message;
use crate::transaction::{Applied, Transaction};

/// Each has the message as the ledger has it now.
#[derive(Debug)]
pub enum Admitted {
    New(Message),
    /// The ledger had one with this id, and nothing has changed.
    Known(Message),
}

pub fn admit(transaction: &mut Transaction, config: &impl LedgerConfig, new: &Message) -> Applied<Admitted> {
    if let Some(known) = transaction.get(new.key())? {
        return Ok(Admitted::Known(known));
    }
    let mut message = new.clone();
    line_up(transaction, config, &mut message)?;
    transaction.save(&message);
    Ok(Admitted::New(message))
}

#[cfg(test)]
mod tests {
    use gridpost_domain::State;

    use super::*;
    use crate::testing::*;

    #[test]
    fn a_repeat_changes_nothing() {
        let mut ledger = TestLedger::default();
        ledger.admitted("m", EOIO);
        let repeat = ledger.apply(|transaction, config| admit(transaction, config, &new_message("m", EOIO)));
        assert!(matches!(repeat, Admitted::Known(_)) && ledger.effects.writes.is_empty());
    }

    #[test]
    fn a_successor_waits_unrung() {
        let mut ledger = TestLedger::default();
        let [_, second] = ["first", "second"].map(|hub_id| ledger.admitted(hub_id, EOIO));
        assert_eq!((ledger.standing(second), ledger.rung()), ((State::Holding, None), vec![]));
    }
}
