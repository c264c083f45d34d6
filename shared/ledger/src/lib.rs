//! The state machine. A command reads a [`Draft`]'s view and fills in its effects, and does no I/O.
//!
//! [`Phase`] and [`Work`] are the states. [`Message`], [`AckJob`] and [`Job`] are their stored and displayed form.

mod acknowledgement;
mod answer;
mod arrival;
mod breaker;
mod classification;
pub mod commands;
mod draft;
mod error;
mod event;
mod fetch_list;
mod handover;
mod history;
mod identity;
mod inbound;
pub mod index;
mod item;
mod job;
pub mod keys;
mod lane;
mod message;
mod moves;
mod phase;
mod ring;
mod search;
mod sent;
#[cfg(test)]
mod testing;
mod work;

pub use acknowledgement::{AckJob, LodgedAck};
pub use answer::HubAnswer;
pub use arrival::{Arrival, Coverage, ExpectedDay, StoredArrival};
pub use breaker::{Breaker, Fault, Peer, Setback};
pub use classification::{Classification, Overrides};
pub use draft::{Applied, Draft, Effects, Halt, Need};
pub use error::{Result, StorageError};
pub use event::{DatasourceDates, Event, Happened, Step};
pub use fetch_list::{FetchEntry, FetchPage, Listing, Progress};
pub use handover::Handover;
pub use history::HistoryPage;
pub use identity::{Edition, Identity};
pub use index::{Shelf, Summary};
pub use item::{Entity, Expect, FORMAT, IndexEntry, Item, Key, Write, decode};
pub use job::{Job, Readiness};
pub use lane::{Lane, LaneEntry, LaneName};
pub use message::{Choice, Decision, Division, HubOrigin, Message, Origin, PayloadFacts, Place, Replay, Stage, Via};
pub use phase::{Ending, Phase, Route, Task};
pub use ring::{Queue, Ring, Ringing};
pub use search::{SearchEntry, SearchKeys, Term};
pub use sent::{Clue, Sent};
pub use work::{Claim, Lease, Park, Reason, Status, Tally, Token, Turn, Work, until};
