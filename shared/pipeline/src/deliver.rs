//! One attempt to hand a message to its receiver.

use bytes::Bytes;
use gridpost_config::{Channel, Format, Interface};
use gridpost_decide::Case;
use gridpost_domain::Code;
use gridpost_hub::{Untaken, send};
use gridpost_ledger::commands::{Claimed, Reported, note_correlation_id, report_delivery};
use gridpost_ledger::{FailedAttempt, Message, Result, StorageError, Transaction};
use gridpost_render::{Rendered, Sources, check_output, headers, render, render_mapped};
use gridpost_runtime::ports::{About, Blob, CallError, Carrier, Delivery, Failure, Reply};
use gridpost_runtime::{Invocation, as_payload};

use crate::mapping::{Unprepared, mapped};

pub(crate) struct Attempted {
    pub reply: Result<Reply, CallError>,
    pub reported: Reported,
}

/// A call that was made.
struct Called {
    reply: Result<Reply, CallError>,
    /// A hub's own id for the document.
    correlation_id: Option<String>,
}

pub(crate) async fn attempt(invocation: &Invocation<'_>, claimed: &Claimed) -> Result<Attempted> {
    let message = &claimed.message;
    // The claim checked this against the same configuration.
    let unconfigured = || StorageError::unreadable("the destination", "it is not configured");
    let pair = message.pair().ok_or_else(unconfigured)?;
    let (_, interface) = invocation.config().interface(pair).ok_or_else(unconfigured)?;
    let called = call(invocation, claimed, interface).await;
    let was_tried = !matches!(called, Err(Unprepared::NotTried(_)));
    let Called { reply, correlation_id } = match called {
        Ok(called) => called,
        Err(Unprepared::NotTried(error) | Unprepared::FunctionDown(error)) => {
            Called { reply: Err(error), correlation_id: None }
        }
    };
    tracing::info!(%pair, attempt = message.attempts(), delivered = reply.is_ok(), "attempted a delivery");

    let outcome = match &reply {
        Ok(reply) => Ok(reply.summary.as_str()),
        Err(error) => Err(failed_attempt_of(error, was_tried)),
    };
    let report = |transaction: &mut Transaction| {
        if let (Channel::Hub(target), Some(id)) = (&interface.channel, &correlation_id) {
            note_correlation_id(transaction, message.id(), &target.connection, id)?;
        }
        report_delivery(transaction, claimed, outcome.as_ref().copied())
    };
    let reported = invocation.record(report).await?;
    Ok(Attempted { reply, reported })
}

async fn call(invocation: &Invocation<'_>, claimed: &Claimed, interface: &Interface) -> Result<Called, Unprepared> {
    let numbered = claimed.message.clone().with_sequence_offset(invocation.settings.sequence_offset);
    let delivery = prepare(invocation, &numbered, interface).await?;
    let mut correlation_id = None;
    let reply = match invocation.services.channels.carrier_for(&interface.channel) {
        Carrier::Client(client) => client.deliver(&delivery).await,
        Carrier::Hub(target) => match send(invocation, claimed, target, &delivery).await {
            Ok(taken) => {
                correlation_id = taken.correlation_id;
                Ok(taken.reply)
            }
            Err(Untaken::Failed(error)) => Err(error),
            Err(Untaken::NotSent(error)) => return Err(Unprepared::NotTried(error)),
        },
    };
    Ok(Called { reply: reply.map_err(|error| error.after(delivery.may_have_arrived)), correlation_id })
}

fn failed_attempt_of(error: &CallError, was_tried: bool) -> FailedAttempt {
    match (error.failure, error.about) {
        (_, About::MissingObject) => error.failed_attempt(Code::PayloadMissing, was_tried),
        (_, About::Ownership) => error.failed_attempt(Code::ForeignDatasource, false),
        (Failure::NotAttempted, _) => error.failed_attempt(Code::StorageUnavailable, false),
        _ => error.failed_attempt(Code::DeliveryFailed, was_tried),
    }
}

async fn check_again(invocation: &Invocation<'_>, message: &Message, payload: &Blob) -> Result<(), Unprepared> {
    let payload = as_payload(payload, message.wrapper());
    let case = Case { config: invocation.config(), lookups: invocation, message, payload, trusted_signers: &[] };
    let Some(problem) = case.check_again().await? else { return Ok(()) };
    let error = CallError { about: About::Ownership, ..CallError::new(Failure::Permanent, problem.detail) };
    Err(Unprepared::NotTried(error))
}

async fn prepare<'a>(
    invocation: &Invocation<'_>,
    message: &Message,
    interface: &'a Interface,
) -> Result<Delivery<'a>, Unprepared> {
    let services = invocation.services;
    // A delivery may wait for days, in which a switch is entered late.
    let is_unchecked = message.checked_under().is_none_or(|edition| edition < invocation.settings.owners_edition);
    let needs_check = is_unchecked && !message.is_withdrawal();
    let payload =
        if interface.needs_payload() || needs_check { Some(services.payload_of(message).await?) } else { None };
    if needs_check && let Some(payload) = &payload {
        check_again(invocation, message, payload).await?;
    }
    let record = if interface.needs_record() { record_of(invocation, message).await? } else { None };
    let sources = Sources { payload: payload.as_ref().map(|blob| as_payload(blob, message.wrapper())), record };
    let rendered = match &interface.format {
        Format::Function(function) => {
            let mapped = mapped(invocation, message, interface, function, &sources).await?;
            render_mapped(invocation.config(), message, interface, &sources, mapped)
        }
        _ => match render(invocation.config(), message, interface, &sources) {
            Ok(rendered) => check_output(invocation, interface, &rendered.body).await?.map(|()| rendered),
            failure => failure,
        },
    };
    let Rendered { body, content_type, file_name } = rendered.map_err(Unprepared::for_good)?;
    let timeout = invocation.call_timeout(interface.timeout);
    if timeout.is_zero() {
        return Err(Unprepared::out_of_time());
    }
    Ok(Delivery {
        message_id: message.id(),
        interface,
        headers: headers(message),
        order_group: match message.place() {
            Some(place) if message.queue_name().is_some() => place.lane.clone(),
            _ => message.id().to_string(),
        },
        file_name,
        body,
        content_type,
        timeout,
        may_have_arrived: message.may_have_arrived_before(),
    })
}

async fn record_of(invocation: &Invocation<'_>, message: &Message) -> Result<Option<Bytes>> {
    let services = invocation.services;
    match message.record_key() {
        Some(key) => Ok(Some(services.stored(&key).await?.bytes)),
        None if message.lacks_record() => Ok(Some(services.derive_record(message).await?.bytes)),
        None => Ok(None),
    }
}
