//! How messages and their events are presented, in the terminal and in the console.

use gridpost_config::Config;
use gridpost_domain::{Code, MessageTypeName, NamespaceId, PlannedDelivery, RejectReason, counted, shorten};
use gridpost_ledger::{Cause, Erased, Event, Happened, Message, Step, WrittenFile};
use gridpost_operator::QueueReport;
use serde_json::json;

use crate::output::{or_dash, time};

#[derive(Clone, Copy)]
pub struct CancelledBy<'a> {
    pub operator: &'a str,
    pub reason: Option<&'a str>,
}

pub fn cancellation_of(message: &Message) -> Option<CancelledBy<'_>> {
    message.history().iter().find_map(|event| match &event.happened {
        Happened::Cancelled { operator, step, reason, .. } if *step != Step::Acknowledge => {
            Some(CancelledBy { operator, reason: reason.as_deref() })
        }
        _ => None,
    })
}

/// Why it was rejected or refused or, if it is split, some of its series.
pub fn reasons_of(message: &Message) -> &[RejectReason] {
    let of_parts = message.history().iter().find_map(|event| match &event.happened {
        Happened::Split { reasons, .. } => Some(reasons),
        _ => None,
    });
    of_parts.or(message.problem().map(|problem| &problem.reasons)).map_or(&[], Vec::as_slice)
}

/// The first, and how many more.
pub fn datasources_in_short(message: &Message) -> String {
    match (message.datasources().first(), message.datasource_count()) {
        (Some(first), None) => format!("{first} and many more"),
        (Some(first), Some(count @ 2..)) => format!("{first} and {} more", count - 1),
        (first, _) => or_dash(first),
    }
}

/// Whether `delivered` means only that it has gone into a file.
pub fn is_collected(message: &Message) -> bool {
    message.history().iter().any(|event| matches!(event.happened, Happened::Collected { .. }))
}

pub fn state_with_code(message: &Message) -> String {
    let remarks = [
        message.problem().map(|problem| problem.code.as_str()),
        is_collected(message).then_some("to a file"),
        message.erased().map(|erased| if erased == Erased::Wholly { "erased" } else { "partly erased" }),
    ];
    match Vec::from_iter(remarks.into_iter().flatten()).join(", ").as_str() {
        "" => message.state().to_string(),
        remarks => format!("{} ({remarks})", message.state()),
    }
}

/// What people know it by, if it has such a name.
pub fn given_name(message: &Message) -> Option<&str> {
    let file = message.packed().map(|packed| packed.name.as_str());
    file.or(message.hub().map(|hub| hub.hub_id.as_str())).or(message.submitted_as())
}

/// As [`details_of`], in the light of the other events.
pub fn details_within(history: &[Event], event: &Event) -> String {
    let has_parts = history.iter().any(|it| matches!(it.happened, Happened::Split { parts: 2.., .. }));
    match &event.happened {
        Happened::Acknowledged { accepted: false, reply, .. } if has_parts => {
            format!("negative for the series that were rejected: {reply}")
        }
        other => details_of(other),
    }
}

pub fn name_of(happened: &Happened) -> String {
    json!(happened)["event"].as_str().unwrap_or_default().to_owned()
}

