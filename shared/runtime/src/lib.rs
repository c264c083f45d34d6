//! What every step stands on: the ports, the loop that applies the ledger's commands, and the published configuration.

mod admission;
mod apply_lock;
mod browse;
pub mod datasources;
mod entered;
mod invocation;
mod journal;
mod lookups;
mod outbox;
mod pace;
mod pointer;
mod points;
pub mod ports;
mod questions;
mod recent;
mod resend;
pub mod settings;
mod slots;
mod store;
mod survey;
mod trust;

pub use admission::Kept;
pub use apply_lock::{ApplyLock, LockLost, Locking};
pub use browse::Newest;
pub use entered::EnteredPayload;
pub use invocation::{CLOSING_TIME, Invocation, Services, as_payload, span_of};
pub use journal::replay_journal;
pub use lookups::StackLookups;
pub use pace::Pace;
pub use pointer::Pointer;
pub use points::{Landing, PARALLEL_POINTS, PointHistory};
pub use resend::{Pieces, ResendOrder};
pub use slots::Slots;
pub use store::{OpenTransaction, Store};
pub use survey::{GRIDPOST, Survey};
pub use trust::trusted_certificates;
