//! An operator sends a finished original again, as a new message.

use gridpost_domain::{LedgerConfig, MessageId, Pair, ReceiverAccess, State};

use crate::erasure::Erased;
use crate::event::Happened;
use crate::inbound::line_up;
use crate::message::Message;
use crate::moves::mark_heard;
use crate::transaction::{Applied, Transaction};

pub struct ReplayOrder<'a> {
    pub id: MessageId,
    pub to: Option<&'a Pair>,
    /// The same one gives the same message, so that the command can be repeated.
    pub run: &'a str,
    pub operator: &'a str,
    pub config_version: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Replayed {
    As(MessageId),
    Refused(String),
}

/// Why a message cannot be replayed, if it cannot.
pub fn objection_to_replaying(config: &impl LedgerConfig, message: &Message, to: Option<&Pair>) -> Option<String> {
    if !message.state().is_final() {
        Some(format!("it is {}, not finished", message.state()))
    } else if message.collected_file().is_some() {
        Some("it is a collected file; replay its messages, and they go into the next one".to_owned())
    } else if message.payload().is_none() {
        Some("it was never fetched".to_owned())
    } else if message.is_archive() {
        Some("it is an archive; replay its files, or have a rejected one sent again".to_owned())
    } else if message.is_stand_in() {
        Some("it only stood in for a file".to_owned())
    } else if message.erased() == Some(Erased::Wholly) {
        Some("it is erased".to_owned())
    } else if message.erased() == Some(Erased::UnderWay) {
        Some("its erasure is not complete; run that again".to_owned())
    } else if to.is_some() && message.state() == State::Split {
        Some("it is split, and one receiver would get every owner's series; replay its parts".to_owned())
    } else if to.is_some_and(|pair| config.access(&pair.receiver, message.namespace()) == ReceiverAccess::Denied) {
        Some(format!("the receiver does not allow namespace {}", message.namespace()))
    } else {
        None
    }
}

pub fn replay(transaction: &mut Transaction, config: &impl LedgerConfig, order: &ReplayOrder<'_>) -> Applied<Replayed> {
    let &ReplayOrder { id, to, run, operator, config_version } = order;
    let replay_id = id.replay(&format!("{run} {}", to.map(Pair::to_string).unwrap_or_default()));
    transaction.prefetch([Message::key_of(id), Message::key_of(replay_id)])?;
    if transaction.get::<Message>(Message::key_of(replay_id))?.is_some() {
        return Ok(Replayed::As(replay_id));
    }
    let Some(mut original) = transaction.get::<Message>(Message::key_of(id))? else {
        return Ok(Replayed::Refused("it has left the ledger".to_owned()));
    };
    if let Some(reason) = objection_to_replaying(config, &original, to) {
        return Ok(Replayed::Refused(reason));
    }

    let replayed = Happened::Replayed {
        operator: operator.to_owned(),
        original_message_id: id,
        replay_message_id: replay_id,
        to: to.cloned(),
    };
    let mut replay = original.replayed_as(&replayed, config_version, transaction.now).expect("it is that event");
    original.note(transaction.now, replayed);
    // The replay needs attention in its place, if it fares no better.
    mark_heard(transaction, &mut original);

    line_up(transaction, config, &mut replay)?;
    transaction.save(&original);
    transaction.save(&replay);
    Ok(Replayed::As(replay_id))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn a_finished_message_is_replayed_once_a_run_and_stays_with_its_tenant() {
        let mut ledger = TestLedger::default();
        let id = ledger.routed("m", EO);
        let replay_to = |ledger: &mut TestLedger, receiver| {
            let order = ReplayOrder { id, to: Some(&pair(receiver)), run: "1", operator: "ann", config_version: 1 };
            ledger.apply(|transaction, config| replay(transaction, config, &order))
        };
        assert_eq!(replay_to(&mut ledger, "billing"), Replayed::Refused("it is queued, not finished".into()));
        ledger.deliver(id, None);
        assert!(matches!(replay_to(&mut ledger, "anothers"), Replayed::Refused(_)));
        let Replayed::As(copy) = replay_to(&mut ledger, "billing") else { panic!("it was refused") };
        assert_eq!(ledger.message(copy).replayed_from(), Some(ledger.message(id).namespace()));
        assert_eq!((replay_to(&mut ledger, "billing"), ledger.effects.writes.len()), (Replayed::As(copy), 0));
    }
}
