//! What becomes of a message, and what its receivers get. `process`, `ingest` and `gridpost route` all ask here.

mod case;
mod classify;
mod namespace;
mod objections;
mod owners;
mod parts;
mod plan;
pub mod record;
mod render;
mod shares;
mod steps;
mod templates;

pub use case::{Case, Lookups, Outcome};
pub use classify::{classification_of, classify, identify, type_in};
pub use gridpost_ledger::commands::Findings;
pub use gridpost_ledger::{Classification, Overrides};
pub use owners::Owners;
pub use parts::Parts;
pub use plan::{Piece, Plan, PlannedPart};
pub use render::{Rendered, Sources, headers, needs, render};
pub use steps::content_again;
