//! No call lands after one for a later message of its queue: neither a first arrival nor a repeat.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_domain::{MessageId, Qos};

use super::{Journey, Judge};
use crate::story::Sent;

impl Judge<'_> {
    /// `recover` puts submissions in order by the times in their stamps, each from another function's clock.
    fn differ_by_clocks_alone(&self, earlier: &Sent, serial_of_later: usize) -> bool {
        let story = &self.state.story;
        let later = &story.documents[serial_of_later];
        let is_recovered = story.forgotten.is_some_and(|(_, restored_at)| later.at <= restored_at);
        let is_close = earlier.answered_at.is_some_and(|at| later.at < at + 2 * self.state.skew);
        is_recovered && is_close && later.serial > earlier.serial
    }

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
            let is_in_order = before.is_none_or(|before| before <= rank || self.differ_by_clocks_alone(document, before.0));
self.demand(is_in_order, "it was overtaken, or overtook", journey);
        }
    }
}
