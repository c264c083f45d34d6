//! A message may need an operator only for a cause that the seed has.

use std::collections::BTreeMap;

use gridpost_domain::{MessageId, Qos};
use gridpost_ledger::{Happened, Queue, Step};

use super::{Journey, Judge};
use crate::story::{Deed, Era};
use crate::twin::{Call, Function, GetReply, Life, Reaction};

/// Of the fixture's connections.
const HUB_ATTEMPTS: usize = 4;
const CRASHES_OF_A_POISON: usize = 5;
/// This many failed calls in a row make the ledger count as unavailable.
const FAULTS_TO_GIVE_UP: u32 = 4;
const ANY_NUMBER: usize = usize::MAX;

impl Judge<'_> {
    pub(super) fn causes(&mut self, journey: &Journey<'_>) {
        // A message that moved has its early items twice.
        let mut failures: BTreeMap<(MessageId, u32), (Step, &str)> = BTreeMap::new();
        for item in &journey.audit {
            if let Happened::Failed { step, code, .. } = &item.event.happened {
                failures.insert((item.message_id, item.event.number), (*step, code.as_str()));
            }
        }
        for ((id, _), failure @ (step, code)) in &failures {
            let count = failures.iter().filter(|((other, _), it)| other == id && *it == failure).count();
            let causes = self.causes_for(journey, *id, *step, code);
            // After a restore a failure may come a second time, and nobody knows what became of a best-effort call.
            let may_recur = causes > 0 || journey.document.qos() == Qos::BestEffort && *code == "delivery_failed";
            let is_explained =
                count <= causes.saturating_add(usize::from(may_recur && self.state.story.forgotten.is_some()));
            self.demand(is_explained, &format!("it needed an operator for no reason ({code})"), journey);
        }
    }

    /// How many times the seed gives reason for such a failure.
    fn causes_for(&self, journey: &Journey<'_>, id: MessageId, step: Step, code: &str) -> usize {
        let story = &self.state.story;
        let document = journey.document;
        let ever = |is_cause: &dyn Fn(&Era) -> bool| if story.eras_of(document).any(is_cause) { ANY_NUMBER } else { 0 };
        let gets = || self.state.gets.iter().filter(|get| get.message_id == id);
        let is_best_effort = document.qos() == Qos::BestEffort;
        match code {
            "worker_crashed" => self.mishaps(step) / CRASHES_OF_A_POISON,
            "fetch_failed" => {
                let failed = gets().filter(|get| !get.reply.is_usable() || get.received.is_none()).count();
                (failed + self.mishaps(step)) / HUB_ATTEMPTS
            }
            "unknown_message_type" => ever(&|era| document.root() == "Ordered2" && !era.has_second_version)
                .max(gets().filter(|get| get.reply == GetReply::ErrorDocument).count()),
            "foreign_datasource" if step == Step::Deliver => ever(&|_| story.has_moved(document)),
            "mixed_datasources" | "foreign_datasource" | "unknown_datasource" => ever(&|era| {
                let is_harmful =
                    |deed: &Deed| matches!(deed, Deed::Settled(it) if !era.is_harmless_for(it.as_str(), document));
                era.owner_of(document).is_none() || journey.did(|act| is_harmful(&act.deed))
            }),
            "no_receiver" | "best_effort_multiple_receivers" => ever(&|_| !story.is_routable(document)),
            "unknown_receiver" => ever(&|era| journey.pairs.iter().any(|pair| !era.pairs.contains(pair))),
            "unknown_connection" => ever(&|era| !era.has_both_connections && document.namespace == "c"),
            "receiver_paused" => ever(&|era| era.has_pause && is_best_effort && !document.is_from_hub()),
            "receiver_closed" | "receiver_busy" => {
                let terms = story.features.terms;
                let has_terms = !terms.closed.is_empty() || terms.rate.is_some() || terms.is_one_at_a_time;
                ever(&|_| has_terms && is_best_effort && !document.is_from_hub())
            }
            "storage_unavailable" if is_best_effort => self.state.lives.iter().filter(|life| is_hit(life, 1)).count(),
            "delivery_failed" => {
                let calls: Vec<&Call> =
                    journey.calls.iter().filter(|it| it.message_id == id).map(|it| &it.call).collect();
                let attempts = if is_best_effort { 1 } else { story.eras.last().unwrap().max_attempts as usize };
                let mishaps = self.mishaps(step);
                // A denial is final only if it does not follow on a sign of an outage.
                let is_outage = |call: &&&Call| matches!(call.reply, Reaction::Busy(_) | Reaction::Hang);
                let first_calls = calls.iter().take_while(|call| !is_outage(call)).count();
                let denials = calls.iter().enumerate().filter(|(_, call)| call.reply == Reaction::Deny);
                let is_fresh = |number: usize| number < first_calls || mishaps + journey.retries(None) > 0;
                denials.filter(|(number, _)| is_fresh(*number)).count() + refusals_in(&calls, mishaps, attempts)
            }
            "ack_failed" if journey.cancellation() == Some(true) => ANY_NUMBER,
            "ack_failed" => {
                let calls: Vec<&Call> = self.acknowledgements_of(journey).iter().map(|ack| &ack.call).collect();
                ever(&|era| !era.has_both_connections && document.namespace == "c").max(refusals_in(
                    &calls,
                    self.mishaps(step),
                    HUB_ATTEMPTS,
                ))
            }
            _ => 0,
        }
    }

    /// The attempts at this step that can have been spent with no peer seeing them fail.
    fn mishaps(&self, step: Step) -> usize {
        let does_step = |life: &&Life| match &life.function {
            Function::Poll => step == Step::Fetch,
            Function::Reading(Queue::Acknowledgements) => step == Step::Acknowledge,
            Function::Reading(_) | Function::Ingest => matches!(step, Step::Process | Step::Deliver),
            Function::Sweep | Function::Audit | Function::Expire | Function::Command => false,
        };
        let lives = self.state.lives.iter().filter(does_step);
        lives.map(|life| life.missed_calls + usize::from(is_hit(life, FAULTS_TO_GIVE_UP))).sum()
    }
}

fn is_hit(life: &Life, faults: u32) -> bool {
    life.stopped_at.is_some() || life.was_throttled || life.faults >= faults
}

/// The times that a peer said no to the message, or that its attempts can have run out.
fn refusals_in(calls: &[&Call], mishaps: usize, attempts: usize) -> usize {
    let failed = calls.iter().filter(|call| call.is_reply_lost || call.landed_at.is_none()).count();
    calls.iter().filter(|call| call.reply == Reaction::Refuse).count() + (failed + mishaps) / attempts
}
