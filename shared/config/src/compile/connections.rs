use gridpost_domain::{ConnectionId, Ean13, RetryPolicy};
use gridpost_template::HubRequest;
use gridpost_xml::soap::ListShape;
use gridpost_xml::{Document, Payload, soap};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::auth::{AuthKeys, read_token_auth};
use super::context::{Context, Declared};
use super::credentials::CredentialSource;
use super::folder_connections::{S3FolderKeys, SftpFolderKeys, read_s3_folder, read_sftp_folder};
use super::proxy::{ProxyKeys, is_plaintext, read_proxy};
use super::settings;
use super::settings::{HeaderText, RetryKeys, Span, ean};
use super::shape::{List, items};
use crate::model::Connection;
use crate::report::Location;
use crate::{Auth, DatahubSettings, Dialect, HubAddress, Protocol, ProtocolName, SoapSettings};

#[derive(Deserialize, JsonSchema)]
pub(super) struct ConnectionFile {
    enabled: Option<bool>,
    inbound_source: Option<HeaderText>,
    timeout: Option<Span>,
    #[serde(flatten)]
    protocol: ProtocolKeys,
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "protocol", rename_all = "kebab-case")]
enum ProtocolKeys {
    ListGet(HubKeys),
    MmcHub(HubKeys),
    Datahub(HubKeys),
    S3(S3FolderKeys),
    Sftp(SftpFolderKeys),
}

#[derive(Deserialize, JsonSchema)]
struct HubKeys {
    /// the 13-digit EAN whose messages this connection lists, in quotes
    #[schemars(required)]
    receiver_ean: Option<Ean13>,
    allow_plaintext: Option<bool>,
    /// the hub's https:// address
    #[schemars(required)]
    url: Option<Url>,
    /// an https:// address
    get_url: Option<Url>,
    /// an https:// address
    ack_url: Option<Url>,
    ca_cert_path: Option<CredentialSource>,
    /// the path of a certificate
    trusted_signer_paths: List<CredentialSource>,
    #[schemars(range(min = 1, max = 100_000))]
    max_lists_per_minute: Option<u32>,
    #[schemars(range(min = 1, max = 256))]
    max_parallel_gets: Option<u32>,
    batch_acknowledgements: Option<bool>,
    retry: Option<RetryKeys>,
    soap_version: Option<soap::SoapVersion>,
    overrides: Option<OverrideKeys>,
    /// one of DataHub's queues, such as "measuredata"
    categories: List<String>,
    auth: Option<AuthKeys>,
    #[serde(flatten)]
    proxy: ProxyKeys,
}

#[derive(Deserialize, JsonSchema)]
struct OverrideKeys {
    http_content_type: Option<HeaderText>,
    list_action: Option<HeaderText>,
    get_action: Option<HeaderText>,
    ack_action: Option<HeaderText>,
    /// the path of a template
    list_template: Option<String>,
    /// the path of a template
    get_template: Option<String>,
    /// the path of a template
    ack_template: Option<String>,
    /// an element's name, without a prefix
    list_response_element: Option<String>,
    /// an element's name, without a prefix
    list_entry_element: Option<String>,
    /// an element's name, without a prefix
    list_id_element: Option<String>,
    /// an element's name, without a prefix
    get_response_element: Option<String>,
    /// 13 digits in quotes
    sender_id: Option<Ean13>,
    /// 13 digits in quotes
    receiver_id: Option<Ean13>,
    /// 13 digits in quotes
    carrier_id: Option<Ean13>,
    /// 13 digits in quotes
    ack_receiver_id: Option<Ean13>,
    ack_content_type_prefix: Option<String>,
}

pub(super) fn read_all(context: &Context<'_>) -> Declared<ConnectionId, Connection> {
    let read_file = |(id, path): (ConnectionId, String)| {
        let connection = context.folder.json(&path).and_then(|(keys, file)| read(context, &id, keys, &file));
        (id, connection)
    };
    context.folder.list("connections", "json").into_iter().map(read_file).collect()
}

