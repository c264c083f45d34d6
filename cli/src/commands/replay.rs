use std::collections::BTreeSet;

use anyhow::{Result, bail};
use gridpost_domain::State;
use gridpost_pipeline::ledger::Message;
use gridpost_pipeline::operator::{Operator, Replayed, search};
use serde_json::json;

use super::mend::{Selected, select};
use crate::arguments::ReplayArguments;
use crate::output::{Output, Progress};
use crate::stack::Stack;
use crate::{Misuse, Verdict};

pub async fn run(
    out: &Output,
    stack: &Stack,
    ReplayArguments { selection, to, dry_run, run }: ReplayArguments,
) -> Result<Verdict> {
    let (settings, name) = (stack.settings().await?, stack.operator().await?);
    if let Some(pair) = to.as_ref().filter(|pair| settings.config.interface(pair).is_none()) {
        bail!(Misuse(format!("there is no interface {pair}; add it and run `gridpost apply`")));
    }
    let (is_by_id, wants_split) = (!selection.ids.is_empty(), selection.filters.state == Some(State::Split));
    // A replay of a replay would send the same data once more, and so would one of a split message beside its parts.
    let is_relevant =
        |it: &Message| it.state.is_final() && it.replay.is_none() && (wants_split || it.state != State::Split);
    let mut selected = Vec::new();
    match select(stack, selection).await? {
        Selected::Named(messages) => selected = messages,
        Selected::Matching(mut filter) => {
            filter.only_open = false;
            search(&stack.services, &filter, |page| selected.extend(page.into_iter().filter(is_relevant))).await?;
        }
    }
    let originals = originals_of(stack, selected).await?;
    let operator = Operator { store: stack.store(), config: &settings.config, name: &name };
    let run = run.unwrap_or_else(|| format!("{:08x}", stack.store().clock.random() as u32));
    if !dry_run && originals.len() > 1 {
        eprintln!("If this is cut short, repeat it with --run {run}");
    }
    let progress = Progress::new("Replaying", originals.len());
    let (mut count, mut verdict) = (0, Verdict::Good);
    for original in &originals {
        let outcome = match operator.objection_to_replaying(original, to.as_ref()) {
            Some(reason) => Some(Replayed::Refused(reason)),
            None if dry_run => None,
            None => Some(operator.replay(original.id, to.as_ref(), &run).await?),
        };
        let (word, id, detail) = match outcome {
            None => ("would_replay", None, "would be replayed".to_owned()),
            Some(Replayed::As(id)) => ("replayed", Some(id), format!("replayed as {id}")),
            Some(Replayed::Refused(reason)) => ("refused", None, format!("not replayed: {reason}")),
        };
        count += usize::from(word != "refused");
        if word == "refused" && is_by_id {
            verdict = Verdict::Bad;
        }
        out.json(&json!({ "replay_of": original.id, "message_id": id, "outcome": word, "detail": detail, "run": run }));
        out.say(format!("{}  {detail}", original.id));
        progress.advance(1);
    }
    out.say(format!("{count} message(s) {}.", if dry_run { "would be replayed" } else { "replayed" }));
    Ok(verdict)
}

/// A branch stands for its original. Each comes once, in the order in which they first came.
async fn originals_of(stack: &Stack, selected: Vec<Message>) -> Result<Vec<Message>> {
    let (branches, mut originals): (Vec<_>, Vec<_>) =
        selected.into_iter().partition(|message| message.parent.is_some());
    let known: BTreeSet<_> = originals.iter().map(|message| message.id).collect();
    let parents: BTreeSet<_> =
        branches.iter().filter_map(|branch| branch.parent).filter(|id| !known.contains(id)).collect();
    let keys: Vec<_> = parents.into_iter().map(Message::key_of).collect();
    originals.extend(stack.store().get_many::<Message>(&keys).await?.into_iter().flatten());
    originals.sort_by_key(|message| (message.received_at, message.ordinal, message.id));
    originals.dedup_by_key(|message| message.id);
    Ok(originals)
}
