//! `route --print`: what a receiver or the sender would get.

use std::path::Path;

use anyhow::{Result, anyhow, bail};
use gridpost_config::Config;
use gridpost_domain::{Pair, shorten};

use super::explain::summary;
use crate::exit::Misuse;
use crate::lines::BodyLine;
use crate::offline::{DryRun, OfflineFolder, RunOutcome};
use crate::output::Output;

pub(super) fn print_acknowledgement(out: &Output, config: &Config, run: &DryRun, file: &Path) -> Result<()> {
    if run.outcome == RunOutcome::Error
        && let Some(problem) = &run.problem
    {
        bail!("{} would fail, and not be acknowledged: {problem}", file.display());
    }
    let body = run
        .acknowledgement(config)
        .map_err(|reason| anyhow!("{} would not be acknowledged: {reason}", file.display()))?;
    out.json(&BodyLine { content_type: "application/xml", file_name: None, body: &body });
    if !out.is_json {
        out.bytes(format!("{body}\n").as_bytes());
    }
    Ok(())
}

/// The message, or those of its parts that are a namespace's or a datasource's.
pub(super) fn chosen<'a>(run: &'a DryRun, part: Option<&str>, file: &Path) -> Result<Vec<&'a DryRun>> {
    let file = file.display();
    let is_split = !run.parts.is_empty();
    let all = if is_split { Vec::from_iter(&run.parts) } else { vec![run] };
    let is_wanted = |it: &&DryRun| match part {
        Some(name) if is_split || run.problem.is_none() => {
            it.message.namespace().as_str() == name || it.findings.datasources.iter().any(|id| id.as_str() == name)
        }
        _ => !is_split,
    };
    let chosen = Vec::from_iter(all.into_iter().filter(is_wanted));
    let outcome = shorten(&summary(run), 200);
    match (chosen.iter().find_map(|it| it.problem.as_ref()), part) {
        (Some(problem), _) => bail!("{file} reaches no receiver: {problem}"),
        _ if !chosen.is_empty() => Ok(chosen),
        (_, Some(name)) => bail!("{file} has no part for {name}; it is {outcome}"),
        (_, None) => bail!(Misuse(format!("{file} is {outcome}; choose a part with --part NS"))),
    }
}

pub(super) async fn print_delivery(out: &Output, folder: &OfflineFolder, run: &DryRun, pair: &Pair) -> Result<()> {
    let config = &folder.compiled.config;
    let (_, interface) = config.interface(pair).ok_or_else(|| Misuse(format!("there is no interface {pair}")))?;
    if !run.deliveries.iter().any(|delivery| delivery.target.pair == *pair) {
        eprintln!("gridpost: no route sends it to {pair}; this is what one would send");
    }
    let rendered = run.body(folder, pair, interface).await?.map_err(|reason| anyhow!(reason))?;
    let body = rendered.text();
    out.json(&BodyLine { content_type: &rendered.content_type, file_name: Some(&rendered.file_name), body: &body });
    if !out.is_json {
        out.bytes(&rendered.body);
    }
    Ok(())
}
