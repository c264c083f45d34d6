//! Test support: a sample hub and receivers, the local stack, in-memory twins, the simulation and the chaos run.

#![expect(clippy::unwrap_used, reason = "test support may panic")]

pub mod chaos;
pub mod documents;
pub mod example;
pub mod folder;
pub mod hub;
pub mod pki;
pub mod proxy;
pub mod receiver;
pub mod server;
pub mod simulation;
pub mod sshd;
pub mod stack;
pub mod twin;
pub mod xmlsec;

use std::path::{Path, PathBuf};

pub fn project_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().to_owned()
}
