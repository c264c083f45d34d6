//! Enters the messages that were accepted before there was an index by point. It goes by the audit, which also has
//! those that have left the ledger.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt};
use gridpost_decide::entries_of;
use gridpost_decide::record::Record;
use gridpost_domain::{MessageId, NamespaceId, Pair, ResolvedNamespace};
use gridpost_ledger::{
    Basis, Consignment, Happened, Message, PointEntry, Rank, Result, Step, Transaction, Turn, Undelivered, commands,
    keys,
};
use gridpost_pipeline::audit;
use gridpost_pipeline::audit::{AuditItem, Day};
use gridpost_runtime::{PARALLEL_POINTS, Pace, Services, Store};
use jiff::Timestamp;

const PARALLEL_MESSAGES: usize = 8;

/// What the audit has said of a message so far.
struct Audited {
    first: AuditItem,
    /// When, and under which configuration.
    validated: Option<(Timestamp, u64)>,
    is_replay: bool,
    basis: Basis,
}

/// One namespace's messages, as its items come by in order.
#[derive(Default)]
struct Stories {
    unrouted: BTreeMap<MessageId, Audited>,
    /// By the id of each delivery that has not ended: its original, its pair, and the number of that's pairs.
    undelivered: BTreeMap<MessageId, (MessageId, Pair, usize)>,
}

/// A message that has been routed, with its pairs and the time of that.
type Accepted = (Audited, Vec<Pair>, Timestamp);

pub(crate) async fn enter_audited(services: &Services) -> Result<()> {
    let bucket = services.audit.as_ref();
    // A replay takes the rank of its original, which may lie under any namespace. So the replays come last.
    let mut replays = Vec::new();
    for namespace in audit::namespaces(bucket).await? {
        let mut stories = Stories::default();
        for day in Day::all_of(bucket, &namespace).await? {
            let mut accepted = Vec::new();
            for item in day.read(bucket, None, &|_| true).await? {
                accepted.extend(stories.follow(&services.store, item).await?);
            }
            replays.extend(accepted.extract_if(.., |(audited, ..)| audited.is_replay));
            enter_all(services, &accepted).await?;
        }
    }
    enter_all(services, &replays).await
}

impl Stories {
    async fn follow(&mut self, store: &Store, item: AuditItem) -> Result<Option<Accepted>> {
        let id = item.message_id;
        match (&item.event.happened, self.unrouted.get_mut(&id)) {
            (Happened::Replayed { replay_message_id, .. }, _) if *replay_message_id == id => {
                self.unrouted
                    .insert(id, Audited { first: item, validated: None, is_replay: true, basis: Basis::LookedUp });
            }
            (Happened::Received { .. }, Some(audited)) => audited.first = item,
            (Happened::Received { .. }, None) => {
                self.unrouted
                    .insert(id, Audited { first: item, validated: None, is_replay: false, basis: Basis::LookedUp });
            }
            (Happened::Validated { config_version, .. }, Some(audited)) => {
                audited.validated = Some((item.event.at, *config_version))
            }
            (Happened::NamespaceResolved { reason }, Some(audited)) if reason.starts_with("an operator chose it") => {
                audited.basis = if reason.ends_with("by force") { Basis::Forced } else { Basis::Chosen };
            }
            (Happened::Routed { deliveries }, Some(_)) => {
                for delivery in deliveries {
                    self.undelivered.insert(delivery.message_id, (id, delivery.target.pair.clone(), deliveries.len()));
                }
                let pairs = deliveries.iter().map(|delivery| delivery.target.pair.clone()).collect();
                return Ok(self.unrouted.remove(&id).map(|audited| (audited, pairs, item.event.at)));
            }
            // A delivery that `reassign` has stopped still counts.
            (Happened::Cancelled { step: Step::Deliver, reason, .. }, _)
                if reason.as_deref() != Some(commands::REASSIGNED) =>
            {
                if let Some((original, pair, count)) = self.undelivered.remove(&id) {
                    let note = |transaction: &mut Transaction| {
                        Undelivered::note(transaction, original, &item.namespace_id, std::slice::from_ref(&pair), count)
                    };
                    store.apply(note).await?;
                }
            }
            (Happened::Delivered { .. } | Happened::Awaiting { .. }, _) => drop(self.undelivered.remove(&id)),
            (
                Happened::Rejected(_) | Happened::Duplicate { .. } | Happened::Split { .. } | Happened::Resent { .. },
                _,
            ) => {
                self.unrouted.remove(&id);
            }
            _ => {}
        }
        Ok(None)
    }
}

