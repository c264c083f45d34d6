use gridpost_domain::{InboundToOutbound, Tuning};
use gridpost_ledger::Queue;
use gridpost_operator::health::Health;
use gridpost_simulation::twin::{Fault, Operation, run};

use super::*;

fn queue_of(receiver: &str) -> Queue {
    Queue::Receiver(receiver.parse().unwrap())
}

#[test]
fn a_successor_waits_until_its_predecessor_is_accepted() {
    run(1, async |world| {
        let [first, second, third] = [(); 3].map(|()| post(world, "Ordered", "p", "x"));
        reply_to(world, second, Reaction::Busy(None), 1);
        poll_and_wait(world, 20).await;
        assert_eq!(calls(world), [first, second, second, third]);
    });
}

#[test]
fn a_message_that_keeps_failing_blocks_only_its_own_queue_and_does_not_trip_the_breaker() {
    run(1, async |world| {
        allow_attempts(world, 8).await;
        let [a1, b1, a2, b2] = ["a", "b", "a", "b"].map(|queue| post(world, "Ordered", queue, "x"));
        reply_to(world, a1, Reaction::Busy(None), u32::MAX);
        poll_and_wait(world, 3).await;
        assert_eq!(arrivals(world), [b1, b2]);
        tokio::time::sleep(Duration::from_secs(60)).await;
        assert_eq!(
            (standing(world, a1), world.message(a1).attempts()),
            ((State::Failed, Some(Code::DeliveryFailed)), 8)
        );
        assert_eq!((standing(world, a2).0, world.message(a2).attempts()), (State::Holding, 0));
    });
}

#[test]
fn repeated_rings_neither_count_as_attempts_nor_cut_a_wait_short() {
    run(1, async |world| {
        let id = post(world, "Plain", "", "x");
        reply_to(world, id, Reaction::Busy(Some(Duration::from_secs(100))), 1);
        poll_and_wait(world, 2).await;
        (0..50).for_each(|_| world.ring(queue_of("one"), &format!("{{\"message\":\"{id}\"}}")));
        world.run_minutes(3).await;
        let times: Vec<_> = world.state().deliveries.iter().map(|call| call.at).collect();
        assert_eq!((times.len(), world.message(id).attempts()), (2, 2));
        assert_eq!(times[1].duration_since(times[0]).as_secs() / 10, 10);
    });
}

#[test]
fn appending_does_not_cut_the_heads_wait_short() {
    run(1, async |world| {
        let first = post(world, "Ordered", "p", "x");
        reply_to(world, first, Reaction::Busy(Some(2 * HOUR)), 1);
        world.run_minutes(1).await;
        let second = post(world, "Ordered", "p", "x");
        world.run_minutes(118).await;
        assert_eq!(calls(world), [first]);
        world.run_minutes(3).await;
        assert_eq!(calls(world), [first, first, second]);
    });
}

#[test]
fn a_worker_that_dies_around_the_call_is_followed_up_under_the_same_key() {
    for (fault, expected_calls) in [(Fault::CrashBefore, 1), (Fault::CrashAfter, 2)] {
        run(1, async |world| {
            let [first, second] = [(); 2].map(|()| post(world, "Ordered", "p", "x"));
            let mut fault = Some(fault);
            world.state().faults = Box::new(move |operation, _| fault.take_if(|_| operation == Operation::Deliver));
            world.run_minutes(3).await;
            assert_eq!(calls(world), [vec![first; expected_calls], vec![second]].concat());
        });
    }
}

#[test]
fn a_crash_on_the_last_attempt_ends_as_failed() {
    run(1, async |world| {
        allow_attempts(world, 1).await;
        let id = post(world, "Plain", "", "x");
        reply_to(world, id, Reaction::KillWorker, 1);
        world.run_minutes(3).await;
        assert_eq!((standing(world, id), calls(world)), ((State::Failed, Some(Code::DeliveryFailed)), vec![id]));
    });
}

#[test]
fn a_poison_message_fails_and_takes_no_other_with_it() {
    run(1, async |world| {
        let ids: Vec<MessageId> = (0..8).map(|_| post(world, "Plain", "", "x")).collect();
        let poison = ids[3];
        world.state().receiver =
            Box::new(
                move |call, _| if call.message_id == poison { Reaction::KillWorker } else { Reaction::AcceptSlowly },
            );
        world.run_minutes(25).await;
        for id in ids {
            assert_eq!(
                standing(world, id),
                if id == poison { (State::Failed, Some(Code::WorkerCrashed)) } else { (State::Delivered, None) }
            );
        }
    });
}

