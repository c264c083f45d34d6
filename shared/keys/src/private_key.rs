use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, KeyInit, KeyIvInit};
use gridpost_domain::decode_text;
use md5::{Digest, Md5};
use pem::Pem;
use pkcs8::der::asn1::{AnyRef, OctetStringRef};
use pkcs8::der::{Decode, Encode};
use pkcs8::{AlgorithmIdentifierRef, EncryptedPrivateKeyInfoRef, ObjectIdentifier, PrivateKeyInfoRef};
use rustls::pki_types::PrivateKeyDer;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    #[error("it holds no X.509 certificate")]
    NoCertificate,
    #[error("it holds no private key")]
    NoKey,
    #[error("the key is encrypted, and no password was given")]
    NeedsPassword,
    #[error("the key cannot be decrypted: the password is wrong, or the file is damaged")]
    WrongPassword,
    #[error("the key is damaged, or is not RSA of 2048 bits or more, P-256, P-384, P-521 or Ed25519")]
    UnsupportedKey,
    #[error("the private key does not match the certificate")]
    Mismatch,
    #[error("signing needs an RSA key and a certificate with a subject key identifier")]
    UnfitForSigning,
}

const RSA_ENCRYPTION: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");

/// Decrypts a PEM or DER key. RSA keys come out as PKCS#8, the only form that the signature library takes.
pub(crate) fn read_private_key(bytes: &[u8], password: Option<&str>) -> Result<Pem, KeyError> {
    let block = pem_blocks(bytes).into_iter().find(|block| block.tag().ends_with("PRIVATE KEY"));
    let mut der = block.as_ref().map_or(bytes, Pem::contents).to_vec();
    let mut unreadable = if block.is_some() { KeyError::UnsupportedKey } else { KeyError::NoKey };
    if let Some(cipher) = block.as_ref().and_then(|block| block.headers().get("DEK-Info")) {
        der = decrypt_traditional(&der, cipher, password.ok_or(KeyError::NeedsPassword)?)?;
        unreadable = KeyError::WrongPassword;
    } else if let Ok(encrypted) = EncryptedPrivateKeyInfoRef::from_der(&der) {
        let plain = encrypted.decrypt(password.ok_or(KeyError::NeedsPassword)?);
        der = plain.map_err(|_| KeyError::WrongPassword)?.as_bytes().to_vec();
    }
    match PrivateKeyDer::try_from(der.as_slice()) {
        Ok(PrivateKeyDer::Pkcs8(_)) => Ok(Pem::new("PRIVATE KEY", der)),
        Ok(PrivateKeyDer::Sec1(_)) => Ok(Pem::new("EC PRIVATE KEY", der)),
        Ok(PrivateKeyDer::Pkcs1(_)) => Ok(Pem::new("PRIVATE KEY", wrap_rsa(&der).map_err(|_| unreadable)?)),
        _ => Err(unreadable),
    }
}

fn wrap_rsa(pkcs1: &[u8]) -> pkcs8::der::Result<Vec<u8>> {
    let algorithm = AlgorithmIdentifierRef { oid: RSA_ENCRYPTION, parameters: Some(AnyRef::NULL) };
    PrivateKeyInfoRef::new(algorithm, OctetStringRef::new(pkcs1)?).to_der()
}

/// OpenSSL's older encrypted PEM, which has a header such as `DEK-Info: AES-256-CBC,<hex IV>`.
fn decrypt_traditional(encrypted: &[u8], dek_info: &str, password: &str) -> Result<Vec<u8>, KeyError> {
    let (cipher, iv) = dek_info.split_once(',').ok_or(KeyError::UnsupportedKey)?;
    let iv = hex::decode(iv.trim()).map_err(|_| KeyError::UnsupportedKey)?;
    let salt = iv.get(..8).ok_or(KeyError::UnsupportedKey)?;
    let first = Md5::digest([password.as_bytes(), salt].concat());
    let second = Md5::digest([&first[..], password.as_bytes(), salt].concat());
    let key = [&first[..], &second[..]].concat();
    match cipher.trim() {
        "AES-128-CBC" => decrypt_cbc::<aes::Aes128>(&key[..16], &iv, encrypted),
        "AES-192-CBC" => decrypt_cbc::<aes::Aes192>(&key[..24], &iv, encrypted),
        "AES-256-CBC" => decrypt_cbc::<aes::Aes256>(&key, &iv, encrypted),
        "DES-EDE3-CBC" => decrypt_cbc::<des::TdesEde3>(&key[..24], &iv, encrypted),
        _ => Err(KeyError::UnsupportedKey),
    }
}

fn decrypt_cbc<C: BlockCipherDecrypt + KeyInit>(key: &[u8], iv: &[u8], encrypted: &[u8]) -> Result<Vec<u8>, KeyError> {
    let decryptor = cbc::Decryptor::<C>::new_from_slices(key, iv).map_err(|_| KeyError::UnsupportedKey)?;
    decryptor.decrypt_padded_vec::<Pkcs7>(encrypted).map_err(|_| KeyError::WrongPassword)
}

pub(crate) fn pem_blocks(bytes: &[u8]) -> Vec<Pem> {
    pem::parse_many(decode_text(bytes).as_bytes()).unwrap_or_default()
}
