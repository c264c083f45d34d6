//! The twins together, and time.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

use gridpost_config::Compiled;
use gridpost_domain::MessageId;
use gridpost_ledger::{Message, Queue, until};
use gridpost_runtime::ports::Channels;
use gridpost_runtime::settings::{SchemaCache, SettingsCache};
use gridpost_runtime::{Services, Store};
use jiff::Timestamp;
use tokio::task::{LocalSet, spawn_local};

use super::buckets::Bucket;
use super::hubs::TwinHub;
use super::process::Process;
use super::storage::NoSecrets;
use super::{Function, Shared, State};
use crate::fixture::{FIXTURE, fixture};

thread_local! {
    pub(super) static SCHEMAS: Rc<SchemaCache> = Rc::default();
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
    pub(super) shared: Rc<Shared>,
    /// What the next `publish` makes current.
    pub folder: RefCell<Compiled>,
    /// The operator's own connection.
    pub services: Services,
    /// Of the functions' idle instances.
    pub(super) caches: RefCell<Vec<SettingsCache>>,
}

pub(super) fn services_of(process: &Rc<Process>, settings: SettingsCache) -> Services {
    Services {
        store: Store::new(process.clone(), process.clone(), process.clone(), process.shared.state.borrow().retention),
        data: Rc::new(Bucket { process: process.clone(), objects: |state| &mut state.data }),
        audit: Rc::new(Bucket { process: process.clone(), objects: |state| &mut state.audit }),
        secrets: Rc::new(NoSecrets),
        hubs: Rc::new(TwinHub(process.clone())),
        channels: Channels { network: process.clone(), aws: process.clone() },
        functions: process.clone(),
        settings,
    }
}

impl World {
    fn new(seed: u64) -> Self {
        let state = RefCell::new(State::new(seed));
        let began = tokio::time::Instant::now();
        let shared = Rc::new(Shared { state, began, skipped: Default::default(), bell: Default::default() });
        let services = services_of(&Process::start(&shared, Function::Command), SettingsCache::default());
        Self { shared, folder: RefCell::new(fixture()), services, caches: RefCell::default() }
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

    /// Time passes with nothing running. Queue messages and ledger items expire.
    pub async fn jump(&self, time: Duration) {
        while self.state().lives.iter().any(|life| life.is_running) {
            tokio::time::sleep(Duration::from_millis(700)).await;
        }
        self.freeze(time);
        let now = self.now();
        let mut state = self.state();
        state.rings.retain(|rung| until(rung.visible_at, now) < Duration::from_secs(14 * 24 * 3600));
        state.expire(now);
    }

    /// Every running function stands still for this long, and then carries on where it was.
    pub fn freeze(&self, time: Duration) {
        let now = self.now();
        for life in self.state().lives.iter_mut().filter(|life| life.is_running) {
            life.stopped_at.get_or_insert(now);
        }
        self.shared.skipped.set(self.shared.skipped.get() + time);
        self.shared.bell.notify_one();
    }

    pub fn ring(&self, queue: Queue, body: &str) {
        let now = self.now();
        self.state().put_ring(queue, body.to_owned(), Vec::new(), None, now);
        self.shared.bell.notify_one();
    }
}
