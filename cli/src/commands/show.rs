use std::io::IsTerminal;

use anyhow::{Context, Result};
use base64::Engine;
use gridpost_domain::{MessageId, Qos, State, printable_json};
use gridpost_pipeline::keys;
use gridpost_pipeline::ledger::{Lane, Message, Stage};
use gridpost_pipeline::operator::Found;
use gridpost_pipeline::poll::waiting_to_be_fetched;
use serde_json::{Value, json};

use crate::Verdict;
use crate::arguments::ShowArguments;
use crate::output::{Output, or_dash, printable, time};
use crate::stack::Stack;
use crate::view::{datasources_in_short, describe, message_json, reasons_of, state_with_code};

pub async fn run(out: &Output, stack: &Stack, arguments: &ShowArguments) -> Result<Verdict> {
    let message = stack.message(&arguments.id).await?;
    let (part, key) = match arguments {
        ShowArguments { payload: true, .. } => ("payload", Some(message.payload_key())),
        ShowArguments { record: true, .. } => ("record", message.record_key()),
        ShowArguments { acknowledgement: true, .. } => {
            ("acknowledgement", Some(keys::acknowledgement(message.parent.unwrap_or(message.id))))
        }
        ShowArguments { sent: true, .. } => ("sent", message.sent.as_ref().map(|sent| sent.request_key.clone())),
        _ => return overview(out, stack, message).await,
    };
    let blob = match key {
        Some(key) => stack.services.data.get(&key).await?,
        None => None,
    };
    let bytes = blob
        .with_context(|| format!("message {} has no {part}; it is {}", message.id, state_with_code(&message)))?
        .bytes;
    if arguments.record {
        out.bytes(format!("{}\n", printable_json(&String::from_utf8_lossy(&bytes))).as_bytes());
    } else if out.is_json {
        let base64 = base64::engine::general_purpose::STANDARD.encode(&bytes);
        out.json(&json!({ "message_id": message.id, part: String::from_utf8_lossy(&bytes), "base64": base64 }));
    } else if std::io::stdout().is_terminal() {
        out.say_lines(String::from_utf8_lossy(&bytes).replace('\t', "    "));
    } else {
        out.bytes(&bytes);
    }
    Ok(Verdict::Good)
}

/// The message at the head of the lane in which this one holds.
pub async fn blocker_of(stack: &Stack, message: &Message) -> Result<Option<MessageId>> {
    if let (Stage::Fetch, State::Holding, Some(hub)) = (&message.stage, message.state, message.hub()) {
        let waiting = waiting_to_be_fetched(stack.store(), &hub.connection).await?;
        let head = waiting.iter().find(|it| it.qos == Qos::ExactlyOnceInOrder);
        return Ok(head.map(|head| head.id).filter(|head| *head != message.id));
    }
    let Some(place) = message.place.as_ref().filter(|_| message.state == State::Holding) else { return Ok(None) };
    let lane: Option<Lane> = stack.store().get(Lane::key_of(&place.lane)).await?;
    Ok(lane.and_then(|lane| lane.head).filter(|head| *head != message.id))
}

async fn overview(out: &Output, stack: &Stack, message: Message) -> Result<Verdict> {
    let Found { message, history, branches, parts, ack } = Found::read(stack.store(), message).await?;
    let blocker = blocker_of(stack, &message).await?;
    let ack_problem = ack.as_ref().and_then(|ack| ack.problem.as_ref());
    let mut line = message_json(&message);
    line["blocked_by"] = json!(blocker);
    line["history"] = json!(history);
    line["branches"] = branches.iter().map(message_json).collect::<Value>();
    line["parts"] = parts.iter().map(message_json).collect::<Value>();
    line["ack_detail"] = json!(ack_problem.map(|problem| &problem.detail));
    out.json(&line);

    let polled = (*message.namespace() != message.polled.0).then(|| format!(" (polled as {})", message.polled.0));
    let next_step = match message.state {
        State::Awaiting => message.answer_due_at().map(|due| format!("the hub's verdict is due by {}", time(due))),
        State::Refused => Some("correct the document, and submit it again".to_owned()),
        State::Failed => {
            Some(format!("mend the cause and run `gridpost retry {0}`, or `gridpost cancel {0}`", message.id))
        }
        State::Waiting if !message.is_parked => message.job.due.map(|due| format!("another attempt at {}", time(due))),
        _ => blocker.map(|id| format!("it follows {id}; see `gridpost show {id}`")),
    };
    let facts = [
        ("Message", Some(message.id.to_string())),
        ("Branch of", message.parent.map(|id| id.to_string())),
        ("Part of", message.part_of.map(|id| id.to_string())),
        ("Replay of", message.replay.as_ref().map(|replay| replay.of.to_string())),
        ("Supersedes", message.supersedes.map(|id| id.to_string())),
        ("Answer to", message.answer_to.map(|id| id.to_string())),
        ("Hub id", message.hub().map(|hub| format!("{} on {}", hub.hub_id, hub.connection))),
        ("Namespace", Some(format!("{}{}", message.namespace(), polled.unwrap_or_default()))),
        ("Type", Some(format!("{}, {}", message.message_type, message.qos))),
        ("Queue name", message.queue_name.as_ref().map(ToString::to_string)),
        ("Datasources", Some(message.datasources.join(", ")).filter(|ids| !ids.is_empty())),
        ("To", message.pair.as_ref().map(|pair| format!("{pair}, {} attempt(s)", message.attempts()))),
        ("State", Some(state_with_code(&message))),
        ("Because", message.problem.as_ref().map(|problem| problem.detail.clone())),
        (
            "Answer",
            message.sent.as_ref().and_then(|sent| {
                Some(format!(
                    "{}, by {}",
                    sent.answer?,
                    sent.answer_id.map_or("silence".to_owned(), |id| id.to_string())
                ))
            }),
        ),
        ("Next", next_step),
        (
            "Acknowledgement",
            message.ack.map(|state| ack_problem.map_or(state.to_string(), |it| format!("{state}: {}", it.detail))),
        ),
    ];
    for (name, value) in facts {
        value.inspect(|value| out.say(format!("{name:<16} {}", printable(value))));
    }
    if let reasons @ [_, ..] = reasons_of(&message) {
        out.say(" ");
        out.table(["CODE", "REASON"], reasons.iter().map(|reason| [reason.code.clone(), reason.text.clone()]));
    }
    if !history.is_empty() {
        out.say(" ");
        let rows = history.iter().map(|event| (event.at, describe(&event.happened)));
        out.table(["AT", "EVENT", "DETAILS"], rows.map(|(at, (name, details))| [time(at), name, details]));
    }
    if !parts.is_empty() {
        out.say(" ");
        let row = |it: &Message| {
            let (id, namespace) = (it.id.to_string(), it.namespace().to_string());
            [id, namespace, datasources_in_short(it), or_dash(it.pair.as_ref()), state_with_code(it)]
        };
        out.table(["PART", "NAMESPACE", "DATASOURCES", "TO", "STATE"], parts.iter().map(row));
    }
    if !branches.is_empty() {
        out.say(" ");
        let row = |it: &Message| {
            [
                it.id.to_string(),
                or_dash(it.pair.as_ref()),
                it.qos.to_string(),
                state_with_code(it),
                it.attempts().to_string(),
            ]
        };
        out.table(["BRANCH", "TO", "QOS", "STATE", "TRIES"], branches.iter().map(row));
    }
    Ok(Verdict::Good)
}
