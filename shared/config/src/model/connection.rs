use std::time::Duration;

use gridpost_domain::{Ean13, RetryPolicy, digest_parts};
use gridpost_xml::soap::{self, ListShape};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Auth, FolderPlace, FolderSettings, Proxy, Trust};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProtocolName {
    ListGet,
    MmcHub,
    Datahub,
    S3,
    Sftp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "StoredConnection", try_from = "StoredConnection")]
pub struct Connection {
    pub enabled: bool,
    pub inbound_source: String,
    pub protocol: Protocol,
    pub max_lists_per_minute: u32,
    pub max_parallel_gets: u32,
    pub timeout: Duration,
    pub retry: RetryPolicy,
    pub batch_acknowledgements: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Protocol {
    /// Each list asks for one type.
    ListGet(SoapSettings),
    /// Each request has an addressing header.
    MmcHub(SoapSettings),
    Datahub(DatahubSettings),
    Folder(FolderSettings),
}

/// Which party's mailbox, at which hub.
#[derive(Debug, Clone, PartialEq)]
pub struct HubAddress {
    pub receiver_ean: Ean13,
    pub url: Url,
    pub ca: Option<Trust>,
    pub proxy: Option<Proxy>,
}

/// Such a hub knows us by a namespace's certificate, and takes acknowledgements.
#[derive(Debug, Clone, PartialEq)]
pub struct SoapSettings {
    pub hub: HubAddress,
    pub get_url: Url,
    pub ack_url: Url,
    pub trusted_signers: Vec<Trust>,
    pub dialect: Box<Dialect>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct DatahubSettings {
    pub hub: HubAddress,
    /// Its queues.
    pub categories: Vec<String>,
    pub auth: Auth,
}

/// A published configuration has the keys of every protocol side by side.
#[derive(Serialize, Deserialize)]
struct StoredConnection {
    enabled: bool,
    inbound_source: String,
    protocol: ProtocolName,
    max_lists_per_minute: u32,
    max_parallel_gets: u32,
    timeout: Duration,
    retry: RetryPolicy,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    batch_acknowledgements: bool,
    #[serde(flatten)]
    hub: Option<StoredHub>,
    #[serde(flatten)]
    folder: Option<FolderSettings>,
}

#[derive(Serialize, Deserialize)]
struct StoredHub {
    receiver_ean: Ean13,
    url: Url,
    get_url: Url,
    ack_url: Url,
    ca: Option<Trust>,
    trusted_signers: Vec<Trust>,
    dialect: Box<Dialect>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    categories: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    auth: Option<Auth>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    proxy: Option<Proxy>,
}

impl From<Connection> for StoredConnection {
    fn from(connection: Connection) -> Self {
        let protocol = connection.protocol.name();
        let (hub, folder) = match connection.protocol {
            Protocol::ListGet(soap) | Protocol::MmcHub(soap) => (Some(StoredHub::from(soap)), None),
            Protocol::Datahub(DatahubSettings { hub, categories, auth }) => {
                let as_soap = SoapSettings {
                    get_url: hub.url.clone(),
                    ack_url: hub.url.clone(),
                    trusted_signers: Vec::new(),
                    dialect: Box::new(protocol.default_dialect()),
                    hub,
                };
                (Some(StoredHub { categories, auth: Some(auth), ..as_soap.into() }), None)
            }
            Protocol::Folder(folder) => (None, Some(folder)),
        };
        Self {
            enabled: connection.enabled,
            inbound_source: connection.inbound_source,
            protocol,
            max_lists_per_minute: connection.max_lists_per_minute,
            max_parallel_gets: connection.max_parallel_gets,
            timeout: connection.timeout,
            retry: connection.retry,
            batch_acknowledgements: connection.batch_acknowledgements,
            hub,
            folder,
        }
    }
}

impl From<SoapSettings> for StoredHub {
    fn from(SoapSettings { hub, get_url, ack_url, trusted_signers, dialect }: SoapSettings) -> Self {
        let HubAddress { receiver_ean, url, ca, proxy } = hub;
        let categories = Vec::new();
        Self { receiver_ean, url, get_url, ack_url, ca, trusted_signers, dialect, categories, auth: None, proxy }
    }
}

impl StoredHub {
    fn into_soap(self) -> SoapSettings {
        let Self { receiver_ean, url, get_url, ack_url, ca, trusted_signers, dialect, proxy, .. } = self;
        SoapSettings { hub: HubAddress { receiver_ean, url, ca, proxy }, get_url, ack_url, trusted_signers, dialect }
    }

