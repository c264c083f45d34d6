//! What needs an operator, in words. `status` prints it with a command for each line, and the console with a link.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use gridpost_config::Config;
use gridpost_domain::{Code, MessageTypeName, NamespaceId, ReceiverId, counted, shorten};
use gridpost_ledger::{Misplaced, keys, until};
use gridpost_operator::health::{Health, PollHealth, REFUSALS_SHOWN_FOR};
use gridpost_operator::{Attention, Concern, DayCount, Holdup, Rejections, Stuck};
use jiff::Timestamp;
use serde::Serialize;

use crate::output::{age, time};
use crate::stack::Stack;

const NAME_CHARS: usize = 120;
const DETAIL_CHARS: usize = 300;
const NAMED: usize = 5;
pub const NEEDS_REINDEX: &str =
    "`readings` and `reassign` do not know the messages from before the upgrade yet: run `gridpost reindex`.";
/// Each takes a call.
const DATED_SET_ASIDE: usize = 500;

#[derive(Serialize)]
pub struct Line {
    text: String,
    /// For a terminal. Commands are in backticks.
    advice: Option<String>,
    /// What the console has in its place: a button's words, and its page.
    link: Option<(&'static str, String)>,
}

pub struct Status {
    pub counted_at: Timestamp,
    pub health: Health,
    pub set_aside: usize,
    pub misplaced: Vec<Misplaced>,
    pub rejections: Rejections,
    pub concerns: Vec<Line>,
    /// What is worth knowing, and needs no operator.
    pub notes: Vec<Line>,
}

impl Line {
    fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), advice: None, link: None }
    }

    fn advising(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    fn linking(self, label: &'static str, page: impl Into<String>) -> Self {
        Self { link: Some((label, page.into())), ..self }
    }

    pub fn for_terminal(&self) -> String {
        self.advice.as_ref().map_or(self.text.clone(), |advice| format!("{} {advice}", self.text))
    }
}

impl Status {
    pub async fn read(stack: &Stack) -> Result<Self> {
        let config = &stack.settings().await?.config;
        let (attention, rejections) =
            futures::try_join!(Attention::read(stack.store(), config, usize::MAX), Rejections::read(stack.store()))?;
        let Attention { counted_at, health, concerns } = attention;
        let words = Words { config, health: &health, stack: &stack.resources.stack };
        let mut lines = Vec::from_iter(concerns.iter().map(|concern| words.line_for(concern)));
        let set_aside = stack.services.data.list(keys::SET_ASIDE, "").await?;
        lines.extend(of_set_aside(stack, &set_aside).await?);
        let misplaced =
            concerns.into_iter().find_map(|it| if let Concern::Misplaced(all) = it { Some(all) } else { None });
        Ok(Self {
            counted_at,
            set_aside: set_aside.len(),
            misplaced: misplaced.unwrap_or_default(),
            concerns: lines,
            notes: notes_on(&health, &rejections),
            rejections,
            health,
        })
    }
}

struct Words<'a> {
    config: &'a Config,
    health: &'a Health,
    stack: &'a str,
}

