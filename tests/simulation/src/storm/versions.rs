//! Copies and versions of a note, sent at the same moments from the hub and by applications.

use std::rc::Rc;

use fastrand::Rng;

use crate::chance::pick;
use crate::copies::{VERSIONED, unnumbered};
use crate::note;
use crate::twin::World;

pub(super) async fn send_versions(world: &Rc<World>, random: &mut Rng) {
    let key = pick(random, &["p", "p", "q"]);
    let point = pick(random, &["a1", "a1", "a1", "b1"]);
    let mut submissions = Vec::new();
    for _ in 0..random.u8(1..4) {
        let to = pick(random, &["x", "x", "x", "xy"]);
        let version = pick(random, &["9", "9", "10", "11"]);
        let document = unnumbered(note(VERSIONED, &[point], key, to, version));
        if random.u8(..3) == 0 {
            let world = world.clone();
            submissions.push(tokio::task::spawn_local(async move { world.submit(&point[..1], document).await }));
        } else {
            world.post("a", VERSIONED, document);
        }
    }
    for submission in submissions {
        submission.await.unwrap();
    }
}
