use std::path::Path;

use anyhow::Result;
use gridpost_config::{Compiled, Finding, Options, Purpose, Severity, compile};
use gridpost_domain::counted;
use gridpost_runtime::ports::{Clock, SystemClock};

use crate::arguments::FolderArguments;
use crate::exit::{Exit, Misuse};
use crate::output::Output;

pub fn run(out: &Output, FolderArguments { dir, environment }: &FolderArguments) -> Result<Exit> {
    let Compiled { config, warnings, .. } = load(out, dir, environment.name.as_deref(), Purpose::Check)?;
    report(out, &warnings);
    out.say(format!(
        "{} is in order: {}, {}, {}, {}.",
        dir.display(),
        counted(config.namespaces.len(), "namespace"),
        counted(config.connections.len(), "connection"),
        counted(config.receivers.len(), "receiver"),
        counted(warnings.len(), "warning"),
    ));
    Ok(Exit::Good)
}

/// Compiles a folder, or reports all that is wrong with it.
pub fn load(out: &Output, dir: &Path, environment: Option<&str>, purpose: Purpose) -> Result<Compiled> {
    let options = Options { purpose, now: SystemClock.now(), environment: &|name| std::env::var(name).ok() };
    compile(environment, dir, &options).map_err(|findings| refuse(out, dir, &findings).into())
}

pub fn refuse(out: &Output, dir: &Path, findings: &[Finding]) -> Misuse {
    report(out, findings);
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    Misuse(format!("{} has {}", dir.display(), counted(errors, "error")))
}

pub fn report(out: &Output, findings: &[Finding]) {
    for finding in findings {
        out.say_lines(finding);
        out.json(finding);
    }
}
