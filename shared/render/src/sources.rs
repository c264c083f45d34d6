//! What a body is made from.

use bytes::Bytes;
use gridpost_decide::record::Record;
use gridpost_xml::{Document, Payload, Unwrapped};

/// The stored forms of a message, as far as the interface needs them.
pub struct Sources<'a> {
    pub payload: Option<Payload<'a>>,
    pub record: Option<Bytes>,
}

impl Sources<'_> {
    pub(crate) fn document(&self) -> Result<Document, String> {
        self.unwrapped().map(Unwrapped::into_document)
    }

    pub(crate) fn unwrapped(&self) -> Result<Unwrapped<'_>, String> {
        Unwrapped::of(self.payload.ok_or("the payload is missing")?).map_err(|problem| problem.to_string())
    }

    pub(crate) fn record_json(&self) -> Result<&Bytes, String> {
        self.record.as_ref().ok_or_else(|| "the record is missing".to_owned())
    }

    pub fn record(&self) -> Result<Record, String> {
        serde_json::from_slice(self.record_json()?).map_err(|error| format!("the record cannot be read: {error}"))
    }
}
