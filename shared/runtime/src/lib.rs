//! What every step stands on: the ports, the loop that applies the ledger's commands, and the published configuration.

mod apply_lock;
mod browse;
pub mod datasources;
mod invocation;
mod lookups;
mod outbox;
mod pace;
pub mod ports;
mod recent;
pub mod settings;
mod side_writes;
mod slots;
mod store;
mod trust;

pub use apply_lock::ApplyLock;
pub use invocation::{CLOSING_TIME, Invocation, Services, as_payload, span_of};
pub use lookups::StackLookups;
pub use pace::Pace;
pub use slots::Slots;
pub use store::{Store, Transaction};
pub use trust::trusted_certificates;
