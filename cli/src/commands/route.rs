//! The real decision function, on a folder and files in place of the stack.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, anyhow, bail};
use async_trait::async_trait;
use gridpost_config::{Compiled, Fallback, Purpose};
use gridpost_domain::{
    MessageId, NamespaceId, Pair, PlannedDelivery, PolledNamespace, Problem, plan_deliveries, sha256_hex,
};
use gridpost_pipeline::decide::{Case, Classification, Findings, Lookups, Outcome, Overrides, classify};
use gridpost_pipeline::delivery::{Sources, render};
use gridpost_pipeline::ledger::{Message, Origin, PayloadFacts};
use gridpost_pipeline::ports::{Clock, SystemClock};
use gridpost_pipeline::record::Record;
use gridpost_pipeline::settings::SchemaCache;
use gridpost_xml::{Payload, Schema, SchemaError};
use serde::Serialize;

use super::check;
use crate::arguments::RouteArguments;
use crate::output::{Output, or_dash};
use crate::stack::expect_among;
use crate::view::why_routed;
use crate::{Misuse, Verdict};

struct Folder {
    compiled: Compiled,
    schemas: SchemaCache,
}

#[async_trait(?Send)]
impl Lookups for Folder {
    async fn count_datasources(&self, namespace: &NamespaceId, ids: &[String]) -> gridpost_pipeline::Result<usize> {
        Ok(self
            .compiled
            .datasources
            .get(namespace)
            .map_or(0, |known| ids.iter().filter(|id| known.contains(*id)).count()))
    }

    async fn schema(&self, path: &str) -> gridpost_pipeline::Result<Result<Rc<Schema>, SchemaError>> {
        let read_file = async |sha256: &str| Ok(self.compiled.files.get(sha256).cloned().unwrap_or_default());
        self.schemas.get(&self.compiled.config, path, read_file).await
    }
}

struct DryRun {
    message: Message,
    is_typed: bool,
    findings: Findings,
    outcome: &'static str,
    problem: Option<Problem>,
    record: Option<Record>,
    deliveries: Vec<PlannedDelivery>,
}

#[derive(Serialize)]
struct Line<'a> {
    file: String,
    outcome: &'a str,
    code: Option<&'a str>,
    detail: Option<&'a str>,
    message_id: MessageId,
    message_type: Option<&'a str>,
    namespace_id: &'a NamespaceId,
    datasources: &'a [String],
    record: &'a Option<Record>,
    deliveries: &'a [PlannedDelivery],
}

