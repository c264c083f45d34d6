//! Plays the part of Lambda: it starts the real pipeline code for schedules, rings and the stream, and lets it die.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use gridpost_hub::{PollLine, PollRequest};
use gridpost_ledger::{Queue, Track, until};
use gridpost_pipeline::worker::{QueueMessage, handle_batch};
use gridpost_pipeline::{audit, sweep};
use gridpost_runtime::ports::Clock;
use gridpost_runtime::settings::SettingsCache;
use gridpost_runtime::{Invocation, Services};
use jiff::Timestamp;
use tokio::task::spawn_local;

use super::Rung;
use super::process::Process;
use super::world::{SCHEMAS, services_of};
use super::{Function, World};

const MINUTE: Duration = Duration::from_secs(60);
const POLL_TIME: Duration = Duration::from_secs(90);
const VISIBILITY: Duration = Duration::from_secs(360);
/// A function that returns this close to its deadline has given up.
const LAST_MOMENT: Duration = Duration::from_secs(3);

impl Function {
    fn time(&self) -> Duration {
        if *self == Self::Poll { POLL_TIME } else { MINUTE }
    }
}

impl World {
    /// `None` if it crashed, timed out or could not begin.
    pub async fn invoke<T>(&self, function: Function, work: impl AsyncFnOnce(&Invocation<'_>) -> T) -> Option<T> {
        let time = function.time();
        let begin = async |services: &Services| {
            let invocation = Invocation::begin(services, services.store.now() + time).await.ok()?;
            Some(Box::pin(work(&invocation)).await)
        };
        self.run_as(function, begin).await.flatten()
    }

    /// `None` if it crashed or timed out.
    pub async fn run_as<T>(&self, function: Function, work: impl AsyncFnOnce(&Services) -> T) -> Option<T> {
        let time = function.time();
        let cache = self.caches.borrow_mut().pop().unwrap_or_else(|| SettingsCache::sharing(SCHEMAS.with(Rc::clone)));
        let process = Process::start(&self.shared, function);
        let services = services_of(&process, cache);
        let deadline = process.now() + time;
        let outcome = tokio::select! {
            biased;
            () = process.died.notified() => None,
            () = tokio::time::sleep(time) => None,
            outcome = Box::pin(work(&services)) => Some(outcome),
        };
        let is_stopped = outcome.is_none() || until(process.now(), deadline) < LAST_MOMENT;
        let life = &mut self.state().lives[process.life];
        life.is_running = false;
        life.stopped_at = life.stopped_at.or(is_stopped.then(|| self.now()));
        self.caches.borrow_mut().push(services.settings);
        outcome
    }

    pub async fn poll(&self, force: bool) -> Option<Vec<PollLine>> {
        let request = PollRequest { force, ..PollRequest::default() };
        self.invoke(Function::Poll, async |invocation| gridpost_hub::poll(invocation, &request).await).await
    }

    pub async fn sweep(&self) -> Option<sweep::SweepReport> {
        let beat_and_sweep = async |invocation: &Invocation<'_>| {
            // Only `recover` reads it here.
            if self.state().story.features.has_restore {
                let _ = audit::Heartbeat::send(&invocation.store).await;
            }
            sweep::sweep(invocation).await.ok()
        };
        self.invoke(Function::Sweep, beat_and_sweep).await.flatten()
    }

    /// A batch that fails comes again, as on the real stream.
    pub async fn write_audit(&self) {
        let changes = std::mem::take(&mut self.state().stream);
        let write =
            async |it: &Invocation<'_>| audit::write(&it.store, it.services.audit.as_ref(), &changes).await.ok();
        if !changes.is_empty() && self.invoke(Function::Audit, write).await.flatten().is_none() {
            self.state().stream.splice(..0, changes);
        }
    }

    /// Lets the schedules fire and the queues run.
    pub async fn run_minutes(self: &Rc<Self>, minutes: u32) {
        for _ in 0..minutes {
            let polling = self.clone();
            let sweeping = self.clone();
            let auditing = self.clone();
            spawn_local(async move { polling.poll(false).await });
            spawn_local(async move { sweeping.sweep().await });
            spawn_local(async move { auditing.write_audit().await });
            tokio::time::sleep(MINUTE).await;
        }
    }

    pub(super) async fn pump_rings(self: Rc<Self>) {
        loop {
            let (batches, next) = self.take_batches();
            for (queue, batch) in batches {
                spawn_local(self.clone().handle(queue, batch));
            }
            let _ = tokio::time::timeout(next, self.shared.bell.notified()).await;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// One for each queue that has room, and how long it is until there may be more.
    fn take_batches(&self) -> (BTreeMap<Queue, Vec<QueueMessage>>, Duration) {
        let now = self.now();
        let state = &mut *self.state();
        let running: Vec<&Function> = state.lives.iter().filter(|it| it.is_running).map(|it| &it.function).collect();
        let has_room = |queue: &Queue| {
            running.iter().filter(|it| matches!(it, Function::Reading(own) if own == queue)).count() < state.concurrency
        };
        let mut batches = BTreeMap::<Queue, Vec<QueueMessage>>::new();
        let mut next = state.retention;
        for index in in_order_of_receipt(&state.rings, now) {
            let rung = &mut state.rings[index];
            if !has_room(&rung.queue) {
                continue;
            }
            if rung.visible_at <= now && batches.get(&rung.queue).is_none_or(|batch| batch.len() < 10) {
                rung.visible_at = now + if rung.queue == Queue::Acknowledgements { MINUTE } else { VISIBILITY };
                rung.receipts += 1;
                let message = QueueMessage {
                    id: rung.id.to_string(),
                    receipt: rung.id.to_string(),
                    body: rung.body.clone(),
                    group: Some(rung.track.as_ref().map_or(rung.id.to_string(), Track::group)),
                    is_first_receipt: rung.receipts == 1,
                };
                batches.entry(rung.queue.clone()).or_default().push(message);
            }
            next = next.min(until(now, rung.visible_at));
        }
        (batches, next)
    }

    async fn handle(self: Rc<Self>, queue: Queue, batch: Vec<QueueMessage>) {
        let work = async |invocation: &Invocation<'_>| handle_batch(invocation, &queue, &batch).await;
        if let Some(outcome) = self.invoke(Function::Reading(queue.clone()), work).await {
            let handled = batch.iter().filter(|it| !outcome.kept.contains(&it.id));
            let handled: Vec<u64> = handled.map(|it| it.id.parse().unwrap()).collect();
            self.state().rings.retain(|rung| !handled.contains(&rung.id));
        }
        self.shared.bell.notify_one();
    }
}

/// As SQS gives them out: a group's rings together, and none while one of that group is with a function.
fn in_order_of_receipt(rings: &[Rung], now: Timestamp) -> Vec<usize> {
    let is_out = |rung: &&Rung| rung.receipts > 0 && rung.visible_at > now;
    let taken = BTreeSet::from_iter(rings.iter().filter(is_out).filter_map(|rung| rung.track.as_ref()));
    let mut firsts = BTreeMap::new();
    let mut places = Vec::new();
    for (index, rung) in rings.iter().enumerate() {
        match &rung.track {
            Some(track) if taken.contains(track) && !is_out(&rung) => {}
            Some(track) => places.push((*firsts.entry(track).or_insert(index), index)),
            None => places.push((index, index)),
        }
    }
    places.sort_unstable();
    places.into_iter().map(|(_, index)| index).collect()
}
