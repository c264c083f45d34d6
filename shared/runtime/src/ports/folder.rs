//! Collecting from a folder in which a partner leaves files. Every call is one attempt, and the next poll tries again.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;

use super::calls::CallError;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ListedFile {
    /// Without the folder's prefix or directory.
    pub name: String,
    /// What the folder's own calls know it by.
    pub path: String,
    pub size: u64,
    /// By the server's clock, which may be off.
    pub modified_at: Option<Timestamp>,
    /// It changes with the content.
    pub version: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Removed {
    /// Or it had gone already.
    Yes,
    /// The name has other content now, which stays.
    NoItWasReplaced,
}

#[async_trait(?Send)]
pub trait Folder {
    /// Whether a file can be seen before all of it is written.
    fn shows_unfinished_files(&self) -> bool;
    /// All its files. Of two with one name, the older comes first.
    async fn list(&self, timeout: Duration) -> Result<Vec<ListedFile>, CallError>;
    /// `None` if it is no longer as it was listed.
    async fn read(&self, file: &ListedFile, timeout: Duration) -> Result<Option<Bytes>, CallError>;
    /// Deletes it, or moves it to the folder `target`, where it replaces a file of its name.
    async fn remove(&self, file: &ListedFile, target: Option<&str>, timeout: Duration) -> Result<Removed, CallError>;
}
