//! `examples/sending`: a balancing service provider, which sends documents to the hub.

use serde_json::Value;

use crate::example::Example;
use crate::folder::Folder;
use crate::hub::SampleHub;
use crate::pki::Credential;
use crate::project_root;
use crate::stack::{LocalStack, eventually};

pub const RECEIVER: &str = "receivers/tennet.json";

pub fn folder() -> Folder {
    Folder::copy_of("examples/sending/config")
}

pub fn account() -> String {
    std::fs::read_to_string(project_root().join("examples/sending/account.xml")).unwrap()
}

/// Adds it to the example's folder, and starts its hub. Returns that, and what it signs with. Nothing is applied yet.
pub fn join(Example { authority, folder: joined, .. }: &Example) -> (SampleHub, Credential) {
    let (own, hub, signer) = (folder(), SampleHub::start(authority), authority.issue_rsa("bsp"));
    own.write_secret("bsp", &authority.issue("bsp"));
    own.write_secret("bsp-signing", &signer);
    own.point_at("connections/balancing.json", &hub);
    own.replace(RECEIVER, "https://localhost:8443", hub.url());
    joined.take_in(&own);
    (hub, signer)
}

/// Returns the message's id.
pub fn submit(stack: &LocalStack, namespace: &str, document: &str, flags: &[&str]) -> String {
    let folder = Folder::empty();
    let receipt =
        stack.json(&[&["submit", "--namespace", namespace, &folder.write("document.xml", document)], flags].concat());
    receipt[0]["message_id"].as_str().unwrap().to_owned()
}

/// Waits until the hub has taken it, polls once, and waits for its verdict.
pub fn follow(stack: &LocalStack, id: &str) -> Value {
    stack.await_state(id, "awaiting");
    stack.run(&["poll", "--schedule", "verdicts"]).expect(0);
    eventually("the hub's verdict", || Some(stack.show(id)).filter(|message| !message["answer"].is_null()))
}
