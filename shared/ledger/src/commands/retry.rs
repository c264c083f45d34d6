//! An operator gives a stuck message, and a stuck acknowledgement, a new allowance from now.

use gridpost_domain::{AckState, Code, MessageId, State};
use jiff::Timestamp;

use super::mended::{Mended, UNDER_WAY, standing};
use crate::acknowledgement::AckJob;
use crate::breaker::{Breaker, Peer};
use crate::draft::{Applied, Draft};
use crate::event::{Happened, Step};
use crate::message::{Choice, Message, Via};
use crate::moves::send_out;
use crate::phase::{Phase, Route, Task};
use crate::work::Work;

pub struct Retry<'a> {
    pub id: MessageId,
    pub operator: &'a str,
    /// The operator has just mended something, and no worker with an older configuration may take the message.
    pub config_version: u64,
    pub choice: Option<Choice<'a>>,
}

impl Choice<'_> {
    /// Whether the choice can be made now, and is to be held against the datasources' owners first.
    pub fn is_in_doubt(&self, message: &Message, now: Timestamp) -> bool {
        is_open_to_choice(message) && !message.job.is_running(now) && !self.is_forced && !message.datasources.is_empty()
    }
}

pub fn retry(draft: &mut Draft, &Retry { id, operator, config_version, choice }: &Retry<'_>) -> Applied<Mended> {
    let Some(mut message) = draft.get::<Message>(Message::key_of(id))? else { return Ok(Mended::NotFound) };
    let (now, mut done) = (draft.now, Vec::new());
    let is_settled = match choice {
        Some(choice) if is_open_to_choice(&message) || lifts_the_last_check(&message, choice) => {
            if message.job.is_running(now) {
                return Ok(Mended::Refused(UNDER_WAY.to_owned()));
            }
            settle(&mut message, choice, now)?
        }
        Some(choice) if choice.namespace != message.namespace() => {
            return Ok(Mended::Refused(format!("its namespace is settled as {}", message.namespace())));
        }
        _ => false,
    };
    let settled_namespace_id = || choice.map(|choice| choice.namespace.clone());
    let retried =
        |step| Happened::Retried { operator: operator.to_owned(), step, settled_namespace_id: settled_namespace_id() };
    let is_stuck = matches!(message.state, State::Failed | State::Waiting) && !message.job.is_running(now);
    if is_stuck || is_settled {
        message.note(now, retried(message.step()));
        message.config_version = config_version;
        done.push(if is_stuck { "queued again" } else { "its namespace is settled" });
    }
    if is_stuck {
        renew(draft, &mut message)?;
    }
    if renew_acknowledgement(draft, id, config_version)? {
        message.ack = Some(AckState::Pending);
        message.note(now, retried(Step::Acknowledge));
        done.push("acknowledgement queued again");
    }
    if done.is_empty() {
        return Ok(Mended::Unchanged(format!("nothing to retry: {}", standing(&message))));
    }
    draft.save(&message);
    Ok(Mended::Done(done.join("; ")))
}

fn is_open_to_choice(message: &Message) -> bool {
    !message.is_routed() && !message.state.is_final()
}

/// For a delivery that the last check has stopped, after the message was routed.
fn lifts_the_last_check(message: &Message, choice: Choice<'_>) -> bool {
    let is_stopped = message.problem.as_ref().is_some_and(|problem| problem.code == Code::ForeignDatasource);
    is_stopped && message.is_routed() && choice.is_forced && choice.namespace == message.namespace()
}

/// Returns whether that changes anything.
fn settle(message: &mut Message, choice: Choice<'_>, now: Timestamp) -> Applied<bool> {
    if message.choice() == Some(choice) {
        return Ok(false);
    }
    message.choose(choice);
    if let Phase::Active(task, mut work) = message.phase()? {
        // A worker that has outlived its lease would still store a verdict that knows nothing of this.
        work.release(now);
        message.enter(Phase::Active(task, work));
    }
    Ok(true)
}

