//! The peer that some work was parked for may be back. Each returns the work's ring, if it was still parked.

use gridpost_domain::MessageId;

use crate::acknowledgement::AckJob;
use crate::draft::{Applied, Draft};
use crate::message::Message;
use crate::phase::{Phase, Task};
use crate::ring::Ring;
use crate::work::{Park, Reason, Work};

pub fn wake(draft: &mut Draft, id: MessageId) -> Applied<Option<Ring>> {
    let Some(mut message) = draft.get::<Message>(Message::key_of(id))? else { return Ok(None) };
    let Phase::Parked(place, route, Park { tally, not_before, .. }) = message.phase()? else { return Ok(None) };
    let reason = if not_before > draft.now { Reason::Resting } else { Reason::Fresh };
    let work = Work::due_at(tally, draft.now, not_before.max(draft.now), reason);
    message.enter(Phase::Active(Task::Send(place, route), work));
    draft.ring(message.ringing());
    draft.save(&message);
    Ok(Some(message.ring()))
}

pub fn wake_acknowledgement(draft: &mut Draft, id: MessageId) -> Applied<Option<Ring>> {
    let Some(mut ack) = draft.get::<AckJob>(AckJob::key_of(id))?.filter(|ack| ack.is_parked) else { return Ok(None) };
    let reason = ack.problem.clone().map_or(Reason::Fresh, Reason::Setback);
    ack.set_work(Work::due_at(ack.job.tally(), draft.now, ack.job.due.unwrap_or_default().max(draft.now), reason));
    draft.ring(ack.ringing());
    draft.put(&ack);
    Ok(Some(Ring::Acknowledgement(id)))
}

#[cfg(test)]
mod tests {
    use gridpost_domain::{Code, State};

    use super::*;
    use crate::commands::report_delivery;
    use crate::testing::*;
    use crate::{Fault, Setback};

    #[test]
    fn a_woken_message_keeps_to_the_time_that_its_receiver_asked_for() {
        let mut table = Table::default();
        let id = table.outage(Table::deliver);
        table.now += LEASE;
        let probe = table.claim(id).unwrap();
        let busy = Setback { retry_after: Some(LEASE), ..setback(Code::DeliveryFailed, Fault::Temporary) };
        table.apply(|draft, _| report_delivery(draft, &probe, Err(&busy)));
        assert_eq!([(); 2].map(|()| table.apply(|draft, _| wake(draft, id))), [Some(Ring::Message(id)), None]);
        assert_eq!((table.standing(id), table.message(id).job.due), ((State::Waiting, None), Some(table.now + LEASE)));
    }

    #[test]
    fn an_acknowledgement_is_woken_once() {
        let mut table = Table::default();
        let id = table.outage(Table::acknowledge);
        assert!(table.claim_acknowledgement(id).is_none());
        let woken = [(); 2].map(|()| table.apply(|draft, _| wake_acknowledgement(draft, id)));
        assert_eq!(woken, [Some(Ring::Acknowledgement(id)), None]);
    }
}
