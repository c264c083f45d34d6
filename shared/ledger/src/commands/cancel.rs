//! An operator ends a message, or gives up its acknowledgement.

use gridpost_domain::{Code, LedgerConfig, MessageId, Problem, shorten};

use super::enter::enter_unread;
use super::mended::{Mended, UNDER_WAY, standing};
use crate::acknowledgement::Receipt;
use crate::event::{Happened, Step};
use crate::identity::{note_lacking_part, stop_counting};
use crate::message::Message;
use crate::moves::{finish, mark_heard};
use crate::owing::{give_up, is_to_be_acknowledged, owe, owed_by};
use crate::phase::{Ending, Phase, Task};
use crate::trail::Trail;
use crate::transaction::{Applied, Transaction};
use crate::undelivered::Undelivered;

const MAX_REASON_CHARS: usize = 500;

#[derive(Debug, Clone, Default)]
pub struct Cancellation {
    /// Send a negative acknowledgement.
    pub reject: bool,
    pub reason: Option<String>,
}

/// The branches, parts or files that a message had made when it was cancelled. They go on.
struct Offspring {
    count: usize,
    plural: &'static str,
    /// The decision goes with the cancellation, so the history must lead to them.
    event: Happened,
}

/// Whether a cancellation with `reject` would reach the sender.
pub fn can_be_rejected(config: &impl LedgerConfig, message: &Message) -> bool {
    !message.phase.is_routed() && is_to_be_acknowledged(config, message, None)
}

pub fn cancel(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    operator: &str,
    id: MessageId,
    cancellation: &Cancellation,
) -> Applied<Mended> {
    let Some(mut message) = transaction.get::<Message>(Message::key_of(id))? else { return Ok(Mended::NotFound) };
    if let Phase::Done(finish) = &message.phase {
        return cancel_finished(transaction, operator, &message, &finish.ending, cancellation);
    }
    if message.phase.is_running(transaction.now) {
        return Ok(Mended::refused(UNDER_WAY));
    }
    let offspring = offspring_of(&message);
    let has_gone_out = offspring.is_some() || message.pair().is_some();
    if cancellation.reject && has_gone_out {
        return Ok(Mended::refused("it is routed and accepted, so it can no longer be rejected"));
    }
    if cancellation.reject && message.part_of().is_some() {
        let reason = "it is a part, and its original has the one acknowledgement, so it can no longer be rejected";
        return Ok(Mended::refused(reason));
    }

    if let Some(offspring) = &offspring {
        message.note(transaction.now, offspring.event.clone());
    }
    let may_have_arrived = message.pair().is_some() && (message.has_landed() || message.may_have_arrived());
    if !may_have_arrived {
        note_what_is_lacking(transaction, &message)?;
    }
    let reason = cancellation.reason.as_deref().map(|reason| shorten(reason, MAX_REASON_CHARS));
    let cancelled = Happened::Cancelled {
        operator: operator.to_owned(),
        step: message.step(),
        reason: reason.clone(),
        reject: cancellation.reject,
        may_have_arrived,
    };
    message.note(transaction.now, cancelled);
    let problem = message.problem().cloned();
    if cancellation.reject {
        let receipt = Receipt::negative(rejection_for_sender(problem.as_ref(), reason.as_deref()));
        owe(transaction, config, &mut message, None, receipt);
    }
    if message.has_landed() {
        finish(transaction, &mut message, Ending::Delivered)?;
        transaction.save(&message);
        return Ok(Mended::Done("it is delivered, and its follow-up is given up".to_owned()));
    }
    finish(transaction, &mut message, Ending::Cancelled(problem))?;
    transaction.save(&message);
    Ok(Mended::Done(match offspring {
        Some(Offspring { count, plural, .. }) => format!("cancelled; the {count} {plural} that it already has go on"),
        None if !cancellation.reject => "cancelled".to_owned(),
        None if message.owes_ack() => "cancelled; a negative acknowledgement follows".to_owned(),
        None => "cancelled; nobody is told, because it takes no acknowledgement".to_owned(),
    }))
}

