//! What a decision is given, and what it comes to.

use std::rc::Rc;

use async_trait::async_trait;
use gridpost_config::Config;
use gridpost_domain::{Code, NamespaceId, Problem, Target, Tenure};
use gridpost_ledger::{HubAnswer, Message, Result, StorageError};
use gridpost_xml::{Payload, Schema, SchemaError};

use crate::owners::Owners;
use crate::plan::Plan;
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

    /// Who has them among all namespaces, and when. By default, for all time.
    async fn owners(&self, config: &Config, ids: &[String]) -> Result<Owners> {
        let undated = |ids: Vec<String>| ids.into_iter().map(|id| (id, Tenure::default())).collect();
        Owners::read(config, async |namespace| self.known_datasources(namespace, ids).await.map(undated)).await
    }

    /// The message that a hub's answer is about. `carrier` is the one that the answer came as.
    async fn subject_of(&self, _answer: &HubAnswer, _carrier: &Message) -> Result<Option<Message>> {
        Ok(None)
    }

    /// Whether whoever reads the outcome may know of every namespace.
    fn is_for_an_operator(&self) -> bool {
        false
    }
}

#[derive(Debug)]
pub enum Outcome {
    /// No targets means "store and acknowledge only".
    Accepted { targets: Vec<Target>, content: Content },
    /// Its parts are each decided in their turn.
    Split(Plan),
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

impl Stop {
    /// What is wrong with a valid document's content is the sender's to mend, and anything else ours.
    pub fn about_content(problem: Problem) -> Self {
        match problem.code {
            Code::InvalidSeries | Code::TooLarge => Self::Rejected(problem),
            _ => Self::Error(problem),
        }
    }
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