fn renew(draft: &mut Draft, message: &mut Message) -> Applied<()> {
    let (task, tally) = match message.phase()? {
        Phase::Active(task, work) => (task, work.tally),
        Phase::Parked(place, route, park) => (Task::Send(place, route), park.tally),
        // It has given up its place, so it goes after whatever waits there now.
        Phase::Unanswered(_, _, tally) => {
            let Some(pair) = message.pair.clone() else { return Ok(()) };
            send_out(draft, message, None, Route { pair, via: Via::Hub })?;
            if let Phase::Active(task, work) = message.phase()? {
                message.enter(Phase::Active(task, Work { tally: tally.renewed(), ..work }));
            }
            return Ok(());
        }
        Phase::Fetched(_) | Phase::Behind(..) | Phase::Awaiting(..) | Phase::Done(..) => return Ok(()),
    };
    message.enter(Phase::Active(task, Work::due(tally.renewed(), draft.now)));
    draft.ring(message.ringing());
    message.pair.clone().map_or(Ok(()), |pair| Breaker::allow_probe(draft, &Peer::Interface(pair)))
}

/// Returns whether there was one to retry.
fn renew_acknowledgement(draft: &mut Draft, id: MessageId, config_version: u64) -> Applied<bool> {
    let ack: Option<AckJob> = draft.get(AckJob::key_of(id))?;
    let Some(mut ack) = ack.filter(|ack| ack.problem.is_some() && !ack.job.is_running(draft.now)) else {
        return Ok(false);
    };
    ack.set_work(Work::due(ack.job.tally().renewed(), draft.now));
    ack.config_version = config_version;
    draft.ring(ack.ringing());
    draft.put(&ack);
    ack.connection.map_or(Ok(()), |connection| Breaker::allow_probe(draft, &Peer::Hub(connection)))?;
    Ok(true)
}

#[cfg(test)]
mod tests {
    use gridpost_domain::NamespaceId;

    use super::*;
    use crate::Fault;
    use crate::testing::*;

    fn retry_in(table: &mut Table, id: MessageId, namespace: Option<&str>) -> Mended {
        let namespace: Option<NamespaceId> = namespace.map(|name| name.parse().unwrap());
        let choice = namespace.as_ref().map(|namespace| Choice { namespace, is_forced: false });
        table.apply(|draft, _| retry(draft, &Retry { id, operator: "ann", config_version: 1, choice }))
    }

    #[test]
    fn it_renews_the_allowance_of_both_and_keeps_the_count() {
        let mut table = Table::default();
        let id = table.routed("m", EO);
        table.deliver(id, Some(Fault::Refusal));
        table.acknowledge(id, Some(Fault::Refusal));
        assert_eq!(retry_in(&mut table, id, None), Mended::Done("queued again; acknowledgement queued again".into()));
        assert!(matches!(retry_in(&mut table, id, None), Mended::Unchanged(_)));
        for job in [table.claim(id).unwrap().message.job, table.claim_acknowledgement(id).unwrap().0.job] {
            assert_eq!((job.attempts, job.spent), (2, 1));
        }
    }

    #[test]
    fn a_choice_of_namespace_shuts_out_a_late_worker_and_comes_too_late_after_routing() {
        let mut table = Table::default();
        let (id, routed) = (table.admitted("m", EO), table.routed("routed", EO));
        let late = table.claim(id).unwrap();
        assert_eq!(retry_in(&mut table, id, Some("c")), Mended::Refused(UNDER_WAY.into()));
        table.now += LEASE;
        assert_eq!(retry_in(&mut table, id, Some("c")), Mended::Done("its namespace is settled".into()));
        assert!(table.apply(|draft, _| late.held(draft)).is_none());
        assert_eq!(retry_in(&mut table, routed, Some("c")), Mended::Refused("its namespace is settled as b".into()));
    }
}
