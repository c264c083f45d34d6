//! Brings what an earlier format stored up to date, once. Whoever takes the apply lock runs it first.
//!
//! Each step can be repeated. The last writes the pointer in today's format, which marks the ledger as migrated and
//! shuts every older version out. Until then, work that needs one of these steps waits, and questions get an error.

use gridpost_config::FolderSource;
use gridpost_ledger::commands::migrate_acknowledgement;
use gridpost_ledger::{FORMAT, Result, Shelf, Summary, Token, Transaction};
use gridpost_runtime::datasources::Datasources;
use gridpost_runtime::ports::TimeRange;
use gridpost_runtime::{Pace, Pointer, Services, Store};

use crate::history;
use crate::history::Revision;

pub async fn is_due(store: &Store) -> Result<bool> {
    let pointer = store.ledger.get(&[Pointer::only_key()]).await?.pop().flatten();
    Ok(pointer.is_some_and(|item| item.format < FORMAT))
}

pub async fn migrate(services: &Services, token: Token) -> Result<()> {
    if !is_due(&services.store).await? {
        return Ok(());
    }
    let store = &services.under_apply_lock(token);
    let pointer = Pointer::read(store).await?;
    if !pointer.has_owner_index {
        index_owners(store, &pointer).await?;
    }
    add_revisions(store, &pointer).await?;
    add_connections(&services.store).await?;
    let mark_migrated = |transaction: &mut Transaction| {
        let pointer: Pointer = transaction.get(Pointer::only_key())?.unwrap_or_default();
        transaction.put(&Pointer { has_owner_index: true, table: Some(store.ledger.name()), ..pointer });
        Ok(())
    };
    Pace::default().patiently(async || store.apply(&mark_migrated).await).await
}

/// Format 1 stored each datasource only under its namespace.
async fn index_owners(store: &Store, pointer: &Pointer) -> Result<()> {
    for namespace in &pointer.namespaces_ever {
        Datasources { store, namespace }.write_again().await?;
    }
    Ok(())
}

/// Format 1 kept no history. Its pointer says who published the last version, and when.
async fn add_revisions(store: &Store, pointer: &Pointer) -> Result<()> {
    let known: Vec<Revision> = store.all_in(Revision::PARTITION.to_owned()).await?;
    let mut pace = Pace::default();
    for version in (1..=pointer.version).filter(|version| known.iter().all(|revision| revision.version != *version)) {
        let mut revision = Revision { version, ..Revision::default() };
        if version == pointer.version {
            revision.at = pointer.applied_at;
            revision.by = pointer.applied_by.clone();
        }
        let write = |transaction: &mut Transaction| {
            transaction.overwrite(&revision);
            Ok(())
        };
        pace.patiently(async || store.apply(&write).await).await?;
    }
    Ok(())
}

/// Format 1 did not say which connection an acknowledgement goes over. It parked none.
async fn add_connections(store: &Store) -> Result<()> {
    let mut pace = Pace::default();
    // In the order in which one moves, so that one that fails meanwhile is met further on.
    for shelf in [Shelf::Due, Shelf::Failed] {
        let summaries = store.browse(&shelf, TimeRange::ALL, usize::MAX).await?;
        for summary in summaries.into_iter().filter(Summary::is_acknowledgement) {
            let add = |transaction: &mut Transaction| migrate_acknowledgement(transaction, summary.id);
            pace.patiently(async || store.apply(&add).await).await?;
        }
    }
    Ok(())
}

/// Format 1 kept no files. A folder that compiles to the current version stands in for that version's.
pub async fn adopt_files(services: &Services, token: Token, version: u64, source: &FolderSource) -> Result<()> {
    let store = &services.under_apply_lock(token);
    let Some(revision) = Revision::read(store, version).await?.filter(|revision| !revision.has_files()) else {
        return Ok(());
    };
    history::keep_files(services, source, None).await?;
    let revision =
        Revision { manifest: history::digest_of(source), environment: source.environment.clone(), ..revision };
    let write = |transaction: &mut Transaction| {
        transaction.overwrite(&revision);
        Ok(())
    };
    Pace::default().patiently(async || store.apply(&write).await).await
}