pub fn details_of(happened: &Happened) -> String {
    match happened {
        Happened::Received { size, sha256, inbound_source, submitted_by, .. } => {
            let from = submitted_by.as_ref().unwrap_or(inbound_source);
            format!("{size} bytes from {from}, SHA-256 {}…", sha256.get(..12).unwrap_or(sha256))
        }
        Happened::NamespaceResolved { reason } => reason.clone(),
        Happened::Validated { schema, config_version } => format!("against {schema} (configuration {config_version})"),
        Happened::Rejected(problem) => problem.to_string(),
        Happened::Ranked { turn } => format!("as if it had come at {}, with another of its versions", time(turn.0)),
        Happened::Duplicate { duplicate_of } => format!("of {duplicate_of}"),
        Happened::Superseded { superseded_by } => format!("by {superseded_by}"),
        Happened::Resent { cause, original_message_id } => match cause {
            Cause::FollowUp => format!("from {original_message_id}, because an older value had landed after it"),
            Cause::Reassigned => format!("from {original_message_id}, because these readings are this namespace's"),
            Cause::Remainder => format!("from {original_message_id}, without the readings that were reassigned"),
        },
        Happened::FollowedUp { count, message_ids } => {
            let ids = Vec::from_iter(message_ids.iter().take(3).map(ToString::to_string)).join(", ");
            format!("it landed on newer values, which go again in {}: {ids}", counted(count, "message"))
        }
        Happened::Persisted { record_key } => record_key.clone(),
        Happened::Routed { deliveries } => match deliveries.len() {
            0 => "to no receiver".to_owned(),
            1..=5 => {
                format!("to {}", deliveries.iter().map(|it| it.target.pair.to_string()).collect::<Vec<_>>().join(", "))
            }
            count => format!("to {count} pairs"),
        },
        Happened::Split { parts, .. } => format!("into {}", counted(parts, "part")),
        Happened::Unpacked { files, .. } => format!("into {}", counted(files, "message")),
        Happened::DatasourceMoved { operator, datasource_id, gained, valid } => {
            format!("{} {datasource_id} {valid}, by {operator}", if *gained { "gains" } else { "loses" })
        }
        Happened::DatasourcesChanged { operator, datasources } => {
            let ids = Vec::from_iter(datasources.iter().map(|it| it.datasource_id.as_str())).join(", ");
            format!("by {operator}, {}: {}", counted(datasources.len(), "datasource"), shorten(&ids, 100))
        }
        Happened::Applied { operator, config_version, message } => {
            let why = message.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
            format!("configuration {config_version}, by {operator}{why}")
        }
        Happened::Delivered { pair, attempt, reply, .. } => format!("to {pair} on attempt {attempt}: {reply}"),
        Happened::Opened { pair, message_type, due_at } => {
            format!("it collects {message_type} for {pair} until {}", time(*due_at))
        }
        Happened::Collected { files } => {
            let files = files.iter().map(|it| format!("{}, due at {}", it.file.file_id, time(it.file.due_at)));
            format!("in the file {}", Vec::from_iter(files).join("; and in "))
        }
        Happened::Written(WrittenFile { name, rows, size, sha256, messages, .. }) => {
            let start = sha256.get(..12).unwrap_or(sha256);
            let (rows, messages) = (counted(rows, "row"), counted(messages, "message"));
            format!("{name}: {rows} from {messages}, {size} bytes, SHA-256 {start}…")
        }
        Happened::Sending { connection_id, request_key, .. } => format!("{request_key} over {connection_id}"),
        Happened::Awaiting { pair, attempt, reply, until } => {
            format!("{pair} took it on attempt {attempt} ({reply}); its verdict is due by {}", time(*until))
        }
        Happened::Answered { answer_id, answer, settles, .. } => {
            format!("{answer}, by {answer_id}{}", if *settles { "" } else { ", which changes nothing" })
        }
        Happened::AcceptedBySilence => "no answer came in time, which counts as accepted".to_owned(),
        Happened::Matched { answer_to } => format!("it answers {answer_to}"),
        Happened::AttemptFailed { step, attempt, detail, next_attempt_at, .. } => {
            let next = next_attempt_at.map(|at| format!("; next at {}", time(at))).unwrap_or_default();
            format!("{step} attempt {attempt}: {detail}{next}")
        }
        Happened::Failed { code, detail, .. } => format!("{code}: {detail}"),
        Happened::Acknowledged { accepted, reply, .. } => {
            format!("{}: {reply}", if *accepted { "positive" } else { "negative" })
        }
        Happened::Retried { operator, step, settled_namespace_id, .. } => {
            let settled =
                settled_namespace_id.as_ref().map(|namespace| format!(", as {namespace}")).unwrap_or_default();
            format!("{step}, by {operator}{settled}")
        }
        Happened::Cancelled { operator, step, reason, .. } => {
            format!("{step}, by {operator}{}", reason.as_ref().map(|it| format!(": {it}")).unwrap_or_default())
        }
        Happened::Erased { operator, reason, datasources, .. } => {
            let ids = Vec::from_iter(datasources.iter().map(|it| it.datasource_id.as_str())).join(", ");
            let points = if ids.is_empty() { String::new() } else { format!("readings of {}, ", shorten(&ids, 100)) };
            format!(
                "{points}by {operator}: {}",
                reason.as_deref().unwrap_or("another namespace, whose they were, has had them erased")
            )
        }
        Happened::Dismissed { operator, reason } => format!("by {operator}: {reason}"),
        Happened::Replayed { operator, original_message_id, replay_message_id, .. } => {
            format!("{original_message_id} as {replay_message_id}, by {operator}")
        }
    }
}

