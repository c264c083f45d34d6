//! In-memory twins of everything outside the pipeline, with a controlled clock and injected faults.

mod buckets;
pub mod exchange;
mod folders;
mod hub;
mod hubs;
mod lambda;
mod lifecycle;
mod people;
mod process;
mod receivers;
mod storage;
mod world;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use gridpost_domain::MessageId;
use gridpost_ledger::{Item, Key, Message, Queue, Ring, Track};
use gridpost_runtime::ports::Blob;
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::story::Story;
use crate::trace::Trace;

pub use self::folders::{File, TwinFolder};
pub use self::hub::{AckCall, GetCall, GetReply, HubEntry};
pub use self::process::{Fault, Function, Life, Operation};
pub use self::receivers::{Call, Reaction, ReceiverCall};
pub use self::world::{World, run};

pub struct Rung {
    pub id: u64,
    pub queue: Queue,
    pub body: String,
    pub attributes: Vec<(&'static str, String)>,
    pub track: Option<Track>,
    pub visible_at: Timestamp,
    pub receipts: u32,
}

/// When it shows, the entry that goes, and the one that comes.
type IndexChange = (Timestamp, Option<Key>, Option<(Key, String)>);
type FaultScript = Box<dyn FnMut(Operation, &mut fastrand::Rng) -> Option<Fault>>;
type Script<Request, Response> = Box<dyn FnMut(&Request, &mut fastrand::Rng) -> Response>;

/// The table at one moment.
pub struct Backup {
    items: BTreeMap<Key, Item>,
    messages: BTreeMap<MessageId, Message>,
}

/// All that outlives a crash.
pub struct State {
    pub random: fastrand::Rng,
    pub story: Story,
    pub faults: FaultScript,
    pub receiver: Script<ReceiverCall, Reaction>,
    pub hub_gives: Script<HubEntry, GetReply>,
    pub hub_takes: Script<AckCall, Reaction>,
    /// Whether rings are lost, doubled and delayed, and the index lags.
    pub is_unruly: bool,
    /// How far a function's clock may be off, either way.
    pub skew: Duration,
    /// How many batches of one queue run at once.
    pub concurrency: usize,
    /// `LedgerRetentionDays`, for the functions that start from now on.
    pub retention: Duration,
    throttled_until: Timestamp,
    pub operations: Vec<Operation>,
    /// From the table and its index.
    pub items_read: usize,
    /// Those of them that no function has read.
    pub items_read_by_operators: usize,
    /// From the buckets, with each key that a listing gives.
    pub objects_read: usize,
    pub lives: Vec<Life>,

    pub items: BTreeMap<Key, Item>,
    /// Each gives the table another name.
    restores: u32,
    /// Of every write so far, so that two builds can be held to the same run.
    pub trace: Trace,
    pub index: BTreeMap<Key, String>,
    index_lag: VecDeque<IndexChange>,
    pub stream: Vec<gridpost_pipeline::audit::MessageChange>,
    /// The last version of each message, even after it has expired. The judge never looks here.
    pub messages: BTreeMap<MessageId, Message>,
    pub data: BTreeMap<String, Blob>,
    pub audit: BTreeMap<String, Blob>,
    written_at: BTreeMap<String, Timestamp>,
    /// Oldest first. One that is deleted leaves a gap.
    pub old_versions: BTreeMap<String, Vec<Option<Blob>>>,
    pub rings: Vec<Rung>,
    pub rings_sent: u64,
    /// Only these may `process` send to its own queue.
    rings_of_parts: Vec<Ring>,

    pub hub: Vec<HubEntry>,
    pub get_removes: bool,
    pub list_names_types: bool,
    pub list_delay: Duration,
    pub lists: Vec<(String, Timestamp)>,
    pub gets: Vec<GetCall>,
    /// To a hub: the kind, the mailbox and the start of each.
    calls_under_way: Vec<(Operation, String, Timestamp)>,
    pub acknowledgements: Vec<AckCall>,
    pub deliveries: Vec<ReceiverCall>,
    /// The calls that carry collected files, which are not among those.
    pub files: Vec<ReceiverCall>,
    pub exchange: exchange::Exchange,
    pub folders: BTreeMap<String, TwinFolder>,
    /// Broken rules that a peer sees only at the moment that they happen.
    pub violations: Vec<String>,
}

impl State {
    fn new(seed: u64) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            story: Story::default(),
            faults: Box::new(|_, _| None),
            receiver: Box::new(|_, _| Reaction::Accept),
            hub_gives: Box::new(|_, _| GetReply::Proper),
            hub_takes: Box::new(|_, _| Reaction::Accept),
            is_unruly: false,
            skew: Duration::ZERO,
            concurrency: usize::MAX,
            retention: Duration::from_secs(90 * 24 * 3600),
            throttled_until: Timestamp::MIN,
            operations: Vec::new(),
            items_read: 0,
            items_read_by_operators: 0,
            objects_read: 0,
            lives: Vec::new(),
            items: BTreeMap::new(),
            trace: Trace::default(),
            index: BTreeMap::new(),
            index_lag: VecDeque::new(),
            stream: Vec::new(),
            messages: BTreeMap::new(),
            data: BTreeMap::new(),
            audit: BTreeMap::new(),
            written_at: BTreeMap::new(),
            old_versions: BTreeMap::new(),
            restores: 0,
            rings: Vec::new(),
            rings_sent: 0,
            rings_of_parts: Vec::new(),
            hub: Vec::new(),
            get_removes: false,
            list_names_types: true,
            list_delay: Duration::ZERO,
            lists: Vec::new(),
            gets: Vec::new(),
            calls_under_way: Vec::new(),
            acknowledgements: Vec::new(),
            deliveries: Vec::new(),
            files: Vec::new(),
            exchange: Default::default(),
            folders: BTreeMap::new(),
            violations: Vec::new(),
        }
    }

    /// Every peer behaves from now on.
    pub fn end_faults(&mut self) {
        let calm = Self::new(0);
        self.faults = calm.faults;
        self.receiver = calm.receiver;
        self.hub_gives = calm.hub_gives;
        self.hub_takes = calm.hub_takes;
        self.is_unruly = false;
    }
}

struct Shared {
    state: RefCell<State>,
    began: Instant,
    skipped: Cell<Duration>,
    bell: Notify,
}

impl Shared {
    /// The true time.
    fn now(&self) -> Timestamp {
        Timestamp::constant(1_800_000_000, 0) + self.began.elapsed() + self.skipped.get()
    }

    fn random(&self) -> u64 {
        self.state.borrow_mut().random.u64(..)
    }
}

/// What the receivers took of this type, in order. They drop a repeat by its key.
pub fn first_landings<'s>(state: &'s State, message_type: &str) -> Vec<&'s ReceiverCall> {
    let is_wanted = |call: &&ReceiverCall| call.landed_at.is_some() && call.message_type() == message_type;
    let mut landed = Vec::from_iter(state.deliveries.iter().filter(is_wanted));
    landed.sort_by_key(|call| call.landed_at);
    let mut keys = BTreeSet::new();
    landed.retain(|call| keys.insert(call.message_id));
    landed
}
