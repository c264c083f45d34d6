//! The changes of phase that several commands make. The command saves the message.

use gridpost_domain::{LedgerConfig, Pair, Qos};

use crate::collecting::seal;
use crate::event::Happened;
use crate::identity::stop_counting;
use crate::lane;
use crate::lane::LaneName;
use crate::message::Message;
use crate::phase::{Ending, Finish, Needless, Outbound, Phase, Place, Task, Via};
use crate::transaction::{Applied, Transaction};
use crate::work::{Status, Tally, Work};

/// Stores what its work has come to. An EOIO message that has failed keeps its place, and so holds its successors.
pub(crate) fn carry_on(transaction: &mut Transaction, message: &mut Message, task: Task, work: Work) -> Applied<()> {
    if let Status::Failed(problem) = &work.status {
        transaction.effects.failures.push(problem.code);
        message.note(transaction.now, Happened::failed(message.step(), problem));
    }
    take_up(transaction, message, task, work)
}

/// As [`carry_on`], for an outcome that its history has already.
pub(crate) fn take_up(transaction: &mut Transaction, message: &mut Message, mut task: Task, work: Work) -> Applied<()> {
    if let Status::Failed(_) = work.status {
        message.release_audit();
        // Its submitter is told of the failure, and will send it again.
        let is_submission = message.hub().is_none() && message.part_of().is_none() && message.packed().is_none();
        if message.qos() == Qos::BestEffort && is_submission {
            stop_counting(transaction, message)?;
        }
        let was_turned_away = message.sent().is_some_and(|sent| !sent.was_taken && !sent.is_repeated);
        if was_turned_away && work.tally.refusals == work.tally.attempts {
            stop_counting(transaction, message)?;
        }
        if !message.is_ordered() {
            lane::leave(transaction, message.id, task.take_place())?;
        }
    }
    message.phase = Phase::Active(task, work);
    Ok(())
}

/// Passes an EO message that `process` was sending itself to its receiver's queue.
pub(crate) fn hand_over(transaction: &mut Transaction, message: &mut Message) -> Applied<()> {
    if message.qos() != Qos::ExactlyOnce {
        return Ok(());
    }
    if let Phase::Active(Task::Send(place, outbound), _) | Phase::Parked(place, outbound, _) = &mut message.phase
        && matches!(outbound.via, Via::Process | Via::ProcessThenReceiverQueue)
    {
        outbound.via = Via::ReceiverQueue;
        lane::leave(transaction, message.id, place.take())?;
        transaction.ring(message.ringing());
    }
    Ok(())
}

pub(crate) fn finish(transaction: &mut Transaction, message: &mut Message, ending: Ending) -> Applied<()> {
    seal(transaction, message)?;
    let place = message.place().cloned();
    let tally = match message.phase.task() {
        Some(Task::FollowUp(_, follow_up)) => Tally { attempts: follow_up.attempts, ..Tally::default() },
        _ => message.phase.tally(),
    };
    message.phase = Phase::Done(Finish { ending, pair: message.pair().cloned(), tally });
    message.may_land_late = false;
    message.keep_until = Some(transaction.end_of_retention());
    message.tenancy.checked_under = None;
    message.release_audit();
    lane::leave(transaction, message.id, place)
}

pub(crate) fn finish_as_needless(
    transaction: &mut Transaction,
    message: &mut Message,
    needless: Needless,
) -> Applied<()> {
    let event = match needless {
        Needless::CopyOf(of) => Happened::Duplicate { duplicate_of: of },
        Needless::SupersededBy(newer) => Happened::Superseded { superseded_by: newer },
    };
    message.note(transaction.now, event);
    finish(transaction, message, needless.ending())
}

/// An operator has seen to a rejection that its sender never heard of. It stops raising the alarm, and can expire.
pub(crate) fn mark_heard(transaction: &Transaction, message: &mut Message) {
    if let Phase::Done(Finish { ending: Ending::Rejected { is_unheard: is_unheard @ true, .. }, .. }) =
        &mut message.phase
    {
        *is_unheard = false;
        message.keep_until = Some(transaction.end_of_retention());
    }
}

/// Lines a message up for its pair. `place` is its inbound one.
pub(crate) fn send_out(
    transaction: &mut Transaction,
    message: &mut Message,
    mut place: Option<Place>,
    outbound: Outbound,
) -> Applied<()> {
    // Only a message that `process` keeps sending itself stays in, and blocks, its inbound queue.
    if outbound.via != Via::Process {
        lane::leave(transaction, message.id, place.take())?;
    }
    match message.queue_name().cloned() {
        Some(queue) if message.is_ordered() => {
            let namespace = message.namespace().clone();
            let receiver = outbound.pair.receiver.clone();
            lane::join(transaction, message, &LaneName::ToReceiver(&namespace, &receiver, &queue), Some(outbound))?;
        }
        _ => lane::start(transaction, message, place, Some(outbound)),
    }
    Ok(())
}

impl Outbound {
    /// By `via`, unless it takes a hub's keys.
    pub(crate) fn to(config: &impl LedgerConfig, pair: &Pair, via: Via) -> Self {
        Self { pair: pair.clone(), via: if config.is_hub(pair) { Via::Hub } else { via } }
    }
}
