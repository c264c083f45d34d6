//! The promises of `docs/guarantees.md`, checked against what the hub, the receivers and the buckets saw.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_domain::{AckState, MessageId, Qos, State as MessageState};
use gridpost_pipeline::audit::AuditItem;
use gridpost_pipeline::ledger::{Happened, Message, Step};

use crate::hub::between;
use crate::twin::{HubEntry, ReceiverCall, State};

struct Judge<'a> {
    state: &'a State,
    /// Each item once.
    audit: Vec<AuditItem>,
    broken: Vec<String>,
}

/// For a world in which all work has ended.
pub fn broken_promises(state: &State) -> Vec<String> {
    let lines = state.audit.iter().flat_map(|(key, blob)| {
        serde_json::Deserializer::from_slice(&blob.bytes).into_iter::<AuditItem>().map(move |item| (key, item.unwrap()))
    });
    let (mut audit, mut broken) = (BTreeMap::new(), state.violations.clone());
    for (key, item) in lines {
        let earlier = audit.insert((item.namespace_id.clone(), item.audit_id), item.clone());
        if !key.starts_with(&format!("audit/namespace={}/", item.namespace_id))
            || earlier.is_some_and(|it| it.event != item.event)
        {
            broken.push(format!("an audit item is misplaced, or has two contents: {}", item.message_id));
        }
    }
    let mut judge = Judge { state, audit: audit.into_values().collect(), broken };
    for entry in &state.hub {
        match state.messages.get(&entry.message_id) {
            Some(original) => judge.original(entry, original),
            None => judge.broken.push(format!("lost without a trace: {}", entry.message_id)),
        }
    }
    state.messages.values().for_each(|message| judge.audit_of(message));
    judge.order();
    let leftovers = ["entries#", "fetch#", "acknowledgement#"];
    for item in state.items.values() {
        let is_occupied_lane = item.key.partition.starts_with("lane#") && !item.body.contains("\"head\":null");
        if is_occupied_lane || leftovers.iter().any(|it| item.key.partition.starts_with(it)) {
            judge.broken.push(format!("left in the ledger: {}", item.body));
        }
    }
    judge.broken
}

