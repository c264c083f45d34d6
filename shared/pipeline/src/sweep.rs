//! The safety net: rings again for overdue work, wakes what was parked, ends the wait for a late answer,
//! and sees to what a poll has left behind.

use std::cell::Cell;
use std::collections::BTreeMap;

use futures::StreamExt;
use gridpost_domain::State;
use gridpost_hub::mind_fetch_lists;
use gridpost_ledger::commands::{ring_again, time_out};
use gridpost_ledger::{Queue, Result, Shelf, Summary};
use gridpost_runtime::Invocation;
use serde::Serialize;

pub use crate::wake::wake_receivers;
use crate::wake::{PARALLEL_WRITES, RINGS_FOR_AN_IDLE_QUEUE, logged};

/// A queue with a backlog probably still holds the first rings, so only a few are repeated.
const RINGS_FOR_A_BUSY_QUEUE: usize = 50;
const BUSY_BACKLOG: u64 = 100;
/// Of each queue. With sixteen shards that is more than it gets rings.
const ENTRIES_PER_SHARD: usize = 400;
const WORKING_PERCENT: i32 = 60;

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize)]
pub struct SweepReport {
    pub overdue: usize,
    pub rung: usize,
    pub woken: usize,
}

/// Each of its jobs goes on if another fails, and all stop at the deadline. The next sweep carries on.
pub async fn sweep(invocation: &Invocation<'_>) -> Result<SweepReport> {
    let (overdue, rung, woken) = (Cell::new(0), Cell::new(0), Cell::new(0));
    let work = async |invocation: &Invocation<'_>| {
        let wake = async { wake_receivers(&invocation.store, invocation.config()).await.map(|count| woken.set(count)) };
        let all = async {
            let (rings, wakes, orphans, answers) = futures::join!(
                ring_overdue(invocation, &overdue, &rung),
                wake,
                mind_fetch_lists(invocation),
                end_waits(invocation)
            );
            rings.and(wakes).and(orphans).and(answers)
        };
        tokio::time::timeout(invocation.working_time(), all).await.unwrap_or(Ok(()))
    };
    invocation.with_outbox(work).await?;
    Ok(SweepReport { overdue: overdue.get(), rung: rung.get(), woken: woken.get() })
}

/// For the hubs' answers that have not come in time.
async fn end_waits(invocation: &Invocation<'_>) -> Result<()> {
    let store = &invocation.store;
    let late = store.browse(&Shelf::Awaiting, (None, Some(store.now())), RINGS_FOR_AN_IDLE_QUEUE).await?;
    futures::stream::iter(&late)
        .take_while(|_| std::future::ready(invocation.is_within(WORKING_PERCENT)))
        .for_each_concurrent(PARALLEL_WRITES, async |it| _ = logged(store.apply(|draft| time_out(draft, it.id)).await))
        .await;
    Ok(())
}

async fn ring_overdue(invocation: &Invocation<'_>, found: &Cell<usize>, rung: &Cell<usize>) -> Result<()> {
    let (store, rules) = (&invocation.store, (invocation.config(), invocation.settings.version));
    let mut overdue = store.browse(&Shelf::Due, (None, Some(store.now())), ENTRIES_PER_SHARD).await?;
    // These lie there only for their acknowledgements.
    overdue.retain(|summary| !summary.state.is_final() && summary.state != State::Holding);
    found.set(overdue.len());
    let mut by_queue: BTreeMap<Queue, Vec<Summary>> = BTreeMap::new();
    for summary in overdue {
        by_queue.entry(summary.queue.clone().unwrap_or(Queue::Inbound)).or_default().push(summary);
    }
    let mut chosen = Vec::new();
    for (queue, mut summaries) in by_queue {
        let is_busy = summaries.len() > RINGS_FOR_A_BUSY_QUEUE
            && store.doorbell.backlog(&queue).await.is_ok_and(|backlog| backlog > BUSY_BACKLOG);
        summaries.sort_by_key(|summary| summary.received_at);
        summaries.truncate(if is_busy { RINGS_FOR_A_BUSY_QUEUE } else { RINGS_FOR_AN_IDLE_QUEUE });
        chosen.extend(summaries.into_iter().enumerate());
    }
    // The queues take turns, in case time runs out.
    chosen.sort_by_key(|(turn, _)| *turn);
    futures::stream::iter(&chosen)
        .take_while(|_| std::future::ready(invocation.is_within(WORKING_PERCENT)))
        .map(|(_, summary)| store.apply(move |draft| ring_again(draft, rules, summary)))
        .buffer_unordered(PARALLEL_WRITES)
        .for_each(async |outcome| rung.set(rung.get() + usize::from(logged(outcome).unwrap_or(false))))
        .await;
    Ok(())
}
