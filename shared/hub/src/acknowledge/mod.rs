//! One attempt to answer the sender, over the connection that fetched the message.

mod drafts;
mod request;

use gridpost_domain::{Code, sha256_hex};
use gridpost_ledger::commands::{claim_acknowledgement, report_acknowledgement};
use gridpost_ledger::{AckJob, Message, Peer, Queue, Result, keys};
use gridpost_runtime::ports::{Answer, Blob, CallError};
use gridpost_runtime::{Invocation, span_of};
use tracing::Instrument;

pub use self::drafts::{Drafts, read_acknowledgement};
use self::request::Request;

/// Returns the hub, if it counted as down and has answered.
pub async fn acknowledge(invocation: &Invocation<'_>, seen: &AckJob, drafts: &Drafts) -> Result<Option<Peer>> {
    let (bid, drafted) = (invocation.bid(Some(Queue::Acknowledgements)), drafts.take(seen.message_id));
    let batch = drafted.as_ref().map(|(batch, _)| batch.as_str());
    let held = invocation.store.apply(|draft| claim_acknowledgement(draft, invocation.config(), &bid, (seen, batch)));
    let Some((ack, claimed)) = held.await? else { return Ok(None) };
    let called = send(invocation, &ack, &claimed.message, drafted).instrument(span_of(&claimed.message)).await;
    let (was_sent, sent) = (called.is_ok(), called.and_then(|(key, sha256, reply)| Ok((key, sha256, reply?))));
    let sent = sent.map_err(|error| error.after(ack.job.may_have_arrived_before()).setback(Code::AckFailed, was_sent));
    span_of(&claimed.message).in_scope(|| tracing::info!(sent = sent.is_ok(), "attempted an acknowledgement"));
    let outcome = sent.as_ref().map(|(key, sha256, answer)| (key.as_str(), sha256.as_str(), answer.summary.as_str()));
    invocation.record(|draft| report_acknowledgement(draft, &claimed, outcome)).await
}

/// Fails if it comes to no call. Otherwise returns where the bytes are stored, their SHA-256, and how the call went.
async fn send(
    invocation: &Invocation<'_>,
    ack: &AckJob,
    message: &Message,
    drafted: Option<(String, Request)>,
) -> Result<(String, String, Result<Answer, CallError>), CallError> {
    let (key, request) = match drafted {
        Some((batch, request)) => (keys::acknowledgement_batch(&batch), request),
        None => {
            let (key, request) = (keys::acknowledgement(message.id), Request::write(invocation, ack, message).await?);
            invocation.services.data.replace(&key, Blob::new(request.text.clone(), "text/xml")).await?;
            (key, request)
        }
    };
    Ok((key, sha256_hex(request.text.as_bytes()), request.send(invocation).await))
}
