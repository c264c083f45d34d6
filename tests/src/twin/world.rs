//! Plays the part of Lambda: it starts the real pipeline code for schedules, rings and the stream, and lets it die.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use gridpost_config::{Compiled, Config};
use gridpost_domain::{MessageId, NamespaceId};
use gridpost_pipeline::ledger::{Message, Store};
use gridpost_pipeline::operator::{ApplyLock, Operator, Publication};
use gridpost_pipeline::poll::{PollLine, PollRequest};
use gridpost_pipeline::ports::{Clock, Queue};
use gridpost_pipeline::settings::{SchemaCache, SettingsCache};
use gridpost_pipeline::worker::{QueueMessage, answer_batch};
use gridpost_pipeline::{Invocation, Services, audit, poll, sweep, until};
use jiff::Timestamp;
use tokio::task::{LocalSet, spawn_local};

use super::peers::TwinHub;
use super::storage::{Bucket, NoSecrets};
use super::{HubEntry, Process, Reply, Shared, State};
use crate::folder::Folder;

const MINUTE: Duration = Duration::from_secs(60);
const POLL_TIME: Duration = Duration::from_secs(90);
const VISIBILITY: Duration = Duration::from_secs(360);
const RETENTION: Duration = Duration::from_secs(90 * 24 * 3600);

static FIXTURE: LazyLock<Compiled> = LazyLock::new(|| Folder::copy_of("tests/fixtures/simulation").compile().unwrap());

thread_local! {
    static SCHEMAS: Rc<SchemaCache> = Rc::default();
}

/// Runs a story on the configuration in `tests/fixtures/simulation`. The same seed gives the same run.
pub fn run<T>(seed: u64, story: impl AsyncFnOnce(&Rc<World>) -> T) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    LocalSet::new().block_on(&runtime, async {
        // Compiled beforehand, or a thread's first run would read the schema and so differ from its replay.
        let read_file = async |sha256: &str| Ok(FIXTURE.files[sha256].clone());
        SCHEMAS.with(Rc::clone).get(&FIXTURE.config, "schemas/notes.xsd", read_file).await.unwrap().unwrap();
        let world = Rc::new(World::new(seed));
        world.publish().await;
        spawn_local(world.clone().pump_rings());
        story(&world).await
    })
}

pub struct World {
    shared: Rc<Shared>,
    /// What the next `publish` makes current.
    pub folder: RefCell<Compiled>,
    /// The operator's own connection, which no fault strikes.
    pub services: Services,
    caches: RefCell<Vec<SettingsCache>>,
    running: Cell<usize>,
}

fn copy_of(compiled: &Compiled) -> Compiled {
    let Compiled { config, files, datasources, .. } = compiled;
    Compiled {
        config: config.clone(),
        files: files.clone(),
        datasources: datasources.clone(),
        secrets: BTreeMap::new(),
        warnings: Vec::new(),
    }
}

fn connect(
    shared: &Rc<Shared>,
    own_queue: Option<Queue>,
    is_mortal: bool,
    settings: SettingsCache,
) -> (Rc<Process>, Services) {
    let process = Rc::new(Process {
        shared: shared.clone(),
        own_queue,
        is_mortal,
        is_dead: Cell::new(false),
        died: Default::default(),
    });
    let services = Services {
        store: Store::new(process.clone(), process.clone(), shared.clone(), RETENTION),
        data: Rc::new(Bucket { process: process.clone(), objects: |state| &mut state.data }),
        audit: Rc::new(Bucket { process: process.clone(), objects: |state| &mut state.audit }),
        secrets: Rc::new(NoSecrets),
        hub: Rc::new(TwinHub(process.clone())),
        network_courier: process.clone(),
        aws_courier: process.clone(),
        settings,
    };
    (process, services)
}