/// What no receiver has had must not count: in the index, in a day's count, or against a copy.
pub(super) fn note_what_is_lacking(transaction: &mut Transaction, message: &Message) -> Applied<()> {
    if message.is_stand_in() || message.collected_file().is_some() {
        return Ok(());
    } else if message.is_archive() {
        Trail::change(transaction, message.id, |trail| trail.files_unpacked = Some(message.files_unpacked()))?;
    }
    let (lacking, pair_count) = match (message.phase.task(), message.pair()) {
        (Some(Task::Split(_, splitting)), _) if splitting.parts_made > 0 => {
            enter_unread(transaction, message)?;
            return note_lacking_part(transaction, message);
        }
        (Some(Task::CarryOut(_, routing)), _) => {
            (routing.pairs().split_off(routing.branches_made), routing.targets.len())
        }

        (_, Some(pair)) if message.parent().is_some() => (vec![pair.clone()], message.lineage.branch_count),
        (_, Some(pair)) => (vec![pair.clone()], 1),
        (_, None) => (Vec::new(), 0),
    };
    let id = message.parent().unwrap_or(message.id);
    let may_be_entered = message.phase.is_routed() || message.resend().is_some();
    if may_be_entered && !Undelivered::note(transaction, id, message.namespace(), &lacking, pair_count)? {
        return Ok(());
    }
    let is_being_split = matches!(message.phase.task(), Some(Task::Split(..)));
    // A function may have died between storing a hub's reply and saying so.
    let may_have_payload = message.payload().is_some() || message.attempts() > 0;
    if (!may_be_entered || is_being_split) && may_have_payload {
        enter_unread(transaction, message)?;
    }
    if message.is_excerpt() { note_lacking_part(transaction, message) } else { stop_counting(transaction, message) }
}

fn cancel_finished(
    transaction: &mut Transaction,
    operator: &str,
    message: &Message,
    ending: &Ending,
    cancellation: &Cancellation,
) -> Applied<Mended> {
    let is_dismissed = message.history.iter().any(|event| matches!(event.happened, Happened::Dismissed { .. }));
    Ok(match ending {
        Ending::Rejected { is_unheard: true, .. } => match &cancellation.reason {
            Some(reason) if !cancellation.reject => dismiss(transaction, operator, message.id, reason)?,
            _ => {
                Mended::refused("it is rejected, and its sender cannot be told; replay it, or dismiss it with --reason")
            }
        },
        Ending::Cancelled(_) => Mended::Unchanged(standing(message)),
        _ if is_dismissed => Mended::Unchanged("it is dismissed".to_owned()),
        Ending::Branched => Mended::refused("it is branched; cancel its branches instead"),
        Ending::Split => Mended::refused("it is split; cancel its parts instead"),
        Ending::Unpacked => Mended::refused("it is unpacked; cancel its files instead"),
        _ => Mended::Refused(format!("too late: {}", standing(message))),
    })
}

fn offspring_of(message: &Message) -> Option<Offspring> {
    match message.phase.task()? {
        Task::Decide(_) if message.files_unpacked() > 0 => {
            let count = message.files_unpacked();
            Some(Offspring { count, plural: "files", event: Happened::unpacked(message.id, count) })
        }
        Task::CarryOut(_, routing) if routing.branches_made > 0 => {
            let deliveries = message.deliveries(routing)[..routing.branches_made].to_vec();
            Some(Offspring { count: deliveries.len(), plural: "branches", event: Happened::Routed { deliveries } })
        }
        Task::Split(_, splitting) if splitting.parts_made > 0 => {
            Some(Offspring { count: splitting.parts_made, plural: "parts", event: splitting.event(message.id) })
        }
        _ => None,
    }
}

/// Our own problem's words may name namespaces and routes, which are not the sender's business.
pub(super) fn rejection_for_sender(stuck_on: Option<&Problem>, reason: Option<&str>) -> Problem {
    let code = match stuck_on {
        Some(problem) if problem.code == Code::UnknownDatasource => Code::UnknownDatasource,
        _ => Code::Cancelled,
    };
    Problem::new(code, reason.unwrap_or("the receiving party does not accept this message"))
}

