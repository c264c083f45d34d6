//! Makes the changes to a few families.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use gridpost_decide::{Inventory, Reader};
use gridpost_domain::{Interval, MessageId, Tenure, sha256_hex};
use gridpost_ledger::{
    Applied, Entity, Erased, ErasedObject, ErasureMark, Happened, HistoryPage, Key, PointEntry, Result, StorageError,
    Transaction, commands, keys,
};
use gridpost_pipeline::audit::{self, AuditItem, date_of};
use gridpost_runtime::ports::{Blob, Blobs, Marks};
use gridpost_runtime::{GRIDPOST, PARALLEL_POINTS, Pace, Services, Store, as_payload};
use jiff::civil::Date;

use super::changes::{Change, Changes, ErasedMessage};
use super::request::{Held, Obstacle};

const PARALLEL_MESSAGES: usize = 16;

/// Returns them as they were made, which is not at all for a family that has changed since it was read.
pub(super) async fn take(services: &Services, planned: Vec<Changes>) -> Result<Vec<Changes>> {
    let step = try_join_all(planned.into_iter().map(|changes| begin(&services.store, changes))).await?;
    let messages = Vec::from_iter(step.iter().flat_map(|changes| changes.messages.clone()));
    if messages.is_empty() {
        return Ok(step);
    }
    audit::write_items(services.audit.as_ref(), messages.iter().map(|it| it.item.clone()).collect()).await?;
    let note = serde_json::to_vec(&messages).expect("it has only text keys");
    services.data.replace(keys::ERASING, Blob::new(note, "application/json")).await?;
    let change_family = async |changes: &Changes| {
        let days = BTreeSet::from_iter(changes.messages.iter().map(|message| date_of(message.item.event.at)));
        for change in &changes.objects {
            make(services.data.as_ref(), change, &days).await?;
        }
        Result::Ok(())
    };
    try_join_all(step.iter().map(change_family)).await?;
    end(services, &messages).await?;
    Ok(step)
}

/// Ends the step that an earlier run has left, as far as it got.
pub(super) async fn end_earlier(services: &Services) -> Result<()> {
    match earlier_step(services).await? {
        Some(messages) => end(services, &messages).await,
        None => Ok(()),
    }
}

/// Only the table's part of that, for whoever goes by the index and may not delete objects.
pub(crate) async fn end_earlier_in_table(services: &Services) -> Result<()> {
    follow_payloads(services, &earlier_step(services).await?.unwrap_or_default()).await
}

async fn earlier_step(services: &Services) -> Result<Option<Vec<ErasedMessage>>> {
    let Some(note) = services.data.get(keys::ERASING).await? else { return Ok(None) };
    serde_json::from_slice(&note.bytes).map_err(|error| StorageError::unreadable(keys::ERASING, error))
}

async fn begin(store: &Store, changes: Changes) -> Result<Changes> {
    for (count, seen) in changes.items.iter().enumerate() {
        if !apply(store, |transaction| commands::begin_erasing(transaction, seen)).await? {
            for seen in &changes.items[..count] {
                apply(store, |transaction| commands::call_off_erasing(transaction, seen)).await?;
            }
            return Ok(Changes::none(changes.root, Held::of(seen.id(), Obstacle::Unfinished)));
        }
    }
    for key in &changes.search_entries {
        let delete = |transaction: &mut Transaction| {
            transaction.delete(key.clone());
            Ok(())
        };
        apply(store, delete).await?;
    }
    Ok(changes)
}

async fn apply<T>(store: &Store, command: impl Fn(&mut Transaction) -> Applied<T>) -> Result<T> {
    Pace::default().patiently(async || store.apply(&command).await).await
}

/// A payload leaves an empty object, which keeps its message from being taken again.
fn leaves_its_name(key: &str) -> bool {
    key.starts_with(keys::PAYLOADS) && !key.starts_with(keys::MAPPED) && !key.starts_with(keys::SENT)
}

async fn make(data: &dyn Blobs, Change { key, old, new }: &Change, days: &BTreeSet<Date>) -> Result<()> {
    if new.is_none() && !leaves_its_name(key) {
        return delete_versions(data, key, true).await;
    }
    let mut mark = match (&old.marks.erasure, &old.marks.stamp) {
        (Some(earlier), _) => earlier.clone(),
        (None, stamp) => {
            let written_at = match stamp {
                Some(stamp) => stamp.at,
                None => data.written_at(key).await?.unwrap_or_default(),
            };
            ErasureMark { days: Vec::new(), original_sha256: sha256_hex(&old.bytes), written_at, is_whole: false }
        }
    };
    mark.is_whole = new.is_none();
    for day in days {
        mark.add_day(*day);
    }
    let marks = Marks { stamp: old.marks.stamp.clone(), erasure: Some(mark) };
    data.replace(key, Blob { marks, ..new.clone().unwrap_or(Blob::new("", "text/plain")) }).await
}

