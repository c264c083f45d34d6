//! Does with a file that is taken what its connection's `after` says.

use futures::future::join_all;
use gridpost_config::After;
use gridpost_domain::shorten;
use gridpost_ledger::{Entity, Result, TakenFile};
use gridpost_runtime::ports::{CallError, Removed};

use super::candidates::{Candidate, OpenFolder, next_batch};
use super::staying::Staying;
use crate::mailbox_poll::STARTING_PERCENT;

pub(super) struct Remover<'a, 's> {
    folder: &'a OpenFolder<'a>,
    staying: &'s mut Staying<'a>,
    /// About the first file that could not be removed.
    complaint: Option<String>,
}

impl<'a, 's> Remover<'a, 's> {
    pub fn new(folder: &'a OpenFolder<'a>, staying: &'s mut Staying<'a>) -> Self {
        Self { folder, staying, complaint: None }
    }

    /// The ledger has all of these. Returns how many have gone.
    pub async fn remove_all(&mut self, taken: &[&Candidate]) -> usize {
        let target = match &self.folder.settings.after {
            After::Keep => {
                for candidate in taken {
                    self.staying.add(&candidate.file);
                }
                return 0;
            }
            After::Delete => None,
            After::MoveTo(target) => Some(target.as_str()),
        };
        let outcomes = join_all(taken.iter().map(|candidate| self.remove(candidate, target))).await;
        let mut gone = 0;
        for (Candidate { file, .. }, outcome) in taken.iter().zip(outcomes) {
            let Err(error) = outcome else {
                self.staying.forget(file);
                gone += 1;
                continue;
            };
            self.staying.add(file);
            let complaint = format!("{} is taken, and cannot be removed: {}", shorten(&file.name, 200), error.detail);
            self.complaint.get_or_insert(shorten(&complaint, 600));
        }
        gone
    }

    /// The marker goes last, since a file without one would wait for ever.
    async fn remove(&self, Candidate { file, marker, .. }: &Candidate, target: Option<&str>) -> Result<(), CallError> {
        let OpenFolder { session, .. } = self.folder;
        if session.remove(file, target, self.folder.timeout()).await? == Removed::Yes
            && let Some(marker) = marker
        {
            session.remove(marker, target, self.folder.timeout()).await?;
        }
        Ok(())
    }

    /// For the files that an earlier poll has left. Each is read again, so that none goes on the word of a note.
    pub async fn try_again(&mut self, mut left: &[Candidate]) -> Result<()> {
        let invocation = self.folder.poll.invocation;
        while self.folder.settings.after != After::Keep
            && invocation.is_within(STARTING_PERCENT)
            && let Some(batch) = next_batch(&mut left)
        {
            let contents = join_all(batch.iter().map(|candidate| self.folder.read(&candidate.file))).await;
            let mut taken = Vec::new();
            for (candidate, content) in batch.iter().zip(contents) {
                let Ok(content) = content else { continue };
                let key = TakenFile::new(&candidate.file.name, content.message_id).key();
                match invocation.store.get::<TakenFile>(key).await? {
                    Some(_) => taken.push(candidate),
                    None => self.staying.forget(&candidate.file),
                }
            }
            // A folder that may not be written to refuses the rest too.
            if self.remove_all(&taken).await == 0 && self.complaint.is_some() {
                break;
            }
        }
        Ok(())
    }

    pub fn into_complaint(self) -> Option<String> {
        let OpenFolder { poll, task, .. } = self.folder;
        self.complaint.inspect(|complaint| poll.report.error(task.connection_id(), task.namespace(), complaint.clone()))
    }
}
