//! Wakes the work that was parked: for a peer that is paused, closed or down, or until a file is due.

use std::time::Duration;

use futures::StreamExt;
use gridpost_config::Config;
use gridpost_domain::{LedgerConfig, MessageId, Pair, ReceiverId, cause_chain};
use gridpost_ledger::commands::{self, Woken};
use gridpost_ledger::{Breaker, Peer, Result, Ring, Shelf};
use gridpost_runtime::{Pointer, Store};

pub(crate) const RINGS_FOR_AN_IDLE_QUEUE: usize = 5000;
pub(crate) const PARALLEL_WRITES: usize = 16;
/// How much parked work a worker wakes when its peer is back. `sweep` wakes the rest.
const WOKEN_ON_RECOVERY: usize = 200;
const PARALLEL_SHELVES: usize = 8;
/// A file is woken by the last sweep before it is due, and its ring waits for the rest.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// Wakes the work of every peer that takes calls, and one probe for each that is down.
pub async fn wake_receivers(store: &Store, config: &Config) -> Result<usize> {
    let receivers = Pointer::read(store).await?.receivers_ever;
    let is_open =
        |id: &&ReceiverId| config.receivers.get(*id).is_none_or(|it| it.enabled) && !config.is_closed(id, store.now());
    let open = receivers.iter().filter(is_open);
    let wake_shelf = async |shelf: Shelf| {
        let sections = logged(store.sections_of(&shelf).await).unwrap_or_default();
        let wake = async |section: &String| {
            let limit = share_of(store, peer_of(config, &shelf, section)).await?;
            wake_section(store, &shelf, section, limit).await
        };
        let woken = futures::future::join_all(sections.iter().map(wake)).await;
        woken.into_iter().filter_map(logged).map(|rings| rings.len()).sum::<usize>()
    };
    let woken = futures::stream::iter(Shelf::all_parked(open)).map(wake_shelf).buffer_unordered(PARALLEL_SHELVES);
    Ok(woken.fold(0, async |total, count| total + count).await)
}

/// `None` for what was parked by a hold, or for a peer that has been removed.
fn peer_of(config: &Config, shelf: &Shelf, section: &str) -> Option<Peer> {
    let Shelf::Parked(receiver) = shelf else {
        return config.connections.get_key_value(section).map(|(id, _)| Peer::Hub(id.clone()));
    };
    let pair = Pair { receiver: receiver.clone(), interface: section.parse().ok()? };
    config.interface(&pair).is_some().then_some(Peer::Interface(pair))
}

async fn share_of(store: &Store, peer: Option<Peer>) -> Result<usize> {
    let Some(peer) = peer else { return Ok(RINGS_FOR_AN_IDLE_QUEUE) };
    let outage = store.get::<Breaker>(Breaker::key_of(&peer)).await?.and_then(|breaker| breaker.outage);
    Ok(outage.map_or(RINGS_FOR_AN_IDLE_QUEUE, |outage| usize::from(outage.probe_at <= store.now())))
}

/// Returns the rings of what it woke, longest parked first.
pub(crate) async fn wake_recovered(store: &Store, peer: &Peer) -> Result<Vec<Ring>> {
    let (shelf, section) = match peer {
        Peer::Interface(pair) => (Shelf::Parked(pair.receiver.clone()), pair.interface.as_str()),
        Peer::Hub(connection) => (Shelf::ParkedAcknowledgements, connection.as_str()),
    };
    wake_section(store, &shelf, section, WOKEN_ON_RECOVERY).await
}

async fn wake_section(store: &Store, shelf: &Shelf, section: &str, limit: usize) -> Result<Vec<Ring>> {
    let mut parked = if limit == 0 { Vec::new() } else { store.browse_section(shelf, section, limit).await? };
    parked.retain(|summary| summary.due_at.is_none_or(|due_at| due_at <= store.now() + SWEEP_INTERVAL));
    let command = if *shelf == Shelf::ParkedAcknowledgements { commands::wake_acknowledgement } else { commands::wake };
    let wake = async |id: MessageId| match logged(store.apply(|transaction| command(transaction, id)).await)? {
        Woken::Rung(ring) => Some(ring),
        Woken::NotParked => None,
    };
    let woken = futures::stream::iter(&parked).map(|summary| wake(summary.id)).buffered(PARALLEL_WRITES);
    Ok(woken.filter_map(std::future::ready).collect().await)
}

/// One item's trouble must not keep the others from being swept.
pub(crate) fn logged<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|error| tracing::warn!(error = cause_chain(error), "could not sweep an item")).ok()
}