    fn into_datahub(self) -> Option<DatahubSettings> {
        let Self { receiver_ean, url, ca, categories, auth, proxy, .. } = self;
        Some(DatahubSettings { hub: HubAddress { receiver_ean, url, ca, proxy }, categories, auth: auth? })
    }
}

impl TryFrom<StoredConnection> for Connection {
    type Error = &'static str;

    fn try_from(stored: StoredConnection) -> Result<Self, Self::Error> {
        let protocol = match stored.protocol {
            ProtocolName::ListGet => stored.hub.map(StoredHub::into_soap).map(Protocol::ListGet),
            ProtocolName::MmcHub => stored.hub.map(StoredHub::into_soap).map(Protocol::MmcHub),
            ProtocolName::Datahub => stored.hub.and_then(StoredHub::into_datahub).map(Protocol::Datahub),
            ProtocolName::S3 | ProtocolName::Sftp => stored.folder.map(Protocol::Folder),
        };
        Ok(Self {
            enabled: stored.enabled,
            inbound_source: stored.inbound_source,
            protocol: protocol.ok_or("a connection lacks the settings of its protocol")?,
            max_lists_per_minute: stored.max_lists_per_minute,
            max_parallel_gets: stored.max_parallel_gets,
            timeout: stored.timeout,
            retry: stored.retry,
            batch_acknowledgements: stored.batch_acknowledgements,
        })
    }
}

impl Protocol {
    pub fn name(&self) -> ProtocolName {
        match self {
            Self::ListGet(_) => ProtocolName::ListGet,
            Self::MmcHub(_) => ProtocolName::MmcHub,
            Self::Datahub(_) => ProtocolName::Datahub,
            Self::Folder(FolderSettings { place: FolderPlace::S3(_), .. }) => ProtocolName::S3,
            Self::Folder(FolderSettings { place: FolderPlace::Sftp(_), .. }) => ProtocolName::Sftp,
        }
    }

    /// `None` for a folder.
    pub fn hub(&self) -> Option<&HubAddress> {
        self.soap().map(|soap| &soap.hub).or(self.datahub().map(|datahub| &datahub.hub))
    }

    pub fn soap(&self) -> Option<&SoapSettings> {
        match self {
            Self::ListGet(soap) | Self::MmcHub(soap) => Some(soap),
            Self::Datahub(_) | Self::Folder(_) => None,
        }
    }

    pub fn datahub(&self) -> Option<&DatahubSettings> {
        if let Self::Datahub(datahub) = self { Some(datahub) } else { None }
    }

    pub fn folder(&self) -> Option<&FolderSettings> {
        if let Self::Folder(folder) = self { Some(folder) } else { None }
    }

    pub fn is_soap(&self) -> bool {
        self.soap().is_some()
    }
}

impl Connection {
    /// DataHub has queues for each role of a party, and a client for each.
    pub(crate) fn datahub_client(&self) -> Option<&str> {
        match &self.protocol.datahub()?.auth {
            Auth::Oauth2(client) => Some(&client.client_id),
            _ => None,
        }
    }

    /// Those whose signature a message must have. With none, it needs none.
    pub fn trusted_signers(&self) -> &[Trust] {
        self.protocol.soap().map_or(&[], |soap| &soap.trusted_signers)
    }

    /// The hub counts its limits per party, however many connections we make of that. A folder is one mailbox too.
    pub fn mailbox(&self) -> String {
        match &self.protocol {
            Protocol::ListGet(SoapSettings { hub, .. })
            | Protocol::MmcHub(SoapSettings { hub, .. })
            | Protocol::Datahub(DatahubSettings { hub, .. }) => {
                digest_parts(&[&hub.url.origin().ascii_serialization(), hub.receiver_ean.as_str()])
            }
            Protocol::Folder(folder) => digest_parts(&[&folder.place.address()]),
        }
    }
}

/// Every name that the protocol only assumes, after the connection's `overrides`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Dialect {
    #[serde(default)]
    pub soap_version: soap::SoapVersion,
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

impl ProtocolName {
    pub fn default_dialect(self) -> Dialect {
        let list_get = Dialect {
            soap_version: soap::SoapVersion::V1_1,
            http_content_type: soap::SoapVersion::V1_1.content_type().to_owned(),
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
            Self::ListGet | Self::Datahub | Self::S3 | Self::Sftp => list_get,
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