impl Words<'_> {
    fn line_for(&self, concern: &Concern) -> Line {
        match concern {
            Concern::NoConfiguration => Line::new("There is no configuration yet: run `gridpost apply DIR`."),
            Concern::Stuck(stuck) => self.of_stuck(stuck),
            Concern::Paused(receiver) => {
                Line::new(format!("Receiver {receiver} is paused, and its messages will hold."))
            }
            Concern::Refused(namespace, count) => {
                let (messages, hours) = (counted(count, "message"), REFUSALS_SHOWN_FOR.as_secs() / 3600);
                Line::new(format!("A hub has refused {messages} of {namespace} in the last {hours} hours."))
                    .advising("See `gridpost messages --state refused`.")
                    .linking("See them", format!("messages?namespace={namespace}&state=refused"))
            }
            Concern::Unheard(namespace, count) => {
                Line::new(format!("{namespace} has {} whose sender was not told.", counted(count, "rejected message")))
                    .advising(
                        "See `gridpost messages --unheard`, and replay each or dismiss it with \
                         `gridpost cancel ID --reason TEXT`.",
                    )
                    .linking("See them", format!("messages?namespace={namespace}&kind=unheard"))
            }
            Concern::Polling(poll) => of_poll(poll),
            Concern::FolderFillsUp(connection, why) => Line::new(format!(
                "The folder of {connection} fills up ({why}). Let gridpost write there, or set its `after` to \"keep\"."
            ))
            .linking("See the folder", "hubs"),
            Concern::MissingData(count) => of_missing_data(count),
            Concern::Misplaced(all) => of_misplaced(all),
            Concern::NeedsReindex => Line::new(NEEDS_REINDEX),
            Concern::KeepForLags(namespace, since) => Line::new(format!(
                "The `keep_for` of {namespace} has not been carried out since {}: see the log of {}-expire.",
                time(*since),
                self.stack
            )),
        }
    }

    fn of_stuck(&self, stuck: &Stuck) -> Line {
        // The cause says how the receiver stands now. These details only say how it stood.
        let detail = match stuck.blocker.code {
            Some(Code::ReceiverPaused | Code::ReceiverClosed) => None,
            _ => stuck.blocker.detail.as_deref().map(|it| shorten(it.trim_end_matches('.'), DETAIL_CHARS)),
        };
        let text = format!(
            "{}{}. Waiting: {}, the oldest for {}.",
            self.cause_of(stuck),
            detail.map(|detail| format!(": {detail}")).unwrap_or_default(),
            by_namespace(&stuck.namespaces),
            age(stuck.oldest.as_secs())
        );
        let line = Line::new(text).advising("See `gridpost queues`.");
        let blocker = stuck.blocker.message_id;
        let queues = match Vec::from_iter(stuck.namespaces.keys())[..] {
            [only] => format!("queues?namespace={only}"),
            _ => "queues".to_owned(),
        };
        match &stuck.holdup {
            Holdup::Failure { message_type: Some(name), .. } if name == MessageTypeName::stand_in() => line
                .advising(format!("Mend or remove the file, or give it up with `gridpost cancel {blocker}`."))
                .linking("See the file", format!("messages/{blocker}")),
            Holdup::Failure { code: Some(Code::UnknownDatasource), .. } => {
                line.linking("Find it an owner", format!("messages/{blocker}"))
            }
            Holdup::Failure { .. } | Holdup::Routing(_) | Holdup::Mailbox(_) => line.linking("See why", queues),
            Holdup::Receiver(receiver) => line.linking("See what waits", format!("queues?receiver={receiver}")),
            Holdup::Verdict => line.advising("Run `gridpost doctor`.").linking("See them", "messages?state=awaiting"),
            Holdup::FailedAcknowledgement => line
                .advising("See `gridpost messages --ack failed`.")
                .linking("See them", "messages?kind=owes-ack&ack=failed"),
            Holdup::Acknowledgement => {
                line.advising("See `gridpost messages --ack pending`.").linking("See them", "messages?kind=owes-ack")
            }
        }
    }

    fn cause_of(&self, stuck: &Stuck) -> String {
        let count = stuck.count() - stuck.behind;
        let file = self.health.untaken_files.iter().find(|file| file.message_id == stuck.blocker.message_id);
        match &stuck.holdup {
            _ if let Some(file) = file => {
                format!("{} on {} cannot be taken", shorten(&file.name, NAME_CHARS), file.connection_id)
            }
            Holdup::Failure { code, receiver, mailbox, message_type } => {
                let is_file = message_type.as_ref() == Some(MessageTypeName::collected());
                let messages = counted(count, if is_file { "collected file" } else { "message" });
                let to = receiver.as_ref().map(|receiver| format!(" for {receiver}")).unwrap_or_default();
                let from = mailbox.as_ref().map(|connection| format!(" on {connection}")).unwrap_or_default();
                format!("{messages}{from}{to} failed{}", code.map(|code| format!(" with `{code}`")).unwrap_or_default())
            }
            Holdup::FailedAcknowledgement => format!("{} failed", counted(count, "acknowledgement")),
            Holdup::Receiver(receiver) => self.state_of_receiver(receiver, stuck),
            Holdup::Mailbox(Some(connection)) => format!("Fetching from {connection} is held up"),
            Holdup::Mailbox(None) => "Fetching is behind".to_owned(),
            Holdup::Routing(_) => "Routing is held up".to_owned(),
            Holdup::Verdict => "A hub's verdict is late, and polling cannot tell whether it has come".to_owned(),
            Holdup::Acknowledgement => match self.health.hubs_down.first_key_value() {
                Some((connection, since)) => {
                    format!("The hub of {connection} has taken no acknowledgement since {}", time(*since))
                }
                None => "Acknowledgements are held up".to_owned(),
            },
        }
    }

    fn state_of_receiver(&self, receiver: &ReceiverId, stuck: &Stuck) -> String {
        let health = self.health.receiver(receiver);
        let rate = self.config.receivers.get(receiver).and_then(|it| it.rate);
        let state = match (health, stuck.blocker.code, rate) {
            (Some(health), ..) if health.paused => "is paused".to_owned(),
            (Some(health), ..) if let Some(since) = health.down_since => {
                let interfaces = Vec::from_iter(health.interfaces_down.iter().map(|it| it.as_str()));
                format!("has been down since {} ({})", time(since), interfaces.join(", "))
            }
            (_, None | Some(Code::ReceiverBusy), Some(rate)) => format!("has a backlog behind its rate of {rate}"),
            (
                _,
                None | Some(Code::ReceiverBusy | Code::ReceiverPaused | Code::ReceiverClosed | Code::Collecting),
                _,
            ) => "has a backlog".to_owned(),
            _ => "does not take its messages".to_owned(),
        };
        format!("Receiver {receiver} {state}")
    }
}

