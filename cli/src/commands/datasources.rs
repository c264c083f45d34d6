use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use gridpost_config::datasources::{self, DatasourceSheet};
use gridpost_config::{Config, Severity};
use gridpost_domain::{DatasourceId, Interval, NamespaceId, Tenure, counted};
use gridpost_operator::{Moved, Ownership, PlannedOwners};
use gridpost_runtime::Survey;
use gridpost_runtime::datasources::Datasources;
use jiff::Timestamp;

use super::{check, reassign};
use crate::arguments::{DatasourceAction, Dates};
use crate::dates::{date, expect_time_zone};
use crate::exit::{Exit, Misuse};
use crate::lines::{AddedLine, DatasourceLine, MovedLine, RemovedLine};
use crate::output::{Output, or_dash};
use crate::progress::Progress;
use crate::stack::{Stack, expect_among};

enum DatasourceChange {
    Add(BTreeMap<NamespaceId, BTreeMap<DatasourceId, Tenure>>),
    Remove { namespace: NamespaceId, ids: Vec<DatasourceId>, gap: Interval },
}

impl DatasourceChange {
    fn namespaces(&self) -> Vec<&NamespaceId> {
        match self {
            Self::Add(new) => new.keys().collect(),
            Self::Remove { namespace, .. } => vec![namespace],
        }
    }
}

pub async fn run(out: &Output, stack: &Stack, action: DatasourceAction) -> Result<Exit> {
    let config = &stack.settings().await?.config;
    let (change, rewriting) = match action {
        DatasourceAction::List(scope) => return list(out, stack, &scope.namespace).await,
        DatasourceAction::Who { id, at } => return who(out, stack, config, &id.trim().into(), at).await,
        DatasourceAction::Move { id, to, from } => {
            let from = date(config, "--from", Some(from))?.ok_or(Misuse("--from needs a date".into()))?;
            return switch(out, stack, &id.trim().into(), &to, from).await;
        }
        DatasourceAction::Add { scope, dates, ids, rewriting } => {
            (addition(config, scope.namespace, &ids, dates)?, rewriting)
        }
        DatasourceAction::Remove { scope, dates, ids, rewriting } => {
            let ids = checked(&ids)?;
            let gap = interval(config, dates)?;
            (DatasourceChange::Remove { namespace: scope.namespace, ids, gap }, rewriting)
        }
        DatasourceAction::Import { namespace, file, rewriting } => {
            (DatasourceChange::Add(read(out, config, &file, namespace)?), rewriting)
        }
    };
    // Under the lock, so that no `apply` can give a namespace a file meanwhile.
    let write_and_report = async |token| {
        write(stack, token, &change, rewriting.rewrite_owners).await?;
        report(out, &change);
        reassign::survey(out, stack, Some(token)).await;
        Ok(())
    };
    stack.with_apply_lock(write_and_report).await?;
    Ok(Exit::Good)
}

/// As `datasources add` for one id. Returns how many failed messages are decided again.
pub async fn give_owner(stack: &Stack, id: &str, namespace: &NamespaceId, dates: Dates) -> Result<usize> {
    let change = addition(&stack.settings().await?.config, namespace.clone(), &[id.to_owned()], dates)?;
    let write_and_survey = async |token| {
        write(stack, token, &change, false).await?;
        Ok(Survey::run(&stack.services, Some(token)).await?.retried)
    };
    stack.with_apply_lock(write_and_survey).await
}

fn addition(config: &Config, namespace: NamespaceId, ids: &[String], dates: Dates) -> Result<DatasourceChange> {
    let ids = checked(ids)?;
    let tenure = Tenure::from(interval(config, dates)?);
    if let Some((problem, _)) = ids.iter().find_map(|id| datasources::rounding_in(id)) {
        bail!(Misuse(format!("{problem}; nothing was changed")));
    }
    let new = ids.into_iter().map(|id| (id, tenure.clone())).collect();
    Ok(DatasourceChange::Add(BTreeMap::from([(namespace, new)])))
}

async fn write(stack: &Stack, token: u64, change: &DatasourceChange, may_rewrite: bool) -> Result<()> {
    let config = &stack.settings().await?.config;
    let store = &stack.services.under_apply_lock(token);
    let ownership = Ownership { store, config };
    for namespace in change.namespaces() {
        expect_among("namespace", namespace, config.namespaces.keys())?;
        if let Some(reason) = ownership.objection_to_changing(namespace) {
            bail!(Misuse(reason));
        }
    }
    let PlannedOwners { wanted, objections } = match change {
        DatasourceChange::Add(new) => ownership.plan_adding(new, may_rewrite).await?,
        DatasourceChange::Remove { namespace, ids, gap } => {
            ownership.plan_removing(namespace, ids, *gap, may_rewrite).await?
        }
    };
    if let Some(objections) = objections.into_text() {
        bail!(Misuse(objections));
    }
    let operator = stack.operator().await?;
    let progress = Progress::new("Writing datasources", wanted.values().map(BTreeMap::len).sum());
    for (namespace, tenures) in wanted {
        let datasources = Datasources { store, namespace: &namespace };
        let written = datasources.set(tenures, &operator, &|count| progress.advance(count)).await;
        written.context("not all were written; run this again, and it goes on where it stopped")?;
    }
    Ok(())
}

