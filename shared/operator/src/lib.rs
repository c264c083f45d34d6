//! What an operator asks and does, through the command and the console.

mod completeness;
mod counting;
mod cursor;
mod filter;
mod found;
pub mod health;
pub mod history;
mod keyed;
mod lookup;
mod mend;
pub mod migration;
mod ownership;
mod page;
mod publish;
mod queues;
mod reach;
mod reindex;
mod review;
mod search;
mod watch;

pub use completeness::{Completeness, DayCount, Gap, Shortfall};
pub use counting::count_yesterday;
pub use cursor::Cursor;
pub use filter::{Filter, Kind};
pub use found::Found;
pub use keyed::caveats;
pub use lookup::{Lookup, Originals, find, look_up, newest_originals};
pub use mend::Operator;
pub use ownership::{Moved, Ownership, PlannedOwners};
pub use page::{Page, Start};
pub use publish::{Publication, Remark};
pub use queues::{QueueReport, stuck_queues};
pub use reindex::Reindexing;
pub use review::Objections;
pub use search::{Candidates, matching, search, summaries};
pub use watch::Watch;
