use anyhow::{Result, bail};
use gridpost_hub::{PollLine, PollRequest};

use crate::exit::{Exit, Misuse};
use crate::output::Output;
use crate::progress::Progress;
use crate::stack::{Stack, expect_among};

pub async fn invoke(stack: &Stack, request: &PollRequest) -> Result<Vec<PollLine>> {
    Ok(serde_json::from_value(stack.invoke("poll", &serde_json::to_value(request)?).await?["polls"].take())?)
}

pub async fn run(out: &Output, stack: &Stack, schedule: Option<String>) -> Result<Exit> {
    let settings = stack.settings().await?;
    if settings.version == 0 {
        bail!(Misuse("the stack has no configuration yet; run `gridpost apply DIR`".into()));
    }
    if let Some(id) = &schedule {
        expect_among("schedule", id, settings.config.schedules.iter().map(|schedule| &schedule.id))?;
    }
    let progress = Progress::waiting("Polling");
    let lines = invoke(stack, &PollRequest { force: true, schedule, ..PollRequest::default() }).await?;
    drop(progress);
    for line in &lines {
        out.json(line);
    }
    let row = |line: &PollLine| {
        let [listed, fetched, skipped, pending] =
            [line.listed, line.fetched, line.skipped, line.pending].map(|it| it.to_string());
        [line.connection_id.to_string(), line.namespace_id.to_string(), listed, fetched, skipped, pending]
    };
    out.table(["CONNECTION", "NAMESPACE", "LISTED", "FETCHED", "SKIPPED", "PENDING"], lines.iter().map(row));
    for line in &lines {
        for remark in line.errors.iter().chain(&line.notes) {
            out.say_wrapped("", &format!("{} on {}: {remark}", line.namespace_id, line.connection_id));
        }
    }
    Ok(Exit::good_if(lines.iter().all(|line| line.errors.is_empty())))
}
