//! What needs attention is named within five minutes, by its cause.

use std::time::Duration;

use gridpost_domain::{Code, RetryPolicy};
use gridpost_operator::{Concern, Gauges, Holdup, Stuck};
use gridpost_simulation::attention::attention;
use gridpost_simulation::twin::{GetReply, Reaction, World, run};

use crate::{HOUR, post};

async fn stuck(world: &World) -> Vec<Stuck> {
    let only_stuck = |concern| if let Concern::Stuck(stuck) = concern { stuck } else { panic!("{concern:?}") };
    attention(world).await.concerns.into_iter().map(only_stuck).collect()
}

#[test]
fn a_receiver_that_fails_the_head_of_one_queue_is_named_with_its_error_and_its_backlog() {
    run(1, async |world| {
        world.state().receiver = Box::new(|_, _| Reaction::Busy(None));
        let ids = [(); 5].map(|()| post(world, "Ordered", "p", "x"));
        world.run_minutes(2).await;
        assert!(stuck(world).await.is_empty());
        world.run_minutes(3).await;
        let [only] = &stuck(world).await[..] else { panic!("{:?}", stuck(world).await) };
        assert_eq!((&only.holdup, only.count(), only.behind), (&Holdup::Receiver("one".parse().unwrap()), 5, 4));
        assert_eq!((only.blocker.message_id, only.blocker.code), (ids[0], Some(Code::DeliveryFailed)));
        assert_eq!(only.blocker.detail.as_ref(), world.message(ids[0]).problem().map(|problem| &problem.detail));
        assert_eq!(attention(world).await.gauges().oldest_message_seconds / 60, 5);

        world.state().end_faults();
        world.retry(ids[0]).await;
        world.run_minutes(1).await;
        assert!(stuck(world).await.is_empty());
        assert_eq!(attention(world).await.gauges(), Gauges::default());
    });
}

#[test]
fn a_get_that_keeps_failing_is_named_with_its_mailbox() {
    run(1, async |world| {
        let retry = RetryPolicy { max_attempts: 120, first_delay: Duration::from_secs(5), max_delay: HOUR };
        world.configure(|config| config.connections.get_mut("first").unwrap().retry = retry).await;
        let ids = [(); 3].map(|()| post(world, "Ordered", "p", "x"));
        let spoiled = move |id| if id == ids[0] { GetReply::Fault(500) } else { GetReply::Proper };
        world.state().hub_gives = Box::new(move |entry, _| spoiled(entry.message_id));
        world.run_minutes(5).await;
        let [only] = &stuck(world).await[..] else { panic!("{:?}", stuck(world).await) };
        assert_eq!((&only.holdup, only.count()), (&Holdup::Mailbox(Some("first".parse().unwrap())), 3));
        assert_eq!((only.blocker.message_id, only.blocker.code), (ids[0], Some(Code::FetchFailed)));
    });
}

#[test]
fn failures_are_listed_at_once_and_grouped_by_their_cause_with_what_waits_behind_them() {
    run(1, async |world| {
        world.state().receiver = Box::new(|_, _| Reaction::Refuse);
        for (queue, to) in [("p", "x"), ("p", "x"), ("q", "x"), ("r", "nowhere")] {
            post(world, "Ordered", queue, to);
        }
        world.run_minutes(1).await;
        let groups =
            Vec::from_iter(stuck(world).await.iter().map(|it| (it.blocker.code.unwrap(), it.count(), it.behind)));
        assert!(groups.len() == 2 && groups.contains(&(Code::DeliveryFailed, 3, 1)), "{groups:?}");
        assert_eq!(attention(world).await.gauges().failed_messages, 3);
    });
}