/// The current one goes last, or an older one would take its place.
async fn delete_versions(data: &dyn Blobs, key: &str, with_current: bool) -> Result<()> {
    let mut versions = data.versions(key).await?;
    versions.sort_by_key(|version| version.is_current);
    for version in versions.iter().filter(|version| with_current || !version.is_current) {
        data.delete_version(key, &version.id).await?;
    }
    Ok(())
}

async fn end(services: &Services, messages: &[ErasedMessage]) -> Result<()> {
    let data = services.data.as_ref();
    let mut replaced = BTreeSet::new();
    for message in messages {
        if let Happened::Erased { objects, .. } = &message.item.event.happened {
            let stays = |object: &&ErasedObject| object.new_sha256.is_some() || leaves_its_name(&object.key);
            replaced.extend(objects.iter().filter(stays).map(|object| &object.key));
        }
    }
    let purging = futures::stream::iter(replaced).map(|key| delete_versions(data, key, false));
    purging.buffer_unordered(PARALLEL_MESSAGES).try_collect::<()>().await?;
    follow_payloads(services, messages).await?;
    delete_versions(data, keys::ERASING, true).await
}

/// Brings the table into line with what each message's payload now has.
async fn follow_payloads(services: &Services, messages: &[ErasedMessage]) -> Result<()> {
    let mut by_payload = BTreeMap::<(&String, u64), Vec<&ErasedMessage>>::new();
    for message in messages {
        if let Happened::Erased { payload_key, config_version, .. } = &message.item.event.happened {
            by_payload.entry((payload_key, *config_version)).or_default().push(message);
        }
    }
    let follow = async |((key, version), messages): ((&String, u64), Vec<&ErasedMessage>)| {
        let store = &services.store;
        let blob = if key.is_empty() { None } else { services.data.get(key).await? };
        let erased = blob.as_ref().and_then(|blob| blob.marks.erasure.as_ref());
        let erased = erased.map(|mark| if mark.is_whole { Erased::Wholly } else { Erased::Partly });
        let earlier = services.settings.of_version(store, version).await?;
        let current = services.settings.current(store, services.secrets.as_ref()).await?;
        let reader = Reader { configs: &[&earlier.config, &current.config] };
        let left = blob.and_then(|blob| reader.inventory(as_payload(&blob, None))).unwrap_or_default();
        for message in messages {
            follow_payload(store, message, &left, erased).await?;
        }
        Result::Ok(())
    };
    futures::stream::iter(by_payload).map(follow).buffer_unordered(PARALLEL_MESSAGES).try_collect().await
}

async fn follow_payload(
    store: &Store,
    message: &ErasedMessage,
    left: &Inventory,
    erased: Option<Erased>,
) -> Result<()> {
    for id in ids_in(&message.item) {
        apply(store, |transaction| commands::end_erasing(transaction, id, &left.keys, erased)).await?;
        for page in store.all_in::<HistoryPage>(HistoryPage::partition(id)).await? {
            apply(store, |transaction| commands::erase_from_page(transaction, page.key())).await?;
        }
    }
    let all_time = (!left.times.is_empty()).then(|| left.times.values().fold(Tenure::NEVER, |all, it| all.with(it)));
    let erase = async |key: &Key| {
        let point = PointEntry::point_in(key);
        let time = if point.is_empty() { all_time.as_ref() } else { left.times.get(&point) };
        apply(store, |transaction| commands::erase_readings(transaction, key.clone(), time)).await
    };
    let entries = message.entries.iter().filter(|_| erased.is_some());
    futures::stream::iter(entries).map(erase).buffer_unordered(PARALLEL_POINTS).try_collect().await
}

/// Its message's, and those of that one's branches.
fn ids_in(item: &AuditItem) -> Vec<MessageId> {
    let mut ids = vec![item.message_id];
    if let Happened::Erased { branch_ids, .. } = &item.event.happened {
        ids.extend(branch_ids);
    }
    ids
}

/// A restored table has again what these erasures had taken from it. Returns the number of their messages.
pub(crate) async fn erase_again(services: &Services, items: &[AuditItem]) -> Result<usize> {
    let store = &services.store;
    let unread = store.entries_within(&PointEntry::any_point(), Interval::ALWAYS).await?;
    let with_entries = async |item: &AuditItem| {
        for id in ids_in(item) {
            apply(store, |transaction| commands::end_as_erased(transaction, id, GRIDPOST)).await?;
        }
        let mut entries = unread.clone();
        if let Happened::Erased { datasources, .. } = &item.event.happened {
            for gone in datasources {
                entries.extend(
                    store.entries_within(&gone.datasource_id, gone.valid.span().unwrap_or(Interval::ALWAYS)).await?,
                );
            }
        }
        let own = entries.iter().filter(|entry| entry.message_id == item.message_id).map(Entity::key);
        Result::Ok(ErasedMessage { item: item.clone(), entries: own.collect() })
    };
    let messages: Vec<_> =
        futures::stream::iter(items).map(with_entries).buffered(PARALLEL_MESSAGES).try_collect().await?;
    follow_payloads(services, &messages).await?;
    Ok(BTreeSet::from_iter(items.iter().map(|item| item.message_id)).len())
}
