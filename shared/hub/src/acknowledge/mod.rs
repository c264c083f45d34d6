//! One attempt to acknowledge a message, over the connection that fetched it.

mod prepared;
mod request;

use gridpost_domain::{Code, sha256_hex};
use gridpost_ledger::commands::{ClaimedAck, Reported, SentAck, claim_acknowledgement, report_acknowledgement};
use gridpost_ledger::{AckJob, FailedAttempt, Message, Queue, Result, Transaction, keys};
use gridpost_runtime::ports::{Blob, CallError};
use gridpost_runtime::{Invocation, span_of};
use tracing::Instrument;

use self::prepared::PreparedRequest;
pub use self::prepared::{PreparedRequests, read_acknowledgement};
use self::request::Request;

struct StoredRequest {
    key: String,
    request: Request,
}

pub async fn acknowledge(invocation: &Invocation<'_>, seen: &AckJob, prepared: &PreparedRequests) -> Result<Reported> {
    let claim_request = invocation.claim_request(Some(Queue::Acknowledgements));
    let prepared = prepared.take(seen.message_id());
    let batch = prepared.as_ref().map(|prepared| prepared.batch.as_str());
    let claim = |transaction: &mut Transaction| {
        claim_acknowledgement(transaction, invocation.config(), &claim_request, seen, batch)
    };
    let Some(ClaimedAck { job, claim }) = invocation.store.apply(claim).await? else { return Ok(Reported::ClaimLost) };
    let span = span_of(&claim.message);
    let sent = send(invocation, &job, &claim.message, prepared).instrument(span.clone()).await;
    span.in_scope(|| tracing::info!(sent = sent.is_ok(), "attempted an acknowledgement"));
    invocation.record(|transaction| report_acknowledgement(transaction, &claim, sent.as_ref())).await
}

async fn send(
    invocation: &Invocation<'_>,
    job: &AckJob,
    message: &Message,
    prepared: Option<PreparedRequest>,
) -> Result<SentAck, FailedAttempt> {
    let StoredRequest { key, request } = match prepared {
        Some(PreparedRequest { batch, request }) => StoredRequest { key: keys::acknowledgement_batch(&batch), request },
        None => store_request(invocation, job, message)
            .await
            .map_err(|error| error.failed_attempt(Code::AckFailed, false))?,
    };
    let sha256 = sha256_hex(request.text.as_bytes());
    match request.send(invocation).await {
        Ok(reply) => Ok(SentAck { key, sha256, reply: reply.summary }),
        Err(error) => Err(error.after(job.tally().may_have_arrived_before()).failed_attempt(Code::AckFailed, true)),
    }
}

async fn store_request(
    invocation: &Invocation<'_>,
    job: &AckJob,
    message: &Message,
) -> Result<StoredRequest, CallError> {
    let key = keys::acknowledgement(message.id());
    let request = Request::write(invocation, job, message).await?;
    invocation.services.data.replace(&key, Blob::new(request.text.clone(), "text/xml")).await?;
    Ok(StoredRequest { key, request })
}
