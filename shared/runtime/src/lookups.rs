//! What a decision looks up, from the stack's own storage.

use std::cell::Cell;
use std::rc::Rc;

use async_trait::async_trait;
use gridpost_config::Config;
use gridpost_decide::{Lookups, Owners};
use gridpost_domain::{DatasourceId, NamespaceId};
use gridpost_ledger::{HubAnswer, Message, Result};
use gridpost_xml::{Schema, SchemaError};

use crate::invocation::Invocation;
use crate::pointer::Pointer;

#[async_trait(?Send)]
impl Lookups for Invocation<'_> {
    async fn owners(&self, config: &Config, ids: &[DatasourceId]) -> Result<Owners> {
        self.settings.owner_index().owners(&self.store, config, ids).await
    }

    fn owners_edition(&self) -> u64 {
        self.settings.owners_edition
    }

    async fn schema(&self, path: &str) -> Result<Result<Rc<Schema>, SchemaError>> {
        self.services.schema_in(self.config(), path).await
    }
}

/// For one decision.
pub struct StackLookups<'a> {
    pub invocation: &'a Invocation<'a>,
    polled: &'a NamespaceId,
    has_missed: Cell<bool>,
}

impl<'a> StackLookups<'a> {
    pub fn new(invocation: &'a Invocation<'a>, polled: &'a NamespaceId) -> Self {
        Self { invocation, polled, has_missed: Cell::new(false) }
    }

    /// `apply` clears away old versions' datasources and dates. So "not its own" holds only if ours is still in force.
    pub async fn newer_version(&self) -> Result<Option<u64>> {
        if !self.has_missed.get() {
            return Ok(None);
        }
        let version = Pointer::read(&self.invocation.store).await?.version;
        Ok(self.invocation.is_behind(version).then_some(version))
    }
}

#[async_trait(?Send)]
impl Lookups for StackLookups<'_> {
    async fn owners(&self, config: &Config, ids: &[DatasourceId]) -> Result<Owners> {
        let owners = self.invocation.owners(config, ids).await?;
        self.has_missed.set(self.has_missed.get() || !ids.iter().all(|id| owners.always_has(self.polled, id)));
        Ok(owners)
    }

    async fn schema(&self, path: &str) -> Result<Result<Rc<Schema>, SchemaError>> {
        self.invocation.schema(path).await
    }

    fn owners_edition(&self) -> u64 {
        self.invocation.owners_edition()
    }

    async fn subject_of(&self, answer: &HubAnswer, carrier: &Message) -> Result<Option<Message>> {
        self.invocation.store.apply(|transaction| answer.subject(transaction, carrier)).await
    }
}
