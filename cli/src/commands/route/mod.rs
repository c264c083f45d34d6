//! `gridpost route`.

mod explain;
mod print;

use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, bail};
use gridpost_config::Purpose;
use gridpost_domain::shorten;
use gridpost_ledger::Overrides;

use self::explain::{explain, fact, summary, write_json};
use self::print::{chosen, print_acknowledgement, print_delivery};
use super::check;
use crate::arguments::{Printed, RouteArguments};
use crate::exit::{Exit, Misuse};
use crate::offline::{DryRun, OfflineFolder, RunOutcome, Stamp, WayIn, read_message};
use crate::output::Output;

pub async fn run(out: &Output, arguments: &RouteArguments) -> Result<Exit> {
    let RouteArguments { config: dir, environment, namespace, fallback, schedule, .. } = arguments;
    let folder = OfflineFolder::from(check::load(out, dir, environment.name.as_deref(), Purpose::Route)?);
    let config = &folder.compiled.config;
    let way_in = WayIn::of(config, namespace.as_ref(), fallback.as_ref(), schedule.as_ref())?;
    if let Some(missing) = arguments.files.iter().find(|file| !file.exists() || file.is_dir()) {
        bail!(Misuse(format!("there is no file {}", missing.display())));
    }
    let overrides = &Overrides { qos: arguments.overrides.qos, queue_name: arguments.overrides.queue_name.clone() };
    let report = async |file: &Path, run: &DryRun| report(out, &folder, arguments, overrides, file, run).await;
    let mut is_good = true;
    for file in &arguments.files {
        let payload = Rc::new(read_message(file)?);
        let mut run = folder.dry_run(way_in, overrides, payload.clone(), Stamp::now(&payload)).await?;
        let Some(mut archive) = run.archive.take() else {
            is_good &= report(file, &run).await?;
            continue;
        };
        if arguments.print.is_none() {
            report(file, &run).await?;
        }
        for index in 0..archive.file_count() {
            // Only a label. Nothing is opened by it.
            let label = format!("{}/{}", file.display(), archive.name_of(index));
            let packed = folder.dry_run_packed(way_in, &run.message, &mut archive, index).await?;
            is_good &= report(Path::new(&label), &packed).await?;
        }
    }
    Ok(Exit::good_if(is_good))
}

/// Returns whether all is well with it.
async fn report(
    out: &Output,
    folder: &OfflineFolder,
    arguments: &RouteArguments,
    overrides: &Overrides,
    file: &Path,
    run: &DryRun,
) -> Result<bool> {
    let config = &folder.compiled.config;
    if let Some(Printed::Delivery(pair)) = &arguments.print {
        for chosen in chosen(run, arguments.part.as_deref(), file)? {
            print_delivery(out, folder, chosen, pair).await?;
        }
        return Ok(true);
    }
    if arguments.print.is_some() {
        print_acknowledgement(out, config, run, file)?;
        return Ok(true);
    }
    if out.is_json {
        write_json(out, config, file, run)?;
        out.bytes(b"\n");
    }
    out.say(format!("{}: {}", file.display(), run.outcome));
    if run.outcome != RunOutcome::Unpacked {
        explain(out, &folder.compiled, run, 1);
    }
    if !out.is_json && arguments.schedule.is_none() {
        compare_with_schedules(out, folder, overrides, run).await?;
    }
    Ok(!run.has_problem())
}

async fn compare_with_schedules(
    out: &Output,
    folder: &OfflineFolder,
    overrides: &Overrides,
    run: &DryRun,
) -> Result<()> {
    let message = &run.message;
    for schedule in
        folder.compiled.config.schedules.iter().filter(|it| it.message_types.contains(message.message_type()))
    {
        for entry in schedule.namespaces.iter().filter(|entry| entry.namespace == message.polled().0) {
            if entry.fallback.as_ref() == message.fallback() && entry.owners.is_empty() {
                continue;
            }
            let way_in = WayIn::Polled(schedule, entry);
            let stamp = Stamp::now(&run.payload);
            let other = summary(&folder.dry_run(way_in, overrides, run.payload.clone(), stamp).await?);
            if other != summary(run) {
                let id = &schedule.id;
                let other = shorten(&other, 120);
                fact(out, 1, "note", &format!("schedule {id} would decide otherwise ({other}); add --schedule {id}"));
            }
        }
    }
    Ok(())
}
