//! The address and credentials of an `http` or `soap` interface.

use std::collections::BTreeMap;

use gridpost_template::{Escaping, Template};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::context::Context;
use super::credentials::{CertificateKeys, CredentialSource, Role, Secret};
use super::proxy::{ProxyKeys, is_plaintext, read_proxy};
use super::settings::{self, HeaderText};
use super::shape::{Named, entries};
use crate::report::Location;
use crate::{Auth, Endpoint, OauthClient, RequestTemplates};

const RESERVED_HEADERS: [&str; 6] =
    ["content-length", "content-type", "host", "idempotency-key", "soapaction", "transfer-encoding"];
const RESERVED_PARAMETERS: [&str; 5] = ["grant_type", "client_id", "client_secret", "scope", "audience"];

#[derive(Deserialize, JsonSchema)]
pub(super) struct EndpointKeys {
    allow_plaintext: Option<bool>,
    /// the receiver's https:// address
    #[schemars(required)]
    url: Option<Url>,
    /// printable ASCII text in quotes, which may be a template
    headers: Named<String, HeaderText>,
    /// text in quotes, which may be a template such as "{{ message_id }}"
    query: Named<String, String>,
    #[serde(flatten)]
    proxy: ProxyKeys,
    auth: Option<AuthKeys>,
    ca_cert_path: Option<CredentialSource>,
    webhook_secret: Option<Secret>,
}