pub async fn run(out: &Output, arguments: &RouteArguments) -> Result<Verdict> {
    let folder =
        Folder { compiled: check::load(out, &arguments.config, Purpose::Route)?, schemas: SchemaCache::default() };
    let config = &folder.compiled.config;
    for namespace in std::iter::once(&arguments.namespace).chain(&arguments.fallback) {
        expect_among("namespace", namespace, config.namespaces.keys())?;
    }
    if let Some(missing) = arguments.files.iter().find(|file| !file.exists() || file.is_dir()) {
        bail!(Misuse(format!("there is no file {}", missing.display())));
    }
    let mut verdict = Verdict::Good;
    for file in &arguments.files {
        let bytes = read_message(file)?;
        let dry_run = decide(&folder, arguments, &bytes).await?;
        if dry_run.problem.is_some() {
            verdict = Verdict::Bad;
        }
        match (&arguments.print, &dry_run.problem) {
            (Some(pair), None) => print_delivery(out, &folder, &dry_run, pair, &bytes)?,
            (Some(_), Some(problem)) => bail!("{} reaches no receiver: {problem}", file.display()),
            (None, _) => explain(out, &folder, file, &dry_run),
        }
    }
    Ok(verdict)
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

async fn decide(folder: &Folder, arguments: &RouteArguments, bytes: &[u8]) -> Result<DryRun> {
    let (config, namespace, payload) = (&folder.compiled.config, &arguments.namespace, Payload::new(bytes));
    let overrides = Overrides { qos: arguments.overrides.qos, queue_name: arguments.overrides.queue_name.clone() };
    let classification = config.config_set_of(namespace).and_then(|set| classify(set, payload, None, None, &overrides));
    let is_typed = classification.is_some();
    let classification = classification.unwrap_or_else(|| Classification::unknown(&overrides));

    let sha256 = sha256_hex(bytes);
    let id = MessageId::from_submission(namespace, &sha256);
    let origin = Origin::Submitted { by: "gridpost route".to_owned() };
    let mut message = Message::new(
        id,
        origin,
        PolledNamespace(namespace.clone()),
        classification.message_type.clone(),
        SystemClock.now(),
    );
    classification.apply_to(&mut message);
    message.payload = Some(PayloadFacts { id, sha256, size: bytes.len(), wrapper: None });
    message.fallback = arguments.fallback.clone().map(|fallback| {
        let schedules =
            config.schedules.iter().filter(|schedule| schedule.message_types.contains(&message.message_type));
        let polls = schedules.flat_map(|schedule| &schedule.namespaces).filter(|polled| polled.namespace == *namespace);
        let verify = polls.flat_map(|polled| &polled.fallback).any(|it| it.namespace == fallback && it.verify);
        Fallback { namespace: fallback, verify }
    });

    let (findings, outcome) =
        Case { config, lookups: folder, message: &message, payload, trusted_signers: &[] }.decide().await?;
    message.resolved = findings.resolved.as_ref().map(|(namespace, _)| namespace.clone());
    let (outcome, problem, record, targets) = match outcome {
        Outcome::Accepted { targets, content } => {
            (if targets.is_empty() { "ignored" } else { "routed" }, None, Some(Record::new(&message, content)), targets)
        }
        Outcome::Rejected(problem) => ("rejected", Some(problem), None, Vec::new()),
        Outcome::Error(problem) => ("error", Some(problem), None, Vec::new()),
    };
    let deliveries = plan_deliveries(id, message.qos, message.queue_name.as_ref(), &targets);
    Ok(DryRun { message, is_typed, findings, outcome, problem, record, deliveries })
}

fn explain(out: &Output, folder: &Folder, file: &Path, dry_run: &DryRun) {
    let DryRun { message, findings, outcome, problem, record, deliveries, .. } = dry_run;
    let message_type = dry_run.is_typed.then(|| message.message_type.as_str());
    out.json(&Line {
        file: file.display().to_string(),
        outcome,
        code: problem.as_ref().map(|problem| problem.code.as_str()),
        detail: problem.as_ref().map(|problem| problem.detail.as_str()),
        message_id: message.id,
        message_type,
        namespace_id: message.namespace(),
        datasources: &findings.datasources,
        record,
        deliveries,
    });
    out.say(format!("{}: {outcome}", file.display()));
    let fact = |name: &str, text: String| out.say(format!("  {name:<11} {}", crate::output::printable(&text)));
    if let Some(problem) = problem {
        fact("because", problem.to_string());
    }
    if let Some(name) = message_type {
        let queue = message.queue_name.as_ref().map(|queue| format!(" on queue {queue}")).unwrap_or_default();
        fact("type", format!("{name}, {}{queue}", message.qos));
    }
    if !findings.datasources.is_empty() {
        fact("datasources", gridpost_domain::shorten(&findings.datasources.join(", "), 100));
        if !folder.compiled.datasources.contains_key(&message.polled.0) {
            fact("note", format!("there is no datasources/{}.csv, so offline it has none", message.polled.0));
        }
    }
    if let Some((namespace, reason)) = &findings.resolved {
        fact("namespace", format!("{}: {reason}", namespace.0));
    }
    if let Some(record) = record {
        record.fields.iter().for_each(|(name, value)| fact("field", format!("{name} = {}", or_dash(value.as_ref()))));
        fact("readings", record.readings.len().to_string());
    }
    for delivery in deliveries {
        let reason = why_routed(delivery, message.namespace(), &folder.compiled.config, message);
        fact("goes to", format!("{} as {}: {reason}", delivery.target.pair, delivery.qos));
    }
}

fn print_delivery(out: &Output, folder: &Folder, dry_run: &DryRun, pair: &Pair, bytes: &[u8]) -> Result<()> {
    let config = &folder.compiled.config;
    let (_, interface) = config.interface(pair).ok_or_else(|| Misuse(format!("there is no interface {pair}")))?;
    let mut message = Message { pair: Some(pair.clone()), ..dry_run.message.clone() };
    match dry_run.deliveries.iter().find(|delivery| delivery.target.pair == *pair).cloned() {
        Some(it) => {
            (message.id, message.parent, message.qos, message.queue_name) =
                (it.message_id, it.parent_message_id, it.qos, it.queue_name)
        }
        None => eprintln!("gridpost: no route sends it to {pair}; this is what one would send"),
    }
    let sources = Sources {
        payload: Some(Payload::new(bytes)),
        record: dry_run.record.as_ref().map(|record| record.to_json().into()),
    };
    let rendered = render(config, &message, interface, &sources).map_err(|reason| anyhow!(reason))?;
    let body = String::from_utf8_lossy(&rendered.body);
    out.json(
        &serde_json::json!({ "content_type": rendered.content_type, "file_name": rendered.file_name, "body": body }),
    );
    if !out.is_json {
        out.bytes(&rendered.body);
    }
    Ok(())
}