impl World {
    fn new(seed: u64) -> Self {
        let state = State {
            random: fastrand::Rng::with_seed(seed),
            faults: Box::new(|_, _| None),
            receiver: Box::new(|_, _| Reply::Accept),
            is_unruly: false,
            operations: Vec::new(),
            items: BTreeMap::new(),
            index: BTreeMap::new(),
            index_lag: Default::default(),
            stream: Vec::new(),
            messages: BTreeMap::new(),
            data: BTreeMap::new(),
            audit: BTreeMap::new(),
            rings: Vec::new(),
            rings_sent: 0,
            hub: Vec::new(),
            get_removes: false,
            lists: Vec::new(),
            gets_under_way: BTreeMap::new(),
            acknowledgements: Vec::new(),
            deliveries: Vec::new(),
            violations: Vec::new(),
        };
        let began = tokio::time::Instant::now();
        let shared =
            Rc::new(Shared { state: RefCell::new(state), began, skipped: Cell::default(), bell: Default::default() });
        let (_, services) = connect(&shared, None, false, SettingsCache::default());
        Self {
            shared,
            folder: RefCell::new(copy_of(&FIXTURE)),
            services,
            caches: RefCell::default(),
            running: Cell::new(0),
        }
    }

    pub fn state(&self) -> RefMut<'_, State> {
        self.shared.state.borrow_mut()
    }

    pub fn now(&self) -> Timestamp {
        self.shared.now()
    }

    pub fn message(&self, id: MessageId) -> Message {
        self.state().messages[&id].clone()
    }

    pub async fn publish(&self) {
        let (compiled, store) = (copy_of(&self.folder.borrow()), &self.services.store);
        let token = self.shared.random();
        while ApplyLock::take(store, token, "operator").await.unwrap().is_err() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        let publication = Publication::plan(&self.services, &compiled).await.unwrap();
        publication.stage(token, &|_| {}).await.unwrap();
        publication.switch(token).await.unwrap();
        ApplyLock::release(store, token).await.unwrap();
        sweep::wake_receivers(store, &compiled.config).await.unwrap();
    }

    pub async fn configure(&self, change: impl FnOnce(&mut Config)) {
        change(&mut self.folder.borrow_mut().config);
        self.publish().await;
    }

    pub async fn as_operator<T>(
        &self,
        name: &str,
        act: impl AsyncFnOnce(Operator<'_>) -> gridpost_pipeline::Result<T>,
    ) -> T {
        let config = self.folder.borrow().config.clone();
        act(Operator { store: &self.services.store, config: &config, name }).await.unwrap()
    }

    /// Puts a document in the mailbox that this namespace polls.
    pub fn post(&self, namespace: &str, root: &str, document: String) -> MessageId {
        let config = &self.folder.borrow().config;
        let polls =
            |it: &&gridpost_config::Schedule| it.namespaces[0].namespace == namespace.parse::<NamespaceId>().unwrap();
        let connection = &config.schedules.iter().find(polls).unwrap().connection;
        let hub = &mut self.state().hub;
        let (hub_id, mailbox) = (format!("h{}", hub.len()), config.connections[connection].receiver_ean.to_string());
        let message_id = MessageId::from_hub(connection, &hub_id);
        hub.push(HubEntry { mailbox, hub_id, message_id, root: root.to_owned(), document, is_gone: false, gets: 0 });
        message_id
    }

    /// `None` if it crashed, timed out or could not begin.
    pub async fn invoke<T>(
        &self,
        own_queue: Option<Queue>,
        time: Duration,
        work: impl AsyncFnOnce(&Invocation<'_>) -> T,
    ) -> Option<T> {
        let cache = self.caches.borrow_mut().pop().unwrap_or_else(|| SettingsCache::sharing(SCHEMAS.with(Rc::clone)));
        let (process, services) = connect(&self.shared, own_queue, true, cache);
        let deadline = self.now() + time;
        self.running.set(self.running.get() + 1);
        let outcome = tokio::select! {
            biased;
            () = process.died.notified() => None,
            () = tokio::time::sleep(time) => None,
            outcome = async { Some(work(&Invocation::begin(&services, deadline).await.ok()?).await) } => outcome,
        };
        self.running.set(self.running.get() - 1);
        self.caches.borrow_mut().push(services.settings);
        outcome
    }

    pub async fn poll(&self, force: bool) -> Option<Vec<PollLine>> {
        self.invoke(None, POLL_TIME, async |invocation| {
            poll::poll(invocation, &PollRequest { force, ..PollRequest::default() }).await
        })
        .await
    }

    pub async fn sweep(&self) -> Option<sweep::SweepReport> {
        self.invoke(None, MINUTE, async |invocation| sweep::sweep(invocation).await.ok()).await.flatten()
    }

    /// A batch that fails comes again, as on the real stream.
    pub async fn write_audit(&self) {
        let changes = std::mem::take(&mut self.state().stream);
        let write =
            async |it: &Invocation<'_>| audit::write(&it.store, it.services.audit.as_ref(), &changes).await.ok();
        if !changes.is_empty() && self.invoke(None, MINUTE, write).await.flatten().is_none() {
            self.state().stream.splice(..0, changes);
        }
    }

    /// Lets the schedules fire and the queues run.
    pub async fn run_minutes(self: &Rc<Self>, minutes: u32) {
        for _ in 0..minutes {
            let (polling, sweeping, auditing) = (self.clone(), self.clone(), self.clone());
            spawn_local(async move { polling.poll(false).await });
            spawn_local(async move { sweeping.sweep().await });
            spawn_local(async move { auditing.write_audit().await });
            tokio::time::sleep(MINUTE).await;
        }
    }

    /// Time passes with nothing running. Queue messages and ledger items expire.
    pub async fn jump(&self, time: Duration) {
        while self.running.get() > 0 {
            tokio::time::sleep(Duration::from_millis(700)).await;
        }
        self.shared.skipped.set(self.shared.skipped.get() + time);
        let (now, mut state) = (self.now(), self.state());
        state.rings.retain(|rung| until(rung.visible_at, now) < Duration::from_secs(14 * 24 * 3600));
        state.expire(now);
        self.shared.bell.notify_one();
    }

    pub fn ring(&self, queue: Queue, body: &str) {
        let now = self.now();
        self.state().put_ring(queue, body.to_owned(), Vec::new(), now);
        self.shared.bell.notify_one();
    }

    async fn pump_rings(self: Rc<Self>) {
        loop {
            let now = self.now();
            let mut batches: BTreeMap<Queue, Vec<QueueMessage>> = BTreeMap::new();
            for rung in self.state().rings.iter_mut().filter(|rung| rung.visible_at <= now) {
                let batch = batches.entry(rung.queue.clone()).or_default();
                if batch.len() < 10 {
                    rung.visible_at = now + VISIBILITY;
                    batch.push(QueueMessage {
                        id: rung.id.to_string(),
                        receipt: rung.id.to_string(),
                        body: rung.body.clone(),
                    });
                }
            }
            for (queue, batch) in batches {
                spawn_local(self.clone().answer(queue, batch));
            }
            let next = self.state().rings.iter().map(|rung| until(now, rung.visible_at)).min().unwrap_or(RETENTION);
            let _ = tokio::time::timeout(next, self.shared.bell.notified()).await;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    async fn answer(self: Rc<Self>, queue: Queue, batch: Vec<QueueMessage>) {
        let work = async |invocation: &Invocation<'_>| answer_batch(invocation, &queue, &batch).await;
        if let Some(outcome) = self.invoke(Some(queue.clone()), MINUTE, work).await {
            let is_done = |id: &String| batch.iter().any(|it| it.id == *id) && !outcome.kept.contains(id);
            self.state().rings.retain(|rung| !is_done(&rung.id.to_string()));
        }
    }
}
