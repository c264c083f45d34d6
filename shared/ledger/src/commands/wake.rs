//! The peer that some work was parked for may be back.

use gridpost_domain::MessageId;

use crate::ack_job::{AckJob, AckPhase};
use crate::message::Message;
use crate::phase::{Phase, Task};
use crate::ring::Ring;
use crate::transaction::{Applied, Transaction};
use crate::work::{Reason, Work};

#[derive(Debug, PartialEq, Eq)]
pub enum Woken {
    Rung(Ring),
    NotParked,
}

pub fn wake(transaction: &mut Transaction, id: MessageId) -> Applied<Woken> {
    let Some(mut message) = transaction.get::<Message>(Message::key_of(id))? else { return Ok(Woken::NotParked) };
    let Phase::Parked(place, outbound, park) = message.phase.clone() else { return Ok(Woken::NotParked) };
    let now = transaction.now;
    let reason = if park.not_before > now { Reason::Resting } else { Reason::Fresh };
    let work = Work::due_at(park.tally, now, park.not_before.max(now), reason);
    message.phase = Phase::Active(Task::Send(place, outbound), work);
    transaction.ring(message.ringing());
    transaction.save(&message);
    Ok(Woken::Rung(message.ring()))
}

pub fn wake_acknowledgement(transaction: &mut Transaction, id: MessageId) -> Applied<Woken> {
    let Some(mut job) = transaction.get::<AckJob>(AckJob::key_of(id))? else { return Ok(Woken::NotParked) };
    let AckPhase::Parked(park) = job.phase.clone() else { return Ok(Woken::NotParked) };
    let now = transaction.now;
    let work = Work::due_at(park.tally, now, park.not_before.max(now), Reason::FailedAttempt(park.problem));
    job.phase = AckPhase::Active(work);
    transaction.ring(job.ringing());
    transaction.put(&job);
    Ok(Woken::Rung(Ring::Acknowledgement(id)))
}

#[cfg(test)]
mod tests {
    use gridpost_domain::{Code, State};

    use super::*;
    use crate::commands::report_delivery;
    use crate::testing::*;
    use crate::{FailedAttempt, FailureKind};

    #[test]
    fn a_woken_message_keeps_to_the_time_that_its_receiver_asked_for() {
        let mut ledger = TestLedger::default();
        let id = ledger.outage(TestLedger::deliver);
        ledger.now += LEASE;
        let probe = ledger.claim(id).unwrap();
        let busy =
            FailedAttempt { retry_after: Some(LEASE), ..failed_attempt(Code::DeliveryFailed, FailureKind::Temporary) };
        ledger.apply(|transaction, _| report_delivery(transaction, &probe, Err(&busy)));
        assert_eq!(
            [(); 2].map(|()| ledger.apply(|transaction, _| wake(transaction, id))),
            [Woken::Rung(Ring::Message(id)), Woken::NotParked]
        );
        assert_eq!(
            (ledger.standing(id), ledger.message(id).phase.work().unwrap().next_attempt_at()),
            ((State::Waiting, None), Some(ledger.now + LEASE))
        );
    }

    #[test]
    fn an_acknowledgement_is_woken_once() {
        let mut ledger = TestLedger::default();
        let id = ledger.outage(TestLedger::acknowledge);
        assert!(ledger.claim_acknowledgement(id).is_none());
        let woken = [(); 2].map(|()| ledger.apply(|transaction, _| wake_acknowledgement(transaction, id)));
        assert_eq!(woken, [Woken::Rung(Ring::Acknowledgement(id)), Woken::NotParked]);
    }
}
