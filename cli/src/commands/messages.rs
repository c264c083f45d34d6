use anyhow::Result;
use gridpost_domain::shorten;
use gridpost_ledger::Message;
use gridpost_operator::{Filter, search};

use crate::arguments::Filters;
use crate::exit::Exit;
use crate::lines::MessageLine;
use crate::output::{Output, or_dash, time};
use crate::progress::Progress;
use crate::stack::Stack;
use crate::view::state_with_code;

pub fn print_table(out: &Output, rows: impl IntoIterator<Item = [String; 9]>) {
    let header = ["RECEIVED", "MESSAGE", "HUB ID", "NAMESPACE", "QOS", "TO", "STATE", "TRIES", "ACK"];
    out.table_sparing(&["TRIES", "QOS", "ACK", "HUB ID", "TO"], header, rows);
}

pub fn row(message: &Message) -> [String; 9] {
    let source = match (message.parent(), message.part_of()) {
        (Some(_), _) => Some("(branch)".to_owned()),
        _ if message.resend().is_some() => Some("(resend)".to_owned()),
        _ if message.is_withdrawal() => Some("(withdrawal)".to_owned()),
        _ if message.collected_file().is_some() => Some("(collected file)".to_owned()),
        (_, Some(_)) => Some("(part)".to_owned()),
        _ if message.replay().is_some() => Some("(replay)".to_owned()),
        _ if let Some(packed) = message.packed() => Some(shorten(&packed.name, 36)),
        _ => message.hub().map(|hub| shorten(&hub.hub_id, 36)),
    };
    [
        time(message.received_at()),
        message.id().to_string(),
        or_dash(source),
        message.namespace().to_string(),
        message.qos().to_string(),
        or_dash(message.pair()),
        state_with_code(message),
        message.attempts().to_string(),
        or_dash(message.ack_state()),
    ]
}

pub async fn run(out: &Output, stack: &Stack, filters: Filters) -> Result<Exit> {
    let filter = Filter::from(filters);
    for caveat in &stack.review(&filter).await? {
        eprintln!("{caveat}");
    }
    let mut rows = Vec::new();
    let progress = Progress::waiting("Searching");
    search(&stack.services, &filter, |page| {
        if out.is_json {
            page.iter().for_each(|message| out.json(&MessageLine::of(message)))
        } else {
            rows.extend(page.iter().map(row))
        }
    })
    .await?;
    drop(progress);
    if rows.is_empty() {
        out.say("No messages match.");
    } else {
        print_table(out, rows);
    }
    Ok(Exit::Good)
}