fn read(context: &Context<'_>, id: &ConnectionId, keys: ConnectionFile, file: &Location<'_>) -> Option<Connection> {
    let timeout = settings::timeout(keys.timeout, file);
    let (protocol, terms) = match keys.protocol {
        ProtocolKeys::ListGet(hub) => read_hub(context, id, ProtocolName::ListGet, hub, file)?,
        ProtocolKeys::MmcHub(hub) => read_hub(context, id, ProtocolName::MmcHub, hub, file)?,
        ProtocolKeys::Datahub(hub) => read_hub(context, id, ProtocolName::Datahub, hub, file)?,
        ProtocolKeys::S3(folder) => (Protocol::Folder(read_s3_folder(folder, file)?), HubTerms::default()),
        ProtocolKeys::Sftp(folder) => {
            (Protocol::Folder(read_sftp_folder(context, id, folder, file)?), HubTerms::default())
        }
    };
    Some(Connection {
        enabled: keys.enabled.unwrap_or(true),
        inbound_source: keys.inbound_source.filter(|it| !it.0.is_empty()).map_or_else(|| id.to_string(), |it| it.0),
        max_lists_per_minute: terms.max_lists_per_minute.unwrap_or(if protocol.is_soap() { 2 } else { 60 }),
        max_parallel_gets: terms.max_parallel_gets.unwrap_or(2),
        batch_acknowledgements: terms.batch_acknowledgements.unwrap_or(true),
        timeout,
        retry: terms.retry,
        protocol,
    })
}

/// What only a hub's file can set.
#[derive(Default)]
struct HubTerms {
    max_lists_per_minute: Option<u32>,
    max_parallel_gets: Option<u32>,
    batch_acknowledgements: Option<bool>,
    retry: RetryPolicy,
}

fn read_hub(
    context: &Context<'_>,
    id: &ConnectionId,
    name: ProtocolName,
    keys: HubKeys,
    file: &Location<'_>,
) -> Option<(Protocol, HubTerms)> {
    review_keys(name, &keys, file);
    let receiver_ean = ean(keys.receiver_ean, file.key("receiver_ean"));
    let [url, get_url, ack_url] = [(keys.url, "url"), (keys.get_url, "get_url"), (keys.ack_url, "ack_url")]
        .map(|(given, key)| settings::url(given, file.key(key), keys.allow_plaintext));
    let ca = keys.ca_cert_path.and_then(|path| context.trust(&path, &file.key("ca_cert_path")));
    let signers = items(keys.trusted_signer_paths, file.key("trusted_signer_paths"));
    let trusted_signers = signers.filter_map(|(path, place)| context.trust(&path, &place)).collect();
    let terms = HubTerms {
        max_lists_per_minute: keys.max_lists_per_minute,
        max_parallel_gets: keys.max_parallel_gets,
        batch_acknowledgements: keys.batch_acknowledgements,
        retry: settings::retry(keys.retry, file),
    };
    let mut dialect = name.default_dialect();
    dialect.soap_version = keys.soap_version.unwrap_or_default();
    dialect.soap_version.content_type().clone_into(&mut dialect.http_content_type);
    if let Some(overrides) = keys.overrides {
        dialect = override_dialect(context, dialect, overrides, &file.key("overrides"));
    }
    let url = url?;
    let secret_prefix = settings::prefix_for_secrets(id, url.as_str());
    let auth =
        keys.auth.and_then(|it| read_token_auth(context, it, &file.key("auth"), &secret_prefix, keys.allow_plaintext));
    let addresses = [Some(&url), get_url.as_ref(), ack_url.as_ref(), auth.as_ref().and_then(Auth::token_url)];
    let sends_plaintext = is_plaintext(addresses, keys.allow_plaintext);
    let proxy = read_proxy(context, keys.proxy, file, &secret_prefix, sends_plaintext);
    let hub = HubAddress { receiver_ean: receiver_ean?, url, ca, proxy };
    let categories = read_categories(keys.categories, file);
    if name == ProtocolName::Datahub {
        return Some((Protocol::Datahub(DatahubSettings { hub, categories, auth: auth? }), terms));
    }
    let soap = SoapSettings {
        get_url: get_url.unwrap_or_else(|| hub.url.clone()),
        ack_url: ack_url.unwrap_or_else(|| hub.url.clone()),
        trusted_signers,
        dialect: Box::new(dialect),
        hub,
    };
    Some((if name == ProtocolName::MmcHub { Protocol::MmcHub(soap) } else { Protocol::ListGet(soap) }, terms))
}

