//! Unpacks an archive: the payloads of a few files, and then their messages, until none is left.

use futures::{StreamExt, TryStreamExt};
use gridpost_decide::{UnpackedFile, Unpacking};
use gridpost_ledger::commands::{self, Claimed, PARTS_PER_TRANSACTION, PartsAdded, Want};
use gridpost_ledger::{Incoming, Message, Result, StorageError, keys};
use gridpost_runtime::Invocation;
use gridpost_runtime::ports::Blob;
use gridpost_xml::Archive;

const PARALLEL_WRITES: usize = 16;
/// A batch ends with the file that takes it past this, since all of it is in memory.
const BATCH_BYTES: usize = 32 * 1024 * 1024;

pub(crate) async fn carry_out(
    invocation: &Invocation<'_>,
    claimed: &Claimed,
    message: &Message,
    mut archive: Archive,
) -> Result<()> {
    let file_count = archive.file_count();
    let config_version = invocation.settings.version;
    let mut unpacking = Unpacking { config: invocation.config(), config_version, message, archive: &mut archive };
    let mut next = message.files_unpacked();
    while next < file_count {
        let batch = next_batch(invocation, &mut unpacking, next)?;
        next += batch.len();
        let stored = futures::stream::iter(batch).map(|file| store(invocation, file));
        let stored: Vec<Incoming> = stored.buffered(PARALLEL_WRITES).try_collect().await?;
        if invocation.admit_packed(claimed, &stored).await? == PartsAdded::ClaimLost {
            return Ok(());
        }
        if next < file_count && !invocation.has_time_for_more() {
            return invocation.store.apply(|transaction| commands::give_back(transaction, claimed, Want::Time)).await;
        }
    }
    invocation.store.apply(|transaction| commands::finish_unpacking(transaction, claimed, file_count)).await
}

fn next_batch(invocation: &Invocation<'_>, unpacking: &mut Unpacking<'_>, first: usize) -> Result<Vec<UnpackedFile>> {
    let mut batch = Vec::new();
    let mut bytes = 0;
    for index in (first..unpacking.archive.file_count()).take(PARTS_PER_TRANSACTION) {
        let file = unpacking.file(index, invocation.now());
        let file = file.map_err(|problem| StorageError::unreadable("the archive", problem))?;
        bytes += file.bytes.len();
        batch.push(file);
        if bytes > BATCH_BYTES {
            break;
        }
    }
    Ok(batch)
}

async fn store(invocation: &Invocation<'_>, UnpackedFile { incoming, bytes }: UnpackedFile) -> Result<Incoming> {
    let payload = Blob::new(bytes, "application/xml").stamped(incoming.stamp());
    invocation.services.data.create(&keys::part(incoming.payload.id), payload).await?;
    Ok(incoming)
}
