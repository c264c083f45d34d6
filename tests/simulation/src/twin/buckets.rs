//! The two buckets. They keep the versions that an object has had.

use std::rc::Rc;

use async_trait::async_trait;
use gridpost_ledger::Result;
use gridpost_runtime::ports::{Blob, Blobs, Head, ObjectVersion};
use jiff::Timestamp;

use super::process::Process;
use super::storage::trouble;
use super::{Fault, Function, Operation, State};

pub(super) struct Bucket {
    pub process: Rc<Process>,
    pub objects: fn(&mut State) -> &mut std::collections::BTreeMap<String, Blob>,
}

#[async_trait(?Send)]
impl Blobs for Bucket {
    async fn create(&self, key: &str, blob: Blob) -> Result<bool> {
        let write = |state: &mut State, now| {
            let is_new = !(self.objects)(state).contains_key(key);
            if is_new {
                state.written_at.insert(key.to_owned(), now);
            }
            (self.objects)(state).entry(key.to_owned()).or_insert(blob);
            is_new
        };
        match self.process.perform(Operation::WriteBlob, write).await {
            Err(Fault::RepeatedWrite) => Ok(false),
            outcome => outcome.map_err(trouble),
        }
    }

    async fn replace(&self, key: &str, blob: Blob) -> Result<()> {
        let write = |state: &mut State, now| {
            state.written_at.insert(key.to_owned(), now);
            if let Some(old) = (self.objects)(state).insert(key.to_owned(), blob) {
                state.old_versions.entry(key.to_owned()).or_default().push(Some(old));
            }
        };
        self.process.perform(Operation::WriteBlob, write).await.map_err(trouble)
    }

    async fn get(&self, key: &str) -> Result<Option<Blob>> {
        self.process.shared.state.borrow_mut().objects_read += 1;
        self.process
            .perform(Operation::ReadBlob, |state, _| (self.objects)(state).get(key).cloned())
            .await
            .map_err(trouble)
    }

    async fn head(&self, key: &str) -> Result<Option<Head>> {
        let blob = self.get(key).await?;
        let written_at = self.process.shared.state.borrow().written_at.get(key).copied().unwrap_or_default();
        Ok(blob.map(|blob| Head { written_at, marks: blob.marks }))
    }

    async fn written_since(&self, prefix: &str, since: Timestamp) -> Result<Vec<String>> {
        let mut keys = self.list(prefix, "").await?;
        let state = self.process.shared.state.borrow();
        keys.retain(|key| state.written_at.get(key).is_some_and(|at| at.as_second() >= since.as_second()));
        Ok(keys)
    }

    /// A version's id is its number.
    async fn versions(&self, key: &str) -> Result<Vec<ObjectVersion>> {
        let read = |state: &mut State, _| {
            let is_there = (self.objects)(state).contains_key(key);
            let old = state.old_versions.get(key).map_or(&[][..], Vec::as_slice);
            let numbers = (0..=old.len()).filter(|number| old.get(*number).map_or(is_there, Option::is_some));
            numbers.map(|number| ObjectVersion { id: number.to_string(), is_current: number == old.len() }).collect()
        };
        self.process.perform(Operation::ReadBlob, read).await.map_err(trouble)
    }

    async fn delete_version(&self, key: &str, version: &str) -> Result<()> {
        let may_delete = matches!(self.process.function, Function::Command | Function::Expire);
        assert!(may_delete && !key.starts_with("audit/"), "{key} may not be deleted");
        let number: usize = version.parse().unwrap();
        let delete = |state: &mut State, _| {
            let old = state.old_versions.entry(key.to_owned()).or_default();
            if let Some(version) = old.get_mut(number) {
                *version = None;
                return;
            }
            let previous = old.iter_mut().rev().find_map(Option::take);
            old.push(None);
            match previous {
                Some(blob) => (self.objects)(state).insert(key.to_owned(), blob),
                None => (self.objects)(state).remove(key),
            };
        };
        self.process.perform(Operation::WriteBlob, delete).await.map_err(trouble)
    }

    async fn list(&self, prefix: &str, after: &str) -> Result<Vec<String>> {
        let read = |state: &mut State, _| {
            (self.objects)(state)
                .keys()
                .filter(|key| key.starts_with(prefix) && key.as_str() > after)
                .cloned()
                .collect()
        };
        let keys: Vec<String> = self.process.perform(Operation::ReadBlob, read).await.map_err(trouble)?;
        self.process.shared.state.borrow_mut().objects_read += keys.len();
        Ok(keys)
    }

    async fn folders(&self, prefix: &str) -> Result<Vec<String>> {
        let folder_of = |key: &String| Some(format!("{prefix}{}/", key[prefix.len()..].split_once('/')?.0));
        let mut folders: Vec<String> = self.list(prefix, "").await?.iter().filter_map(folder_of).collect();
        folders.dedup();
        Ok(folders)
    }
}
