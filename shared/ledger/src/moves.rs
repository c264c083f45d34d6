//! The changes of phase that several commands make. The command saves the message.

use gridpost_domain::{InboundToOutbound, Qos, Rules, shard_of};

use crate::draft::{Applied, Draft};
use crate::event::Happened;
use crate::lane::{self, LaneName};
use crate::message::{Message, Via};
use crate::phase::{Ending, Phase, Route, Task};
use crate::work::{Status, Work};

/// Hands a message whose payload is stored to `process`.
pub(crate) fn admit(draft: &mut Draft, rules: &impl Rules, message: &mut Message) -> Applied<()> {
    let (connection, queue_name) = (message.hub().map(|hub| hub.connection.clone()), message.queue_name.clone());
    let (namespace, tuning) = (message.polled.0.clone(), rules.tuning());
    let source = connection.as_ref().map_or_else(|| format!("submitter {namespace}"), |id| id.to_string());
    let name = match (message.qos, &queue_name, &connection) {
        (Qos::ExactlyOnceInOrder, Some(queue), Some(connection)) => LaneName::FromConnection(connection, queue),
        (Qos::ExactlyOnceInOrder, Some(queue), None) => LaneName::FromSubmitter(&namespace, queue),
        (Qos::ExactlyOnce, ..) if tuning.inbound_to_outbound == InboundToOutbound::Never => {
            LaneName::Parallel(&source, shard_of(&message.id.to_string(), tuning.inbound_parallel))
        }
        _ => {
            lane::start(draft, message, None, None);
            return Ok(());
        }
    };
    lane::join(draft, message, &name, None)
}

/// Stores what its work has come to. An EOIO message that has failed keeps its place, and so holds its successors.
pub(crate) fn carry_on(draft: &mut Draft, message: &mut Message, mut task: Task, work: Work) -> Applied<()> {
    if let Status::Failed(problem) = &work.status {
        draft.effects.failures.push(problem.code);
        message.note(draft.now, Happened::failed(message.step(), problem));
        message.release_audit();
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
        && *via != Via::ReceiverQueue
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
    message.release_audit();
    lane::leave(draft, message.id, place)
}
