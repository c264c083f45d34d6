//! A message's objects in the bucket.

use anyhow::Result;
use gridpost_domain::MessageId;
use gridpost_hub::read_acknowledgement;
use gridpost_ledger::{Message, keys};
use gridpost_runtime::ports::Blob;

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
            Object::Record if message.lacks_record() => match self.services.derive_record(message).await {
                Err(error) if error.is_missing() => None,
                derived => return Ok(Some(derived?)),
            },
            Object::Record => message.record_key(),
            Object::Acknowledgement => return self.acknowledgement(message.parent().unwrap_or(message.id())).await,
            Object::Sent => message.sent().map(|sent| sent.request_key.clone()),
        };
        let Some(key) = key else { return Ok(None) };
        Ok(self.services.data.get(&key).await?.filter(|blob| !blob.marks.is_wholly_erased()))
    }

    /// The last attempt's. Only a first one can be in a batch.
    async fn acknowledgement(&self, id: MessageId) -> Result<Option<Blob>> {
        let data = self.services.data.as_ref();
        let alone = data.get(&keys::acknowledgement(id)).await?;
        match self
            .store()
            .get::<Message>(Message::key_of(id))
            .await?
            .and_then(|original| original.ack_batch().map(str::to_owned))
        {
            Some(batch) if alone.is_none() => {
                Ok(read_acknowledgement(data, &keys::acknowledgement_batch(&batch), id).await?)
            }
            _ => Ok(alone),
        }
    }
}
