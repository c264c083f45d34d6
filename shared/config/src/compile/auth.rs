//! The address and credentials of an `http` or `soap` interface.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Context;
use super::credentials::IdentityKeys;
use super::section::Section;
use super::settings::is_header_text;
use crate::report::Place;
use crate::{Auth, Endpoint, IdentityRef, OauthClient};

const RESERVED_HEADERS: [&str; 6] =
    ["content-length", "content-type", "host", "idempotency-key", "soapaction", "transfer-encoding"];

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum AuthName {
    Basic,
    Bearer,
    Header,
    Oauth2,
    ClientCertificate,
}

pub(super) fn read_endpoint(context: &Context<'_>, entry: &mut Section<'_>, secret_prefix: &str) -> Option<Endpoint> {
    let allow_plaintext = entry.flag("allow_plaintext", false);
    entry.demand("url", "the receiver's https:// address");
    let url = entry.url("url", allow_plaintext);
    let mut headers = BTreeMap::new();
    for (name, value, place) in entry.entries::<String, String>("headers", "text in quotes") {
        check_header_name(&name, &place);
        if name.eq_ignore_ascii_case("authorization") {
            place.error("a secret may not be written in the folder", "use `auth`");
        } else if !is_header_text(&value) {
            place.error("it holds a line break or a character outside ASCII", "use printable ASCII");
        }
        headers.insert(name, value);
    }
    let (mut auth, mut client_identity) = (None, None);
    if let Some(mut section) = entry.section("auth") {
        // A client certificate may go with any other type.
        client_identity = read_client_identity(context, &mut section, secret_prefix);
        auth = read_auth(context, section, secret_prefix, allow_plaintext, client_identity.is_some());
    }
    let ca = context.certificate_authority(entry);
    let webhook_secret = context.secret(entry, "webhook_secret", secret_prefix);
    Some(Endpoint { url: url?, headers, ca, client_identity, auth, webhook_secret })
}

fn read_client_identity(context: &Context<'_>, section: &mut Section<'_>, secret_prefix: &str) -> Option<IdentityRef> {
    let password: Option<String> = section.optional("key_password_env", "the name of an environment variable");
    let keys = IdentityKeys {
        certificate: "client_cert_path",
        key: "client_key_path",
        password_variable: password.as_deref(),
        secret_name: format!("{secret_prefix}/tls"),
        is_for_signing: false,
    };
    context.identity(section, &keys)
}

fn read_auth(
    context: &Context<'_>,
    mut section: Section<'_>,
    secret_prefix: &str,
    allow_plaintext: bool,
    has_certificate: bool,
) -> Option<Auth> {
    let Some(name) =
        section.required("type", "\"basic\", \"bearer\", \"header\", \"oauth2\" or \"client_certificate\"")
    else {
        section.abandon();
        return None;
    };
    let secret = |section: &mut Section<'_>, key| {
        section.demand(key, "\"env:<VARIABLE>\" or \"secretsmanager:<name or ARN>\"");
        context.secret(section, key, secret_prefix)
    };
    match name {
        AuthName::Basic => {
            let (username, password) =
                (section.required("username", "text in quotes"), secret(&mut section, "password"));
            Some(Auth::Basic { username: username?, password: password? })
        }
        AuthName::Bearer => Some(Auth::Bearer { token: secret(&mut section, "token")? }),
        AuthName::Header => {
            let value = secret(&mut section, "value");
            let name: String = section.required("name", "the header's name")?;
            check_header_name(&name, &section.at("name"));
            Some(Auth::Header { name, value: value? })
        }
        AuthName::Oauth2 => {
            section.demand("token_url", "the token endpoint's https:// address");
            let token_url = section.url("token_url", allow_plaintext);
            let client_id = section.required("client_id", "text in quotes");
            let client_secret = secret(&mut section, "client_secret");
            let (scope, audience) = (section.optional("scope", "text"), section.optional("audience", "text"));
            let credentials_in_body = section.flag("credentials_in_body", false);
            Some(Auth::Oauth2(OauthClient {
                token_url: token_url?,
                client_id: client_id?,
                client_secret: client_secret?,
                scope,
                audience,
                credentials_in_body,
            }))
        }
        AuthName::ClientCertificate if has_certificate => None,
        AuthName::ClientCertificate => {
            section.at("client_cert_path").refuse("`client_cert_path` is missing", "set it to the certificate's path")
        }
    }
}

fn check_header_name(name: &str, place: &Place<'_>) {
    let lower = name.to_ascii_lowercase();
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
        place.error(format!("{name:?} is not a header's name"), "use letters, digits and `-`");
    } else if RESERVED_HEADERS.contains(&lower.as_str()) || lower.starts_with("gridpost-") {
        place.error(format!("gridpost sets `{name}` itself"), "remove it");
    }
}
