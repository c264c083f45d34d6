//! An attempt has ended: a delivery, an acknowledgement, or processing that met trouble.

use gridpost_domain::{AckState, Code, Problem, Qos, RetryPolicy};

use super::claim::{Claimed, call_to};
use crate::acknowledgement::{AckJob, settle};
use crate::breaker::{Call, Fault, Peer, Setback, Sign};
use crate::draft::{Applied, Draft};
use crate::event::{Happened, Step};
use crate::item::Entity;
use crate::lane;
use crate::message::{Message, Via};
use crate::moves::{carry_on, finish, hand_over};
use crate::phase::{Ending, Phase, Task};
use crate::work::{Park, Status, Work};

/// `outcome` has the receiver's answer. Returns the receiver if it counted as down, and is back.
pub fn report_delivery(draft: &mut Draft, claimed: &Claimed, outcome: Result<&str, &Setback>) -> Applied<Option<Peer>> {
    let Some((mut message, Task::Send(place, route), mut work)) = claimed.held(draft)? else { return Ok(None) };
    let mut call = call_to(Peer::Interface(route.pair.clone()), &message, &message.job, claimed.policy);
    if message.qos == Qos::BestEffort {
        call.policy.max_attempts = 0;
    }
    let sign = judge(draft, &call, claimed, &mut work, outcome.err())?;
    let leaves_process = route.via == Via::ProcessThenReceiverQueue;
    match outcome {
        Ok(answer) => {
            let (pair, attempt, answer) = (route.pair, work.tally.attempts, answer.to_owned());
            let sent = message.sent.as_mut().filter(|_| route.via == Via::Hub);
            let terms = sent.and_then(|sent| {
                sent.was_taken = true;
                sent.terms
            });
            if let Some(until) = terms.map(|terms| draft.now + terms.within) {
                message.note(draft.now, Happened::Awaiting { pair, attempt, answer, until });
                message.enter(Phase::Awaiting(until, work.tally));
                lane::leave(draft, message.id, place)?;
            } else {
                message.note(draft.now, Happened::Delivered { pair, attempt, answer });
                finish(draft, &mut message, Ending::Delivered)?;
            }
        }
        Err(setback) => {
            let (event, park) = set_back(draft, &call, &mut work, setback, sign);
            message.note(draft.now, event);
            match park {
                Some(mut park) => {
                    park.tally.failures = park.tally.failures.max(1);
                    message.enter(Phase::Parked(place, route, park));
                }
                None => carry_on(draft, &mut message, Task::Send(place, route), work)?,
            }
        }
    }
    if leaves_process {
        hand_over(draft, &mut message)?;
    }
    draft.save(&message);
    Ok((sign == Some(Sign::Answered { ends_outage: true })).then_some(call.peer))
}

/// `outcome` has where the bytes sent are stored, their SHA-256, and the hub's answer. Returns the hub if it is back.
pub fn report_acknowledgement(
    draft: &mut Draft,
    claimed: &Claimed,
    outcome: Result<(&str, &str, &str), &Setback>,
) -> Applied<Option<Peer>> {
    // Only its delivery is likely to have changed the message meanwhile.
    let (key, is_at_rest) = (claimed.message.key(), claimed.message.state.is_final());
    let stored: Option<Message> = if is_at_rest { draft.get_to_change(key)? } else { draft.get(key)? };
    let Some(mut message) = stored else { return Ok(None) };
    let held = AckJob::owed_by(draft, &message)?.filter(|ack| ack.job.is_held_by(claimed.token));
    let Some(mut ack) = held else { return Ok(None) };
    let Some((mut work, connection)) = ack.work().zip(ack.connection.clone()) else { return Ok(None) };
    let call = call_to(Peer::Hub(connection), &message, &ack.job, claimed.policy);
    let sign = judge(draft, &call, claimed, &mut work, outcome.err())?;
    match outcome {
        Ok((key, sha256, answer)) => {
            let (accepted, acknowledgement_key) = (ack.rejection.is_none(), key.to_owned());
            let (sha256, answer) = (sha256.to_owned(), answer.to_owned());
            message.note(draft.now, Happened::Acknowledged { accepted, acknowledgement_key, sha256, answer });
            settle(draft, &mut message, AckState::Sent);
        }
        Err(setback) => {
            let (event, park) = set_back(draft, &call, &mut work, setback, sign);
            // Its last attempt has no event but the failure.
            if !matches!(work.status, Status::Failed(_)) {
                message.note(draft.now, event);
            }
            match park {
                Some(park) => ack.park(park),
                None => ack.carry_on(draft.now, &mut message, work),
            }
            ack.keep(draft, &mut message);
        }
    }
    draft.save(&message);
    Ok((sign == Some(Sign::Answered { ends_outage: true })).then_some(call.peer))
}

