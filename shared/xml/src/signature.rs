//! WS-Security as the hub uses it: one RSA-SHA256 signature over the Body, with the key named by its identifier.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bergshamra_dsig::{DsigContext, VerifyResult};
use bergshamra_keys::{KeysManager, loader};
use gridpost_domain::{Code, Problem};

use crate::soap::SoapVersion;
use crate::tree::Element;
use crate::{Payload, Tree};

const WSS: &str = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss";
const DSIG: &str = "http://www.w3.org/2000/09/xmldsig#";
const EXCLUSIVE_C14N: &str = "http://www.w3.org/2001/10/xml-exc-c14n#";
const RSA_SHA256: &str = "http://www.w3.org/2001/04/xmldsig-more#rsa-sha256";
const SHA256: &str = "http://www.w3.org/2001/04/xmlenc#sha256";
const ALLOWED_ALGORITHMS: [&str; 7] = [
    EXCLUSIVE_C14N,
    RSA_SHA256,
    "http://www.w3.org/2001/04/xmldsig-more#rsa-sha384",
    "http://www.w3.org/2001/04/xmldsig-more#rsa-sha512",
    SHA256,
    "http://www.w3.org/2001/04/xmldsig-more#sha384",
    "http://www.w3.org/2001/04/xmlenc#sha512",
];

#[derive(Debug, thiserror::Error)]
#[error("could not sign the envelope")]
pub struct SigningError(#[source] Box<dyn std::error::Error + Send + Sync>);

pub struct SigningKey<'a> {
    pub pkcs8_pem: &'a str,
    pub subject_key_identifier: &'a [u8],
}

/// An envelope whose `wsse:Security` follows `header`. `header` and `body` are XML, not text.
pub fn signed_envelope(
    version: SoapVersion,
    header: &str,
    body: &str,
    key: &SigningKey<'_>,
) -> Result<String, SigningError> {
    let yes = if version == SoapVersion::V1_1 { "1" } else { "true" };
    let identifier = STANDARD.encode(key.subject_key_identifier);
    let id = format!("body-{}", gridpost_domain::digest_parts(&[body]));
    let header = format!(
        "{header}<wsse:Security xmlns:wsse=\"{WSS}-wssecurity-secext-1.0.xsd\" soapenv:mustUnderstand=\"{yes}\">\
         <ds:Signature xmlns:ds=\"{DSIG}\"><ds:SignedInfo>\
         <ds:CanonicalizationMethod Algorithm=\"{EXCLUSIVE_C14N}\"/><ds:SignatureMethod Algorithm=\"{RSA_SHA256}\"/>\
         <ds:Reference URI=\"#{id}\"><ds:Transforms><ds:Transform Algorithm=\"{EXCLUSIVE_C14N}\"/></ds:Transforms>\
         <ds:DigestMethod Algorithm=\"{SHA256}\"/><ds:DigestValue></ds:DigestValue></ds:Reference></ds:SignedInfo>\
         <ds:SignatureValue></ds:SignatureValue><ds:KeyInfo><wsse:SecurityTokenReference>\
         <wsse:KeyIdentifier EncodingType=\"{WSS}-soap-message-security-1.0#Base64Binary\" \
         ValueType=\"{WSS}-x509-token-profile-1.0#X509SubjectKeyIdentifier\">{identifier}</wsse:KeyIdentifier>\
         </wsse:SecurityTokenReference></ds:KeyInfo></ds:Signature></wsse:Security>"
    );
    let body_attributes = format!(" xmlns:wsu=\"{WSS}-wssecurity-utility-1.0.xsd\" wsu:Id=\"{id}\"");
    let mut keys = KeysManager::new();
    keys.add_key(loader::load_rsa_private_pem(key.pkcs8_pem.as_bytes()).map_err(|error| SigningError(error.into()))?);
    bergshamra_dsig::sign::sign_owned(&DsigContext::new(keys), version.envelope_with(&header, &body_attributes, body))
        .map_err(|error| SigningError(error.into()))
}

/// Checks that one of the trusted certificates (DER) signed this envelope's one Body.
pub fn verify(payload: Payload<'_>, trusted: &[Vec<u8>]) -> Result<(), Problem> {
    let text = payload.text()?;
    let tree = Tree::parse(&text, 0)?;
    verify_tree(&tree, &text, trusted).map_err(|reason| Problem::new(Code::BadSignature, reason))
}

fn verify_tree(tree: &Tree<'_>, text: &str, trusted: &[Vec<u8>]) -> Result<(), String> {
    let envelope = tree.root();
    let [body] = envelope.children_named("Body").collect::<Vec<_>>()[..] else {
        return Err("it is not a SOAP envelope with exactly one Body".to_owned());
    };
    let is_signature = |element: &Element<'_>| element.name() == "Signature" && element.xml_namespace() == DSIG;
    // The library verifies the first signature in the document, so that is the one to vet.
    let signature = envelope.descendants().into_iter().find(is_signature).ok_or("it is not signed")?;
    let security = envelope.child("Header").and_then(|header| header.child("Security"));
    if !security.is_some_and(|security| security.children().any(|child| child.id == signature.id)) {
        return Err("its first signature is not in the Security header".to_owned());
    }
    vet(signature)?;

    let mut keys = KeysManager::new();
    for certificate in trusted {
        keys.add_key(loader::load_x509_cert_der(certificate).map_err(|error| format!("a trusted signer: {error}"))?);
    }
    // Strict mode wants the signed element beside the signature, which SOAP never has; the Body is checked below.
    let context = DsigContext::new(keys).with_strict_verification(false);
    match bergshamra_dsig::verify::verify_document_with_source(&context, &tree.dom, Some(text)) {
        Ok(VerifyResult::Valid { signature_node, references, .. }) if signature_node == signature.id => references
            .iter()
            .any(|reference| reference.digest_verified && reference.resolved_node == Some(body.id))
            .then_some(())
            .ok_or_else(|| "the signed element is not the envelope's Body".to_owned()),
        Ok(VerifyResult::Valid { .. }) => Err("another signature than the header's was verified".to_owned()),
        Ok(VerifyResult::Invalid { reason }) => {
            Err(format!("it was altered, or no trusted signer signed it: {reason}"))
        }
        Err(error) => Err(format!("its signature cannot be verified: {error}")),
    }
}

/// The library would open a relative reference as a file and run any transform that it knows.
fn vet(signature: Element<'_>) -> Result<(), String> {
    let is_local = |uri: &str| uri.strip_prefix('#').is_some_and(|id| !id.is_empty() && !id.contains('('));
    for element in signature.descendants() {
        let mut refusal = None;
        element.tree.dom.for_each_attribute_full(element.id, |_, _, name, value| match name {
            "URI" if !is_local(value) => refusal = Some(format!("its signature refers to {value:?}")),
            "Algorithm" if !ALLOWED_ALGORITHMS.contains(&value) => {
                refusal = Some(format!("its signature uses {value}, which is not allowed"));
            }
            _ => {}
        });
        if element.name() == "Reference" && element.attribute("URI").is_none() {
            refusal = Some("its signature has a reference with no URI".to_owned());
        }
        if let Some(refusal) = refusal {
            return Err(refusal);
        }
    }
    Ok(())
}
