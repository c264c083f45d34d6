//! `gridpost recover`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use gridpost_domain::counted;
use gridpost_operator::migration::migrate;
use gridpost_operator::{Recovered, recover};
use gridpost_runtime::Pointer;

use super::reassign;
use crate::exit::{Exit, Misuse};
use crate::output::{Output, time};
use crate::progress::Progress;
use crate::stack::{Stack, describe_stack};

const TIMEOUTS: [&str; 3] = ["WorkerTimeoutSeconds", "PollTimeoutSeconds", "ExpireTimeoutSeconds"];

pub async fn run(out: &Output, stack: &Stack) -> Result<Exit> {
    if !is_restored(stack).await? {
        out.aside(format!("There is nothing to recover: {} is up to date.", stack.resources.table));
        return Ok(Exit::Good);
    }
    wait_for_earlier_invocations(stack).await?;
    let recover_and_migrate = async |token| {
        if !is_restored(stack).await? {
            bail!("somebody else has recovered it meanwhile");
        }
        let progress = Progress::unbounded("Messages");
        let recovered = recover(&stack.services, token, &|| progress.advance(1)).await;
        let recovered = recovered.context("the table is not recovered yet; run this again")?;
        migrate(&stack.services, token).await?;
        Ok(recovered)
    };
    let recovered = stack.with_bare_apply_lock(recover_and_migrate).await?;
    out.json(&recovered);
    let Recovered { since, changes, messages, unfinished, erased, sequence_jump, unplaced } = &recovered;
    out.say(format!("Caught up from {}, and the functions work again.", time(*since)));
    out.say(format!("- {} to the configuration and the datasources", counted(changes, "change")));
    out.say(format!("- {}, with {unfinished} unfinished that will go on now", counted(messages, "message")));
    out.say(format!("- {}", counted(erased, "erased message")));
    out.say(format!("Sequence numbers jump by {sequence_jump}."));
    for id in unplaced {
        out.say(format!("Message {id} is in the audit, and could not be restored: see `gridpost evidence {id}`."));
    }
    reassign::survey(out, stack, None).await;
    Ok(Exit::good_if(unplaced.is_empty()))
}

async fn is_restored(stack: &Stack) -> Result<bool> {
    let table = &stack.resources.table;
    match Pointer::read(&stack.store().recovering()).await?.table {
        Some(original) => Ok(original != *table),
        None => bail!(Misuse(format!(
            "{table} is from before the first `apply` of this version, and so cannot be recovered; restore a later time"
        ))),
    }
}

/// One that began before the deployment still works on the old table, and may store and deliver.
async fn wait_for_earlier_invocations(stack: &Stack) -> Result<()> {
    let name = &stack.resources.stack;
    let described = describe_stack(&stack.sdk, name).await?.context("the stack is gone")?;
    if let Some(status) = described.stack_status().filter(|status| !status.as_str().ends_with("_COMPLETE")) {
        bail!(Misuse(format!("the stack {name} is {status}; run this when its deployment is complete")));
    }
    let timeouts =
        described.parameters().iter().filter(|it| it.parameter_key().is_some_and(|key| TIMEOUTS.contains(&key)));
    let seconds = timeouts.filter_map(|it| it.parameter_value()?.parse().ok()).max().unwrap_or(0);
    eprintln!("Waiting {seconds} s, until no function can be at work on the old table");
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    Ok(())
}
