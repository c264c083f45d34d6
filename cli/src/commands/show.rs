use std::io::IsTerminal;

use anyhow::{Context, Result, bail};
use base64::Engine;
use gridpost_domain::{State, printable_json};
use gridpost_pipeline::ledger::Message;
use gridpost_pipeline::operator::{Filter, Found, Lookup, look_up, newest_originals};
use gridpost_pipeline::record::Record;
use serde_json::{Value, json};

use super::messages;
use crate::Verdict;
use crate::arguments::ShowArguments;
use crate::output::{Output, or_dash, printable, time};
use crate::stack::Stack;
use crate::stored::Object;
use crate::view::{cancellation_of, datasources_in_short, describe, message_json, reasons_of, state_with_code};

const LISTED_MATCHES: usize = 100;

pub async fn run(out: &Output, stack: &Stack, arguments: &ShowArguments) -> Result<Verdict> {
    let wanted = match arguments {
        ShowArguments { payload: true, .. } => Some(Object::Payload),
        ShowArguments { record: true, .. } => Some(Object::Record),
        ShowArguments { acknowledgement: true, .. } => Some(Object::Acknowledgement),
        ShowArguments { sent: true, .. } => Some(Object::Sent),
        _ => None,
    };
    let Some(message) = the_only_match(out, stack, &arguments.id, wanted.is_none()).await? else {
        return Ok(Verdict::Good);
    };
    let Some(part) = wanted else { return overview(out, stack, message).await };
    let blob = stack.object(&message, part).await?;
    let bytes = blob
        .with_context(|| format!("message {} has no {part}; it is {}", message.id, state_with_code(&message)))?
        .bytes;
    if arguments.record {
        out.bytes(format!("{}\n", printable_json(&String::from_utf8_lossy(&bytes))).as_bytes());
    } else if out.is_json {
        let base64 = base64::engine::general_purpose::STANDARD.encode(&bytes);
        out.json(
            &json!({ "message_id": message.id, part.to_string(): String::from_utf8_lossy(&bytes), "base64": base64 }),
        );
    } else if std::io::stdout().is_terminal() {
        out.say_lines(String::from_utf8_lossy(&bytes).replace('\t', "    "));
    } else {
        out.bytes(&bytes);
    }
    Ok(Verdict::Good)
}

/// `None` where several have this key, and have been listed.
async fn the_only_match(out: &Output, stack: &Stack, id: &str, may_list: bool) -> Result<Option<Message>> {
    let (mut found, is_key, has_more) = match look_up(&stack.services, &*stack.settings().await?, id).await? {
        Lookup::Named(messages) => (messages, false, false),
        Lookup::Matching(filter) => {
            let (messages, has_more) = newest_originals(&stack.services, &filter, LISTED_MATCHES).await?;
            (messages, true, has_more)
        }
    };
    match found.len() {
        0 => {
            let caveats = stack.review(&Filter { key: Some(id.to_owned()), ..Filter::default() }).await?;
            let remedy = "look for it with `gridpost messages`, or try `gridpost evidence` if it is old";
            bail!(
                "there is no message `{id}` in the ledger; {}",
                [vec![remedy.to_owned()], caveats].concat().join(". ")
            )
        }
        1 => Ok(found.pop()),
        count if is_key && may_list => {
            found.iter().rev().for_each(|message| out.json(&message_json(message)));
            out.table(messages::HEADER, found.iter().rev().map(messages::row));
            out.aside(match has_more {
                true => format!("These are the last {count} that match; `gridpost messages` lists them all."),
                false => format!("{count} messages match; show one by its id."),
            });
            Ok(None)
        }
        count => {
            let ids = Vec::from_iter(found.iter().take(10).map(|message| message.id.to_string()));
            bail!("{count} messages match `{id}`; use one of our ids, such as {}", ids.join(", "))
        }
    }
}

/// The ledger keeps only the first datasources, and no fields unless the type has `search`.
async fn complete_from_record(stack: &Stack, message: &mut Message) -> Result<()> {
    let config = &stack.settings().await?.config;
    let found = config.config_set_of(message.namespace()).and_then(|set| set.message_types.get(&message.message_type));
    let has_fields = found.is_some_and(|it| it.versions.iter().any(|version| !version.fields.is_empty()));
    let is_wanted =
        has_fields && message.fields.is_empty() || message.count_datasources() != Some(message.datasources.len());
    if is_wanted
        && let Some(blob) = stack.object(message, Object::Record).await?
        && let Ok(Record { datasources, fields, .. }) = serde_json::from_slice(&blob.bytes)
    {
        (message.datasource_count, message.datasources, message.fields) = (datasources.len(), datasources, fields);
    }
    Ok(())
}

async fn overview(out: &Output, stack: &Stack, mut message: Message) -> Result<Verdict> {
    complete_from_record(stack, &mut message).await?;
    let found = Found::read(stack.store(), message).await?;
    let (blocker, replays) = (found.blocker(stack.store()).await?, found.replays());
    let Found { message, history, branches, parts, ack } = found;
    let ack_problem = ack.as_ref().and_then(|ack| ack.problem.as_ref());
    let mut line = message_json(&message);
    line["blocked_by"] = json!(blocker);
    line["replays"] = json!(replays);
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
    let unlisted = match message.count_datasources().map(|count| count - message.datasources.len()) {
        Some(0) => String::new(),
        Some(count) => format!(" and {count} more"),
        None => " and perhaps more".to_owned(),
    };
    let cancellation = cancellation_of(&message);
    let facts = [
        ("Message", Some(message.id.to_string())),
        ("Branch of", message.parent.map(|id| id.to_string())),
        ("Part of", message.part_of.map(|id| id.to_string())),
        ("Replay of", message.replay.as_ref().map(|replay| replay.of.to_string())),
        (
            "Replayed as",
            Some(Vec::from_iter(replays.iter().map(ToString::to_string)).join(", ")).filter(|it| !it.is_empty()),
        ),
        ("Supersedes", message.supersedes.map(|id| id.to_string())),
        ("Answer to", message.answer_to.map(|id| id.to_string())),
        ("Hub id", message.hub().map(|hub| format!("{} on {}", hub.hub_id, hub.connection))),
        ("Namespace", Some(format!("{}{}", message.namespace(), polled.unwrap_or_default()))),
        ("Type", Some(format!("{}, {}", message.message_type, message.qos))),
        ("Queue name", message.queue_name.as_ref().map(ToString::to_string)),
        ("Datasources", Some(message.datasources.join(", ") + &unlisted).filter(|ids| !ids.is_empty())),
        ("To", message.pair.as_ref().map(|pair| format!("{pair}, {} attempt(s)", message.attempts()))),
        ("State", Some(state_with_code(&message))),
        ("Cancelled by", cancellation.map(|(operator, _)| operator.to_owned())),
        ("Because", cancellation.and_then(|(_, reason)| reason).map(str::to_owned)),
        (
            if cancellation.is_some() { "Was stuck on" } else { "Because" },
            message.problem.as_ref().map(|problem| problem.detail.clone()),
        ),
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
    for (name, value) in &message.fields {
        out.say(format!("{:<16} {name} = {}", "Field", or_dash(value.as_ref())));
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
