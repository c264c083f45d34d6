//! What a poll has left behind: ids that it recorded before it died, and all of a connection that has been removed.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use gridpost_domain::ConnectionId;
use gridpost_ledger::commands::{Orphaned, orphan};
use gridpost_ledger::{FetchPage, Result};
use gridpost_runtime::{Invocation, Pointer};

use crate::listing::{is_long_ago, pages_of, tidy};

/// A poll that is alive has tidied its pages by then.
const TIDIED_WITHIN: Duration = Duration::from_secs(120);
const PARALLEL_CONNECTIONS: usize = 16;

pub async fn mind_fetch_lists(invocation: &Invocation<'_>) -> Result<()> {
    let pointer = Pointer::read(&invocation.store).await?;
    let mind = async |connection: &ConnectionId| {
        let is_removed =
            !invocation.config().connections.contains_key(connection) && !invocation.is_behind(pointer.version);
        for page in pages_of(&invocation.store, connection).await? {
            // Only a poll can tell which messages of a very old page have expired.
            let is_left = |at| (is_removed || at + TIDIED_WITHIN < invocation.now()) && !is_long_ago(invocation, at);
            if page.listed_at().is_some_and(is_left) {
                tidy(&invocation.store, &page, &BTreeMap::new()).await?;
            }
            if is_removed {
                fail_all_on(invocation, &page).await?;
            }
        }
        Ok(())
    };
    futures::stream::iter(&pointer.connections_ever)
        .map(mind)
        .buffer_unordered(PARALLEL_CONNECTIONS)
        .try_collect()
        .await
}

async fn fail_all_on(invocation: &Invocation<'_>, page: &FetchPage) -> Result<()> {
    loop {
        if let Orphaned::All(learned) =
            invocation.store.apply(|transaction| orphan(transaction, invocation.settings.version, page)).await?
        {
            return tidy(&invocation.store, page, &learned).await;
        }
    }
}
