//! Gives each new file its turn: as a message, or as a stand-in.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use gridpost_decide::{place, stand_in_payload};
use gridpost_domain::{Code, MessageId, MessageTypeName, shorten};
use gridpost_ledger::commands::{FileTaken, end_stand_in};
use gridpost_ledger::{
    Classification, Counter, Entity, FileOrigin, Incoming, Overrides, PayloadFacts, Result, StandInEntry, TakenFile,
    Turn, Untaken,
};
use gridpost_runtime::Kept;
use gridpost_runtime::ports::{Blob, ListedFile};
use gridpost_xml::{Archive, Payload};
use jiff::Timestamp;

use super::candidates::{Candidate, Content, OpenFolder, next_batch};
use super::obstacle::{Obstacle, digest_of_version};
use super::removal::Remover;
use super::stand_ins::{StandIn, stand_ins_of};
use crate::draining::SiblingTasks;
use crate::mailbox_poll::STARTING_PERCENT;

/// A marker that has not come this long after its file is missed, even if no other file waits.
const MARKER_IS_DUE_AFTER: Duration = Duration::from_secs(5 * 60);
/// When this many reads have newly failed, it is the server, and the other files need no stand-ins for that.
const FAILED_READS_TO_STOP: usize = 3;
/// A file that has been read is left for the next poll after this.
const ADMITTING_PERCENT: i32 = 85;

pub(super) struct Taker<'a> {
    folder: &'a OpenFolder<'a>,
    counter: Counter,
    /// Those that no file has claimed in this poll yet.
    stand_ins: Vec<StandIn>,
    /// The names that stand-ins have, and no file any more.
    gone: BTreeSet<String>,
    failed_reads: usize,
}

/// What has become of one file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    New,
    Known,
    Stays,
    /// It and all after it are for the next poll.
    Left,
}

/// The schedule's entries as they are now, and the version of the configuration that has them.
struct Polling<'c> {
    tasks: SiblingTasks<'c>,
    config: &'c gridpost_config::Config,
    config_version: u64,
}

/// A file or a stand-in, before it has its turn.
struct Arrival<'f> {
    file: &'f ListedFile,
    classification: Classification,
    payload: PayloadFacts,
    blob: Blob,
    obstacle: Option<String>,
}

impl<'a> Taker<'a> {
    pub async fn begin(folder: &'a OpenFolder<'a>, candidates: &[Candidate]) -> Result<Self> {
        let store = &folder.poll.invocation.store;
        let first = Counter::new(folder.task.connection_id());
        let counter = store.get(first.key()).await?.unwrap_or(first);
        let stand_ins = stand_ins_of(store, folder.task.connection_id()).await?;
        let mut gone = BTreeSet::from_iter(stand_ins.iter().map(|stand_in| stand_in.entry.name.clone()));
        for candidate in candidates {
            gone.remove(&candidate.file.name);
        }
        Ok(Self { folder, counter, stand_ins, gone, failed_reads: 0 })
    }

    /// Returns whether each of them is a message or has a stand-in now.
    pub async fn take_all(mut self, candidates: Vec<Candidate>, remover: &mut Remover<'a, '_>) -> Result<bool> {
        let invocation = self.folder.poll.invocation;
        let due = candidates.iter().rposition(|it| self.needs_a_turn(it)).map_or(0, |last| last + 1);
        let mut rest = &candidates[..due];
        let mut done = 0;
        while let Some(batch) = next_batch(&mut rest) {
            let fates = self.take_batch(batch).await?;
            let taken = batch.iter().zip(&fates).filter(|(_, fate)| matches!(fate, Fate::New | Fate::Known));
            remover.remove_all(&Vec::from_iter(taken.map(|(candidate, _)| candidate))).await;
            done += fates.len();
            if fates.len() < batch.len() || !invocation.is_within(STARTING_PERCENT) {
                break;
            }
        }
        if done < due {
            self.folder.poll.report.note(self.folder.task, "the rest is left for the next poll");
        }
        self.folder.count(|line| line.pending += candidates.len() - done);
        self.end_unclaimed_stand_ins(&candidates[done..]).await?;
        Ok(done == candidates.len())
    }

