//! `examples/sending` on a running stack.

use gridpost_support::hub::SampleHub;
use gridpost_support::pki::Credential;
use gridpost_support::process::eventually;
use gridpost_support::sending::{RECEIVER, folder};
use serde_json::Value;

use crate::example::Example;
use crate::stack::LocalStack;

/// Adds it to the example's folder, and starts its hub. Returns that, and what it signs with. Nothing is applied yet.
pub fn join(Example { authority, folder: joined, .. }: &Example) -> (SampleHub, Credential) {
    let own = folder();
    let hub = SampleHub::start(authority);
    let signer = authority.issue_rsa("bsp");
    own.write_secret("bsp", &authority.issue("bsp"));
    own.write_secret("bsp-signing", &signer);
    own.point_at("connections/balancing.json", &hub);
    own.replace(RECEIVER, "https://localhost:8443", hub.url());
    joined.take_in(&own);
    (hub, signer)
}

/// Waits until the hub has taken it, polls once, and waits for its verdict.
pub fn follow(stack: &LocalStack, id: &str) -> Value {
    stack.await_state(id, "awaiting");
    stack.run(&["poll", "--schedule", "verdicts"]).expect(0);
    eventually("the hub's verdict", || Some(stack.show(id)).filter(|message| !message["answer"].is_null()))
}
