//! `retry` and `cancel`.

use anyhow::{Result, bail};
use gridpost_domain::{counted, printable};
use gridpost_ledger::commands::Cancellation;
use gridpost_ledger::{Choice, Message};
use gridpost_operator::{Filter, Operator};

use crate::arguments::{CancelArguments, RetryArguments, Selection};
use crate::exit::{Exit, Misuse};
use crate::lines::MendLine;
use crate::output::{Output, confirm};
use crate::progress::Progress;
use crate::remedy::{Mendable, Remedy, Total};
use crate::stack::{Stack, expect_among};

pub enum Selected {
    Named(Vec<Message>),
    Matching(Box<Filter>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Manner {
    Rehearse,
    AskFirst,
    Act,
}

pub async fn select(stack: &Stack, selection: Selection) -> Result<Selected> {
    let filter = Filter::from(selection.filters);
    match (selection.ids.is_empty(), filter == Filter::default()) {
        (true, true) => bail!(Misuse("name the messages by id, or with a filter such as --state failed".into())),
        (false, false) => bail!(Misuse("use either ids or filters, not both".into())),
        (false, true) => {
            let mut messages = Vec::new();
            for id in &selection.ids {
                messages.push(stack.message(id).await?);
            }
            Ok(Selected::Named(messages))
        }
        (true, false) => {
            for caveat in &stack.review(&filter).await? {
                eprintln!("{caveat}");
            }
            Ok(Selected::Matching(filter.into()))
        }
    }
}

pub async fn retry(out: &Output, stack: &Stack, arguments: RetryArguments) -> Result<Exit> {
    let RetryArguments { selection, chosen, force, dry_run } = arguments;
    let settings = stack.settings().await?;
    if let Some(namespace) = &chosen {
        expect_among("namespace", namespace, settings.config.namespaces.keys())?;
    }
    let choice = chosen.map(|namespace| Choice { namespace, is_forced: force });
    mend_each(out, stack, selection, &Remedy::Retry(choice), if dry_run { Manner::Rehearse } else { Manner::Act }).await
}

pub async fn cancel(out: &Output, stack: &Stack, arguments: CancelArguments) -> Result<Exit> {
    let CancelArguments { selection, reject, acknowledgement, reason, dry_run, yes } = arguments;
    let reason = reason.filter(|reason| !reason.trim().is_empty());
    let remedy = if acknowledgement {
        Remedy::GiveUpAcknowledgement(reason)
    } else {
        Remedy::Cancel(Cancellation { reject, reason })
    };
    let manner = match (dry_run, yes || !selection.ids.is_empty()) {
        (true, _) => Manner::Rehearse,
        (false, true) => Manner::Act,
        (false, false) => Manner::AskFirst,
    };
    mend_each(out, stack, selection, &remedy, manner).await
}

async fn mend_each(out: &Output, stack: &Stack, selection: Selection, remedy: &Remedy, manner: Manner) -> Result<Exit> {
    let dry_run = manner == Manner::Rehearse;
    let mut mendables = match select(stack, selection).await? {
        Selected::Named(messages) => messages.iter().map(Mendable::from).collect(),
        Selected::Matching(filter) => remedy.mendables(stack, *filter).await?,
    };
    remedy.put_in_order(&mut mendables);
    let thing = if matches!(remedy, Remedy::GiveUpAcknowledgement(_)) { "acknowledgement" } else { "message" };
    let question = format!("Cancel {} for good?", counted(mendables.len(), thing));
    confirm(&question, manner != Manner::AskFirst || mendables.is_empty())?;
    let (doing, done, would) = match remedy {
        Remedy::Retry(_) => ("Retrying", "retried", "would_retry"),
        _ => ("Cancelling", "cancelled", "would_cancel"),
    };
    let settings = stack.settings().await?;
    let name = stack.operator().await?;
    let store = &if dry_run { stack.store().rehearsing() } else { stack.store().clone() };
    let operator = Operator { store, config: &settings.config, name: &name };
    if mendables.is_empty() {
        out.say("No messages match.");
    }
    let progress = Progress::new(doing, mendables.len());
    let mut total = Total::default();
    for mendable in &mendables {
        let (outcome, detail) = total.add(remedy.apply(&operator, mendable.id).await?);
        let outcome = if dry_run && outcome == "done" { would } else { outcome };
        out.json(&MendLine { message_id: mendable.id, outcome, detail: &detail });
        out.say(format!("{}  {}: {}", mendable.id, outcome.replace('_', " "), printable(&detail)));
        progress.advance(1);
    }
    drop(progress);
    let would_be = if dry_run { "would be " } else { "" };
    out.aside(format!(
        "{} {would_be}{done}, {} unchanged, {} refused.",
        counted(total.done, thing),
        total.unchanged,
        total.refused
    ));
    if !dry_run && let Err(error) = remedy.follow_up(stack, &mendables).await {
        eprintln!("gridpost: the next poll fetches them ({})", printable(&error.to_string()));
    }
    Ok(Exit::good_if(total.refused == 0))
}
