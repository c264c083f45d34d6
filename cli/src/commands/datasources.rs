use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use gridpost_config::{Config, Severity, datasources};
use gridpost_domain::{Interval, NamespaceId, Tenure};
use gridpost_pipeline::datasources::Datasources;
use gridpost_pipeline::operator::{Moved, Ownership};
use jiff::Timestamp;
use serde_json::json;

use super::check;
use crate::arguments::{DatasourceAction, Dates};
use crate::output::{Output, Progress, or_dash};
use crate::stack::{Stack, expect_among};
use crate::{Misuse, Verdict};

const SHOWN_OBJECTIONS: usize = 5;

enum Change {
    Add(BTreeMap<String, Tenure>),
    Remove(Vec<String>, Interval),
}

pub async fn run(out: &Output, stack: &Stack, action: DatasourceAction) -> Result<Verdict> {
    let config = &stack.settings().await?.config;
    let (scope, change) = match action {
        DatasourceAction::List(scope) => return list(out, stack, &scope.namespace).await,
        DatasourceAction::Who { id, at } => return who(out, stack, config, id.trim(), at).await,
        DatasourceAction::Move { id, to, from } => {
            let from = time(config, "--from", Some(from))?.ok_or(Misuse("--from needs a date".into()))?;
            return switch(out, stack, id.trim(), &to, from).await;
        }
        DatasourceAction::Add { scope, dates, ids } => {
            let tenure = Tenure::from(interval(config, dates)?);
            (scope, Change::Add(checked(&ids)?.into_iter().map(|id| (id, tenure.clone())).collect()))
        }
        DatasourceAction::Remove { scope, dates, ids } => {
            (scope, Change::Remove(checked(&ids)?, interval(config, dates)?))
        }
        DatasourceAction::Import { scope, file } => (scope, Change::Add(read(out, config, &file)?)),
    };
    let namespace = &scope.namespace;
    let (key, count, words) = match &change {
        Change::Add(new) => ("added", new.len(), format!("now in {namespace}")),
        Change::Remove(ids, Interval::ALWAYS) => ("removed", ids.len(), format!("no longer in {namespace}")),
        Change::Remove(ids, gap) => ("removed", ids.len(), format!("not in {namespace} {gap}")),
    };
    // Under the lock, so that no `apply` can give the namespace a file meanwhile.
    stack.with_apply_lock(async |token| write(stack, token, namespace, change).await).await?;
    out.json(&json!({ "namespace_id": namespace, key: count }));
    out.say(format!("{count} datasource(s) are {words}."));
    Ok(Verdict::Good)
}

async fn write(stack: &Stack, token: u64, namespace: &NamespaceId, change: Change) -> Result<()> {
    let (config, store) = (&stack.settings().await?.config, &stack.store().under_apply_lock(token));
    expect_among("namespace", namespace, config.namespaces.keys())?;
    let ownership = Ownership { store, config };
    if let Some(reason) = ownership.objection_to_changing(namespace) {
        bail!(Misuse(reason));
    }
    let wanted = match change {
        Change::Remove(ids, gap) => ownership.without(namespace, &ids, gap).await?,
        Change::Add(mut new) => {
            let objections = ownership.add_to(namespace, &mut new).await?;
            if !objections.is_empty() {
                let (count, first) =
                    (objections.len(), objections[..objections.len().min(SHOWN_OBJECTIONS)].join("; "));
                bail!(Misuse(format!(
                    "nothing was changed, for {count} reason(s): {first}. To switch a point, use `move`"
                )));
            }
            new
        }
    };
    let progress = Progress::new("Writing datasources", wanted.len());
    let written = Datasources { store, namespace }.set(wanted.into_iter(), &|count| progress.advance(count)).await;
    written.context("not all were written; run this again, and it goes on where it stopped")
}

async fn switch(out: &Output, stack: &Stack, id: &str, to: &NamespaceId, from: Timestamp) -> Result<Verdict> {
    let switch = async |token| {
        let (config, store) = (&stack.settings().await?.config, &stack.store().under_apply_lock(token));
        expect_among("namespace", to, config.namespaces.keys())?;
        Ok(Ownership { store, config }.switch(id, to, from, &stack.operator().await?).await?)
    };
    let moved = match stack.with_apply_lock(switch).await? {
        Moved::Refused(reason) => bail!(Misuse(reason)),
        Moved::Already => None,
        Moved::From(owner, valid) => Some((owner, valid)),
    };
    out.json(&json!({
        "datasource_id": id,
        "moved": moved.is_some(),
        "from_namespace_id": moved.as_ref().map(|(owner, _)| owner),
        "namespace_id": to,
        "valid_from": from,
    }));
    out.say(match moved {
        Some((owner, valid)) => format!("{id} goes from {owner} to {to} for what is measured {valid}."),
        None => format!("{to} has {id} at {from} already."),
    });
    Ok(Verdict::Good)
}

