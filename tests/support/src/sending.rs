//! `examples/sending`: a balancing service provider, which sends documents to the hub.

use crate::folder::Folder;
use crate::project_root;

pub const RECEIVER: &str = "receivers/tennet.json";

pub fn folder() -> Folder {
    Folder::copy_of("examples/sending/config")
}

pub fn account() -> String {
    std::fs::read_to_string(project_root().join("examples/sending/account.xml")).unwrap()
}
