//! Tests that need no stack.

mod acknowledgements;
mod aws_faults;
mod cases;
mod check;
mod check_mistakes;
mod command;
mod datasource_files;
mod documents;
mod doubts;
mod encodings;
mod environments;
mod formats;
mod hub_client;
mod iec_acknowledgements;
mod json_schemas;
mod keys;
mod last_check;
mod last_check_property;
mod libxml2;
mod mappings;
mod ownership;
mod properties;
mod provider;
mod rules;
mod sending;
mod series;
mod sftp;
mod shapes;
mod signatures;
mod soap;
mod splitting;
mod surroundings;
mod switches;
mod template;
mod xpath;
mod xpath_libxml2;

use gridpost_tests::folder::Folder;
use gridpost_tests::stack::{Ran, offline_gridpost};
use serde_json::Value;

fn gridpost(arguments: &[&str]) -> Ran {
    Ran::of(offline_gridpost().args(arguments))
}

fn route_with(folder: &Folder, message: impl AsRef<[u8]>, flags: &[&str]) -> Ran {
    let file = folder.write("message.xml", message);
    gridpost(&[&["route", "--config", folder.root(), "--namespace", "enrx_org_004", &file], flags].concat())
}

/// The line of `gridpost route --json`.
fn route(folder: &Folder, message: impl AsRef<[u8]>) -> Value {
    route_with(folder, message, &["--json"]).lines().remove(0)
}

fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}
