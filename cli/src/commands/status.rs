use anyhow::Result;
use gridpost_pipeline::health::{Health, REFUSALS_SHOWN_FOR};
use gridpost_pipeline::keys;
use serde_json::json;

use crate::Verdict;
use crate::output::{Output, age, or_dash, time};
use crate::stack::Stack;

const LATE_POLL_SECONDS: u64 = 300;
const OLD_SECONDS: u64 = 3600;

/// What needs an operator, each with the next step.
pub fn attention(health: &Health) -> Vec<String> {
    let mut items = Vec::new();
    if health.config_version == 0 {
        items.push("There is no configuration yet: run `gridpost apply DIR`.".to_owned());
    }
    for (namespace, backlog) in &health.namespaces {
        if backlog.failed > 0 {
            items.push(format!("{namespace} has {} failed message(s): see `gridpost queues`.", backlog.failed));
        } else if backlog.oldest_unfinished_seconds > OLD_SECONDS {
            items.push(format!(
                "{namespace} has a message of {} ago: see `gridpost queues`.",
                age(backlog.oldest_unfinished_seconds)
            ));
        }
        if backlog.refused > 0 {
            items.push(format!(
                "A hub has refused {} message(s) of {namespace} in the last {} hours: see `gridpost messages --state refused`.",
                backlog.refused,
                REFUSALS_SHOWN_FOR.as_secs() / 3600
            ));
        }
        if backlog.acknowledgements_failed > 0 {
            items.push(format!(
                "{namespace} has {} failed acknowledgement(s): see `gridpost messages --ack failed`.",
                backlog.acknowledgements_failed
            ));
        }
    }
    for poll in health
        .polls
        .iter()
        .filter(|poll| poll.enabled && (poll.last_error.is_some() || poll.overdue_seconds > LATE_POLL_SECONDS))
    {
        let why = poll.last_error.clone().unwrap_or_else(|| format!("it is {} late", age(poll.overdue_seconds)));
        items.push(format!(
            "Polling {} on {} does not work ({why}): run `gridpost doctor`.",
            poll.namespace_id, poll.connection_id
        ));
    }
    for receiver in &health.receivers {
        match (receiver.paused, receiver.down_since) {
            (true, _) => items.push(format!("Receiver {} is paused, and its messages hold.", receiver.receiver)),
            (_, Some(since)) => items.push(format!(
                "Receiver {} has been down since {} ({}); its backlog follows by itself.",
                receiver.receiver,
                time(since),
                receiver.interfaces_down.iter().map(|it| it.as_str()).collect::<Vec<_>>().join(", ")
            )),
            _ => {}
        }
    }
    for (connection, since) in &health.hubs_down {
        items.push(format!(
            "The hub of {connection} has taken no acknowledgement since {}; they follow by themselves.",
            time(*since)
        ));
    }
    items
}

pub async fn run(out: &Output, stack: &Stack) -> Result<Verdict> {
    let health = Health::read(stack.store(), &stack.settings().await?.config, usize::MAX).await?;
    let set_aside = stack.services.data.list(keys::SET_ASIDE, "").await?.len();
    let mut attention = attention(&health);
    if set_aside > 0 {
        let place = format!("s3://{}/{}", stack.resources.data_bucket, keys::SET_ASIDE);
        attention.push(format!("{set_aside} unreadable queue message(s) were set aside in {place}."));
    }
    let mut line = json!(health);
    (line["stack"], line["set_aside"], line["attention"]) =
        (json!(stack.resources.stack), json!(set_aside), json!(attention));
    out.json(&line);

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
    attention.iter().for_each(|item| out.say(format!("- {item}")));
    Ok(Verdict::Good)
}
