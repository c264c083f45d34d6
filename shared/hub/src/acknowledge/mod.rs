//! One attempt to answer the sender, over the connection that fetched the message.

mod send;

use gridpost_domain::Code;
use gridpost_ledger::commands::{claim_acknowledgement, report_acknowledgement};
use gridpost_ledger::{AckJob, Peer, Queue, Result};
use gridpost_runtime::{Invocation, span_of};
use tracing::Instrument;

/// Returns the hub, if it counted as down and has answered.
pub async fn acknowledge(invocation: &Invocation<'_>, seen: &AckJob) -> Result<Option<Peer>> {
    let bid = invocation.bid(Some(Queue::Acknowledgements));
    let held = invocation.store.apply(|draft| claim_acknowledgement(draft, invocation.config(), &bid, seen)).await?;
    let Some((ack, claimed)) = held else { return Ok(None) };
    let called = send::send(invocation, &ack, &claimed.message).instrument(span_of(&claimed.message)).await;
    let (was_sent, sent) = (called.is_ok(), called.and_then(|(sha256, reply)| Ok((sha256, reply?))));
    let sent = sent.map_err(|error| error.after(ack.job.may_have_arrived_before()).setback(Code::AckFailed, was_sent));
    span_of(&claimed.message).in_scope(|| tracing::info!(sent = sent.is_ok(), "attempted an acknowledgement"));
    let outcome = sent.as_ref().map(|(sha256, answer)| (sha256.as_str(), answer.summary.as_str()));
    invocation.record(|draft| report_acknowledgement(draft, seen, &claimed, outcome)).await
}
