//! The protocols `s3` and `sftp`: read each file in the order of the names, store it, admit it, and only then remove it.
//!
//! What must hold:
//! - The ledger says which files are taken, in the commit that admits them. So a crash loses none and repeats none.
//! - A file that cannot be taken keeps its turn. A stand-in has that turn in the ledger, and holds the ordered messages
//!   behind it until the file is taken, has gone, or is given up by an operator.
//! - Payloads are stored one after the other, so that `recover` finds no later file without the earlier ones.

mod candidates;
mod obstacle;
mod removal;
mod stand_ins;
mod staying;
mod taker;

use std::time::Duration;

use gridpost_config::FolderSettings;
use gridpost_domain::shorten;
use gridpost_ledger::Result;
use gridpost_runtime::ports::{CallError, Folder};

use self::candidates::{Candidate, OpenFolder};
use self::removal::Remover;
pub use self::stand_ins::{StandIn, stand_ins_of};
use self::staying::Staying;
use self::taker::Taker;
use crate::draining::Drained;
use crate::mailbox::ListTurn;
use crate::mailbox_poll::MailboxPoll;
use crate::task::ListTask;

/// A file that is the same after this long is read. SFTP tells its time in whole seconds.
const SETTLING_TIME: Duration = Duration::from_secs(2);

pub(crate) async fn collect(poll: &MailboxPoll<'_>, settings: &FolderSettings, turns: &[ListTurn<'_>]) -> Result<()> {
    for turn @ ListTurn { task, .. } in turns {
        let drain = async {
            open_and_drain(poll, task, settings).await.unwrap_or_else(|error| {
                let detail = shorten(&error.detail, 600);
                poll.report.error(task.connection_id(), task.namespace(), detail.clone());
                Drained { error: Some(detail), ..Drained::default() }
            })
        };
        poll.drain_in_turn(turn, drain).await?;
    }
    Ok(())
}

async fn open_and_drain(
    poll: &MailboxPoll<'_>,
    task: &ListTask<'_>,
    settings: &FolderSettings,
) -> Result<Drained, CallError> {
    let timeout = poll.invocation.call_timeout(task.connection.timeout);
    let session: Box<dyn Folder> = poll.invocation.services.channels.open_folder(&settings.place, timeout).await?;
    let folder = &OpenFolder { poll, task, settings, session: session.as_ref() };
    let mut candidates = folder.candidates().await?;
    if poll.request.dry_run {
        folder.count(|line| line.listed += candidates.len());
        return Ok(Drained::default());
    }
    let mut staying = Staying::read(folder, &candidates).await?;
    if session.shows_unfinished_files() && candidates.iter().any(|it| !staying.has(&it.file)) {
        tokio::time::sleep(SETTLING_TIME).await;
        candidates = folder.candidates_since(&candidates).await?;
    }
    let (old, new): (Vec<Candidate>, Vec<Candidate>) = candidates.into_iter().partition(|it| staying.has(&it.file));
    folder.count(|line| {
        line.listed += old.len() + new.len();
        line.skipped += old.len();
    });

    let mut remover = Remover::new(folder, &mut staying);
    let taken = async { Taker::begin(folder, &new).await?.take_all(new, &mut remover).await }.await;
    let tidied = remover.try_again(&old).await;
    let unremoved = remover.into_complaint();
    staying.write().await?;
    let is_emptied = taken?;
    tidied?;
    Ok(Drained { is_emptied, error: None, unremoved })
}
