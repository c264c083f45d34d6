//! Writes an acknowledgement, stores it, and hands it to the hub.

use gridpost_config::AckSettings;
use gridpost_domain::sha256_hex;
use gridpost_ledger::{AckJob, Message, keys};
use gridpost_runtime::ports::{Answer, Blob, CallError, Failure};
use gridpost_runtime::{Invocation, as_payload};
use gridpost_xml::acknowledgement::Acknowledgement;
use gridpost_xml::soap::Addressing;
use gridpost_xml::{Document, Parties, Payload, XPaths};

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
    let source_ean = namespace.source_ean.as_ref().ok_or_else(|| impossible("its namespace has no `source_ean`"))?;
    let settings = AckJob::settings(config, message, ack.root.as_ref())
        .ok_or_else(|| impossible("its type no longer has an `acknowledgement`"))?;

    let stored = match message.payload {
        Some(_) => invocation.services.payload_of(message).await?,
        None => Blob::new(Vec::new(), "text/xml"),
    };
    let payload = as_payload(&stored, message.wrapper());
    let mut original = Parties::read(payload);
    if let Some(listed) = message.hub().cloned() {
        let envelope = &mut original.addressing;
        envelope.sender_id = envelope.sender_id.take().or(listed.sender);
        envelope.correlation_id = envelope.correlation_id.take().or(listed.correlation_id);
        envelope.content_type = envelope.content_type.take().or(listed.content_type);
    }
    let reference = custom_reference(invocation, ack, message, settings, payload);
    let acknowledgement = Acknowledgement {
        style: &settings.style,
        message_id: message.id,
        created_at: ack.created_at,
        source_ean,
        original: &original,
        reference: reference.as_deref(),
        rejection: ack.rejection.as_ref(),
    };
    let plan = match &ack.plan_key {
        Some(key) => Some(invocation.services.plan(key).await?),
        None => None,
    };
    let document = acknowledgement
        .write_naming(&plan.as_ref().map(|plan| plan.rejected_series()).unwrap_or_default())
        .ok_or_else(|| impossible("the original names no sender to answer"))?;

    let (dialect, envelope) = (&connection.dialect, &original.addressing);
    let prefixed = envelope.content_type.as_ref().map(|it| format!("{}{it}", dialect.ack_content_type_prefix));
    let addressee = dialect.ack_receiver_id.as_ref().map(|ean| ean.as_str()).or(envelope.sender_id.as_deref());
    let addressing = Addressing {
        technical_message_id: Some(message.id.related("acknowledgement envelope").to_string()),
        correlation_id: envelope.correlation_id.clone(),
        sender_id: Some(source_ean.to_string()),
        receiver_id: addressee.or(acknowledgement.addressee()).map(str::to_owned),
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

fn custom_reference(
    invocation: &Invocation<'_>,
    ack: &AckJob,
    message: &Message,
    settings: &AckSettings,
    payload: Payload<'_>,
) -> Option<String> {
    let expression = settings.reference.as_ref()?;
    let found =
        invocation.config().config_set_of(&message.polled.0)?.named_type(&message.message_type, ack.root.as_ref())?;
    let document = Document::extract(payload).ok()?;
    let values = XPaths::new(&found.version.xml_namespaces).values(&document.parse().ok()?, expression).ok()?;
    values.iter().map(|value| value.trim()).find(|value| !value.is_empty()).map(str::to_owned)
}
