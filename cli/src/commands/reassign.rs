//! `gridpost reassign`, and what a change of owners says about it.

use anyhow::{Context, Result};
use gridpost_config::Config;
use gridpost_domain::{DatasourceId, cause_chain};
use gridpost_ledger::Token;
use gridpost_operator::{Action, Reassigned, Reassigning, Transfer};
use gridpost_runtime::{Invocation, Survey};
use jiff::Timestamp;

use crate::commands::readings::warn_of_earlier_messages;
use crate::exit::Exit;
use crate::lines::TransferLine;
use crate::output::Output;
use crate::stack::Stack;

pub async fn run(out: &Output, stack: &Stack, datasource: Option<String>, dry_run: bool) -> Result<Exit> {
    let only_point = datasource.map(|id| DatasourceId::from(id.trim()));
    let operator = stack.operator().await?;
    warn_of_earlier_messages(stack).await?;
    let reassign = async |token: Option<Token>| {
        let invocation = Invocation::begin(&stack.services, Timestamp::MAX).await?;
        let report = |transfer: &Transfer| print_transfer(out, invocation.config(), transfer, dry_run);
        let reassigning = Reassigning {
            invocation: &invocation,
            operator: &operator,
            only_point: only_point.as_ref(),
            report: &report,
        };
        match token {
            Some(token) => reassigning
                .run(token)
                .await
                .context("not all was reassigned; run this again, and it goes on where it stopped"),
            None => Ok(reassigning.rehearse().await?),
        }
    };
    let outcome = if dry_run {
        reassign(None).await?
    } else {
        stack.with_apply_lock(async |token| reassign(Some(token)).await).await?
    };
    print_outcome(out, &outcome, dry_run);
    Ok(Exit::good_if(outcome.under_way.is_empty() && outcome.missing.is_empty()))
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
    out.say(format!("{datasource_id}  {namespace_id} {verb} {readings} reading(s), from {start} until {end}"));
}

fn print_outcome(out: &Output, outcome: &Reassigned, dry_run: bool) {
    for namespace in &outcome.to_tell {
        out.aside(format!(
            "Tell {namespace} which readings it loses. It has no route for gridpost.withdrawal, and gets only an audit item."
        ));
    }
    for id in &outcome.under_way {
        out.aside(format!(
            "Message {id} is being worked on, so its readings are not withdrawn yet. Run this again in a minute."
        ));
    }
    for key in &outcome.missing {
        out.aside(format!(
            "{key} is gone from the bucket, so nobody can be given its readings. Put it back, or ask the sender."
        ));
    }
    out.aside(match (outcome.transfers, dry_run) {
        (0, _) => "There is nothing to reassign.",
        (_, true) => "Nothing was sent, because this is a dry run.",
        (_, false) => "The messages are queued; `gridpost status` shows any that fail.",
    });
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
        out.aside(format!("{retried} message(s) that had failed are decided again."));
    }
    if points > 0 {
        out.aside(format!(
            "{readings} reading(s) of {points} point(s) were routed under other owners: run `gridpost reassign`."
        ));
    }
}
