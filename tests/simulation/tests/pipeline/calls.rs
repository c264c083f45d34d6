//! What a message costs, in calls to AWS.

use gridpost_simulation::twin::{Operation, Reaction, run};

use super::{poll_and_wait, post, reply_to};

const KINDS: [Operation; 5] =
    [Operation::ReadLedger, Operation::ReadDatasources, Operation::Commit, Operation::ReadBlob, Operation::WriteBlob];

/// The calls of each kind, and then the rings, that a hundred more messages in a poll take.
fn calls_for_100(root: &str, held: usize) -> (Vec<usize>, usize) {
    run(1, async |world| {
        world.state().get_removes = true;
        let backlog: Vec<_> = (0..held).map(|_| post(world, "Ordered", "stuck", "z")).collect();
        reply_to(world, backlog[0], Reaction::Refuse, 1);
        world.run_minutes(3).await;
        let count = async |messages: usize| {
            (0..messages).for_each(|number| _ = post(world, root, &number.to_string(), "x"));
            world.state().operations.clear();
            poll_and_wait(world, 70).await;
            world.state().operations.clone()
        };
        let few = count(1).await;
        let many = count(101).await;
        let more = |kind: Operation| {
            many.iter().filter(|it| **it == kind).count() - few.iter().filter(|it| **it == kind).count()
        };
        (KINDS.map(more).to_vec(), more(Operation::Ring))
    })
}

#[test]
fn a_message_takes_the_same_few_calls_whatever_backlog_is_held() {
    for (root, each) in [("Plain", [5, 1, 10, 3, 2]), ("Ordered", [7, 1, 10, 3, 2])] {
        for held in [10, 100] {
            let (calls, rings) = calls_for_100(root, held);
            // The remainder is for each batch, and for conflicts between a delivery and its acknowledgement.
            let remainders = Vec::from_iter(calls.iter().zip(each).map(|(count, each)| *count as i64 - 100 * each));
            assert!((0..150).contains(&remainders[0]), "{root}: {calls:?}");
            assert!(remainders[1..].iter().all(|rest| (0..100).contains(rest)), "{root}: {calls:?}");
            assert!(rings < 100, "{rings} calls to ring");
        }
    }
}
