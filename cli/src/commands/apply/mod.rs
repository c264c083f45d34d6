//! Adds queues and grants, writes the new version, moves one pointer, and then removes what is no longer needed.

pub mod cloudformation;
mod difference;
mod grants;
mod objections;
mod policies;
pub mod quotas;
pub mod receivers_stack;

use std::collections::BTreeSet;

use anyhow::Result;
use gridpost_aws::SecretStore;
use gridpost_config::{Compiled, Config, Purpose, SecretRef};
use gridpost_pipeline::operator::Publication;
use gridpost_pipeline::sweep::wake_receivers;
use secrecy::ExposeSecret;
use serde_json::json;

use self::difference::{Change, Kind};
use super::check;
use crate::Verdict;
use crate::arguments::{ApplyArguments, Global};
use crate::output::{Output, Progress};
use crate::stack::Stack;

pub async fn run(out: &Output, global: &Global, arguments: &ApplyArguments) -> Result<Verdict> {
    let compiled = check::load(out, &arguments.dir, if arguments.dry_run { Purpose::Check } else { Purpose::Apply })?;
    check::report(out, &compiled.warnings);
    let stack = &Stack::connect(global).await?;
    objections::refuse_own_resources(stack, &compiled.config)?;
    if arguments.dry_run {
        return apply(out, stack, &compiled, arguments, 0).await;
    }
    stack.with_apply_lock(async |token| apply(out, stack, &compiled, arguments, token).await).await
}

async fn apply(
    out: &Output,
    stack: &Stack,
    compiled: &Compiled,
    arguments: &ApplyArguments,
    token: u64,
) -> Result<Verdict> {
    let publication = Publication::plan(&stack.services, compiled).await?;
    let (old, new) = (&publication.current.config, &compiled.config);
    let secrets = SecretStore::new(&stack.sdk, &stack.resources.stack);
    let mut changes = difference::between(old, new);
    changes.extend(difference::of_datasources(&publication.datasources));
    changes.extend(difference::of_grants(&grants::needed_by(stack, old), &grants::needed_by(stack, new)));
    changes.extend(difference::of_submitters(
        &grants::submitting_accounts(stack, old),
        &grants::submitting_accounts(stack, new),
    ));
    let mut changed_secrets = Vec::new();
    // In a dry run, a secret whose variable is not set has no value to compare.
    for (name, value) in compiled.secrets.iter().filter(|(_, value)| !value.expose_secret().is_empty()) {
        let secret = SecretRef::Managed(name.clone());
        if !secrets.holds(&secret, value).await {
            let kind = if managed_secrets(old).contains(&secret) { Kind::Changed } else { Kind::Added };
            changes.push(Change::new(kind, format!("secret {}", secrets.name_of(&secret))));
            changed_secrets.push((secret, value));
        }
    }
    for change in &changes {
        out.say(change);
        out.json(change);
    }
    objections::refuse_harmful_removals(stack, old, new, arguments.allow_renamed_connection).await?;
    for warning in quotas::warnings(stack, new).await {
        eprintln!("gridpost: warning: {warning}");
    }
    let (is_changed, current_version) = (!changes.is_empty() || old != new, publication.current.version);
    if arguments.dry_run {
        out.say(if is_changed { "Nothing was changed, because this is a dry run." } else { "No changes." });
        out.json(&json!({ "applied": false, "changes": changes.len(), "version": current_version }));
        return Ok(Verdict::Good);
    }

    // Until the pointer moves, both versions must work.
    receivers_stack::deploy(stack, &[old, new]).await?;
    let mut version = current_version;
    if is_changed {
        let progress =
            Progress::new("Writing datasources", publication.datasources.values().map(|it| it.steps()).sum());
        publication.stage(token, &|count| progress.advance(count)).await?;
        for (secret, value) in changed_secrets {
            secrets.write(&secret, value, stack.outputs.get("KmsKeyArn").map(String::as_str)).await?;
        }
        version = publication.switch(token).await?;
    } else {
        publication.upgrade(token).await?;
    }
    if let Err(error) = tidy_up(stack, &secrets, old, new).await {
        eprintln!(
            "gridpost: the configuration is published, but tidying up failed ({error:#}); apply it again to finish"
        );
    }
    out.say(if is_changed { format!("Published configuration {version}.") } else { "No changes.".to_owned() });
    out.json(&json!({ "applied": is_changed, "changes": changes.len(), "version": version }));
    Ok(Verdict::Good)
}

async fn tidy_up(stack: &Stack, secrets: &SecretStore, old: &Config, new: &Config) -> Result<()> {
    wake_receivers(stack.store(), new).await?;
    for unused in managed_secrets(old).difference(&managed_secrets(new)) {
        secrets.retire(unused).await?;
    }
    receivers_stack::deploy(stack, &[new]).await
}

fn managed_secrets(config: &Config) -> BTreeSet<&SecretRef> {
    let all = grants::hub_secrets(config).chain(grants::receiver_secrets(config));
    all.filter(|secret| matches!(secret, SecretRef::Managed(_))).collect()
}
