//! A document that is rejected or has failed still tells an operator why a day is incomplete.

use gridpost_decide::Case;
use gridpost_ledger::{Message, Result};
use gridpost_runtime::ports::Blob;
use gridpost_runtime::{Invocation, StackLookups, as_payload};

pub(crate) async fn enter_unaccepted(invocation: &Invocation<'_>, message: &Message, payload: &Blob) -> Result<()> {
    let lookups = &StackLookups::new(invocation, &message.polled().0);
    let payload = as_payload(payload, message.wrapper());
    let case = Case { config: invocation.config(), lookups, message, payload, trusted_signers: &[] };
    invocation.store.enter_arrivals(&case.unaccepted_arrivals().await?).await
}