/// Our own storage has failed `process`.
pub fn report_trouble(draft: &mut Draft, claimed: &Claimed, problem: &Problem) -> Applied<()> {
    let Some((mut message, task, mut work)) = claimed.held(draft)? else { return Ok(()) };
    if problem.code == Code::PayloadMissing {
        work.status = Status::Failed(problem.clone());
    } else {
        message.note(
            draft.now,
            work.retry_or_give_up((draft.now, draft.random), Step::Process, problem, &claimed.policy, None),
        );
    }
    carry_on(draft, &mut message, task, work)?;
    draft.save(&message);
    Ok(())
}

/// There is no sign where no call was made, and such an attempt does not count.
fn judge(
    draft: &mut Draft,
    call: &Call,
    claimed: &Claimed,
    work: &mut Work,
    setback: Option<&Setback>,
) -> Applied<Option<Sign>> {
    if setback.is_some_and(|setback| !setback.was_sent) {
        work.tally.refund(claimed.is_probe);
        return Ok(None);
    }
    work.tally.refusals += u32::from(setback.is_some_and(|setback| !setback.may_have_arrived));
    call.judge(draft, claimed.is_probe, setback).map(Some)
}

/// Returns the attempt's event and, if the work is to wait with the rest of its peer's backlog, its park.
fn set_back(
    draft: &Draft,
    call: &Call,
    work: &mut Work,
    setback: &Setback,
    sign: Option<Sign>,
) -> (Happened, Option<Park>) {
    let (step, code_when_down) = match call.peer {
        Peer::Interface(_) => (Step::Deliver, Code::ReceiverDown),
        Peer::Hub(_) => (Step::Acknowledge, Code::AckFailed),
    };
    if let Some(Sign::Park { not_before }) = sign {
        let problem = Problem { code: code_when_down, ..setback.problem.clone() };
        let event = Happened::attempt_failed(step, work.tally.attempts, &problem, None);
        return (event, Some(Park { tally: work.tally, problem, not_before }));
    }
    let is_final = matches!(setback.fault, Fault::Denial | Fault::Refusal) && sign != Some(Sign::TryAgain);
    let policy = RetryPolicy { max_attempts: if is_final { 0 } else { call.policy.max_attempts }, ..call.policy };
    (work.retry_or_give_up((draft.now, draft.random), step, &setback.problem, &policy, setback.retry_after), None)
}

#[cfg(test)]
mod tests {
    use gridpost_domain::State;

    use super::*;
    use crate::testing::*;

    #[test]
    fn a_delivery_waits_fails_and_holds_its_lane() {
        let mut table = Table::default();
        let (id, next) = (table.routed("m", EOIO), table.routed("next", EOIO));
        for state in [State::Waiting, State::Failed] {
            table.deliver(id, Some(Fault::Temporary));
            assert_eq!((table.standing(id).0, table.standing(next).0), (state, State::Holding));
            assert!(table.claim(id).is_none());
            table.now += LEASE;
        }
    }

    #[test]
    fn a_delivered_head_starts_its_successor() {
        let mut table = Table::default();
        let (id, next) = (table.routed("m", EOIO), table.routed("next", EOIO));
        table.deliver(id, None);
        assert_eq!(
            (table.standing(next).0, table.message(next).sequence(), table.rung().len()),
            (State::Queued, Some(2), 1)
        );
    }

    #[test]
    fn a_refusal_and_any_setback_of_best_effort_are_final() {
        let mut table = Table::default();
        for (qos, fault) in [(EO, Fault::Refusal), (Qos::BestEffort, Fault::Temporary)] {
            let id = table.routed(qos.as_str(), qos);
            table.deliver(id, Some(fault));
            assert_eq!(table.standing(id), (State::Failed, Some(Code::DeliveryFailed)));
        }
    }

    #[test]
    fn a_failed_probe_parks_and_an_answer_ends_the_outage() {
        let mut table = Table::default();
        let (probe, second_probe) = (table.outage(Table::acknowledge), table.routed("m", EO));
        table.now += LEASE;
        assert_eq!(table.acknowledge(probe, Some(Fault::Temporary)), None);
        assert!(table.ack(probe).unwrap().is_parked);
        table.now += LEASE;
        assert_eq!(table.acknowledge(second_probe, None), Some(Peer::Hub(connection())));
        assert_eq!((table.message(second_probe).ack, table.ack(second_probe)), (Some(AckState::Sent), None));
    }

    #[test]
    fn trouble_is_retried_unless_the_payload_is_gone() {
        let mut table = Table::default();
        for (code, state) in [(Code::StorageUnavailable, State::Waiting), (Code::PayloadMissing, State::Failed)] {
            let id = table.admitted(code.as_str(), EO);
            let claimed = table.claim(id).unwrap();
            table.apply(|draft, _| report_trouble(draft, &claimed, &problem(code)));
            assert_eq!(table.standing(id), (state, Some(code)));
        }
    }
}