async fn who(out: &Output, stack: &Stack, config: &Config, id: &str, at: Option<String>) -> Result<Verdict> {
    let (at, mut owners) = (time(config, "--at", at)?, Ownership { store: stack.store(), config }.who(id).await?);
    owners.retain(|(interval, _)| at.is_none_or(|at| interval.contains(at)));
    owners.iter().for_each(|(interval, namespace)| out.json(&line(id, namespace, *interval)));
    let local = |time: Option<Timestamp>| or_dash(time.map(|it| it.to_zoned(config.time_zone()).strftime("%F %T%:z")));
    match owners.is_empty() {
        true => out.say(format!("Nobody has {id}{}.", at.map(|at| format!(" at {at}")).unwrap_or_default())),
        false => out.table(
            ["NAMESPACE", "VALID FROM", "VALID TO"],
            owners.iter().map(|(it, namespace)| [namespace.to_string(), local(it.valid_from), local(it.valid_to)]),
        ),
    }
    Ok(Verdict::Good)
}

async fn list(out: &Output, stack: &Stack, namespace: &NamespaceId) -> Result<Verdict> {
    stack.expect_namespace(namespace).await?;
    let version = stack.settings().await?.version;
    for (id, tenure) in (Datasources { store: stack.store(), namespace }).list_dated(version).await? {
        if tenure.is_always() {
            out.json(&json!({ "namespace_id": namespace, "datasource_id": id }));
            out.say(id);
            continue;
        }
        for interval in tenure.intervals() {
            out.json(&line(&id, namespace, *interval));
            out.say(format!("{id} {interval}"));
        }
    }
    Ok(Verdict::Good)
}

fn line(id: &str, namespace: &NamespaceId, Interval { valid_from, valid_to }: Interval) -> serde_json::Value {
    json!({ "namespace_id": namespace, "datasource_id": id, "valid_from": valid_from, "valid_to": valid_to })
}

fn time(config: &Config, flag: &str, text: Option<String>) -> Result<Option<Timestamp>> {
    let time = datasources::read_date(&text.unwrap_or_default(), &config.time_zone());
    Ok(time.map_err(|reason| Misuse(format!("{flag} {reason}")))?)
}

fn interval(config: &Config, Dates { valid_from, valid_to }: Dates) -> Result<Interval> {
    let has_start = valid_from.is_some();
    let (valid_from, valid_to) = (time(config, "--valid-from", valid_from)?, time(config, "--valid-to", valid_to)?);
    let interval = Interval { valid_from, valid_to };
    if interval.is_empty() || has_start && valid_from.is_none() {
        bail!(Misuse("--valid-from must be a date before --valid-to; nothing was changed".into()));
    }
    Ok(interval)
}

/// Each once.
fn checked(ids: &[String]) -> Result<Vec<String>> {
    let check = |id: &String| match datasources::fault_in(id.trim(), None) {
        Some((problem, _)) => bail!(Misuse(format!("{problem}; nothing was changed"))),
        None if id.trim().is_empty() => bail!(Misuse("an id is empty; nothing was changed".into())),
        None => Ok(id.trim().to_owned()),
    };
    ids.iter().map(check).collect::<Result<std::collections::BTreeSet<_>>>().map(Vec::from_iter)
}

fn read(out: &Output, config: &Config, file: &Path) -> Result<BTreeMap<String, Tenure>> {
    let bytes = std::fs::read(file).map_err(|error| Misuse(format!("cannot read {}: {error}", file.display())))?;
    let (tenures, findings) = datasources::read_dated(&file.display().to_string(), &bytes, &config.time_zone());
    check::report(out, &findings);
    if findings.iter().any(|finding| finding.severity == Severity::Error) {
        bail!(Misuse(format!("{} has errors, and nothing was imported", file.display())));
    }
    Ok(tenures)
}
