//! What a hub can do for one namespace. Each thing is a trait, and each protocol's session has some of them.
//!
//! Every call is one attempt, and the ledger retries. A Fault, an error page or a cut-off reply is always an error.

use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use gridpost_config::{AckSettings, Connection, DatahubSettings, HubTarget, Namespace, Protocol, SoapSettings};
use gridpost_domain::MessageTypeName;
use gridpost_xml::soap::{Addressing, Listed};
use jiff::Timestamp;

use super::calls::{CallError, Failure, Reply};
use super::storage::Blob;

/// Opens sessions, with the namespace's current certificates. Nothing is sent.
#[async_trait(?Send)]
pub trait Hubs {
    async fn open_soap(
        &self,
        connection: &Connection,
        settings: &SoapSettings,
        namespace: &Namespace,
    ) -> Result<Rc<dyn SoapSession>, CallError>;

    async fn open_datahub(&self, settings: &DatahubSettings) -> Result<Rc<dyn DatahubSession>, CallError>;

    async fn open_for_sending(
        &self,
        connection: &Connection,
        namespace: &Namespace,
    ) -> Result<Rc<dyn Sending>, CallError> {
        Ok(match &connection.protocol {
            Protocol::ListGet(soap) | Protocol::MmcHub(soap) => self.open_soap(connection, soap, namespace).await?,
            Protocol::Datahub(datahub) => self.open_datahub(datahub).await?,
            Protocol::Folder(_) => return Err(CallError::new(Failure::Permanent, "its connection leads to a folder")),
        })
    }
}

pub trait SoapSession: Listing + Acknowledging + Sending {
    /// When the first of the namespace's certificates expires.
    fn certificates_expire_at(&self) -> Option<Timestamp>;
}

pub trait DatahubSession: Peeking + Sending {}

/// A type that a list asks for.
#[derive(Debug, Clone, Copy)]
pub struct WantedType<'a> {
    pub name: &'a MessageTypeName,
    pub content_type: Option<&'a str>,
}

/// Collecting by a list of ids, and a get for each.
#[async_trait(?Send)]
pub trait Listing {
    /// Oldest first. It removes nothing.
    async fn list(&self, types: &[WantedType<'_>], timeout: Duration) -> Result<Vec<Listed>, CallError>;
    /// The reply, byte for byte. One that is an error is in [`CallError::reply`]. The hub may drop the message then.
    async fn get(&self, hub_id: &str, timeout: Duration) -> Result<Blob, CallError>;
}

pub struct Peeked {
    pub hub_id: String,
    pub blob: Blob,
}

/// Collecting from the head of a queue.
#[async_trait(?Send)]
pub trait Peeking {
    /// The oldest message of a queue, whole. It stays the oldest until it is dequeued.
    async fn peek(&self, category: &str, timeout: Duration) -> Result<Option<Peeked>, CallError>;
    /// After this the hub never gives it again.
    async fn dequeue(&self, hub_id: &str, timeout: Duration) -> Result<(), CallError>;
}

#[async_trait(?Send)]
pub trait Acknowledging {
    /// The request that would carry an acknowledgement, so that it can be stored before it is sent.
    fn wrap_acknowledgement(&self, document: &str, addressing: Addressing) -> Result<String, CallError>;
    async fn acknowledge(&self, request: String, settings: &AckSettings, timeout: Duration)
    -> Result<Reply, CallError>;
}

/// A document on its way to a hub.
pub struct Outgoing<'a> {
    /// From [`Sending::wrap_document`].
    pub request: Bytes,
    pub target: &'a HubTarget,
    /// The hub may have it already. If it then says so, that is success.
    pub is_repeated: bool,
    pub timeout: Duration,
}

/// The hub has the document.
pub struct Taken {
    pub reply: Reply,
    /// Its own id for it.
    pub correlation_id: Option<String>,
}

#[async_trait(?Send)]
pub trait Sending {
    /// The request that would carry a document's root element, so that it can be stored before it is sent.
    fn wrap_document(&self, element: &str, addressing: Addressing) -> Result<String, CallError>;
    async fn send(&self, outgoing: Outgoing<'_>) -> Result<Taken, CallError>;
}
