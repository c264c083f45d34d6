//! `gridpost erase`.

use anyhow::{Context, Result, bail};
use gridpost_domain::{DatasourceId, counted};
use gridpost_operator::{Erasing, Erasure, Held, Obstacle, Tally};
use gridpost_runtime::Pointer;

use crate::arguments::EraseArguments;
use crate::dates::date;
use crate::exit::{Exit, Misuse};
use crate::lines::ErasedLine;
use crate::output::Output;
use crate::progress::Progress;
use crate::stack::Stack;

const SHOWN_HELD: usize = 20;

pub async fn run(out: &Output, stack: &Stack, arguments: &EraseArguments) -> Result<Exit> {
    stack.expect_namespace(&arguments.namespace).await?;
    if Pointer::read(stack.store()).await?.lacks_earlier_points() {
        bail!(Misuse("the messages from before the upgrade would be missed; run `gridpost reindex` first".into()));
    }
    let erasure = &Erasure {
        namespace: arguments.namespace.clone(),
        datasource: arguments.datasource.as_deref().map(DatasourceId::from),
        before: date(&stack.settings().await?.config, "--before", arguments.before.clone())?,
        operator: stack.operator().await?,
        reason: arguments.reason.clone(),
    };
    if arguments.before.is_some() && erasure.before.is_none() {
        bail!(Misuse("--before needs a date; leave it out to erase all".into()));
    }
    let erase = async |is_rehearsal: bool| {
        let progress = Progress::unbounded("Documents");
        Erasing::new(&stack.services, erasure, is_rehearsal).run(&|tally| progress.reach(tally.documents)).await
    };
    let tally = if arguments.yes {
        let cut_short = "not all was erased; run this again, and it goes on where it stopped";
        stack.with_apply_lock(async |_| erase(false).await.context(cut_short)).await?
    } else {
        erase(true).await?
    };
    out.json(&ErasedLine { erased: arguments.yes, tally: &tally });
    say_outcome(out, &tally, arguments.yes);
    Ok(Exit::good_if(tally.held.is_empty() || !arguments.yes))
}

fn say_outcome(out: &Output, tally: &Tally, is_erased: bool) {
    let Tally { documents, objects_deleted, objects_replaced, held } = tally;
    let objects =
        format!("{} deleted, and {objects_replaced} replaced by what stays", counted(objects_deleted, "object"));
    let touched = counted(documents, "document");
    out.say(match (documents, is_erased) {
        (0, _) => "There is nothing to erase.".to_owned(),
        (_, true) => format!("Erased from {touched}: {objects}."),
        (_, false) => format!("This would erase from {touched}: {objects}. Pass --yes to do it."),
    });
    for Held { message_id, obstacle, detail } in held.iter().take(SHOWN_HELD) {
        let why = match obstacle {
            Obstacle::Unfinished => "it is unfinished; let it finish or cancel it, and run this again",
            Obstacle::ToBeReassigned => "they have a new owner; run `gridpost reassign`, and then this again",
            Obstacle::Inseparable => "they cannot be cut from readings that must stay",
            Obstacle::Unreadable => detail.as_deref().unwrap_or("it cannot be read"),
        };
        out.say(format!("Readings stay in {message_id}: {why}."));
    }
    if held.len() > SHOWN_HELD {
        out.say(format!("So they do in {}, which --json lists.", counted(held.len() - SHOWN_HELD, "more message")));
    }
}