/// A client certificate may go with any type.
#[derive(Deserialize, JsonSchema)]
pub(super) struct AuthKeys {
    /// the name of an environment variable
    key_password_env: Option<String>,
    client_key_path: Option<CredentialSource>,
    client_cert_path: Option<CredentialSource>,
    #[serde(flatten)]
    kind: AuthKind,
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
enum AuthKind {
    Basic {
        #[schemars(required)]
        username: Option<String>,
        #[schemars(required)]
        password: Option<Secret>,
    },
    Bearer {
        #[schemars(required)]
        token: Option<Secret>,
    },
    Header {
        /// the header's name
        #[schemars(required)]
        name: Option<String>,
        #[schemars(required)]
        value: Option<Secret>,
    },
    Oauth2(OauthKeys),
    ClientCertificate,
}

#[derive(Deserialize, JsonSchema)]
struct OauthKeys {
    /// the token endpoint's https:// address
    #[schemars(required)]
    token_url: Option<Url>,
    #[schemars(required)]
    client_id: Option<String>,
    #[schemars(required)]
    client_secret: Option<Secret>,
    scope: Option<String>,
    audience: Option<String>,
    credentials_in_body: Option<bool>,
    /// text in quotes, for the token request
    parameters: Named<String, String>,
}

pub(super) fn read_endpoint(
    context: &Context<'_>,
    keys: EndpointKeys,
    entry: &Location<'_>,
    secret_prefix: &str,
) -> Option<Endpoint> {
    let mut url = settings::url(keys.url, entry.key("url"), keys.allow_plaintext);
    let mut templates = RequestTemplates::default();
    for (name, value, place) in entries(keys.query, entry.key("query")) {
        let (Some(url), Some(value)) = (&mut url, value) else { continue };
        if url.query_pairs().any(|(known, _)| known == name) {
            place.error(format!("`url` has `{name}` too"), "remove one");
        } else if is_template(&value, &place) {
            templates.query.insert(name, value);
        } else {
            url.query_pairs_mut().append_pair(&name, &value);
        }
    }
    let mut headers = BTreeMap::new();
    for (name, value, place) in entries(keys.headers, entry.key("headers")) {
        check_header_name(&name, &place);
        if ["authorization", "proxy-authorization"].contains(&name.to_ascii_lowercase().as_str()) {
            place.error("a secret may not be written in the folder", "use `auth`, or `proxy_password`");
        }
        let Some(HeaderText(value)) = value else { continue };
        if is_template(&value, &place) { &mut templates.headers } else { &mut headers }.insert(name, value);
    }
    let mut auth = None;
    let mut client_identity = None;
    if let Some(AuthKeys { key_password_env, client_key_path, client_cert_path, kind }) = keys.auth {
        let place = entry.key("auth");
        let paths = (client_cert_path, client_key_path);
        let names = CertificateKeys { role: Role::Client, paths, password_variable: key_password_env.as_deref() };
        client_identity = context.identity(&names, &place, secret_prefix);
        if let (AuthKind::ClientCertificate, None) = (&kind, &client_identity) {
            place.demand("client_cert_path", "the certificate's path");
        }
        auth = read_auth(context, kind, &place, secret_prefix, keys.allow_plaintext);
    }
    let ca = keys.ca_cert_path.and_then(|path| context.trust(&path, &entry.key("ca_cert_path")));
    let webhook_secret = context.secret(keys.webhook_secret, entry, "webhook_secret", secret_prefix);
    let sends_plaintext = is_plaintext([url.as_ref(), auth.as_ref().and_then(Auth::token_url)], keys.allow_plaintext);
    let proxy = read_proxy(context, keys.proxy, entry, secret_prefix, sends_plaintext);
    Some(Endpoint { url: url?, headers, ca, client_identity, auth, webhook_secret, templates, proxy })
}

/// It reports one that is malformed.
fn is_template(value: &str, place: &Location<'_>) -> bool {
    let has_markup = value.contains("{{") || value.contains("{%");
    if has_markup && let Err(error) = Template::parse("the value", value, Escaping::Text) {
        place.error(error, "correct the template");
    }
    has_markup
}

/// For a hub that knows us by a token.
pub(super) fn read_token_auth(
    context: &Context<'_>,
    keys: AuthKeys,
    place: &Location<'_>,
    secret_prefix: &str,
    allow_plaintext: Option<bool>,
) -> Option<Auth> {
    if keys.client_cert_path.is_some() || matches!(keys.kind, AuthKind::ClientCertificate) {
        return place
            .refuse("this hub takes a token, and no certificate", "use the type `oauth2`, with no certificate");
    }
    read_auth(context, keys.kind, place, secret_prefix, allow_plaintext)
}

fn read_auth(
    context: &Context<'_>,
    kind: AuthKind,
    place: &Location<'_>,
    secret_prefix: &str,
    allow_plaintext: Option<bool>,
) -> Option<Auth> {
    let secret = |given, key| context.secret(given, place, key, secret_prefix);
    match kind {
        AuthKind::Basic { username, password } => {
            Some(Auth::Basic { password: secret(password, "password")?, username: username? })
        }
        AuthKind::Bearer { token } => Some(Auth::Bearer { token: secret(token, "token")? }),
        AuthKind::Header { name, value } => {
            let name = name.inspect(|name| check_header_name(name, &place.key("name")));
            Some(Auth::Header { value: secret(value, "value")?, name: name? })
        }
        AuthKind::Oauth2(keys) => {
            let token_url = settings::url(keys.token_url, place.key("token_url"), allow_plaintext);
            let mut parameters = BTreeMap::new();
            for (name, value, place) in entries(keys.parameters, place.key("parameters")) {
                if RESERVED_PARAMETERS.contains(&name.as_str()) {
                    place.error(format!("gridpost sets `{name}` itself"), "remove it, or set that key beside `type`");
                }
                parameters.extend(value.map(|value| (name, value)));
            }
            Some(Auth::Oauth2(OauthClient {
                parameters,
                client_secret: secret(keys.client_secret, "client_secret")?,
                token_url: token_url?,
                client_id: keys.client_id?,
                scope: keys.scope,
                audience: keys.audience,
                credentials_in_body: keys.credentials_in_body.unwrap_or(false),
            }))
        }
        AuthKind::ClientCertificate => None,
    }
}

fn check_header_name(name: &str, place: &Location<'_>) {
    let lower = name.to_ascii_lowercase();
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
        place.error(format!("{name:?} is not a header's name"), "use letters, digits and `-`");
    } else if RESERVED_HEADERS.contains(&lower.as_str()) || lower.starts_with("gridpost-") {
        place.error(format!("gridpost sets `{name}` itself"), "remove it");
    }
}