impl Judge<'_> {
    fn demand(&mut self, holds: bool, promise: &str, id: MessageId) {
        if !holds {
            self.broken.push(format!("{promise}: {id}"));
        }
    }

    fn events(&self, message: &Message) -> Vec<&Happened> {
        let items =
            self.audit.iter().filter(|item| item.message_id == message.id && item.namespace_id == *message.namespace());
        items.map(|item| &item.event.happened).collect()
    }

    fn original(&mut self, entry: &HubEntry, original: &Message) {
        let (id, state, document) = (original.id, self.state, &entry.document);
        let legs: Vec<&Message> =
            state.messages.values().filter(|it| it.parent.unwrap_or(it.id) == id && it.pair.is_some()).collect();
        let calls: Vec<&ReceiverCall> = state.deliveries.iter().filter(|call| call.original == id).collect();
        let is_accepted = !legs.is_empty();
        let is_valid = !document.contains("invalid");
        self.demand(original.state.is_final(), "it never finished", id);
        self.demand(
            is_valid == (original.state != MessageState::Rejected) || original.state == MessageState::Cancelled,
            "the verdict is wrong",
            id,
        );

        // Each route that the document asks for has one leg, and no other exists.
        let letters: BTreeSet<char> =
            legs.iter().filter_map(|leg| leg.pair.as_ref()?.interface.as_str().chars().next()).collect();
        let pairs: BTreeSet<_> = legs.iter().map(|leg| &leg.pair).collect();
        let asked: BTreeSet<char> = between(document, "<to>", "<").unwrap().chars().collect();
        self.demand(
            !is_accepted || letters == asked && pairs.len() == legs.len(),
            "its branches are not its routes",
            id,
        );
        self.demand(
            is_accepted || matches!(original.state, MessageState::Rejected | MessageState::Cancelled),
            "it went nowhere",
            id,
        );
        for leg in &legs {
            let own: Vec<_> = calls.iter().filter(|call| call.pair == *leg.pair.as_ref().unwrap()).collect();
            let events = self.events(leg);
            let retries =
                events.iter().filter(|it| matches!(it, Happened::Retried { step: Step::Deliver, .. })).count();
            let cancelled = events.iter().any(|it| matches!(it, Happened::Cancelled { step: Step::Deliver, .. }));
            self.demand(cancelled || own.iter().any(|call| call.landed_at.is_some()), "lost on the way out", leg.id);
            self.demand(
                own.iter().all(|call| call.headers["Idempotency-Key"] == leg.id.to_string()),
                "repeated under another key",
                leg.id,
            );
            self.demand(own.len() <= leg.job.attempts as usize, "a call was not counted", leg.id);
            self.demand(leg.qos != Qos::BestEffort || own.len() <= 1 + retries, "best effort was tried twice", leg.id);
        }

        let records: Vec<&String> =
            state.data.keys().filter(|key| key.starts_with("records/") && key.contains(&id.to_string())).collect();
        self.demand(
            records == Vec::from_iter(original.record_key().filter(|_| is_accepted).as_ref()),
            "its record is missing or misplaced",
            id,
        );
        let owners: &[&str] = match (
            original.polled.0.as_str(),
            document.matches("<datasource>").count(),
            between(document, "<datasource>", "<"),
        ) {
            ("a", 1, Some("a1")) => &["a"],
            ("a", 1, Some("b1")) => &["b"],
            ("a", 1, Some("moving")) => &["a", "b"],
            ("c", 1, Some("c1")) => &["c"],
            _ => &[],
        };
        self.demand(
            !is_accepted || owners.contains(&original.namespace().as_str()),
            "it lies under the wrong namespace",
            id,
        );
        self.demand(
            calls.iter().all(|call| call.headers["Gridpost-Namespace"] == original.namespace().as_str()),
            "it was sent for the wrong namespace",
            id,
        );
        self.acknowledgement(entry, original, is_accepted);
    }

    fn acknowledgement(&mut self, entry: &HubEntry, original: &Message, is_accepted: bool) {
        let id = original.id;
        let sent: Vec<_> = self.state.acknowledgements.iter().filter(|ack| ack.message_id == id).collect();
        let documents: BTreeSet<&String> = sent.iter().map(|ack| &ack.document).collect();
        let is_owed = is_accepted || original.state == MessageState::Rejected || original.ack == Some(AckState::Sent);
        self.demand(documents.len() == usize::from(is_owed), "it has not exactly one acknowledgement", id);
        let from_poller = format!("<SenderID>{}<", entry.mailbox);
        self.demand(
            sent.iter().all(|ack| ack.mailbox == entry.mailbox && ack.document.contains(&from_poller)),
            "the wrong party answered",
            id,
        );
        self.demand(
            documents.iter().all(|it| it.contains("<code>000<") == is_accepted),
            "its acknowledgement has the wrong verdict",
            id,
        );
    }

    fn audit_of(&mut self, message: &Message) {
        let (own, elsewhere): (Vec<&AuditItem>, Vec<_>) = self
            .audit
            .iter()
            .filter(|item| item.message_id == message.id)
            .partition(|item| item.namespace_id == *message.namespace());
        let numbers: BTreeSet<u32> = own.iter().map(|item| item.event.number).collect();
        let is_complete = numbers == (1..=message.history.last().map_or(0, |event| event.number)).collect();
        // Items lie under another namespace only if the message failed there, and moved on a retry.
        let may_have_moved =
            elsewhere.is_empty() || own.iter().any(|item| matches!(item.event.happened, Happened::Retried { .. }));
        self.demand(is_complete, "its audit is incomplete", message.id);
        self.demand(may_have_moved, "it is audited under another namespace", message.id);
    }

    /// No call lands after one for a later message of its queue: neither a first arrival nor a repeat.
    fn order(&mut self) {
        let mut landed: Vec<&ReceiverCall> =
            self.state.deliveries.iter().filter(|call| call.landed_at.is_some()).collect();
        landed.sort_by_key(|call| call.landed_at);
        let mut latest = BTreeMap::new();
        for call in landed {
            let (position, entry) =
                self.state.hub.iter().enumerate().find(|(_, entry)| entry.message_id == call.original).unwrap();
            let is_ordered = entry.root == "Ordered";
            let queue = if is_ordered { between(&entry.document, "<queue>", "<").unwrap() } else { &entry.hub_id };
            let key = (&call.headers["Gridpost-Namespace"], &call.pair.receiver, &entry.mailbox, queue);
            let rank = (position, self.state.messages[&call.message_id].ordinal);
            let is_in_order = latest.insert(key, rank).is_none_or(|before| before <= rank);
            self.demand(is_in_order, "it was overtaken", call.message_id);
        }
    }
}
