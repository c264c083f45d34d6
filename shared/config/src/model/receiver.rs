use std::collections::BTreeMap;
use std::time::Duration;

use gridpost_domain::{AnswerTerms, ConnectionId, InterfaceId, NamespaceId, RetryPolicy};
use gridpost_template::Escaping;
use gridpost_xml::soap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{IdentityRef, SecretRef, Trust};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Receiver {
    pub enabled: bool,
    pub retry: RetryPolicy,
    pub allowed_namespaces: Option<Vec<NamespaceId>>,
    pub max_concurrency: u32,
    pub interfaces: BTreeMap<InterfaceId, Interface>,
}

impl Receiver {
    pub fn allows(&self, namespace: &NamespaceId) -> bool {
        self.allowed_namespaces.as_ref().is_none_or(|allowed| allowed.contains(namespace))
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
    Template {
        path: String,
        source: String,
        escaping: Escaping,
    },
    Function(MappingFunction),
}

impl Interface {
    pub fn needs_payload(&self) -> bool {
        matches!(self.format, Format::Xml | Format::Template { .. } | Format::Function(_))
    }

    pub fn needs_record(&self) -> bool {
        self.format != Format::Xml || self.file_name.is_some()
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
        identity.chain(credential).chain(&self.webhook_secret).chain(self.ca.as_ref().and_then(Trust::secret)).collect()
    }
}
