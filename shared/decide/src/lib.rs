//! What becomes of a message, and what its receivers get. `process`, `ingest` and `gridpost route` all ask here.

mod answer;
mod arrivals;
mod case;
mod classify;
mod identity;
mod last_check;
mod mapping;
mod namespace;
mod objections;
mod owners;
mod parts;
mod plan;
mod planner;
pub mod record;
mod render;
mod search_keys;
mod shares;
mod steps;
mod templates;
mod validity;
mod verdicts;
mod vetting;

pub use answer::{Answering, Written};
pub use case::{Case, Lookups, Outcome};
pub use classify::{classification_of, classify, identify, type_in};
pub use gridpost_ledger::commands::Findings;
pub use gridpost_ledger::{Classification, Overrides};
pub use mapping::{Mapped, function_event};
pub use owners::Owners;
pub use parts::Parts;
pub use plan::{Piece, Plan, PlannedPart};
pub use render::{Rendered, Sources, check_output, headers, needs, render, render_mapped};
pub use steps::{content_again, entries_again, read_again};
pub use verdicts::ALREADY_HAD;
