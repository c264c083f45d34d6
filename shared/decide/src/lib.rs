//! What becomes of a message. It writes nothing. `process`, `ingest` and `gridpost route` all ask here.

mod acceptance;
mod again;
mod answers;
mod arrivals;
mod case;
mod classify;
mod identity;
mod last_check;
mod namespace;
mod objections;
mod outcome;
mod owners;
mod ownership;
mod parts;
mod plan;
mod planner;
pub mod record;
mod routes;
mod rule_check;
mod search_keys;
mod shares;
mod steps;
mod validity;
mod values;

pub use again::{Entries, content_again, entries_again, read_again};
pub use case::{Case, Lookups};
pub use classify::{classification_of, classify, identify, type_in};
pub use outcome::{AcceptedContent, Outcome, Product};
pub use owners::Owners;
pub use parts::{Parts, WrittenPart};
pub use plan::{Piece, Plan, PlannedPart};