/// Why a delivery was planned. `config` is the version that decided it.
pub fn why_routed(delivery: &PlannedDelivery, namespace: &NamespaceId, config: &Config, message: &Message) -> String {
    let route =
        delivery.target.route.and_then(|index| Some((index, config.namespaces.get(namespace)?.routes.get(index)?)));
    let reason = match route {
        Some((index, route)) => {
            let condition = route.when.as_ref().map_or("no condition".to_owned(), |when| format!("when {when}"));
            format!("routes/{namespace}.json routes[{index}], {condition}")
        }
        None if message.resend().is_some() && message.only_pair().is_some() => {
            "it mends a delivery to this pair".to_owned()
        }
        None if message.only_pair().is_some() => "the replay named it".to_owned(),
        None => "no route matched, and `on_no_receiver` names it".to_owned(),
    };
    let switch = if delivery.qos == message.qos() { "" } else { "; EOIO, because its receiver gets several branches" };
    format!("{reason}{switch}")
}

pub fn queue_title(report: &QueueReport) -> String {
    let connection = or_dash(report.connection_id.as_ref());
    let side = match (report.step, &report.receiver) {
        (Step::Fetch, _) => return format!("fetch {} from {connection}", report.message_type),
        (Step::Acknowledge, _) => return "acknowledgements".to_owned(),
        (Step::Deliver, Some(receiver)) => format!("to {receiver}"),
        _ => "inbound".to_owned(),
    };
    report.queue_name.as_ref().map_or(format!("{side} (no order)"), |name| format!("{side}: {name}"))
}

/// The runbook's first step for a cause. Commands are in backticks.
pub fn remedy_for(message_type: &MessageTypeName, code: Code) -> Option<&'static str> {
    Some(match code {
        _ if message_type == MessageTypeName::stand_in() => {
            "Mend, complete or remove the file in its folder, and the next poll goes on. A cancellation gives the file up."
        }
        Code::ForeignDatasource if message_type == MessageTypeName::collected() => {
            "Run `gridpost reassign`, and it goes on without those readings. If the owners are wrong, correct them and retry."
        }
        Code::NoReceiver => "Add a route, run `gridpost apply`, and retry.",
        Code::UnknownDatasource => {
            "Add the datasource to its namespace, and it goes on by itself. Or run `gridpost retry ID --as NS`."
        }
        Code::ForeignDatasource => {
            "See whose its points are with `gridpost datasources who`. If that is right, run `gridpost reassign`, or else correct it and retry."
        }
        Code::MixedDatasources | Code::SpansOwners => {
            "See whose its points are with `gridpost datasources who`. Correct that and retry, or cancel it."
        }
        Code::NoDatasource | Code::NoIdentity | Code::BadConfiguration => "Correct the configuration, and retry.",
        Code::UnreadValues => "Correct the type's `time_series` or `value_element`, and retry.",
        Code::UnknownMessageType => "Look at its payload. Add its type, or a version of it, and retry.",
        Code::BadSignature => "Add its signer if you trust it, and retry. Otherwise cancel it.",
        Code::FetchFailed | Code::AckFailed => "Run `gridpost doctor` to test the hub, and retry when it answers.",
        Code::DeliveryFailed => "Mend what the receiver's answer names, and retry.",
        Code::ReceiverPaused => "Set the receiver's `enabled` to true, and run `gridpost apply`.",
        Code::ReceiverClosed => "It goes on by itself when the receiver opens.",
        Code::Collecting => "It goes by itself when it is due. A retry sends it now.",
        Code::ReceiverDown => "It goes on by itself when the receiver answers. A retry probes at once.",
        Code::NoAnswer => "Ask the hub's operator. A retry sends it again.",
        _ => return None,
    })
}