    /// An upload that is under way needs no stand-in, as long as no file comes after it.
    fn needs_a_turn(&self, Candidate { file, obstacle, .. }: &Candidate) -> bool {
        let now = self.folder.poll.invocation.now();
        let is_young = |at: Timestamp| now.duration_since(at).unsigned_abs() < MARKER_IS_DUE_AFTER;
        match obstacle {
            Some(Obstacle::Changing) => false,
            Some(Obstacle::Unmarked(_)) => !file.modified_at.is_some_and(is_young),
            _ => true,
        }
    }

    /// Returns the fates of those that are not left for the next poll.
    async fn take_batch(&mut self, batch: &[Candidate]) -> Result<Vec<Fate>> {
        let OpenFolder { poll, task, .. } = self.folder;
        let contents = join_all(batch.iter().map(|candidate| self.read(candidate))).await;
        let settings = poll.invocation.latest_settings().await?;
        let tasks = SiblingTasks::of(&settings.config, task);
        let Some(tasks) = tasks.filter(|tasks| tasks.first.connection == task.connection) else {
            return Ok(Vec::new());
        };
        let polling = Polling { tasks, config: &settings.config, config_version: settings.version };

        let mut fates = Vec::new();
        for (Candidate { file, .. }, content) in batch.iter().zip(contents) {
            let fate = match content {
                _ if self.failed_reads == FAILED_READS_TO_STOP || !poll.invocation.is_within(ADMITTING_PERCENT) => {
                    break;
                }
                None => self.leave_to_stand_in(file, &digest_of_version(file)),
                Some(Ok(content)) => self.take(&polling, file, content).await?,
                Some(Err(obstacle)) => self.stand_in_for(&polling, file, obstacle).await?,
            };
            match fate {
                Fate::New => self.folder.count(|line| line.fetched += 1),
                Fate::Known => self.folder.count(|line| line.skipped += 1),
                Fate::Stays => self.folder.count(|line| line.pending += 1),
                Fate::Left => break,
            }
            fates.push(fate);
        }
        Ok(fates)
    }

    /// `None` for a file that an earlier poll has found to be of no use.
    async fn read(&self, Candidate { file, obstacle, .. }: &Candidate) -> Option<Result<Content, Obstacle>> {
        match obstacle {
            Some(obstacle) => Some(Err(obstacle.clone())),
            None if self.position_of_stand_in(file, &digest_of_version(file)).is_some() => None,
            None => Some(self.folder.read(file).await),
        }
    }

    fn position_of_stand_in(&self, file: &ListedFile, obstacle: &str) -> Option<usize> {
        self.stand_ins.iter().position(|it| it.entry.name == file.name && it.entry.untaken.obstacle == obstacle)
    }

    /// A file that has been renamed, and is otherwise as it was, keeps its turn.
    fn position_of_open_stand_in(&self, file: &ListedFile) -> Option<usize> {
        let version = digest_of_version(file);
        let is_renamed = |entry: &StandInEntry| self.gone.contains(&entry.name) && entry.untaken.version == version;
        self.stand_ins.iter().position(|it| it.open.is_some() && (it.entry.name == file.name || is_renamed(&it.entry)))
    }

    fn leave_to_stand_in(&mut self, file: &ListedFile, obstacle: &str) -> Fate {
        if let Some(position) = self.position_of_stand_in(file, obstacle) {
            self.stand_ins.remove(position);
        }
        Fate::Stays
    }

    async fn take(&mut self, polling: &Polling<'_>, file: &ListedFile, content: Content) -> Result<Fate> {
        let Content { bytes, sha256, message_id: id } = content;
        let store = &self.folder.poll.invocation.store;
        if store.get::<TakenFile>(TakenFile::new(&file.name, id).key()).await?.is_some() {
            return Ok(Fate::Known);
        }
        let payload = Payload::new(&bytes);
        let classified = match place(polling.tasks.first.config_set, payload, None, &Overrides::default()) {
            Ok(classification) if classification.is_archive() => Archive::open(payload).map(|_| classification),
            classified => classified,
        };
        let classification = match classified {
            Ok(classification) => classification,
            Err(problem) => return self.stand_in_for(polling, file, Obstacle::Unusable(problem)).await,
        };
        let payload = PayloadFacts { id, sha256, size: bytes.len(), wrapper: None };
        let blob = Blob::as_received(bytes, None);
        self.admit(polling, Arrival { file, classification, payload, blob, obstacle: None }).await
    }

