//! Makes a collected file from the records of its messages. Each attempt does so anew, and none stores the result.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt};
use gridpost_config::Interface;
use gridpost_decide::Lookups;
use gridpost_decide::record::Record;
use gridpost_domain::{DatasourceId, Interval, MessageId, sha256_hex, shorten};
use gridpost_ledger::{CollectedFile, Member, MemberEntry, Message, Result, StorageError, WrittenFile, keys};
use gridpost_market::Reading;
use gridpost_render::{Rendered, Table, render_collected, series_fields_of};
use gridpost_runtime::ports::Blob;
use gridpost_runtime::{Invocation, Services};
use tokio::sync::Semaphore;

use crate::mapping::Unprepared;

const PARALLEL_RECORDS: usize = 64;
/// Of those records together. A larger one is read alone.
const READINGS_IN_FLIGHT: usize = 200_000;

pub(crate) async fn write(
    invocation: &Invocation<'_>,
    message: &Message,
    file: &CollectedFile,
    interface: &Interface,
) -> Result<(Rendered, WrittenFile), Unprepared> {
    let manifest_key = keys::manifest(file.file_id);
    let manifest = manifest_of(invocation, file, &manifest_key).await?;
    let members: Vec<Member> =
        serde_json::from_slice(&manifest.bytes).map_err(|error| StorageError::unreadable(&manifest_key, error))?;
    let namespace = message.namespace();
    let mut table = Table::new(namespace, series_fields_of(invocation.config(), namespace, &file.message_type));
    fill(invocation.services, &mut table, &members).await?;
    if !message.choice().is_some_and(|choice| choice.is_forced) {
        LastCheck { invocation, message, file }.apply_to(&mut table, &members).await?;
    }
    let (rendered, rows) =
        render_collected(invocation.config(), message, interface, &table).map_err(Unprepared::for_good)?;
    let written = WrittenFile {
        name: rendered.file_name.clone(),
        rows,
        size: rendered.body.len(),
        sha256: sha256_hex(&rendered.body),
        messages: members.len(),
        manifest_key,
        manifest_sha256: sha256_hex(&manifest.bytes),
    };
    Ok((rendered, written))
}

/// The first attempt stores it. So the file has the same messages ever after, even if the ledger is restored.
async fn manifest_of(invocation: &Invocation<'_>, file: &CollectedFile, key: &str) -> Result<Blob> {
    let Services { store, data, .. } = invocation.services;
    if let Some(manifest) = data.get(key).await? {
        return Ok(manifest);
    } else if invocation.now() > file.members_kept_until() {
        return Err(StorageError::missing(key));
    }
    let entries: Vec<MemberEntry> = store.all_in(MemberEntry::partition(file.file_id)).await?;
    let members = Vec::from_iter(entries.into_iter().map(|entry| entry.member));
    let manifest = Blob::new(serde_json::to_vec(&members).expect("it has only text keys"), "application/json");
    if data.create(key, manifest.clone()).await? { Ok(manifest) } else { invocation.services.stored(key).await }
}

async fn fill(services: &Services, table: &mut Table, members: &[Member]) -> Result<()> {
    let memory = Semaphore::new(READINGS_IN_FLIGHT);
    let read = async |member: &Member| {
        let permit = memory.acquire_many(member.readings.min(READINGS_IN_FLIGHT) as u32).await;
        Result::Ok((record_of(services, member).await?, member.rank.clone(), permit))
    };
    let mut records = futures::stream::iter(members).map(read).buffered(PARALLEL_RECORDS);
    while let Some((record, rank, _permit)) = records.try_next().await? {
        if let Some(record) = record {
            table.add(record, rank);
        }
    }
    Ok(())
}

/// `None` if it has been erased.
async fn record_of(services: &Services, member: &Member) -> Result<Option<Record>> {
    let name = format!("the record of {}", member.message_id);
    let stored = match &member.record_key {
        Some(key) => services.data.get(key).await?,
        None => None,
    };
    // An erasure deletes the record, and it is the payload that says so.
    let blob = match stored {
        Some(blob) => Ok(blob),
        None => match services.store.get::<Message>(Message::key_of(member.message_id)).await? {
            Some(message) => services.derive_record(&message).await,
            None => Err(StorageError::missing(&name)),
        },
    };
    match blob {
        Err(error) if error.is_erased() => Ok(None),
        blob => serde_json::from_slice(&blob?.bytes).map(Some).map_err(|error| StorageError::unreadable(name, error)),
    }
}

/// A file may collect for a day and wait for more, in which a switch is entered late.
struct LastCheck<'a> {
    invocation: &'a Invocation<'a>,
    message: &'a Message,
    file: &'a CollectedFile,
}

impl LastCheck<'_> {
    /// A reading that has become another's is left out once `reassign` has taken it, since only then would it be sent
    /// again if the switch were called off. Until then the file fails.
    async fn apply_to(&self, table: &mut Table, members: &[Member]) -> Result<(), Unprepared> {
        let Self { invocation, message, file } = self;
        let is_unchecked = |it: &&Member| it.checked_under < invocation.settings.owners_edition && !it.is_forced;
        let unchecked = members.iter().filter(is_unchecked).map(|it| it.parent_message_id.unwrap_or(it.message_id));
        let unchecked = BTreeSet::from_iter(unchecked);
        if unchecked.is_empty() {
            return Ok(());
        }
        let (config, namespace) = (invocation.config(), message.namespace());
        let points = table.points();
        let owners = invocation.owners(config, &points).await?.for_type(config, namespace, &file.message_type);
        for point in points.iter().filter(|point| owners.only_anothers(namespace, point, Interval::ALWAYS).is_some()) {
            let is_foreign = |id: MessageId, reading: &Reading| {
                unchecked.contains(&id) && owners.only_anothers(namespace, point, time_of(reading)).is_some()
            };
            let foreign = table.readings_of(point).filter(|(id, reading)| is_foreign(*id, reading));
            let foreign = Vec::from_iter(foreign.map(|(id, reading)| (id, time_of(reading))));
            if !self.are_taken(point, &foreign).await? {
                let point = shorten(point, 40);
                let detail =
                    format!("it has readings of {point} that are no longer {namespace}'s; run `gridpost reassign`");
                return Err(Unprepared::for_ownership(detail));
            }
            table.leave_out(point, is_foreign);
        }
        Ok(())
    }

    /// Whether `reassign` has taken all these readings from the messages that had them.
    async fn are_taken(&self, point: &DatasourceId, readings: &[(MessageId, Interval)]) -> Result<bool> {
        let Some(span) = readings.iter().map(|(_, time)| *time).reduce(Interval::spanning) else { return Ok(true) };
        let entries = self.invocation.services.store.entries_around(point, span).await?;
        let lost = BTreeMap::from_iter(entries.into_iter().filter_map(|it| Some((it.message_id, it.routed?.lost))));
        Ok(readings.iter().all(|(id, time)| lost.get(id).is_some_and(|lost| lost.overlap(&(*time).into()).is_some())))
    }
}

fn time_of(reading: &Reading) -> Interval {
    Interval::between(reading.start, reading.end)
}
