//! What needs an operator. `status` prints it, and the console links each line to its cause.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use gridpost_domain::{State, shorten};
use gridpost_ledger::{Misplaced, keys, until};
use gridpost_operator::health::{Backlog, Health, REFUSALS_SHOWN_FOR, ReceiverHealth, UntakenFile};
use gridpost_operator::{Expiry, Watch};
use gridpost_runtime::Pointer;
use serde::Serialize;

use crate::output::{age, time};
use crate::stack::Stack;

const LATE_POLL_SECONDS: u64 = 300;
const OLD_SECONDS: u64 = 3600;
const NAME_CHARS: usize = 120;
const NAMED_POINTS: usize = 5;
pub const NEEDS_REINDEX: &str =
    "`readings` and `reassign` do not know the messages from before the upgrade yet: run `gridpost reindex`.";
/// Each takes a call.
const DATED_SET_ASIDE: usize = 500;

#[derive(Serialize)]
pub struct Concern {
    /// With the next step. Commands are in backticks.
    pub text: String,
    /// The console's words for that step, and its page.
    link: Option<(&'static str, String)>,
}

pub struct Attention {
    pub health: Health,
    pub set_aside: usize,
    pub misplaced: Vec<Misplaced>,
    pub concerns: Vec<Concern>,
}

fn concern(text: String, label: &'static str, page: String) -> Concern {
    Concern { text, link: Some((label, page)) }
}

impl Attention {
    pub async fn read(stack: &Stack) -> Result<Self> {
        let config = &stack.settings().await?.config;
        let data = &stack.services.data;
        let health = Health::read(stack.store(), config, usize::MAX).await?;
        let mut concerns = Vec::new();
        if health.config_version == 0 {
            concerns
                .push(Concern { text: "There is no configuration yet: run `gridpost apply DIR`.".into(), link: None });
        }
        concerns.extend(health.namespaces.iter().flat_map(|(id, backlog)| of_namespace(id.as_str(), backlog)));
        concerns.extend(of_hubs(&health));
        concerns.extend(of_folders(&health));
        concerns.extend(health.receivers.iter().filter_map(of_receiver));
        for (watch, count) in Watch::last_counts(stack.store(), config).await? {
            let Some(count) = count.filter(|count| watch.is_alarming(count)) else { continue };
            let namespace = watch.namespace;
            let name = watch.message_type;
            let day = count.of.day;
            let text = format!(
                "{} of the {} point(s) of {namespace} lack {name} for {day}: see `gridpost missing --namespace {namespace} --type {name}`.",
                count.points - count.complete,
                count.points
            );
            concerns.push(concern(text, "See which", format!("missing?namespace={namespace}&type={name}&day={day}")));
        }
        let misplaced: Vec<Misplaced> = stack.store().all_in(Misplaced::PARTITION.to_owned()).await?;
        concerns.extend(of_misplaced(&misplaced));
        if Pointer::read(stack.store()).await?.lacks_earlier_points() {
            concerns.push(Concern { text: NEEDS_REINDEX.to_owned(), link: None });
        }
        for (namespace, since) in Expiry::lagging(stack.store(), config).await? {
            let text = format!(
                "The `keep_for` of {namespace} has not been carried out since {}: see the log of {}-expire.",
                time(since),
                stack.resources.stack
            );
            concerns.push(Concern { text, link: None });
        }
        let set_aside = data.list(keys::SET_ASIDE, "").await?;
        let times = futures::stream::iter(set_aside.iter().take(DATED_SET_ASIDE)).map(|key| data.written_at(key));
        if let Some(oldest) = times.buffer_unordered(16).try_collect::<Vec<_>>().await?.into_iter().flatten().min() {
            let text = format!(
                "{} unreadable queue message(s) were set aside in s3://{}/{}, the oldest {}{} ago.",
                set_aside.len(),
                stack.resources.data_bucket,
                keys::SET_ASIDE,
                if set_aside.len() > DATED_SET_ASIDE { "at least " } else { "" },
                age(until(oldest, stack.store().now()).as_secs())
            );
            concerns.push(Concern { text, link: None });
        }
        Ok(Self { health, set_aside: set_aside.len(), misplaced, concerns })
    }
}

fn of_namespace(namespace: &str, backlog: &Backlog) -> Vec<Concern> {
    let mut concerns = Vec::new();
    let queues = format!("queues?namespace={namespace}");
    let messages = |filter: &str| format!("messages?namespace={namespace}&{filter}");
    if backlog.failed > 0 {
        let text = format!("{namespace} has {} failed message(s): see `gridpost queues`.", backlog.failed);
        concerns.push(concern(text, "See why", queues));
    } else if backlog.oldest_unfinished_seconds > OLD_SECONDS {
        let text = format!(
            "{namespace} has a message of {} ago: see `gridpost queues`.",
            age(backlog.oldest_unfinished_seconds)
        );
        concerns.push(concern(text, "See why", queues));
    }
    if backlog.refused > 0 {
        let text = format!(
            "A hub has refused {} message(s) of {namespace} in the last {} hours: see `gridpost messages --state refused`.",
            backlog.refused,
            REFUSALS_SHOWN_FOR.as_secs() / 3600
        );
        concerns.push(concern(text, "See them", messages("state=refused")));
    }
    if backlog.unheard > 0 {
        let text = format!(
            "{namespace} has {} rejected message(s) whose sender was not told: see `gridpost messages --unheard`, \
             and replay each or dismiss it with `gridpost cancel ID --reason TEXT`.",
            backlog.unheard
        );
        concerns.push(concern(text, "See them", messages("kind=unheard")));
    }
    if backlog.acknowledgements_failed > 0 {
        let count = backlog.acknowledgements_failed;
        let text = format!("{namespace} has {count} failed acknowledgement(s): see `gridpost messages --ack failed`.");
        concerns.push(concern(text, "See them", messages("kind=owes-ack&ack=failed")));
    } else if backlog.oldest_acknowledgement_seconds > OLD_SECONDS {
        let oldest = age(backlog.oldest_acknowledgement_seconds);
        let text =
            format!("{namespace} owes an acknowledgement of {oldest} ago: see `gridpost messages --ack pending`.");
        concerns.push(concern(text, "See them", messages("kind=owes-ack")));
    }
    concerns
}

fn of_misplaced(all: &[Misplaced]) -> Option<Concern> {
    let readings: u64 = all.iter().map(|misplaced| misplaced.readings).sum();
    let named =
        all.iter().take(NAMED_POINTS).map(|misplaced| format!("{} of {}", misplaced.readings, misplaced.datasource_id));
    let mut points = Vec::from_iter(named).join(", ");
    if all.len() > NAMED_POINTS {
        points += &format!(", and those of {} more points", all.len() - NAMED_POINTS);
    }
    let text = format!("{readings} reading(s) were routed under other owners ({points}): run `gridpost reassign`.");
    (!all.is_empty()).then_some(Concern { text, link: None })
}

fn of_hubs(health: &Health) -> Vec<Concern> {
    let mut concerns = Vec::new();
    for poll in health.polls.iter().filter(|poll| poll.enabled) {
        let lateness =
            (poll.overdue_seconds > LATE_POLL_SECONDS).then(|| format!("it is {} late", age(poll.overdue_seconds)));
        let Some(why) = poll.last_error.clone().or(lateness) else { continue };
        let namespace = &poll.namespace_id;
        let connection = &poll.connection_id;
        let text = format!("Polling {namespace} on {connection} does not work ({why}): run `gridpost doctor`.");
        concerns.push(concern(text, "See the connection", "hubs".to_owned()));
    }
    for (connection, since) in &health.hubs_down {
        let text = format!(
            "The hub of {connection} has taken no acknowledgement since {}; they follow by themselves.",
            time(*since)
        );
        concerns.push(concern(text, "See the hub", "hubs".to_owned()));
    }
    concerns
}

/// Only the first file of a folder can have failed, since the others' stand-ins wait behind it.
fn of_folders(health: &Health) -> Vec<Concern> {
    let mut concerns = Vec::new();
    for file in health.untaken_files.iter().filter(|file| file.state == State::Failed) {
        let UntakenFile { connection_id, name, message_id, detail, .. } = file;
        let text = format!(
            "{} on {connection_id} cannot be taken, and ordered messages wait behind it ({}). Mend or remove the file, \
             or give it up with `gridpost cancel {message_id}`.",
            shorten(name, NAME_CHARS),
            detail.as_deref().unwrap_or_default(),
        );
        concerns.push(concern(text, "See the file", format!("messages/{message_id}")));
    }
    for poll in health.polls.iter().filter(|poll| poll.enabled) {
        let Some(why) = &poll.unremoved else { continue };
        let text = format!(
            "The folder of {} fills up ({why}). Let gridpost write there, or set its `after` to \"keep\".",
            poll.connection_id
        );
        concerns.push(concern(text, "See the folder", "hubs".to_owned()));
    }
    concerns
}

fn of_receiver(
    ReceiverHealth { receiver, paused, down_since, interfaces_down, waiting, .. }: &ReceiverHealth,
) -> Option<Concern> {
    let mut text = match (paused, down_since) {
        (true, _) => format!("Receiver {receiver} is paused, and its messages hold."),
        (_, Some(since)) => format!(
            "Receiver {receiver} has been down since {} ({}); its backlog follows by itself.",
            time(*since),
            Vec::from_iter(interfaces_down.iter().map(|it| it.as_str())).join(", ")
        ),
        _ => return None,
    };
    let backlogs = Vec::from_iter(waiting.iter().map(|(namespace, count)| format!("{count} of {namespace}")));
    if backlogs.is_empty() {
        return Some(Concern { text, link: None });
    }
    text += &format!(" Waiting: {}.", backlogs.join(", "));
    Some(concern(text, "See what waits", format!("queues?receiver={receiver}")))
}
