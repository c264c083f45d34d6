//! The state machine of a message, with no I/O.
//!
//! A [`Message`] is in one [`Phase`], and its [`Acknowledgement`] is a second, smaller machine. Only the [`commands`]
//! change either. A command reads items from a [`Transaction`] and adds its writes to it. Whoever holds the table
//! loads what the command asks for, and commits. `docs/architecture.md` defines the words that are used here.

mod ack_job;
mod acknowledgement;
mod answer;
mod arrival;
mod breaker;
mod classification;
pub mod commands;
mod document;
mod dry_run;
mod error;
mod event;
mod expectation;
mod fetch_list;
mod findings;
mod handover;
mod history;
mod identity;
mod inbound;
mod index;
mod item;
pub mod keys;
mod lane;
mod lineage;
mod message;
mod moves;
mod new_message;
mod owing;
mod phase;
mod ring;
mod search;
mod sent;
mod shelf;
pub mod sort_key;
mod source;
mod stored;
mod tenancy;
#[cfg(test)]
mod testing;
mod transaction;
mod work;

pub use ack_job::{AckJob, AckPhase};
pub use acknowledgement::{Acknowledgement, Receipt};
pub use answer::{HubAnswer, MatchedAnswer};
pub use arrival::{Arrival, Coverage, ExpectedDay, StoredArrival};
pub use breaker::{Breaker, FailedAttempt, FailureKind, Peer};
pub use classification::{Classification, Overrides, SearchKeys, Term};
pub use document::{MAX_LISTED_DATASOURCES, PayloadFacts};
pub use error::{Result, StorageError};
pub use event::{DatasourceDates, Event, Happened, Step};
pub use expectation::CorrelationKey;
pub use fetch_list::{FetchEntry, FetchPage, FetchProgress, ListedAs};
pub use findings::{Findings, Placement};
pub use handover::Handover;
pub use history::HistoryPage;
pub use identity::{BusinessKey, Issue};
pub use item::{Entity, Expect, FORMAT, IndexEntry, Item, Key, Write, decode};
pub use lane::{Lane, LaneEntry};
pub use lineage::Replay;
pub use message::Message;
pub use new_message::{Incoming, NewPart};
pub use owing::{acknowledgement_settings, can_tell_sender};
pub use phase::{Ending, Finish, Outbound, Phase, Place, Routing, Splitting, Task, Via, Wait};
pub use ring::{Queue, Ring, Ringing};
pub use search::SearchEntry;
pub use sent::Sent;
pub use shelf::{Shelf, Summary};
pub use source::{HubOrigin, Origin, Source};
pub use tenancy::Choice;
pub use transaction::{Applied, Effects, Halt, Need, Transaction};
pub use work::{LONGEST_SHORT_WAIT, Lease, Park, Readiness, Status, Tally, Token, Work, until};
