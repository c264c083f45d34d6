//! What a decision is given.

use std::rc::Rc;

use async_trait::async_trait;
use gridpost_config::Config;
use gridpost_domain::{Code, DatasourceId, Problem};
use gridpost_ledger::{HubAnswer, Message, Result};
use gridpost_xml::{Payload, Schema, SchemaError, signature};

use crate::owners::Owners;

/// What a decision needs beyond the configuration: the stack's storage, or a folder.
#[async_trait(?Send)]
pub trait Lookups {
    async fn schema(&self, path: &str) -> Result<Result<Rc<Schema>, SchemaError>>;

    /// Who has these distinct datasources among all namespaces, and when. A failed look-up is an error, never "nobody".
    async fn owners(&self, config: &Config, ids: &[DatasourceId]) -> Result<Owners>;
    /// Rises with each change to what `owners` says.
    fn owners_edition(&self) -> u64;

    /// The message that a hub's answer is about. `carrier` is the one that the answer came as.
    async fn subject_of(&self, _answer: &HubAnswer, _carrier: &Message) -> Result<Option<Message>> {
        Ok(None)
    }

    /// Whether whoever reads the outcome may know of every namespace.
    fn is_for_an_operator(&self) -> bool {
        false
    }
}

pub struct Case<'a> {
    pub config: &'a Config,
    pub lookups: &'a dyn Lookups,
    pub message: &'a Message,
    pub payload: Payload<'a>,
    /// DER certificates. With none, no signature is asked for.
    pub trusted_signers: &'a [Vec<u8>],
}

impl Case<'_> {
    pub(crate) fn check_signature(&self) -> Result<(), Problem> {
        if self.trusted_signers.is_empty() {
            return Ok(());
        }
        signature::verify(self.payload, self.trusted_signers)
            .map_err(|problem| Problem { code: Code::BadSignature, ..problem })
    }
}
