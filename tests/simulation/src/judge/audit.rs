//! The audit bucket tells each message's whole story, under its own tenant.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_domain::Code;
use gridpost_ledger::{Happened, Step};
use gridpost_pipeline::audit::AuditItem;

use super::{Journey, Judge};
use crate::story::Deed;

impl Judge<'_> {
    pub(super) fn audit_items(&mut self) -> Vec<AuditItem> {
        let mut items = BTreeMap::new();
        for (key, blob) in &self.state.audit {
            for item in serde_json::Deserializer::from_slice(&blob.bytes).into_iter::<AuditItem>().map(Result::unwrap) {
                let is_misplaced = !key.starts_with(&format!("audit/namespace={}/", item.namespace_id));
                // A message that comes back to a namespace is written there again, without its earlier details.
                let is_redacted = |item: &AuditItem| {
                    matches!(item.event.happened, Happened::Retried { settled_namespace_id: None, .. })
                        || format!("{:?}", item.event).contains("(left out")
                };
                let earlier = items.insert((item.namespace_id.clone(), item.audit_id), item.clone());
                if is_misplaced
                    || earlier.is_some_and(|it| it.event != item.event && !is_redacted(&it) && !is_redacted(&item))
                {
                    self.broken.push(format!("an audit item is misplaced, or has two contents: {}", item.message_id));
                }
            }
        }
        items.into_values().collect()
    }

    pub(super) fn audit(&mut self, journey: &Journey<'_>) {
        let original = journey.audit.iter().filter(|item| item.message_id == journey.id);
        let Some(last) = original.max_by_key(|item| item.event.number) else {
            let was_never_unpacked = journey.did(|act| act.deed == Deed::CancelledItsArchive);
            return self.demand(journey.is_refused_at_the_door() || was_never_unpacked, "it has no audit", journey);
        };
        let (own, elsewhere): (Vec<_>, Vec<_>) =
            journey.audit.iter().partition(|it| it.namespace_id == last.namespace_id);
        let is_with_tenant =
            journey.calls.iter().all(|it| it.headers["Gridpost-Namespace"] == last.namespace_id.as_str());
        // Items lie under another namespace only if the message failed there, and moved on a retry.
        let may_have_moved = journey.retries(None) > 0
            || self.state.story.has_moved(journey.document)
            || journey.did(|act| matches!(act.deed, Deed::Settled(_)));
        // A poll resumes a failed fetch by itself. Until then, the mailbox's tenant has had only the story of its gets.
        let is_about_a_get = |item: &&AuditItem| {
            let is_fetch = matches!(
                item.event.happened,
                Happened::Received { .. }
                    | Happened::AttemptFailed { step: Step::Fetch, .. }
                    | Happened::Failed { step: Step::Fetch, .. }
                    | Happened::AttemptFailed { code: Code::StorageUnavailable, .. }
            );
            is_fetch && item.namespace_id == item.polled_namespace_id.0
        };
        let has_failed_there = elsewhere.iter().any(|item| matches!(item.event.happened, Happened::Failed { .. }));
        let is_resumed = has_failed_there && elsewhere.iter().all(is_about_a_get);
        // A restore may give a failed message one more turn, which counts as a retry.
        let has_had_another_turn = has_failed_there && self.state.story.forgotten.is_some();
        self.demand(
            is_with_tenant && (elsewhere.is_empty() || may_have_moved || is_resumed || has_had_another_turn),
            "another tenant has its audit",
            journey,
        );

        let ids: BTreeSet<_> = journey.calls.iter().map(|call| call.message_id).chain([journey.id]).collect();
        for id in ids {
            let events: Vec<_> = own.iter().filter(|item| item.message_id == id).map(|item| &item.event).collect();
            let numbers: BTreeSet<u32> = events.iter().map(|event| event.number).collect();
            let is_end = |happened: &Happened| match happened {
                Happened::Delivered { .. } | Happened::Rejected(_) | Happened::Cancelled { .. } => true,
                Happened::Routed { deliveries } => deliveries.len() > 1,
                _ => false,
            };
            let is_whole =
                numbers.into_iter().eq(1..=events.len() as u32) && events.iter().any(|it| is_end(&it.happened));
            self.demand(is_whole, "its audit is incomplete", journey);
            let claims = events.iter().filter(|event| matches!(event.happened, Happened::Delivered { .. })).count();
            let has_landed = journey.calls.iter().any(|call| call.message_id == id && call.landed_at.is_some());
            self.demand(claims <= usize::from(has_landed), "its audit has a delivery too many", journey);
        }
    }
}
