//! An operator ends a message, or gives up its acknowledgement.

use gridpost_domain::{AckState, Code, MessageId, Problem, Rules, shorten};

use super::mended::{Mended, UNDER_WAY, standing};
use crate::acknowledgement::{AckJob, is_answerable, owe, settle};
use crate::draft::{Applied, Draft};
use crate::event::{Happened, Step};
use crate::identity::withdraw;
use crate::message::Message;
use crate::moves::finish;
use crate::phase::{Ending, Phase, Task};

const MAX_REASON_CHARS: usize = 500;

#[derive(Debug, Clone, Default)]
pub struct Cancellation {
    /// Send a negative acknowledgement.
    pub reject: bool,
    pub reason: Option<String>,
}

/// Whether a cancellation with `reject` would reach the sender.
pub fn can_be_rejected(rules: &impl Rules, message: &Message) -> bool {
    !message.is_routed() && is_answerable(rules, message, None)
}

pub fn cancel(
    draft: &mut Draft,
    rules: &impl Rules,
    operator: &str,
    id: MessageId,
    Cancellation { reject, reason }: &Cancellation,
) -> Applied<Mended> {
    let Some(mut message) = draft.get::<Message>(Message::key_of(id))? else { return Ok(Mended::NotFound) };
    let refuse = |reason: &str| Ok(Mended::Refused(reason.to_owned()));
    // The decision goes with the cancellation, so the history must lead to what has been made.
    let (count, kind, made) = match message.phase()? {
        Phase::Done(..) if message.is_unheard => {
            let Some(reason) = reason.as_deref().filter(|_| !reject) else {
                return refuse("it is rejected, and its sender cannot be told; replay it, or dismiss it with --reason");
            };
            return dismiss(draft, operator, id, reason);
        }
        Phase::Done(Ending::Cancelled(_), _) => return Ok(Mended::Unchanged(standing(&message))),
        Phase::Done(..) if message.history.iter().any(|it| matches!(it.happened, Happened::Dismissed { .. })) => {
            return Ok(Mended::Unchanged("it is dismissed".to_owned()));
        }
        Phase::Done(Ending::Branched, _) => return refuse("it is branched; cancel its branches instead"),
        Phase::Done(Ending::Split, _) => return refuse("it is split; cancel its parts instead"),
        Phase::Done(..) => return refuse(&format!("too late: {}", standing(&message))),
        _ if message.job.is_running(draft.now) => return refuse(UNDER_WAY),
        Phase::Active(Task::CarryOut(_, decision), _) => {
            let deliveries = message.plan(&decision)[..decision.branches_made].to_vec();
            (deliveries.len(), "branches", Some(Happened::Routed { deliveries }))
        }
        Phase::Active(Task::Split(_, division), _) => {
            (division.parts_made, "parts", Some(Happened::split(id, &division)))
        }
        Phase::Active(..) | Phase::Fetched(_) | Phase::Behind(..) | Phase::Parked(..) => (0, "", None),
        Phase::Awaiting(..) | Phase::Unanswered(..) => (0, "", None),
    };
    if *reject && (count > 0 || message.pair.is_some()) {
        return refuse("it is routed and accepted, so it can no longer be rejected");
    } else if *reject && message.part_of.is_some() {
        return refuse("it is a part, and its original has the one acknowledgement, so it can no longer be rejected");
    } else if let Some(made) = made.filter(|_| count > 0) {
        message.note(draft.now, made);
    } else if message.pair.is_none() {
        withdraw(draft, &mut message)?;
    }
    let (step, reason) = (message.step(), reason.as_deref().map(|reason| shorten(reason, MAX_REASON_CHARS)));
    message.note(draft.now, Happened::Cancelled { operator: operator.to_owned(), step, reason: reason.clone() });
    let problem = message.problem.clone();
    if *reject {
        // Our own problem's words may name namespaces and routes, which are not the sender's business.
        let code = problem.as_ref().map(|it| it.code).filter(|code| *code == Code::UnknownDatasource);
        let detail = reason.as_deref().unwrap_or("the receiving party does not accept this message");
        owe(draft, rules, &mut message, None, Some(&Problem::new(code.unwrap_or(Code::Cancelled), detail)));
    }
    finish(draft, &mut message, Ending::Cancelled(problem))?;
    draft.save(&message);
    Ok(Mended::Done(match count {
        0 if *reject && message.owes_ack => "cancelled; a negative acknowledgement follows".to_owned(),
        0 if *reject => "cancelled; nobody is told, because it takes no acknowledgement".to_owned(),
        0 => "cancelled".to_owned(),
        _ => format!("cancelled; the {count} {kind} that it already has go on"),
    }))
}

