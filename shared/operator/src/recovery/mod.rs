//! `gridpost recover`: a table that was restored to an earlier time catches up with the buckets.
//!
//! No function works on that table until the last write here. Each step before it can be repeated.

mod collected;
mod indexes;
mod leads;
mod losses;
mod messages;
mod origins;

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt};
use gridpost_domain::{ConnectionId, MessageId};
use gridpost_hub::{pages_of, tidy};
use gridpost_ledger::{FetchProgress, Message, Result, Ringing, Token, Transaction, commands};
use gridpost_runtime::{Invocation, Pace, Pointer, Services, Store, replay_journal};
use jiff::Timestamp;
use serde::Serialize;

use self::leads::{Leads, PARALLEL_MESSAGES};
use self::messages::Restorer;
use crate::erasure::erase_again;

/// Sequence numbers jump by this much, or by a multiple of it where more messages are recovered.
const SEQUENCE_MARGIN: u64 = 1_000_000;

#[derive(Debug, Serialize)]
pub struct Recovered {
    /// All that the buckets have from this time on was looked at.
    pub since: Timestamp,
    /// To the configuration and the datasources.
    pub changes: usize,
    pub messages: usize,
    pub unfinished: usize,
    pub erased: usize,
    pub sequence_jump: u64,
    /// The audit tells of them, and nothing says where they came from.
    pub unplaced: Vec<MessageId>,
}

/// Only for a restored table. `token` holds the apply lock. `progress` hears of each message.
pub async fn recover(services: &Services, token: Token, progress: &dyn Fn()) -> Result<Recovered> {
    let doorbell = services.store.doorbell.clone();
    let services = &services.with_store(services.store.recovering());
    let changes = replay_journal(services, token).await?;
    let invocation = &Invocation::begin(services, Timestamp::MAX).await?;
    let leads = &Leads::gather(services).await?;

    let restored = Restorer::new(invocation, leads, progress).restore_all().await?;
    indexes::enter_all(invocation, leads, &restored).await?;
    let erased = erase_again(services, &leads.erasures).await?;
    let rings = resume_all(services, restored.keys().copied()).await?;
    tidy_fetch_lists(services, leads).await?;

    let sequence_jump = (restored.len() as u64 / SEQUENCE_MARGIN + 1) * SEQUENCE_MARGIN;
    let store = services.under_apply_lock(token);
    let take_over = |transaction: &mut Transaction| {
        let pointer: Pointer = transaction.get(Pointer::only_key())?.unwrap_or_default();
        let sequence_offset = pointer.sequence_offset + sequence_jump;
        transaction.put(&Pointer { table: Some(store.ledger.name()), sequence_offset, ..pointer });
        Ok(())
    };
    store.apply(take_over).await?;
    if let Err(error) = doorbell.ring(&rings).await {
        tracing::warn!(error = gridpost_domain::cause_chain(&error), "could not ring; sweep will");
    }
    Ok(Recovered {
        since: leads.since,
        changes,
        messages: restored.len(),
        unfinished: restored.values().filter(|message| !message.state().is_final() || message.owes_ack()).count(),
        erased,
        sequence_jump,
        // An older one may just have left the ledger.
        unplaced: leads.begun(store.now() - store.retention).filter(|id| !restored.contains_key(id)).collect(),
    })
}

async fn resume_all(services: &Services, ids: impl Iterator<Item = MessageId>) -> Result<Vec<Ringing>> {
    let resume = async |id| {
        let once = async || services.store.apply(|transaction| commands::resume(transaction, id)).await;
        Pace::default().patiently(once).await
    };
    futures::stream::iter(ids).map(resume).buffered(PARALLEL_MESSAGES).try_concat().await
}

/// Each message on a page has an item by now, unless it has expired.
async fn tidy_fetch_lists(services: &Services, leads: &Leads) -> Result<()> {
    for connection in &leads.connections {
        // A list may have been recorded twice. Its second page shows only once the first is gone.
        while tidy_pages(&services.store, connection).await? {}
    }
    Ok(())
}

/// Returns whether any entry has gone.
async fn tidy_pages(store: &Store, connection: &ConnectionId) -> Result<bool> {
    let mut has_tidied = false;
    for page in pages_of(store, connection).await? {
        let ids = Vec::from_iter(page.entries.iter().map(|entry| entry.message_id));
        let messages = store.get_many(&Vec::from_iter(ids.iter().copied().map(Message::key_of))).await?;
        let mut learned =
            BTreeMap::from_iter(ids.into_iter().zip(messages.iter().map(|it| FetchProgress::of(it.as_ref()))));
        learned.retain(|_, progress| matches!(progress, FetchProgress::Fetched | FetchProgress::Left));
        has_tidied |= page.entries_after(&learned).len() < page.entries.len();
        tidy(store, &page, &learned).await?;
    }
    Ok(has_tidied)
}
