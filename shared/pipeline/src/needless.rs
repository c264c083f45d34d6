//! A bundle that comes again, or is replayed, is for the owners who lack something. The others are spared their parts.

use futures::{StreamExt, TryStreamExt};
use gridpost_decide::Overlay;
use gridpost_domain::MessageId;
use gridpost_ledger::{Message, Needless, PointEntry, Result, Routed};
use gridpost_runtime::{Landing, PARALLEL_POINTS, Store};

pub(crate) async fn why_needless(store: &Store, message: &Message, entries: &[PointEntry]) -> Result<Option<Needless>> {
    let is_of_replayed_bundle = message.replay().is_some() && message.part_of().is_some() && message.resend().is_none();
    if !is_of_replayed_bundle && !message.completes_document() {
        return Ok(None);
    }
    let judge = async |entry: &PointEntry| {
        let Some(own) = &entry.routed else { return Ok(None) };
        let mut history = store.point_history(&entry.point, entry.span).await?;
        history.entries.retain(|other| !history.void.contains(&other.message_id));
        if is_of_replayed_bundle {
            Result::Ok(newer_at_each_pair(store, own, &history.entries).await?.map(Needless::SupersededBy))
        } else {
            Ok(earlier_copy(own, &history.entries).map(Needless::CopyOf))
        }
    };
    let mut verdicts =
        futures::stream::iter(entries.iter().filter(|entry| entry.has_runs())).map(judge).buffered(PARALLEL_POINTS);
    let mut first = None;
    while let Some(verdict) = verdicts.try_next().await? {
        let Some(needless) = verdict else { return Ok(None) };
        first.get_or_insert(needless);
    }
    Ok(first)
}

/// Only an earlier one counts, or two copies that come at once would each leave it to the other.
fn earlier_copy(own: &Routed, others: &[PointEntry]) -> Option<MessageId> {
    let rank = &own.consignment.rank;
    let is_copy = |other: &Routed| {
        let is_same_version =
            other.consignment.rank.shares_key_with(rank) && other.consignment.rank.version == rank.version;
        let is_same = other.consignment.namespace == own.consignment.namespace && other.values == own.values;
        is_same_version && is_same && other.consignment.rank < *rank
    };
    others.iter().find(|other| other.routed.as_ref().is_some_and(is_copy)).map(|other| other.message_id)
}

/// One of the newer messages, if every pair has had a newer value for every reading.
async fn newer_at_each_pair(store: &Store, own: &Routed, others: &[PointEntry]) -> Result<Option<MessageId>> {
    let mut newer = None;
    for pair in &own.consignment.pairs {
        let mut overlay = Overlay::on(own.runs.clone());
        for (entry, other) in others.iter().filter_map(|entry| Some((entry, entry.routed.as_ref()?))) {
            let consignment = &other.consignment;
            let is_newer = consignment.outranks(&own.consignment) && other.meets(own);
            if is_newer
                && consignment.pairs.contains(pair)
                && store.landing_of(entry.message_id, pair).await? == Landing::Certain
            {
                overlay.add(consignment.rank.document, &other.kept());
                newer.get_or_insert(entry.message_id);
            }
        }
        if !overlay.is_covered() {
            return Ok(None);
        }
    }
    Ok(newer)
}
