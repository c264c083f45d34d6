//! The index says that some work may be overdue.

use gridpost_domain::{MessageId, Rules};

use crate::acknowledgement::AckJob;
use crate::draft::{Applied, Draft};
use crate::index::Summary;
use crate::message::{Message, Via};
use crate::phase::{Phase, Route, Task};
use crate::work::{Status, Work};

/// Returns whether it was. Either way its entry moves on to the time at which it next will be.
pub fn ring_again(draft: &mut Draft, (rules, config_version): (&impl Rules, u64), summary: &Summary) -> Applied<bool> {
    if summary.is_acknowledgement() {
        return ring_for_acknowledgement(draft, summary.id);
    }
    let Some(mut message) = draft.get::<Message>(Message::key_of(summary.id))? else { return Ok(false) };
    let Phase::Active(mut task, mut work @ Work { status: Status::Due(_) | Status::Running { .. }, .. }) =
        message.phase()?
    else {
        return Ok(false);
    };
    let is_overdue = work.take_sweep(draft.now);
    // A removed receiver has no queue to ring. `process` takes the message, and fails it if that is still so.
    if let Task::Send(_, Route { pair, via: via @ Via::ReceiverQueue }) = &mut task
        && is_overdue
        && rules.allows(&pair.receiver, message.namespace()).is_none()
        && message.config_version <= config_version
    {
        *via = Via::Process;
    }
    message.enter(Phase::Active(task, work));
    draft.ring(message.ringing().filter(|_| is_overdue));
    draft.save(&message);
    Ok(is_overdue)
}

fn ring_for_acknowledgement(draft: &mut Draft, id: MessageId) -> Applied<bool> {
    draft.prefetch([Message::key_of(id), AckJob::key_of(id)])?;
    let host = draft.get::<Message>(Message::key_of(id))?.filter(|message| message.lodged_ack.is_some());
    let Some(mut ack) = host.as_ref().and_then(AckJob::lodged_in).or(draft.get(AckJob::key_of(id))?) else {
        return Ok(false);
    };
    let overdue = ack.work().and_then(|mut work| work.take_sweep(draft.now).then_some(work));
    let is_overdue = overdue.map(|work| ack.set_work(work)).is_some();
    draft.ring(is_overdue.then(|| ack.ringing()));
    match host {
        Some(mut message) => {
            ack.keep(draft, &mut message);
            draft.save(&message);
        }
        None => draft.put(&ack),
    }
    Ok(is_overdue)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::Queue;
    use crate::testing::*;

    #[test]
    fn it_rings_ever_less_often() {
        let mut table = Table::default();
        let id = table.admitted("m", EO);
        let summary = Summary::of(&table.message(id));
        let is_rung_at = |seconds: &u64| {
            table.now = jiff::Timestamp::UNIX_EPOCH + Duration::from_secs(*seconds);
            table.apply(|draft, book| ring_again(draft, (book, 1), &summary))
        };
        assert_eq!(Vec::from_iter((0..500).step_by(10).filter(is_rung_at)), [30, 90, 210, 450]);
    }

    #[test]
    fn a_removed_receivers_message_goes_to_process() {
        let mut table = Table::default();
        let id = table.routed("m", EO);
        let summary = Summary::of(&table.message(id));
        (table.now, table.book.is_removed) = (table.now + LEASE, true);
        table.apply(|draft, book| ring_again(draft, (book, 1), &summary));
        assert_eq!(table.rung(), [Queue::Inbound]);
    }
}
