use super::reassign;
use anyhow::{Context, Result};
use gridpost_domain::counted;
use gridpost_operator::Reindexing;
use gridpost_runtime::Invocation;
use jiff::Timestamp;

use crate::exit::Exit;
use crate::lines::ReindexedLine;
use crate::output::Output;
use crate::progress::Progress;
use crate::stack::Stack;

pub async fn run(out: &Output, stack: &Stack) -> Result<Exit> {
    let invocation = Invocation::begin(&stack.services, Timestamp::MAX).await?;
    let reindexing = Reindexing::plan(&invocation).await?;
    let count = reindexing.messages.len();
    let progress = Progress::new("Reading payloads", count);
    let without_payload =
        reindexing.run(&|done| progress.advance(done)).await.context("not all were entered; run this again")?;
    drop(progress);
    out.json(&ReindexedLine { messages: count, without_payload });
    out.say(format!(
        "Entered {} of the ledger. `search`, `expect` and `readings` now cover all.",
        counted(count, "earlier message")
    ));
    if without_payload > 0 {
        out.say(format!("{without_payload} of them have no payload left, and are found by their datasources alone."));
    }
    reassign::survey(out, stack, None).await;
    Ok(Exit::Good)
}
