//! The body of an interface whose format is `function`. It is stored before it is sent, so that every attempt has it.

use gridpost_config::{Interface, MappingFunction};
use gridpost_domain::sha256_hex;
use gridpost_ledger::{Message, StorageError, keys};
use gridpost_render::{Mapped, Sources, check_output, function_event};
use gridpost_runtime::Invocation;
use gridpost_runtime::ports::{About, Blob, CallError, Failure};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Stored {
    /// A digest of the function's ARN and parameters.
    made_by: String,
    mapped: Mapped,
}

/// Why there is no body.
pub(crate) enum Unprepared {
    /// It is about this message or our own storage, and says nothing of the interface.
    NotTried(CallError),
    /// The function is busy or slow. That counts as an attempt, and towards an outage of its interface.
    FunctionDown(CallError),
}

impl Unprepared {
    pub fn for_good(reason: String) -> Self {
        Self::NotTried(CallError::new(Failure::Permanent, reason))
    }

    /// It has become another namespace's since it was routed.
    pub fn for_ownership(reason: String) -> Self {
        Self::NotTried(CallError { about: About::Ownership, ..CallError::new(Failure::Permanent, reason) })
    }

    /// The lease may be over, and another worker further on in the queue.
    pub fn out_of_time() -> Self {
        Self::NotTried(CallError::new(Failure::NotAttempted, "the function ran out of time before the call"))
    }
}

impl From<StorageError> for Unprepared {
    fn from(error: StorageError) -> Self {
        Self::NotTried(error.into())
    }
}

pub(crate) async fn mapped(
    invocation: &Invocation<'_>,
    message: &Message,
    interface: &Interface,
    function: &MappingFunction,
    sources: &Sources<'_>,
) -> Result<Mapped, Unprepared> {
    let services = invocation.services;
    let key = keys::mapped(message.id());
    let read =
        |blob: Blob| serde_json::from_slice::<Stored>(&blob.bytes).map_err(|it| StorageError::unreadable(&key, it));
    let made_by = sha256_hex(serde_json::json!(function).to_string().as_bytes());
    let earlier = services.data.get(&key).await?.map(read).transpose()?;
    let is_first = earlier.is_none();
    let may_have_arrived = message.may_have_arrived_before() || message.sent().is_some_and(|it| it.was_taken);
    // An operator may mend the mapping of a body that the receiver is known not to have taken.
    if let Some(earlier) = earlier.filter(|it| it.made_by == made_by || may_have_arrived) {
        return Ok(earlier.mapped);
    }
    let event = function_event(message, function, sources).map_err(Unprepared::for_good)?;
    let timeout = invocation.call_timeout(interface.timeout);
    if timeout.is_zero() {
        return Err(Unprepared::out_of_time());
    }
    let reply = services.functions.invoke(function, event, timeout).await.map_err(|error| match error.failure {
        Failure::Permanent => Unprepared::NotTried(error),
        _ => Unprepared::FunctionDown(error),
    })?;
    let mapped = Mapped::from_reply(&reply).map_err(Unprepared::for_good)?;
    check_output(invocation, interface, mapped.body.as_bytes()).await?.map_err(Unprepared::for_good)?;
    let stored = Stored { made_by, mapped };
    let blob = Blob::new(serde_json::to_vec(&stored).expect("it has only texts"), "application/json");
    if !is_first {
        services.data.replace(&key, blob).await?;
    } else if !services.data.create(&key, blob).await? {
        return Ok(read(services.stored(&key).await?)?.mapped);
    }
    Ok(stored.mapped)
}
