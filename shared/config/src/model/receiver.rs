use std::collections::BTreeMap;
use std::time::Duration;

use gridpost_domain::{
    AnswerTerms, CallLimits, ClosingHours, ConnectionId, Cutoff, InterfaceId, NamespaceId, Rate, RetryPolicy,
};
use gridpost_template::Escaping;
use gridpost_xml::soap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{IdentityRef, Proxy, SecretRef, Trust};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Receiver {
    pub enabled: bool,
    pub retry: RetryPolicy,
    pub allowed_namespaces: Option<Vec<NamespaceId>>,
    pub max_concurrency: u32,
    pub interfaces: BTreeMap<InterfaceId, Interface>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate: Option<Rate>,
    #[serde(default, skip_serializing_if = "ClosingHours::is_empty")]
    pub closed: ClosingHours,
}

impl Receiver {
    pub fn allows(&self, namespace: &NamespaceId) -> bool {
        self.allowed_namespaces.as_ref().is_none_or(|allowed| allowed.contains(namespace))
    }

    /// `None` where each function may call it whenever it is ready.
    pub fn call_limits(&self) -> Option<CallLimits> {
        let is_one_at_a_time = self.max_concurrency == 1;
        (self.rate.is_some() || is_one_at_a_time).then_some(CallLimits { rate: self.rate, is_one_at_a_time })
    }

