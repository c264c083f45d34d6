//! What a decision is given, and what it comes to.

use std::rc::Rc;

use async_trait::async_trait;
use gridpost_config::Config;
use gridpost_domain::{NamespaceId, Problem, Target};
use gridpost_ledger::{Message, Result, StorageError};
use gridpost_xml::{Payload, Schema, SchemaError};

use crate::record::Content;

/// What a decision needs beyond the configuration: the stack's storage, or a folder.
#[async_trait(?Send)]
pub trait Lookups {
    /// How many of these distinct datasources the namespace has. A failed look-up is an error, never zero.
    async fn count_datasources(&self, namespace: &NamespaceId, ids: &[String]) -> Result<usize>;
    async fn schema(&self, path: &str) -> Result<Result<Rc<Schema>, SchemaError>>;

    /// Those of them that it has, in their order.
    async fn known_datasources(&self, namespace: &NamespaceId, ids: &[String]) -> Result<Vec<String>> {
        let mut known = Vec::new();
        for id in ids {
            let count = self.count_datasources(namespace, std::slice::from_ref(id)).await?;
            known.extend((count > 0).then(|| id.clone()));
        }
        Ok(known)
    }
}

#[derive(Debug)]
pub enum Outcome {
    /// No targets means "store and acknowledge only".
    Accepted { targets: Vec<Target>, content: Content },
    /// Final, and the sender's to mend.
    Rejected(Problem),
    /// Ours or the operator's to mend.
    Error(Problem),
}

pub(crate) enum Stop {
    Rejected(Problem),
    Error(Problem),
    Storage(StorageError),
}

impl From<StorageError> for Stop {
    fn from(error: StorageError) -> Self {
        Self::Storage(error)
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
