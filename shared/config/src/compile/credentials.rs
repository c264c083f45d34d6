//! Certificates, keys and other secrets: where they come from, and the managed secrets that `apply` makes of them.

use gridpost_keys::{CertificateFacts, Identity, KeyError};
use jiff::SignedDuration;
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;

use super::context::{Context, Purpose};
use crate::report::Location;
use crate::{IdentityRef, SecretRef, Severity, Trust};

const SECRET_PREFIX: &str = "secretsmanager:";
const PATH: &str = "a path in the folder, or \"secretsmanager:<name or ARN>\"";
const EXPIRY_WARNING: SignedDuration = SignedDuration::from_hours(30 * 24);

/// a path in the folder, or "secretsmanager:<name or ARN>"
#[derive(Deserialize, JsonSchema)]
pub(super) struct CredentialSource(String);

/// "env:<VARIABLE>" or "secretsmanager:<name or ARN>"
#[derive(Deserialize, JsonSchema)]
#[schemars(extend("writeOnly" = true))]
pub(super) struct Secret(#[schemars(with = "String")] serde_json::Value);

/// One certificate and its key, as the keys `<role>_cert_path` and `<role>_key_path` name them.
pub(super) struct CertificateKeys<'a> {
    pub role: Role,
    pub paths: (Option<CredentialSource>, Option<CredentialSource>),
    pub password_variable: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Role {
    Client,
    Signing,
}

impl Context<'_> {
    pub fn identity(
        &self,
        names: &CertificateKeys<'_>,
        owner: &Location<'_>,
        secret_prefix: &str,
    ) -> Option<IdentityRef> {
        let role = names.role;
        let (certificate_path, key_path) = &names.paths;
        if certificate_path.is_none() && key_path.is_some() {
            owner.demand(&format!("{role}_cert_path"), PATH);
        }
        let certificate_place = owner.key(&format!("{role}_cert_path"));
        let key_place = owner.key(&format!("{role}_key_path"));
        let secret_name = format!("{secret_prefix}/{}", if role == Role::Client { "tls" } else { "signing" });
        let certificate_path = &certificate_path.as_ref()?.0;
        let key_path = key_path.as_ref().map_or(certificate_path, |it| &it.0);
        let managed = SecretRef::Managed(secret_name.clone());
        let mut identity = IdentityRef {
            certificate: external(certificate_path, &certificate_place).unwrap_or(managed.clone()),
            key: external(key_path, &key_place).unwrap_or(managed.clone()),
            password: None,
        };
        if self.options.purpose == Purpose::Route {
            return Some(identity);
        }
        let password = names.password_variable.and_then(|name| self.variable(name, &owner.key("key_password_env")));
        let read = |reference: &SecretRef, path: &str, place: &Location<'_>| match reference {
            SecretRef::Managed(_) => self.folder.credential(path, place).map(Some),
            SecretRef::External(_) => Some(None),
        };
        let certificate = read(&identity.certificate, certificate_path, &certificate_place);
        let key =
            if key_path == certificate_path { certificate.clone() } else { read(&identity.key, key_path, &key_place) };
        let (Some(certificate), Some(key)) = (certificate, key) else { return Some(identity) };
        if let (None, Some(password)) = (&key, &password) {
            identity.password = Some(self.keep(format!("{secret_name}-password"), password.clone().into()));
        }
        match self.bundle(certificate, key, password.as_deref(), names, &certificate_place) {
            Ok(Some(pem)) => drop(self.keep(secret_name, pem)),
            Ok(None) => {}
            // The missing variable has been reported.
            Err(KeyError::NeedsPassword) if names.password_variable.is_some() => {}
            Err(error @ (KeyError::NoCertificate | KeyError::UnfitForSigning)) => {
                certificate_place.error(format!("{certificate_path}: {error}"), remedy(&error, names));
            }
            Err(error) => key_place.error(format!("{key_path}: {error}"), remedy(&error, names)),
        }
        Some(identity)
    }

    /// The PEM text for whichever halves of an identity are files.
    fn bundle(
        &self,
        certificate: Option<Vec<u8>>,
        key: Option<Vec<u8>>,
        password: Option<&str>,
        names: &CertificateKeys<'_>,
        place: &Location<'_>,
    ) -> Result<Option<SecretString>, KeyError> {
        Ok(match (certificate, key) {
            (Some(certificate), Some(key)) => {
                let identity = Identity::read(&certificate, &key, password)?;
                self.check_validity(identity.leaf(), place, Severity::Error);
                if names.role == Role::Signing {
                    identity.signing_key()?;
                }
                Some(identity.to_pem())
            }
            (Some(certificate), None) => {
                let chain = gridpost_keys::read_chain(&certificate, password)?;
                self.check_validity(&CertificateFacts::read(&chain[0])?, place, Severity::Error);
                Some(gridpost_keys::certificates_to_pem(&chain).into())
            }
            (None, Some(key)) => Some(gridpost_keys::key_to_pem(&key, password)?),
            (None, None) => None,
        })
    }

    pub fn trust(&self, CredentialSource(path): &CredentialSource, place: &Location<'_>) -> Option<Trust> {
        if let Some(secret) = external(path, place) {
            return Some(Trust::Secret(secret));
        }
        if self.options.purpose == Purpose::Route {
            return None;
        }
        let chain = gridpost_keys::read_chain(&self.folder.credential(path, place)?, None);
        let chain =
            chain.map_err(|error| place.error(format!("{path}: {error}"), "name a PEM or DER certificate")).ok()?;
        // A bundle may keep an old certificate beside its successor.
        let newest = chain.iter().flat_map(|der| CertificateFacts::read(der)).max_by_key(|facts| facts.not_after)?;
        self.check_validity(&newest, place, Severity::Warning);
        Some(Trust::Pem(gridpost_keys::certificates_to_pem(&chain)))
    }

    /// A receiver's secret. Its value is never repeated in a finding, in case someone wrote the secret itself.
    pub fn secret(
        &self,
        given: Option<Secret>,
        owner: &Location<'_>,
        key: &str,
        name_prefix: &str,
    ) -> Option<SecretRef> {
        let Secret(value) = given?;
        let place = owner.key(key);
        let text = value.as_str().unwrap_or_default().trim();
        let Some(variable) = text.strip_prefix("env:") else {
            let remedy = "set it to \"env:<VARIABLE>\" or \"secretsmanager:<name or ARN>\"";
            return external(text, &place)
                .or_else(|| place.refuse("a secret may not be written in the folder", remedy));
        };
        let value = self.variable(variable, &place).unwrap_or_default();
        Some(self.keep(format!("{name_prefix}/{key}"), value.into()))
    }

    fn keep(&self, name: String, value: SecretString) -> SecretRef {
        self.secrets.borrow_mut().insert(name.clone(), value);
        SecretRef::Managed(name)
    }

    fn variable(&self, name: &str, place: &Location<'_>) -> Option<String> {
        let value = (self.options.environment)(name).filter(|value| !value.is_empty());
        let severity = match self.options.purpose {
            Purpose::Route => return None,
            Purpose::Check => Severity::Warning,
            Purpose::Apply => Severity::Error,
        };
        if value.is_none() {
            place.add(
                severity,
                format!("the environment variable {name} is not set"),
                "set it before `gridpost apply`",
            );
        }
        value
    }

    fn check_validity(&self, certificate: &CertificateFacts, place: &Location<'_>, when_expired: Severity) {
        let CertificateFacts { subject, not_before, not_after, .. } = certificate;
        let now = self.options.now;
        if *not_after < now {
            place.add(when_expired, format!("the certificate {subject} expired on {not_after}"), "renew it");
        } else if *not_after < now + EXPIRY_WARNING {
            place.warning(format!("the certificate {subject} expires on {not_after}"), "renew it before then");
        } else if *not_before > now {
            place.warning(format!("the certificate {subject} is not valid until {not_before}"), "apply it after that");
        }
    }
}

fn external(text: &str, place: &Location<'_>) -> Option<SecretRef> {
    let name = text.strip_prefix(SECRET_PREFIX)?.trim();
    // The name goes into an IAM policy, where `*` would grant more than was named.
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "/_+=.@-:!".contains(c)) {
        place.error(format!("{name:?} is not the name or ARN of a secret"), "use letters, digits and /_+=.@-");
    }
    Some(SecretRef::External(name.to_owned()))
}

fn remedy(error: &KeyError, names: &CertificateKeys<'_>) -> String {
    match error {
        KeyError::NoCertificate => "name a PEM, DER, .p12 or .pfx file that holds the certificate".to_owned(),
        KeyError::NoKey => format!("set `{}_key_path` to the file with the private key", names.role),
        KeyError::NeedsPassword => "set `key_password_env` to the variable that holds the password".to_owned(),
        KeyError::WrongPassword => "correct the variable that `key_password_env` names".to_owned(),
        KeyError::Mismatch => "name the key that this certificate was requested with".to_owned(),
        KeyError::UnsupportedKey | KeyError::UnfitForSigning => "export it again, or request another".to_owned(),
    }
}
