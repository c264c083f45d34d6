//! `gridpost reassign`, and what a change of owners says about it.

use anyhow::{Context, Result};
use gridpost_config::Config;
use gridpost_domain::{DatasourceId, cause_chain, counted};
use gridpost_ledger::Token;
use gridpost_operator::{Action, Reassigned, Reassigning, Transfer};
use gridpost_runtime::{Invocation, Survey};
use jiff::Timestamp;

use crate::commands::readings::warn_of_earlier_messages;
use crate::exit::Exit;
use crate::lines::TransferLine;
use crate::output::Output;
use crate::progress::Progress;
use crate::stack::Stack;

pub async fn run(out: &Output, stack: &Stack, datasource: Option<String>, dry_run: bool) -> Result<Exit> {
    let only_point = datasource.map(|id| DatasourceId::from(id.trim()));
    warn_of_earlier_messages(stack).await?;
    let progress = Progress::waiting("Reassigning");
    let print = |config: &Config, transfer: &Transfer| print_transfer(out, config, transfer, dry_run);
    let outcome = reassign(stack, only_point.as_ref(), dry_run, print).await?;
    drop(progress);
    for sentence in outcome_in_words(&outcome, dry_run) {
        out.aside(sentence);
    }
    Ok(Exit::good_if(outcome.under_way.is_empty() && outcome.missing.is_empty()))
}

/// `report` hears of each transfer before it is made.
pub async fn reassign(
    stack: &Stack,
    only_point: Option<&DatasourceId>,
    dry_run: bool,
    report: impl Fn(&Config, &Transfer),
) -> Result<Reassigned> {
    let operator = stack.operator().await?;
    let work = async |token: Option<Token>| {
        let invocation = Invocation::begin(&stack.services, Timestamp::MAX).await?;
        let report = |transfer: &Transfer| report(invocation.config(), transfer);
        let reassigning = Reassigning { invocation: &invocation, operator: &operator, only_point, report: &report };
        match token {
            Some(token) => reassigning
                .run(token)
                .await
                .context("not all was reassigned; run this again, and it goes on where it stopped"),
            None => Ok(reassigning.rehearse().await?),
        }
    };
    if dry_run { work(None).await } else { stack.with_apply_lock(async |token| work(Some(token)).await).await }
}

fn print_transfer(out: &Output, config: &Config, transfer: &Transfer, dry_run: bool) {
    let Transfer { datasource_id, action, namespace_id, start, end, readings } = transfer;
    let must_be_told = *action == Action::Withdraw && !config.routes_withdrawals_of(namespace_id);
    out.json(&TransferLine { transfer, must_be_told, dry_run });
    let verb = match (action, dry_run) {
        (Action::Withdraw, false) => "loses",
        (Action::Withdraw, true) => "would lose",
        (Action::Give, false) => "gets",
        (Action::Give, true) => "would get",
    };
    let [start, end] = [start, end].map(|time| time.to_zoned(config.time_zone()).strftime("%F %R%:z"));
    let readings = counted(readings, "reading");
    out.say(format!("{datasource_id}  {namespace_id} {verb} {readings}, from {start} until {end}"));
}

pub fn outcome_in_words(outcome: &Reassigned, dry_run: bool) -> Vec<String> {
    let mut sentences = Vec::new();
    for namespace in &outcome.to_tell {
        sentences.push(format!(
            "Tell {namespace} which readings it loses. It has no route for gridpost.withdrawal, and gets only an audit item."
        ));
    }
    for id in &outcome.under_way {
        sentences.push(format!(
            "Message {id} is being worked on, so its readings are not withdrawn yet. Run this again in a minute."
        ));
    }
    for key in &outcome.missing {
        sentences.push(format!(
            "{key} is gone from the bucket, so nobody can be given its readings. Put it back, or ask the sender."
        ));
    }
    sentences.push(String::from(match (outcome.transfers, dry_run) {
        (0, _) => "There is nothing to reassign.",
        (_, true) => "Nothing was sent, because this is a dry run.",
        (_, false) => "The messages are queued; `gridpost status` shows any that fail.",
    }));
    sentences
}

/// For the end of a command that may have changed whose readings are whose. If it fails, `sweep` takes it up.
pub async fn survey(out: &Output, stack: &Stack, own_lock: Option<Token>) {
    let Survey { points, readings, retried } = match Survey::run(&stack.services, own_lock).await {
        Ok(survey) => survey,
        Err(error) => {
            eprintln!(
                "gridpost: warning: could not count the readings that this touches ({}); see `gridpost status` in a minute",
                cause_chain(&error)
            );
            return;
        }
    };
    if retried > 0 {
        out.aside(format!("Deciding again on {} that had failed.", counted(retried, "message")));
    }
    if points > 0 {
        let (readings, points) = (counted(readings, "reading"), counted(points, "point"));
        out.aside(format!("{readings} of {points} went to another owner: run `gridpost reassign`."));
    }
}
