//! What a message's state alone would hide.

use std::collections::BTreeSet;

use anyhow::Result;
use gridpost_decide::record::{Record, Withdrawn};
use gridpost_domain::{DatasourceId, State, counted};
use gridpost_ledger::{Erased, Happened, Message};
use gridpost_operator::Found;
use serde::Serialize;

use crate::output::time;
use crate::stack::Stack;
use crate::stored::Object;

const NAMED: usize = 5;

#[derive(Serialize)]
pub struct Remark {
    pub text: String,
    is_bad: bool,
}

fn plain(text: impl Into<String>) -> Remark {
    Remark { text: text.into(), is_bad: false }
}

pub async fn remarks_on(stack: &Stack, found: &Found) -> Result<Vec<Remark>> {
    let mut remarks = Vec::from_iter(found.message.erased().map(of_erasure));
    for (noun, offspring) in [("parts", &found.parts), ("deliveries", &found.branches), ("files", &found.files)] {
        remarks.extend(of_offspring(noun, offspring));
    }
    remarks.extend(found.collected_in.iter().filter_map(of_file));
    remarks.extend(of_cuts(stack, found).await?);
    if found.message.is_withdrawal() {
        remarks.extend(of_withdrawal(stack, &found.message).await?);
    }
    Ok(remarks)
}

fn of_erasure(erased: Erased) -> Remark {
    plain(match erased {
        Erased::Wholly => "It is erased. Only its history is left.",
        Erased::Partly => "Some of its readings are erased, so its payload is no longer as it came.",
        Erased::UnderWay => "Its erasure has begun and not ended. If no `gridpost erase` is running, run that again.",
    })
}

fn of_offspring(noun: &str, offspring: &[Message]) -> Option<Remark> {
    let count_of = |state: State| offspring.iter().filter(|it| it.state() == state).count();
    let troubled = [State::Failed, State::Rejected, State::Refused, State::Cancelled, State::Waiting, State::Holding];
    let counts = troubled.into_iter().filter(|state| count_of(*state) > 0).map(|it| format!("{} {it}", count_of(it)));
    let counts = Vec::from_iter(counts);
    (!counts.is_empty()).then(|| Remark {
        text: format!("Not all of its {noun} have gone through: {} of {}.", counts.join(" and "), offspring.len()),
        is_bad: count_of(State::Failed) > 0,
    })
}

fn of_file(file: &Message) -> Option<Remark> {
    let state = match file.state() {
        State::Delivered => return None,
        State::Failed => "has failed".to_owned(),
        State::Cancelled => "was cancelled".to_owned(),
        _ => format!("is due at {}", time(file.collected_file()?.due_at)),
    };
    let text = format!("Its receiver does not have it: it is in a file that {state}.");
    Some(Remark { text, is_bad: matches!(file.state(), State::Failed | State::Cancelled) })
}

/// Only the original says so, since a part may not tell of another owner.
async fn of_cuts(stack: &Stack, Found { history, .. }: &Found) -> Result<Option<Remark>> {
    let key = history
        .iter()
        .find_map(|it| if let Happened::Split { plan_key, .. } = &it.happened { Some(plan_key) } else { None });
    let Some(key) = key else { return Ok(None) };
    let plan = match stack.services.plan(key).await {
        Err(error) if error.is_missing() => return Ok(None),
        plan => plan?,
    };
    let pieces = plan.parts.iter().flat_map(|part| &part.pieces);
    let cuts = pieces.filter_map(|piece| Some((piece.datasources.first()?, piece.window.valid_from?)));
    let cuts: BTreeSet<(&DatasourceId, _)> = cuts.collect();
    let named = cuts.iter().map(|(point, at)| format!("{point} at {}", time(*at)));
    Ok((!cuts.is_empty())
        .then(|| plain(format!("A series was cut where its point changes hands: {}.", some_of(named)))))
}

async fn of_withdrawal(stack: &Stack, message: &Message) -> Result<Vec<Remark>> {
    let mut remarks = Vec::new();
    if let Some(blob) = stack.object(message, Object::Record).await? {
        let record: Record = serde_json::from_slice(&blob.bytes)?;
        let stretch = |it: &Withdrawn| format!("{} from {} until {}", it.datasource, time(it.start), time(it.end));
        let stretches = some_of(record.withdrawn.iter().map(stretch));
        remarks.push(plain(format!("It takes back from {} the readings of {stretches}.", message.namespace())));
    }
    if message.state() == State::Stored {
        let text = format!("{} has no route for withdrawals, so none of its receivers was told.", message.namespace());
        remarks.push(Remark { text, is_bad: true });
    }
    Ok(remarks)
}

fn some_of(all: impl ExactSizeIterator<Item = String>) -> String {
    let rest = all.len().saturating_sub(NAMED);
    let mut named = Vec::from_iter(all.take(NAMED));
    named.extend((rest > 0).then(|| format!("and {}", counted(rest, "other"))));
    named.join(", ")
}
