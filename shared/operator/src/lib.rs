//! What an operator asks and does, through the command and the console.

pub mod health;
mod mend;
mod ownership;
mod publish;
mod queues;
mod search;

pub use gridpost_ledger::commands::{Cancellation, Mended, Replayed};
pub use gridpost_runtime::ApplyLock;
pub use mend::Operator;
pub use ownership::{Moved, Ownership};
pub use publish::Publication;
pub use queues::{QueueReport, stuck_queues};
pub use search::{Filter, Found, find, matching, search, summaries};