/// For a rejection that its sender never heard of. It stays rejected.
pub fn dismiss(transaction: &mut Transaction, operator: &str, id: MessageId, reason: &str) -> Applied<Mended> {
    let Some(mut message) = transaction.get::<Message>(Message::key_of(id))? else { return Ok(Mended::NotFound) };
    if !message.is_unheard() {
        return Ok(Mended::Unchanged(standing(&message)));
    }
    let reason = shorten(reason, MAX_REASON_CHARS);
    message.note(transaction.now, Happened::Dismissed { operator: operator.to_owned(), reason });
    mark_heard(transaction, &mut message);
    transaction.save(&message);
    Ok(Mended::Done("dismissed".to_owned()))
}

/// It then stops raising the alarm, and its message can expire.
pub fn cancel_acknowledgement(
    transaction: &mut Transaction,
    operator: &str,
    id: MessageId,
    reason: Option<&str>,
) -> Applied<Mended> {
    let Some(mut message) = transaction.get::<Message>(Message::key_of(id))? else { return Ok(Mended::NotFound) };
    match owed_by(transaction, &message)? {
        None => return Ok(Mended::Unchanged("it owes no acknowledgement".to_owned())),
        Some(ack) if ack.is_running(transaction.now) => return Ok(Mended::refused(UNDER_WAY)),
        Some(_) => {}
    }
    let reason = reason.map(|reason| shorten(reason, MAX_REASON_CHARS));
    message.note(transaction.now, Happened::cancelled(operator, Step::Acknowledge, reason));
    give_up(transaction, &mut message);
    transaction.save(&message);
    Ok(Mended::Done("its acknowledgement is given up".to_owned()))
}

#[cfg(test)]
mod tests {
    use gridpost_domain::State;

    use super::*;
    use crate::testing::*;

    fn cancel_in(ledger: &mut TestLedger, id: MessageId, reject: bool) -> Mended {
        ledger
            .apply(|transaction, config| cancel(transaction, config, "ann", id, &Cancellation { reject, reason: None }))
    }

    #[test]
    fn a_cancelled_successor_starts_nobody_and_a_cancelled_head_the_next_that_is_left() {
        let mut ledger = TestLedger::default();
        let [head, middle, last] = ["1", "2", "3"].map(|hub_id| ledger.routed(hub_id, EOIO));
        for (id, state_of_last) in [(middle, State::Holding), (head, State::Queued)] {
            assert_eq!(cancel_in(&mut ledger, id, false), Mended::Done("cancelled".into()));
            assert_eq!(ledger.standing(last).0, state_of_last);
        }
        assert_eq!(cancel_in(&mut ledger, head, false), Mended::Unchanged("it is cancelled (by ann)".into()));
    }

    #[test]
    fn what_is_under_way_or_accepted_cannot_be_rejected() {
        let mut ledger = TestLedger::default();
        let routed = ledger.routed("routed", EO);
        let running = ledger.accepted("running", EO, &["billing"]).message.id;
        assert!([routed, running].iter().all(|id| matches!(cancel_in(&mut ledger, *id, true), Mended::Refused(_))));
        ledger.now += LEASE;
        cancel_in(&mut ledger, running, true);
        assert_eq!(ledger.ack(running).unwrap().receipt.rejection.unwrap().code, Code::Cancelled);
    }

    #[test]
    fn a_message_can_expire_once_its_acknowledgement_is_given_up() {
        let mut ledger = TestLedger::default();
        let id = ledger.routed("m", EO);
        ledger.deliver(id, None);
        assert_eq!(ledger.items[&Message::key_of(id)].expires_at, None);
        ledger.apply(|transaction, _| cancel_acknowledgement(transaction, "ann", id, None));
        assert_eq!(
            (ledger.items[&Message::key_of(id)].expires_at, ledger.ack(id)),
            (Some(ledger.now + RETENTION), None)
        );
    }
}
