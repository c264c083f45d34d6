//! One invocation's connection to the twins, and what can go wrong with it.

use std::cell::Cell;
use std::rc::{Rc, Weak};
use std::time::Duration;

use gridpost_ledger::Queue;
use gridpost_runtime::ports::Clock;
use jiff::{SignedDuration, Timestamp};
use tokio::sync::Notify;

use super::{Shared, State};

const THROTTLING: Duration = Duration::from_secs(15);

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
    Remove,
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
    /// This call goes well, and then the ledger refuses every function for 15 s.
    ThrottleAfter,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Function {
    Poll,
    Sweep,
    Audit,
    Ingest,
    Expire,
    Reading(Queue),
    /// No fault strikes an operator's own connection.
    Command,
}

/// How an invocation went, as Lambda's log would tell it.
#[derive(Debug, Clone)]
pub struct Life {
    pub function: Function,
    pub began_at: Timestamp,
    pub is_running: bool,
    /// When it crashed, ran out of time, or was frozen until its leases had ended.
    pub stopped_at: Option<Timestamp>,
    /// It dies at its next call.
    pub is_killed: bool,
    pub faults: u32,
    pub was_throttled: bool,
    /// Its calls to a peer that never got there.
    pub missed_calls: usize,
}

pub(super) struct Process {
    pub shared: Rc<Shared>,
    pub function: Function,
    /// Its place in [`State::lives`].
    pub life: usize,
    skew: SignedDuration,
    is_dead: Cell<bool>,
    pub died: Notify,
    /// For a session, which outlives the call that opens it.
    pub itself: Weak<Self>,
}

impl Clock for Process {
    fn now(&self) -> Timestamp {
        self.shared.now() + self.skew
    }

    fn random(&self) -> u64 {
        self.shared.random()
    }
}

impl Operation {
    fn is_of_ledger(self) -> bool {
        matches!(self, Self::ReadLedger | Self::ReadDatasources | Self::Commit)
    }

    fn is_to_peer(self) -> bool {
        matches!(self, Self::List | Self::Get | Self::Remove | Self::Acknowledge | Self::Deliver)
    }
}

impl Process {
    pub fn start(shared: &Rc<Shared>, function: Function) -> Rc<Self> {
        let state = &mut *shared.state.borrow_mut();
        // `recover` has only these clocks to put submissions in order by.
        let must_be_true = function == Function::Ingest && state.story.features.has_restore;
        let most = if must_be_true { 0 } else { state.skew.as_millis() as i64 };
        let skew = SignedDuration::from_millis(state.random.i64(-most..=most));
        state.lives.push(Life {
            function: function.clone(),
            began_at: shared.now(),
            is_running: function != Function::Command,
            stopped_at: None,
            is_killed: false,
            faults: 0,
            was_throttled: false,
            missed_calls: 0,
        });
        let shared = shared.clone();
        let life = state.lives.len() - 1;
        Rc::new_cyclic(|itself| Self {
            shared,
            function,
            life,
            skew,
            is_dead: Cell::new(false),
            died: Notify::new(),
            itself: itself.clone(),
        })
    }

    /// Takes a little time, so that processes interleave, and then does `effect` unless a fault forbids it.
    pub async fn perform<T>(
        &self,
        operation: Operation,
        effect: impl FnOnce(&mut State, Timestamp) -> T,
    ) -> Result<T, Fault> {
        // One that was frozen is slow to get going, so that it meets whoever has taken over its work.
        let is_thawing = self.shared.state.borrow().lives[self.life].stopped_at.is_some() && !operation.is_to_peer();
        tokio::time::sleep(Duration::from_millis(self.random() % if is_thawing { 3000 } else { 20 })).await;
        if self.shared.state.borrow().lives[self.life].is_killed {
            self.die().await;
        }
        let fault = self.fault_for(operation);
        let takes_effect =
            !self.is_dead.get() && !matches!(fault, Some(Fault::CrashBefore | Fault::Refuse | Fault::Conflict));
        let outcome = takes_effect.then(|| effect(&mut self.shared.state.borrow_mut(), self.shared.now()));
        if self.is_dead.get() || matches!(fault, Some(Fault::CrashBefore | Fault::CrashAfter)) {
            self.die().await;
        }
        fault.map_or_else(|| Ok(outcome.unwrap()), Err)
    }

    fn fault_for(&self, operation: Operation) -> Option<Fault> {
        let state = &mut *self.shared.state.borrow_mut();
        let now = self.shared.now();
        state.operations.push(operation);
        let life = &mut state.lives[self.life];
        if self.function == Function::Command {
            return None;
        } else if operation.is_of_ledger() && now < state.throttled_until {
            life.was_throttled = true;
            return Some(Fault::Refuse);
        }
        let fault = (state.faults)(operation, &mut state.random)?;
        if fault == Fault::ThrottleAfter {
            state.throttled_until = now + THROTTLING;
            return None;
        }
        life.faults += 1;
        life.missed_calls += usize::from(operation.is_to_peer() && matches!(fault, Fault::Refuse | Fault::Conflict));
        Some(fault)
    }

    pub async fn die(&self) {
        self.is_dead.set(true);
        self.died.notify_one();
        std::future::pending().await
    }
}
