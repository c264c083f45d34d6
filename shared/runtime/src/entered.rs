//! The payload behind an entry of the index by point.

use std::rc::Rc;

use gridpost_decide::EnteredDocument;
use gridpost_domain::Problem;
use gridpost_ledger::{Consignment, Outline, Result, StorageError};
use gridpost_xml::Unwrapped;

use crate::invocation::{Services, as_payload};
use crate::ports::Blob;
use crate::settings::Settings;

pub struct EnteredPayload<'c> {
    consignment: &'c Consignment,
    blob: Blob,
    /// Those that accepted it.
    pub settings: Rc<Settings>,
}

impl Services {
    pub async fn entered_payload<'c>(&self, consignment: &'c Consignment) -> Result<EnteredPayload<'c>> {
        let blob = self.stored(&consignment.payload_key).await?;
        Ok(EnteredPayload {
            consignment,
            blob,
            settings: self.settings.of_version(&self.store, consignment.config_version).await?,
        })
    }
}

impl EnteredPayload<'_> {
    pub fn unreadable(&self, problem: Problem) -> StorageError {
        StorageError::unreadable(&self.consignment.payload_key, problem)
    }

    pub async fn read<T>(&self, work: impl AsyncFnOnce(&EnteredDocument<'_>) -> Result<T>) -> Result<T> {
        let unreadable = |problem| self.unreadable(problem);
        let document =
            Unwrapped::of(as_payload(&self.blob, self.consignment.wrapper.as_deref())).map_err(unreadable)?;
        let tree = document.parse().map_err(unreadable)?;
        let accepted_as = (&self.consignment.namespace, &self.consignment.message_type);
        work(&EnteredDocument::of(&self.settings.config, accepted_as, &document, &tree).map_err(unreadable)?).await
    }

    pub async fn outlines(&self) -> Result<Vec<Outline>> {
        self.read(async |document| document.outlines().map_err(|problem| self.unreadable(problem))).await
    }
}
