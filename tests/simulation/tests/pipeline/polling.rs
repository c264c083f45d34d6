use gridpost_ledger::commands::Cancellation;
use gridpost_simulation::amount;
use gridpost_simulation::twin::{Fault, GetReply, Operation, run};

use super::*;

#[test]
fn the_inbound_ring_carries_the_polled_namespace_and_its_fallback() {
    run(1, async |world| {
        world.state().faults =
            Box::new(|operation, _| (operation == Operation::ReadBlob).then_some(Fault::CrashBefore));
        post(world, "Plain", "", "x");
        poll_and_wait(world, 1).await;
        let expected = [
            ("namespace_id", "a"),
            ("message_type", "Plain"),
            ("inbound_source", "first"),
            ("fallback_namespace_id", "b"),
        ];
        assert_eq!(world.state().rings[0].attributes, expected.map(|(name, value)| (name, value.to_owned())));
    });
}

#[test]
fn a_disabled_connection_and_an_entry_that_is_not_due_are_left_alone() {
    run(1, async |world| {
        world
            .configure(|config| {
                config.connections.get_mut("second").unwrap().enabled = false;
                config.schedules[0].every = Duration::from_secs(300);
            })
            .await;
        world.run_minutes(11).await;
        assert_eq!(world.state().lists.iter().map(|(mailbox, _)| &mailbox[..1]).collect::<Vec<_>>(), ["1"; 3]);
    });
}

#[test]
fn with_more_to_list_than_the_hub_allows_namespaces_take_turns() {
    run(1, async |world| {
        world
            .configure(|config| {
                let mut second = config.schedules.remove(1);
                second.namespaces.push(gridpost_config::ScheduledNamespace {
                    namespace: "b".parse().unwrap(),
                    fallback: None,
                    owners: Vec::new(),
                });
                config.schedules[0].namespaces.extend(second.namespaces);
            })
            .await;
        let id = post(world, "Plain", "", "x");
        let mut turns = std::collections::BTreeMap::new();
        for _ in 0..6 {
            let (lines, ()) = tokio::join!(world.poll(false), tokio::time::sleep(Duration::from_secs(60)));
            lines
                .unwrap()
                .into_iter()
                .for_each(|line| *turns.entry(line.namespace_id.to_string()).or_insert(0) += line.listed);
        }
        assert!(turns.values().all(|lists| *lists >= 3) && turns.values().sum::<usize>() == 12, "{turns:?}");
        assert_eq!((world.message(id).polled().0.as_str(), arrivals(world)), ("a", vec![id]));
        assert_eq!(world.state().violations, [""; 0]);
    });
}

#[test]
fn five_thousand_listed_messages_arrive_once_and_in_order_through_overlapping_polls() {
    run(1, async |world| {
        let ids: Vec<MessageId> =
            (0..amount(5000)).map(|number| post(world, "Ordered", &format!("q{}", number % 5), "x")).collect();
        world.state().get_removes = true;
        for _ in 0..25 {
            tokio::join!(world.run_minutes(1), world.poll(true));
            world.state().stream.clear();
        }
        let arrived = arrivals(world);
        for queue in 0..5 {
            let expected: Vec<MessageId> = ids.iter().copied().skip(queue).step_by(5).collect();
            let own = std::collections::BTreeSet::from_iter(&expected);
            assert!(arrived.iter().filter(|id| own.contains(id)).eq(&expected), "queue {queue}");
        }
        assert_eq!(world.state().violations, [""; 0]);
    });
}

#[test]
fn a_message_that_a_lost_get_removed_shows_as_failed_and_holds_its_type() {
    run(1, async |world| {
        world.configure(|config| config.connections.get_mut("first").unwrap().max_parallel_gets = 1).await;
        world.state().get_removes = true;
        let mut fault = Some(Fault::LoseReply);
        world.state().faults = Box::new(move |operation, _| fault.take_if(|_| operation == Operation::Get));
        let lost = post(world, "Ordered", "p", "x");
        world.run_minutes(1).await;
        let held = post(world, "Ordered", "q", "x");
        let unordered = post(world, "Plain", "", "x");
        world.run_minutes(5).await;
        assert_eq!(
            (standing(world, lost), standing(world, held).0),
            ((State::Failed, Some(Code::FetchFailed)), State::Holding)
        );
        world.as_operator("ann", async |it| it.cancel(lost, &Cancellation::default()).await).await;
        world.run_minutes(1).await;
        assert_eq!(arrivals(world), [unordered, held]);
    });
}

#[test]
fn a_payload_that_was_stored_before_a_crash_is_not_asked_for_again() {
    run(1, async |world| {
        world.state().get_removes = true;
        let mut fault = Some(Fault::CrashAfter);
        world.state().faults = Box::new(move |operation, _| fault.take_if(|_| operation == Operation::WriteBlob));
        let id = post(world, "Ordered", "p", "x");
        world.run_minutes(4).await;
        assert_eq!(arrivals(world), [id]);
    });
}

#[test]
fn a_message_that_is_listed_for_ever_is_fetched_once_and_warned_about() {
    for days_between_polls in [30, 400] {
        run(1, async |world| {
            let id = post(world, "Plain", "", "x");
            let mut notes = Vec::new();
            for _ in 0..8 {
                notes = world.poll(false).await.unwrap().remove(0).notes;
                tokio::time::sleep(Duration::from_secs(5)).await;
                world.jump(HOUR * 24 * days_between_polls).await;
            }
            let gets = world.state().gets.len();
            assert_eq!((gets, arrivals(world)), (1, vec![id]));
            assert!(notes[0].contains("keeps returning"));
            let is_kept = world.state().items.keys().any(|key| key.partition == format!("message#{id}"));
            assert_eq!(is_kept, days_between_polls == 30);
        });
    }
}

#[test]
fn a_message_that_was_recorded_just_before_an_outage_is_still_fetched() {
    run(1, async |world| {
        world.configure(|config| config.connections.get_mut("second").unwrap().enabled = false).await;
        let id = post(world, "Ordered", "p", "x");
        // After the list: the recording's reply is lost, and so is every read that could tell that it worked.
        let mut script = vec![(Operation::List, None), (Operation::Commit, Some(Fault::LoseReply))];
        script.extend([(Operation::ReadLedger, Some(Fault::Refuse)); 4]);
        script.reverse();
        world.state().faults = Box::new(move |operation, _| script.pop_if(|(next, _)| *next == operation)?.1);
        world.run_minutes(3).await;
        assert_eq!(arrivals(world), [id]);
    });
}

#[test]
fn a_hub_that_goes_on_listing_what_is_still_being_fetched_gets_no_warning() {
    run(1, async |world| {
        post(world, "Plain", "", "x");
        world.state().hub_gives = Box::new(|_, _| GetReply::Fault(500));
        for _ in 0..5 {
            assert_eq!(world.poll(false).await.unwrap().remove(0).notes, [""; 0]);
            world.jump(HOUR).await;
        }
    });
}
