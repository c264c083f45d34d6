use std::collections::BTreeSet;

use anyhow::{Result, bail};
use gridpost_config::Config;
use gridpost_domain::{NamespaceId, ReceiverId, counted};
use gridpost_ledger::Message;
use gridpost_ledger::commands::Replayed;
use gridpost_operator::{Operator, search};

use super::mend::{Selected, select};
use crate::arguments::ReplayArguments;
use crate::exit::{Exit, Misuse};
use crate::lines::ReplayLine;
use crate::output::{Output, confirm};
use crate::progress::Progress;
use crate::stack::Stack;

pub async fn run(
    out: &Output,
    stack: &Stack,
    ReplayArguments { mut selection, to, dry_run, run, yes }: ReplayArguments,
) -> Result<Exit> {
    let settings = stack.settings().await?;
    let name = stack.operator().await?;
    if let Some(pair) = to.as_ref().filter(|pair| settings.config.interface(pair).is_none()) {
        bail!(Misuse(format!("there is no interface {pair}; add it and run `gridpost apply`")));
    }
    let named = selection.filters.namespace.clone();
    if !selection.ids.is_empty() && to.is_some() {
        selection.filters.namespace = None;
    }
    let is_by_id = !selection.ids.is_empty();

    let operator = Operator { store: stack.store(), config: &settings.config, name: &name };
    let mut selected = Vec::new();
    match select(stack, selection).await? {
        Selected::Named(messages) => selected = messages,
        Selected::Matching(mut filter) => {
            filter.only_open = false;
            let mut found = Vec::new();
            search(&stack.services, &filter, |page| found.extend(page)).await?;
            for message in found {
                if operator.is_to_be_replayed(&filter, &message).await? {
                    selected.push(message);
                }
            }
        }
    }
    let mut originals = originals_of(stack, selected).await?;
    let audience = to.as_ref().map(|pair| Audience { config: &settings.config, receiver: &pair.receiver, named });
    if !is_by_id && let Some(audience) = audience.as_ref() {
        audience.narrow(&mut originals)?;
    }
    let question = format!("Send {} again?", counted(originals.len(), "message"));
    confirm(&question, yes || dry_run || is_by_id || originals.is_empty())?;
    let run = run.unwrap_or_else(|| format!("{:08x}", stack.store().clock.random() as u32));
    if !dry_run && originals.len() > 1 {
        eprintln!("If this is cut short, repeat it with --run {run}");
    }
    let progress = Progress::new("Replaying", originals.len());
    let mut count = 0;
    let mut exit = Exit::Good;
    for original in &originals {
        let objection = operator.objection_to_replaying(original, to.as_ref());
        let outcome = match objection.or_else(|| audience.as_ref()?.objection_to(original.namespace())) {
            Some(reason) => Some(Replayed::Refused(reason)),
            None if dry_run => None,
            None => Some(operator.replay(original.id(), to.as_ref(), &run).await?),
        };
        let (word, id, detail) = match outcome {
            None => ("would_replay", None, "would be replayed".to_owned()),
            Some(Replayed::As(id)) => ("replayed", Some(id), format!("replayed as {id}")),
            Some(Replayed::Refused(reason)) => ("refused", None, format!("not replayed: {reason}")),
        };
        count += usize::from(word != "refused");
        if word == "refused" && is_by_id {
            exit = Exit::Bad;
        }
        out.json(&ReplayLine { replay_of: original.id(), message_id: id, outcome: word, detail: &detail, run: &run });
        out.say(format!("{}  {detail}", original.id()));
        progress.advance(1);
    }
    drop(progress);
    out.say(format!("{} {}.", counted(count, "message"), if dry_run { "would be replayed" } else { "replayed" }));
    Ok(exit)
}

/// Whose messages `--to` may give a receiver.
struct Audience<'a> {
    config: &'a Config,
    receiver: &'a ReceiverId,
    /// By `--namespace`.
    named: Option<NamespaceId>,
}

impl Audience<'_> {
    fn includes(&self, namespace: &NamespaceId) -> bool {
        match &self.named {
            Some(named) => named == namespace,
            None => self.config.namespaces.get(namespace).is_some_and(|it| it.has_route_to(self.receiver)),
        }
    }

    fn is_open(&self) -> bool {
        self.named.is_none() && !self.config.namespaces.keys().any(|namespace| self.includes(namespace))
    }

    /// For what a filter has found.
    fn narrow(&self, found: &mut Vec<Message>) -> Result<()> {
        let receiver = self.receiver;
        if self.is_open() {
            bail!(Misuse(format!(
                "no namespace has a route to {receiver}; say whose messages it gets, with --namespace"
            )));
        }
        let count = found.len();
        found.retain(|message| self.includes(message.namespace()));
        if found.len() < count {
            let others = counted(count - found.len(), "message");
            eprintln!("This leaves out {others} of namespaces with no route to {receiver}.");
        }
        Ok(())
    }

    /// A receiver that is nobody's yet may be given any message by its id.
    fn objection_to(&self, namespace: &NamespaceId) -> Option<String> {
        if self.includes(namespace) || self.is_open() {
            return None;
        }
        Some(format!(
            "it is {namespace}'s; to give {} that namespace's data, pass --namespace {namespace}",
            self.receiver
        ))
    }
}

/// A branch stands for its original. Each comes once, in the order in which they first came.
async fn originals_of(stack: &Stack, selected: Vec<Message>) -> Result<Vec<Message>> {
    let (branches, mut originals): (Vec<_>, Vec<_>) =
        selected.into_iter().partition(|message| message.parent().is_some());
    let known: BTreeSet<_> = originals.iter().map(|message| message.id()).collect();
    let parents: BTreeSet<_> =
        branches.iter().filter_map(|branch| branch.parent()).filter(|id| !known.contains(id)).collect();
    let keys: Vec<_> = parents.into_iter().map(Message::key_of).collect();
    originals.extend(stack.store().get_many::<Message>(&keys).await?.into_iter().flatten());
    originals
        .sort_by_cached_key(|message| (message.rank().turn, message.received_at(), message.ordinal(), message.id()));
    originals.dedup_by_key(|message| message.id());
    Ok(originals)
}
