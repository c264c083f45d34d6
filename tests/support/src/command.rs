//! The `gridpost` command, with no stack behind it.

use std::process::Command;

use serde_json::Value;

use crate::folder::Folder;
use crate::process::{Ran, executable};

/// The command, cut off from any AWS account that this machine may know.
pub fn offline_gridpost() -> Command {
    let mut command = Command::new(executable("gridpost"));
    command
        .env_clear()
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .env("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
        .env("HOME", "/nonexistent");
    command
}

pub fn gridpost(arguments: &[&str]) -> Ran {
    Ran::of(offline_gridpost().args(arguments))
}

pub fn route_with(folder: &Folder, message: impl AsRef<[u8]>, flags: &[&str]) -> Ran {
    let file = folder.write("message.xml", message);
    gridpost(&[&["route", "--config", folder.root(), "--namespace", "enrx_org_004", &file], flags].concat())
}

/// The line of `gridpost route --json`.
pub fn route(folder: &Folder, message: impl AsRef<[u8]>) -> Value {
    route_with(folder, message, &["--json"]).lines().remove(0)
}
