//! One attempt to hand a message to its receiver, or to put it in that receiver's next file.

use gridpost_config::{Channel, Interface};
use gridpost_domain::{Code, Pair};
use gridpost_hub::{Untaken, send};
use gridpost_ledger::commands::{self, Claimed, Reported, Want, note_correlation_id, report_delivery};
use gridpost_ledger::{FailedAttempt, Message, Result, StorageError, Transaction, WrittenFile};
use gridpost_render::{Rendered, header_text, headers};
use gridpost_runtime::Invocation;
use gridpost_runtime::ports::{About, CallError, Carrier, Delivery, Failure, Reply};

use crate::mapping::Unprepared;
use crate::preparing::prepare;
use crate::throttling::{Permit, limits_for};
use crate::{collected, collecting};

pub(crate) struct Attempted {
    pub reply: Result<Reply, CallError>,
    pub reported: Reported,
}

/// A call that was made.
struct Called {
    reply: Result<Reply, CallError>,
    /// A hub's own id for the document.
    correlation_id: Option<String>,
    /// Set for a collected file.
    written: Option<WrittenFile>,
}

/// `None` if the receiver has no time for it now, which costs it no attempt.
pub(crate) async fn attempt(invocation: &Invocation<'_>, claimed: &Claimed) -> Result<Option<Attempted>> {
    let message = &claimed.message;
    // The claim checked this against the same configuration.
    let unconfigured = || StorageError::unreadable("the destination", "it is not configured");
    let pair = message.pair().ok_or_else(unconfigured)?;
    let (_, interface) = invocation.config().interface(pair).ok_or_else(unconfigured)?;
    let called = match interface.collect.filter(|_| message.collected_file().is_none()) {
        None => call(invocation, claimed, pair, interface).await,
        Some(cutoff) => match collecting::member_for(invocation, message, interface).await {
            Ok(member) => {
                let reply = collecting::put_in_file(invocation, claimed, (pair, interface), cutoff, &member).await?;
                return Ok(Some(Attempted { reply: Ok(reply), reported: Reported::Recorded }));
            }
            Err(unprepared) => Err(unprepared),
        },
    };
    let was_tried = !matches!(called, Err(Unprepared::NotTried(_)));
    let Called { reply, correlation_id, written } = match called {
        Ok(Some(called)) => called,
        Ok(None) => {
            invocation.record(|transaction| commands::give_back(transaction, claimed, Want::Time)).await?;
            return Ok(None);
        }
        Err(Unprepared::NotTried(error) | Unprepared::FunctionDown(error)) => Called::failed(error),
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
        if let (Ok(_), Some(written)) = (&reply, &written) {
            commands::note_written(transaction, claimed, written)?;
        }
        report_delivery(transaction, claimed, outcome.as_ref().copied())
    };
    let reported = invocation.record(report).await?;
    Ok(Some(Attempted { reply, reported }))
}

impl Called {
    fn failed(error: CallError) -> Self {
        Self { reply: Err(error), correlation_id: None, written: None }
    }
}

async fn call(
    invocation: &Invocation<'_>,
    claimed: &Claimed,
    pair: &Pair,
    interface: &Interface,
) -> Result<Option<Called>, Unprepared> {
    let message = &claimed.message.clone().with_sequence_offset(invocation.settings.sequence_offset);
    let (rendered, written) = match message.collected_file() {
        Some(file) => {
            collected::write(invocation, message, file, interface).await.map(|(it, file)| (it, Some(file)))?
        }
        None => (prepare(invocation, message, interface).await?, None),
    };
    let carrier = invocation.services.channels.carrier_for(&interface.channel);
    if let (Carrier::Client(client), Some(_)) = (&carrier, limits_for(invocation, message))
        && let Err(error) = client.get_ready(invocation.call_timeout(interface.timeout)).await
    {
        return Ok(Some(Called::failed(error)));
    }
    let Some(permit) = Permit::wait_for(invocation, message).await? else { return no_time_for(message) };
    let called = if invocation.config().is_closing(&pair.receiver, invocation.now()) {
        no_time_for(message)
    } else {
        hand_over(invocation, claimed, &carrier, delivery_of(invocation, message, interface, rendered)).await.map(Some)
    };
    permit.give_up(invocation).await;
    Ok(called?.map(|called| Called { written, ..called }))
}

/// A caller who waits for the outcome is told so. Any other message waits.
fn no_time_for(message: &Message) -> Result<Option<Called>, Unprepared> {
    if !message.is_awaited() {
        return Ok(None);
    }
    let error = CallError::new(Failure::Permanent, "its receiver takes no further call now");
    Err(Unprepared::NotTried(CallError { about: About::Limits, ..error }))
}

async fn hand_over(
    invocation: &Invocation<'_>,
    claimed: &Claimed,
    carrier: &Carrier<'_>,
    delivery: Delivery<'_>,
) -> Result<Called, Unprepared> {
    if delivery.timeout.is_zero() {
        return Err(Unprepared::out_of_time());
    }
    let mut correlation_id = None;
    let reply = match carrier {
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
    Ok(Called { reply: reply.map_err(|error| error.after(delivery.may_have_arrived)), correlation_id, written: None })
}

fn failed_attempt_of(error: &CallError, was_tried: bool) -> FailedAttempt {
    match (error.failure, error.about) {
        (_, About::MissingObject) => error.failed_attempt(Code::PayloadMissing, was_tried),
        (_, About::Ownership) => error.failed_attempt(Code::ForeignDatasource, false),
        (_, About::Limits) => error.failed_attempt(Code::ReceiverBusy, false),
        (Failure::NotAttempted, _) => error.failed_attempt(Code::StorageUnavailable, false),
        _ => error.failed_attempt(Code::DeliveryFailed, was_tried),
    }
}

fn delivery_of<'a>(
    invocation: &Invocation<'_>,
    message: &Message,
    interface: &'a Interface,
    Rendered { body, content_type, file_name, request }: Rendered,
) -> Delivery<'a> {
    let mut headers = headers(message);
    headers.extend(message.collected_file().map(|_| ("Gridpost-File-Name", header_text(&file_name))));
    Delivery {
        message_id: message.id(),
        interface,
        headers,
        own_headers: request.headers,
        query: request.query,
        order_group: match message.place() {
            Some(place) if message.queue_name().is_some() => place.lane.clone(),
            _ => message.id().to_string(),
        },
        file_name,
        body,
        content_type,
        timeout: invocation.call_timeout(interface.timeout),
        may_have_arrived: message.may_have_arrived_before(),
        has_one_call: limits_for(invocation, message).is_some_and(|(_, limits)| limits.rate.is_some()),
    }
}
