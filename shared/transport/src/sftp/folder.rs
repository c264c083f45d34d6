//! The protocol `sftp`.
//!
//! SFTP has no conditional delete, and a partner may replace a file between a look and a delete. So a file is first
//! renamed to a name that no partner writes, and looked at there. Whatever lies under such a name, because it was the
//! new file or because the poll died, is listed under its first name again.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use gridpost_config::SftpTarget;
use gridpost_runtime::ports::{CallError, Failure, Folder, ListedFile, Removed};
use jiff::Timestamp;
use russh_sftp::client::SftpSession;
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::client::fs::Metadata;
use russh_sftp::protocol::StatusCode;
use tokio::io::AsyncReadExt;

use super::login::Ssh;
use super::session::{connect, file_error, status_of};
use crate::tls::Tls;

const SET_ASIDE: &str = ".gridpost-taking.";

pub(crate) struct SftpFolder {
    _ssh: Ssh,
    sftp: SftpSession,
    directory: String,
}

fn version_of(metadata: &Metadata) -> String {
    format!("{} {}", metadata.size.unwrap_or(0), metadata.mtime.unwrap_or(0))
}

fn is_missing(error: &SftpError) -> bool {
    status_of(error) == Some(StatusCode::NoSuchFile)
}

fn path_in(directory: &str, name: &str) -> String {
    format!("{}/{name}", directory.trim_end_matches('/'))
}

impl SftpFolder {
    pub async fn open(tls: &Tls, target: &SftpTarget, timeout: Duration) -> Result<Self, CallError> {
        let (ssh, sftp) = CallError::within(timeout, connect(tls, target, timeout)).await?;
        Ok(Self { _ssh: ssh, sftp, directory: target.directory.clone() })
    }

    /// `None` if there is no such file.
    async fn look_at(&self, path: &str) -> Result<Option<Metadata>, CallError> {
        match self.sftp.metadata(path).await {
            Ok(metadata) => Ok(Some(metadata)),
            Err(error) if is_missing(&error) => Ok(None),
            Err(error) => Err(file_error(path)(error)),
        }
    }

    async fn all_files(&self) -> Result<Vec<ListedFile>, CallError> {
        let mut files = Vec::new();
        for entry in self.sftp.read_dir(&self.directory).await.map_err(file_error(&self.directory))? {
            let name = entry.file_name();
            let path = path_in(&self.directory, &name);
            let mut metadata = entry.metadata();
            if metadata.is_symlink()
                && let Ok(Some(linked)) = self.look_at(&path).await
            {
                metadata = linked;
            }
            // Some servers give no file's type. A name with a slash would lead out of the folder.
            if !(metadata.is_regular() || metadata.permissions.is_none()) || name.contains('/') {
                continue;
            }
            files.push(ListedFile {
                name: name.strip_prefix(SET_ASIDE).unwrap_or(&name).to_owned(),
                path,
                size: metadata.size.unwrap_or(0),
                modified_at: metadata.mtime.and_then(|seconds| Timestamp::from_second(seconds.into()).ok()),
                version: version_of(&metadata),
            });
        }
        files.sort_by_key(|file| !self.is_set_aside(file));
        Ok(files)
    }

    fn is_set_aside(&self, file: &ListedFile) -> bool {
        file.path != path_in(&self.directory, &file.name)
    }

    async fn get(&self, file: &ListedFile) -> Result<Option<Bytes>, CallError> {
        let mut opened = match self.sftp.open(&file.path).await {
            Ok(opened) => opened,
            Err(error) if is_missing(&error) && file.name.contains(char::REPLACEMENT_CHARACTER) => {
                return Err(CallError::denial("its name is not in UTF-8, so it cannot be asked for; rename it"));
            }
            Err(error) if is_missing(&error) => return Ok(None),
            Err(error) => return Err(file_error(&file.path)(error)),
        };
        let mut bytes = Vec::with_capacity(file.size as usize + 1);
        let read = (&mut opened).take(file.size + 1).read_to_end(&mut bytes).await;
        read.map_err(|error| CallError::new(Failure::Temporary, format!("{}: {error}", file.path)))?;
        let _ = opened.close().await;
        // Some servers take a file away once it has been read.
        let is_changed = self.look_at(&file.path).await?.is_some_and(|now| version_of(&now) != file.version);
        Ok((!is_changed && bytes.len() as u64 == file.size).then(|| bytes.into()))
    }

    /// `None` if it is as it was listed.
    async fn change_at(&self, path: &str, file: &ListedFile) -> Result<Option<Removed>, CallError> {
        Ok(match self.look_at(path).await? {
            None => Some(Removed::Yes),
            Some(now) => (version_of(&now) != file.version).then_some(Removed::NoItWasReplaced),
        })
    }

    async fn take_away(&self, file: &ListedFile, target: Option<&str>) -> Result<Removed, CallError> {
        if let Some(outcome) = self.change_at(&file.path, file).await? {
            return Ok(outcome);
        }
        let path = self.set_aside(file).await?;
        if let Some(outcome) = self.change_at(&path, file).await? {
            return Ok(outcome);
        }
        let removed = match target {
            Some(directory) => self.move_to(&path, directory, &file.name).await,
            None => self.sftp.remove_file(&path).await.map_err(file_error(&file.path)),
        };
        if removed.is_err() && path != file.path {
            // It stays, and so should be seen. If its name has been taken meanwhile, the server refuses this.
            let _ = self.sftp.rename(&path, &file.path).await;
        }
        removed.map(|()| Removed::Yes)
    }

    /// Returns where it lies now. A server that refuses to rename may still delete.
    async fn set_aside(&self, file: &ListedFile) -> Result<String, CallError> {
        let aside = path_in(&self.directory, &format!("{SET_ASIDE}{}", file.name));
        if self.is_set_aside(file) {
            return Ok(aside);
        }
        match self.sftp.rename(&file.path, &aside).await {
            Ok(()) => Ok(aside),
            Err(error) if status_of(&error).is_some() => Ok(file.path.clone()),
            Err(error) => Err(file_error(&file.path)(error)),
        }
    }

    /// SFTP renames onto no file that exists, and into no folder that does not.
    async fn move_to(&self, path: &str, directory: &str, name: &str) -> Result<(), CallError> {
        let target = path_in(directory, name);
        if self.sftp.rename(path, &target).await.is_ok() {
            return Ok(());
        }
        let real_path = async |folder: &str| self.sftp.canonicalize(folder).await.map_err(file_error(directory));
        if self.look_at(&target).await?.is_none() {
            let _ = self.sftp.create_dir(directory.trim_end_matches('/')).await;
        } else if real_path(directory).await? == real_path(&self.directory).await? {
            return Err(CallError::denial(format!("{directory} is the folder that is polled")));
        } else {
            self.sftp.remove_file(&target).await.map_err(file_error(&target))?;
        }
        self.sftp.rename(path, &target).await.map_err(file_error(&target))
    }
}

#[async_trait(?Send)]
impl Folder for SftpFolder {
    fn shows_unfinished_files(&self) -> bool {
        true
    }

    async fn list(&self, timeout: Duration) -> Result<Vec<ListedFile>, CallError> {
        CallError::within(timeout, self.all_files()).await
    }

    async fn read(&self, file: &ListedFile, timeout: Duration) -> Result<Option<Bytes>, CallError> {
        CallError::within(timeout, self.get(file)).await
    }

    async fn remove(&self, file: &ListedFile, target: Option<&str>, timeout: Duration) -> Result<Removed, CallError> {
        CallError::within(timeout, self.take_away(file, target)).await
    }
}
