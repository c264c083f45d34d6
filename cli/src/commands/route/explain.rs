//! A dry run, for programs and for people.

use std::path::Path;

use anyhow::Result;
use gridpost_config::{Compiled, Config};
use gridpost_decide::record::Record;
use gridpost_domain::{
    DatasourceId, MessageId, NamespaceId, PlannedDelivery, RejectReason, printable, printable_json, shorten,
};
use gridpost_ledger::Placement;
use serde::Serialize;

use crate::offline::{DryRun, RunOutcome};
use crate::output::{Output, or_dash};
use crate::view::why_routed;

#[derive(Serialize)]
struct RouteLine<'a> {
    file: String,
    outcome: RunOutcome,
    code: Option<&'a str>,
    detail: Option<&'a str>,
    reasons: Vec<RejectReason>,
    message_id: MessageId,
    part_of: Option<MessageId>,
    message_type: Option<&'a str>,
    namespace_id: &'a NamespaceId,
    datasources: &'a [DatasourceId],
    record: Option<Record>,
    deliveries: &'a [PlannedDelivery],
}

impl<'a> RouteLine<'a> {
    fn of(file: &Path, run: &'a DryRun, record: Option<Record>) -> Self {
        let DryRun { message, problem, deliveries, .. } = run;
        Self {
            file: file.display().to_string(),
            outcome: run.outcome,
            code: problem.as_ref().map(|problem| problem.code.as_str()),
            detail: problem.as_ref().map(|problem| problem.detail.as_str()),
            reasons: problem
                .clone()
                .or_else(|| run.plan.as_ref()?.rejection())
                .map(|it| it.reasons)
                .unwrap_or_default(),
            message_id: message.id(),
            part_of: message.part_of(),
            message_type: run.is_typed.then(|| message.message_type().as_str()),
            namespace_id: message.namespace(),
            datasources: &run.findings.datasources,
            record,
            deliveries,
        }
    }
}

/// One line for the run and its `parts`. It is written a part at a time, so that only that part's readings are held.
pub(super) fn write_json(out: &Output, config: &Config, file: &Path, run: &DryRun) -> Result<()> {
    let own = serde_json::to_string(&RouteLine::of(file, run, run.whole_record(config)?))?;
    out.bytes(printable_json(own.strip_suffix('}').unwrap_or(&own)).as_bytes());
    out.bytes(b",\"parts\":[");
    for (index, part) in run.parts.iter().enumerate() {
        if index > 0 {
            out.bytes(b",");
        }
        write_json(out, config, file, part)?;
    }
    out.bytes(b"]}");
    Ok(())
}

pub(super) fn fact(out: &Output, depth: usize, name: &str, text: &str) {
    out.say(format!("{}{name:<11} {}", "  ".repeat(depth), printable(text)));
}

pub(super) fn explain(out: &Output, compiled: &Compiled, run: &DryRun, depth: usize) {
    let DryRun { message, findings, problem, record, deliveries, parts, .. } = run;
    let fact = |name: &str, text: String| fact(out, depth, name, &text);
    if let Some(problem) = problem {
        fact("because", problem.to_string());
        for reason in &problem.reasons {
            fact(&format!("reason {}", reason.code), reason.text.clone());
        }
    }
    if run.is_typed {
        let queue = message.queue_name().map(|queue| format!(" on queue {queue}")).unwrap_or_default();
        fact("type", format!("{}, {}{queue}", message.message_type(), message.qos()));
    }
    if !findings.datasources.is_empty() {
        fact("datasources", shorten(&findings.datasources.join(", "), 100));
        let has_owners = message.hub().is_some() || message.part_of().is_some();
        if !compiled.datasources.contains_key(&message.polled().0) && !has_owners {
            fact("note", format!("there is no datasources/{}.csv, so offline it has none", message.polled().0));
        }
    }
    if let Placement::Resolved { namespace, reason } = &findings.placement {
        fact("namespace", format!("{}: {reason}", namespace.0));
    }
    if let Some(version) = run.version {
        fact("version", format!("{version}; only a stack knows of copies and other versions"));
    }
    if let Some(record) = record {
        for (name, value) in &record.fields {
            fact("field", format!("{name} = {}", or_dash(value.as_ref())));
        }
        fact("readings", run.reading_count.to_string());
    }
    for delivery in deliveries {
        let reason = why_routed(delivery, message.namespace(), &compiled.config, message);
        fact("goes to", format!("{} as {}: {reason}", delivery.target.pair, delivery.qos));
    }
    for left_out in run.plan.iter().flat_map(|plan| &plan.left_out) {
        fact("in no part", left_out.to_string());
    }
    for (index, part) in parts.iter().enumerate() {
        fact(&format!("part {}", index + 1), part.outcome.to_string());
        explain(out, compiled, part, depth + 1);
    }
}

/// What two ways of arriving are compared by.
pub(super) fn summary(run: &DryRun) -> String {
    match &run.problem {
        Some(problem) => format!("{} ({})", run.outcome, problem.code),
        None if run.parts.is_empty() => format!("{} for {}", run.outcome, run.message.namespace()),
        None => format!("split: {}", Vec::from_iter(run.parts.iter().map(summary)).join(", ")),
    }
}
