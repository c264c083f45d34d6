use std::collections::BTreeMap;
use std::io::IsTerminal;

use anyhow::{Context, Result, bail};
use base64::Engine;
use gridpost_decide::record::Record;
use gridpost_domain::{MessageId, State, counted, printable_json};
use gridpost_ledger::{Erased, Message};
use gridpost_operator::{Filter, Found, Lookup, Originals, look_up, newest_originals};
use gridpost_xml::Payload;

use super::{messages, show_point};
use crate::arguments::ShowArguments;
use crate::exit::{Exit, Misuse};
use crate::lines::{MessageLine, ObjectLine, ShowLine};
use crate::output::{Output, or_dash, time};
use crate::remarks::remarks_on;
use crate::stack::Stack;
use crate::stored::Object;
use crate::view::{
    cancellation_of, datasources_in_short, details_within, name_of, reasons_of, remedy_for, state_with_code,
};

const LISTED_MATCHES: usize = 100;

pub async fn run(out: &Output, stack: &Stack, arguments: &ShowArguments) -> Result<Exit> {
    let wanted = match arguments {
        ShowArguments { payload: true, .. } => Some(Object::Payload),
        ShowArguments { record: true, .. } => Some(Object::Record),
        ShowArguments { acknowledgement: true, .. } => Some(Object::Acknowledgement),
        ShowArguments { sent: true, .. } => Some(Object::Sent),
        _ => None,
    };
    let lookup = look_up(&stack.services, &*stack.settings().await?, &arguments.id).await?;
    if let Lookup::Matching(filter) = &lookup
        && let Some(point) = filter.datasource.as_ref().filter(|_| wanted.is_none() && !out.is_json)
    {
        return show_point::run(out, stack, point, arguments).await;
    }
    let Some(message) = the_only_match(out, stack, &arguments.id, lookup, wanted.is_none()).await? else {
        return Ok(Exit::Good);
    };
    let Some(part) = wanted else { return overview(out, stack, message).await };
    let blob = stack.object(&message, part).await?;
    let standing =
        if message.erased() == Some(Erased::Wholly) { "erased".to_owned() } else { state_with_code(&message) };
    let bytes = blob.with_context(|| format!("message {} has no {part}; it is {standing}", message.id()))?.bytes;
    if arguments.record {
        out.bytes(format!("{}\n", printable_json(&String::from_utf8_lossy(&bytes))).as_bytes());
    } else if out.is_json {
        let base64 = base64::engine::general_purpose::STANDARD.encode(&bytes);
        let text = BTreeMap::from([(part.to_string(), String::from_utf8_lossy(&bytes).into_owned())]);
        out.json(&ObjectLine { message_id: message.id(), text, base64 });
    } else if std::io::stdout().is_terminal() && Payload::new(&bytes).is_bare_archive() {
        bail!(Misuse(format!("it is an archive of {} bytes; send the output to a file", bytes.len())));
    } else if std::io::stdout().is_terminal() {
        out.say_lines(String::from_utf8_lossy(&bytes).replace('\t', "    "));
    } else {
        out.bytes(&bytes);
    }
    Ok(Exit::Good)
}

/// `None` where several have this key, and have been listed.
async fn the_only_match(
    out: &Output,
    stack: &Stack,
    id: &str,
    lookup: Lookup,
    may_list: bool,
) -> Result<Option<Message>> {
    let (mut found, is_key, has_more) = match lookup {
        Lookup::Named(messages) => (messages, false, false),
        Lookup::Matching(filter) => {
            let Originals { messages, has_more } = newest_originals(&stack.services, &filter, LISTED_MATCHES).await?;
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
            for message in found.iter().rev() {
                out.json(&MessageLine::of(message));
            }
            messages::print_table(out, found.iter().rev().map(messages::row));
            out.aside(if has_more {
                format!("These are the last {count} that match; `gridpost messages` lists them all.")
            } else {
                format!("{count} messages match; show one by its id.")
            });
            Ok(None)
        }
        count => {
            let ids = Vec::from_iter(found.iter().take(10).map(|message| message.id().to_string()));
            bail!("{count} messages match `{id}`; use one of our ids, such as {}", ids.join(", "))
        }
    }
}

