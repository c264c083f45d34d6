//! A delivery has landed, perhaps on newer values. Whatever it may have undone at its receiver is sent again.
//!
//! A resend keeps its document's rank, which is higher than that of what it follows. So a chain of them ends.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt};
use gridpost_decide::record::Withdrawn;
use gridpost_decide::{AcceptedContent, Overlay, entries_of};
use gridpost_domain::{Interval, LedgerConfig, NamespaceId, Pair, Tenure};
use gridpost_ledger::commands::{Claimed, Want};
use gridpost_ledger::{Cause, Consignment, Message, Outline, PointEntry, Resend, Result, Routed, Run, commands};
use gridpost_runtime::{GRIDPOST, Invocation, Landing, PARALLEL_POINTS, Pieces, ResendOrder, Store};

/// Some of an entry's readings, which a pair must get again.
struct Undone {
    entry: PointEntry,
    time: Tenure,
    pair: Pair,
}

pub(crate) async fn follow_up(
    invocation: &Invocation<'_>,
    claimed: &Claimed,
    pair: &Pair,
    accepted: AcceptedContent,
) -> Result<()> {
    let message = &claimed.message;
    let mut undone = undone_by_delivery(&invocation.store, message, pair, accepted.outlines).await?;
    for withdrawn in &accepted.content.withdrawn {
        undone.extend(undone_by_withdrawal(invocation, message.namespace(), withdrawn).await?);
    }
    let by_source = Pieces::by_source(undone.iter().map(|it| (&it.entry, it.time.clone(), &it.pair)));
    let mut resends = Vec::new();
    for (Pieces { source, consignment, pieces }, pair) in by_source {
        if !resends.is_empty() && !invocation.has_time_for_more() {
            return invocation.store.apply(|transaction| commands::give_back(transaction, claimed, Want::Time)).await;
        }
        let resend = Resend { cause: Cause::FollowUp, to: Some(pair.clone()) };
        let occasion = format!("after {} at {pair}", message.id());
        let order =
            ResendOrder { source, consignment, pieces, namespace: message.namespace(), resend, by: GRIDPOST, occasion };
        resends.extend(invocation.resend(&order).await?);
    }
    invocation.store.apply(|transaction| commands::finish_follow_up(transaction, claimed, &resends)).await
}

async fn undone_by_delivery(
    store: &Store,
    message: &Message,
    pair: &Pair,
    outlines: Vec<Outline>,
) -> Result<Vec<Undone>> {
    let id = message.parent().unwrap_or(message.id());
    let expected = entries_of(id, message.received_at(), &Consignment::of(message, Vec::new(), 0), outlines);
    let undone_of = async |expected: &PointEntry| {
        let mut entries = store.entries_around(&expected.point, expected.span).await?;
        // A branch has neither the rank nor the QoS that its original was entered with.
        let own = entries.iter().find(|entry| entry.message_id == id).and_then(|entry| entry.routed.clone());
        let Some(own) = own else { return Ok(Vec::new()) };
        let is_newer = |other: &Routed| other.consignment.outranks(&own.consignment);
        entries.retain(|entry| entry.routed.as_ref().is_some_and(is_newer));
        last_words(store, own.kept(), &entries, pair).await
    };
    let with_runs = expected.iter().filter(|entry| entry.has_runs());
    futures::stream::iter(with_runs).map(undone_of).buffered(PARALLEL_POINTS).try_concat().await
}

/// It has made its receiver drop everything in that time, also what the namespace has been given since.
async fn undone_by_withdrawal(
    invocation: &Invocation<'_>,
    namespace: &NamespaceId,
    withdrawn: &Withdrawn,
) -> Result<Vec<Undone>> {
    let span = Interval::between(withdrawn.start, withdrawn.end);
    let entries = invocation.store.entries_around(&withdrawn.datasource, span).await?;
    let mut by_stream = BTreeMap::<_, Vec<PointEntry>>::new();
    for entry in &entries {
        let Some(Routed { consignment, .. }) =
            entry.routed.as_ref().filter(|it| it.consignment.namespace == *namespace)
        else {
            continue;
        };
        for pair in consignment.pairs.iter().filter(|pair| !invocation.config().is_hub(pair)) {
            by_stream.entry((&consignment.message_type, pair)).or_default().push(entry.clone());
        }
    }
    let mut undone = Vec::new();
    for ((_, pair), entries) in by_stream {
        let kept = entries.iter().filter_map(|entry| entry.routed.as_ref()).flat_map(Routed::kept);
        let dropped = kept.flat_map(|run| run.cut_to(&span.into())).collect();
        undone.extend(last_words(&invocation.store, dropped, &entries, pair).await?);
    }
    Ok(undone)
}

/// Among the entries that the pair may have had, those with the last word on any of these readings.
async fn last_words(store: &Store, readings: Vec<Run>, entries: &[PointEntry], pair: &Pair) -> Result<Vec<Undone>> {
    let mut candidates = Vec::new();
    for entry in entries {
        let Some(routed) = entry.routed.as_ref().filter(|routed| routed.consignment.pairs.contains(pair)) else {
            continue;
        };
        let kept = routed.kept();
        if !kept.iter().any(|run| readings.iter().any(|reading| run.meets(reading))) {
            continue;
        }
        match store.landing_of(entry.message_id, pair).await? {
            Landing::Certain | Landing::Possible => candidates.push((entry, routed, kept, true)),
            // It will do the job. Any other message that is still to come may yet be cancelled, and then does not count.
            Landing::ToCome if routed.cut_from.is_some() => candidates.push((entry, routed, kept, false)),
            Landing::ToCome | Landing::Never => {}
        }
    }
    candidates.sort_by_key(|(_, routed, _, has_landed)| (Reverse(&routed.consignment.rank), *has_landed));
    let mut overlay = Overlay::on(readings);
    let mut undone = Vec::new();
    for (entry, routed, kept, has_landed) in candidates {
        let time = overlay.add(routed.consignment.rank.document, &kept);
        if has_landed && !time.is_never() {
            undone.push(Undone { entry: entry.clone(), time, pair: pair.clone() });
        }
    }
    Ok(undone)
}
