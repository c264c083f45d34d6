//! Writes an acknowledgement, stores it, and hands it to the hub.

use gridpost_decide::{Answering, Written};
use gridpost_domain::sha256_hex;
use gridpost_ledger::{AckJob, Message, keys};
use gridpost_runtime::ports::{Answer, Blob, CallError, Failure};
use gridpost_runtime::{Invocation, as_payload};
use gridpost_xml::soap::Addressing;

/// Fails if it comes to no call. Otherwise returns the SHA-256 of the bytes sent, and how the call went.
pub(super) async fn send(
    invocation: &Invocation<'_>,
    ack: &AckJob,
    message: &Message,
) -> Result<(String, Result<Answer, CallError>), CallError> {
    let impossible = |reason: &str| CallError::new(Failure::Permanent, reason);
    let config = invocation.config();
    let connection = message.hub().and_then(|hub| config.connections.get(&hub.connection));
    let connection = connection.ok_or_else(|| impossible("its connection has been removed"))?;
    let namespace =
        config.namespaces.get(&message.polled.0).ok_or_else(|| impossible("its namespace has been removed"))?;

    let stored = match message.payload {
        Some(_) => invocation.services.payload_of(message).await?,
        None => Blob::new(Vec::new(), "text/xml"),
    };
    let plan = match &ack.plan_key {
        Some(key) => Some(invocation.services.plan(key).await?),
        None => None,
    };
    let (root, rejection) = (ack.root.as_ref(), ack.rejection.as_ref());
    let answering = Answering { config, message, root, created_at: ack.created_at, rejection, plan: plan.as_ref() };
    let Written { document, settings, source_ean, addressee, envelope } =
        answering.write(as_payload(&stored, message.wrapper())).map_err(impossible)?;

    let dialect = &connection.dialect;
    let prefixed = envelope.content_type.as_ref().map(|it| format!("{}{it}", dialect.ack_content_type_prefix));
    let addressing = Addressing {
        technical_message_id: Some(message.id.related("acknowledgement envelope").to_string()),
        correlation_id: envelope.correlation_id.clone(),
        sender_id: Some(source_ean.to_string()),
        receiver_id: dialect
            .ack_receiver_id
            .as_ref()
            .map(ToString::to_string)
            .or(envelope.sender_id)
            .or(Some(addressee)),
        carrier_id: Some(dialect.carrier_id.as_ref().unwrap_or(source_ean).to_string()),
        content_type: settings.content_type.clone().or(prefixed),
    };
    let session = invocation.services.hub.open(connection, namespace).await?;
    let request = session.wrap_acknowledgement(&document, addressing)?;
    let sha256 = sha256_hex(request.as_bytes());
    invocation
        .services
        .data
        .replace(&keys::acknowledgement(message.id), Blob::new(request.clone(), "text/xml"))
        .await?;
    Ok((sha256, session.acknowledge(request, settings, invocation.call_timeout(connection.timeout)).await))
}
