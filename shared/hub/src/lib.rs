//! Collects messages from hubs and folders, acknowledges them, and sends documents.
//! Each way of collecting is one module.

mod acknowledge;
mod draining;
mod folders;
mod handing_out;
mod hearing;
mod listing;
mod mailbox;
mod mailbox_poll;
mod orphans;
mod peeking;
mod poll;
mod report;
mod sending;
mod sessions;
mod task;

pub use acknowledge::{PreparedRequests, acknowledge, read_acknowledgement};
pub use folders::{StandIn, stand_ins_of};
pub use handing_out::{Polled, helpers_for, poll_with_helpers};
pub use hearing::hearing_of;
pub use listing::{UsableReply, fetch_list_of, pages_of, still_to_fetch, tidy, waiting_to_be_fetched};
pub use mailbox::Mailbox;
pub use mailbox_poll::PollRequest;
pub use orphans::mind_fetch_lists;
pub use poll::poll;
pub use report::PollLine;
pub use sending::{Untaken, expect_answers_again, send};
pub use task::ListTask;
