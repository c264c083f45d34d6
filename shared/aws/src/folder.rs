//! The protocol `s3`. Every call on a file is conditional on its ETag, so a replaced file is never touched.

use std::error::Error;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_s3::Client;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::types::{Object, TaggingDirective};
use bytes::Bytes;
use gridpost_config::BucketTarget;
use gridpost_domain::cause_chain;
use gridpost_runtime::ports::{CallError, Failure, Folder, ListedFile, Removed};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::errors::{call_error, describe, status_of};

const NOT_IN_COPY_SOURCE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_');

pub(crate) struct S3Folder {
    pub s3: Client,
    pub target: BucketTarget,
}

/// What a failed condition says of the object. Any other failure is an error.
fn as_it_is_now<E: Error + ProvideErrorMetadata + 'static>(
    error: &SdkError<E, HttpResponse>,
) -> Result<Removed, CallError> {
    match status_of(error) {
        Some(412) => Ok(Removed::NoItWasReplaced),
        Some(404) if error.code() == Some("NoSuchKey") => Ok(Removed::Yes),
        Some(403) => Err(CallError::denial(describe(error))),
        _ => Err(call_error(error)),
    }
}

impl S3Folder {
    /// `None` for the empty object with which a console shows a folder.
    fn file_of(&self, object: Object) -> Option<ListedFile> {
        let path = object.key.filter(|key| !key.ends_with('/'))?;
        Some(ListedFile {
            name: path.strip_prefix(&self.target.prefix)?.to_owned(),
            size: object.size.and_then(|size| size.try_into().ok()).unwrap_or(0),
            modified_at: object.last_modified.and_then(|time| Timestamp::from_second(time.secs()).ok()),
            version: object.e_tag.unwrap_or_default(),
            path,
        })
    }

    async fn get(&self, file: &ListedFile) -> Result<Option<Bytes>, CallError> {
        let request = self.s3.get_object().bucket(&self.target.bucket).key(&file.path).if_match(&file.version);
        let mut body = match request.send().await {
            Ok(object) => object.body,
            Err(error) => return as_it_is_now(&error).map(|_| None),
        };
        let cut_off = |cause: String| CallError::new(Failure::Temporary, format!("it was cut off: {cause}"));
        let mut bytes = Vec::with_capacity(file.size as usize);
        while let Some(chunk) = body.try_next().await.map_err(|error| cut_off(cause_chain(&error)))? {
            bytes.extend_from_slice(&chunk);
        }
        if bytes.len() as u64 != file.size {
            return Err(cut_off(format!("{} of its {} bytes came", bytes.len(), file.size)));
        }
        Ok(Some(bytes.into()))
    }

    async fn take_away(&self, file: &ListedFile, target: Option<&str>) -> Result<Removed, CallError> {
        let bucket = &self.target.bucket;
        if let Some(prefix) = target {
            let source = utf8_percent_encode(&format!("{bucket}/{}", file.path), NOT_IN_COPY_SOURCE).to_string();
            let copy = self.s3.copy_object().bucket(bucket).key(format!("{prefix}{}", file.name)).copy_source(source);
            // Copying its tags would take two more grants.
            let copy = copy.copy_source_if_match(&file.version).tagging_directive(TaggingDirective::Replace);
            if let Err(error) = copy.send().await {
                return as_it_is_now(&error);
            }
        }
        match self.s3.delete_object().bucket(bucket).key(&file.path).if_match(&file.version).send().await {
            Ok(_) => Ok(Removed::Yes),
            Err(error) => as_it_is_now(&error),
        }
    }
}

#[async_trait(?Send)]
impl Folder for S3Folder {
    fn shows_unfinished_files(&self) -> bool {
        false
    }

    /// The time-out is for each page.
    async fn list(&self, timeout: Duration) -> Result<Vec<ListedFile>, CallError> {
        let request = self.s3.list_objects_v2().bucket(&self.target.bucket).prefix(&self.target.prefix);
        let mut pages = request.into_paginator().send();
        let mut files = Vec::new();
        loop {
            let next = async { pages.try_next().await.map_err(|error| call_error(&error)) };
            let Some(page) = CallError::within(timeout, next).await? else { return Ok(files) };
            files.extend(page.contents.into_iter().flatten().filter_map(|object| self.file_of(object)));
        }
    }

    async fn read(&self, file: &ListedFile, timeout: Duration) -> Result<Option<Bytes>, CallError> {
        CallError::within(timeout, self.get(file)).await
    }

    async fn remove(&self, file: &ListedFile, target: Option<&str>, timeout: Duration) -> Result<Removed, CallError> {
        CallError::within(timeout, self.take_away(file, target)).await
    }
}
