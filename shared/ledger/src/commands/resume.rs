//! All messages are restored, and this one is not at rest. It gets ready for a time of which nothing is known.

use gridpost_domain::{Code, MessageId, Problem, Qos, State};

use super::retell::failure_among;
use crate::collecting::seal;
use crate::event::Step;
use crate::message::Message;
use crate::moves::{carry_on, take_up};
use crate::owing::owed_by;
use crate::phase::{Phase, Task};
use crate::ring::Ringing;
use crate::transaction::{Applied, Transaction};
use crate::work::{Tally, Work};

/// Returns its rings, which are of no use before the functions work again.
pub fn resume(transaction: &mut Transaction, id: MessageId) -> Applied<Vec<Ringing>> {
    let Some(mut message) = transaction.get::<Message>(Message::key_of(id))? else { return Ok(Vec::new()) };
    if !message.state().is_final() {
        message.is_recovered = true;
        message.may_land_late = true;
        if let Some(sent) = &mut message.sent {
            sent.is_repeated = true;
        }
        message.tenancy.checked_under = None;
        // It may have gone out in the time that is lost, and its receiver would take more under its name for a repeat.
        seal(transaction, &message)?;
        settle_its_work(transaction, &mut message)?;
        transaction.save(&message);
    }
    let acknowledgement = owed_by(transaction, &message)?.map(|job| job.ringing());
    Ok(message.ringing().into_iter().chain(acknowledgement).collect())
}

fn settle_its_work(transaction: &mut Transaction, message: &mut Message) -> Applied<()> {
    let (task, tally) = match message.phase.clone() {
        _ if message.state() == State::Failed => return Ok(()),
        Phase::Active(task, work) => (task, work.tally),
        Phase::Parked(place, outbound, park) if message.qos() == Qos::BestEffort => {
            (Task::Send(place, outbound), park.tally)
        }
        _ => return Ok(()),
    };
    let is_best_effort = message.qos() == Qos::BestEffort;
    let is_awaited = is_best_effort && message.hub().is_none();
    match (message.step(), failure_among(message.history.iter())) {
        // A poll reads the replies that are stored only for a message that has been tried.
        (Step::Fetch, _) => {
            let tally = Tally { attempts: tally.attempts.max(1), ..tally };
            message.phase = Phase::Active(task, Work::due(tally, transaction.now));
        }
        // Any other that has failed before its delivery is decided again, which puts it in the right lane too.
        (step, Some(problem)) if step == Step::Deliver || is_awaited => {
            take_up(transaction, message, task, Work::failed(tally, problem))?;
        }
        (Step::Deliver, None) if is_best_effort => {
            let detail = "the ledger was restored, and the outcome of its one attempt is unknown";
            carry_on(transaction, message, task, Work::failed(tally, Problem::new(Code::DeliveryFailed, detail)))?;
        }
        _ => message.phase = Phase::Active(task, Work::due(tally, transaction.now)),
    }
    Ok(())
}