    async fn stand_in_for(&mut self, polling: &Polling<'_>, file: &ListedFile, obstacle: Obstacle) -> Result<Fate> {
        let OpenFolder { poll, task, settings, session } = self.folder;
        let digest = obstacle.digest(file);
        if self.position_of_stand_in(file, &digest).is_some() {
            return Ok(self.leave_to_stand_in(file, &digest));
        }
        self.failed_reads += usize::from(matches!(obstacle, Obstacle::Unreadable(_)));
        let problem = obstacle.problem(session.shows_unfinished_files() && settings.done_suffix.is_none());
        let remark = format!("{}: {}", shorten(&file.name, 200), problem.detail);
        if problem.code == Code::FileNotReady {
            poll.report.note(task, remark);
        } else {
            poll.report.error(task.connection_id(), task.namespace(), remark);
        }

        let blob = Blob::new(stand_in_payload(&problem), "application/json");
        // The position tells it from an earlier one for the same cause.
        let content = format!("stand-in {} {problem}", self.counter.last_position);
        let payload = PayloadFacts::of(MessageId::from_file(task.connection_id(), &file.name, &content), &blob.bytes);
        let classification = Classification::built_in(MessageTypeName::stand_in());
        let arrival = Arrival { file, classification, payload, blob, obstacle: Some(digest) };
        Ok(if self.admit(polling, arrival).await? == Fate::Left { Fate::Left } else { Fate::Stays })
    }

    /// It gets the turn of the file's open stand-in, or else the next.
    async fn admit(&mut self, polling: &Polling<'_>, arrival: Arrival<'_>) -> Result<Fate> {
        let Arrival { file, classification, payload, blob, obstacle } = arrival;
        let invocation = self.folder.poll.invocation;
        let position = self.position_of_open_stand_in(file);
        let replaced = position.and_then(|position| self.stand_ins[position].open.as_ref());
        let mut counter = self.counter.clone();
        let next_turn = counter.take_turn(invocation.now());
        let Turn(received_at, ordinal) = replaced.map_or(next_turn, |stand_in| stand_in.rank().turn);
        let untaken = obstacle.map(|obstacle| Untaken { obstacle, version: digest_of_version(file) });
        let origin = FileOrigin { replaces: replaced.map(|stand_in| stand_in.id()), untaken };
        let incoming = Incoming {
            source: polling.tasks.source_of(&classification.message_type, &file.name, Some(origin), received_at),
            classification,
            payload,
            ordinal,
            reply_number: 0,
            stored_at: invocation.now(),
            config_version: polling.config_version,
        };
        match invocation.services.keep_payload(&incoming, &blob).await? {
            Kept::New => {}
            // A poll that died has stamped it with another turn.
            Kept::Before(_) => invocation.services.stamp_again(&incoming, &blob, Timestamp::MIN).await?,
            // Its id comes from its bytes, so only an erasure puts others there.
            Kept::Erased | Kept::OtherBytes => return Ok(Fate::Known),
        }
        if invocation.store.admit_file(polling.config, &incoming, &counter).await? == FileTaken::Overtaken {
            return Ok(Fate::Left);
        }
        self.counter = counter;
        if let Some(position) = position {
            self.stand_ins.remove(position);
        }
        Ok(Fate::New)
    }

    /// `unvisited` are the files that this poll has not come to.
    async fn end_unclaimed_stand_ins(&self, unvisited: &[Candidate]) -> Result<()> {
        let OpenFolder { poll, task, .. } = self.folder;
        let unvisited = BTreeSet::from_iter(unvisited.iter().map(|candidate| &candidate.file.name));
        for StandIn { entry, .. } in self.stand_ins.iter().filter(|it| !unvisited.contains(&it.entry.name)) {
            let reason = "its file has left the folder, or was taken before";
            let end = |transaction: &mut _| end_stand_in(transaction, task.connection_id(), entry.message_id, reason);
            poll.invocation.store.apply(end).await?;
        }
        Ok(())
    }
}
