//! The payloads of an archive's next files are stored. These make them messages and, after the last, end the archive.
//!
//! Unpacking gives the same files each time, so it needs no stored decision. The archive only counts those it has made.

use gridpost_domain::LedgerConfig;

use super::claim::{Claimed, Held};
use super::split::PartsAdded;
use crate::event::Happened;
use crate::inbound::{line_up_packed, prefetch};
use crate::item::Entity;
use crate::message::Message;
use crate::moves::finish;
use crate::phase::{Ending, Phase};
use crate::transaction::{Applied, Transaction};

/// `files` follow those that it has.
pub fn add_packed(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    claimed: &Claimed,
    files: &[Message],
) -> Applied<PartsAdded> {
    let Some(Held { message: mut archive, task, work }) = claimed.held(transaction)? else {
        return Ok(PartsAdded::ClaimLost);
    };
    let first_index = files.first().and_then(Message::packed).map(|packed| packed.index);
    if first_index != Some(archive.files_unpacked()) {
        return Ok(PartsAdded::Added);
    }
    transaction.prefetch(files.iter().map(Entity::key))?;
    prefetch(transaction, config, files)?;
    for file in files {
        // `recover` makes the files whose payloads it finds, and leaves the count as it was.
        if transaction.get::<Message>(file.key())?.is_none() {
            let mut file = file.clone();
            line_up_packed(transaction, config, &archive, &mut file)?;
            transaction.save(&file);
        }
    }
    archive.document.files_unpacked += files.len();
    archive.phase = Phase::Active(task, work);
    transaction.save(&archive);
    Ok(PartsAdded::Added)
}

/// It needs a transaction of its own: a lane's next entry is looked for among those that are stored.
pub fn finish_unpacking(transaction: &mut Transaction, claimed: &Claimed, file_count: usize) -> Applied<()> {
    let Some(Held { message: mut archive, .. }) = claimed.held(transaction)? else { return Ok(()) };
    if archive.files_unpacked() == file_count {
        archive.note(transaction.now, Happened::unpacked(archive.id, file_count));
        finish(transaction, &mut archive, Ending::Unpacked)?;
        transaction.save(&archive);
    }
    Ok(())
}
