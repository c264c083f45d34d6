use anyhow::{Result, bail};
use gridpost_domain::counted;
use gridpost_operator::{Filter, summaries};

use super::apply::cloudformation::{delete_stack, protect};
use super::apply::receivers_stack;
use crate::arguments::TeardownArguments;
use crate::exit::{Exit, Misuse};
use crate::lines::{KeptResources, TeardownLine};
use crate::output::Output;
use crate::stack::Stack;

pub async fn run(out: &Output, stack: &Stack, arguments: &TeardownArguments) -> Result<Exit> {
    let resources = &stack.resources;
    let receivers = receivers_stack::name(stack);
    let name = &resources.stack;
    let unfinished = summaries(stack.store(), &Filter { only_open: true, ..Filter::default() }).await?.len();
    if unfinished > 0 && !arguments.abandon_unfinished {
        bail!(
            "the stack has {}; see `gridpost queues`, or pass --abandon-unfinished",
            counted(unfinished, "unfinished message")
        );
    }
    if !arguments.yes {
        bail!(Misuse(format!(
            "this deletes the stacks {receivers} and {name}, and keeps their data and the policies for people; pass --yes to go on"
        )));
    }
    // The receivers' stack holds policies on the main stack's roles, so it has to go first.
    delete_stack(&stack.sdk, &receivers).await?;
    protect(stack, false).await?;
    delete_stack(&stack.sdk, name).await?;
    let table = &resources.table;
    let buckets = [&resources.data_bucket, &resources.audit_bucket];
    let policies = ["ReadOnlyPolicyArn", "OperatorPolicyArn", "EraserPolicyArn", "SubmitterPolicyArn", "KeyPolicyArn"];
    let policies: Vec<&String> = policies.into_iter().filter_map(|key| stack.outputs.get(key)).collect();
    let kept = KeptResources { table, buckets, secrets: format!("{name}/*"), policies: &policies };
    out.json(&TeardownLine { deleted: [&receivers, name], kept });
    out.say(format!("Deleted {receivers} and {name}. Kept:"));
    out.say_lines(format!("  table   {table}\n  bucket  {}\n  bucket  {}\n  secrets {name}/*", buckets[0], buckets[1]));
    for policy in &policies {
        out.say(format!("  policy  {policy}"));
    }
    Ok(Exit::Good)
}
