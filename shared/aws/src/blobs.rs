use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_s3::Client;
use aws_sdk_s3::error::SdkError;
use aws_sdk_s3::operation::list_objects_v2::ListObjectsV2Output;
use aws_sdk_s3::operation::list_objects_v2::builders::ListObjectsV2FluentBuilder;
use aws_sdk_s3::operation::put_object::PutObjectError;
use aws_sdk_s3::primitives::DateTime;
use aws_sdk_s3::types::ChecksumAlgorithm;
use bytes::Bytes;
use gridpost_ledger::{Result, Stamp, StorageError, keys};
use gridpost_runtime::ports::{Blob, Blobs, Head, Marks, ObjectVersion, WriteContent};
use jiff::Timestamp;

use crate::errors::{status_of, unavailable};
use crate::upload::for_upload;
use crate::{gzip, metadata};

/// The SDK's time-outs end with a reply's headers. This is how long its body may stand still.
const BODY_TIMEOUT: Duration = Duration::from_secs(15);

const CONFLICT_RETRIES: u32 = 3;

pub struct Bucket {
    client: Client,
    name: String,
    body_timeout: Duration,
}

/// As it lies in the bucket.
struct Object<'a> {
    key: &'a str,
    body: Bytes,
    content_type: Option<String>,
    is_gzipped: bool,
    marks: Marks,
}

impl<'a> Object<'a> {
    fn of(key: &'a str, Blob { bytes, content_type, marks }: Blob) -> Self {
        if keys::is_gzipped(key) {
            return Self::gzipped(key, content_type, marks, &|writer| writer.write_all(&bytes));
        }
        Self { key, body: bytes, content_type, is_gzipped: false, marks }
    }

    fn gzipped(key: &'a str, content_type: Option<String>, marks: Marks, write: WriteContent<'_>) -> Self {
        let body = gzip::compress(write).expect("it writes to memory").into();
        Self { key, body, content_type, is_gzipped: true, marks }
    }
}

impl Bucket {
    pub fn new(client: Client, name: &str) -> Self {
        Self { client, name: name.to_owned(), body_timeout: BODY_TIMEOUT }
    }

    pub fn with_body_timeout(self, body_timeout: Duration) -> Self {
        Self { body_timeout, ..self }
    }

    /// The request's signed CRC32 and TLS guard the body, so it is not hashed for the signature as well.
    async fn put(&self, object: &Object<'_>, if_none_match: Option<&str>) -> Result<(), SdkError<PutObjectError>> {
        let Object { key, body, content_type, is_gzipped, marks } = object;
        let request = self.client.put_object().bucket(&self.name).key(*key).body(body.clone().into());
        request
            .set_content_type(content_type.clone())
            .set_content_encoding(is_gzipped.then(|| gzip::ENCODING.to_owned()))
            .set_metadata(Some(metadata::of(marks)))
            .set_if_none_match(if_none_match.map(str::to_owned))
            .checksum_algorithm(ChecksumAlgorithm::Crc32)
            .customize()
            .config_override(for_upload(self.client.config(), body.len()))
            .disable_payload_signing()
            .send()
            .await
            .map(drop)
    }

