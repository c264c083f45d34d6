//! A message's objects in the bucket.

use anyhow::Result;
use gridpost_pipeline::keys;
use gridpost_pipeline::ledger::Message;
use gridpost_pipeline::ports::Blob;

use crate::stack::Stack;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Object {
    Payload,
    Record,
    Acknowledgement,
    Sent,
}

impl Stack {
    pub async fn object(&self, message: &Message, object: Object) -> Result<Option<Blob>> {
        let key = match object {
            Object::Payload => Some(message.payload_key()),
            Object::Record => message.record_key(),
            Object::Acknowledgement => Some(keys::acknowledgement(message.parent.unwrap_or(message.id))),
            Object::Sent => message.sent.as_ref().map(|sent| sent.request_key.clone()),
        };
        let Some(key) = key else { return Ok(None) };
        Ok(self.services.data.get(&key).await?)
    }
}
