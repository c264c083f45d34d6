//! The functions' steps, written over traits so that the simulation runs the code that ships.
//!
//! The ledger is the truth. A queue message only says "look at this". The crates below are all reachable from here.

pub mod audit;
mod deliver;
pub mod ingest;
mod mapping;
mod process;
mod split;
pub mod sweep;
mod wake;
pub mod worker;

pub use gridpost_decide::{self as decide, record};
pub use gridpost_hub as poll;
pub use gridpost_ledger::{Result, StorageError, keys, until};
pub use gridpost_operator::{self as operator, health};
pub use gridpost_runtime::{Invocation, Services, as_payload, datasources, ports, settings, trusted_certificates};

pub mod ledger {
    pub use gridpost_ledger::*;
    pub use gridpost_runtime::{ApplyLock, Store, Transaction};
}

pub mod delivery {
    pub use gridpost_decide::{Rendered, Sources, render};
    pub use gridpost_ledger::Breaker;
}
