//! One attempt to answer the sender, over the connection that fetched the message.

use gridpost_config::{AckSettings, Connection};
use gridpost_domain::{AckState, Code, MessageId, Problem, sha256_hex};
use gridpost_xml::acknowledgement::Acknowledgement;
use gridpost_xml::soap::Addressing;
use gridpost_xml::{Document, Parties, Payload, XPaths};
use tracing::Instrument;

use crate::claim::refusal;
use crate::invocation::as_payload;
use crate::ledger::{AckJob, Happened, Message, Readiness, Step, Transaction};
use crate::ports::{Answer, Blob, CallError, Failure};
use crate::worker::span_of;
use crate::{Invocation, Result, keys};

pub(crate) async fn attempt(invocation: &Invocation<'_>, id: MessageId) -> Result<()> {
    let lease = invocation.new_lease();
    let policy_of = |message: &Message| connection_of(invocation, message).map(|it| it.retry).unwrap_or_default();
    let claim = async |transaction: &mut Transaction<'_>| {
        let Some((mut ack, message)) = read(transaction, id).await? else {
            // Its message has been deleted by hand. Left in place, it would be due for ever.
            transaction.delete(AckJob::key_of(id));
            return Ok(None);
        };
        if !ack.job.is_held_by(lease.token) {
            if ack.job.readiness(transaction.now) != Readiness::Ready {
                return Ok(None);
            }
            let claim = ack.job.claim(lease, Some(policy_of(&message).max_attempts));
            if let Some(problem) = refusal(claim, Step::Acknowledge) {
                fail(transaction, ack, message, problem);
                return Ok(None);
            }
            transaction.put(&ack);
        }
        Ok(Some((ack, message)))
    };
    let Some((ack, message)) = invocation.store.transact(claim).await? else { return Ok(()) };
    let sent = send(invocation, &ack, &message).instrument(span_of(&message)).await;
    span_of(&message).in_scope(|| tracing::info!(sent = sent.is_ok(), "attempted an acknowledgement"));

    let record_outcome = async |transaction: &mut Transaction<'_>| {
        let held = read(transaction, id).await?.filter(|(ack, _)| ack.job.is_held_by(lease.token));
        let Some((mut ack, mut message)) = held else { return Ok(()) };
        let now = transaction.now;
        let error = match &sent {
            Ok((sha256, answer)) => {
                let (accepted, acknowledgement_key) = (ack.rejection.is_none(), keys::acknowledgement(id));
                let (sha256, answer) = (sha256.clone(), answer.summary.clone());
                message.note(now, Happened::Acknowledged { accepted, acknowledgement_key, sha256, answer });
                transaction.settle_acknowledgement(&mut message, AckState::Sent);
                transaction.save(message);
                return Ok(());
            }
            Err(error) => error,
        };
        let (problem, policy) = (Problem::new(Code::AckFailed, &error.detail), policy_of(&message));
        if error.failure == Failure::NotAttempted {
            ack.job.refund(false);
        }
        if error.failure == Failure::Permanent || ack.job.spent >= policy.max_attempts {
            fail(transaction, ack, message, problem);
            return Ok(());
        }
        ack.job.failures += 1;
        let due = now + policy.delay(ack.job.failures, error.retry_after, transaction.store.clock.random());
        message.note(now, Happened::attempt_failed(Step::Acknowledge, ack.job.attempts, &problem, Some(due)));
        ack.job.schedule(now, due);
        ack.problem = Some(problem);
        transaction.put(&ack);
        transaction.save(message);
        Ok(())
    };
    invocation.store.transact(record_outcome).await
}

async fn read(transaction: &mut Transaction<'_>, id: MessageId) -> Result<Option<(AckJob, Message)>> {
    transaction.prefetch([AckJob::key_of(id), Message::key_of(id)]).await?;
    Ok(transaction.get(AckJob::key_of(id)).await?.zip(transaction.get(Message::key_of(id)).await?))
}

fn fail(transaction: &mut Transaction<'_>, mut ack: AckJob, mut message: Message, problem: Problem) {
    message.note(transaction.now, Happened::failed(Step::Acknowledge, &problem));
    message.ack = Some(AckState::Failed);
    ack.job.stop();
    ack.problem = Some(problem);
    transaction.put(&ack);
    transaction.save(message);
}