    async fn put_new(&self, object: Object<'_>) -> Result<bool> {
        let mut conflicts = 0;
        loop {
            let Err(error) = self.put(&object, Some("*")).await else { return Ok(true) };
            match status_of(&error) {
                Some(412) => return Ok(false),
                Some(409) if conflicts < CONFLICT_RETRIES => conflicts += 1,
                _ => return Err(StorageError::unavailable(format!("write {}", object.key), error)),
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn pages(&self, request: ListObjectsV2FluentBuilder) -> Result<Vec<ListObjectsV2Output>> {
        request.bucket(&self.name).into_paginator().send().try_collect().await.map_err(unavailable("list a bucket"))
    }
}

#[async_trait(?Send)]
impl Blobs for Bucket {
    async fn create(&self, key: &str, blob: Blob) -> Result<bool> {
        self.put_new(Object::of(key, blob)).await
    }

    async fn create_from(&self, key: &str, content_type: &str, stamp: Stamp, write: WriteContent<'_>) -> Result<bool> {
        if !keys::is_gzipped(key) {
            return self.create(key, Blob::written_by(write, content_type).stamped(stamp)).await;
        }
        let marks = Marks { stamp: Some(stamp), erasure: None };
        self.put_new(Object::gzipped(key, Some(content_type.to_owned()), marks, write)).await
    }

    async fn replace(&self, key: &str, blob: Blob) -> Result<()> {
        self.put(&Object::of(key, blob), None).await.map_err(unavailable(format!("write {key}")))
    }

    async fn get(&self, key: &str) -> Result<Option<Blob>> {
        let action = format!("read {key}");
        let object = match self.client.get_object().bucket(&self.name).key(key).send().await {
            Ok(object) => object,
            Err(error) if error.as_service_error().is_some_and(|error| error.is_no_such_key()) => return Ok(None),
            Err(error) => return Err(StorageError::unavailable(action, error)),
        };
        let marks = metadata::marks_in(object.metadata()).map_err(|error| StorageError::unreadable(key, error))?;
        // `collect` would hold it all twice.
        let mut bytes =
            Vec::with_capacity(object.content_length.unwrap_or(0).clamp(0, gzip::MOST_RESERVED_BYTES.into()) as usize);
        let mut body = object.body;
        loop {
            let chunk = tokio::time::timeout(self.body_timeout, body.try_next()).await.map_err(unavailable(&action))?;
            let Some(chunk) = chunk.map_err(unavailable(&action))? else { break };
            bytes.extend_from_slice(&chunk);
        }
        if object.content_length.is_some_and(|length| length != bytes.len() as i64) {
            return Err(StorageError::unavailable(action, "the body was cut off"));
        }
        if key.ends_with(".gz") || object.content_encoding.as_deref() == Some(gzip::ENCODING) {
            bytes = gzip::decompress(&bytes).map_err(|error| StorageError::unreadable(key, error))?;
        }
        Ok(Some(Blob { bytes: bytes.into(), content_type: object.content_type, marks }))
    }

    async fn head(&self, key: &str) -> Result<Option<Head>> {
        match self.client.head_object().bucket(&self.name).key(key).send().await {
            Ok(head) => Ok(Some(Head {
                written_at: time_of(head.last_modified),
                marks: metadata::marks_in(head.metadata()).map_err(|error| StorageError::unreadable(key, error))?,
            })),
            Err(error) if status_of(&error) == Some(404) => Ok(None),
            Err(error) => Err(StorageError::unavailable(format!("look for {key}"), error)),
        }
    }

    async fn written_since(&self, prefix: &str, since: Timestamp) -> Result<Vec<String>> {
        let mut pages = self.client.list_objects_v2().bucket(&self.name).prefix(prefix).into_paginator().send();
        let mut keys = Vec::new();
        while let Some(page) = pages.try_next().await.map_err(unavailable("list a bucket"))? {
            let objects = page.contents.into_iter().flatten();
            let recent = objects.filter(|object| time_of(object.last_modified).as_second() >= since.as_second());
            keys.extend(recent.filter_map(|object| object.key));
        }
        Ok(keys)
    }

    async fn versions(&self, key: &str) -> Result<Vec<ObjectVersion>> {
        let mut request = self.client.list_object_versions().bucket(&self.name).prefix(key);
        let mut versions = Vec::new();
        loop {
            let page = request.clone().send().await.map_err(unavailable(format!("list the versions of {key}")))?;
            for version in page.versions.into_iter().flatten().filter(|version| version.key() == Some(key)) {
                let is_current = version.is_latest == Some(true);
                versions.extend(version.version_id.map(|id| ObjectVersion { id, is_current }));
            }
            if page.is_truncated != Some(true) {
                return Ok(versions);
            }
            request = request.set_key_marker(page.next_key_marker).set_version_id_marker(page.next_version_id_marker);
        }
    }

    async fn delete_version(&self, key: &str, version: &str) -> Result<()> {
        let request = self.client.delete_object().bucket(&self.name).key(key).version_id(version);
        request.send().await.map(drop).map_err(unavailable(format!("delete a version of {key}")))
    }

    async fn list(&self, prefix: &str, after: &str) -> Result<Vec<String>> {
        let start_after = Some(after.to_owned()).filter(|after| !after.is_empty());
        let pages = self.pages(self.client.list_objects_v2().prefix(prefix).set_start_after(start_after)).await?;
        Ok(pages
            .into_iter()
            .flat_map(|page| page.contents.unwrap_or_default())
            .filter_map(|object| object.key)
            .collect())
    }

    async fn folders(&self, prefix: &str) -> Result<Vec<String>> {
        let pages = self.pages(self.client.list_objects_v2().prefix(prefix).delimiter("/")).await?;
        Ok(pages
            .into_iter()
            .flat_map(|page| page.common_prefixes.unwrap_or_default())
            .filter_map(|it| it.prefix)
            .collect())
    }
}

fn time_of(time: Option<DateTime>) -> Timestamp {
    time.and_then(|time| Timestamp::from_second(time.secs()).ok()).unwrap_or_default()
}
