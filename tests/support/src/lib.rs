//! What the tests of several crates share: sample servers, documents and folders. None of it needs the AWS SDK.

#![expect(clippy::unwrap_used, reason = "test support may panic")]

pub mod command;
pub mod datahub;
pub mod direct;
pub mod documents;
pub mod folder;
pub mod forward_proxy;
pub mod hub;
pub mod mtom;
pub mod pki;
pub mod process;
pub mod properties;
pub mod provider;
pub mod proxy;
pub mod receiver;
pub mod sending;
pub mod server;
pub mod sshd;
pub mod suppliers;
pub mod template;
pub mod xmlsec;

use std::path::{Path, PathBuf};

use serde_json::Value;

/// The checkout, or the unpacked archive that this program is in.
pub fn project_root() -> PathBuf {
    let program = std::env::current_exe().unwrap();
    let root = match program.parent() {
        Some(folder) if folder.ends_with("bin") => folder.parent(),
        _ => Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2),
    };
    root.unwrap().to_owned()
}

/// A JSON object with these keys added or replaced.
pub fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}
