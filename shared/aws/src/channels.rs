//! The channels `s3` and `sqs`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::sts::AssumeRoleProvider;
use aws_config::{Region, SdkConfig};
use aws_sdk_s3::config::SharedCredentialsProvider;
use gridpost_config::{AwsAccess, BucketTarget, QueueTarget};
use gridpost_domain::sha256_hex;
use gridpost_runtime::ports::{AwsChannels, CallError, ChannelClient, Delivery, Failure, Folder, Reply};

use crate::doorbell::text_attribute;
use crate::errors::{call_error, status_of};
use crate::folder::S3Folder;

/// Leaves room for the attributes in a queue that still has the older limit of 256 KiB.
const LARGEST_INLINE_BODY: usize = 250 * 1024;
const LARGEST_QUEUE_MESSAGE: usize = 1020 * 1024;

#[derive(Clone)]
struct Clients {
    s3: aws_sdk_s3::Client,
    sqs: aws_sdk_sqs::Client,
}

pub(crate) struct AwsClients {
    sdk: SdkConfig,
    clients: RefCell<BTreeMap<AwsAccess, Clients>>,
}

impl AwsClients {
    pub fn new(sdk: &SdkConfig) -> Self {
        Self { sdk: sdk.clone(), clients: RefCell::default() }
    }

    async fn clients(&self, access: &AwsAccess) -> Clients {
        if let Some(clients) = self.clients.borrow().get(access) {
            return clients.clone();
        }
        let mut sdk = self.sdk.to_builder();
        if let Some(region) = &access.region {
            sdk = sdk.region(Region::new(region.clone()));
        }
        if let Some(role) = &access.role_arn {
            let mut provider = AssumeRoleProvider::builder(role).session_name("gridpost").configure(&self.sdk);
            if let Some(external_id) = &access.external_id {
                provider = provider.external_id(external_id);
            }
            sdk = sdk.credentials_provider(SharedCredentialsProvider::new(provider.build().await));
        }
        let sdk = sdk.build();
        let clients = Clients { s3: aws_sdk_s3::Client::new(&sdk), sqs: aws_sdk_sqs::Client::new(&sdk) };
        self.clients.borrow_mut().entry(access.clone()).or_insert(clients).clone()
    }

    /// Returns the object's key.
    async fn put_object(&self, target: &BucketTarget, delivery: &Delivery<'_>) -> Result<String, CallError> {
        let s3 = self.clients(&target.access).await.s3;
        let key = format!("{}{}", target.prefix, delivery.file_name);
        let mut put = s3.put_object().bucket(&target.bucket).key(&key).content_type(&delivery.content_type);
        for (name, value) in &delivery.headers {
            put = put.metadata(name.to_ascii_lowercase(), value);
        }
        let put = put.body(delivery.body.clone().into()).if_none_match("*").customize();
        let limits = crate::upload::for_upload(s3.config(), delivery.body.len());
        let Err(error) = put.config_override(limits).send().await else { return Ok(key) };
        if status_of(&error) != Some(412) {
            return Err(call_error(&error));
        }
        // It is ours from an earlier attempt, unless a template gave two messages one name.
        let id = delivery.message_id.to_string();
        if !key.contains(&id) {
            let head =
                s3.head_object().bucket(&target.bucket).key(&key).send().await.map_err(|error| call_error(&error))?;
            if head.metadata.unwrap_or_default().get("idempotency-key") != Some(&id) {
                return Err(CallError::new(Failure::Permanent, format!("{key} already holds another message")));
            }
        }
        Ok(key)
    }

