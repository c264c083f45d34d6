//! An operator gives a stuck message, and a stuck acknowledgement, a new allowance from now.

use gridpost_domain::limits::MAX_CLOCK_SKEW;
use gridpost_domain::{Code, MessageId, State};
use jiff::Timestamp;

use super::mended::{Mended, UNDER_WAY, standing};
use crate::ack_job::{AckJob, AckPhase};
use crate::breaker::{Breaker, Peer};
use crate::event::{Happened, Step};
use crate::identity::count_again;
use crate::inbound::line_up_again;
use crate::message::Message;
use crate::moves::{finish_as_needless, send_out};
use crate::owing;
use crate::phase::{Outbound, Phase, Task, Via};
use crate::tenancy::Choice;
use crate::transaction::{Applied, Transaction};
use crate::work::Work;

pub struct Retry<'a> {
    pub id: MessageId,
    pub operator: &'a str,
    /// The operator has just mended something, and no worker with an older configuration may take the message.
    pub config_version: u64,
    pub choice: Option<&'a Choice>,
}

impl Choice {
    /// Whether the choice can be made now, and is to be held against the datasources' owners first.
    pub fn is_in_doubt(&self, message: &Message, now: Timestamp) -> bool {
        let can_be_made = is_open_to_choice(message) && !message.phase.is_running(now);
        can_be_made && !self.is_forced && !message.datasources().is_empty()
    }
}

pub fn retry(transaction: &mut Transaction, retry: &Retry<'_>) -> Applied<Mended> {
    let &Retry { id, operator, config_version, choice } = retry;
    let Some(mut message) = transaction.get::<Message>(Message::key_of(id))? else { return Ok(Mended::NotFound) };
    let now = transaction.now;
    let mut is_newly_chosen = false;
    if let Some(choice) = choice {
        if is_open_to_choice(&message) || lifts_the_last_check(&message, choice) {
            if message.phase.is_running(now) {
                return Ok(Mended::refused(UNDER_WAY));
            }
            if message.choice() != Some(choice) {
                choose(&mut message, choice, now);
                is_newly_chosen = true;
            }
        } else if choice.namespace != *message.namespace() {
            return Ok(Mended::Refused(format!("its namespace is settled as {}", message.namespace())));
        }
    }

    let chosen = choice.map(|choice| choice.namespace.clone());
    let forced = choice.is_some_and(|choice| choice.is_forced);
    let retried =
        |step| Happened::Retried { operator: operator.to_owned(), step, settled_namespace_id: chosen.clone(), forced };
    let mut done = Vec::new();
    let is_collecting =
        message.state() == State::Holding && message.problem().is_some_and(|it| it.code == Code::Collecting);
    if let Some(file) = message.document.collected_file.as_mut().filter(|_| is_collecting) {
        // It is then due by every clock.
        file.due_at = file.due_at.min(now - 2 * MAX_CLOCK_SKEW);
    }
    let can_go_on = matches!(message.state(), State::Failed | State::Waiting) || is_collecting;
    let is_stuck = can_go_on && !message.phase.is_running(now);
    if is_stuck || is_newly_chosen {
        message.note(now, retried(message.step()));
        message.config_version = config_version;
    }
    if is_stuck {
        renew(transaction, &mut message)?;
        done.push(if message.state().is_final() {
            "not sent, since another message has taken its place"
        } else if is_collecting {
            "it goes now, with what it has collected"
        } else {
            "queued again"
        });
    } else if is_newly_chosen {
        done.push("its namespace is settled");
    }
    if let Some(job) = transaction.get::<AckJob>(AckJob::key_of(id))?
        && job.problem().is_some()
        && !job.is_running(now)
    {
        renew_acknowledgement(transaction, &mut message, AckJob { config_version, ..job })?;
        message.note(now, retried(Step::Acknowledge));
        done.push("acknowledgement queued again");
    }
    if done.is_empty() {
        return Ok(Mended::Unchanged(format!("nothing to retry: {}", standing(&message))));
    }
    transaction.save(&message);
    Ok(Mended::Done(done.join("; ")))
}

fn is_open_to_choice(message: &Message) -> bool {
    !message.phase.is_routed() && !message.state().is_final()
}