/// For a rejection that its sender never heard of. It stays rejected, stops raising the alarm, and can expire.
pub fn dismiss(draft: &mut Draft, operator: &str, id: MessageId, reason: &str) -> Applied<Mended> {
    let Some(mut message) = draft.get::<Message>(Message::key_of(id))? else { return Ok(Mended::NotFound) };
    if !message.is_unheard {
        return Ok(Mended::Unchanged(standing(&message)));
    }
    message.note(
        draft.now,
        Happened::Dismissed { operator: operator.to_owned(), reason: shorten(reason, MAX_REASON_CHARS) },
    );
    message.is_unheard = false;
    message.keep_until = Some(draft.now + draft.retention);
    draft.save(&message);
    Ok(Mended::Done("dismissed".to_owned()))
}

/// It then stops raising the alarm, and its message can expire.
pub fn cancel_acknowledgement(
    draft: &mut Draft,
    operator: &str,
    id: MessageId,
    reason: Option<&str>,
) -> Applied<Mended> {
    let Some(mut message) = draft.get::<Message>(Message::key_of(id))? else { return Ok(Mended::NotFound) };
    match AckJob::owed_by(draft, &message)? {
        None => return Ok(Mended::Unchanged("it owes no acknowledgement".to_owned())),
        Some(ack) if ack.job.is_running(draft.now) => return Ok(Mended::Refused(UNDER_WAY.to_owned())),
        Some(_) => {}
    }
    let reason = reason.map(|reason| shorten(reason, MAX_REASON_CHARS));
    message.note(draft.now, Happened::Cancelled { operator: operator.to_owned(), step: Step::Acknowledge, reason });
    settle(draft, &mut message, AckState::Failed);
    draft.save(&message);
    Ok(Mended::Done("its acknowledgement is given up".to_owned()))
}

#[cfg(test)]
mod tests {
    use gridpost_domain::State;

    use super::*;
    use crate::testing::*;

    fn cancel_in(table: &mut Table, id: MessageId, reject: bool) -> Mended {
        table.apply(|draft, book| cancel(draft, book, "ann", id, &Cancellation { reject, reason: None }))
    }

    #[test]
    fn a_cancelled_successor_starts_nobody_and_a_cancelled_head_the_next_that_is_left() {
        let mut table = Table::default();
        let [head, middle, last] = ["1", "2", "3"].map(|hub_id| table.routed(hub_id, EOIO));
        for (id, state_of_last) in [(middle, State::Holding), (head, State::Queued)] {
            assert_eq!(cancel_in(&mut table, id, false), Mended::Done("cancelled".into()));
            assert_eq!(table.standing(last).0, state_of_last);
        }
        assert_eq!(cancel_in(&mut table, head, false), Mended::Unchanged("it is cancelled (by ann)".into()));
    }

    #[test]
    fn what_is_under_way_or_accepted_cannot_be_rejected() {
        let mut table = Table::default();
        let (routed, running) = (table.routed("routed", EO), table.accepted("running", EO, &["billing"]).message.id);
        assert!([routed, running].iter().all(|id| matches!(cancel_in(&mut table, *id, true), Mended::Refused(_))));
        table.now += LEASE;
        cancel_in(&mut table, running, true);
        assert_eq!(table.ack(running).unwrap().rejection.unwrap().code, Code::Cancelled);
    }

    #[test]
    fn a_message_can_expire_once_its_acknowledgement_is_given_up() {
        let mut table = Table::default();
        let id = table.routed("m", EO);
        table.deliver(id, None);
        assert_eq!(table.items[&Message::key_of(id)].expires_at, None);
        table.apply(|draft, _| cancel_acknowledgement(draft, "ann", id, None));
        assert_eq!((table.items[&Message::key_of(id)].expires_at, table.ack(id)), (Some(table.now + RETENTION), None));
    }
}
