//! An operator sends a finished original again, as a new message.

use gridpost_domain::{MessageId, Pair, Rules, State};

use crate::draft::{Applied, Draft};
use crate::event::Happened;
use crate::inbound::admit;
use crate::message::{Message, Replay};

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
pub fn objection_to_replaying(rules: &impl Rules, message: &Message, to: Option<&Pair>) -> Option<String> {
    if !message.state.is_final() {
        Some(format!("it is {}, not finished", message.state))
    } else if message.payload.is_none() {
        Some("it was never fetched".to_owned())
    } else if to.is_some() && message.state == State::Split {
        Some("it is split, and one receiver would get every owner's series; replay its parts".to_owned())
    } else if to.and_then(|pair| rules.allows(&pair.receiver, message.namespace())) == Some(false) {
        Some(format!("the receiver does not allow namespace {}", message.namespace()))
    } else {
        None
    }
}

pub fn replay(draft: &mut Draft, rules: &impl Rules, order: &ReplayOrder<'_>) -> Applied<Replayed> {
    let &ReplayOrder { id, to, run, operator, config_version } = order;
    let replay_id = id.replay(&format!("{run} {}", to.map(Pair::to_string).unwrap_or_default()));
    draft.prefetch([Message::key_of(id), Message::key_of(replay_id)])?;
    if draft.get::<Message>(Message::key_of(replay_id))?.is_some() {
        return Ok(Replayed::As(replay_id));
    }
    let Some(mut original) = draft.get::<Message>(Message::key_of(id))? else {
        return Ok(Replayed::Refused("it has left the ledger".to_owned()));
    };
    if let Some(reason) = objection_to_replaying(rules, &original, to) {
        return Ok(Replayed::Refused(reason));
    }
    let was_trusted = original.resolved.is_some() || original.state == State::Split;
    let namespace = original.resolved.as_ref().map(|resolved| resolved.0.clone());
    let forced = original.choice().filter(|choice| choice.is_forced).and(original.resolved.clone());
    let mut replay = Message {
        replay: Some(Replay { of: id, to: to.cloned(), was_trusted, namespace }),
        first_received_at: Some(original.first_reception()),
        ordinal: original.ordinal,
        is_forced: forced.is_some(),
        settled: forced,
        resolved: original.resolved.clone(),
        config_version,
        ..original.offspring(replay_id, draft.now)
    };
    let replayed =
        Happened::Replayed { operator: operator.to_owned(), original_message_id: id, replay_message_id: replay_id };
    original.note(draft.now, replayed.clone());
    // The replay needs attention in its place, if it fares no better.
    if std::mem::take(&mut original.is_unheard) {
        original.keep_until = Some(draft.now + draft.retention);
    }
    replay.note(draft.now, replayed);
    replay.note_reception(draft.now);
    admit(draft, rules, &mut replay)?;
    draft.save(&original);
    draft.save(&replay);
    Ok(Replayed::As(replay_id))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn a_finished_message_is_replayed_once_a_run_and_stays_with_its_tenant() {
        let mut table = Table::default();
        let id = table.routed("m", EO);
        let replay_to = |table: &mut Table, receiver| {
            let order = ReplayOrder { id, to: Some(&pair(receiver)), run: "1", operator: "ann", config_version: 1 };
            table.apply(|draft, book| replay(draft, book, &order))
        };
        assert_eq!(replay_to(&mut table, "billing"), Replayed::Refused("it is queued, not finished".into()));
        table.deliver(id, None);
        assert!(matches!(replay_to(&mut table, "anothers"), Replayed::Refused(_)));
        let Replayed::As(copy) = replay_to(&mut table, "billing") else { panic!("it was refused") };
        assert_eq!(table.message(copy).replayed_from(), Some(table.message(id).namespace()));
        assert_eq!((replay_to(&mut table, "billing"), table.effects.writes.len()), (Replayed::As(copy), 0));
    }
}
