//! A note of the files that are taken and still lie in their folder, so that no poll reads them again.
//!
//! It only saves reads: without it, the ledger says the same.

use std::collections::BTreeSet;
use std::time::Duration;

use gridpost_domain::digest_parts;
use gridpost_ledger::{Result, keys};
use gridpost_runtime::Invocation;
use gridpost_runtime::ports::{Blob, ListedFile};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::candidates::{Candidate, OpenFolder};

/// The bucket lets a note expire after 40 days.
const RENEWED_AFTER: Duration = Duration::from_secs(10 * 24 * 3600);
const DIGEST_CHARS: usize = 20;

#[derive(Default, Serialize, Deserialize)]
struct Note {
    written_at: Timestamp,
    files: BTreeSet<String>,
}

pub(super) struct Staying<'a> {
    invocation: &'a Invocation<'a>,
    key: String,
    note: Note,
    has_changed: bool,
}

fn digest_of(file: &ListedFile) -> String {
    digest_parts(&[&file.name, &file.version])[..DIGEST_CHARS].to_owned()
}

impl<'a> Staying<'a> {
    pub async fn read(folder: &OpenFolder<'a>, candidates: &[Candidate]) -> Result<Self> {
        let invocation = folder.poll.invocation;
        let key = keys::still_listed(&digest_parts(&[folder.task.connection_id().as_str(), &folder.poll.mailbox]));
        let stored = invocation.services.data.get(&key).await?;
        let mut note: Note = stored.and_then(|blob| serde_json::from_slice(&blob.bytes).ok()).unwrap_or_default();
        let count_before = note.files.len();
        note.files = candidates.iter().filter_map(|candidate| note.files.take(&digest_of(&candidate.file))).collect();
        Ok(Self { invocation, key, has_changed: note.files.len() < count_before, note })
    }

    pub fn has(&self, file: &ListedFile) -> bool {
        self.note.files.contains(&digest_of(file))
    }

    pub fn add(&mut self, file: &ListedFile) {
        self.has_changed |= self.note.files.insert(digest_of(file));
    }

    pub fn forget(&mut self, file: &ListedFile) {
        self.has_changed |= self.note.files.remove(&digest_of(file));
    }

    pub async fn write(mut self) -> Result<()> {
        let now = self.invocation.now();
        let is_old = !self.note.files.is_empty() && self.note.written_at + RENEWED_AFTER < now;
        if !self.has_changed && !is_old {
            return Ok(());
        }
        self.note.written_at = now;
        let json = serde_json::to_vec(&self.note).expect("a note has only text keys");
        self.invocation.services.data.replace(&self.key, Blob::new(json, "application/json")).await
    }
}
