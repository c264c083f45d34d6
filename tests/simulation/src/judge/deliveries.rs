//! Nothing is lost, repeated without need, or shown to the wrong tenant.

use std::collections::BTreeSet;

use gridpost_domain::{Pair, Qos};
use serde_json::{Value, json};

use super::{Journey, Judge};
use crate::story::{Deed, Response, Sent, Source};
use crate::twin::{Reaction, ReceiverCall};

fn is_body_of(body: &str, document: &Sent, namespace: &str) -> bool {
    let Ok(record) = serde_json::from_str::<Value>(body) else {
        return body.split_once('\n').is_some_and(|(_, element)| element == document.text);
    };
    (&record["fields"]["serial"], &record["datasources"], &record["namespace_id"])
        == (&json!(document.serial.to_string()), &json!(document.points()), &json!(namespace))
}

impl Judge<'_> {
    pub(super) fn deliveries(&mut self, journey: &Journey<'_>) {
        let is_deliverable = journey.document.is_valid() && !journey.is_refused_at_the_door();
        let is_asked_for = |call: &&ReceiverCall| is_deliverable && journey.pairs.contains(&&call.pair);
        self.demand(journey.calls.iter().all(is_asked_for), "it went where no route sends it", journey);
        let keys: BTreeSet<_> = journey.calls.iter().map(|call| (call.message_id, &call.pair)).collect();
        let is_one_to_one = keys.iter().all(|a| keys.iter().all(|b| (a.0 == b.0) == (a.1 == b.1)));
        self.demand(is_one_to_one, "it has not one key for each pair", journey);
        let owed_to = if is_deliverable { Vec::from_iter(&journey.pairs) } else { Vec::new() };
        for pair in owed_to {
            self.leg(journey, pair);
        }
        self.tenant(journey);
    }

    fn leg(&mut self, journey: &Journey<'_>, pair: &Pair) {
        let calls = journey.calls_to(pair);
        let retries = journey.retries(Some(pair));
        let cancelled = journey
            .acts
            .iter()
            .find(|act| matches!(act.deed, Deed::Cancelled { .. }) && act.pair.as_ref() == Some(pair));
        let has_landed = calls.iter().any(|call| call.landed_at.is_some());
        self.demand(has_landed || cancelled.is_some() || journey.cancellation().is_some(), "it was lost", journey);
        let is_after_cancel = |call: &&ReceiverCall| cancelled.is_some_and(|act| call.ends_at() > act.at);
        self.demand(!calls.iter().any(is_after_cancel), "it arrived after it was cancelled", journey);
        let is_best_effort = journey.document.qos() == Qos::BestEffort;
        self.demand(!is_best_effort || calls.len() <= 1 + retries, "best effort was tried twice", journey);

        let mut overruled = 0;
        for (earlier, later) in calls.iter().zip(calls.iter().skip(1)) {
            self.demand(earlier.ends_at() <= later.at, "two calls for it overlapped", journey);
            match earlier.reply {
                _ if self.is_in_doubt(earlier) => {}
                Reaction::Accept | Reaction::AcceptSlowly => {
                    self.demand(false, "it was sent again after a clear yes", journey)
                }
                Reaction::Refuse => overruled += 1,
                Reaction::Busy(Some(wait)) if later.at + 2 * self.state.skew < earlier.at + wait => overruled += 1,
                _ => {}
            }
        }
        // After a restore, one from another source may be ahead of it in its queue. Then it gets a turn again.
        let turns = retries + usize::from(self.state.story.forgotten.is_some());
        self.demand(overruled <= turns, "it was sent again after a no, or too soon", journey);
    }

    fn tenant(&mut self, journey: &Journey<'_>) {
        let state = self.state;
        let document = journey.document;
        let mut allowed: BTreeSet<&str> =
            state.story.eras_of(document).filter_map(|it| it.owner_of(document)).collect();
        for act in state.story.acts.iter().filter(|act| act.of == document.id || act.of == journey.id) {
            if let Deed::Settled(namespace) = &act.deed
                && state.story.eras_of(document).any(|era| era.is_harmless_for(namespace.as_str(), document))
            {
                allowed.insert(namespace.as_str());
            }
        }
        let record_of = |id, name: &str| state.data.get(&format!("records/namespace={name}/{id}.json.gz"));
        let holders: Vec<&str> = ["a", "b", "c"].into_iter().filter(|it| record_of(journey.id, it).is_some()).collect();
        let is_rightly_held = |name: &&str| {
            let record = String::from_utf8_lossy(&record_of(journey.id, name).unwrap().bytes);
            let is_with_original = record_of(document.id, name).is_some()
                || !state.story.stores_records()
                || state.story.has_moved(document)
                || journey.did(|act| matches!(act.deed, Deed::Settled(_)));
            allowed.contains(name) && is_body_of(&record, document, name) && is_with_original
        };
        self.demand(
            holders.len() <= 1 && holders.iter().all(is_rightly_held),
            "the wrong tenant has its record",
            journey,
        );
        for call in &journey.calls {
            let namespace = call.headers["Gridpost-Namespace"].as_str();
            // The audit's judge sees that all its calls name one namespace.
            let is_rightful = holders.is_empty() && !state.story.stores_records() && allowed.contains(namespace);
            self.demand(holders == [namespace] || is_rightful, "it was sent for the wrong tenant", journey);
            let mut eras = state.story.eras_between(state.lives[call.life].began_at, call.at);
            let is_its_own = eras.any(|era| era.is_harmless_for(namespace, document));
            self.demand(is_its_own, "it was sent after its point had become another's", journey);
            let is_whole = is_body_of(&String::from_utf8_lossy(&call.body), document, namespace);
            self.demand(is_whole, "a receiver got another body", journey);
            let is_marked = call.headers.contains_key("Gridpost-Replay-Of");
            self.demand(is_marked == journey.is_replay, "it is not clear whether it is a replay", journey);
        }
        let Source::Submitter(responses) = &document.source else { return };
        for response in responses {
            let is_own = !matches!(response, Response::Reply(body) if !is_body_of(body, document, document.namespace));
            self.demand(is_own, "its caller got the answer to another message", journey);
        }
    }
}
