use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use gridpost_config::{AckSettings, Connection, HubTarget, Namespace};
use gridpost_domain::MessageTypeName;
use gridpost_xml::soap::{Addressing, Listed};
use jiff::Timestamp;

use super::calls::{Answer, CallError, Failure};
use super::storage::Blob;

#[async_trait(?Send)]
pub trait Hub {
    /// Loads the namespace's current certificates. Nothing is sent.
    async fn open(&self, connection: &Connection, namespace: &Namespace) -> Result<Box<dyn HubSession>, CallError>;
}

/// A document on its way to a hub.
pub struct Outgoing<'a> {
    /// From [`HubSession::wrap_document`].
    pub request: Bytes,
    pub target: &'a HubTarget,
    /// The hub may have it already. If it then says so, that is success.
    pub is_repeated: bool,
    pub timeout: Duration,
}

/// The hub has the document.
pub struct Taken {
    pub answer: Answer,
    /// Its own id for it.
    pub correlation_id: Option<String>,
}

pub struct Peeked {
    pub hub_id: String,
    pub blob: Blob,
}

fn lacks<T>(call: &str) -> Result<T, CallError> {
    Err(CallError::new(Failure::Permanent, format!("the connection's protocol has no {call}")))
}

/// One namespace at one hub. A Fault, an error page or a cut-off reply is an error in every call.
///
/// A protocol has only some of these calls.
#[async_trait(?Send)]
pub trait HubSession {
    /// Oldest first. Each type comes with its content type.
    async fn list(
        &self,
        _types: &[(&MessageTypeName, Option<&str>)],
        _timeout: Duration,
    ) -> Result<Vec<Listed>, CallError> {
        lacks("list")
    }

    /// The response, byte for byte. One that is an error has its bytes in [`CallError::answer`].
    async fn get(&self, _hub_id: &str, _timeout: Duration) -> Result<Blob, CallError> {
        lacks("get")
    }

    /// The request that would carry an acknowledgement, so that it can be stored before it is sent.
    fn wrap_acknowledgement(&self, _document: &str, _addressing: Addressing) -> Result<String, CallError> {
        lacks("acknowledgements")
    }

    async fn acknowledge(
        &self,
        _request: String,
        _settings: &AckSettings,
        _timeout: Duration,
    ) -> Result<Answer, CallError> {
        lacks("acknowledgements")
    }

    /// The oldest message of a queue, whole. It stays the oldest until it is dequeued.
    async fn peek(&self, _category: &str, _timeout: Duration) -> Result<Option<Peeked>, CallError> {
        lacks("peek")
    }

    /// After this the hub never gives it again.
    async fn dequeue(&self, _hub_id: &str, _timeout: Duration) -> Result<(), CallError> {
        lacks("dequeue")
    }

    /// As `wrap_acknowledgement`, for a document's root element.
    fn wrap_document(&self, _element: &str, _addressing: Addressing) -> Result<String, CallError> {
        lacks("sending")
    }

    async fn send(&self, _outgoing: Outgoing<'_>) -> Result<Taken, CallError> {
        lacks("sending")
    }

    /// When the first of the namespace's certificates expires.
    fn certificates_expire_at(&self) -> Option<Timestamp> {
        None
    }
}