/// The largest first.
fn by_namespace(counts: &BTreeMap<NamespaceId, usize>) -> String {
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    let mut named =
        Vec::from_iter(counts.iter().take(NAMED).map(|(namespace, count)| format!("{count} of {namespace}")));
    let rest: usize = counts.iter().skip(NAMED).map(|(_, count)| **count).sum();
    named.extend((rest > 0).then(|| format!("{rest} of others")));
    named.join(", ")
}

fn of_poll(PollHealth { namespace_id, connection_id, last_error, overdue_seconds, .. }: &PollHealth) -> Line {
    let why = last_error.clone().unwrap_or_else(|| format!("it is {} late", age(*overdue_seconds)));
    Line::new(format!("Polling {namespace_id} on {connection_id} does not work ({why})."))
        .advising("Run `gridpost doctor`.")
        .linking("See the connection", "hubs")
}

fn of_missing_data(DayCount { of, points, complete, counted_at, .. }: &DayCount) -> Line {
    let (namespace, name, day) = (&of.namespace, &of.message_type, of.day);
    Line::new(format!(
        "{namespace} lacks {name} of {day} for {} of its {}, as counted at {}.",
        points - complete,
        counted(points, "point"),
        time(*counted_at)
    ))
    .advising(format!("See `gridpost missing --namespace {namespace} --type {name}`."))
    .linking("See which", format!("missing?namespace={namespace}&type={name}&day={day}"))
}

fn of_misplaced(all: &[Misplaced]) -> Line {
    let readings: u64 = all.iter().map(|misplaced| misplaced.readings).sum();
    let named =
        all.iter().take(NAMED).map(|misplaced| format!("{} of {}", misplaced.readings, misplaced.datasource_id));
    let mut points = Vec::from_iter(named).join(", ");
    if all.len() > NAMED {
        points += &format!(", and those of {}", counted(all.len() - NAMED, "more point"));
    }
    Line::new(format!("{} went to another owner than today's dates give ({points}).", counted(readings, "reading")))
        .advising("Run `gridpost reassign`.")
        .linking("Reassign…", "reassign")
}

/// These hold no business data, and so `sweep` does not pay for a listing each minute to raise an alarm.
async fn of_set_aside(stack: &Stack, set_aside: &[String]) -> Result<Option<Line>> {
    let data = &stack.services.data;
    let times = futures::stream::iter(set_aside.iter().take(DATED_SET_ASIDE)).map(|key| data.written_at(key));
    let oldest = times.buffer_unordered(16).try_collect::<Vec<_>>().await?.into_iter().flatten().min();
    Ok(oldest.map(|oldest| {
        Line::new(format!(
            "s3://{}/{} has {} that gridpost has set aside, the oldest {}{} ago.",
            stack.resources.data_bucket,
            keys::SET_ASIDE,
            counted(set_aside.len(), "unreadable queue message"),
            if set_aside.len() > DATED_SET_ASIDE { "at least " } else { "" },
            age(until(oldest, stack.store().now()).as_secs())
        ))
    }))
}

fn notes_on(health: &Health, Rejections { since, causes }: &Rejections) -> Vec<Line> {
    let mut notes = Vec::new();
    for closed in health.receivers.iter().filter(|it| it.closed && !it.paused) {
        let receiver = &closed.receiver;
        let text = format!("Receiver {receiver} is within its closing hours.");
        notes.push(if closed.waiting.is_empty() {
            Line::new(text)
        } else {
            Line::new(format!("{text} Waiting: {}.", by_namespace(&closed.waiting)))
                .linking("See what waits", format!("queues?receiver={receiver}"))
        });
    }
    for (code, counts) in causes {
        let line = Line::new(format!("Rejected with `{code}` since {}: {}.", time(*since), by_namespace(counts)));
        notes.push(line.linking("See them", format!("messages?state=rejected&code={code}&since={since:.0}")));
    }
    notes
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use gridpost_operator::Blocker;

    use super::*;

    #[test]
    fn what_is_slow_to_fail_is_named_with_its_error_and_its_backlog() {
        let words = Words { config: &Config::default(), health: &Health::default(), stack: "gridpost" };
        let said_of = |holdup, code| {
            let message_id = "15c169df-51a6-4f0c-8d5b-2f6d0a1c9e11".parse().unwrap();
            let blocker = Blocker { message_id, code: Some(code), detail: Some("HTTP 503".into()) };
            let namespaces = BTreeMap::from([("sup_a".parse().unwrap(), 5)]);
            words.of_stuck(&Stuck { holdup, namespaces, behind: 4, oldest: Duration::from_secs(22 * 60), blocker }).text
        };
        let rest = "HTTP 503. Waiting: 5 of sup_a, the oldest for 22m.";
        let receiver = said_of(Holdup::Receiver("billing".parse().unwrap()), Code::DeliveryFailed);
        assert_eq!(receiver, format!("Receiver billing does not take its messages: {rest}"));
        let mailbox = said_of(Holdup::Mailbox(Some("mmc".parse().unwrap())), Code::FetchFailed);
        assert_eq!(mailbox, format!("Fetching from mmc is held up: {rest}"));
    }
}
