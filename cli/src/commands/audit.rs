use anyhow::Result;
use gridpost_domain::{MessageId, counted};
use gridpost_ledger::Handover;
use gridpost_operator::history::Revision;
use gridpost_operator::{Filter, matching, summaries};
use gridpost_pipeline::audit::{self, AuditItem, Day, MessageChange};

use crate::archive::Archive;
use crate::arguments::AuditArguments;
use crate::exit::{Exit, Misuse};
use crate::lines::RebuiltLine;
use crate::output::{Output, time};
use crate::progress::Progress;
use crate::stack::{Stack, expect_among};
use crate::view::{details_of, name_of};

const CLOCK_SKEW: std::time::Duration = std::time::Duration::from_secs(300);

pub async fn run(out: &Output, archive: &Archive, arguments: &AuditArguments) -> Result<Exit> {
    let bucket = archive.audit.as_ref();
    let namespace = &arguments.namespace;
    let days = Day::all_of(bucket, namespace).await?;
    match &archive.stack {
        _ if !days.is_empty() => {}
        Some(stack) => stack.expect_namespace(namespace).await?,
        None => expect_among("namespace", namespace, &audit::namespaces(bucket).await?)?,
    }
    if arguments.rebuild {
        let stack =
            archive.stack.as_ref().ok_or_else(|| Misuse("--rebuild reads the ledger, and so needs a stack".into()))?;
        return rebuild(out, stack, arguments).await;
    }
    let mut wanted = None;
    let mut since = arguments.since;
    if let Some(id) = &arguments.message {
        match (archive.message(id).await, id.parse::<MessageId>()) {
            (Ok(message), _) => {
                wanted = Some(message.id());
                since = since.max(Some(message.received_at() - CLOCK_SKEW));
            }
            // The audit outlives the ledger.
            (Err(_), Ok(id)) => wanted = Some(id),
            (Err(error), _) => return Err(error),
        }
    }
    let keep = |item: &AuditItem| {
        wanted.is_none_or(|id| item.message_id == id || arguments.with_branches && item.parent_message_id == Some(id))
    };
    let mut rows = Vec::new();
    for day in &days {
        for item in day.read(bucket, since, &keep).await? {
            out.json(&item);
            let event = name_of(&item.event.happened);
            let mut details = details_of(&item.event.happened);
            if item.event.number == 1
                && let Some(original) = item.part_of
            {
                details = format!("a part of {original}: {details}");
            }
            rows.extend((!out.is_json).then(|| [time(item.event.at), item.message_id.to_string(), event, details]));
        }
    }
    if rows.is_empty() {
        out.say("No audit items match. They follow the ledger by some seconds.");
    } else {
        out.table(["AT", "MESSAGE", "EVENT", "DETAILS"], rows);
    }
    Ok(Exit::Good)
}

async fn rebuild(out: &Output, stack: &Stack, arguments: &AuditArguments) -> Result<Exit> {
    let filter = Filter { namespace: Some(arguments.namespace.clone()), since: arguments.since, ..Filter::default() };
    let candidates = summaries(stack.store(), &filter).await?;
    let progress = Progress::new("Rebuilding", candidates.len());
    let mut handovers: Vec<Handover> = stack.store().all_in(Handover::partition(&arguments.namespace)).await?;
    let applied = Revision::all(stack.store()).await?.into_iter().flat_map(|revision| revision.events());
    handovers.extend(applied.filter(|it| it.namespace == arguments.namespace));
    handovers.retain(|it| arguments.since.is_none_or(|since| it.event.at >= since));
    let mut written = audit::write_handovers(stack.services.audit.as_ref(), handovers).await?;
    for page in candidates.chunks(500) {
        let messages = matching(&stack.services, &filter, page).await?;
        let changes: Vec<MessageChange> =
            messages.into_iter().map(|after| MessageChange { before: None, after }).collect();
        written += audit::write(stack.store(), stack.services.audit.as_ref(), &changes).await?;
        progress.advance(page.len());
    }
    out.json(&RebuiltLine { messages: candidates.len(), items: written });
    out.say(format!(
        "Wrote {} for {}. Those that were already there keep their audit_id.",
        counted(written, "item"),
        counted(candidates.len(), "message")
    ));
    Ok(Exit::Good)
}
