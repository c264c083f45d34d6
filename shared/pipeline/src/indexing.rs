//! Enters an accepted message in the index by point, and marks each delivery that may put an old value last.
//!
//! Whichever of two messages is entered second sees the first. If that is the older, it marks itself. If it is the
//! newer, it marks those deliveries of the older that have not landed, and that it will not queue behind.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt};
use gridpost_domain::{LedgerConfig, MessageId, Pair, PlannedDelivery};
use gridpost_ledger::commands::{Claimed, Want};
use gridpost_ledger::{Message, PointEntry, Result, Routed, Routing, commands};
use gridpost_runtime::{Invocation, PARALLEL_POINTS, Store};

const POINTS_PER_BATCH: usize = 1000;

#[derive(PartialEq, Eq)]
pub(crate) enum Entered {
    All,
    LeftToNextAttempt,
}

/// Of other messages that share a reading and a pair with this one.
#[derive(Default)]
struct Rivals {
    older: BTreeSet<(MessageId, Pair)>,
    has_newer: bool,
}

pub(crate) async fn enter(
    invocation: &Invocation<'_>,
    claimed: &Claimed,
    message: &Message,
    routing: &Routing,
    entries: &[PointEntry],
) -> Result<Entered> {
    let store = &invocation.store;
    let mut entered = routing.points_entered.min(entries.len());
    for batch in entries[entered..].chunks(POINTS_PER_BATCH) {
        if entered > routing.points_entered && !invocation.has_time_for_more() {
            store
                .apply(|transaction| commands::give_back(transaction, claimed, Want::TimeForPoints { entered }))
                .await?;
            return Ok(Entered::LeftToNextAttempt);
        }
        let rivals = enter_batch(invocation, batch).await?;
        mark(store, claimed, message, &message.deliveries(routing), rivals).await?;
        entered += batch.len();
    }
    let mut with_readings = entries.iter().filter(|entry| entry.has_runs() && !entry.is_of_key()).peekable();
    if with_readings.peek().is_some() {
        let spans = with_readings.map(|entry| (entry.point.clone(), entry.span));
        store.doubt_if_owners_changed(message.checked_under().unwrap_or(0), spans).await?;
    }
    Ok(Entered::All)
}

async fn enter_batch(invocation: &Invocation<'_>, batch: &[PointEntry]) -> Result<Rivals> {
    let store = &invocation.store;
    let enter_and_look = async |entry: &PointEntry| {
        store.enter_point(entry).await?;
        let Some(own) = entry.routed.as_ref().filter(|_| entry.has_runs()) else { return Ok(Rivals::default()) };
        let pairs = Vec::from_iter(own.consignment.pairs.iter().filter(|pair| !invocation.config().is_hub(pair)));
        if pairs.is_empty() || !own.consignment.competes_with(&own.consignment) {
            return Ok(Rivals::default());
        }
        Result::Ok(rivals_among(&store.entries_around(&entry.point, entry.span).await?, own, &pairs))
    };
    let mut each = futures::stream::iter(batch).map(enter_and_look).buffer_unordered(PARALLEL_POINTS);
    let mut all = Rivals::default();
    while let Some(rivals) = each.try_next().await? {
        all.older.extend(rivals.older);
        all.has_newer |= rivals.has_newer;
    }
    Ok(all)
}

fn rivals_among(entries: &[PointEntry], own: &Routed, pairs: &[&Pair]) -> Rivals {
    let mut rivals = Rivals::default();
    for entry in entries {
        let Some(other) = entry.routed.as_ref().filter(|other| other.meets(own)) else { continue };
        for pair in other.consignment.pairs.iter().filter(|pair| pairs.contains(pair)) {
            if own.consignment.outranks(&other.consignment) {
                rivals.older.insert((entry.message_id, pair.clone()));
            }
            rivals.has_newer |= other.consignment.outranks(&own.consignment);
        }
    }
    rivals
}

async fn mark(
    store: &Store,
    claimed: &Claimed,
    message: &Message,
    deliveries: &[PlannedDelivery],
    rivals: Rivals,
) -> Result<()> {
    if rivals.has_newer {
        store.apply(|transaction| commands::mark_late(transaction, claimed)).await?;
    }
    let mark_one = async |(older, pair): &(MessageId, Pair)| {
        let Some(delivery) = deliveries.iter().find(|delivery| delivery.target.pair == *pair) else { return Ok(()) };
        store.apply(|transaction| commands::mark_overtaken(transaction, *older, message, delivery)).await
    };
    futures::stream::iter(&rivals.older).map(mark_one).buffer_unordered(PARALLEL_POINTS).try_collect().await
}
