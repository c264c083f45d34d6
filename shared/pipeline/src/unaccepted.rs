//! A document that is rejected or has failed can still be found by its points, and tells an operator why a day is incomplete.

use gridpost_decide::{Case, measured_time};
use gridpost_domain::DatasourceId;
use gridpost_ledger::{Message, Result};
use gridpost_runtime::ports::Blob;
use gridpost_runtime::{Invocation, StackLookups, as_payload};

pub async fn enter_unaccepted(
    invocation: &Invocation<'_>,
    message: &Message,
    payload: &Blob,
    datasources: &[DatasourceId],
) -> Result<()> {
    let measured = measured_time(invocation.config(), as_payload(payload, message.wrapper()));
    invocation.store.enter_datasources(message, datasources, measured).await?;
    count_unaccepted(invocation, message, payload).await
}

pub(crate) async fn count_unaccepted(invocation: &Invocation<'_>, message: &Message, payload: &Blob) -> Result<()> {
    let lookups = &StackLookups::new(invocation, &message.polled().0);
    let payload = as_payload(payload, message.wrapper());
    let case = Case { config: invocation.config(), lookups, message, payload, trusted_signers: &[] };
    invocation.store.enter_arrivals(&case.unaccepted_arrivals().await?).await
}
