//! One attempt to hand a document to a hub, with its namespace's own keys.

use bytes::Bytes;
use gridpost_config::HubTarget;
use gridpost_domain::{ConnectionId, sha256_hex};
use gridpost_ledger::commands::{Announced, Announcement, Claimed, KEYS_PER_TRANSACTION, announce, expect};
use gridpost_ledger::{CorrelationKey, Message, keys};
use gridpost_market::Parties;
use gridpost_market::quotes::series_ids_in;
use gridpost_runtime::ports::{Blob, CallError, Delivery, Failure, Outgoing, Taken};
use gridpost_runtime::{Invocation, Services, as_payload};
use gridpost_xml::soap::Addressing;
use gridpost_xml::{Document, Payload};

/// Why the hub does not have the document, as far as we know.
pub enum Untaken {
    /// It came to no call.
    NotSent(CallError),
    Failed(CallError),
}

impl<E: Into<CallError>> From<E> for Untaken {
    fn from(error: E) -> Self {
        Self::NotSent(error.into())
    }
}

pub async fn send(
    invocation: &Invocation<'_>,
    claimed: &Claimed,
    target: &HubTarget,
    delivery: &Delivery<'_>,
) -> Result<Taken, Untaken> {
    let impossible = |reason: String| CallError::new(Failure::Permanent, reason);
    let config = invocation.config();
    let message = &claimed.message;
    let found = config.connections.get(&target.connection).zip(config.namespaces.get(message.namespace()));
    let (connection, namespace) =
        found.ok_or_else(|| impossible("its connection or namespace has been removed".into()))?;
    if connection.protocol.is_soap() && namespace.source_ean.is_none() && target.receiver_id.is_some() {
        return Err(impossible(format!("namespace {} has no `source_ean`", message.namespace())).into());
    }
    let correlation_id = correlation_id_of(message);
    let carrier_id =
        connection.protocol.soap().map(|it| it.dialect.carrier_id.as_ref().unwrap_or(&it.hub.receiver_ean));
    let addressing = Addressing {
        technical_message_id: Some(message.id().related("sending").to_string()),
        correlation_id: Some(correlation_id.clone()),
        sender_id: namespace.source_ean.as_ref().map(ToString::to_string),
        receiver_id: target.receiver_id.clone(),
        carrier_id: carrier_id.map(ToString::to_string),
        content_type: target.content_type.clone(),
    };
    let session = invocation.services.hubs.open_for_sending(connection, namespace).await?;
    let body = Payload::new(&delivery.body);
    let document = Document::extract(body).map_err(|problem| impossible(problem.to_string()))?;
    let request = Bytes::from(session.wrap_document(document.element(), addressing)?);
    let series = series_ids_in(document.element());
    drop(document);

    let sha256 = &sha256_hex(&request);
    let request_key = &keys::sent(message.id(), sha256);
    invocation.services.data.create(request_key, Blob::new(request.clone(), "text/xml")).await?;
    let parties = Parties::read(body);
    let keys = &correlation_keys(&parties, &correlation_id);
    let announcement = Announcement {
        connection: &target.connection,
        request_key,
        sha256,
        keys,
        revision: parties.revision.as_deref(),
        terms: target.answer,
    };
    // Before the announcement, because a hub may quote only a series.
    for some in Vec::from_iter(series.iter().map(|name| CorrelationKey::Series(name))).chunks(KEYS_PER_TRANSACTION) {
        let Announcement { connection, revision, .. } = announcement;
        invocation.store.apply(|transaction| expect(transaction, message.id(), connection, some, revision)).await?;
    }
    let announced = invocation.store.apply(|transaction| announce(transaction, claimed, &announcement)).await?;
    let timeout = invocation.call_timeout(delivery.interface.timeout);
    if announced == Announced::ClaimLost || timeout.is_zero() {
        return Err(CallError::new(Failure::NotAttempted, "the function ran out of time before the call").into());
    }
    let is_repeated = announced == Announced::Again;
    session.send(Outgoing { request, target, is_repeated, timeout }).await.map_err(Untaken::Failed)
}

fn correlation_id_of(message: &Message) -> String {
    message.id().related("correlation").to_string()
}

/// NEDU's answers quote the series' id, and all others the document's.
fn correlation_keys<'a>(parties: &'a Parties, correlation_id: &'a str) -> Vec<CorrelationKey<'a>> {
    let references = parties.document_id.iter().chain(&parties.series_id).map(|id| CorrelationKey::Reference(id));
    references.chain([CorrelationKey::Correlation(correlation_id)]).collect()
}

/// After a restore: lets the hub's answers find this message again. The id that the hub gave it is lost.
pub async fn expect_answers_again(
    services: &Services,
    message: &Message,
    connection: &ConnectionId,
    request_key: &str,
) -> gridpost_ledger::Result<()> {
    let Some(request) = services.data.get(request_key).await? else { return Ok(()) };
    let Ok(document) = Document::extract(as_payload(&request, None)) else { return Ok(()) };
    let parties = Parties::read(Payload::new(document.element().as_bytes()));
    let correlation_id = correlation_id_of(message);
    let series = series_ids_in(document.element());
    let series_keys = series.iter().map(|name| CorrelationKey::Series(name));
    let keys = Vec::from_iter(correlation_keys(&parties, &correlation_id).into_iter().chain(series_keys));
    for some in keys.chunks(KEYS_PER_TRANSACTION) {
        let revision = parties.revision.as_deref();
        services.store.apply(|transaction| expect(transaction, message.id(), connection, some, revision)).await?;
    }
    Ok(())
}
