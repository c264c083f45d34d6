//! The changes of phase that several commands make. The command saves the message.

use gridpost_domain::{Pair, Qos, Rules};

use crate::draft::{Applied, Draft};
use crate::event::Happened;
use crate::identity::{withdraw, withdraw_refused};
use crate::lane::{self, LaneName};
use crate::message::{Message, Place, Via};
use crate::phase::{Ending, Phase, Route, Task};
use crate::work::{Status, Work};

/// Stores what its work has come to. An EOIO message that has failed keeps its place, and so holds its successors.
pub(crate) fn carry_on(draft: &mut Draft, message: &mut Message, mut task: Task, work: Work) -> Applied<()> {
    if let Status::Failed(problem) = &work.status {
        draft.effects.failures.push(problem.code);
        message.note(draft.now, Happened::failed(message.step(), problem));
        message.release_audit();
        // Its submitter is told of the failure, and will send it again.
        if message.qos == Qos::BestEffort && message.hub().is_none() {
            withdraw(draft, message)?;
        }
        let was_turned_away = message.sent.as_ref().is_some_and(|sent| !sent.was_taken && !sent.is_repeated);
        if was_turned_away && work.tally.refusals == work.tally.attempts {
            withdraw_refused(draft, message)?;
        }
        if message.qos != Qos::ExactlyOnceInOrder {
            lane::leave(draft, message.id, task.take_place())?;
        }
    }
    message.enter(Phase::Active(task, work));
    Ok(())
}

/// Passes an EO message that `process` was sending itself to its receiver's queue.
pub(crate) fn hand_over(draft: &mut Draft, message: &mut Message) -> Applied<()> {
    let mut phase = message.phase()?;
    if let Phase::Active(Task::Send(place, Route { via, .. }), _) | Phase::Parked(place, Route { via, .. }, _) =
        &mut phase
        && matches!(via, Via::Process | Via::ProcessThenReceiverQueue)
        && message.qos == Qos::ExactlyOnce
    {
        *via = Via::ReceiverQueue;
        lane::leave(draft, message.id, place.take())?;
        message.enter(phase);
        draft.ring(message.ringing());
    }
    Ok(())
}

pub(crate) fn finish(draft: &mut Draft, message: &mut Message, ending: Ending) -> Applied<()> {
    let (place, tally) = (message.place.clone(), message.job.tally());
    message.enter(Phase::Done(ending, tally));
    message.keep_until = Some(draft.now + draft.retention);
    message.checked = None;
    message.release_audit();
    lane::leave(draft, message.id, place)
}

/// Lines a message up for its pair. `place` is its inbound one.
pub(crate) fn send_out(
    draft: &mut Draft,
    message: &mut Message,
    mut place: Option<Place>,
    route: Route,
) -> Applied<()> {
    // Only a message that `process` keeps sending itself stays in, and blocks, its inbound queue.
    if route.via != Via::Process {
        lane::leave(draft, message.id, place.take())?;
    }
    let (namespace, receiver) = (message.namespace().clone(), route.pair.receiver.clone());
    match message.queue_name.clone().filter(|_| message.qos == Qos::ExactlyOnceInOrder) {
        Some(queue) => lane::join(draft, message, &LaneName::ToReceiver(&namespace, &receiver, &queue), Some(route))?,
        None => lane::start(draft, message, place, Some(route)),
    }
    Ok(())
}

impl Route {
    /// By `via`, unless it takes a hub's keys.
    pub(crate) fn to(rules: &impl Rules, pair: &Pair, via: Via) -> Self {
        Self { pair: pair.clone(), via: if rules.is_hub(pair) { Via::Hub } else { via } }
    }
}
