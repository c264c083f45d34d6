//! Everything that can happen to a message.
//!
//! A command runs again after a conflict, and may then see its own earlier commit: it must decide from what it reads.

// By a poll, or a submitter.
mod admit;
mod fetched;
mod list;
mod release_fetched;
mod take_file;
mod tidy;

// By a worker.
mod advance;
mod announce;
mod book_call;
mod claim;
mod claim_acknowledgement;
mod collect;
mod decide;
mod enter;
mod follow_up;
mod give_back;
mod report;
mod split;
mod unpack;

// By `sweep`.
mod orphan;
mod ring_again;
mod time_out;
mod wake;

// By an operator.
mod cancel;
mod erase;
mod mended;
mod migrate;
mod reassign;
mod replay;
mod restore;
mod resume;
mod retell;
mod retry;

pub use admit::{Admitted, admit};
pub use advance::{Advanced, advance, leave_out};
pub use announce::{Announced, Announcement, KEYS_PER_TRANSACTION, announce, expect, note_correlation_id};
pub use book_call::{Booked, Booking, book_call, end_call};
pub use cancel::{Cancellation, can_be_rejected, cancel, cancel_acknowledgement, dismiss};
pub use claim::{ClaimRequest, Claimed, claim, claim_listed, presume};
pub use claim_acknowledgement::{ClaimedAck, claim_acknowledgement};
pub use collect::{COLLECTED, Collecting, collect, collect_again, note_written};
pub use decide::{Acceptance, Decided, Decision, SplitOrder, decide, settle};
pub use enter::{enter_earlier_point, enter_point, remove_unread};
pub use erase::{begin_erasing, call_off_erasing, end_as_erased, end_erasing, erase_from_page, erase_readings};
pub use fetched::{FetchedPayload, Got, fetched};
pub use follow_up::{delivery_of, finish_follow_up, mark_late, mark_overtaken};
pub use give_back::{Want, give_back};
pub use list::{IDS_PER_PAGE, Recorded, list, restore_page};
pub use mended::Mended;
pub use migrate::migrate_acknowledgement;
pub use orphan::{Orphaned, orphan, removed_connection};
pub use reassign::{
    ENTRIES_PER_TRANSACTION, REASSIGNED, Stopped, admit_resend, admit_withdrawal, note_gap, stop_delivery,
    take_readings,
};
pub use release_fetched::release_fetched;
pub use replay::{ReplayOrder, Replayed, objection_to_replaying, replay};
pub use report::{Reported, SentAck, report_acknowledgement, report_delivery, report_trouble};
pub use restore::{Fetched, Restoration, restore};
pub use resume::resume;
pub use retell::Reread;
pub use retry::{Retry, retry};
pub use ring_again::{Swept, reshelve, ring_again};
pub use split::{PARTS_PER_TRANSACTION, PartsAdded, add_parts, finish_split};
pub use take_file::{FileTaken, end_stand_in, take_file};
pub use tidy::tidy;
pub use time_out::{Hearing, time_out};
pub use unpack::{add_packed, finish_unpacking};
pub use wake::{Woken, wake, wake_acknowledgement};
