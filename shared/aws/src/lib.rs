//! The pipeline's storage, queues and secrets on AWS, and the channels that end there.

mod blobs;
mod courier;
mod doorbell;
mod errors;
mod ledger;
mod packing;
mod secrets;
mod stack;

pub use blobs::Bucket;
pub use doorbell::Queues;
pub use errors::describe;
pub use ledger::{Table, read_item};
pub use secrets::SecretStore;
pub use stack::{Network, Resources, sdk_config, services};
