//! Gives the messages from before format 3 what erasure finds them and their objects by. It goes by the audit.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt};
use gridpost_decide::{Cutout, Reader};
use gridpost_domain::{Interval, MessageId};
use gridpost_ledger::{Happened, Result, Step, Trail, Whereabouts, keys};
use gridpost_pipeline::audit::{self, AuditItem, Day};
use gridpost_runtime::{Invocation, Pace, as_payload};
use jiff::Timestamp;

const PARALLEL_ITEMS: usize = 16;

pub(crate) async fn enter_trails(invocation: &Invocation<'_>) -> Result<()> {
    let bucket = invocation.services.audit.as_ref();
    for namespace in audit::namespaces(bucket).await? {
        // By id: when each undecided message came, and the key of its payload.
        let mut undecided = BTreeMap::<MessageId, (Timestamp, String)>::new();
        for day in Day::all_of(bucket, &namespace).await? {
            let items = day.read(bucket, None, &|_| true).await?;
            let mut work = Vec::new();
            for item in &items {
                let unaccepted = match &item.event.happened {
                    Happened::Received { payload_key, .. } => {
                        undecided.insert(item.message_id, (item.event.at, payload_key.clone()));
                        None
                    }
                    Happened::Routed { .. } | Happened::Split { .. } => {
                        undecided.remove(&item.message_id);
                        None
                    }
                    Happened::Rejected(_)
                    | Happened::Duplicate { .. }
                    | Happened::Cancelled { step: Step::Fetch | Step::Process, .. } => {
                        undecided.remove(&item.message_id)
                    }
                    _ => None,
                };
                work.push((item, unaccepted));
            }
            let enter = async |(item, unaccepted): &(&AuditItem, Option<(Timestamp, String)>)| {
                Pace::default().patiently(async || enter(invocation, item, unaccepted.as_ref()).await).await
            };
            futures::stream::iter(&work).map(enter).buffer_unordered(PARALLEL_ITEMS).try_collect::<()>().await?;
        }
    }
    Ok(())
}

async fn enter(invocation: &Invocation<'_>, item: &AuditItem, unaccepted: Option<&(Timestamp, String)>) -> Result<()> {
    let id = item.message_id;
    let store = &invocation.services.store;
    let note =
        async |change: &dyn Fn(&mut Trail)| store.apply(|transaction| Trail::change(transaction, id, change)).await;
    match &item.event.happened {
        Happened::Received { payload_key, .. } => {
            let source = item.part_of.or(keys::message_of_payload(payload_key).filter(|of| *of != id));
            if source.is_some() {
                note(&|trail| trail.source = source).await?;
            }
        }
        Happened::Answered { answer_id, .. } => note(&|trail| trail.add_answer(*answer_id)).await?,
        Happened::Acknowledged { accepted: false, acknowledgement_key: key, .. }
            if key.starts_with(keys::ACKNOWLEDGEMENT_BATCHES) =>
        {
            note(&|trail| trail.acknowledgement_key = Some(key.clone())).await?;
        }
        _ => {}
    }
    match unaccepted {
        Some((received_at, payload_key)) => enter_unaccepted(invocation, item, *received_at, payload_key).await,
        None => Ok(()),
    }
}

async fn enter_unaccepted(
    invocation: &Invocation<'_>,
    item: &AuditItem,
    received_at: Timestamp,
    payload_key: &str,
) -> Result<()> {
    let services = invocation.services;
    let Some(blob) = services.data.get(payload_key).await? else { return Ok(()) };
    let payload = as_payload(&blob, None);
    let (mut points, measured) = match (Reader { configs: &[invocation.config()] }).inventory(payload) {
        Some(inventory) => {
            let measured = inventory.times.values().filter_map(|time| time.span()).reduce(Interval::spanning);
            (Vec::from_iter(inventory.times.into_keys()), measured)
        }
        None => (Vec::from_iter(Cutout::points_in_unreadable(payload)), None),
    };
    points.retain(|point| !point.is_empty());
    let whereabouts = Whereabouts {
        namespace: item.namespace_id.clone(),
        polled: item.polled_namespace_id.0.clone(),
        document: keys::message_of_payload(payload_key).unwrap_or(item.message_id),
        payload_key: payload_key.to_owned(),
        config_version: invocation.settings.version,
    };
    services.store.enter_unaccepted((item.message_id, received_at), &whereabouts, &points, measured).await
}
