//! A worker wants to make an attempt to acknowledge.

use gridpost_domain::{Code, Problem, Rules};

use super::claim::{Bid, Claimed, call_to, hub_policy};
use crate::acknowledgement::AckJob;
use crate::breaker::{Passage, Peer};
use crate::draft::{Applied, Draft};
use crate::event::Step;
use crate::item::Entity;
use crate::message::Message;
use crate::work::Park;

/// `batch` names the object in which the request is stored already.
pub fn claim_acknowledgement(
    draft: &mut Draft,
    rules: &impl Rules,
    bid: &Bid,
    (seen, batch): (&AckJob, Option<&str>),
) -> Applied<Option<(AckJob, Claimed)>> {
    let key = Message::key_of(seen.message_id);
    let is_likely_lodged = seen.problem.is_none() && seen.job.attempts == 0;
    let stored: Option<Message> = if is_likely_lodged { draft.get_to_change(key)? } else { draft.get(key)? };
    let (mut message, ack) = match &stored {
        Some(message) => (message.clone(), AckJob::owed_by(draft, message)?),
        None => {
            // Its message has been deleted by hand. Left in place, it would be due for ever.
            draft.delete(seen.key());
            return Ok(None);
        }
    };
    let Some(mut ack) = ack else { return Ok(None) };
    let (policy, token) = (hub_policy(rules, &message), bid.lease.token);
    let claimed = |message, is_probe| Claimed::new(is_probe, message, token, policy.unwrap_or_default());
    if ack.job.is_held_by(token) {
        let is_probe = ack.job.spent == seen.job.spent;
        return Ok(Some((ack, claimed(message, is_probe))));
    }
    let Some(mut work) = ack.work().filter(|_| bid.suits(&ack.job, ack.config_version, draft.now)) else {
        return Ok(None);
    };
    ack.connection = message.hub().map(|hub| hub.connection.clone());
    let passage = match ack.connection.clone().zip(policy) {
        Some((connection, policy)) => call_to(Peer::Hub(connection), &message, &ack.job, policy).passage(draft)?,
        None => Passage::Open,
    };
    let allowance = matches!(passage, Passage::Open).then_some(policy.unwrap_or_default().max_attempts);
    if let Passage::Barred = passage {
        let problem = Problem::new(Code::AckFailed, "its hub counts as down");
        ack.park(Park { tally: work.tally, problem, not_before: draft.now });
    } else {
        work.claim(bid.lease, allowance, Step::Acknowledge);
        ack.carry_on(draft.now, &mut message, work);
        message.ack_batch = batch.map(str::to_owned).or(message.ack_batch);
    }
    ack.keep(draft, &mut message);
    if stored.as_ref() != Some(&message) {
        draft.save(&message);
    }
    Ok(ack.job.is_held_by(token).then(|| (ack, claimed(message, allowance.is_none()))))
}
