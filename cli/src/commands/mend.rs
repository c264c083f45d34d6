//! `retry` and `cancel`.

use anyhow::{Result, bail};
use gridpost_pipeline::ledger::Message;
use gridpost_pipeline::operator::{Cancellation, Filter, Operator};
use serde_json::json;

use crate::arguments::{CancelArguments, RetryArguments, Selection};
use crate::output::{Output, Progress, printable};
use crate::remedy::{Patient, Remedy, Total};
use crate::stack::{Stack, expect_among};
use crate::{Misuse, Verdict};

pub enum Selected {
    Named(Vec<Message>),
    Matching(Box<Filter>),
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
            stack.review(&filter).await?.iter().for_each(|caveat| eprintln!("{caveat}"));
            Ok(Selected::Matching(filter.into()))
        }
    }
}

pub async fn retry(out: &Output, stack: &Stack, arguments: RetryArguments) -> Result<Verdict> {
    let (RetryArguments { selection, settle, force, dry_run }, settings) = (arguments, stack.settings().await?);
    settle.iter().try_for_each(|namespace| expect_among("namespace", namespace, settings.config.namespaces.keys()))?;
    mend_each(out, stack, selection, &Remedy::Retry { settle, force }, dry_run).await
}

pub async fn cancel(out: &Output, stack: &Stack, arguments: CancelArguments) -> Result<Verdict> {
    let CancelArguments { selection, reject, acknowledgement, reason, dry_run } = arguments;
    let reason = reason.filter(|reason| !reason.trim().is_empty());
    let remedy = match acknowledgement {
        true => Remedy::GiveUpAcknowledgement(reason),
        false => Remedy::Cancel(Cancellation { reject, reason }),
    };
    mend_each(out, stack, selection, &remedy, dry_run).await
}

async fn mend_each(
    out: &Output,
    stack: &Stack,
    selection: Selection,
    remedy: &Remedy,
    dry_run: bool,
) -> Result<Verdict> {
    let mut patients = match select(stack, selection).await? {
        Selected::Named(messages) => messages.iter().map(Patient::from).collect(),
        Selected::Matching(filter) => remedy.patients(stack, *filter).await?,
    };
    remedy.put_in_order(&mut patients);
    let (doing, done, would) = match remedy {
        Remedy::Retry { .. } => ("Retrying", "retried", "would_retry"),
        _ => ("Cancelling", "cancelled", "would_cancel"),
    };
    let (settings, name) = (stack.settings().await?, stack.operator().await?);
    let store = &if dry_run { stack.store().rehearsing() } else { stack.store().clone() };
    let operator = Operator { store, config: &settings.config, name: &name };
    if patients.is_empty() {
        out.say("No messages match.");
    }
    let (progress, mut total) = (Progress::new(doing, patients.len()), Total::default());
    for patient in &patients {
        let (outcome, detail) = total.add(remedy.apply(&operator, patient.id).await?);
        let outcome = if dry_run && outcome == "done" { would } else { outcome };
        out.json(&json!({ "message_id": patient.id, "outcome": outcome, "detail": detail }));
        out.say(format!("{}  {}: {}", patient.id, outcome.replace('_', " "), printable(&detail)));
        progress.advance(1);
    }
    drop(progress);
    let would_be = if dry_run { "would be " } else { "" };
    out.aside(format!(
        "{} message(s) {would_be}{done}, {} unchanged, {} refused.",
        total.done, total.unchanged, total.refused
    ));
    if !dry_run && let Err(error) = remedy.follow_up(stack, &patients).await {
        eprintln!("gridpost: the next poll fetches them ({})", printable(&error.to_string()));
    }
    Ok(Verdict::good_if(total.refused == 0))
}
