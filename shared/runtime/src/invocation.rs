use std::rc::Rc;
use std::time::Duration;

use gridpost_config::Config;
use gridpost_decide::record::Record;
use gridpost_decide::{Plan, content_again};
use gridpost_ledger::commands::ClaimRequest;
use gridpost_ledger::{Applied, Happened, Lease, Message, Queue, Result, StorageError, Transaction, keys, until};
use gridpost_xml::{Payload, Schema, SchemaError};
use jiff::Timestamp;

use crate::ports::{Blob, Blobs, Channels, Functions, Hubs, Secrets};
use crate::settings::{Settings, SettingsCache};
use crate::store::Store;

/// Kept back from each call, to record its outcome before the function is stopped.
const RECORDING_TIME: Duration = Duration::from_secs(4);
/// Enough to postpone the unfinished rings and return.
pub const CLOSING_TIME: Duration = Duration::from_secs(2);
const WORKING_PERCENT: i32 = 60;
const WAIT_FOR_LEDGER: Duration = Duration::from_millis(500);
/// Covers clock skew, and a call that is still on the wire when its function is stopped.
const LEASE_MARGIN: Duration = Duration::from_secs(5);

/// What a function builds once and uses for every invocation.
pub struct Services {
    pub store: Store,
    pub data: Rc<dyn Blobs>,
    pub audit: Rc<dyn Blobs>,
    pub secrets: Rc<dyn Secrets>,
    pub hubs: Rc<dyn Hubs>,
    pub channels: Channels,
    pub functions: Rc<dyn Functions>,
    pub settings: SettingsCache,
}

impl Services {
    /// An object that the ledger says is there.
    pub async fn stored(&self, key: &str) -> Result<Blob> {
        match self.data.get(key).await? {
            None => Err(StorageError::missing(key)),
            Some(blob) if blob.marks.is_wholly_erased() => Err(StorageError::erased(key)),
            Some(blob) => Ok(blob),
        }
    }

    /// The same services, on another view of the ledger.
    pub fn with_store(&self, store: Store) -> Self {
        Self {
            store,
            data: self.data.clone(),
            audit: self.audit.clone(),
            secrets: self.secrets.clone(),
            hubs: self.hubs.clone(),
            channels: self.channels.clone(),
            functions: self.functions.clone(),
            settings: SettingsCache::sharing(self.settings.schemas.clone()),
        }
    }

    pub async fn plan(&self, key: &str) -> Result<Plan> {
        serde_json::from_slice(&self.stored(key).await?.bytes).map_err(|error| StorageError::unreadable(key, error))
    }

    pub async fn schema_in(&self, config: &Config, path: &str) -> Result<Result<Rc<Schema>, SchemaError>> {
        let read_file = async |sha256: &str| Ok(self.stored(&keys::schema_file(sha256)).await?.bytes[..].into());
        self.settings.schemas.get(config, path, read_file).await
    }

    pub async fn payload_of(&self, message: &Message) -> Result<Blob> {
        self.stored(&message.payload_key()).await
    }

    /// For a message that has none stored: as that would have been, by the configuration that accepted it.
    pub async fn derive_record(&self, message: &Message) -> Result<Blob> {
        let original = match message.parent() {
            Some(parent) => self.store.get(Message::key_of(parent)).await?,
            None => None,
        };
        let original = original.as_ref().unwrap_or(message);
        let payload = self.payload_of(message).await?;
        let accepted_under = self.store.whole_history(original).await?.into_iter().rev().find_map(|event| {
            if let Happened::Validated { config_version, .. } = event.happened { Some(config_version) } else { None }
        });
        let settings = Settings::load(&self.store, accepted_under.unwrap_or(message.config_version())).await?;
        let content = content_again(&settings.config, original, as_payload(&payload, message.wrapper()));
        let content = content.map_err(|problem| StorageError::unreadable("the payload", problem))?;
        Ok(Blob::new(Record::new(original, content).to_json(), "application/json"))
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

    pub fn reading(&self, queue: &Queue) -> Self {
        Self { store: self.store.never_ringing(queue), settings: self.settings.clone(), ..*self }
    }

    /// What is in force now, which `apply` may have changed since this invocation began.
    pub async fn latest_settings(&self) -> Result<Rc<Settings>> {
        self.services.settings.current(&self.store, self.services.secrets.as_ref()).await
    }

    /// Whether this invocation's configuration is too old for work that arrived under `config_version`.
    pub fn is_behind(&self, config_version: u64) -> bool {
        self.settings.version < config_version
    }

    /// Writes what a call has brought about, for as long as there is time: unwritten, the call would be made again.
    pub async fn record<T>(&self, command: impl Fn(&mut Transaction) -> Applied<T>) -> Result<T> {
        loop {
            match self.store.apply(&command).await {
                Err(StorageError::Conflict | StorageError::Unavailable { .. }) if self.time_left() > CLOSING_TIME => {
                    tokio::time::sleep(WAIT_FOR_LEDGER).await
                }
                outcome => return outcome,
            }
        }
    }

    pub fn config(&self) -> &Config {
        &self.settings.config
    }

    pub fn now(&self) -> Timestamp {
        self.store.now()
    }

    /// Whether less than `percent` of this invocation's time has passed.
    pub fn is_within(&self, percent: i32) -> bool {
        self.now() < self.time_at(percent)
    }

    /// When that much of it has passed.
    pub fn time_at(&self, percent: i32) -> Timestamp {
        self.started_at + self.deadline.duration_since(self.started_at) * percent / 100
    }

    /// For work in many steps, of which the next invocation can do the rest.
    pub fn has_time_for_more(&self) -> bool {
        self.is_within(WORKING_PERCENT)
    }

    pub fn time_left(&self) -> Duration {
        until(self.now(), self.deadline)
    }

    pub fn working_time(&self) -> Duration {
        self.time_left().saturating_sub(CLOSING_TIME)
    }

    pub fn call_timeout(&self, wanted: Duration) -> Duration {
        wanted.min(self.time_left().saturating_sub(RECORDING_TIME))
    }

    pub fn lease_end(&self) -> Timestamp {
        self.deadline + LEASE_MARGIN
    }

    /// For one claim, by a worker of this queue or by `poll`.
    pub fn claim_request(&self, queue: Option<Queue>) -> ClaimRequest {
        let lease = Lease { token: self.store.clock.random(), until: self.lease_end() };
        ClaimRequest { lease, config_version: self.settings.version, queue, is_early: false }
    }
}

pub fn span_of(message: &Message) -> tracing::Span {
    tracing::info_span!("message", message_id = %message.id(), namespace_id = %message.namespace())
}