/// Its record, if that has more than the ledger: which keeps only the first datasources, and no fields without `search`.
async fn completing_record(stack: &Stack, message: &Message) -> Result<Option<Record>> {
    let config = &stack.settings().await?.config;
    let found = config.config_set_of(message.namespace()).and_then(|set| set.message_types.get(message.message_type()));
    let has_fields = found.is_some_and(|it| it.versions.iter().any(|version| !version.fields.is_empty()));
    let lacks_fields = has_fields && message.fields().is_empty();
    if !lacks_fields && message.datasource_count() == Some(message.datasources().len()) {
        return Ok(None);
    }
    let blob = stack.object(message, Object::Record).await?;
    Ok(blob.and_then(|blob| serde_json::from_slice(&blob.bytes).ok()))
}

async fn overview(out: &Output, stack: &Stack, message: Message) -> Result<Exit> {
    let record = completing_record(stack, &message).await?;
    let found = Found::read(stack.store(), message).await?;
    let blocker = found.blocker(stack.store()).await?;
    let mut line = MessageLine::of(&found.message);
    if let Some(record) = &record {
        line = line.completed_from(record);
    }
    out.json(&ShowLine {
        message: &line,
        blocked_by: blocker,
        replays: found.replays(),
        history: &found.history,
        branches: MessageLine::all(&found.branches),
        parts: MessageLine::all(&found.parts),
        files: MessageLine::all(&found.files),
        collected_in: MessageLine::all(&found.collected_in),
        ack_detail: found.ack_problem().map(|problem| problem.detail.as_str()),
    });
    say_facts(out, &found, &line, blocker);
    for remark in remarks_on(stack, &found).await? {
        out.say_wrapped(&format!("{:<17}", "Note"), &remark.text);
    }
    say_tables(out, &found);
    Ok(Exit::Good)
}

