//! The one place that builds HTTP clients.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use gridpost_config::keys::Identity;
use gridpost_config::{IdentityRef, SecretRef, Trust};
use gridpost_domain::{cause_chain, digest_parts, sha256_hex};
use gridpost_pipeline::ports::{CallError, Failure, Secrets};
use gridpost_pipeline::trusted_certificates;
use reqwest::{Certificate, Client};
use secrecy::ExposeSecret;

/// A pooled connection dies unnoticed while a function is frozen, so none is kept across a pause.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_CACHED: usize = 500;

/// Both caches go by content, so a tenant can never get another's certificate, and a rotated one takes over at once.
pub(crate) struct Tls {
    pub secrets: Rc<dyn Secrets>,
    identities: RefCell<BTreeMap<String, Rc<Identity>>>,
    clients: RefCell<BTreeMap<String, Client>>,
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
        let (certificate, key) = (self.secrets.read(&source.certificate).await?, self.secrets.read(&source.key).await?);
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

    pub async fn client(&self, ca: Option<&Trust>, identity: Option<&Identity>) -> Result<Client, CallError> {
        let roots = trusted_certificates(ca.map_or(&[], std::slice::from_ref), self.secrets.as_ref()).await?;
        let pem = identity.map(Identity::to_pem);
        let pem = pem.as_ref().map(|pem| pem.expose_secret());
        let cache_key = digest_parts(&[&sha256_hex(&roots.concat()), pem.unwrap_or_default()]);
        if let Some(client) = self.clients.borrow().get(&cache_key) {
            return Ok(client.clone());
        }
        let client = build(&roots, pem).map_err(|error| {
            CallError::new(Failure::NotAttempted, format!("cannot set up TLS: {}", cause_chain(&error)))
        })?;
        Ok(remember(&self.clients, cache_key, client))
    }
}

fn build(roots: &[Vec<u8>], identity_pem: Option<&str>) -> reqwest::Result<Client> {
    let mut builder = Client::builder()
        .user_agent(concat!("gridpost/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .no_proxy()
        .pool_idle_timeout(IDLE_TIMEOUT);
    if !roots.is_empty() {
        builder =
            builder.tls_certs_only(roots.iter().map(|der| Certificate::from_der(der)).collect::<Result<Vec<_>, _>>()?);
    }
    if let Some(pem) = identity_pem {
        builder = builder.identity(reqwest::Identity::from_pem(pem.as_bytes())?);
    }
    builder.build()
}

/// What to do about the TLS failures that operators meet.
pub(crate) fn hint(causes: &str) -> Option<&'static str> {
    let hints = [
        ("UnknownIssuer", "set `ca_cert_path` to the authority that issued the server's certificate"),
        ("CaUsedAsEndEntity", "the server shows a CA certificate as its own; it needs one issued for it"),
        ("not valid for", "the server's certificate must name this host in its subjectAltName"),
        ("CertificateRequired", "the server wants a client certificate"),
        ("UnknownCA", "the server does not trust our client certificate; is its intermediate included?"),
        ("BadCertificate", "the server refused our client certificate"),
        ("CertificateExpired", "our client certificate has expired"),
        ("NoRenegotiation", "the server asks for the client certificate by renegotiation, which is not supported"),
    ];
    hints.into_iter().find(|(sign, _)| causes.contains(sign)).map(|(_, hint)| hint)
}
