//! Writes the acknowledgement of a message. `ack` sends it, and `gridpost route` prints it.

use gridpost_config::{AckSettings, Config};
use gridpost_decide::Plan;
use gridpost_domain::{Ean13, ElementName, Problem};
use gridpost_ledger::{Message, acknowledgement_settings};
use gridpost_market::Parties;
use gridpost_market::acknowledgement::AckFacts;
use gridpost_xml::soap::Addressing;
use gridpost_xml::{Payload, Unwrapped, XPaths};
use jiff::Timestamp;

pub struct Acknowledger<'a> {
    pub config: &'a Config,
    pub message: &'a Message,
    pub root: Option<&'a ElementName>,
    pub created_at: Timestamp,
    pub rejection: Option<&'a Problem>,
    /// Where only some of its parts are rejected.
    pub plan: Option<&'a Plan>,
}

pub struct WrittenAck<'a> {
    pub document: String,
    pub settings: &'a AckSettings,
    pub source_ean: &'a Ean13,
    pub addressee: String,
    /// The original's, completed from the hub's list.
    pub envelope: Addressing,
}

impl<'a> Acknowledger<'a> {
    /// An error says why there can be none.
    pub fn write(&self, payload: Payload<'_>) -> Result<WrittenAck<'a>, &'static str> {
        let &Self { config, message, created_at, rejection, .. } = self;
        let namespace = config.namespaces.get(&message.polled().0).ok_or("its namespace has been removed")?;
        let settings =
            acknowledgement_settings(config, message, self.root).ok_or("its type has no `acknowledgement`")?;
        let source_ean = namespace.source_ean.as_ref().ok_or("its namespace has no `source_ean`")?;
        let mut original = Parties::read(payload);
        if let Some(listed) = message.hub().cloned() {
            let envelope = &mut original.addressing;
            envelope.sender_id = envelope.sender_id.take().or(listed.sender);
            envelope.correlation_id = envelope.correlation_id.take().or(listed.correlation_id);
            envelope.content_type = envelope.content_type.take().or(listed.content_type);
        }
        let reference = self.custom_reference(settings, payload);
        let acknowledgement = AckFacts {
            style: &settings.style,
            message_id: message.id(),
            created_at,
            source_ean,
            original: &original,
            reference: reference.as_deref(),
            rejection,
        };
        let document = acknowledgement.write(&self.plan.map(Plan::rejected_series).unwrap_or_default());
        let addressee = acknowledgement.addressee().map(str::to_owned);
        let (document, addressee) = document.zip(addressee).ok_or("the original names no sender to answer")?;
        Ok(WrittenAck { document, settings, source_ean, addressee, envelope: original.addressing })
    }

    fn custom_reference(&self, settings: &AckSettings, payload: Payload<'_>) -> Option<String> {
        let expression = settings.reference.as_ref()?;
        let found =
            self.config.config_set_of(&self.message.polled().0)?.named_type(self.message.message_type(), self.root)?;
        let document = Unwrapped::of(payload).ok()?;
        let values = XPaths::new(&found.version.xml_namespaces).values(&document.parse().ok()?, expression).ok()?;
        values.iter().map(|value| value.trim()).find(|value| !value.is_empty()).map(str::to_owned)
    }
}
