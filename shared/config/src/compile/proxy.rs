//! The proxy of an interface or a connection.

use gridpost_domain::digest_parts;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::context::Context;
use super::credentials::Secret;
use super::settings::is_loopback;
use crate::Proxy;
use crate::report::Location;

const EXAMPLE: &str = "set it to an address such as \"http://proxy.example:3128\"";

#[derive(Deserialize, JsonSchema)]
pub(super) struct ProxyKeys {
    /// an address such as "http://proxy.example:3128"
    proxy: Option<Url>,
    proxy_username: Option<String>,
    proxy_password: Option<Secret>,
}

/// Whether any of them is an http:// address that is allowed only because it is loopback.
pub(super) fn is_plaintext<const COUNT: usize>(
    addresses: [Option<&Url>; COUNT],
    allow_plaintext: Option<bool>,
) -> bool {
    allow_plaintext != Some(true) && addresses.into_iter().flatten().any(|address| address.scheme() == "http")
}

pub(super) fn read_proxy(
    context: &Context<'_>,
    keys: ProxyKeys,
    owner: &Location<'_>,
    secret_prefix: &str,
    sends_plaintext: bool,
) -> Option<Proxy> {
    let place = owner.key("proxy");
    let Some(url) = keys.proxy else {
        if keys.proxy_username.is_some() || keys.proxy_password.is_some() {
            owner.demand("proxy", "the proxy's address");
        }
        return None;
    };
    if url.password().is_some() || !url.username().is_empty() {
        return place.refuse("the address holds credentials", "move them to `proxy_username` and `proxy_password`");
    } else if url.scheme() != "http" || url.path() != "/" || url.query().is_some() {
        return place.refuse("this is not the address of an HTTP proxy", EXAMPLE);
    } else if sends_plaintext && !is_loopback(&url) {
        return place
            .refuse("plain http:// would reach it unencrypted", "use https://, or set \"allow_plaintext\": true");
    }
    match (&keys.proxy_username, &keys.proxy_password) {
        (Some(_), None) => owner.demand("proxy_password", "\"env:<VARIABLE>\" or \"secretsmanager:<name or ARN>\""),
        (None, Some(_)) => owner.demand("proxy_username", "the name that goes with `proxy_password`"),
        _ => {}
    }
    // Named after the proxy too, so that it can never be sent to the one that it replaces.
    let secret_prefix = format!("{secret_prefix}/{}", &digest_parts(&[url.as_str()])[..8]);
    let password = context.secret(keys.proxy_password, owner, "proxy_password", &secret_prefix);
    Some(Proxy { url, login: keys.proxy_username.zip(password) })
}
