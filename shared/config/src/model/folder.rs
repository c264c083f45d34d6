//! A connection that leads to a folder, in which a partner leaves files.

use globset::{GlobBuilder, GlobMatcher};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BucketTarget, SecretRef, SftpTarget};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FolderSettings {
    pub place: FolderPlace,
    pub pattern: String,
    /// A file is ready only when there is another with this after its name.
    pub done_suffix: Option<String>,
    pub after: After,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FolderPlace {
    /// Its prefix is empty or ends in `/`.
    S3(BucketTarget),
    Sftp(SftpTarget),
}

/// What becomes of a file once it is a message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum After {
    Delete,
    Keep,
    /// In place of the prefix or the directory.
    MoveTo(String),
}

impl FolderSettings {
    /// Upper and lower case are alike, so that `A.XML` is not passed over in silence.
    pub fn matcher(&self) -> Result<GlobMatcher, globset::Error> {
        Ok(GlobBuilder::new(&self.pattern).case_insensitive(true).build()?.compile_matcher())
    }

    pub fn secrets(&self) -> Vec<&SecretRef> {
        match &self.place {
            FolderPlace::S3(_) => Vec::new(),
            FolderPlace::Sftp(target) => target.secrets(),
        }
    }
}

impl FolderPlace {
    /// For people, and to tell two folders apart.
    pub fn address(&self) -> String {
        match self {
            Self::S3(BucketTarget { bucket, prefix, .. }) => format!("s3://{bucket}/{prefix}"),
            Self::Sftp(SftpTarget { username, host, port, directory, .. }) => {
                let home = if directory.starts_with('/') { "" } else { "/~/" };
                format!("sftp://{username}@{host}:{port}{home}{}", directory.trim_end_matches('/'))
            }
        }
    }
}
