//! Where an interface sends to.

use gridpost_domain::ConnectionId;
use gridpost_xml::soap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::auth::{EndpointKeys, read_endpoint};
use super::context::{Context, Declared};
use super::credentials::{CertificateKeys, CredentialSource, Role, Secret};
use super::sending::{HubKeys, read_target};
use super::settings;
use super::settings::HeaderText;
use crate::model::{Channel, Connection};
use crate::report::Location;
use crate::{AwsAccess, BucketTarget, QueueTarget, SftpTarget, SoapTarget, Upload};

const QUEUE_URL: &str = "the queue's URL, such as \"https://sqs.eu-west-1.amazonaws.com/123456789012/inbox.fifo\"";
const HOST_KEY: &str = "the server's public key, as `ssh-keyscan` prints it, or its \"SHA256:…\" fingerprint";
const BUCKET: &str = "a bucket's name: 3 to 63 lower-case letters, digits, `-` or `.`";

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "channel", rename_all = "lowercase")]
pub(super) enum ChannelKeys {
    Http(EndpointKeys),
    S3(S3Keys),
    Soap(SoapKeys),
    Sftp(SftpKeys),
    Sqs(SqsKeys),
    Hub(HubKeys),
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SoapKeys {
    action: Option<HeaderText>,
    soap_version: Option<soap::SoapVersion>,
    /// the name of an environment variable
    key_password_env: Option<String>,
    signing_key_path: Option<CredentialSource>,
    signing_cert_path: Option<CredentialSource>,
    #[serde(flatten)]
    endpoint: EndpointKeys,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct S3Keys {
    /// a template such as "{{ message_id }}.xml"
    pub file_name: Option<String>,
    #[serde(flatten)]
    access: AwsAccess,
    #[serde(flatten)]
    bucket: BucketKeys,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct BucketKeys {
    #[schemars(required, description = BUCKET)]
    bucket: Option<String>,
    /// a prefix such as "mmc/"
    prefix: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SqsKeys {
    #[serde(flatten)]
    access: AwsAccess,
    #[schemars(required, description = QUEUE_URL)]
    queue_url: Option<Url>,
    large_bodies: Option<BucketKeys>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SftpKeys {
    /// a template such as "{{ message_id }}.xml"
    pub file_name: Option<String>,
    #[serde(flatten)]
    server: ServerKeys,
    pub upload: Option<Upload>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ServerKeys {
    /// the server's name
    #[schemars(required)]
    pub host: Option<String>,
    #[schemars(range(min = 1))]
    port: Option<u16>,
    /// the account's name
    #[schemars(required)]
    username: Option<String>,
    /// a folder on the server
    directory: Option<String>,
    #[schemars(required, description = HOST_KEY)]
    host_key: Option<Value>,
    password: Option<Secret>,
    private_key: Option<Secret>,
}

pub(super) fn read_channel(
    context: &Context<'_>,
    connections: &Declared<ConnectionId, Connection>,
    keys: ChannelKeys,
    entry: &Location<'_>,
    secret_prefix: &str,
) -> Option<Channel> {
    match keys {
        ChannelKeys::Http(keys) => read_endpoint(context, keys, entry, secret_prefix).map(Channel::Http),
        ChannelKeys::S3(keys) => read_bucket(keys.bucket, entry, read_access(keys.access, entry)).map(Channel::S3),
        ChannelKeys::Soap(keys) => read_soap(context, keys, entry, secret_prefix),
        ChannelKeys::Sftp(keys) => {
            read_server(context, keys.server, keys.upload.unwrap_or_default(), entry, secret_prefix).map(Channel::Sftp)
        }
        ChannelKeys::Sqs(keys) => read_queue(keys, entry).map(Channel::Sqs),
        ChannelKeys::Hub(keys) => read_target(keys, entry, connections).map(Channel::Hub),
    }
}

fn read_soap(context: &Context<'_>, keys: SoapKeys, entry: &Location<'_>, secret_prefix: &str) -> Option<Channel> {
    let paths = (keys.signing_cert_path, keys.signing_key_path);
    let password_variable = keys.key_password_env.as_deref();
    Some(Channel::Soap(SoapTarget {
        signing_identity: context.identity(
            &CertificateKeys { role: Role::Signing, paths, password_variable },
            entry,
            secret_prefix,
        ),
        endpoint: read_endpoint(context, keys.endpoint, entry, secret_prefix)?,
        action: keys.action.map(|it| it.0).unwrap_or_default(),
        soap_version: keys.soap_version.unwrap_or_default(),
    }))
}

/// Text that ends up in an IAM policy, where `*`, `?` and `$` would widen the grant.
fn policy_text(given: Option<String>, place: Location<'_>, wanted: &str, fits: fn(&str) -> bool) -> Option<String> {
    let text = given?;
    if !fits(&text) || text.contains(['*', '?', '$']) || text.contains(char::is_control) {
        return place.refuse(format!("{text:?} cannot be used here"), format!("set it to {wanted}"));
    }
    Some(text)
}

pub(super) fn read_access(
    AwsAccess { region, role_arn, external_id, kms_key_arn }: AwsAccess,
    entry: &Location<'_>,
) -> AwsAccess {
    let is_role = |arn: &str| arn.starts_with("arn:") && arn.contains(":role/");
    AwsAccess {
        region: policy_text(region, entry.key("region"), "a region such as \"eu-west-1\"", |name| name.contains('-')),
        role_arn: policy_text(role_arn, entry.key("role_arn"), "the ARN of one IAM role", is_role),
        external_id,
        kms_key_arn: policy_text(kms_key_arn, entry.key("kms_key_arn"), "the ARN of one KMS key", |it| {
            it.contains(":key/")
        }),
    }
}

pub(super) fn read_bucket(keys: BucketKeys, entry: &Location<'_>, access: AwsAccess) -> Option<BucketTarget> {
    let is_bucket = |name: &str| {
        (3..=63).contains(&name.len())
            && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
    };
    let bucket = policy_text(keys.bucket, entry.key("bucket"), BUCKET, is_bucket);
    let prefix = read_prefix(keys.prefix, entry.key("prefix"));
    Some(BucketTarget { bucket: bucket?, prefix: prefix.unwrap_or_default(), access })
}

pub(super) fn read_prefix(given: Option<String>, place: Location<'_>) -> Option<String> {
    let is_prefix = |prefix: &str| !prefix.starts_with('/') && !prefix.split('/').any(|part| part == "..");
    policy_text(given, place, "a prefix such as \"mmc/\", without `*`, `?`, `$` or `..`", is_prefix)
}

fn read_queue(keys: SqsKeys, entry: &Location<'_>) -> Option<QueueTarget> {
    let mut access = read_access(keys.access, entry);
    let queue_url = settings::url(keys.queue_url, entry.key("queue_url"), None);
    let region_in_url = queue_url.as_ref().and_then(|url| url.domain()?.strip_prefix("sqs.")?.split('.').next());
    access.region = access.region.or(region_in_url.map(str::to_owned));
    if keys.large_bodies.is_none() && !entry.is_faulty("large_bodies") {
        let remedy = "set `large_bodies` to a {\"bucket\": …, \"prefix\": …} for them to go to by reference";
        entry.warning("a body that the queue cannot hold will fail", remedy);
    }
    let large_bodies = keys.large_bodies.and_then(|it| read_bucket(it, &entry.key("large_bodies"), access.clone()));
    let queue_url = queue_url?;
    let is_part = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    match queue_url.path().split('/').collect::<Vec<_>>()[..] {
        ["", account, name] if is_part(account) && is_part(name) => {
            let account = account.to_owned();
            let name = name.to_owned();
            Some(QueueTarget { queue_url, account, name, access, large_bodies })
        }
        _ => entry.key("queue_url").refuse("this is not the URL of a queue", format!("set it to {QUEUE_URL}")),
    }
}

pub(super) fn read_server(
    context: &Context<'_>,
    keys: ServerKeys,
    upload: Upload,
    entry: &Location<'_>,
    secret_prefix: &str,
) -> Option<SftpTarget> {
    let host_keys = keys.host_key.and_then(|value| {
        let keys = if let Value::Array(keys) = value { keys } else { vec![value] };
        let is_key = |word: &&str| word.starts_with("AAAA") || word.starts_with("SHA256:");
        let key_in = |line: &Value| line.as_str()?.split_whitespace().find(is_key).map(str::to_owned);
        let keys: Option<Vec<String>> = keys.iter().map(key_in).collect();
        keys.filter(|keys| !keys.is_empty())
            .or_else(|| entry.key("host_key").refuse("this is not a host key", format!("set it to {HOST_KEY}")))
    });
    if keys.private_key.is_none() && keys.password.is_none() {
        entry.demand("password", "\"env:<VARIABLE>\" or \"secretsmanager:<name>\", or set `private_key` that way");
    }
    Some(SftpTarget {
        password: context.secret(keys.password, entry, "password", secret_prefix),
        private_key: context.secret(keys.private_key, entry, "private_key", secret_prefix),
        host: keys.host?,
        port: keys.port.unwrap_or(22),
        username: keys.username?,
        host_keys: host_keys?,
        directory: keys.directory.unwrap_or_else(|| ".".to_owned()),
        upload,
    })
}
