use anyhow::Result;

use crate::attention::Attention;
use crate::exit::Exit;
use crate::lines::StatusLine;
use crate::output::{Output, age, or_dash, time};
use crate::stack::Stack;

pub async fn run(out: &Output, stack: &Stack) -> Result<Exit> {
    let Attention { health, set_aside, misplaced, concerns } = Attention::read(stack).await?;
    let attention = Vec::from_iter(concerns.into_iter().map(|concern| concern.text));
    out.json(&StatusLine {
        health: &health,
        stack: &stack.resources.stack,
        set_aside,
        misplaced: &misplaced,
        attention: &attention,
    });

    out.say_lines(format!("Stack {}, configuration {}\n ", stack.resources.stack, health.config_version));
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
    out.table(
        ["NAMESPACE", "QUEUED", "HOLDING", "WAITING", "AWAITING", "FAILED", "OLDEST", "ACKS OWED", "LAST POLL"],
        rows,
    );
    out.say_lines(if attention.is_empty() { " \nNothing needs attention." } else { " \nNeeds attention:" });
    for item in &attention {
        out.say(format!("- {item}"));
    }
    Ok(Exit::Good)
}
