//! The folders in which partners leave files. A bucket's twin is named after its bucket, and a server's after its host.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use gridpost_runtime::ports::{CallError, Failure, Folder, ListedFile, Removed};
use jiff::Timestamp;

use super::process::Process;
use super::{Operation, State};

#[derive(Debug, Clone)]
pub struct File {
    pub bytes: Bytes,
    version: u64,
    modified_at: Timestamp,
    pub is_forbidden: bool,
    /// The partner writes this under the same name, just as gridpost comes to remove the file.
    pub successor: Option<Bytes>,
}

#[derive(Debug, Default)]
pub struct TwinFolder {
    pub files: BTreeMap<String, File>,
    /// The names of those that were moved.
    pub moved: Vec<String>,
    pub downloads: usize,
    pub is_read_only: bool,
    writes: u64,
}

impl TwinFolder {
    pub fn write(&mut self, name: &str, bytes: impl Into<Bytes>, now: Timestamp) -> &mut File {
        self.writes += 1;
        let version = self.writes;
        let file = File { bytes: bytes.into(), version, modified_at: now, is_forbidden: false, successor: None };
        self.files.entry(name.to_owned()).insert_entry(file).into_mut()
    }

    pub fn names(&self) -> Vec<&str> {
        self.files.keys().map(String::as_str).collect()
    }

    fn as_listed(&self, listed: &ListedFile) -> Option<&File> {
        self.files.get(&listed.name).filter(|file| file.version.to_string() == listed.version)
    }

    fn remove(&mut self, listed: &ListedFile, is_move: bool, now: Timestamp) -> Result<Removed, CallError> {
        if self.is_read_only {
            return Err(CallError::denial("permission denied"));
        }
        if let Some(successor) = self.files.get_mut(&listed.name).and_then(|file| file.successor.take()) {
            self.write(&listed.name, successor, now);
        }
        if self.files.contains_key(&listed.name) && self.as_listed(listed).is_none() {
            return Ok(Removed::NoItWasReplaced);
        }
        if self.files.remove(&listed.name).is_some() && is_move {
            self.moved.push(listed.name.clone());
        }
        Ok(Removed::Yes)
    }
}

pub(super) struct Session {
    pub process: Rc<Process>,
    pub name: String,
    pub is_sftp: bool,
}

impl Session {
    async fn call<T>(
        &self,
        operation: Operation,
        effect: impl FnOnce(&mut TwinFolder, Timestamp) -> Result<T, CallError>,
    ) -> Result<T, CallError> {
        let in_folder = |state: &mut State, now| effect(state.folders.entry(self.name.clone()).or_default(), now);
        let outcome = self.process.perform(operation, in_folder).await;
        outcome.map_err(|fault| CallError::new(Failure::UnknownOutcome, format!("{fault:?}")))?
    }
}

#[async_trait(?Send)]
impl Folder for Session {
    fn shows_unfinished_files(&self) -> bool {
        self.is_sftp
    }

    /// A server lists in no order.
    async fn list(&self, _: Duration) -> Result<Vec<ListedFile>, CallError> {
        let listed = |(name, file): (&String, &File)| ListedFile {
            name: name.clone(),
            path: name.clone(),
            size: file.bytes.len() as u64,
            modified_at: Some(file.modified_at),
            version: file.version.to_string(),
        };
        self.call(Operation::List, |folder, _| Ok(folder.files.iter().rev().map(listed).collect())).await
    }

    async fn read(&self, listed: &ListedFile, _: Duration) -> Result<Option<Bytes>, CallError> {
        let read = |folder: &mut TwinFolder, _| {
            folder.downloads += 1;
            match folder.as_listed(listed) {
                Some(file) if file.is_forbidden => Err(CallError::denial("permission denied")),
                file => Ok(file.map(|file| file.bytes.clone())),
            }
        };
        self.call(Operation::Get, read).await
    }

    async fn remove(&self, listed: &ListedFile, target: Option<&str>, _: Duration) -> Result<Removed, CallError> {
        self.call(Operation::Remove, |folder, now| folder.remove(listed, target.is_some(), now)).await
    }
}
