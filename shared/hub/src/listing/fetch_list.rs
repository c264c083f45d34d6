//! Reading and tidying a connection's fetch list.

use std::collections::BTreeMap;

use gridpost_domain::{ConnectionId, MessageId};
use gridpost_ledger::{FetchPage, Key, Message, Progress, Result, Stage, commands};
use gridpost_runtime::Store;

pub(crate) async fn pages_of(store: &Store, connection: &ConnectionId) -> Result<Vec<FetchPage>> {
    store.all_in(FetchPage::partition(connection)).await
}

pub(crate) async fn tidy(store: &Store, page: &FetchPage, learned: &BTreeMap<MessageId, Progress>) -> Result<()> {
    if page.entries_after(learned) == page.entries {
        return Ok(());
    }
    store.apply(|draft| commands::tidy(draft, page, learned)).await
}

/// The messages of a connection that wait to be fetched or to move on, in list order.
pub async fn waiting_to_be_fetched(store: &Store, connection: &ConnectionId) -> Result<Vec<Message>> {
    let pages = pages_of(store, connection).await?;
    let entries = pages.iter().flat_map(|page| &page.entries);
    let keys: Vec<Key> = entries.map(|entry| Message::key_of(entry.message_id)).collect();
    Ok(store.get_many::<Message>(&keys).await?.into_iter().flatten().filter(|it| it.stage == Stage::Fetch).collect())
}
