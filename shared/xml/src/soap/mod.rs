//! SOAP envelopes and the hub's `MessageAddressing` header.

mod listing;
mod reply;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::listing::{ListShape, Listed, read_listing};
pub use self::reply::{ReplyKind, check_receipt, classify_reply};
use crate::Tree;
use crate::writer;

pub(crate) const ENVELOPE_NAMESPACES: [&str; 2] =
    [SoapVersion::V1_1.xml_namespace(), SoapVersion::V1_2.xml_namespace()];
const ADDRESSING_NAMESPACE: &str = "http://sys.svc.tennet.nl/MMCHub/Header/v1";

/// Of what we send. Both are read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(description = "\"1.1\" or \"1.2\", in quotes")]
pub enum SoapVersion {
    #[default]
    #[serde(rename = "1.1")]
    V1_1,
    #[serde(rename = "1.2")]
    V1_2,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Addressing {
    pub technical_message_id: Option<String>,
    pub correlation_id: Option<String>,
    pub sender_id: Option<String>,
    pub receiver_id: Option<String>,
    pub carrier_id: Option<String>,
    pub content_type: Option<String>,
}

impl Addressing {
    pub(crate) fn read(envelope: &Tree<'_>) -> Self {
        Self::from_lookup(|name| envelope.root().text_at(&format!("Header/MessageAddressing/{name}")))
    }

    pub fn from_lookup(text_of: impl Fn(&str) -> Option<String>) -> Self {
        Self {
            technical_message_id: text_of("technicalMessageId"),
            correlation_id: text_of("correlationId"),
            sender_id: text_of("senderId"),
            receiver_id: text_of("receiverId"),
            carrier_id: text_of("carrierId"),
            content_type: text_of("contentType"),
        }
    }

    pub fn to_header(&self) -> String {
        let fields = [
            ("technicalMessageId", &self.technical_message_id),
            ("correlationId", &self.correlation_id),
            ("senderId", &self.sender_id),
            ("receiverId", &self.receiver_id),
            ("carrierId", &self.carrier_id),
            ("contentType", &self.content_type),
        ];
        writer::root("MessageAddressing", ADDRESSING_NAMESPACE, |xml| {
            fields.iter().for_each(|(name, text)| xml.leaf(name, text.as_deref()))
        })
    }
}

/// In SOAP 1.1. `header` and `body` are XML, not text.
pub fn envelope(header: &str, body: &str) -> String {
    SoapVersion::V1_1.envelope(header, body)
}

impl SoapVersion {
    const fn xml_namespace(self) -> &'static str {
        match self {
            Self::V1_1 => "http://schemas.xmlsoap.org/soap/envelope/",
            Self::V1_2 => "http://www.w3.org/2003/05/soap-envelope",
        }
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::V1_1 => "text/xml; charset=utf-8",
            Self::V1_2 => "application/soap+xml; charset=utf-8",
        }
    }

    /// `header` and `body` are XML, not text.
    pub fn envelope(self, header: &str, body: &str) -> String {
        self.envelope_with(header, "", body)
    }

    pub(crate) fn envelope_with(self, header: &str, body_attributes: &str, body: &str) -> String {
        let header = match header {
            "" => "<soapenv:Header/>".to_owned(),
            content => format!("<soapenv:Header>{content}</soapenv:Header>"),
        };
        format!(
            "<soapenv:Envelope xmlns:soapenv=\"{}\">{header}\
             <soapenv:Body{body_attributes}>{body}</soapenv:Body></soapenv:Envelope>",
            self.xml_namespace()
        )
    }
}

pub fn is_uuid(text: &str) -> bool {
    text.len() == 36 && text.parse::<gridpost_domain::MessageId>().is_ok()
}
