use anyhow::Result;
use gridpost_domain::shorten;
use gridpost_operator::{QueueReport, stuck_queues};

use crate::exit::Exit;
use crate::output::{Output, age};
use crate::stack::Stack;
use crate::view::queue_title;

pub async fn run(out: &Output, stack: &Stack) -> Result<Exit> {
    let reports = stuck_queues(stack.store()).await?;
    for report in &reports {
        out.json(report);
    }
    if reports.is_empty() {
        out.say("No queue is stuck or has a backlog.");
        return Ok(Exit::Good);
    }
    let row = |report: &QueueReport| {
        let why =
            report.code.zip(report.detail.as_ref()).map(|(code, detail)| format!("{code}: {}", shorten(detail, 120)));
        [
            report.namespace_id.to_string(),
            queue_title(report),
            report.depth.to_string(),
            age(report.age_seconds),
            report.blocked_by.to_string(),
            report.state.to_string(),
            why.unwrap_or_else(|| "being worked on".to_owned()),
        ]
    };
    out.table(["NAMESPACE", "QUEUE", "DEPTH", "AGE", "BLOCKED BY", "STATE", "WHY"], reports.iter().map(row));
    Ok(Exit::Good)
}
