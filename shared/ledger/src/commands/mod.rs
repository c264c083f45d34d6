//! Everything that can happen to a message.
//!
//! A command runs again after a conflict, and may then see its own earlier commit: it must decide from what it reads.

// By a poll, or a submitter.
mod admit;
mod claim;
mod fetched;
mod list;
mod submit;
mod tidy;

// By a worker.
mod advance;
mod announce;
mod claim_acknowledgement;
mod decide;
mod give_back;
mod report;
mod settle;
mod split;

// By `sweep`.
mod orphan;
mod ring_again;
mod time_out;
mod wake;

// By an operator.
mod cancel;
mod mended;
mod replay;
mod retry;

pub use admit::admit;
pub use advance::advance;
pub use announce::{Announcement, SERIES_PER_TRANSACTION, announce, announce_series, report_sending};
pub use cancel::{Cancellation, can_be_rejected, cancel, cancel_acknowledgement, dismiss};
pub use claim::{Bid, Claimed, claim, claim_listed, presume};
pub use claim_acknowledgement::claim_acknowledgement;
pub use decide::{Findings, Verdict, decide};
pub use fetched::{Got, Reply, fetched};
pub use give_back::{Want, give_back};
pub use list::{IDS_PER_PAGE, list};
pub use mended::Mended;
pub use orphan::{orphan, removed_connection};
pub use replay::{ReplayOrder, Replayed, objection_to_replaying, replay};
pub use report::{report_acknowledgement, report_delivery, report_trouble};
pub use retry::{Retry, retry};
pub use ring_again::ring_again;
pub use settle::settle;
pub use split::{NewPart, PARTS_PER_TRANSACTION, add_parts, finish_split};
pub use submit::submit;
pub use tidy::tidy;
pub use time_out::{Hearing, time_out};
pub use wake::{wake, wake_acknowledgement};
