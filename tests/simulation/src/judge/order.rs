//! No call lands after one for a later message of its queue: neither a first arrival nor a repeat.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_domain::{MessageId, Qos};

use super::{Journey, Judge};

impl Judge<'_> {
    pub(super) fn order(&mut self, journeys: &BTreeMap<MessageId, Journey<'_>>) {
        let calls = journeys.values().flat_map(|journey| journey.calls.iter().map(move |call| (journey, *call)));
        let mut landed: Vec<_> = calls.filter(|(_, call)| call.landed_at.is_some()).collect();
        landed.sort_by_key(|(_, call)| call.landed_at);
        // What a restore has forgotten is sent again from its start, and receivers drop those repeats by their keys.
        let mut forgotten = BTreeSet::new();
        landed.retain(|(_, call)| {
            let is_repeat = forgotten.contains(&call.message_id);
            forgotten.extend(self.state.story.is_forgotten(call.at).then_some(call.message_id));
            !is_repeat
        });
        let mut latest = BTreeMap::new();
        let mut first_landings = BTreeMap::new();
        for (journey, call) in landed {
            let document = journey.document;
            let is_ordered = journey.document.qos() == Qos::ExactlyOnceInOrder;
            let has_own_queue = call.headers.get("Gridpost-Queue-Name").map(String::as_str) == Some(document.queue());
            self.demand(!is_ordered || has_own_queue, "it went under another queue name", journey);
            // Anything else keeps order only among its own branches for one receiver.
            let queue = if is_ordered && !journey.is_replay {
                Ok((document.is_from_hub(), document.namespace, document.queue()))
            } else {
                Err(journey.id)
            };
            let rank = (document.serial, *first_landings.entry(call.message_id).or_insert(call.landed_at));
            let before = latest.insert((queue, &call.headers["Gridpost-Namespace"], &call.pair.receiver), rank);
            self.demand(before.is_none_or(|before| before <= rank), "it was overtaken, or overtook", journey);
        }
    }
}
