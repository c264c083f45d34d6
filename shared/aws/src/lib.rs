//! The pipeline's storage, queues and secrets on AWS, and the channels that end there.

mod blobs;
mod channels;
mod doorbell;
mod errors;
mod folder;
mod function;
mod gzip;
mod ledger;
mod metadata;
mod packing;
mod resources;
mod row;
mod secrets;
mod stack;
mod upload;

pub use blobs::Bucket;
pub use doorbell::Queues;
pub use errors::describe;
pub use ledger::Table;
pub use resources::Resources;
pub use row::item_from;
pub use secrets::SecretStore;
pub use stack::{sdk_config, services};
