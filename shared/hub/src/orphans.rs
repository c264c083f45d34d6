//! Fails what was listed over a connection that has been removed.

use gridpost_domain::ConnectionId;
use gridpost_ledger::Result;
use gridpost_ledger::commands::orphan;
use gridpost_runtime::Invocation;
use gridpost_runtime::settings::Pointer;

use crate::listing::{pages_of, tidy};

pub async fn fail_orphans(invocation: &Invocation<'_>) -> Result<()> {
    let pointer = Pointer::read(&invocation.store).await?;
    let is_removed = |id: &&ConnectionId| !invocation.config().connections.contains_key(*id);
    for connection in
        pointer.connections_ever.iter().filter(is_removed).filter(|_| !invocation.is_behind(pointer.version))
    {
        for page in pages_of(&invocation.store, connection).await? {
            let learned = loop {
                if let Some(learned) =
                    invocation.store.apply(|draft| orphan(draft, invocation.settings.version, &page)).await?
                {
                    break learned;
                }
            };
            tidy(&invocation.store, &page, &learned).await?;
        }
    }
    Ok(())
}