fn report(out: &Output, change: &DatasourceChange) {
    match change {
        DatasourceChange::Add(new) if new.is_empty() => out.say("The file has no rows."),
        DatasourceChange::Add(new) => {
            for (namespace, tenures) in new {
                out.json(&AddedLine { namespace_id: namespace, added: tenures.len() });
                out.say(format!("Added {} to {namespace}.", counted(tenures.len(), "datasource")));
            }
        }
        DatasourceChange::Remove { namespace, ids, gap } => {
            out.json(&RemovedLine { namespace_id: namespace, removed: ids.len() });
            let datasources = counted(ids.len(), "datasource");
            out.say(match *gap {
                Interval::ALWAYS => format!("Removed {datasources} from {namespace}."),
                gap => format!("Removed {datasources} from {namespace}, {gap}."),
            });
        }
    }
}

async fn switch(out: &Output, stack: &Stack, id: &DatasourceId, to: &NamespaceId, from: Timestamp) -> Result<Exit> {
    let switch = async |token| {
        let config = &stack.settings().await?.config;
        let store = &stack.services.under_apply_lock(token);
        expect_among("namespace", to, config.namespaces.keys())?;
        let moved = Ownership { store, config }.switch(id, to, from, &stack.operator().await?).await?;
        report_switch(out, id, to, from, moved)?;
        reassign::survey(out, stack, Some(token)).await;
        Ok(Exit::Good)
    };
    stack.with_apply_lock(switch).await
}

fn report_switch(out: &Output, id: &DatasourceId, to: &NamespaceId, from: Timestamp, moved: Moved) -> Result<()> {
    let moved = match moved {
        Moved::Refused(reason) => bail!(Misuse(reason)),
        Moved::Already => None,
        Moved::From(owner, valid) => Some((owner, valid)),
    };
    out.json(&MovedLine {
        datasource_id: id,
        moved: moved.is_some(),
        from_namespace_id: moved.as_ref().map(|(owner, _)| owner),
        namespace_id: to,
        valid_from: from,
    });
    out.say(match moved {
        Some((owner, valid)) => format!("{id} goes from {owner} to {to} for what is measured {valid}."),
        None => format!("{to} has {id} at {from} already."),
    });
    Ok(())
}

async fn who(out: &Output, stack: &Stack, config: &Config, id: &DatasourceId, at: Option<String>) -> Result<Exit> {
    let at = datasources::read_time(&at.unwrap_or_default(), &config.time_zone());
    let at = at.map_err(|reason| Misuse(format!("--at {reason}")))?;
    let mut owners = Ownership { store: stack.store(), config }.who(id).await?;
    owners.retain(|(interval, _)| at.is_none_or(|at| interval.contains(at)));
    for (interval, namespace) in &owners {
        out.json(&DatasourceLine::dated(id, namespace, *interval));
    }
    let local = |time: Option<Timestamp>| or_dash(time.map(|it| it.to_zoned(config.time_zone()).strftime("%F %T%:z")));
    if owners.is_empty() {
        out.say(format!("Nobody has {id}{}.", at.map(|at| format!(" at {at}")).unwrap_or_default()))
    } else {
        out.table(
            ["NAMESPACE", "VALID FROM", "VALID TO"],
            owners.iter().map(|(it, namespace)| [namespace.to_string(), local(it.valid_from), local(it.valid_to)]),
        )
    }
    Ok(Exit::Good)
}

async fn list(out: &Output, stack: &Stack, namespace: &NamespaceId) -> Result<Exit> {
    stack.expect_namespace(namespace).await?;
    let version = stack.settings().await?.version;
    for (id, tenure) in (Datasources { store: stack.store(), namespace }).list(version).await? {
        if tenure.is_always() {
            out.json(&DatasourceLine { namespace_id: namespace, datasource_id: &id, dates: None });
            out.say(id);
            continue;
        }
        for interval in tenure.intervals() {
            out.json(&DatasourceLine::dated(&id, namespace, *interval));
            out.say(format!("{id} {interval}"));
        }
    }
    Ok(Exit::Good)
}

pub fn interval(config: &Config, Dates { valid_from, valid_to }: Dates) -> Result<Interval> {
    let has_start = valid_from.is_some();
    let valid_from = date(config, "--valid-from", valid_from)?;
    let valid_to = date(config, "--valid-to", valid_to)?;
    let interval = Interval { valid_from, valid_to };
    if interval.is_empty() || has_start && valid_from.is_none() {
        bail!(Misuse("--valid-from must be a date before --valid-to; nothing was changed".into()));
    }
    Ok(interval)
}

/// Each once.
fn checked(ids: &[String]) -> Result<Vec<DatasourceId>> {
    let check = |id: &String| match datasources::fault_in(id.trim(), None) {
        Some((problem, _)) => bail!(Misuse(format!("{problem}; nothing was changed"))),
        None if id.trim().is_empty() => bail!(Misuse("an id is empty; nothing was changed".into())),
        None => Ok(id.trim().into()),
    };
    ids.iter().map(check).collect::<Result<std::collections::BTreeSet<_>>>().map(Vec::from_iter)
}

fn read(
    out: &Output,
    config: &Config,
    file: &Path,
    namespace: Option<NamespaceId>,
) -> Result<BTreeMap<NamespaceId, BTreeMap<DatasourceId, Tenure>>> {
    let bytes = std::fs::read(file).map_err(|error| Misuse(format!("cannot read {}: {error}", file.display())))?;
    let DatasourceSheet { mut tenures, findings } =
        datasources::read(&file.display().to_string(), &bytes, namespace.as_ref(), &config.calendar());
    check::report(out, &findings);
    if findings.iter().any(|finding| finding.severity == Severity::Error) {
        bail!(Misuse(format!("{} has errors, and nothing was imported", file.display())));
    }
    if tenures.values().flat_map(BTreeMap::values).any(|tenure| !tenure.is_always()) {
        expect_time_zone(config)?;
    }
    // A day may have no switches.
    if let Some(namespace) = namespace {
        tenures.entry(namespace).or_default();
    }
    Ok(tenures)
}
