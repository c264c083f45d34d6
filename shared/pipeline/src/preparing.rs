//! What a message's delivery is made of, once it has passed the last check again.

use bytes::Bytes;
use gridpost_config::{Format, Interface};
use gridpost_decide::Case;
use gridpost_ledger::{Message, Result};
use gridpost_render::{Rendered, Sources, check_output, render, render_mapped};
use gridpost_runtime::ports::Blob;
use gridpost_runtime::{Invocation, as_payload};

use crate::mapping::{Unprepared, mapped};

pub(crate) async fn prepare(
    invocation: &Invocation<'_>,
    message: &Message,
    interface: &Interface,
) -> Result<Rendered, Unprepared> {
    let payload = checked_payload(invocation, message, interface).await?;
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
    rendered.map_err(Unprepared::for_good)
}

/// `None` if neither the interface nor the check needs it.
pub(crate) async fn checked_payload(
    invocation: &Invocation<'_>,
    message: &Message,
    interface: &Interface,
) -> Result<Option<Blob>, Unprepared> {
    // A delivery may wait for days, in which a switch is entered late.
    let is_unchecked = message.checked_under().is_none_or(|edition| edition < invocation.settings.owners_edition);
    let needs_check = is_unchecked && !message.is_withdrawal();
    if !interface.needs_payload() && !needs_check {
        return Ok(None);
    }
    let blob = invocation.services.payload_of(message).await?;
    if needs_check {
        let payload = as_payload(&blob, message.wrapper());
        let case = Case { config: invocation.config(), lookups: invocation, message, payload, trusted_signers: &[] };
        if let Some(problem) = case.check_again().await? {
            return Err(Unprepared::for_ownership(problem.detail));
        }
    }
    Ok(Some(blob))
}

pub(crate) async fn record_of(invocation: &Invocation<'_>, message: &Message) -> Result<Option<Bytes>> {
    let services = invocation.services;
    match message.record_key() {
        Some(key) => Ok(Some(services.stored(&key).await?.bytes)),
        None if message.lacks_record() => Ok(Some(services.derive_record(message).await?.bytes)),
        None => Ok(None),
    }
}
