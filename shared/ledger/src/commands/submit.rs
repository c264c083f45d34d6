//! A message has come with its payload, which is stored.

use gridpost_domain::Rules;

use crate::draft::{Applied, Draft};
use crate::inbound::admit;
use crate::item::Entity;
use crate::message::Message;

/// Returns the message as the ledger has it, and whether it was there before.
pub fn submit(draft: &mut Draft, rules: &impl Rules, new: &Message) -> Applied<(Message, bool)> {
    if let Some(known) = draft.get(new.key())? {
        return Ok((known, true));
    }
    let mut message = new.clone();
    admit(draft, rules, &mut message)?;
    draft.save(&message);
    Ok((message, false))
}

#[cfg(test)]
mod tests {
    use gridpost_domain::State;

    use super::*;
    use crate::testing::*;

    #[test]
    fn a_repeat_changes_nothing_and_a_successor_waits_unrung() {
        let mut table = Table::default();
        table.admitted("first", EOIO);
        assert!(table.apply(|draft, book| submit(draft, book, &new_message("first", EOIO))).1);
        assert!(table.effects.writes.is_empty());
        let second = table.admitted("second", EOIO);
        assert_eq!((table.standing(second), table.rung()), ((State::Holding, None), vec![]));
    }
}
