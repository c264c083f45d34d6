use std::time::Duration;

use gridpost_domain::{Ean13, RetryPolicy, digest_parts};
use gridpost_xml::soap::{self, ListShape};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Auth, Trust};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    ListGet,
    MmcHub,
    Datahub,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Connection {
    pub receiver_ean: Ean13,
    pub enabled: bool,
    pub inbound_source: String,
    pub protocol: Protocol,
    pub url: Url,
    pub get_url: Url,
    pub ack_url: Url,
    pub ca: Option<Trust>,
    pub trusted_signers: Vec<Trust>,
    pub max_lists_per_minute: u32,
    pub max_parallel_gets: u32,
    pub timeout: Duration,
    pub retry: RetryPolicy,
    pub dialect: Dialect,
    /// DataHub's queues.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub categories: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auth: Option<Auth>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub batch_acknowledgements: bool,
}

impl Connection {
    /// DataHub has queues for each role of a party, and a client for each.
    pub(crate) fn datahub_client(&self) -> Option<&str> {
        match &self.auth {
            Some(Auth::Oauth2(client)) if self.protocol == Protocol::Datahub => Some(&client.client_id),
            _ => None,
        }
    }

    /// The hub counts its limits per party, however many connections we make of that.
    pub fn mailbox(&self) -> String {
        digest_parts(&[&self.url.origin().ascii_serialization(), self.receiver_ean.as_str()])
    }
}

/// Every name that the protocol only assumes, after the connection's `overrides`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Dialect {
    #[serde(default)]
    pub soap_version: soap::Version,
    pub http_content_type: String,
    pub list_action: String,
    pub get_action: String,
    pub ack_action: String,
    pub list_template: String,
    pub get_template: String,
    pub ack_template: String,
    pub list_shape: ListShape,
    pub get_wrapper: Option<String>,
    /// The parties in `MessageAddressing`, where they are not the connection's receiver EAN.
    pub sender_id: Option<Ean13>,
    pub receiver_id: Option<Ean13>,
    pub carrier_id: Option<Ean13>,
    /// Who gets acknowledgements, where it is not the original's sender.
    pub ack_receiver_id: Option<Ean13>,
    pub ack_content_type_prefix: String,
}

const LIST_GET_LIST: &str = r#"<ListRequest xmlns="http://sys.svc.tennet.nl/MMCHub/v1"><RequestType>{{ message_type }}</RequestType></ListRequest>"#;
const LIST_GET_GET: &str =
    r#"<GetRequest xmlns="http://sys.svc.tennet.nl/MMCHub/v1"><CorrelationId>{{ id }}</CorrelationId></GetRequest>"#;
const MMC_LIST: &str = concat!(
    r#"<listMessageMetadataRequest xmlns="http://sys.svc.tennet.nl/MMCHub/v1"><receiver>{{ receiver_ean }}</receiver>"#,
    "{% for content_type in content_types %}<contentType>{{ content_type }}</contentType>{% endfor %}",
    "</listMessageMetadataRequest>"
);
const MMC_GET: &str = concat!(
    r#"<getMessageRequest xmlns="http://sys.svc.tennet.nl/MMCHub/v1">"#,
    "<technicalMessageId>{{ id }}</technicalMessageId></getMessageRequest>"
);

impl Protocol {
    /// Such a hub knows us by a namespace's certificate, and takes acknowledgements.
    pub fn is_soap(self) -> bool {
        self != Self::Datahub
    }

    pub fn default_dialect(self) -> Dialect {
        let list_get = Dialect {
            soap_version: soap::Version::V1_1,
            http_content_type: soap::Version::V1_1.content_type().to_owned(),
            list_action: String::new(),
            get_action: String::new(),
            ack_action: String::new(),
            list_template: LIST_GET_LIST.to_owned(),
            get_template: LIST_GET_GET.to_owned(),
            ack_template: "{{ document }}".to_owned(),
            list_shape: ListShape { response: "ListResponse".to_owned(), entry: None, id: "CorrelationId".to_owned() },
            get_wrapper: None,
            sender_id: None,
            receiver_id: None,
            carrier_id: None,
            ack_receiver_id: None,
            ack_content_type_prefix: "ACK_".to_owned(),
        };
        match self {
            Self::ListGet | Self::Datahub => list_get,
            Self::MmcHub => Dialect {
                list_action: "http://sys.svc.tennet.nl/MMCHub/listMessageMetadata".to_owned(),
                get_action: "http://sys.svc.tennet.nl/MMCHub/getMessage".to_owned(),
                list_template: MMC_LIST.to_owned(),
                get_template: MMC_GET.to_owned(),
                list_shape: ListShape {
                    response: "listMessageMetadataResponse".to_owned(),
                    entry: Some("messageMetadata".to_owned()),
                    id: "technicalMessageId".to_owned(),
                },
                ..list_get
            },
        }
    }
}
