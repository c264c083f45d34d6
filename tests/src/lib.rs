//! Test support: a sample hub and receivers, the local stack, chaos and the benchmark.

#![expect(clippy::unwrap_used, reason = "test support may panic")]

pub mod bench;
pub mod chaos;
pub mod console;
pub mod containers;
pub mod datahub;
pub mod direct;
pub mod documents;
pub mod events;
pub mod example;
pub mod folder;
pub mod hub;
pub mod mtom;
pub mod pki;
pub mod proxy;
pub mod receiver;
pub mod sending;
pub mod server;
pub mod sshd;
pub mod stack;
pub mod suppliers;
pub mod template;
pub mod xmlsec;

use std::path::{Path, PathBuf};

/// The checkout, or the unpacked archive that this program is in.
pub fn project_root() -> PathBuf {
    let program = std::env::current_exe().unwrap();
    let in_archive = program.parent().filter(|folder| folder.ends_with("bin"));
    in_archive.unwrap_or(Path::new(env!("CARGO_MANIFEST_DIR"))).parent().unwrap().to_owned()
}
