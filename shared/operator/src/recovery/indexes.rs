//! Writes again what lies beside a message's item: its entries by point, its counts, and what answers find it by.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt};
use gridpost_decide::record::Withdrawn;
use gridpost_decide::{Case, entries_of, read_again};
use gridpost_domain::{MessageId, Pair, State};
use gridpost_hub::expect_answers_again;
use gridpost_ledger::{Consignment, Event, Happened, Message, PointEntry, Result, commands};
use gridpost_pipeline::unaccepted::enter_unaccepted;
use gridpost_runtime::ports::Blob;
use gridpost_runtime::{Invocation, PARALLEL_POINTS, Pace, StackLookups, as_payload};

use super::leads::{Leads, PARALLEL_MESSAGES};
use super::losses::{take_again, take_from_stopped};

pub(super) async fn enter_all(
    invocation: &Invocation<'_>,
    leads: &Leads,
    restored: &BTreeMap<MessageId, Message>,
) -> Result<()> {
    let has_news = |message: &&Message| message.history().last().is_some_and(|last| last.at >= leads.since);
    let messages = Vec::from_iter(restored.values().filter(has_news));
    let enter = async |message: &&Message| Pace::default().patiently(async || enter(invocation, message).await).await;
    let withdrawn: Vec<Vec<Withdrawn>> =
        futures::stream::iter(&messages).map(enter).buffered(PARALLEL_MESSAGES).try_collect().await?;

    // These need all the entries, and all that answers find their documents by.
    for (message, withdrawn) in messages.into_iter().zip(withdrawn) {
        for withdrawn in withdrawn.iter().filter(|_| message.received_at() >= leads.since) {
            take_again(invocation, message, withdrawn).await?;
        }
        take_from_stopped(invocation, message).await?;
        if message.answer_to().is_some() && message.parent().is_none() && message.replay().is_none() {
            settle_again(invocation, message).await?;
        }
    }
    Ok(())
}

/// Returns what it withdraws.
async fn enter(invocation: &Invocation<'_>, message: &Message) -> Result<Vec<Withdrawn>> {
    let services = invocation.services;
    let history = services.store.whole_history(message).await?;
    for event in &history {
        if let Happened::Sending { connection_id, request_key, .. } = &event.happened {
            expect_answers_again(services, message, connection_id, request_key).await?;
        }
    }
    let is_made = message.resend().is_some() || message.is_withdrawal();
    let pairs = pairs_in(&history);
    let is_entered_by_others = matches!(message.state(), State::Split | State::Unpacked) || message.is_stand_in();
    let is_unaccepted = message.state().is_final() && !is_entered_by_others;
    if message.parent().is_some() || message.payload().is_none() || !(is_made || pairs.is_some() || is_unaccepted) {
        return Ok(Vec::new());
    }
    let payload = match services.payload_of(message).await {
        Err(error) if error.is_missing() => return Ok(Vec::new()),
        payload => payload?,
    };
    // A resend is entered as it is made, since its receiver may have it whatever the audit says.
    let pairs =
        pairs.or_else(|| (is_made && !message.is_shared()).then(|| Vec::from_iter(message.only_pair().cloned())));
    match pairs {
        Some(pairs) => enter_routed(invocation, message, &history, pairs, &payload).await,
        None => enter_unaccepted(invocation, message, &payload, message.datasources()).await.map(|()| Vec::new()),
    }
}

fn pairs_in(history: &[Event]) -> Option<Vec<Pair>> {
    history.iter().find_map(|event| match &event.happened {
        Happened::Routed { deliveries } => Some(deliveries.iter().map(|it| it.target.pair.clone()).collect()),
        _ => None,
    })
}

async fn enter_routed(
    invocation: &Invocation<'_>,
    message: &Message,
    history: &[Event],
    pairs: Vec<Pair>,
    payload: &Blob,
) -> Result<Vec<Withdrawn>> {
    let services = invocation.services;
    let store = &services.store;
    let mut version = message.config_version();
    let mut source = None;
    for event in history {
        match event.happened {
            Happened::Validated { config_version, .. } => version = config_version,
            Happened::Resent { original_message_id, .. } => source = Some(original_message_id),
            _ => {}
        }
    }
    let config = &services.settings.of_version(store, version).await?.config;
    let Ok(accepted) = read_again(config, message, as_payload(payload, message.wrapper())) else {
        return Ok(Vec::new());
    };
    let consignment = Consignment::of(message, pairs, version);
    let mut entries = entries_of(message.id(), message.received_at(), &consignment, accepted.outlines);
    for PointEntry { routed, span, .. } in &mut entries {
        if let Some(routed) = routed {
            routed.cut_from = source.map(|source| (source, *span));
        }
    }
    let entering = futures::stream::iter(&entries).map(|entry| store.enter_point(entry));
    entering.buffer_unordered(PARALLEL_POINTS).try_collect::<()>().await?;
    store.enter_arrivals(&accepted.arrivals).await?;
    if source.is_some() {
        store.note_doubts(entries.iter().filter(|it| !it.is_of_key()).map(|it| (it.point.clone(), it.span))).await?;
    }
    Ok(accepted.content.withdrawn)
}

/// The audit may have the answer's side of a verdict, and not its document's.
async fn settle_again(invocation: &Invocation<'_>, carrier: &Message) -> Result<()> {
    let services = invocation.services;
    let Some(blob) = services.data.get(&carrier.payload_key()).await?.filter(|it| it.marks.erasure.is_none()) else {
        return Ok(());
    };
    let message = &carrier.clone().as_unmatched();
    let lookups = &StackLookups::new(invocation, &carrier.polled().0);
    let payload = as_payload(&blob, carrier.wrapper());
    let case = Case { config: invocation.config(), lookups, message, payload, trusted_signers: &[] };
    let findings = case.decide().await?.findings;
    for answer in &findings.answers {
        services.store.apply(|transaction| commands::settle(transaction, carrier, &findings.placement, answer)).await?;
    }
    Ok(())
}
