//! The safety net: rings again for overdue work, wakes what was parked, ends the wait for a late answer,
//! and sees to what a poll or a change of owners has left behind.

use std::cell::Cell;
use std::collections::BTreeMap;

use futures::StreamExt;
use gridpost_config::{Channel, Config};
use gridpost_domain::{ConnectionId, State};
use gridpost_hub::{hearing_of, mind_fetch_lists};
use gridpost_ledger::commands::{Hearing, Swept, reshelve, ring_again, time_out};
use gridpost_ledger::{Message, Queue, Result, Shelf, Summary};
use gridpost_runtime::ports::TimeRange;
use gridpost_runtime::{Invocation, Survey};
use serde::Serialize;

use crate::wake::{PARALLEL_WRITES, RINGS_FOR_AN_IDLE_QUEUE, logged};

pub use crate::wake::wake_receivers;

/// A queue with a backlog probably still holds the first rings, so only a few are repeated.
const RINGS_FOR_A_BUSY_QUEUE: usize = 50;
const BUSY_BACKLOG: u64 = 100;
/// Of each queue. With sixteen shards that is more than it gets rings.
const ENTRIES_PER_SHARD: usize = 400;
/// With sixteen shards, that keeps up with a backlog that grows by 1,300 messages a second.
const RESHELVED_PER_SHARD: usize = 5000;
const PARALLEL_RESHELVINGS: usize = 64;

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize)]
pub struct SweepReport {
    pub overdue: usize,
    pub rung: usize,
    pub woken: usize,
}

/// Each of its jobs goes on if another fails, and all stop at the deadline. The next sweep carries on.
pub async fn sweep(invocation: &Invocation<'_>) -> Result<SweepReport> {
    let overdue = Cell::new(0);
    let rung = Cell::new(0);
    let woken = Cell::new(0);
    let work = async |invocation: &Invocation<'_>| {
        let wake = async { wake_receivers(&invocation.store, invocation.config()).await.map(|count| woken.set(count)) };
        let all = async {
            let (rings, wakes, orphans, answers, survey) = futures::join!(
                ring_overdue(invocation, &overdue, &rung),
                wake,
                mind_fetch_lists(invocation),
                end_waits(invocation),
                Survey::run(invocation.services, None)
            );
            rings.and(wakes).and(orphans).and(answers).and(survey.map(drop))
        };
        tokio::time::timeout(invocation.working_time(), all).await.unwrap_or(Ok(()))
    };
    invocation.with_outbox(work).await?;
    Ok(SweepReport { overdue: overdue.get(), rung: rung.get(), woken: woken.get() })
}

/// For the hubs' answers that have not come in time.
async fn end_waits(invocation: &Invocation<'_>) -> Result<()> {
    let store = &invocation.store;
    let late = store.browse(&Shelf::Awaiting, TimeRange::until(store.now()), RINGS_FOR_AN_IDLE_QUEUE).await?;
    if late.is_empty() {
        return Ok(());
    }
    let late: Vec<Option<Message>> =
        store.get_many(&Vec::from_iter(late.iter().map(|it| Message::key_of(it.id)))).await?;
    let late = Vec::from_iter(late.into_iter().flatten().map(|it| (it.id(), listened_to(invocation.config(), &it))));
    let connections = late.iter().filter_map(|(_, connection)| *connection).collect();
    let hearings = hearing_of(store, invocation.config(), connections).await?;
    let deaf = Hearing::default();
    futures::stream::iter(&late)
        .take_while(|_| std::future::ready(invocation.has_time_for_more()))
        .for_each_concurrent(PARALLEL_WRITES, async |(id, connection)| {
            let hearing = connection.and_then(|connection| hearings.get(connection)).unwrap_or(&deaf);
            logged(store.apply(|transaction| time_out(transaction, *id, hearing)).await);
        })
        .await;
    Ok(())
}

/// The connection whose silence would count as a yes to this message.
fn listened_to<'c>(config: &'c Config, message: &Message) -> Option<&'c ConnectionId> {
    let Channel::Hub(target) = &config.interface(message.pair()?)?.1.channel else { return None };
    message.sent()?.terms?.accepts_silence.then_some(&target.connection)
}

async fn ring_overdue(invocation: &Invocation<'_>, found: &Cell<usize>, rung: &Cell<usize>) -> Result<()> {
    let store = &invocation.store;
    let mut overdue = store.browse(&Shelf::Due, TimeRange::until(store.now()), ENTRIES_PER_SHARD).await?;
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
        .take_while(|_| std::future::ready(invocation.has_time_for_more()))
        .map(|(_, summary)| {
            store.apply(move |transaction| {
                ring_again(transaction, invocation.config(), invocation.settings.version, summary)
            })
        })
        .buffer_unordered(PARALLEL_WRITES)
        .for_each(async |outcome| rung.set(rung.get() + usize::from(logged(outcome) == Some(Swept::Rung))))
        .await;
    if found.get() > RINGS_FOR_A_BUSY_QUEUE {
        empty_fresh_section(invocation).await?;
    }
    Ok(())
}

/// A backlog that stayed there would hide the other queues' overdue work.
async fn empty_fresh_section(invocation: &Invocation<'_>) -> Result<()> {
    let store = &invocation.services.store;
    futures::stream::iter(store.overdue_and_fresh(RESHELVED_PER_SHARD).await?)
        .take_while(|_| std::future::ready(invocation.has_time_for_more()))
        .for_each_concurrent(PARALLEL_RESHELVINGS, async |id| {
            logged(store.apply(|transaction| reshelve(transaction, id)).await);
        })
        .await;
    Ok(())
}
