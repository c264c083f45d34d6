use gridpost_config::Trust;
use gridpost_keys::read_chain;
use gridpost_ledger::{Result, StorageError};

use crate::ports::Secrets;

/// The DER certificates behind a list of trusted ones.
pub async fn trusted_certificates(trust: &[Trust], secrets: &dyn Secrets) -> Result<Vec<Vec<u8>>> {
    let mut certificates = Vec::new();
    for source in trust {
        let chain = match source {
            Trust::Pem(pem) => read_chain(pem.as_bytes(), None),
            Trust::Secret(secret) => read_chain(&secrets.read(secret).await?, None),
        };
        certificates.extend(chain.map_err(|error| StorageError::unreadable("a trusted certificate", error))?);
    }
    Ok(certificates)
}
