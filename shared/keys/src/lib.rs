//! Certificates and private keys in the forms that users hold them. No error here quotes key material.

mod private_key;

use std::sync::Arc;

use gridpost_xml::signature::SigningKey;
use jiff::Timestamp;
use p12_keystore::{KeyStore, Pkcs12ImportPolicy};
use pem::Pem;
pub use private_key::KeyError;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use secrecy::{ExposeSecret, SecretString};
use x509_parser::prelude::{FromDer, ParsedExtension, X509Certificate};

use self::private_key::{pem_blocks, read_private_key};

/// A certificate chain, leaf first, and the leaf's private key.
pub struct Identity {
    chain: Vec<Vec<u8>>,
    key_pem: SecretString,
    signer: Arc<dyn rustls::sign::SigningKey>,
    leaf: CertificateFacts,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CertificateFacts {
    pub subject: String,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
    pub key_identifier: Option<Vec<u8>>,
}

impl Identity {
    /// Each of the two may be PEM, DER or PKCS#12, and they may be the same bytes.
    pub fn read(certificates: &[u8], key: &[u8], password: Option<&str>) -> Result<Self, KeyError> {
        let key = read_key(key, password)?;
        let mut chain = read_chain(certificates, password)?;
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let der = PrivateKeyDer::try_from(key.contents().to_vec()).map_err(|_| KeyError::UnsupportedKey)?;
        let signer = provider.key_provider.load_private_key(der).map_err(|_| KeyError::UnsupportedKey)?;
        // The TLS library's own comparison refuses X.509 version 1, which `openssl x509 -req` has long made.
        let public_key = signer.public_key().ok_or(KeyError::UnsupportedKey)?.to_vec();
        let matches =
            |der: &Vec<u8>| X509Certificate::from_der(der).is_ok_and(|(_, it)| it.public_key().raw == public_key);
        // Some authorities hand out the chain root first.
        let leaf = chain.iter().position(matches).ok_or(KeyError::Mismatch)?;
        chain[..=leaf].reverse();
        Ok(Self { leaf: CertificateFacts::read(&chain[0])?, chain, key_pem: pem::encode(&key).into(), signer })
    }

    pub fn leaf(&self) -> &CertificateFacts {
        &self.leaf
    }

    pub fn for_tls(&self) -> CertifiedKey {
        CertifiedKey::new(self.chain.iter().cloned().map(CertificateDer::from).collect(), self.signer.clone())
    }

    /// The chain and the unencrypted key, as one PEM text.
    pub fn to_pem(&self) -> SecretString {
        format!("{}{}", certificates_to_pem(&self.chain), self.key_pem.expose_secret()).into()
    }

    pub fn signing_key(&self) -> Result<SigningKey<'_>, KeyError> {
        let identifier = if self.signer.algorithm() == rustls::SignatureAlgorithm::RSA {
            self.leaf.key_identifier.as_deref()
        } else {
            None
        };
        let subject_key_identifier = identifier.ok_or(KeyError::UnfitForSigning)?;
        Ok(SigningKey { pkcs8_pem: self.key_pem.expose_secret(), subject_key_identifier })
    }
}

impl CertificateFacts {
    pub fn read(der: &[u8]) -> Result<Self, KeyError> {
        let (_, certificate) = X509Certificate::from_der(der).map_err(|_| KeyError::NoCertificate)?;
        let time = |seconds| Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX);
        let key_identifier = certificate.extensions().iter().find_map(|extension| match extension.parsed_extension() {
            ParsedExtension::SubjectKeyIdentifier(identifier) => Some(identifier.0.to_vec()),
            _ => None,
        });
        Ok(Self {
            subject: certificate.subject().to_string(),
            not_before: time(certificate.validity().not_before.timestamp()),
            not_after: time(certificate.validity().not_after.timestamp()),
            key_identifier,
        })
    }
}

/// The DER certificates in a PEM, DER or PKCS#12 file; at least one.
pub fn read_chain(bytes: &[u8], password: Option<&str>) -> Result<Vec<Vec<u8>>, KeyError> {
    let chain: Vec<Vec<u8>> = if is_pkcs12(bytes) {
        read_pkcs12(bytes, password)?.0
    } else if CertificateFacts::read(bytes).is_ok() {
        vec![bytes.to_vec()]
    } else {
        pem_blocks(bytes).into_iter().filter(|block| block.tag() == "CERTIFICATE").map(Pem::into_contents).collect()
    };
    if chain.is_empty() || chain.iter().any(|der| CertificateFacts::read(der).is_err()) {
        return Err(KeyError::NoCertificate);
    }
    Ok(chain)
}

pub fn certificates_to_pem(chain: &[Vec<u8>]) -> String {
    chain.iter().map(|der| pem::encode(&Pem::new("CERTIFICATE", der.clone()))).collect()
}

/// The key alone, decrypted, for when its certificate is kept elsewhere.
pub fn key_to_pem(bytes: &[u8], password: Option<&str>) -> Result<SecretString, KeyError> {
    Ok(pem::encode(&read_key(bytes, password)?).into())
}

fn read_key(bytes: &[u8], password: Option<&str>) -> Result<Pem, KeyError> {
    if is_pkcs12(bytes) {
        return Ok(Pem::new("PRIVATE KEY", read_pkcs12(bytes, password)?.1));
    }
    read_private_key(bytes, password)
}

/// A PKCS#12 file is a sequence that starts with version 3.
fn is_pkcs12(bytes: &[u8]) -> bool {
    let [0x30, length @ 0x80..=0x84, rest @ ..] = bytes else { return false };
    rest.get(usize::from(length - 0x80)..).is_some_and(|content| content.starts_with(&[2, 1, 3]))
}

fn read_pkcs12(bytes: &[u8], password: Option<&str>) -> Result<(Vec<Vec<u8>>, Vec<u8>), KeyError> {
    let locked = if password.is_some() { KeyError::WrongPassword } else { KeyError::NeedsPassword };
    let store = KeyStore::from_pkcs12(bytes, password.unwrap_or(""), Pkcs12ImportPolicy::Strict).map_err(|_| locked)?;
    let (_, entry) = store.private_key_chain().ok_or(KeyError::NoKey)?;
    Ok((entry.certs().iter().map(|certificate| certificate.as_der().to_vec()).collect(), entry.key().as_der().to_vec()))
}
