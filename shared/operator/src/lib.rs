//! What an operator asks and does, through the command and the console.

mod census;
mod filter;
mod found;
pub mod health;
pub mod history;
mod keyed;
mod lookup;
mod mend;
mod ownership;
mod page;
mod publish;
mod queues;
mod reach;
mod reindex;
mod review;
mod search;
mod watch;

pub use census::{Census, DayCount, Gap, Shortfall};
pub use filter::{Filter, Kind};
pub use found::Found;
pub use gridpost_ledger::commands::{Cancellation, Mended, Replayed, can_be_rejected};
pub use gridpost_runtime::ApplyLock;
pub use keyed::caveats;
pub use lookup::{Lookup, find, look_up, newest_originals};
pub use mend::Operator;
pub use ownership::{Moved, Ownership, Planned};
pub use page::{Cursor, Page, Start};
pub use publish::{Publication, Remark};
pub use queues::{QueueReport, stuck_queues};
pub use reindex::Reindexing;
pub use review::Objections;
pub use search::{Candidates, matching, search, summaries};
pub use watch::{Watch, count_yesterday};
