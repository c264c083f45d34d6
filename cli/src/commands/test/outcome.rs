//! What a case gives, as the files that lie beside its input.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result};
use gridpost_config::{Format, TestCase};
use gridpost_domain::{PlannedDelivery, sha256_hex};
use gridpost_pipeline::decide::Overrides;
use serde_json::{Value, json};

use crate::offline::{Arrival, DryRun, Folder, Stamp, read_message};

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

pub async fn files_of(folder: &Folder, case: &TestCase) -> Result<Files> {
    let config = &folder.compiled.config;
    let arrival = Arrival::of(config, case.namespace.as_ref(), None, case.schedule.as_ref());
    let arrival = arrival.with_context(|| format!("tests/{}/case.toml", case.name))?;
    // Not the input's own hash, which an editor or git changes with its line endings.
    let stamp = Stamp { at: case.received_at, sha256: sha256_hex(b"gridpost test") };
    let payload = Rc::new(read_message(&case.folder.join(TestCase::INPUT))?);
    let run = folder.dry_run(arrival, &Overrides::default(), payload, stamp).await?;
    let mut files = Files::new();
    let outcome = describe(folder, &run, "", &mut files).await?;
    files.insert(OUTCOME.to_owned(), format!("{outcome:#}\n"));
    if let Some(document) = run.acknowledgement(config).ok().filter(|_| run.outcome != "error") {
        files.insert(ACKNOWLEDGEMENT.to_owned(), document + "\n");
    }
    Ok(files)
}

/// Adds the bodies to `files`.
async fn describe(folder: &Folder, run: &DryRun, prefix: &str, files: &mut Files) -> Result<Value> {
    let problem = run.problem.clone().or_else(|| run.plan.as_ref()?.rejection());
    let (mut deliveries, mut parts) = (Vec::new(), Vec::new());
    for PlannedDelivery { target, qos, queue_name, .. } in &run.deliveries {
        let pair = &target.pair;
        let mut delivery = json!({ "to": pair.to_string(), "qos": qos, "queue_name": queue_name });
        let (_, interface) = folder.compiled.config.interface(pair).context("a route names no interface")?;
        if let Format::Function(function) = &interface.format {
            delivery["function"] = json!(function.arn);
            deliveries.push(delivery);
            continue;
        }
        match run.body(folder, pair, interface).await? {
            Err(reason) => delivery["error"] = json!(reason),
            Ok(rendered) => {
                let ending = ["xml", "json", "csv"].into_iter().find(|it| rendered.content_type.contains(it));
                let mut name = format!("{prefix}to.{}.{}.{}", pair.receiver, pair.interface, ending.unwrap_or("txt"));
                // `a.b/c` and `a/b.c` would share one.
                while files.contains_key(&name) {
                    name = name.replacen("to.", "to..", 1);
                }
                let text = match interface.format {
                    Format::Json => format!("{:#}\n", serde_json::from_str::<Value>(&rendered.text())?),
                    _ => rendered.text().into_owned(),
                };
                (delivery["content_type"], delivery["body"]) = (json!(rendered.content_type), json!(name));
                if interface.file_name.is_some() {
                    delivery["file_name"] = json!(rendered.file_name);
                }
                files.insert(name, text);
            }
        }
        deliveries.push(delivery);
    }
    for (index, part) in run.parts.iter().enumerate() {
        parts.push(Box::pin(describe(folder, part, &format!("{prefix}part-{}.", index + 1), files)).await?);
    }
    Ok(json!({
        "outcome": run.outcome,
        "code": problem.as_ref().map(|problem| problem.code),
        "reason_codes": Vec::from_iter(problem.iter().flat_map(|it| &it.reasons).map(|reason| &reason.code)),
        "message_type": run.is_typed.then_some(&run.message.message_type),
        "namespace_id": run.message.namespace(),
        "datasources": run.findings.datasources,
        "deliveries": deliveries,
        "parts": parts,
    }))
}
