//! Adds queues and grants, writes the new version, moves one pointer, and then removes what is no longer needed.

pub mod cloudformation;
pub mod difference;
mod grants;
mod objections;
mod owners;
mod policies;
pub mod quotas;
pub mod receivers_stack;

use super::reassign;
use std::collections::BTreeSet;

use anyhow::{Result, bail};
use gridpost_aws::SecretStore;
use gridpost_config::{Compiled, Config, Purpose, SecretRef};
use gridpost_operator::migration::{adopt_files, is_due};
use gridpost_operator::{Publication, Remark};
use gridpost_pipeline::sweep::wake_receivers;
use secrecy::ExposeSecret;

use self::difference::{Change, ChangeKind};
use super::check;
use crate::arguments::{FolderArguments, Global, PublishArguments};
use crate::exit::{Exit, Misuse};
use crate::lines::AppliedLine;
use crate::output::Output;
use crate::progress::Progress;
use crate::stack::Stack;

pub async fn run(
    out: &Output,
    global: &Global,
    folder: &FolderArguments,
    arguments: &PublishArguments,
) -> Result<Exit> {
    let purpose = if arguments.dry_run { Purpose::Check } else { Purpose::Apply };
    let compiled = match check::load(out, &folder.dir, folder.environment.name.as_deref(), purpose) {
        Ok(compiled) => compiled,
        Err(refusal) => {
            if !arguments.dry_run {
                migrate_anyway(global).await;
            }
            return Err(refusal);
        }
    };
    check::report(out, &compiled.warnings);
    if let Some((environment, stack)) = compiled.source.environment.as_ref().zip(compiled.source.stack.as_ref())
        && *stack != global.stack
    {
        let other = &global.stack;
        bail!(Misuse(format!(
            "the environment `{environment}` is for the stack `{stack}`, and this is `{other}`; pass --stack {stack}"
        )));
    }
    publish(out, &Stack::connect(global).await?, &compiled, arguments, None).await
}

/// Messages may be waiting for the migration, and need not wait for a folder to be corrected too.
async fn migrate_anyway(global: &Global) {
    let migrate = async {
        let stack = Stack::connect(global).await?;
        if is_due(stack.store()).await? { stack.with_apply_lock(async |_| Ok(())).await } else { Ok(()) }
    };
    if let Err(error) = migrate.await {
        eprintln!("gridpost: warning: could not see whether the stack needs migrating: {error:#}");
    }
}

pub async fn publish(
    out: &Output,
    stack: &Stack,
    compiled: &Compiled,
    arguments: &PublishArguments,
    rollback_of: Option<u64>,
) -> Result<Exit> {
    let apply = async |token| apply(out, stack, compiled, arguments, rollback_of, token).await;
    if arguments.dry_run { apply(0).await } else { stack.with_apply_lock(apply).await }
}

async fn apply(
    out: &Output,
    stack: &Stack,
    compiled: &Compiled,
    arguments: &PublishArguments,
    rollback_of: Option<u64>,
    token: u64,
) -> Result<Exit> {
    objections::refuse_own_resources(stack, &compiled.config)?;
    objections::refuse_short_retention(stack)?;
    let publication = Publication::plan(&stack.services, compiled).await?;
    let old = &publication.current.config;
    let new = &compiled.config;
    let secrets = SecretStore::new(&stack.sdk, &stack.resources.stack);
    let mut changes = difference::between(old, new);
    changes.extend(difference::of_datasources(&publication.datasources));
    changes.extend(owners::left_without_file(&publication, new));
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
            let kind = if managed_secrets(old).contains(&secret) { ChangeKind::Changed } else { ChangeKind::Added };
            changes.push(Change::new(kind, format!("secret {}", secrets.name_of(&secret))));
            changed_secrets.push((secret, value));
        }
    }
    for change in &changes {
        out.say(change);
        out.json(change);
    }
    objections::refuse_harmful_removals(stack, old, new, arguments.allow_renamed_connection).await?;
    objections::refuse_shorter_keep_for(stack, old, new, arguments).await?;
    owners::refuse_harm(&publication, arguments, rollback_of.is_some()).await?;
    // No secret is kept with a version, so a rollback needs those that it names to be still there.
    let retired = Vec::from_iter(&managed_secrets(new) - &managed_secrets(old));
    let retired = if rollback_of.is_some() { retired } else { Vec::new() };
    objections::refuse_lost_secrets(&secrets, &retired).await?;
    for warning in quotas::warnings(stack, new).await {
        eprintln!("gridpost: warning: {warning}");
    }
    let is_changed = !changes.is_empty() || old != new;
    let current_version = publication.current.version;
    if arguments.dry_run {
        out.say(if is_changed { "Nothing was changed, because this is a dry run." } else { "No changes." });
        out.json(&AppliedLine { applied: false, changes: changes.len(), version: current_version });
        return Ok(Exit::good_if(!(is_changed && arguments.exit_code)));
    }
    let message = arguments.message.clone().filter(|it| !it.is_empty());
    let message = message.or(rollback_of.map(|version| format!("Rollback to version {version}")));
    let remark = Remark { message, rollback_of, secrets: changed_secrets.iter().map(|(it, _)| it.clone()).collect() };

    if let Err(error) = cloudformation::protect(stack, true).await {
        eprintln!("gridpost: warning: {error:#}");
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
        for secret in retired {
            secrets.is_kept(secret, true).await?;
        }
        version = publication.switch(token, &remark).await?;
    } else {
        adopt_files(&stack.services, token, version, &compiled.source).await?;
    }
    if let Err(error) = tidy_up(stack, &secrets, old, new).await {
        eprintln!(
            "gridpost: the configuration is published, but tidying up failed ({error:#}); apply it again to finish"
        );
    }
    out.say(if is_changed { format!("Published configuration {version}.") } else { "No changes.".to_owned() });
    reassign::survey(out, stack, Some(token)).await;
    out.json(&AppliedLine { applied: is_changed, changes: changes.len(), version });
    Ok(Exit::Good)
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