    /// How many functions read its queue at once. Lambda takes no limit below two.
    pub fn function_count(&self) -> u32 {
        self.max_concurrency.max(2)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Interface {
    pub channel: Channel,
    pub format: Format,
    pub content_type: Option<String>,
    /// A template, for the channels that write files.
    pub file_name: Option<String>,
    pub timeout: Duration,
    /// The path of the XSD that its body must fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub collect: Option<Cutoff>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Xml,
    Json,
    Csv {
        delimiter: u8,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        has_decimal_comma: bool,
    },
    Parquet,
    Template {
        path: String,
        source: String,
        escaping: Escaping,
    },
    Function(MappingFunction),
}

impl Format {
    /// Whether it has a row for each reading, and nothing else of a document.
    pub fn is_a_table(&self) -> bool {
        matches!(self, Self::Csv { .. } | Self::Parquet)
    }
}

impl Interface {
    /// What its rows have beyond a reading, if it [`Self::has_row_origins`].
    pub const ORIGIN_COLUMNS: [&str; 4] = ["namespace_id", "message_id", "received_at", "withdrawn"];

    pub fn needs_payload(&self) -> bool {
        matches!(self.format, Format::Xml | Format::Template { .. } | Format::Function(_))
    }

    pub fn needs_record(&self) -> bool {
        self.format != Format::Xml || self.file_name.is_some() || self.channel.request_templates().is_some()
    }

    /// Whether its rows say which message they are from, and can say that readings are withdrawn.
    pub fn has_row_origins(&self) -> bool {
        self.collect.is_some() || self.format == Format::Parquet
    }
}

/// A user's own Lambda function, which makes the body.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MappingFunction {
    pub arn: String,
    pub parameters: BTreeMap<String, serde_json::Value>,
}

impl MappingFunction {
    pub fn region(&self) -> Option<&str> {
        self.arn.split(':').nth(3)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Channel {
    Http(Endpoint),
    Soap(SoapTarget),
    S3(BucketTarget),
    Sqs(QueueTarget),
    Sftp(SftpTarget),
    Hub(HubTarget),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SoapTarget {
    pub endpoint: Endpoint,
    pub action: String,
    pub signing_identity: Option<IdentityRef>,
    #[serde(default)]
    pub soap_version: soap::SoapVersion,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HubTarget {
    pub connection: ConnectionId,
    pub url: Url,
    pub action: String,
    pub content_type: Option<String>,
    pub receiver_id: Option<String>,
    pub answer: Option<AnswerTerms>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    pub url: Url,
    pub headers: BTreeMap<String, String>,
    pub ca: Option<Trust>,
    pub client_identity: Option<IdentityRef>,
    pub auth: Option<Auth>,
    pub webhook_secret: Option<SecretRef>,
    #[serde(default, skip_serializing_if = "RequestTemplates::is_empty")]
    pub templates: RequestTemplates,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proxy: Option<Proxy>,
}

/// The values that depend on the message, by name. The fixed ones are in the endpoint's `url` and `headers`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RequestTemplates {
    pub query: BTreeMap<String, String>,
    pub headers: BTreeMap<String, String>,
}

impl RequestTemplates {
    fn is_empty(&self) -> bool {
        self.query.is_empty() && self.headers.is_empty()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Auth {
    Basic { username: String, password: SecretRef },
    Bearer { token: SecretRef },
    Header { name: String, value: SecretRef },
    Oauth2(OauthClient),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OauthClient {
    pub token_url: Url,
    pub client_id: String,
    pub client_secret: SecretRef,
    pub scope: Option<String>,
    pub audience: Option<String>,
    /// Some servers want the client's credentials in the form, not in a Basic header.
    pub credentials_in_body: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<String, String>,
}

/// How to reach a bucket or a queue that is not in the stack's own account or region.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct AwsAccess {
    /// a region such as "eu-west-1"
    pub region: Option<String>,
    /// the ARN of one IAM role
    pub role_arn: Option<String>,
    /// the text that the role's trust policy asks for
    pub external_id: Option<String>,
    /// the ARN of the KMS key that the target is encrypted with
    pub kms_key_arn: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BucketTarget {
    pub bucket: String,
    pub prefix: String,
    pub access: AwsAccess,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct QueueTarget {
    pub queue_url: Url,
    pub account: String,
    pub name: String,
    pub access: AwsAccess,
    /// Where bodies go that a queue message cannot hold.
    pub large_bodies: Option<BucketTarget>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SftpTarget {
    pub host: String,
    pub port: u16,
    pub username: String,
    /// Public keys or `SHA256:` fingerprints, of which the server must show one.
    pub host_keys: Vec<String>,
    pub directory: String,
    pub password: Option<SecretRef>,
    pub private_key: Option<SecretRef>,
    #[serde(default)]
    pub upload: Upload,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Upload {
    /// Under a temporary name first, so that nobody sees half a file.
    #[default]
    Rename,
    Direct,
}

impl Channel {
    pub fn name(&self) -> &'static str {
        self.into()
    }

    /// `None` where there are none.
    pub fn request_templates(&self) -> Option<&RequestTemplates> {
        let (Self::Http(endpoint) | Self::Soap(SoapTarget { endpoint, .. })) = self else { return None };
        Some(&endpoint.templates).filter(|templates| !templates.is_empty())
    }

    pub fn secrets(&self) -> Vec<&SecretRef> {
        match self {
            Self::Http(endpoint) => endpoint.secrets(),
            Self::Soap(SoapTarget { endpoint, signing_identity, .. }) => {
                endpoint.secrets().into_iter().chain(signing_identity.iter().flat_map(IdentityRef::secrets)).collect()
            }
            Self::Sftp(target) => target.secrets(),
            Self::S3(_) | Self::Sqs(_) | Self::Hub(_) => Vec::new(),
        }
    }
}

impl SftpTarget {
    pub fn secrets(&self) -> Vec<&SecretRef> {
        self.password.iter().chain(&self.private_key).collect()
    }
}

impl Auth {
    pub fn token_url(&self) -> Option<&Url> {
        if let Self::Oauth2(client) = self { Some(&client.token_url) } else { None }
    }

    pub fn secret(&self) -> &SecretRef {
        match self {
            Self::Basic { password: secret, .. } | Self::Bearer { token: secret } => secret,
            Self::Header { value, .. } => value,
            Self::Oauth2(client) => &client.client_secret,
        }
    }
}

impl Endpoint {
    fn secrets(&self) -> Vec<&SecretRef> {
        let credential = self.auth.as_ref().map(Auth::secret);
        let identity = self.client_identity.iter().flat_map(IdentityRef::secrets);
        let of_network = [self.ca.as_ref().and_then(Trust::secret), self.proxy.as_ref().and_then(Proxy::secret)];
        identity.chain(credential).chain(&self.webhook_secret).chain(of_network.into_iter().flatten()).collect()
    }
}
