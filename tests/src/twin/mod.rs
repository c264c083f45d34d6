//! In-memory twins of everything outside the pipeline, with a controlled clock and injected faults.

mod peers;
mod storage;
mod world;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use gridpost_domain::MessageId;
use gridpost_pipeline::ledger::Message;
use gridpost_pipeline::ports::{Blob, Clock, Item, Key, Queue};
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::Instant;

pub use self::peers::{AckCall, HubEntry, ReceiverCall, Reply};
pub use self::world::{World, run};

/// A call from the pipeline to one of the twins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    ReadLedger,
    ReadDatasources,
    Commit,
    ReadBlob,
    WriteBlob,
    Ring,
    List,
    Get,
    Acknowledge,
    Deliver,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    CrashBefore,
    CrashAfter,
    /// Throttling, unprocessed keys, a refused connection: nothing happened.
    Refuse,
    /// It happened, and the caller is told that it failed.
    LoseReply,
    /// As `LoseReply`, but reported as a conflict, which is what the SDK's own repeat of a write sees.
    RepeatedWrite,
    Conflict,
}

pub struct Rung {
    pub id: u64,
    pub queue: Queue,
    pub body: String,
    pub attributes: Vec<(&'static str, String)>,
    pub visible_at: Timestamp,
}

/// When it shows, the entry that goes, and the one that comes.
type IndexChange = (Timestamp, Option<Key>, Option<(Key, String)>);
type FaultScript = Box<dyn FnMut(Operation, &mut fastrand::Rng) -> Option<Fault>>;
type ReceiverScript = Box<dyn FnMut(&ReceiverCall, &mut fastrand::Rng) -> Reply>;

/// All that outlives a crash.
pub struct State {
    pub random: fastrand::Rng,
    pub faults: FaultScript,
    pub receiver: ReceiverScript,
    /// Whether rings are lost, doubled and delayed, and the index lags.
    pub is_unruly: bool,
    pub operations: Vec<Operation>,

    pub items: BTreeMap<Key, Item>,
    index: BTreeMap<Key, String>,
    index_lag: std::collections::VecDeque<IndexChange>,
    pub stream: Vec<gridpost_pipeline::audit::Change>,
    /// The last version of each message, even after it has expired.
    pub messages: BTreeMap<MessageId, Message>,
    pub data: BTreeMap<String, Blob>,
    pub audit: BTreeMap<String, Blob>,
    pub rings: Vec<Rung>,
    pub rings_sent: u64,

    pub hub: Vec<HubEntry>,
    pub get_removes: bool,
    pub lists: Vec<(String, Timestamp)>,
    gets_under_way: BTreeMap<String, u32>,
    pub acknowledgements: Vec<AckCall>,
    pub deliveries: Vec<ReceiverCall>,
    /// Broken rules that only show at the moment that they happen.
    pub violations: Vec<String>,
}

pub struct Shared {
    pub state: RefCell<State>,
    began: Instant,
    skipped: Cell<Duration>,
    bell: Notify,
}

impl Clock for Shared {
    fn now(&self) -> Timestamp {
        Timestamp::constant(1_800_000_000, 0) + self.began.elapsed() + self.skipped.get()
    }

    fn random(&self) -> u64 {
        self.state.borrow_mut().random.u64(..)
    }
}

/// One process's connection to the twins.
pub struct Process {
    shared: Rc<Shared>,
    /// The queue that it reads, and so must never ring.
    own_queue: Option<Queue>,
    is_mortal: bool,
    is_dead: Cell<bool>,
    died: Notify,
}

impl Process {
    /// Takes a little time, so that processes interleave, and then does `effect` unless a fault forbids it.
    async fn perform<T>(
        &self,
        operation: Operation,
        effect: impl FnOnce(&mut State, Timestamp) -> T,
    ) -> Result<T, Fault> {
        tokio::time::sleep(Duration::from_millis(self.shared.random() % 20)).await;
        let fault = {
            let state = &mut *self.shared.state.borrow_mut();
            state.operations.push(operation);
            if self.is_mortal { (state.faults)(operation, &mut state.random) } else { None }
        };
        let takes_effect =
            !self.is_dead.get() && !matches!(fault, Some(Fault::CrashBefore | Fault::Refuse | Fault::Conflict));
        let outcome = takes_effect.then(|| effect(&mut self.shared.state.borrow_mut(), self.shared.now()));
        if self.is_dead.get() || matches!(fault, Some(Fault::CrashBefore | Fault::CrashAfter)) {
            self.die().await;
        }
        fault.map_or_else(|| Ok(outcome.unwrap()), Err)
    }

    async fn die(&self) {
        self.is_dead.set(true);
        self.died.notify_one();
        std::future::pending().await
    }
}
