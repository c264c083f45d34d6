//! `gridpost route`.

mod dry_run;
mod explain;
mod print;

use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, bail};
use gridpost_config::{Config, Purpose};
use gridpost_domain::shorten;
use gridpost_pipeline::decide::Overrides;
use gridpost_pipeline::settings::SchemaCache;

use self::dry_run::{Arrival, DryRun, Folder};
use self::explain::{Line, explain, fact, summary};
use self::print::{chosen, print_acknowledgement, print_delivery};
use super::check;
use crate::arguments::{Printed, RouteArguments};
use crate::output::Output;
use crate::stack::expect_among;
use crate::{Misuse, Verdict};

pub async fn run(out: &Output, arguments: &RouteArguments) -> Result<Verdict> {
    let folder =
        Folder { compiled: check::load(out, &arguments.config, Purpose::Route)?, schemas: SchemaCache::default() };
    let config = &folder.compiled.config;
    let arrival = arrival(config, arguments)?;
    if let Some(missing) = arguments.files.iter().find(|file| !file.exists() || file.is_dir()) {
        bail!(Misuse(format!("there is no file {}", missing.display())));
    }
    let overrides = &Overrides { qos: arguments.overrides.qos, queue_name: arguments.overrides.queue_name.clone() };
    let mut is_good = true;
    for file in &arguments.files {
        let run = folder.dry_run(arrival, overrides, Rc::new(read_message(file)?)).await?;
        if let Some(Printed::Delivery(pair)) = &arguments.print {
            for chosen in chosen(&run, arguments.part.as_deref(), file)? {
                print_delivery(out, &folder, chosen, pair).await?;
            }
            continue;
        }
        if arguments.print.is_some() {
            print_acknowledgement(out, config, &run, file)?;
            continue;
        }
        is_good &= !run.has_problem();
        out.json(&Line::of(file, &run));
        out.say(format!("{}: {}", file.display(), run.outcome));
        explain(out, &folder.compiled, &run, 1);
        if !out.is_json && arguments.schedule.is_none() {
            compare_with_schedules(out, &folder, overrides, &run).await?;
        }
    }
    Ok(Verdict::good_if(is_good))
}

fn arrival<'a>(config: &'a Config, arguments: &'a RouteArguments) -> Result<Arrival<'a>> {
    for namespace in arguments.namespace.iter().chain(&arguments.fallback) {
        expect_among("namespace", namespace, config.namespaces.keys())?;
    }
    let Some(id) = &arguments.schedule else {
        let namespace = arguments.namespace.as_ref().ok_or(Misuse("give --namespace or --schedule".into()))?;
        return Ok(Arrival::Plain { namespace, fallback: arguments.fallback.as_ref() });
    };
    expect_among("schedule", id, config.schedules.iter().map(|schedule| &schedule.id))?;
    let entries = config
        .schedules
        .iter()
        .filter(|it| it.id == *id)
        .flat_map(|it| it.namespaces.iter().map(move |entry| (it, entry)));
    let polled = Vec::from_iter(entries.clone().map(|(_, entry)| entry.namespace.as_str())).join(" and ");
    match Vec::from_iter(entries.filter(|(_, entry)| arguments.namespace.iter().all(|it| *it == entry.namespace)))[..] {
        [(schedule, entry)] => Ok(Arrival::Polled(schedule, entry)),
        _ => bail!(Misuse(format!("schedule {id} polls as {polled}; give one of those as --namespace"))),
    }
}

/// One byte past the limit is enough to reject it.
fn read_message(file: &Path) -> Result<Vec<u8>> {
    use std::io::Read;
    let limit = gridpost_domain::limits::MAX_MESSAGE_BYTES as u64 + 1;
    let mut bytes = Vec::new();
    let read = std::fs::File::open(file).and_then(|opened| opened.take(limit).read_to_end(&mut bytes));
    read.map_err(|error| Misuse(format!("cannot read {}: {error}", file.display())))?;
    Ok(bytes)
}

async fn compare_with_schedules(out: &Output, folder: &Folder, overrides: &Overrides, run: &DryRun) -> Result<()> {
    let message = &run.message;
    for schedule in
        folder.compiled.config.schedules.iter().filter(|it| it.message_types.contains(&message.message_type))
    {
        for entry in schedule.namespaces.iter().filter(|entry| entry.namespace == message.polled.0) {
            if entry.fallback == message.fallback && entry.owners.is_empty() {
                continue;
            }
            let other =
                summary(&folder.dry_run(Arrival::Polled(schedule, entry), overrides, run.payload.clone()).await?);
            if other != summary(run) {
                let (id, other) = (&schedule.id, shorten(&other, 120));
                fact(out, 1, "note", &format!("schedule {id} would decide otherwise ({other}); add --schedule {id}"));
            }
        }
    }
    Ok(())
}
