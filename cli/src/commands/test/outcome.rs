//! What a case gives, as the files that lie beside its input.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result};
use gridpost_config::{Format, TestCase};
use gridpost_domain::{
    Code, DatasourceId, MessageTypeName, NamespaceId, Pair, PlannedDelivery, Qos, QueueName, sha256_hex,
};
use gridpost_ledger::Overrides;
use serde::Serialize;
use serde_json::Value;

use crate::offline::{DryRun, OfflineFolder, RunOutcome, Stamp, WayIn, read_message};

pub(super) const OUTCOME: &str = "outcome.json";
const ACKNOWLEDGEMENT: &str = "acknowledgement.xml";

/// Texts by name.
pub type Files = BTreeMap<String, String>;

/// Whether a case could give a file of this name. Any other is the user's own.
pub(super) fn is_ours(name: &str) -> bool {
    let is_body = name.starts_with("to.") || name.starts_with("part-") && name.contains(".to.");
    is_body && [".xml", ".json", ".csv", ".txt"].iter().any(|it| name.ends_with(it))
        || [OUTCOME, ACKNOWLEDGEMENT].contains(&name)
}

pub async fn files_of(folder: &OfflineFolder, case: &TestCase) -> Result<Files> {
    let config = &folder.compiled.config;
    let way_in = WayIn::of(config, case.namespace.as_ref(), None, case.schedule.as_ref());
    let way_in = way_in.with_context(|| format!("tests/{}/case.toml", case.name))?;
    // Not the input's own hash, which an editor or git changes with its line endings.
    let stamp = Stamp { at: case.received_at, sha256: sha256_hex(b"gridpost test") };
    let payload = Rc::new(read_message(&case.folder.join(TestCase::INPUT))?);
    let run = folder.dry_run(way_in, &Overrides::default(), payload, stamp).await?;
    let mut files = Files::new();
    let outcome = describe(folder, &run, "", &mut files).await?;
    files.insert(OUTCOME.to_owned(), serde_json::to_string_pretty(&outcome)? + "\n");
    if run.outcome != RunOutcome::Error
        && let Ok(document) = run.acknowledgement(config)
    {
        files.insert(ACKNOWLEDGEMENT.to_owned(), document + "\n");
    }
    Ok(files)
}

/// The keys of `outcome.json`.
#[derive(Serialize)]
struct CaseOutcome<'a> {
    outcome: RunOutcome,
    code: Option<Code>,
    reason_codes: Vec<String>,
    message_type: Option<&'a MessageTypeName>,
    namespace_id: &'a NamespaceId,
    datasources: &'a [DatasourceId],
    deliveries: Vec<CaseDelivery<'a>>,
    parts: Vec<CaseOutcome<'a>>,
}

#[derive(Serialize)]
struct CaseDelivery<'a> {
    to: String,
    qos: Qos,
    queue_name: Option<&'a QueueName>,
    #[serde(flatten)]
    body: CaseBody,
}

#[derive(Serialize)]
#[serde(untagged)]
enum CaseBody {
    /// It cannot be run from here.
    Function {
        function: String,
    },
    Failed {
        error: String,
    },
    Written {
        content_type: String,
        /// The name of the file that has it.
        body: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        file_name: Option<String>,
    },
}

/// Adds the bodies to `files`.
async fn describe<'a>(
    folder: &OfflineFolder,
    run: &'a DryRun,
    prefix: &str,
    files: &mut Files,
) -> Result<CaseOutcome<'a>> {
    let problem = run.problem.clone().or_else(|| run.plan.as_ref()?.rejection());
    let mut deliveries = Vec::new();
    for PlannedDelivery { target, qos, queue_name, .. } in &run.deliveries {
        let body = write_body(folder, run, &target.pair, prefix, files).await?;
        deliveries.push(CaseDelivery { to: target.pair.to_string(), qos: *qos, queue_name: queue_name.as_ref(), body });
    }
    let mut parts = Vec::new();
    for (index, part) in run.parts.iter().enumerate() {
        parts.push(Box::pin(describe(folder, part, &format!("{prefix}part-{}.", index + 1), files)).await?);
    }
    Ok(CaseOutcome {
        outcome: run.outcome,
        code: problem.as_ref().map(|problem| problem.code),
        reason_codes: problem.into_iter().flat_map(|problem| problem.reasons).map(|reason| reason.code).collect(),
        message_type: run.is_typed.then_some(run.message.message_type()),
        namespace_id: run.message.namespace(),
        datasources: &run.findings.datasources,
        deliveries,
        parts,
    })
}

async fn write_body(
    folder: &OfflineFolder,
    run: &DryRun,
    pair: &Pair,
    prefix: &str,
    files: &mut Files,
) -> Result<CaseBody> {
    let (_, interface) = folder.compiled.config.interface(pair).context("a route names no interface")?;
    if let Format::Function(function) = &interface.format {
        return Ok(CaseBody::Function { function: function.arn.clone() });
    }
    let rendered = match run.body(folder, pair, interface).await? {
        Ok(rendered) => rendered,
        Err(error) => return Ok(CaseBody::Failed { error }),
    };
    let ending = ["xml", "json", "csv"].into_iter().find(|ending| rendered.content_type.contains(ending));
    let mut name = format!("{prefix}to.{}.{}.{}", pair.receiver, pair.interface, ending.unwrap_or("txt"));
    // `a.b/c` and `a/b.c` would share one.
    while files.contains_key(&name) {
        name = name.replacen("to.", "to..", 1);
    }
    let text = match interface.format {
        Format::Json => format!("{:#}\n", serde_json::from_str::<Value>(&rendered.text())?),
        _ => rendered.text().into_owned(),
    };
    files.insert(name.clone(), text);
    let file_name = interface.file_name.is_some().then_some(rendered.file_name);
    Ok(CaseBody::Written { content_type: rendered.content_type, body: name, file_name })
}
