//! The one place that builds HTTP clients.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use gridpost_config::{IdentityRef, Proxy, SecretRef, Trust};
use gridpost_domain::{cause_chain, digest_parts, sha256_hex};
use gridpost_keys::Identity;
use gridpost_runtime::ports::{CallError, Failure, Secrets};
use gridpost_runtime::trusted_certificates;
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use secrecy::ExposeSecret;

/// A pooled connection dies unnoticed while a function is frozen, so none is kept across a pause.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_CACHED: usize = 500;
/// rustls declines without telling its caller, who then sees only a time-out or a closed connection.
pub(crate) const RENEGOTIATION_HINT: &str = "one cause is a server that asks for the client certificate by renegotiation, \
    which is not supported; it must ask in the first handshake";

#[derive(Clone)]
pub(crate) struct Client {
    pub http: reqwest::Client,
    pub has_certificate: bool,
}

/// Both caches go by content, so a tenant can never get another's certificate, and a rotated one takes over at once.
pub(crate) struct Tls {
    pub secrets: Rc<dyn Secrets>,
    identities: RefCell<BTreeMap<String, Rc<Identity>>>,
    clients: RefCell<BTreeMap<String, Client>>,
}

struct ProxyAccess<'a> {
    url: &'a str,
    /// A user's name and password.
    login: Option<(&'a str, String)>,
}

impl ProxyAccess<'_> {
    fn digest(&self) -> String {
        let (username, password) = self.login.as_ref().map_or(("", ""), |(name, password)| (name, password));
        digest_parts(&[self.url, username, password])
    }
}

fn remember<T: Clone>(cache: &RefCell<BTreeMap<String, T>>, key: String, value: T) -> T {
    let mut cache = cache.borrow_mut();
    if cache.len() >= MAX_CACHED {
        cache.clear();
    }
    cache.entry(key).or_insert(value).clone()
}

impl Tls {
    pub fn new(secrets: Rc<dyn Secrets>) -> Self {
        Self { secrets, identities: RefCell::default(), clients: RefCell::default() }
    }

    /// A secret that is text. Its value is in no error.
    pub async fn secret_text(&self, secret: &SecretRef) -> Result<String, CallError> {
        let bytes = self.secrets.read(secret).await?;
        let text = std::str::from_utf8(&bytes).map_err(|_| self.unusable(secret, "it is not text"))?;
        Ok(text.trim_end_matches(['\r', '\n']).to_owned())
    }

    /// Someone will mend the secret, so the next attempt reads it again.
    pub fn unusable(&self, secret: &SecretRef, reason: &str) -> CallError {
        self.secrets.forget();
        let (SecretRef::Managed(name) | SecretRef::External(name)) = secret;
        CallError::new(Failure::NotAttempted, format!("the secret {name} cannot be used: {reason}"))
    }

    pub async fn identity(&self, source: Option<&IdentityRef>) -> Result<Option<Rc<Identity>>, CallError> {
        let Some(source) = source else { return Ok(None) };
        let certificate = self.secrets.read(&source.certificate).await?;
        let key = self.secrets.read(&source.key).await?;
        let cache_key = digest_parts(&[&sha256_hex(&certificate), &sha256_hex(&key)]);
        if let Some(identity) = self.identities.borrow().get(&cache_key) {
            return Ok(Some(identity.clone()));
        }
        let password = match &source.password {
            Some(secret) => Some(self.secret_text(secret).await?),
            None => None,
        };
        let identity = Identity::read(&certificate, &key, password.as_deref());
        let identity = identity.map_err(|error| self.unusable(&source.key, &error.to_string()))?;
        Ok(Some(remember(&self.identities, cache_key, Rc::new(identity))))
    }

    pub async fn client(
        &self,
        ca: Option<&Trust>,
        identity: Option<&Identity>,
        proxy: Option<&Proxy>,
    ) -> Result<Client, CallError> {
        let login = match proxy.and_then(|proxy| proxy.login.as_ref()) {
            Some((username, password)) => Some((username.as_str(), self.secret_text(password).await?)),
            None => None,
        };
        let proxy = proxy.map(|proxy| ProxyAccess { url: proxy.url.as_str(), login });
        let roots = trusted_certificates(ca.map_or(&[], std::slice::from_ref), self.secrets.as_ref()).await?;
        let pem = identity.map(Identity::to_pem);
        let pem = pem.as_ref().map(|pem| pem.expose_secret());
        let cache_key = digest_parts(&[
            &sha256_hex(&roots.concat()),
            pem.unwrap_or_default(),
            &proxy.as_ref().map(ProxyAccess::digest).unwrap_or_default(),
        ]);
        if let Some(client) = self.clients.borrow().get(&cache_key) {
            return Ok(client.clone());
        }
        let client = build(&roots, identity, proxy).map_err(|error| {
            CallError::new(Failure::NotAttempted, format!("cannot set up TLS: {}", cause_chain(error.as_ref())))
        })?;
        Ok(remember(&self.clients, cache_key, client))
    }
}

fn build(
    roots: &[Vec<u8>],
    identity: Option<&Identity>,
    proxy: Option<ProxyAccess<'_>>,
) -> Result<Client, Box<dyn std::error::Error>> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let mut trusted = RootCertStore::empty();
    for der in roots {
        trusted.add(der.as_slice().into())?;
    }
    let tls = if roots.is_empty() { tls.with_platform_verifier()? } else { tls.with_root_certificates(trusted) };
    // reqwest's own way to set a client certificate refuses one of X.509 version 1.
    let tls = match identity {
        Some(identity) => tls.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity.for_tls()))),
        None => tls.with_no_client_auth(),
    };
    let mut builder = reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        .user_agent(concat!("gridpost/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .no_proxy()
        .pool_idle_timeout(IDLE_TIMEOUT);
    if let Some(ProxyAccess { url, login }) = proxy {
        let proxy = reqwest::Proxy::all(url)?;
        builder = builder.proxy(match login {
            Some((username, password)) => proxy.basic_auth(username, &password),
            None => proxy,
        });
    }
    Ok(Client { http: builder.build()?, has_certificate: identity.is_some() })
}

/// What to do about the failures to connect that operators meet.
pub(crate) fn hint(causes: &str) -> Option<&'static str> {
    let hints = [
        ("proxy authorization required", "the proxy wants a `proxy_username` and a `proxy_password` that it knows"),
        ("tunnel error", "the `proxy` cannot be reached, or does not let us through to this host"),
        ("UnknownIssuer", "set `ca_cert_path` to the authority that issued the server's certificate"),
        ("CaUsedAsEndEntity", "the server shows a CA certificate as its own; it needs one issued for it"),
        ("not valid for", "the server's certificate must name this host in its subjectAltName"),
        ("CertificateRequired", "the server wants a client certificate"),
        ("UnknownCA", "the server does not trust our client certificate; is its intermediate included?"),
        ("BadCertificate", "the server refused our client certificate"),
        ("CertificateExpired", "our client certificate has expired"),
    ];
    hints.into_iter().find(|(sign, _)| causes.contains(sign)).map(|(_, hint)| hint)
}
