//! Which of a folder's files are for us, and what a listing alone says against taking them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use gridpost_config::{After, FolderPlace, FolderSettings};
use gridpost_domain::limits::MAX_MESSAGE_BYTES;
use gridpost_domain::{MessageId, sha256_hex};
use gridpost_runtime::ports::{CallError, Failure, Folder, ListedFile};

use super::obstacle::Obstacle;
use crate::mailbox_poll::MailboxPoll;
use crate::report::PollLine;
use crate::task::ListTask;

/// What programs call a file until they have written all of it.
const TEMPORARY_ENDINGS: [&str; 7] = [".part", ".partial", ".filepart", ".tmp", ".temp", ".crdownload", "~"];
const FILES_AT_ONCE: usize = 8;

pub(super) struct OpenFolder<'a> {
    pub poll: &'a MailboxPoll<'a>,
    pub task: &'a ListTask<'a>,
    pub settings: &'a FolderSettings,
    pub session: &'a dyn Folder,
}

pub(super) struct Candidate {
    pub file: ListedFile,
    /// The file that says that it is done.
    pub marker: Option<ListedFile>,
    pub obstacle: Option<Obstacle>,
}

pub(super) struct Content {
    pub bytes: Bytes,
    pub sha256: String,
    pub message_id: MessageId,
}

impl OpenFolder<'_> {
    pub fn timeout(&self) -> Duration {
        self.poll.invocation.call_timeout(self.task.connection.timeout)
    }

    pub fn count(&self, change: impl FnOnce(&mut PollLine)) {
        self.poll.report.update(self.task.connection_id(), self.task.namespace(), change);
    }

    /// In the order of their names.
    pub async fn candidates(&self) -> Result<Vec<Candidate>, CallError> {
        let listing = self.session.list(self.timeout()).await;
        let listing = listing.map_err(|it| CallError { detail: format!("the list failed: {}", it.detail), ..it })?;
        let matcher = self.settings.matcher().map_err(|error| CallError::new(Failure::Permanent, error.to_string()))?;
        let suffix = self.settings.done_suffix.as_deref();
        let (markers, files): (Vec<_>, Vec<_>) =
            listing.into_iter().partition(|file| suffix.is_some_and(|suffix| file.name.ends_with(suffix)));
        let markers = BTreeMap::from_iter(markers.into_iter().map(|marker| (marker.name.clone(), marker)));

        let mut candidates = Vec::new();
        for file in files {
            if !matcher.is_match(&file.name) || is_temporary(&file.name) || self.has_been_moved(&file) {
                continue;
            }
            let marker_name = suffix.map(|suffix| format!("{}{suffix}", file.name));
            let marker = marker_name.as_ref().and_then(|name| markers.get(name)).cloned();
            let obstacle = match marker_name {
                Some(name) if marker.is_none() => Some(Obstacle::Unmarked(name)),
                _ => (file.size > MAX_MESSAGE_BYTES as u64).then_some(Obstacle::TooLarge),
            };
            candidates.push(Candidate { file, marker, obstacle });
        }
        candidates.sort_by(|one, other| one.file.name.cmp(&other.file.name));
        Ok(candidates)
    }

    /// Those that differ from an earlier listing are still being written.
    pub async fn candidates_since(&self, earlier: &[Candidate]) -> Result<Vec<Candidate>, CallError> {
        let settled = BTreeSet::from_iter(earlier.iter().map(|it| (&it.file.path, &it.file.version)));
        let mut candidates = self.candidates().await?;
        for candidate in &mut candidates {
            if !settled.contains(&(&candidate.file.path, &candidate.file.version)) {
                candidate.obstacle = Some(Obstacle::Changing);
            }
        }
        Ok(candidates)
    }

    /// A bucket's listing covers a `move_to` that lies below its prefix.
    fn has_been_moved(&self, file: &ListedFile) -> bool {
        let (FolderPlace::S3(bucket), After::MoveTo(target)) = (&self.settings.place, &self.settings.after) else {
            return false;
        };
        target.starts_with(&bucket.prefix) && file.path.starts_with(target)
    }

    pub async fn read(&self, file: &ListedFile) -> Result<Content, Obstacle> {
        let bytes = self.session.read(file, self.timeout()).await.map_err(Obstacle::Unreadable)?;
        let bytes = bytes.ok_or(Obstacle::Changing)?;
        let sha256 = sha256_hex(&bytes);
        Ok(Content { message_id: MessageId::from_file(self.task.connection_id(), &file.name, &sha256), bytes, sha256 })
    }
}

fn is_temporary(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    name.split('/').any(|segment| segment.starts_with('.')) || TEMPORARY_ENDINGS.iter().any(|it| lower.ends_with(it))
}

/// Takes off the first few, which are read together. They fit in the memory of one message, or are one.
pub(super) fn next_batch<'c>(candidates: &mut &'c [Candidate]) -> Option<&'c [Candidate]> {
    let mut bytes = 0;
    let fits = |candidate: &&Candidate| {
        bytes += candidate.file.size;
        bytes <= MAX_MESSAGE_BYTES as u64
    };
    let count = candidates.iter().take(FILES_AT_ONCE).take_while(fits).count();
    candidates.split_off(..count.max(1))
}