/// Each protocol has keys of its own.
fn review_keys(protocol: ProtocolName, keys: &HubKeys, file: &Location<'_>) {
    let of_datahub =
        [("categories", keys.categories.as_ref().is_some_and(|it| !it.is_empty())), ("auth", keys.auth.is_some())];
    let of_soap = [
        ("get_url", keys.get_url.is_some()),
        ("ack_url", keys.ack_url.is_some()),
        ("trusted_signer_paths", keys.trusted_signer_paths.is_some()),
        ("max_parallel_gets", keys.max_parallel_gets.is_some()),
        ("soap_version", keys.soap_version.is_some()),
        ("overrides", keys.overrides.is_some()),
    ];
    let (required, foreign): (&[_], &[_]) =
        if protocol == ProtocolName::Datahub { (&of_datahub, &of_soap) } else { (&[], &of_datahub) };
    for (key, _) in required.iter().filter(|(_, is_given)| !is_given) {
        file.demand(
            key,
            if *key == "auth" { "an object with \"type\": \"oauth2\"" } else { "a list such as [\"measuredata\"]" },
        );
    }
    for (key, _) in foreign.iter().filter(|(_, is_given)| *is_given) {
        file.key(key).error(format!("this `protocol` has no `{key}`"), "remove it");
    }
}

fn read_categories(list: List<String>, file: &Location<'_>) -> Vec<String> {
    let mut categories: Vec<String> = Vec::new();
    for (name, place) in items(list, file.key("categories")) {
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            place.error(format!("{name:?} is not a category"), "write one such as \"measuredata\"");
        } else if categories.iter().any(|earlier| earlier.eq_ignore_ascii_case(&name)) {
            place.error(format!("`{name}` is listed twice"), "remove one");
        }
        categories.push(name);
    }
    categories
}

fn override_dialect(context: &Context<'_>, default: Dialect, keys: OverrideKeys, place: &Location<'_>) -> Dialect {
    let template = |path: Option<String>, key| request_template(context, &path?, &place.key(key));
    Dialect {
        soap_version: default.soap_version,
        http_content_type: keys.http_content_type.map_or(default.http_content_type, |it| it.0),
        list_action: keys.list_action.map_or(default.list_action, |it| it.0),
        get_action: keys.get_action.map_or(default.get_action, |it| it.0),
        ack_action: keys.ack_action.map_or(default.ack_action, |it| it.0),
        list_template: template(keys.list_template, "list_template").unwrap_or(default.list_template),
        get_template: template(keys.get_template, "get_template").unwrap_or(default.get_template),
        ack_template: template(keys.ack_template, "ack_template").unwrap_or(default.ack_template),
        list_shape: ListShape {
            response: keys.list_response_element.unwrap_or(default.list_shape.response),
            entry: keys.list_entry_element.or(default.list_shape.entry),
            id: keys.list_id_element.unwrap_or(default.list_shape.id),
        },
        get_wrapper: keys.get_response_element,
        sender_id: ean(keys.sender_id, place.key("sender_id")),
        receiver_id: ean(keys.receiver_id, place.key("receiver_id")),
        carrier_id: ean(keys.carrier_id, place.key("carrier_id")),
        ack_receiver_id: ean(keys.ack_receiver_id, place.key("ack_receiver_id")),
        ack_content_type_prefix: keys.ack_content_type_prefix.unwrap_or(default.ack_content_type_prefix),
    }
}

/// Reads a template and tries it, so that a mistake shows now and not at the hub.
fn request_template(context: &Context<'_>, path: &str, place: &Location<'_>) -> Option<String> {
    let source = context.folder.text(path, place)?;
    let sample = HubRequest { content_types: vec!["type"], document: "<document/>", ..HubRequest::default() };
    let body = sample.render(path, &source).map_err(|error| place.error(error, "correct the template")).ok()?;
    let envelope = soap::envelope("", &body);
    match Document::extract(Payload::new(envelope.as_bytes())).and_then(|document| document.parse().map(drop)) {
        Ok(()) => Some(source),
        Err(problem) => place.refuse(format!("{path}: {}", problem.detail), "make it write one element for the Body"),
    }
}
