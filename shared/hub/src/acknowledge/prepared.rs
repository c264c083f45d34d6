//! The first attempts of a batch, written ahead so that one object can store them all.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use gridpost_domain::{MessageId, NamespaceId, sha256_hex};
use gridpost_ledger::{AckJob, Message, Result, StorageError, Work, keys};
use gridpost_runtime::ports::{Blob, Blobs};
use gridpost_runtime::{Invocation, Slots};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::request::Request;

pub(super) struct PreparedRequest {
    /// Names the object that stores it.
    pub batch: String,
    pub request: Request,
}

#[derive(Default)]
pub struct PreparedRequests(RefCell<BTreeMap<MessageId, PreparedRequest>>);

impl PreparedRequests {
    /// This comes before any claim, so a request may be stored that is never sent.
    pub async fn write(&self, invocation: &Invocation<'_>, ids: BTreeSet<MessageId>) -> Result<()> {
        // No object holds two namespaces' acknowledgements.
        let mut by_namespace: BTreeMap<NamespaceId, Vec<(Message, AckJob)>> = BTreeMap::new();
        for id in ids {
            let Some(message) = invocation.store.recall::<Message>(Message::key_of(id)).await? else { continue };
            if let Some(ack) = AckJob::inline_in(&message).filter(|ack| may_be_batched(invocation, &message, ack)) {
                by_namespace.entry(message.namespace().clone()).or_default().push((message, ack));
            }
        }
        let batches = by_namespace.values().filter(|batch| batch.len() > 1);
        join_all(batches.map(|batch| self.write_batch(invocation, batch))).await.into_iter().collect()
    }

    async fn write_batch(&self, invocation: &Invocation<'_>, batch: &[(Message, AckJob)]) -> Result<()> {
        // One that cannot be written meets that trouble again under its claim, where it is recorded.
        let write = async |(message, ack): &(Message, AckJob)| {
            Some((message.id(), Request::write(invocation, ack, message).await.ok()?))
        };
        let requests = Vec::from_iter(join_all(batch.iter().map(write)).await.into_iter().flatten());
        if requests.is_empty() {
            return Ok(());
        }
        let texts = BTreeMap::from_iter(requests.iter().map(|(id, request)| (id, &request.text)));
        let json = serde_json::to_vec(&texts).expect("ids are text");
        let name = sha256_hex(&json)[..32].to_owned();
        invocation
            .services
            .data
            .create(&keys::acknowledgement_batch(&name), Blob::new(json, "application/json"))
            .await?;
        self.0
            .borrow_mut()
            .extend(requests.into_iter().map(|(id, request)| (id, PreparedRequest { batch: name.clone(), request })));
        Ok(())
    }

    pub(super) fn take(&self, id: MessageId) -> Option<PreparedRequest> {
        self.0.borrow_mut().remove(&id)
    }
}

fn may_be_batched(invocation: &Invocation<'_>, message: &Message, ack: &AckJob) -> bool {
    let connection = invocation.config().connections.get(ack.connection());
    let date_of = |time: Timestamp| TimeZone::UTC.to_datetime(time).date();
    connection.is_some_and(|connection| connection.batch_acknowledgements)
        && ack.work().is_some_and(Work::is_untried)
        && Slots::is_light(message)
        // A negative one may quote a value, and erasure finds it only under its own name.
        && ack.receipt().rejection.is_none()
        && !invocation.is_behind(ack.config_version())
        // `evidence` reads a later day's audit for an acknowledgement only if that has an object of its own.
        && date_of(ack.created_at()) == date_of(invocation.lease_end())
}

/// The request that an object holds for a message, whether alone or in a batch.
pub async fn read_acknowledgement(data: &dyn Blobs, key: &str, id: MessageId) -> Result<Option<Blob>> {
    match data.get(key).await? {
        Some(batch) if key.starts_with(keys::ACKNOWLEDGEMENT_BATCHES) => {
            let mut texts: BTreeMap<MessageId, String> =
                serde_json::from_slice(&batch.bytes).map_err(|error| StorageError::unreadable(key, error))?;
            Ok(texts.remove(&id).map(|text| Blob::new(text, "text/xml")))
        }
        alone => Ok(alone),
    }
}
