//! Writes an acknowledgement, and hands it to the hub.

use std::rc::Rc;
use std::time::Duration;

use gridpost_config::AckSettings;
use gridpost_ledger::{AckJob, Message};
use gridpost_render::{Acknowledger, WrittenAck};
use gridpost_runtime::ports::{Acknowledging, Blob, CallError, Failure, Reply};
use gridpost_runtime::{Invocation, as_payload};
use gridpost_xml::soap::Addressing;

/// Store it before you send it.
pub(super) struct Request {
    pub text: String,
    session: Rc<dyn Acknowledging>,
    settings: AckSettings,
    timeout: Duration,
}

impl Request {
    pub async fn send(self, invocation: &Invocation<'_>) -> Result<Reply, CallError> {
        self.session.acknowledge(self.text, &self.settings, invocation.call_timeout(self.timeout)).await
    }

    pub async fn write(invocation: &Invocation<'_>, ack: &AckJob, message: &Message) -> Result<Self, CallError> {
        let impossible = |reason: &str| CallError::new(Failure::Permanent, reason);
        let config = invocation.config();
        let connection = message.hub().and_then(|hub| config.connections.get(&hub.connection));
        let connection = connection.ok_or_else(|| impossible("its connection has been removed"))?;
        let namespace =
            config.namespaces.get(&message.polled().0).ok_or_else(|| impossible("its namespace has been removed"))?;

        let stored = match message.payload() {
            Some(_) => invocation.services.payload_of(message).await?,
            None => Blob::new(Vec::new(), "text/xml"),
        };
        let plan = match &ack.receipt().plan_key {
            Some(key) => Some(invocation.services.plan(key).await?),
            None => None,
        };
        let root = ack.root();
        let rejection = ack.receipt().rejection.as_ref();
        let acknowledger =
            Acknowledger { config, message, root, created_at: ack.created_at(), rejection, plan: plan.as_ref() };
        let WrittenAck { document, settings, source_ean, addressee, envelope } =
            acknowledger.write(as_payload(&stored, message.wrapper())).map_err(impossible)?;

        let soap = connection
            .protocol
            .soap()
            .ok_or_else(|| impossible("the connection's protocol has no acknowledgements"))?;
        let dialect = &soap.dialect;
        let prefixed = envelope.content_type.as_ref().map(|it| format!("{}{it}", dialect.ack_content_type_prefix));
        let addressing = Addressing {
            technical_message_id: Some(message.id().related("acknowledgement envelope").to_string()),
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
        let session = invocation.services.hubs.open_soap(connection, soap, namespace).await?;
        let text = session.wrap_acknowledgement(&document, addressing)?;
        Ok(Self { text, session, settings: settings.clone(), timeout: connection.timeout })
    }
}
