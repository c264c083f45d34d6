//! Trouble that passes fails nothing and repeats nothing, and trouble that stays is shown.

use gridpost_domain::AckState;
use gridpost_ledger::{Message, keys};
use gridpost_simulation::story::Response;
use gridpost_simulation::twin::{Fault, Operation, run};

use super::*;

#[test]
fn a_known_outcome_is_written_although_the_ledger_throttles() {
    for struck in [Operation::Deliver, Operation::Acknowledge, Operation::Get] {
        run(1, async |world| {
            let id = post(world, "Ordered", "p", "x");
            let mut fault = Some(Fault::ThrottleAfter);
            world.state().faults = Box::new(move |operation, _| fault.take_if(|_| operation == struck));
            world.run_minutes(5).await;
            assert_eq!((calls(world), reason_codes(world, id).len()), (vec![id], 1), "{struck:?}");
            assert!(struck != Operation::Get || world.message(id).history().len() == 7, "{:?}", world.message(id));
        });
    }
}

#[test]
fn a_key_gives_one_delivery_for_as_long_as_its_payload_is_kept() {
    run(1, async |world| {
        let mut sent = Vec::new();
        for (root, to) in [("Plain", "x"), ("Quick", "x"), ("Plain", "")] {
            sent.push(world.submit("a", note(root, &["a1"], "", to, "1")).await.0);
        }
        sleep(5).await;
        world.cancel(sent[2].id, false).await;
        world.jump(HOUR * 24 * 200).await;
        assert!(!world.state().items.contains_key(&Message::key_of(sent[0].id)));
        for delivered in &sent[..2] {
            assert_eq!(world.submit_again(delivered).await, Response::Taken);
        }
        assert!(matches!(world.submit_again(&sent[2]).await, Response::Refused(why) if why.contains("new key")));
        sleep(5).await;
        assert_eq!(calls(world).len(), 2);
    });
}

#[test]
fn a_request_that_died_between_the_bucket_and_the_ledger_is_no_repeat() {
    run(1, async |world| {
        let mut fault = Some(Fault::CrashAfter);
        world.state().faults = Box::new(move |operation, _| fault.take_if(|_| operation == Operation::WriteBlob));
        let (sent, _) = world.submit("a", note("Plain", &["a1"], "", "x", "1")).await;
        sleep(5).await;
        assert_eq!(calls(world), [sent.id]);
    });
}

#[test]
fn a_denial_during_an_outage_neither_ends_it_nor_fails_anything() {
    for root in ["Plain", "Ordered"] {
        run(1, async |world| {
            (0..30).for_each(|_| _ = post(world, root, "p", "x"));
            for (reply, minutes) in [(Reaction::Busy(None), 1), (Reaction::Deny, 3), (Reaction::Busy(None), 1)] {
                world.state().receiver = Box::new(move |_, _| reply);
                world.run_minutes(minutes).await;
            }
            assert!(calls(world).len() < 30, "{} calls", calls(world).len());
            world.state().end_faults();
            world.run_minutes(12).await;
            assert_eq!(arrivals(world).len(), 30);
        });
    }
}

#[test]
fn a_denial_outside_an_outage_fails_the_message_and_a_refusal_ends_an_outage() {
    run(1, async |world| {
        let denied = post(world, "Plain", "", "x");
        reply_to(world, denied, Reaction::Deny, 1);
        world.run_minutes(1).await;
        assert_eq!(shown(world, denied), "failed delivery_failed");
        let ids = [(); 9].map(|()| post(world, "Plain", "", "x"));
        world.state().receiver = Box::new(|_, _| Reaction::Busy(None));
        poll_and_wait(world, 8).await;
        world.state().receiver = Box::new(|_, _| Reaction::Refuse);
        sleep(40).await;
        assert_eq!(ids.map(|id| shown(world, id)), ["failed delivery_failed"; 9]);
    });
}

#[test]
fn acknowledgements_outlast_a_denial_and_a_long_outage_of_their_hub() {
    for (reply, minutes) in [(Reaction::Deny, 1), (Reaction::Deny, 30), (Reaction::Busy(None), 30)] {
        run(1, async |world| {
            world.configure(|config| config.connections.get_mut("first").unwrap().retry.max_attempts = 9).await;
            let ids: Vec<_> = (0..20).map(|_| post(world, "Plain", "", "x")).collect();
            world.state().hub_takes = Box::new(move |_, _| reply);
            world.run_minutes(minutes).await;
            assert!(world.state().acknowledgements.len() < 25 + 3 * minutes as usize);
            world.state().end_faults();
            world.run_minutes(3).await;
            assert!(ids.iter().all(|id| world.message(*id).ack_state() == Some(AckState::Sent)), "{reply:?}");
        });
    }
}

#[test]
fn a_message_whose_payload_or_record_has_expired_fails_with_the_cause() {
    for (to, folder) in [("x", "payloads/"), ("y", "records/")] {
        run(1, async |world| {
            let [first, second] = [(); 2].map(|()| post(world, "Ordered", "p", to));
            reply_to(world, first, Reaction::Busy(Some(Duration::from_secs(90))), 1);
            world.run_minutes(1).await;
            world.state().data.retain(|key, _| !(key.starts_with(folder) && key.contains(&first.to_string())));
            world.run_minutes(2).await;
            assert_eq!(shown(world, first), "failed payload_missing");
            assert!(detail(world, first).contains(folder));
            world.cancel(first, false).await;
            sleep(5).await;
            assert_eq!(arrivals(world), [second]);
        });
    }
}

#[test]
fn processing_and_acknowledging_fail_too_when_the_payload_is_gone() {
    run(1, async |world| {
        let [unrouted, unanswered] = ["", "x"].map(|to| post(world, "Plain", "", to));
        world.state().hub_takes = Box::new(|_, _| Reaction::Busy(Some(Duration::from_secs(90))));
        world.run_minutes(1).await;
        [unrouted, unanswered].iter().for_each(|id| drop(world.state().data.remove(&keys::payload(*id))));
        world.retry(unrouted).await;
        world.run_minutes(2).await;
        assert_eq!(shown(world, unrouted), "failed payload_missing");
        assert_eq!(world.message(unanswered).ack_state(), Some(AckState::Failed));
    });
}

#[test]
fn a_worker_that_outlives_its_lease_writes_nothing() {
    for seed in 0..20 {
        run(seed, async |world| {
            let [first, second] = [(); 2].map(|()| post(world, "Ordered", "p", "x"));
            reply_to(world, first, Reaction::AcceptSlowly, 2);
            poll_and_wait(world, 7).await;
            world.freeze(Duration::from_secs(100));
            world.sweep().await;
            sleep(30).await;
            let state = world.state();
            let calls: Vec<_> = state.deliveries.iter().map(|call| call.message_id).collect();
            assert!(calls == [first, second] || calls == [first, first, second], "{calls:?}");
            assert!(state.deliveries.is_sorted_by_key(|call| call.landed_at), "the successor landed first");
        });
    }
}
