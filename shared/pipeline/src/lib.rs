//! The functions' steps, written over traits so that the simulation runs the code that ships.
//!
//! The ledger is the truth. A queue message only says "look at this".

pub mod audit;
mod collected;
mod collecting;
mod deliver;
mod follow_up;
mod indexing;
pub mod ingest;
mod mapping;
mod needless;
mod preparing;
mod process;
pub mod split;
pub mod sweep;
mod throttling;
pub mod unaccepted;
mod unpack;
mod wake;
pub mod worker;
