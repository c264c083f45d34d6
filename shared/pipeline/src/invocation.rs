use std::rc::Rc;
use std::time::Duration;

use gridpost_config::{Channel, Config};
use gridpost_xml::Payload;
use jiff::Timestamp;

use crate::ledger::{Message, Store};
use crate::ports::{Blob, Blobs, Courier, Hub, Queue, Secrets};
use crate::settings::{Settings, SettingsCache};
use crate::{Result, StorageError, keys};

/// Kept back from each call, to record its outcome before the function is stopped.
const RECORDING_TIME: Duration = Duration::from_secs(4);
/// Covers clock skew, and a call that is still on the wire when its function is stopped.
const LEASE_MARGIN: Duration = Duration::from_secs(5);

/// What a function builds once and uses for every invocation.
pub struct Services {
    pub store: Store,
    pub data: Rc<dyn Blobs>,
    pub audit: Rc<dyn Blobs>,
    pub secrets: Rc<dyn Secrets>,
    pub hub: Rc<dyn Hub>,
    pub network_courier: Rc<dyn Courier>,
    pub aws_courier: Rc<dyn Courier>,
    pub settings: SettingsCache,
}

impl Services {
    pub fn courier_for(&self, channel: &Channel) -> &dyn Courier {
        match channel {
            Channel::S3(_) | Channel::Sqs(_) => self.aws_courier.as_ref(),
            Channel::Http(_) | Channel::Soap { .. } | Channel::Sftp(_) => self.network_courier.as_ref(),
        }
    }

    /// An object that the ledger says is there.
    pub async fn stored(&self, key: &str) -> Result<Blob> {
        self.data.get(key).await?.ok_or_else(|| StorageError::unreadable(key, "the object is gone from the bucket"))
    }

    pub async fn payload_of(&self, message: &Message) -> Result<Blob> {
        self.stored(&keys::payload(message.payload_id())).await
    }
}

pub fn as_payload<'a>(blob: &'a Blob, wrapper: Option<&'a str>) -> Payload<'a> {
    Payload { bytes: &blob.bytes, content_type: blob.content_type.as_deref(), wrapper }
}

/// One run of a function: one version of the configuration, and a deadline.
#[derive(Clone)]
pub struct Invocation<'a> {
    pub services: &'a Services,
    pub settings: Rc<Settings>,
    /// Like the services' own, but with a memory, and silent towards the queue that this invocation is reading.
    pub store: Store,
    started_at: Timestamp,
    deadline: Timestamp,
}

impl<'a> Invocation<'a> {
    pub async fn begin(services: &'a Services, deadline: Timestamp) -> Result<Self> {
        let started_at = services.store.now();
        let settings = services.settings.current(&services.store, services.secrets.as_ref()).await?;
        Ok(Self { services, settings, store: services.store.remembering(), started_at, deadline })
    }

    pub(crate) fn reading(&self, queue: &Queue) -> Self {
        Self { store: self.store.never_ringing(queue), settings: self.settings.clone(), ..*self }
    }

    pub fn config(&self) -> &Config {
        &self.settings.config
    }

    pub fn now(&self) -> Timestamp {
        self.store.now()
    }

    /// Whether less than `percent` of this invocation's time has passed.
    pub(crate) fn is_within(&self, percent: i32) -> bool {
        self.now() < self.started_at + self.deadline.duration_since(self.started_at) * percent / 100
    }

    pub(crate) fn time_left(&self) -> Duration {
        until(self.now(), self.deadline)
    }

    pub(crate) fn call_timeout(&self, wanted: Duration) -> Duration {
        wanted.min(self.time_left().saturating_sub(RECORDING_TIME))
    }

    pub(crate) fn lease_end(&self) -> Timestamp {
        self.deadline + LEASE_MARGIN
    }
}

/// Zero if `later` has passed.
pub fn until(now: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(now).try_into().unwrap_or_default()
}
