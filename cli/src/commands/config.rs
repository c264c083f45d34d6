//! `gridpost config`: the versions that have been published.

use std::path::{Component, Path};

use anyhow::{Result, bail};
use gridpost_config::Severity;
use gridpost_domain::counted;
use gridpost_operator::history::Revision;

use super::apply::difference::{self, Change};
use super::check;
use crate::arguments::{ConfigAction, PublishArguments};
use crate::exit::{Exit, Misuse};
use crate::lines::RevisionLine;
use crate::output::{Output, or_dash, time};
use crate::stack::Stack;

pub async fn run(out: &Output, stack: &Stack, action: ConfigAction) -> Result<Exit> {
    let all = Revision::all(stack.store()).await?;
    match action {
        ConfigAction::History if all.is_empty() => out.say("There is no configuration yet."),
        ConfigAction::History => {
            for revision in &all {
                out.json(&RevisionLine::of(revision));
            }
            let row = |it: &Revision| {
                [
                    it.version.to_string(),
                    or_dash(it.at.map(time)),
                    or_dash(it.by.as_ref()),
                    or_dash(it.message.as_ref()),
                ]
            };
            out.table(["VERSION", "AT", "BY", "MESSAGE"], all.iter().map(row));
        }
        ConfigAction::Diff { from, to } => {
            let changes = changes_between(stack, pick(&all, Some(from))?, pick(&all, to)?).await?;
            for change in &changes {
                out.json(change);
                out.say(change);
                for line in change.diff.iter().flat_map(|diff| diff.lines().skip(2)) {
                    out.say(format!("    {line}"));
                }
            }
            if changes.is_empty() {
                out.say("No changes.");
            }
        }
        ConfigAction::Export { dir, version } => export(out, stack, pick(&all, version)?, &dir).await?,
        ConfigAction::Rollback { version, publish } => {
            return roll_back(out, stack, pick(&all, Some(version))?, pick(&all, None)?, &publish).await;
        }
    }
    Ok(Exit::Good)
}

async fn roll_back(
    out: &Output,
    stack: &Stack,
    revision: &Revision,
    current: &Revision,
    arguments: &PublishArguments,
) -> Result<Exit> {
    let services = &stack.services;
    let version = revision.version;
    let compiled = if arguments.rewrite_owners {
        revision.compiled(services).await?
    } else {
        revision.with_datasources_of(current, services).await?
    };
    if compiled.config.namespaces.values().any(|it| it.has_datasource_file) {
        expect_files(revision)?;
    }
    check::report(out, &compiled.warnings);
    if compiled.warnings.iter().any(|finding| finding.severity == Severity::Error) {
        bail!(Misuse(format!(
            "the datasources of version {version} have errors; leave out --rewrite-owners, \
             or export that version, mend it and apply it"
        )));
    }
    if !arguments.rewrite_owners {
        out.say(format!("The datasources stay as they are. --rewrite-owners brings back those of version {version}."));
    }
    super::apply::publish(out, stack, &compiled, arguments, Some(version)).await
}

/// By default, the current one.
pub fn pick(all: &[Revision], version: Option<u64>) -> Result<&Revision, Misuse> {
    let current = all.last().ok_or_else(|| Misuse("there is no configuration yet; run `gridpost apply DIR`".into()))?;
    let Some(version) = version else { return Ok(current) };
    let unknown = || Misuse(format!("there is no version {version}; they go from 1 to {}", current.version));
    all.iter().find(|revision| revision.version == version).ok_or_else(unknown)
}

pub async fn changes_between(stack: &Stack, from: &Revision, to: &Revision) -> Result<Vec<Change>> {
    Ok(difference::of_versions(&from.compiled(&stack.services).await?, &to.compiled(&stack.services).await?))
}

fn expect_files(revision: &Revision) -> Result<(), Misuse> {
    let problem = format!("version {} was applied by gridpost 0.1.0, which kept no files", revision.version);
    if revision.has_files() {
        Ok(())
    } else {
        Err(Misuse(format!("{problem}; take its folder from git, and apply that")))
    }
}

async fn export(out: &Output, stack: &Stack, revision: &Revision, dir: &Path) -> Result<()> {
    expect_files(revision)?;
    if dir.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        bail!(Misuse(format!("{} is not empty; name a new folder", dir.display())));
    }
    let mut count = 0;
    for (path, bytes) in revision.files(&stack.services).await? {
        if !Path::new(&path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            eprintln!("gridpost: warning: {path:?} lay outside the folder, and is not written");
            continue;
        }
        super::init::write_file(out, dir, &path, &bytes)?;
        count += 1;
    }
    out.say(format!(
        "Wrote {} of version {} to {}. Keys and secrets are not kept.",
        counted(count, "file"),
        revision.version,
        dir.display()
    ));
    if let Some(name) = &revision.environment {
        out.say(format!("It was applied with --env {name}."));
    }
    Ok(())
}
