//! The ordered messages that were listed before a fetched one have all moved on, and it is its turn.

use gridpost_domain::{MessageId, Rules};

use crate::draft::{Applied, Draft};
use crate::inbound;
use crate::message::{Message, Stage};

pub fn admit(draft: &mut Draft, rules: &impl Rules, id: MessageId) -> Applied<()> {
    let message: Option<Message> = draft.get_to_change(Message::key_of(id))?;
    // It may have failed since it was fetched, while its connection was away.
    if let Some(mut message) = message.filter(|message| message.stage == Stage::Fetch) {
        inbound::admit(draft, rules, &mut message)?;
        draft.save(&message);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Queue;
    use crate::testing::*;

    #[test]
    fn a_message_is_admitted_once() {
        let mut table = Table::default();
        let id = table.listed("m", EO);
        table.apply(|draft, book| admit(draft, book, id));
        assert_eq!((table.message(id).stage, table.rung()), (Stage::Process, vec![Queue::Inbound]));
        table.apply(|draft, book| admit(draft, book, id));
        assert!(table.effects.writes.is_empty());
    }
}
