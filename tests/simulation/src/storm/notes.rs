//! Documents of the fixture's own types, which have no readings.

use fastrand::Rng;
use tokio::sync::Mutex;

use super::partners::{CONNECTIONS, hand_in};
use crate::chance::pick;
use crate::note;
use crate::twin::World;

pub(super) async fn send_note(world: &World, random: &mut Rng, is_wide: bool, submitting: &Mutex<()>) {
    let is_submitted = random.u8(..5) == 0;
    let namespace = pick(random, if is_submitted { &["a", "b", "c"] } else { &["a", "a", "a", "a", "c"] });
    let next = |random: &mut Rng| any_note(random, namespace, is_submitted, is_wide);
    if is_submitted {
        let (_, document) = next(random);
        // An application that wants order waits for each receipt.
        let _turn = submitting.lock().await;
        world.submit(namespace, document).await;
    } else if namespace == "a" {
        hand_in(world, random, CONNECTIONS[0], next).await;
    } else {
        let (root, document) = next(random);
        world.post(namespace, root, document);
    }
}

/// With the root that a hub's list has for it.
fn any_note(random: &mut Rng, namespace: &str, is_submitted: bool, is_wide: bool) -> (&'static str, String) {
    let root = if is_submitted {
        pick(random, &["Ordered", "Sequenced", "Plain", "Quick", "Quick"])
    } else {
        pick(random, &["Ordered", "Ordered", "Ordered", "Sequenced", "Sequenced", "Plain", "Plain", "Quick"])
    };
    let points = match (namespace, random.u8(..10)) {
        ("a", 0) => pick(random, &["a1 b1", "b1 c1", "c1", "b1 nobodys"]),
        ("a", 1..4) => pick(random, &["b1", "moving", "moving"]),
        (_, 0) => "a1",
        (_, 1) => "moving",
        _ => &format!("{namespace}1"),
    };
    let to = if is_wide && root != "Quick" {
        pick(random, &["w", "x"])
    } else {
        pick(random, &["x", "x", "x", "x", "x", "y", "xy", "xz", "xyz", "z", "z", ""])
    };
    let queue = pick(random, &["p", "p", "p", "q"]);
    let value = if random.u8(..10) == 0 { "invalid" } else { "1" };
    let version = if root == "Ordered" && !is_submitted && random.u8(..10) == 0 { "Ordered2" } else { root };
    (root, note(version, &points.split(' ').collect::<Vec<_>>(), queue, to, value))
}
