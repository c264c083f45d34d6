//! What a decision looks up, from the stack's own storage.

use std::cell::Cell;
use std::rc::Rc;

use async_trait::async_trait;
use gridpost_decide::Lookups;
use gridpost_domain::NamespaceId;
use gridpost_ledger::{Result, keys};
use gridpost_xml::{Schema, SchemaError};

use crate::datasources::Datasources;
use crate::invocation::Invocation;
use crate::settings::Pointer;

#[async_trait(?Send)]
impl Lookups for Invocation<'_> {
    async fn count_datasources(&self, namespace: &NamespaceId, ids: &[String]) -> Result<usize> {
        Ok(self.known_datasources(namespace, ids).await?.len())
    }

    async fn known_datasources(&self, namespace: &NamespaceId, ids: &[String]) -> Result<Vec<String>> {
        Datasources { store: &self.store, namespace }.known(ids, self.settings.version).await
    }

    async fn schema(&self, path: &str) -> Result<Result<Rc<Schema>, SchemaError>> {
        let read_file =
            async |sha256: &str| Ok(self.services.stored(&keys::schema_file(sha256)).await?.bytes[..].into());
        self.services.settings.schemas.get(self.config(), path, read_file).await
    }
}

/// For one decision.
pub struct StackLookups<'a> {
    pub invocation: &'a Invocation<'a>,
    has_missed: Cell<bool>,
}

impl<'a> StackLookups<'a> {
    pub fn new(invocation: &'a Invocation<'a>) -> Self {
        Self { invocation, has_missed: Cell::new(false) }
    }

    /// `apply` clears away the datasources of old versions. So "not found" holds only if ours is still in force.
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
    async fn count_datasources(&self, namespace: &NamespaceId, ids: &[String]) -> Result<usize> {
        Ok(self.known_datasources(namespace, ids).await?.len())
    }

    async fn known_datasources(&self, namespace: &NamespaceId, ids: &[String]) -> Result<Vec<String>> {
        let known = self.invocation.known_datasources(namespace, ids).await?;
        self.has_missed.set(self.has_missed.get() || known.len() < ids.len());
        Ok(known)
    }

    async fn schema(&self, path: &str) -> Result<Result<Rc<Schema>, SchemaError>> {
        self.invocation.schema(path).await
    }
}