#[test]
fn an_unreadable_ring_is_set_aside_once() {
    run(1, async |world| {
        world.ring(Queue::Inbound, "not ours");
        let id = post(world, "Plain", "", "x");
        poll_and_wait(world, 5).await;
        let kept: Vec<_> = world
            .state()
            .data
            .iter()
            .filter(|(key, _)| key.starts_with("set-aside/"))
            .map(|(_, blob)| blob.bytes.clone())
            .collect();
        assert_eq!((kept, arrivals(world)), (vec!["not ours".into()], vec![id]));
        assert!(world.state().rings.is_empty());
    });
}

#[test]
fn work_whose_every_ring_is_lost_shows_its_age_and_is_done_by_sweep() {
    run(1, async |world| {
        let ids = [(); 3].map(|()| post(world, "Ordered", "p", "x"));
        world.state().faults = Box::new(|operation, _| (operation == Operation::Ring).then_some(Fault::Refuse));
        poll_and_wait(world, 7200).await;
        let config = world.folder.borrow().config.clone();
        let health = Health::read(&world.services.store, &config, 500).await.unwrap();
        assert_eq!((health.namespaces["a"].oldest_unfinished_seconds / 3600, health.namespaces["a"].holding), (2, 2));
        world.state().faults = Box::new(|_, _| None);
        world.run_minutes(1).await;
        assert_eq!(arrivals(world), ids);
    });
}

#[test]
fn two_hundred_held_messages_drain_after_twenty_failures_with_no_chain_of_rings() {
    run(1, async |world| {
        allow_attempts(world, 21).await;
        let ids: Vec<MessageId> = (0..201).map(|_| post(world, "Ordered", "p", "x")).collect();
        reply_to(world, ids[0], Reaction::Busy(None), 20);
        world.run_minutes(4).await;
        assert_eq!(arrivals(world), ids);
        assert_eq!(world.state().violations, [""; 0]);
    });
}

