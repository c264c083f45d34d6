//! Messages that applications send to us.

use gridpost_decide::identify;
use gridpost_domain::{MessageId, NamespaceId, PolledNamespace, Problem, Qos, ResolvedNamespace};
use gridpost_ledger::commands::{Admitted, Reported};
use gridpost_ledger::{
    Incoming, Message, Origin, Overrides, PayloadFacts, Queue, RoutedSubmission, Source, StorageError, keys,
};
use gridpost_runtime::ports::{Blob, CallError, Reply};
use gridpost_runtime::{Invocation, Kept, Pointer, as_payload};
use gridpost_xml::Archive;

use crate::deliver::Attempted;
use crate::wake::{logged, wake_recovered};
use crate::worker::Worker;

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
    /// The id of a schedule that polls the namespace. The message gets that entry's owners and fallback.
    pub schedule: Option<String>,
    pub payload: Blob,
}

pub enum Submitted {
    /// EO or EOIO, and in the ledger.
    Durable { message: Message, is_repeat: bool },
    /// BE: the message as it ended, with the receiver's reply if it was called.
    Attempted { message: Message, reply: Option<Result<Reply, CallError>> },
    /// A repeat of one that was routed, and has finished and left the ledger. Only its id, type and QoS are known.
    Expired(Message),
}

#[derive(Debug, thiserror::Error)]
pub enum SubmitError {
    /// Also for a namespace that does not exist, so that a caller learns nothing about the others.
    #[error("the caller may not submit to this namespace")]
    Forbidden,
    /// Also for another namespace's schedule.
    #[error("this namespace has no entry in a schedule of that id")]
    UnknownSchedule,
    #[error("EO, EOIO and an archive need an Idempotency-Key header")]
    MissingKey,
    #[error("this Idempotency-Key was already used for another body")]
    KeyReused,
    #[error("this Idempotency-Key was used long ago, for a message that went to no receiver; send it under a new key")]
    KeyExpired,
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

pub async fn submit(invocation: &Invocation<'_>, submission: Submission) -> Result<Submitted, SubmitError> {
    let Submission { caller, namespace, idempotency_key, overrides, schedule, payload } = submission;
    let config = invocation.config();
    let (settings, set) =
        config.namespaces.get(&namespace).zip(config.config_set_of(&namespace)).ok_or(SubmitError::Forbidden)?;
    let by = match caller {
        Caller::Operator(name) => name,
        Caller::Application(arn) if settings.submitters.iter().any(|listed| is_principal(listed, &arn)) => arn,
        Caller::Application(_) => return Err(SubmitError::Forbidden),
    };
    let fallback = match &schedule {
        Some(id) => {
            let entry = config.schedule(id).and_then(|schedule| schedule.entry_of(&namespace));
            entry.ok_or(SubmitError::UnknownSchedule)?.fallback.clone()
        }
        None => None,
    };
    let classification =
        identify(set, as_payload(&payload, None), None, None, &overrides).map_err(SubmitError::Unusable)?;
    let mut for_files = Overrides::default();
    if classification.is_archive() {
        Archive::open(as_payload(&payload, None)).map_err(SubmitError::Unusable)?;
        for_files = overrides;
    }
    let is_best_effort = classification.qos == Qos::BestEffort;
    let random_key = || format!("\0{:x}{:x}", invocation.store.clock.random(), invocation.store.clock.random());
    let key = idempotency_key.or_else(|| is_best_effort.then(random_key)).ok_or(SubmitError::MissingKey)?;
    let id = MessageId::from_submission(&namespace, &key);

    let origin = Origin::Submitted { by, schedule, overrides: for_files };
    let incoming = Incoming {
        source: Source::new(origin, PolledNamespace(namespace), fallback, invocation.now()),
        classification,
        payload: PayloadFacts::of(id, &payload.bytes),
        ordinal: 0,
        reply_number: 0,
        stored_at: invocation.now(),
        config_version: invocation.settings.version,
    };
    // The first body to be stored under a key is the message, even if its request died before the ledger had it.
    let has_left = match invocation.services.keep_payload(&incoming, &payload).await? {
        Kept::New => false,
        Kept::OtherBytes => return Err(SubmitError::KeyReused),
        Kept::Erased => invocation.store.get::<Message>(Message::key_of(id)).await?.is_none(),
        Kept::Before(_) if has_expired(invocation, id, &incoming.source.polled).await? => true,
        Kept::Before(stored_at) => {
            invocation.services.stamp_again(&incoming, &payload, stored_at).await?;
            false
        }
    };
    if has_left {
        return Ok(Submitted::Expired(Message::received(&incoming)));
    }
    // This invocation does a BE message's work itself, so `process` must not be rung for it.
    let store = if is_best_effort { invocation.store.never_ringing(&Queue::Inbound) } else { invocation.store.clone() };
    let admitted = store.admit(config, &incoming).await?;
    let is_repeat = matches!(admitted, Admitted::Known(_));
    let (Admitted::New(message) | Admitted::Known(message)) = admitted;
    if message.payload() != Some(&incoming.payload) {
        return Err(SubmitError::KeyReused);
    }
    if message.qos() != Qos::BestEffort {
        return Ok(Submitted::Durable { message, is_repeat });
    }
    let attempted = Worker::new(invocation, &Queue::Inbound).send_now(id).await?;
    let message = store.get(Message::key_of(id)).await?.unwrap_or(message);
    // A backlog that can move again is other tenants' too, and is left to the queues' workers.
    if let Some(Attempted { reported: Reported::PeerIsBack(peer), .. }) = &attempted {
        let wake = async |it: &Invocation<'_>| logged(wake_recovered(&it.store, peer).await);
        let _ = tokio::time::timeout(invocation.working_time(), invocation.with_outbox(wake)).await;
    }
    // An operator or a schedule may have given it to another namespace, whose receiver's answer is not for this caller.
    let is_its_own = *message.namespace() == message.polled().0;
    Ok(Submitted::Attempted { message, reply: attempted.filter(|_| is_its_own).map(|attempted| attempted.reply) })
}

/// For a payload that was there before. Without a ledger item, either that has expired or its request died early.
async fn has_expired(
    invocation: &Invocation<'_>,
    id: MessageId,
    polled: &PolledNamespace,
) -> Result<bool, SubmitError> {
    let store = &invocation.store;
    let data = &invocation.services.data;
    if store.get::<Message>(Message::key_of(id)).await?.is_some() {
        return Ok(false);
    }
    if store.get::<RoutedSubmission>(RoutedSubmission::key_of(id)).await?.is_some() {
        return Ok(store.get::<Message>(Message::key_of(id)).await?.is_none());
    }
    // Any other that was routed has a record, which an operator may have put under another namespace, a part or a file.
    let others = Pointer::read(store).await?.namespaces_ever;
    let namespaces = [polled.0.clone()].into_iter().chain(others);
    let records = namespaces.flat_map(|namespace| keys::possible_records(&ResolvedNamespace(namespace), id));
    for key in records.chain([id.part(0), id.packed(0)].map(keys::part)) {
        if data.written_at(&key).await?.is_some() {
            // A request with the same key may have entered and routed it just now.
            return Ok(store.get::<Message>(Message::key_of(id)).await?.is_none());
        }
    }
    match data.written_at(&keys::payload(id)).await? {
        Some(written_at) if written_at + store.retention <= store.now() => Err(SubmitError::KeyExpired),
        _ => Ok(false),
    }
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
