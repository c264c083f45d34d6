//! A delivery that holds readings which `reassign` takes must not land after their withdrawal. It is stopped, and what
//! its namespace keeps of it goes in a message of its own.

use std::collections::BTreeMap;
use std::time::Duration;

use gridpost_decide::entries_of;
use gridpost_domain::{MessageId, Tenure};
use gridpost_ledger::commands::Stopped;
use gridpost_ledger::{Cause, Consignment, Message, PointEntry, Resend, Result, Routed, commands};
use gridpost_runtime::{Invocation, ResendOrder, Store};

use crate::found::branch_ids;

const LOOKS: u32 = 10;
const BETWEEN_LOOKS: Duration = Duration::from_millis(250);

/// `taken` are entries of the message `id`, each with the time that its namespace loses.
///
/// Stopping one delivery starts the next in its lane, which the last check ends at once. So that is waited for.
pub(crate) async fn stop_deliveries(
    invocation: &Invocation<'_>,
    operator: &str,
    id: MessageId,
    taken: &[(&PointEntry, &Tenure)],
) -> Result<Stopped> {
    for _ in 0..LOOKS {
        if stop_idle_deliveries(invocation, operator, id, taken).await? == Stopped::Yes {
            return Ok(Stopped::Yes);
        }
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
    Ok(Stopped::UnderWay)
}

async fn stop_idle_deliveries(
    invocation: &Invocation<'_>,
    operator: &str,
    id: MessageId,
    taken: &[(&PointEntry, &Tenure)],
) -> Result<Stopped> {
    let store = &invocation.services.store;
    let Some(Routed { consignment, .. }) = &taken[0].0.routed else { return Ok(Stopped::Yes) };
    let mut stopped = Stopped::Yes;
    for delivery in unfinished_deliveries(store, id, consignment).await? {
        if !delivery.can_be_stopped(store.now()) {
            stopped = Stopped::UnderWay;
            continue;
        }
        send_remainder(invocation, operator, &delivery, consignment, taken).await?;
        if store.apply(|transaction| commands::stop_delivery(transaction, delivery.id(), operator)).await?
            == Stopped::UnderWay
        {
            stopped = Stopped::UnderWay;
        }
    }
    Ok(stopped)
}

async fn unfinished_deliveries(store: &Store, id: MessageId, consignment: &Consignment) -> Result<Vec<Message>> {
    let original: Option<Message> = store.get(Message::key_of(id)).await?;
    // A resend's entries name its pairs only once it is routed, which may have happened since they were read.
    let branches = match &original {
        Some(original) => branch_ids(original, &store.whole_history(original).await?),
        None => consignment.pairs.iter().map(|pair| id.branch(pair)).collect(),
    };
    let branches = store.get_many::<Message>(&Vec::from_iter(branches.into_iter().map(Message::key_of))).await?;
    let all = original.into_iter().chain(branches.into_iter().flatten());
    Ok(all.filter(|message| !message.state().is_final() && !message.has_landed()).collect())
}

async fn send_remainder(
    invocation: &Invocation<'_>,
    operator: &str,
    delivery: &Message,
    consignment: &Consignment,
    taken: &[(&PointEntry, &Tenure)],
) -> Result<()> {
    let source = taken[0].0.message_id;
    let mut outlines = invocation.services.entered_payload(consignment).await?.outlines().await?;
    outlines.retain(|outline| !outline.runs.is_empty());
    let entries = entries_of(source, delivery.received_at(), consignment, outlines);
    let gone =
        |(entry, time): &(&'_ PointEntry, &Tenure)| Some((entry.point.clone(), entry.routed.as_ref()?.lost.with(time)));
    let gone = BTreeMap::from_iter(taken.iter().filter_map(gone));
    let mut pieces = Vec::new();
    for entry in entries.iter().filter(|entry| !entry.is_of_key()) {
        let kept = Tenure::from(entry.span).without(gone.get(&entry.point).unwrap_or(&Tenure::NEVER));
        if !kept.is_never() {
            pieces.push((entry, kept));
        }
    }
    if pieces.is_empty() {
        return Ok(());
    }
    let cause = delivery.resend().map_or(Cause::Remainder, |resend| resend.cause);
    let resend = Resend { cause, to: delivery.pair().or(delivery.only_pair()).cloned() };
    let occasion = format!("in place of {}", delivery.id());
    let order =
        ResendOrder { source, consignment, pieces, namespace: &consignment.namespace, resend, by: operator, occasion };
    invocation.resend(&order).await.map(drop)
}
