use anyhow::Result;

use crate::attention::{Line, Status};
use crate::exit::Exit;
use crate::lines::StatusLine;
use crate::output::{Output, age, or_dash, time};
use crate::stack::Stack;

pub async fn run(out: &Output, stack: &Stack) -> Result<Exit> {
    let Status { counted_at, health, set_aside, misplaced, rejections, concerns, notes } = Status::read(stack).await?;
    let attention = Vec::from_iter(concerns.iter().map(Line::for_terminal));
    out.json(&StatusLine {
        health: &health,
        stack: &stack.resources.stack,
        set_aside,
        misplaced: &misplaced,
        attention: &attention,
        rejected: &rejections,
        counted_at,
    });

    let (name, version) = (&stack.resources.stack, health.config_version);
    out.say_lines(format!("Stack {name}, configuration {version}, counted at {}\n ", time(counted_at)));
    let rows = health.namespaces.iter().map(|(namespace, it)| {
        let [queued, holding, waiting, awaiting, failed, acks] = [
            it.queued,
            it.holding,
            it.waiting,
            it.awaiting,
            it.failed,
            it.acknowledgements_pending + it.acknowledgements_failed,
        ]
        .map(|n| n.to_string());
        let oldest =
            or_dash((it.queued + it.holding + it.waiting + it.failed > 0).then(|| age(it.oldest_unfinished_seconds)));
        let polls = health.polls.iter().filter(|poll| poll.namespace_id == *namespace);
        let last_poll = polls.map(|poll| poll.last_success).min().map(|last| last.map_or("never".to_owned(), time));
        [namespace.to_string(), queued, holding, waiting, awaiting, failed, oldest, acks, or_dash(last_poll)]
    });
    out.table_sparing(
        &["LAST POLL", "AWAITING"],
        ["NAMESPACE", "QUEUED", "HOLDING", "WAITING", "AWAITING", "FAILED", "OLDEST", "ACKS OWED", "LAST POLL"],
        rows,
    );
    out.say_lines(if attention.is_empty() { " \nNothing needs attention." } else { " \nNeeds attention:" });
    for item in &attention {
        out.say_wrapped("- ", item);
    }
    if !notes.is_empty() {
        out.say_lines(" \nAlso:");
    }
    for note in &notes {
        out.say_wrapped("- ", &note.for_terminal());
    }
    Ok(Exit::Good)
}