fn connection_of<'a>(invocation: &'a Invocation<'_>, message: &Message) -> Option<&'a Connection> {
    invocation.config().connections.get(&message.hub()?.connection)
}

/// Returns the SHA-256 of the bytes sent, and the hub's answer.
async fn send(invocation: &Invocation<'_>, ack: &AckJob, message: &Message) -> Result<(String, Answer), CallError> {
    let impossible = |reason: &str| CallError::new(Failure::Permanent, reason);
    let config = invocation.config();
    let connection = connection_of(invocation, message).ok_or_else(|| impossible("its connection has been removed"))?;
    let namespace =
        config.namespaces.get(&message.polled.0).ok_or_else(|| impossible("its namespace has been removed"))?;
    let source_ean = namespace.source_ean.as_ref().ok_or_else(|| impossible("its namespace has no `source_ean`"))?;
    let settings = AckJob::settings(config, message, ack.root.as_ref())
        .ok_or_else(|| impossible("its type no longer has an `acknowledgement`"))?;

    let stored = match message.payload {
        Some(_) => invocation.services.payload_of(message).await?,
        None => Blob::new(Vec::new(), "text/xml"),
    };
    let payload = as_payload(&stored, message.wrapper());
    let mut original = Parties::read(payload);
    if let Some(listed) = message.hub().cloned() {
        let envelope = &mut original.addressing;
        envelope.sender_id = envelope.sender_id.take().or(listed.sender);
        envelope.correlation_id = envelope.correlation_id.take().or(listed.correlation_id);
        envelope.content_type = envelope.content_type.take().or(listed.content_type);
    }
    let reference = custom_reference(invocation, ack, message, settings, payload);
    let acknowledgement = Acknowledgement {
        style: &settings.style,
        message_id: message.id,
        created_at: ack.created_at,
        source_ean,
        original: &original,
        reference: reference.as_deref(),
        rejection: ack.rejection.as_ref(),
    };
    let document = acknowledgement.write().ok_or_else(|| impossible("the original names no sender to answer"))?;

    let (dialect, envelope) = (&connection.dialect, &original.addressing);
    let prefixed = envelope.content_type.as_ref().map(|it| format!("{}{it}", dialect.ack_content_type_prefix));
    let addressee = dialect.ack_receiver_id.as_ref().map(|ean| ean.as_str()).or(envelope.sender_id.as_deref());
    let addressing = Addressing {
        technical_message_id: Some(message.id.related("acknowledgement envelope").to_string()),
        correlation_id: envelope.correlation_id.clone(),
        sender_id: Some(source_ean.to_string()),
        receiver_id: addressee.or(acknowledgement.addressee()).map(str::to_owned),
        carrier_id: Some(dialect.carrier_id.as_ref().unwrap_or(source_ean).to_string()),
        content_type: settings.content_type.clone().or(prefixed),
    };
    let session = invocation.services.hub.open(connection, namespace).await?;
    let request = session.wrap_acknowledgement(&document, addressing)?;
    let sha256 = sha256_hex(request.as_bytes());
    invocation
        .services
        .data
        .replace(&keys::acknowledgement(message.id), Blob::new(request.clone(), "text/xml"))
        .await?;
    Ok((sha256, session.acknowledge(request, settings, invocation.call_timeout(connection.timeout)).await?))
}

fn custom_reference(
    invocation: &Invocation<'_>,
    ack: &AckJob,
    message: &Message,
    settings: &AckSettings,
    payload: Payload<'_>,
) -> Option<String> {
    let expression = settings.reference.as_ref()?;
    let found =
        invocation.config().config_set_of(&message.polled.0)?.named_type(&message.message_type, ack.root.as_ref())?;
    let document = Document::extract(payload).ok()?;
    let values = XPaths::new(&found.version.xml_namespaces).values(&document.parse().ok()?, expression).ok()?;
    values.iter().map(|value| value.trim()).find(|value| !value.is_empty()).map(str::to_owned)
}