#[test]
fn a_three_day_outage_needs_no_operator_and_spends_no_attempts_of_the_backlog() {
    run(1, async |world| {
        world.state().receiver =
            Box::new(
                |call, _| if call.pair.receiver.as_str() == "one" { Reaction::Busy(None) } else { Reaction::Accept },
            );
        allow_attempts(world, 3).await;
        world.configure(|config| config.receivers.get_mut("one").unwrap().retry.max_delay = HOUR).await;
        let backlog: Vec<MessageId> =
            (0..60).map(|number| post(world, "Ordered", &format!("q{}", number % 30), "x")).collect();
        let elsewhere = post(world, "Ordered", "q0", "z");
        world.run_minutes(10).await;
        assert_eq!(arrivals(world), [elsewhere]);
        assert!(calls(world).len() < 30, "{} calls in ten minutes", calls(world).len());
        assert_eq!(world.state().acknowledgements.len(), 61);
        for _ in 0..72 * 4 {
            world.jump(HOUR / 4 - Duration::from_secs(5)).await;
            world.sweep().await;
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
        assert!(calls(world).len() < 72 * 6, "{} calls in three days", calls(world).len());
        assert!(
            backlog
                .iter()
                .all(|id| world.message(*id).phase().tally().spent <= 2 && standing(world, *id).0 != State::Failed)
        );
        world.state().receiver = Box::new(|_, _| Reaction::Accept);
        world.run_minutes(13).await;
        assert_eq!(arrivals(world).len(), 61);
        let history = world.services.store.whole_history(&world.message(calls(world)[2])).await.unwrap();
        assert!(history.iter().map(|event| event.number as usize).eq(1..=history.len()));
    });
}

#[test]
fn the_default_policy_carries_a_lone_message_through_three_days_with_its_whole_history() {
    run(1, async |world| {
        let id = post(world, "Plain", "", "x");
        reply_to(world, id, Reaction::Busy(None), u32::MAX);
        world.run_minutes(1).await;
        for _ in 0..72 * 30 {
            world.sweep().await;
            tokio::time::sleep(Duration::from_secs(120)).await;
        }
        assert_eq!(standing(world, id).0, State::Waiting);
        let message = world.message(id);
        let history = world.services.store.whole_history(&message).await.unwrap();
        assert!(history.len() > 80 && message.history().len() < 40);
        assert!(history.iter().map(|event| event.number as usize).eq(1..=history.len()));
    });
}

#[test]
fn a_paused_receivers_messages_hold_and_follow_in_order() {
    run(1, async |world| {
        world.configure(|config| config.receivers.get_mut("one").unwrap().enabled = false).await;
        let ids = ["Ordered", "Ordered", "Plain"].map(|root| post(world, root, "p", "x"));
        world.run_minutes(3).await;
        assert_eq!(ids.map(|id| (standing(world, id).0, world.message(id).attempts())), [(State::Holding, 0); 3]);
        world.configure(|config| config.receivers.get_mut("one").unwrap().enabled = true).await;
        tokio::time::sleep(Duration::from_secs(3)).await;
        assert_eq!(arrivals(world).into_iter().filter(|id| *id != ids[2]).collect::<Vec<_>>(), ids[..2]);
        assert_eq!(standing(world, ids[2]).0, State::Delivered);
    });
}

#[test]
fn each_tuning_mode_decides_who_sends_and_who_waits() {
    let modes = [
        (InboundToOutbound::Always, queue_of("one"), State::Delivered),
        (InboundToOutbound::Never, Queue::Inbound, State::Holding),
        (InboundToOutbound::AfterFailure, queue_of("one"), State::Delivered),
    ];
    for (mode, retried_from, bystander_state) in modes {
        run(1, async |world| {
            world.configure(|config| config.tuning = Tuning { inbound_to_outbound: mode, inbound_parallel: 1 }).await;
            let stuck = post(world, "Plain", "", "x");
            reply_to(world, stuck, Reaction::Busy(Some(Duration::from_secs(200))), 1);
            world.run_minutes(1).await;
            let rings_before = world.state().rings_sent;
            let bystander = post(world, "Plain", "", "z");
            world.run_minutes(1).await;
            assert_eq!(
                (world.message(stuck).phase().queue(), standing(world, bystander).0),
                (Some(retried_from), bystander_state)
            );
            assert_eq!(reason_codes(world, stuck), ["000"]);
            if mode != InboundToOutbound::Never {
                // Inbound and acknowledgement, and the receiver's queue only where it is always used.
                assert_eq!(
                    world.state().rings_sent - rings_before,
                    if mode == InboundToOutbound::Always { 3 } else { 2 }
                );
            }
            world.run_minutes(3).await;
            assert_eq!(arrivals(world).len(), 2);
        });
    }
}

#[test]
fn in_mode_0_a_failed_message_frees_its_inbound_queue_and_there_are_as_many_as_configured() {
    run(1, async |world| {
        world
            .configure(|config| {
                config.tuning = Tuning { inbound_to_outbound: InboundToOutbound::Never, inbound_parallel: 2 }
            })
            .await;
        world.state().receiver = Box::new(|_, _| Reaction::Busy(Some(Duration::from_secs(100))));
        let ids: Vec<MessageId> = (0..12).map(|_| post(world, "Plain", "", "x")).collect();
        world.run_minutes(1).await;
        assert_eq!(calls(world).len(), 2);
        world.state().receiver = Box::new(|_, _| Reaction::Refuse);
        world.run_minutes(2).await;
        assert!(ids.iter().all(|id| standing(world, *id).0 == State::Failed));
    });
}

#[test]
fn each_tenant_has_its_own_queue_at_a_receiver_and_its_numbers_never_start_again() {
    run(1, async |world| {
        let stuck = world.post("c", "Ordered", note("Ordered", &["c1"], "p", "x", "1"));
        reply_to(world, stuck, Reaction::Refuse, 1);
        for _ in 0..2 {
            world.run_minutes(1).await;
            post(world, "Ordered", "p", "x");
        }
        world.run_minutes(1).await;
        let numbers: Vec<_> =
            world.state().deliveries.iter().map(|it| it.headers["Gridpost-Sequence"].clone()).collect();
        assert_eq!(numbers, ["1", "1", "2"]);
    });
}
