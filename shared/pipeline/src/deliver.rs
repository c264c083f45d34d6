//! One attempt to hand a message to its receiver.

use gridpost_config::{Channel, Format, Interface};
use gridpost_decide::{Case, Rendered, Sources, check_output, headers, needs, render, render_mapped};
use gridpost_domain::Code;
use gridpost_hub::{Unsent, send};
use gridpost_ledger::commands::{Claimed, report_delivery, report_sending};
use gridpost_ledger::{Message, Peer, Result, StorageError};
use gridpost_runtime::ports::{About, Answer, Blob, CallError, Delivery, Failure};
use gridpost_runtime::{Invocation, as_payload};

use crate::mapping::{Unprepared, mapped};

pub(crate) struct Attempted {
    pub reply: Result<Answer, CallError>,
    /// Its receiver, if that counted as down and has answered.
    pub recovered: Option<Peer>,
}

pub(crate) async fn attempt(invocation: &Invocation<'_>, claimed: &Claimed) -> Result<Attempted> {
    // The claim checked this against the same configuration.
    let found = claimed.message.pair.as_ref().and_then(|pair| Some((pair, invocation.config().interface(pair)?.1)));
    let (pair, interface) = found.ok_or_else(|| StorageError::unreadable("the destination", "it is not configured"))?;
    let mut correlation_id = None;
    let (reply, was_tried) = match (prepare(invocation, &claimed.message, interface).await, &interface.channel) {
        (Err(Unprepared::NotTried(error)), _) => (Err(error), false),
        (Err(Unprepared::FunctionDown(error)), _) => (Err(error), true),
        (Ok(delivery), Channel::Hub(target)) => match send(invocation, claimed, target, &delivery).await {
            Err(Unsent(error)) => (Err(error), false),
            Ok(Err(error)) => (Err(error.after(delivery.may_have_arrived)), true),
            Ok(Ok(taken)) => {
                correlation_id = taken.correlation_id;
                (Ok(taken.answer), true)
            }
        },
        (Ok(delivery), channel) => {
            let reply = invocation.services.courier_for(channel).deliver(&delivery).await;
            (reply.map_err(|error| error.after(delivery.may_have_arrived)), true)
        }
    };
    tracing::info!(%pair, attempt = claimed.message.job.attempts, delivered = reply.is_ok(), "attempted a delivery");
    let outcome =
        reply.as_ref().map(|answer| answer.summary.as_str()).map_err(|error| match (error.failure, error.about) {
            (_, About::MissingObject) => error.setback(Code::PayloadMissing, was_tried),
            (_, About::Ownership) => error.setback(Code::ForeignDatasource, false),
            (Failure::NotAttempted, _) => error.setback(Code::StorageUnavailable, false),
            _ => error.setback(Code::DeliveryFailed, was_tried),
        });
    let outcome = outcome.as_ref().copied();
    let recovered = invocation.record(|draft| match &interface.channel {
        Channel::Hub(target) => {
            report_sending(draft, claimed, (&target.connection, correlation_id.as_deref()), outcome)
        }
        _ => report_delivery(draft, claimed, outcome),
    });
    let recovered = recovered.await?;
    Ok(Attempted { reply, recovered })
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
    let (needs_payload, needs_record) = needs(interface);
    let services = invocation.services;
    // A delivery may wait for days, in which a switch is entered late.
    let needs_check = message.checked.is_none_or(|edition| edition < invocation.settings.owners_edition);
    let payload = if needs_payload || needs_check { Some(services.payload_of(message).await?) } else { None };
    if needs_check && let Some(payload) = &payload {
        check_again(invocation, message, payload).await?;
    }
    let record = match message.record_key().filter(|_| needs_record) {
        Some(key) => Some(services.stored(&key).await?.bytes),
        None if needs_record && message.lacks_record => Some(services.derive_record(message).await?.bytes),
        None => None,
    };
    let sources = Sources { payload: payload.as_ref().map(|blob| as_payload(blob, message.wrapper())), record };
    let rendered = match &interface.format {
        Format::Function(function) => {
            let mapped = mapped(invocation, message, (interface, function), &sources).await?;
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
        message_id: message.id,
        interface,
        headers: headers(message),
        order_group: message
            .place
            .as_ref()
            .filter(|_| message.queue_name.is_some())
            .map_or(message.id.to_string(), |place| place.lane.clone()),
        file_name,
        body,
        content_type,
        timeout,
        may_have_arrived: message.job.may_have_arrived_before(),
    })
}
