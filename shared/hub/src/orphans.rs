//! What a poll has left behind: ids that it recorded before it died, and all of a connection that has been removed.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use gridpost_domain::{ConnectionId, MessageId};
use gridpost_ledger::commands::{Orphaned, orphan};
use gridpost_ledger::{FetchPage, FetchProgress, Result};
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
            // Only a poll can tell which messages of a very old page have expired, and which were never claimed.
            let is_for_a_poll = page.listed_at().is_some_and(|at| is_long_ago(invocation, at));
            let is_left = page.listed_at().is_some_and(|at| is_removed || at + TIDIED_WITHIN < invocation.now());
            if is_left && !is_for_a_poll {
                tidy(&invocation.store, &page, &BTreeMap::new()).await?;
            }
            if is_removed {
                let learned = fail_all_on(invocation, &page).await?;
                if !is_for_a_poll {
                    tidy(&invocation.store, &page, &learned).await?;
                }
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

/// Returns those that have left the list, or have no item.
async fn fail_all_on(invocation: &Invocation<'_>, page: &FetchPage) -> Result<BTreeMap<MessageId, FetchProgress>> {
    loop {
        if let Orphaned::All(learned) =
            invocation.store.apply(|transaction| orphan(transaction, invocation.settings.version, page)).await?
        {
            return Ok(learned);
        }
    }
}
