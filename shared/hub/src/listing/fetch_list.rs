//! Reading and tidying a connection's fetch list.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt};
use gridpost_domain::{ConnectionId, MessageId};
use gridpost_ledger::{FetchEntry, FetchPage, FetchProgress, Key, Message, Result, Step, commands, keys};
use gridpost_runtime::{Invocation, Store};
use jiff::Timestamp;

const PARALLEL_READS: usize = 32;

/// A list can be recorded twice. A message's first entry gives it its place and its rank, so the others are left out.
pub async fn pages_of(store: &Store, connection: &ConnectionId) -> Result<Vec<FetchPage>> {
    let mut pages: Vec<FetchPage> = store.all_in(FetchPage::partition(connection)).await?;
    let mut seen = BTreeSet::new();
    for page in &mut pages {
        page.entries.retain(|entry| seen.insert(entry.message_id));
    }
    Ok(pages)
}

/// In list order.
pub(super) fn entries_of(pages: &[FetchPage]) -> Vec<FetchEntry> {
    pages.iter().flat_map(|page| &page.entries).cloned().collect()
}

pub async fn tidy(store: &Store, page: &FetchPage, learned: &BTreeMap<MessageId, FetchProgress>) -> Result<()> {
    let is_tidy = page.listed_at().is_none() && page.entries_after(learned) == page.entries;
    if is_tidy && !page.entries.is_empty() {
        return Ok(());
    }
    store.apply(|transaction| commands::tidy(transaction, page, learned)).await
}

/// Whether a message that the ledger had at this time may have left it since.
pub(crate) fn is_long_ago(invocation: &Invocation<'_>, time: Timestamp) -> bool {
    time + invocation.store.retention / 4 < invocation.now()
}

/// A message that has left the ledger still has its payload, and one that was never claimed has none.
pub(super) async fn expired_among(
    invocation: &Invocation<'_>,
    ids: impl Iterator<Item = MessageId>,
) -> Result<BTreeSet<MessageId>> {
    let if_expired = async |id: MessageId| {
        // In this order, or one that is being fetched just now could pass for expired.
        let was_fetched = invocation.services.data.written_at(&keys::payload(id)).await?.is_some();
        let is_expired = was_fetched && invocation.store.get::<Message>(Message::key_of(id)).await?.is_none();
        Ok(is_expired.then_some(id))
    };
    let expired = futures::stream::iter(ids).map(if_expired).buffered(PARALLEL_READS);
    expired.try_filter_map(|id| std::future::ready(Ok(id))).try_collect().await
}

/// A page outlives its messages only if its poll died, and nothing ran for a long time after.
pub(super) async fn expired_on(invocation: &Invocation<'_>, page: &FetchPage) -> Result<BTreeSet<MessageId>> {
    let is_in_doubt = page.listed_at().is_some_and(|at| is_long_ago(invocation, at));
    if !is_in_doubt {
        return Ok(BTreeSet::new());
    }
    expired_among(invocation, page.entries.iter().map(|entry| entry.message_id)).await
}

/// In list order. The index need not have these messages.
pub async fn fetch_list_of(store: &Store, connection: &ConnectionId) -> Result<Vec<FetchEntry>> {
    Ok(entries_of(&pages_of(store, connection).await?))
}

/// The messages of a connection that wait to be fetched or to move on, in list order.
pub async fn waiting_to_be_fetched(store: &Store, connection: &ConnectionId) -> Result<Vec<Message>> {
    still_to_fetch(store, &fetch_list_of(store, connection).await?).await
}

/// A list may still have entries of messages that have moved on.
pub async fn still_to_fetch(store: &Store, entries: &[FetchEntry]) -> Result<Vec<Message>> {
    let keys: Vec<Key> = entries.iter().map(|entry| Message::key_of(entry.message_id)).collect();
    let messages = store.get_many::<Message>(&keys).await?.into_iter().zip(entries);
    let messages = messages.filter_map(|(stored, entry)| stored.or_else(|| entry.as_listed()));
    Ok(messages.filter(|message| message.step() == Step::Fetch).collect())
}
