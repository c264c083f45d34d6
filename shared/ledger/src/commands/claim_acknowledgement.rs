//! A worker wants to make an attempt to acknowledge.

use gridpost_domain::{Code, LedgerConfig, Problem};

use super::claim::{ClaimRequest, Claimed, allowance_of_own_claim, call_to};
use crate::ack_job::{AckJob, AckPhase};
use crate::breaker::{Passage, Peer};
use crate::event::Step;
use crate::item::Entity;
use crate::message::Message;
use crate::owing::{self, owed_by};
use crate::transaction::{Applied, Transaction};
use crate::work::{Allowance, Park};

pub struct ClaimedAck {
    pub job: AckJob,
    pub claim: Claimed,
}

/// `batch` names the object in which the request is stored already.
pub fn claim_acknowledgement(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    request: &ClaimRequest,
    seen: &AckJob,
    batch: Option<&str>,
) -> Applied<Option<ClaimedAck>> {
    let key = Message::key_of(seen.message_id);
    let is_likely_inline = seen.problem().is_none() && seen.tally().attempts == 0;
    let stored: Option<Message> =
        if is_likely_inline { transaction.get_to_change(key)? } else { transaction.get(key)? };
    let Some(stored) = stored else {
        // Its message has been deleted by hand. Left in place, it would be due for ever.
        transaction.delete(seen.key());
        return Ok(None);
    };
    let Some(mut job) = owed_by(transaction, &stored)? else { return Ok(None) };
    let AckPhase::Active(mut work) = job.phase.clone() else { return Ok(None) };
    let configured_policy = config.hub_retry(&job.connection);
    let policy = configured_policy.unwrap_or_default();
    if work.is_held_by(request.lease.token) {
        let allowance = allowance_of_own_claim(seen.tally(), work.tally, policy);
        return Ok(Some(ClaimedAck { job, claim: Claimed::new(stored, request, allowance, policy) }));
    }
    if !request.suits(&work, job.config_version, transaction.now) {
        return Ok(None);
    }

    let passage = match configured_policy {
        Some(policy) => call_to(Peer::Hub(job.connection.clone()), &stored, work.tally, policy).passage(transaction)?,
        // Its connection has been removed, which the attempt will say.
        None => Passage::Open,
    };
    let allowance = if passage == Passage::Open { Allowance::Attempts(policy.max_attempts) } else { Allowance::Probe };
    let mut message = stored.clone();
    if passage == Passage::Barred {
        let problem = Problem::new(Code::AckFailed, "its hub counts as down");
        job.phase = AckPhase::Parked(Park { tally: work.tally, problem, not_before: transaction.now });
    } else {
        work.claim(request.lease, allowance, Step::Acknowledge);
        job.phase = AckPhase::Active(work);
        message.ack_batch = batch.map(str::to_owned).or(message.ack_batch);
    }
    owing::store(transaction, &mut message, &job);
    if message != stored {
        transaction.save(&message);
    }
    if !job.work().is_some_and(|work| work.is_held_by(request.lease.token)) {
        return Ok(None);
    }
    Ok(Some(ClaimedAck { job, claim: Claimed::new(message, request, allowance, policy) }))
}