/// For a delivery that the last check has stopped, after the message was routed.
fn lifts_the_last_check(message: &Message, choice: &Choice) -> bool {
    let is_stopped = message.problem().is_some_and(|problem| problem.code == Code::ForeignDatasource);
    is_stopped && message.phase.is_routed() && choice.is_forced && choice.namespace == *message.namespace()
}

fn choose(message: &mut Message, choice: &Choice, now: Timestamp) {
    message.tenancy.choice = Some(choice.clone());
    if let Phase::Active(_, work) = &mut message.phase {
        // A worker that has outlived its lease would still store a decision that knows nothing of this.
        work.release(now);
    }
}

fn renew(transaction: &mut Transaction, message: &mut Message) -> Applied<()> {
    let tally = message.phase.tally().renewed();
    if message.phase.is_routed()
        && let Some(needless) = count_again(transaction, message)?
    {
        return finish_as_needless(transaction, message, needless);
    }
    let task = match message.phase.clone() {
        Phase::Active(Task::Decide(None), _) if message.is_ordered() && message.queue_name().is_some() => {
            return line_up_again(transaction, message);
        }
        Phase::Active(task, _) => task,
        Phase::Parked(place, outbound, _) => Task::Send(place, outbound),
        // It has given up its place, so it goes after whatever waits there now.
        Phase::Unanswered(wait, _) => {
            send_out(transaction, message, None, Outbound { pair: wait.pair, via: Via::Hub })?;
            if let Phase::Active(_, work) = &mut message.phase {
                work.tally = tally;
            }
            return Ok(());
        }
        Phase::Fetched(_) | Phase::Behind(..) | Phase::Awaiting(_) | Phase::Done(_) => return Ok(()),
    };
    message.phase = Phase::Active(task, Work::due(tally, transaction.now));
    transaction.ring(message.ringing());
    if let Some(pair) = message.pair() {
        Breaker::allow_probe(transaction, &Peer::Interface(pair.clone()))?;
    }
    Ok(())
}

pub(super) fn renew_acknowledgement(
    transaction: &mut Transaction,
    message: &mut Message,
    mut job: AckJob,
) -> Applied<()> {
    job.phase = AckPhase::Active(Work::due(job.tally().renewed(), transaction.now));
    transaction.ring(job.ringing());
    owing::store(transaction, message, &job);
    Breaker::allow_probe(transaction, &Peer::Hub(job.connection))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FailureKind;
    use crate::testing::*;

    fn retry_in(ledger: &mut TestLedger, id: MessageId, namespace: Option<&str>) -> Mended {
        let choice = namespace.map(|name| Choice { namespace: name.parse().unwrap(), is_forced: false });
        let choice = choice.as_ref();
        ledger.apply(|transaction, _| retry(transaction, &Retry { id, operator: "ann", config_version: 1, choice }))
    }

    #[test]
    fn it_renews_the_allowance_of_both_and_keeps_the_count() {
        let mut ledger = TestLedger::default();
        let id = ledger.routed("m", EO);
        ledger.deliver(id, Some(FailureKind::Refusal));
        ledger.acknowledge(id, Some(FailureKind::Refusal));
        assert_eq!(retry_in(&mut ledger, id, None), Mended::Done("queued again; acknowledgement queued again".into()));
        assert!(matches!(retry_in(&mut ledger, id, None), Mended::Unchanged(_)));
        for job in
            [ledger.claim(id).unwrap().message.phase.tally(), ledger.claim_acknowledgement(id).unwrap().job.tally()]
        {
            assert_eq!((job.attempts, job.spent), (2, 1));
        }
    }

    #[test]
    fn a_choice_of_namespace_shuts_out_a_late_worker_and_comes_too_late_after_routing() {
        let mut ledger = TestLedger::default();
        let id = ledger.admitted("m", EO);
        let routed = ledger.routed("routed", EO);
        let late = ledger.claim(id).unwrap();
        assert_eq!(retry_in(&mut ledger, id, Some("c")), Mended::Refused(UNDER_WAY.into()));
        ledger.now += LEASE;
        assert_eq!(retry_in(&mut ledger, id, Some("c")), Mended::Done("its namespace is settled".into()));
        assert!(ledger.apply(|transaction, _| late.held(transaction)).is_none());
        assert_eq!(retry_in(&mut ledger, routed, Some("c")), Mended::Refused("its namespace is settled as b".into()));
    }
}