    async fn send_message(&self, target: &QueueTarget, delivery: &Delivery<'_>) -> Result<Reply, CallError> {
        let permanent = |detail: String| CallError::new(Failure::Permanent, detail);
        let limit = if target.large_bodies.is_some() { LARGEST_INLINE_BODY } else { LARGEST_QUEUE_MESSAGE };
        let inline = std::str::from_utf8(&delivery.body).ok().filter(|body| (1..=limit).contains(&body.len()));
        let (body, form) = match (inline, &target.large_bodies) {
            (Some(body), _) => (body.to_owned(), "inline"),
            (None, Some(bucket)) => {
                let key = self.put_object(bucket, delivery).await?;
                let size = delivery.body.len();
                let sha256 = sha256_hex(&delivery.body);
                let reference =
                    serde_json::json!({ "bucket": bucket.bucket, "key": key, "size": size, "sha256": sha256 });
                (reference.to_string(), "s3")
            }
            (None, None) => {
                let size = delivery.body.len();
                return Err(permanent(format!(
                    "a queue message cannot hold this body of {size} bytes; set `large_bodies`"
                )));
            }
        };
        let sqs = self.clients(&target.access).await.sqs;
        let mut send = sqs.send_message().queue_url(target.queue_url.as_str()).message_body(body);
        let own = [("Content-Type", delivery.content_type.as_str()), ("Gridpost-Body", form)];
        for (name, value) in delivery.headers.iter().map(|(name, value)| (*name, value.as_str())).chain(own) {
            send = send.message_attributes(name, text_attribute(value).map_err(|error| permanent(error.to_string()))?);
        }
        if target.name.ends_with(".fifo") {
            send =
                send.message_group_id(&delivery.order_group).message_deduplication_id(delivery.message_id.to_string());
        }
        let sent = send.send().await.map_err(|error| call_error(&error))?;
        Ok(Reply::summarised(format!("SQS message {}", sent.message_id.unwrap_or_default())))
    }
}

#[async_trait(?Send)]
impl AwsChannels for AwsClients {
    fn s3<'a>(&'a self, target: &'a BucketTarget) -> Box<dyn ChannelClient + 'a> {
        Box::new(S3Channel { aws: self, target })
    }

    fn sqs<'a>(&'a self, target: &'a QueueTarget) -> Box<dyn ChannelClient + 'a> {
        Box::new(SqsChannel { aws: self, target })
    }

    async fn s3_folder(&self, target: &BucketTarget) -> Box<dyn Folder> {
        Box::new(S3Folder { s3: self.clients(&target.access).await.s3, target: target.clone() })
    }
}

/// The role may only write. So a probe finds no more than a wrong name, or a role that refuses us.
const EXISTS: &str = "it exists; only a delivery tests the right to write";

struct S3Channel<'a> {
    aws: &'a AwsClients,
    target: &'a BucketTarget,
}

#[async_trait(?Send)]
impl ChannelClient for S3Channel<'_> {
    async fn deliver(&self, delivery: &Delivery<'_>) -> Result<Reply, CallError> {
        let key = CallError::within(delivery.timeout, self.aws.put_object(self.target, delivery)).await?;
        Ok(Reply::summarised(format!("s3://{}/{key}", self.target.bucket)))
    }

    async fn probe(&self, _: Duration) -> Result<String, CallError> {
        let s3 = self.aws.clients(&self.target.access).await.s3;
        let Err(error) = s3.head_bucket().bucket(&self.target.bucket).send().await else {
            return Ok(EXISTS.to_owned());
        };
        match status_of(&error) {
            Some(403) => Ok("S3 answers; only a delivery tests the right to write".to_owned()),
            Some(404) => Err(CallError::new(Failure::Permanent, "there is no such bucket")),
            _ => Err(call_error(&error)),
        }
    }
}

struct SqsChannel<'a> {
    aws: &'a AwsClients,
    target: &'a QueueTarget,
}

#[async_trait(?Send)]
impl ChannelClient for SqsChannel<'_> {
    async fn deliver(&self, delivery: &Delivery<'_>) -> Result<Reply, CallError> {
        CallError::within(delivery.timeout, self.aws.send_message(self.target, delivery)).await
    }

    async fn probe(&self, _: Duration) -> Result<String, CallError> {
        let sqs = self.aws.clients(&self.target.access).await.sqs;
        let request =
            sqs.get_queue_url().queue_name(&self.target.name).queue_owner_aws_account_id(&self.target.account);
        request.send().await.map_err(|error| call_error(&error))?;
        Ok(EXISTS.to_owned())
    }
}
