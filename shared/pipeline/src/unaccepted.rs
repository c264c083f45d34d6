//! A document that is rejected or has failed can still be found by its points, and tells an operator why a day is incomplete.

use gridpost_decide::Case;
use gridpost_domain::DatasourceId;
use gridpost_ledger::{Message, Result};
use gridpost_runtime::ports::Blob;
use gridpost_runtime::{Invocation, StackLookups, as_payload};

pub(crate) async fn enter_unaccepted(
    invocation: &Invocation<'_>,
    message: &Message,
    payload: &Blob,
    datasources: &[DatasourceId],
) -> Result<()> {
    invocation.store.enter_datasources(message, datasources).await?;
    let lookups = &StackLookups::new(invocation, &message.polled().0);
    let payload = as_payload(payload, message.wrapper());
    let case = Case { config: invocation.config(), lookups, message, payload, trusted_signers: &[] };
    invocation.store.enter_arrivals(&case.unaccepted_arrivals().await?).await
}
