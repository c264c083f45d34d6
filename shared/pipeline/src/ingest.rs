//! Messages that applications send to us.

use gridpost_domain::{Code, MessageId, NamespaceId, PolledNamespace, Problem, Qos, sha256_hex};
use gridpost_xml::Document;

use crate::decide::{Overrides, classify};
use crate::invocation::as_payload;
use crate::ledger::{Message, Origin, PayloadFacts, Transaction};
use crate::ports::{Answer, Blob, CallError, Queue};
use crate::worker::Worker;
use crate::{Invocation, StorageError, keys};

pub enum Caller {
    /// Came through the function URL as this IAM principal, and must be among the namespace's `submitters`.
    Application(String),
    /// Invoked the function directly, and so could have claimed to be anyone.
    Operator(String),
}

pub struct Submission {
    pub caller: Caller,
    pub namespace: NamespaceId,
    pub idempotency_key: Option<String>,
    pub overrides: Overrides,
    pub payload: Blob,
}

pub enum Submitted {
    /// EO or EOIO, and in the ledger.
    Durable { message: Message, is_repeat: bool },
    /// BE: the message as it ended, with the receiver's reply if it was called.
    Attempted { message: Message, reply: Option<Result<Answer, CallError>> },
}

#[derive(Debug, thiserror::Error)]
pub enum SubmitError {
    /// Also for a namespace that does not exist, so that a caller learns nothing about the others.
    #[error("the caller may not submit to this namespace")]
    Forbidden,
    #[error("EO and EOIO need an Idempotency-Key header")]
    MissingKey,
    #[error("this Idempotency-Key was already used for another body")]
    KeyReused,
    /// It has no type, and so no QoS and no place in any order. Nothing was stored.
    #[error(transparent)]
    Unusable(Problem),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// Whether a caller is the listed principal. A role calls as `assumed-role/<name>/<session>`, without its path.
fn is_principal(listed: &str, caller: &str) -> bool {
    let parts = |arn| str::splitn(arn, 6, ':').collect::<Vec<_>>();
    match (parts(listed).as_slice(), parts(caller).as_slice()) {
        ([_, partition, "iam", _, account, role], [_, caller_partition, "sts", _, caller_account, session]) => {
            let role_name = role.strip_prefix("role/").and_then(|path| path.rsplit('/').next());
            let assumed = session.strip_prefix("assumed-role/").and_then(|rest| rest.split('/').next());
            (partition, account) == (caller_partition, caller_account) && role_name.is_some() && role_name == assumed
        }
        _ => listed == caller,
    }
}

fn why_unclassified(payload: &Blob) -> Problem {
    match Document::extract(as_payload(payload, None)).and_then(|document| Ok(document.parse()?.root_name())) {
        Ok(root) => Problem::new(Code::UnknownMessageType, format!("no message type has the root {root}")),
        Err(problem) => problem,
    }
}

pub async fn submit(invocation: &Invocation<'_>, submission: Submission) -> Result<Submitted, SubmitError> {
    let Submission { caller, namespace, idempotency_key, overrides, payload } = submission;
    let config = invocation.config();
    let (settings, set) =
        config.namespaces.get(&namespace).zip(config.config_set_of(&namespace)).ok_or(SubmitError::Forbidden)?;
    let by = match caller {
        Caller::Operator(name) => name,
        Caller::Application(arn) if settings.submitters.iter().any(|listed| is_principal(listed, &arn)) => arn,
        Caller::Application(_) => return Err(SubmitError::Forbidden),
    };
    let Some(classification) = classify(set, as_payload(&payload, None), None, None, &overrides) else {
        return Err(SubmitError::Unusable(why_unclassified(&payload)));
    };
    let is_best_effort = classification.qos == Qos::BestEffort;
    let random_key = || format!("\0{:x}{:x}", invocation.store.clock.random(), invocation.store.clock.random());
    let key = idempotency_key.or_else(|| is_best_effort.then(random_key)).ok_or(SubmitError::MissingKey)?;
    let id = MessageId::from_submission(&namespace, &key);

    // The first body to be stored under a key is the message, even if its request died before the ledger had it.
    let facts = PayloadFacts { id, sha256: sha256_hex(&payload.bytes), size: payload.bytes.len(), wrapper: None };
    let payload_key = keys::payload(id);
    if !invocation.services.data.create(&payload_key, payload.clone()).await?
        && invocation.services.stored(&payload_key).await?.bytes != payload.bytes
    {
        return Err(SubmitError::KeyReused);
    }

    let mut new = Message::new(
        id,
        Origin::Submitted { by },
        PolledNamespace(namespace),
        classification.message_type.clone(),
        invocation.now(),
    );
    classification.apply_to(&mut new);
    new.payload = Some(facts);
    new.note_reception(invocation.now());
    let enter = async |transaction: &mut Transaction<'_>| {
        if let Some(known) = transaction.get::<Message>(Message::key_of(id)).await? {
            return Ok((known, true));
        }
        let mut message = new.clone();
        transaction.admit(&mut message, &config.tuning).await?;
        transaction.save(message.clone());
        Ok((message, false))
    };
    // This invocation does a BE message's work itself, so `process` must not be rung for it.
    let store = if is_best_effort { invocation.store.never_ringing(&Queue::Inbound) } else { invocation.store.clone() };
    let (message, is_repeat) = store.transact(enter).await?;
    if message.payload != new.payload {
        return Err(SubmitError::KeyReused);
    }
    if message.qos != Qos::BestEffort {
        return Ok(Submitted::Durable { message, is_repeat });
    }
    let worker = Worker::new(invocation, &Queue::Inbound);
    worker.finish_now(id).await?;
    let message = store.get(Message::key_of(id)).await?.unwrap_or(message);
    Ok(Submitted::Attempted { message, reply: worker.last_reply.take() })
}

#[cfg(test)]
mod tests {
    use super::is_principal;

    #[test]
    fn a_listed_role_matches_its_sessions_and_nothing_else() {
        let role = "arn:aws:iam::111111111111:role/apps/billing";
        assert!(is_principal(role, "arn:aws:sts::111111111111:assumed-role/billing/i-0abc"));
        for other in [
            "arn:aws:sts::222222222222:assumed-role/billing/i-0abc",
            "arn:aws:sts::111111111111:assumed-role/billing2/i-0abc",
            "arn:aws:sts::111111111111:assumed-role/other/billing",
            "arn:aws:sts::111111111111:federated-user/billing",
            "arn:aws:iam::111111111111:user/billing",
        ] {
            assert!(!is_principal(role, other), "{other}");
        }
        assert!(!is_principal("arn:aws:iam::111111111111:user/a", "arn:aws:sts::111111111111:federated-user/b"));
    }
}
