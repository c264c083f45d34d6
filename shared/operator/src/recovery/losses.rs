//! Marks again the readings that a `reassign` had taken from a namespace. The next one sees to the rest.

use std::time::Duration;

use gridpost_decide::record::Withdrawn;
use gridpost_decide::{entries_of, read_again};
use gridpost_domain::{Interval, Tenure};
use gridpost_ledger::commands::{self, REASSIGNED};
use gridpost_ledger::{Consignment, Event, Happened, Message, PointEntry, Result};
use gridpost_runtime::{Invocation, as_payload};

/// Between the clocks of a function and an operator.
const CLOCK_MARGIN: Duration = Duration::from_secs(5);

/// Its receiver has dropped these readings. They count as not yet withdrawn.
pub(super) async fn take_again(invocation: &Invocation<'_>, withdrawal: &Message, withdrawn: &Withdrawn) -> Result<()> {
    let store = &invocation.services.store;
    let span = Interval::between(withdrawn.start, withdrawn.end);
    if withdrawal.replay().is_some() {
        return Ok(());
    }
    for entry in store.entries_around(&withdrawn.datasource, span).await? {
        let Some(routed) = entry.routed.as_ref().filter(|it| it.consignment.namespace == *withdrawal.namespace())
        else {
            continue;
        };
        if entry.received_at <= withdrawal.received_at() + CLOCK_MARGIN {
            let time = routed.time().within(&Tenure::from(span));
            store.apply(|transaction| commands::take_readings(transaction, &entry, &time)).await?;
        }
    }
    store.note_doubts([(withdrawn.datasource.clone(), span)].into_iter()).await
}

/// A delivery that was stopped has lost all that no message took over in its place. Its withdrawal may not have been made.
pub(super) async fn take_from_stopped(invocation: &Invocation<'_>, delivery: &Message) -> Result<()> {
    let services = invocation.services;
    let store = &services.store;
    let is_stop = |event: &&Event| matches!(&event.happened, Happened::Cancelled { reason: Some(reason), .. } if reason == REASSIGNED);
    let Some(stop) = delivery.history().iter().find(is_stop) else { return Ok(()) };
    let payload = match services.payload_of(delivery).await {
        Err(error) if error.is_missing() => return Ok(()),
        payload => payload?,
    };
    let version = delivery.config_version();
    let config = &services.settings.of_version(store, version).await?.config;
    let Ok(accepted) = read_again(config, delivery, as_payload(&payload, delivery.wrapper())) else { return Ok(()) };
    let source = delivery.parent().unwrap_or(delivery.id());
    let pair = delivery.pair().or(delivery.only_pair());
    let time_taken_over = |entry: &PointEntry| {
        let routed = entry.routed.as_ref()?;
        let is_in_its_place = routed.cut_from?.0 == source
            && entry.received_at <= stop.at + CLOCK_MARGIN
            && routed.consignment.namespace == *delivery.namespace()
            && pair.is_none_or(|pair| routed.consignment.pairs.contains(pair));
        is_in_its_place.then(|| routed.time())
    };
    let consignment = Consignment::of(delivery, Vec::new(), version);
    for outlined in entries_of(source, delivery.received_at(), &consignment, accepted.outlines) {
        let entries = store.entries_around(&outlined.point, outlined.span).await?;
        let Some(own) = entries.iter().find(|entry| entry.message_id == source) else { continue };
        let Some(routed) = &own.routed else { continue };
        let lost = entries.iter().filter_map(time_taken_over).fold(routed.time(), |time, kept| time.without(&kept));
        if let Some(span) = lost.span() {
            store.apply(|transaction| commands::take_readings(transaction, own, &lost)).await?;
            store.note_doubts([(own.point.clone(), span)].into_iter()).await?;
        }
    }
    Ok(())
}