async fn enter_all(services: &Services, all: &[Accepted]) -> Result<()> {
    let enter = async |accepted: &Accepted| Pace::default().patiently(async || enter(services, accepted).await).await;
    futures::stream::iter(all).map(enter).buffer_unordered(PARALLEL_MESSAGES).try_collect().await
}

async fn enter(services: &Services, accepted: &Accepted) -> Result<()> {
    let store = &services.store;
    let id = accepted.0.first.message_id;
    let Some((mut consignment, received_at)) = consignment_of(services, accepted).await? else { return Ok(()) };
    let outlines = match services.entered_payload(&consignment).await {
        Err(error) if error.is_missing() => return Ok(()),
        payload => payload?.outlines().await?,
    };
    if accepted.0.is_replay
        && let Some(first) = outlines.iter().find(|outline| !outline.runs.is_empty())
    {
        let others = store
            .entries_around(&first.point, first.runs[0].span())
            .await?
            .into_iter()
            .filter_map(|entry| entry.routed);
        let original = others.into_iter().find(|other| other.consignment.payload_key == consignment.payload_key);
        consignment.rank = original.map_or(consignment.rank, |original| original.consignment.rank);
    }
    let entries = entries_of(id, received_at, &consignment, outlines);
    let enter_one =
        async |entry: &PointEntry| store.apply(|transaction| commands::enter_earlier_point(transaction, entry)).await;
    futures::stream::iter(&entries).map(enter_one).buffer_unordered(PARALLEL_POINTS).try_collect::<()>().await?;
    // A switch may have been entered late, before `reassign` could know of these readings.
    let with_readings = entries.iter().filter(|entry| entry.has_runs() && !entry.is_of_key());
    store.note_doubts(with_readings.map(|entry| (entry.point.clone(), entry.span))).await
}

/// With the time of its reception. `None` for a message that was not validated, such as a withdrawal.
async fn consignment_of(
    services: &Services,
    (audited, pairs, routed_at): &Accepted,
) -> Result<Option<(Consignment, Timestamp)>> {
    let AuditItem { message_id: id, namespace_id, event, .. } = &audited.first;
    let Some((validated_at, config_version)) = audited.validated else { return Ok(None) };
    let Happened::Received { payload_key, message_type, qos, connection_id, .. } = &event.happened else {
        return Ok(None);
    };
    // A newer version must rank after the one before it, which had come by the time that it was accepted.
    let turn_of =
        |own: Turn, supersedes: Option<MessageId>| if supersedes.is_some() { Turn(validated_at, own.1) } else { own };
    if let Some(message) = services.store.get::<Message>(Message::key_of(*id)).await? {
        let mut consignment = Consignment::of(&message, pairs.clone(), config_version);
        if consignment.rank.key.is_none() && message.replay().is_none() {
            consignment.rank.turn = turn_of(consignment.rank.turn, message.supersedes());
        }
        return Ok(Some((consignment, message.received_at())));
    }
    let record = record_of(services, namespace_id, *id).await?;
    let received_at = record.as_ref().map_or(event.at, |record| record.received_at);
    // Within one poll, ordered messages were routed in the order of the list.
    let own_turn = Turn(received_at, routed_at.as_millisecond().unsigned_abs());
    let turn = match (audited.is_replay, services.data.written_at(payload_key).await?) {
        (true, Some(first_stored_at)) => Turn(first_stored_at, 0),
        _ => turn_of(own_turn, record.as_ref().and_then(|record| record.supersedes)),
    };
    let config = &services.settings.of_version(&services.store, config_version).await?.config;
    let connection =
        connection_id.as_ref().filter(|_| !keys::is_of_part(payload_key)).and_then(|id| config.connections.get(id));
    let consignment = Consignment {
        namespace: namespace_id.clone(),
        message_type: message_type.clone(),
        rank: Rank { turn, document: keys::message_of_payload(payload_key).unwrap_or(*id), key: None, version: None },
        qos: *qos,
        queue_name: record.and_then(|record| record.queue_name),
        pairs: pairs.clone(),
        payload_key: payload_key.clone(),
        wrapper: connection.and_then(|connection| connection.protocol.soap()?.dialect.get_wrapper.clone()),
        config_version,
        basis: audited.basis,
    };
    Ok(Some((consignment, received_at)))
}

async fn record_of(services: &Services, namespace: &NamespaceId, id: MessageId) -> Result<Option<Record>> {
    for key in keys::possible_records(&ResolvedNamespace(namespace.clone()), id) {
        if let Some(blob) = services.data.get(&key).await? {
            return Ok(serde_json::from_slice(&blob.bytes).ok());
        }
    }
    Ok(None)
}
