//! Collects messages from hubs, within their limits, acknowledges them, and sends documents.
//! Each way of collecting is one module.

mod acknowledge;
mod listing;
mod mailbox;
mod orphans;
mod peeking;
mod poll;
mod report;
mod sending;
mod task;
mod visit;

pub use acknowledge::acknowledge;
pub use listing::waiting_to_be_fetched;
pub use mailbox::Mailbox;
pub use orphans::fail_orphans;
pub use poll::poll;
pub use report::PollLine;
pub use sending::{Unsent, send};
pub use task::ListTask;
pub use visit::PollRequest;