fn say_facts(out: &Output, found: &Found, line: &MessageLine<'_>, blocker: Option<MessageId>) {
    let message = &found.message;
    let replays = found.replays();
    let ack_problem = found.ack_problem();

    let polled = (*message.namespace() != message.polled().0).then(|| format!(" (polled as {})", message.polled().0));
    let next_step = match message.state() {
        State::Awaiting => message.answer_due_at().map(|due| format!("the hub's verdict is due by {}", time(due))),
        State::Refused => Some("correct the document, and submit it again".to_owned()),
        State::Failed if message.is_stand_in() => Some(format!(
            "mend or remove the file in its folder, or give it up with `gridpost cancel {}`",
            message.id()
        )),
        State::Failed => {
            Some(format!("mend the cause and run `gridpost retry {0}`, or `gridpost cancel {0}`", message.id()))
        }
        State::Holding if let Some(problem) = message.problem() => {
            remedy_for(message.message_type(), problem.code).map(str::to_owned)
        }
        State::Waiting if let Some(work) = message.phase().work() => {
            work.next_attempt_at().map(|due| format!("another attempt at {}", time(due)))
        }
        _ => blocker.map(|id| format!("it follows {id}; see `gridpost show {id}`")),
    };
    let unlisted = match line.datasource_count.map(|count| count - line.datasources.len()) {
        Some(0) => String::new(),
        Some(count) => format!(" and {count} more"),
        None => " and perhaps more".to_owned(),
    };
    let cancellation = cancellation_of(message);
    let facts = [
        ("Message", Some(message.id().to_string())),
        ("Branch of", message.parent().map(|id| id.to_string())),
        ("Part of", message.part_of().map(|id| id.to_string())),
        ("From archive", message.packed().map(|packed| format!("{}, as {}", packed.archive_id, packed.name))),
        ("Replay of", message.replay().map(|replay| replay.of.to_string())),
        (
            "Replayed as",
            Some(Vec::from_iter(replays.iter().map(ToString::to_string)).join(", ")).filter(|it| !it.is_empty()),
        ),
        ("Supersedes", message.supersedes().map(|id| id.to_string())),
        ("Answer to", message.answer_to().map(|id| id.to_string())),
        ("Hub id", message.hub().map(|hub| format!("{} on {}", hub.hub_id, hub.connection))),
        ("Namespace", Some(format!("{}{}", message.namespace(), polled.unwrap_or_default()))),
        ("Type", Some(format!("{}, {}", message.message_type(), message.qos()))),
        ("Readings of", message.collected_file().map(|file| file.message_type.to_string())),
        ("Queue name", message.queue_name().map(ToString::to_string)),
        ("Datasources", Some(line.datasources.join(", ") + &unlisted).filter(|ids| !ids.is_empty())),
        ("To", message.pair().map(|pair| format!("{pair}, {}", counted(message.attempts(), "attempt")))),
        ("State", Some(state_with_code(message))),
        ("Erased", message.erased().map(|erased| format!("{erased}; see `gridpost evidence {}`", message.id()))),
        ("Cancelled by", cancellation.map(|by| by.operator.to_owned())),
        ("Because", cancellation.and_then(|by| by.reason).map(str::to_owned)),
        (
            if cancellation.is_some() { "Was stuck on" } else { "Because" },
            message.problem().map(|problem| problem.detail.clone()),
        ),
        (
            "Answer",
            message.sent().and_then(|sent| {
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
            message
                .ack_state()
                .map(|state| ack_problem.map_or(state.to_string(), |it| format!("{state}: {}", it.detail))),
        ),
    ];
    for (name, value) in facts {
        if let Some(value) = value {
            out.say_wrapped(&format!("{name:<17}"), &value);
        }
    }
    for (name, value) in line.fields {
        out.say(format!("{:<16} {name} = {}", "Field", or_dash(value.as_ref())));
    }
}

fn say_tables(out: &Output, found: &Found) {
    let Found { message, history, branches, parts, files, collected_in, .. } = found;
    if let reasons @ [_, ..] = reasons_of(message) {
        out.say(" ");
        out.table(["CODE", "REASON"], reasons.iter().map(|reason| [reason.code.clone(), reason.text.clone()]));
    }
    if !history.is_empty() {
        out.say(" ");
        let rows =
            history.iter().map(|event| [time(event.at), name_of(&event.happened), details_within(history, event)]);
        out.table(["AT", "EVENT", "DETAILS"], rows);
    }
    if !parts.is_empty() {
        out.say(" ");
        let row = |it: &Message| {
            let id = it.id().to_string();
            let namespace = it.namespace().to_string();
            [id, namespace, datasources_in_short(it), or_dash(it.pair()), state_with_code(it)]
        };
        out.table(["PART", "NAMESPACE", "DATASOURCES", "TO", "STATE"], parts.iter().map(row));
    }
    if !files.is_empty() {
        out.say(" ");
        let row = |it: &Message| {
            let name = or_dash(it.packed().map(|packed| &packed.name));
            [it.id().to_string(), name, it.namespace().to_string(), state_with_code(it)]
        };
        out.table(["MESSAGE", "FILE", "NAMESPACE", "STATE"], files.iter().map(row));
    }
    if !collected_in.is_empty() {
        out.say(" ");
        let row = |it: &Message| {
            [it.id().to_string(), or_dash(it.collected_file().map(|file| time(file.due_at))), state_with_code(it)]
        };
        out.table(["IN FILE", "DUE", "STATE"], collected_in.iter().map(row));
    }
    if !branches.is_empty() {
        out.say(" ");
        let row = |it: &Message| {
            [
                it.id().to_string(),
                or_dash(it.pair()),
                it.qos().to_string(),
                state_with_code(it),
                it.attempts().to_string(),
            ]
        };
        out.table(["BRANCH", "TO", "QOS", "STATE", "TRIES"], branches.iter().map(row));
    }
}
