use gridpost_domain::{AckState, NamespaceId, Pair};
use gridpost_ledger::commands::{Cancellation, Mended, Replayed};
use gridpost_ledger::{AckJob, Choice, Happened, Message};
use gridpost_operator::{Publication, Remark, stuck_queues};
use gridpost_runtime::datasources::{Datasources, Wanted};
use gridpost_runtime::{ApplyLock, Locking, Pointer};
use gridpost_simulation::twin::{Fault, Operation, run};

use super::*;

async fn retry(world: &World, name: &str, id: MessageId) -> Mended {
    world.as_operator(name, async |it| it.retry(id, None).await).await
}

async fn cancel(world: &World, name: &str, id: MessageId, reject: bool) -> Mended {
    world.as_operator(name, async |it| it.cancel(id, &Cancellation { reject, reason: None }).await).await
}

fn operators_of(world: &World, id: MessageId) -> Vec<String> {
    let names = world.message(id).history().to_vec().into_iter().filter_map(|event| match event.happened {
        Happened::Retried { operator, .. } | Happened::Cancelled { operator, .. } => Some(operator),
        _ => None,
    });
    names.collect()
}

#[test]
fn cancelling_a_failed_head_gives_its_successor_a_full_allowance() {
    run(1, async |world| {
        allow_attempts(world, 3).await;
        let [first, second] = [(); 2].map(|()| post(world, "Ordered", "p", "x"));
        reply_to(world, first, Reaction::Refuse, 1);
        poll_and_wait(world, 5).await;
        let queues = stuck_queues(&world.services.store).await.unwrap();
        assert_eq!(
            queues.iter().map(|it| (it.blocked_by, it.depth, it.code)).collect::<Vec<_>>(),
            [(first, 2, Some(Code::DeliveryFailed))]
        );
        reply_to(world, second, Reaction::Busy(None), 2);
        assert!(matches!(cancel(world, "ann", first, true).await, Mended::Refused(_)));
        assert!(matches!(cancel(world, "ann", first, false).await, Mended::Done(_)));
        assert!(matches!(cancel(world, "bob", first, false).await, Mended::Unchanged(told) if told.contains("ann")));
        tokio::time::sleep(Duration::from_secs(10)).await;
        assert_eq!((calls(world), reason_codes(world, first).len()), (vec![first, second, second, second], 1));
    });
}

#[test]
fn a_head_that_stays_failed_costs_nothing_and_its_successors_outlive_the_retention() {
    run(1, async |world| {
        let ids = [(); 4].map(|()| post(world, "Ordered", "p", "x"));
        reply_to(world, ids[0], Reaction::Refuse, 1);
        world.run_minutes(2).await;
        cancel(world, "ann", ids[2], false).await;
        world.jump(HOUR * 24 * 200).await;
        world.state().operations.clear();
        world.sweep().await;
        assert!(!world.state().operations.iter().any(|it| matches!(it, Operation::Commit | Operation::Ring)));
        retry(world, "ann", ids[0]).await;
        tokio::time::sleep(Duration::from_secs(3)).await;
        assert_eq!(calls(world), [ids[0], ids[0], ids[1], ids[3]]);
    });
}

#[test]
fn of_two_operators_at_once_one_wins_and_the_other_is_told() {
    for seed in 0..20 {
        run(seed, async |world| {
            let id = post(world, "Plain", "", "x");
            reply_to(world, id, Reaction::Refuse, 1);
            poll_and_wait(world, 5).await;
            let (ann, bob) = tokio::join!(retry(world, "ann", id), retry(world, "bob", id));
            let (winner, told) = match (ann, bob) {
                (Mended::Done(_), Mended::Unchanged(told)) => ("ann", told),
                (Mended::Unchanged(told), Mended::Done(_)) => ("bob", told),
                both => panic!("{both:?}"),
            };
            assert!(told.contains(winner));
            assert_eq!(operators_of(world, id), [winner]);
        });
    }
}

#[test]
fn retry_against_cancel_never_delivers_what_was_cancelled() {
    for seed in 0..30 {
        run(seed, async |world| {
            let id = post(world, "Plain", "", "x");
            reply_to(world, id, Reaction::Refuse, 1);
            poll_and_wait(world, 5).await;
            let late_cancel = async {
                tokio::time::sleep(Duration::from_millis(seed * 10)).await;
                cancel(world, "bob", id, false).await
            };
            let (_, cancelled) = tokio::join!(retry(world, "ann", id), late_cancel);
            tokio::time::sleep(Duration::from_secs(5)).await;
            let has_won = matches!(cancelled, Mended::Done(_));
            assert_eq!(
                (arrivals(world).is_empty(), operators_of(world, id).contains(&"bob".to_owned())),
                (has_won, has_won)
            );
        });
    }
}

#[test]
fn a_message_in_flight_cannot_be_cancelled() {
    run(1, async |world| {
        let id = post(world, "Ordered", "p", "x");
        reply_to(world, id, Reaction::AcceptSlowly, 1);
        poll_and_wait(world, 3).await;
        assert!(
            matches!(cancel(world, "ann", id, false).await, Mended::Refused(reason) if reason.contains("under way"))
        );
    });
}

#[test]
fn a_second_attempt_in_flight_is_not_retried_beside_itself() {
    run(1, async |world| {
        let id = post(world, "Ordered", "p", "x");
        let mut replies = [Reaction::Busy(None), Reaction::AcceptSlowly].into_iter();
        world.state().receiver = Box::new(move |_, _| replies.next().unwrap_or(Reaction::Accept));
        world.poll(true).await;
        while calls(world).len() < 2 {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
        assert!(matches!(world.retry(id).await, Mended::Unchanged(_)));
        world.run_minutes(2).await;
        assert_eq!(calls(world).len(), 2);
    });
}

#[test]
fn an_unknown_datasource_can_be_settled_or_rejected() {
    run(1, async |world| {
        let [settled, rejected] = [(); 2].map(|()| world.post("c", "Plain", note("Plain", &["a1"], "", "x", "1")));
        world.run_minutes(2).await;
        let namespace: NamespaceId = "a".parse().unwrap();
        world
            .as_operator("ann", async |it| {
                it.retry(settled, Some(&Choice { namespace: namespace.clone(), is_forced: false })).await
            })
            .await;
        cancel(world, "ann", rejected, true).await;
        cancel(world, "ann", rejected, true).await;
        world.run_minutes(2).await;
        assert_eq!(
            (reason_codes(world, settled), reason_codes(world, rejected)),
            (vec!["000".to_owned()], vec!["653".to_owned()])
        );
        assert_eq!((world.message(settled).namespace(), arrivals(world)), (&namespace, vec![settled]));
        let under_a = world
            .state()
            .audit
            .iter()
            .filter(|(key, _)| key.contains("=a/"))
            .map(|(_, it)| it.bytes.to_vec())
            .collect::<Vec<_>>();
        assert_eq!(
            String::from_utf8(under_a.concat()).unwrap().lines().count(),
            world.message(settled).history().len()
        );
    });
}

#[test]
fn a_failed_acknowledgement_keeps_its_message_and_is_retried_with_the_same_bytes() {
    run(1, async |world| {
        let id = post(world, "Plain", "", "x");
        world.state().faults =
            Box::new(|operation, _| (operation == Operation::Acknowledge).then_some(Fault::LoseReply));
        world.run_minutes(2).await;
        assert_eq!((standing(world, id).0, world.message(id).ack_state()), (State::Delivered, Some(AckState::Failed)));
        world.state().faults = Box::new(|_, _| None);
        world.jump(HOUR * 24 * 200).await;
        retry(world, "ann", id).await;
        tokio::time::sleep(Duration::from_secs(3)).await;
        assert_eq!(world.message(id).ack_state(), Some(AckState::Sent));
        let state = world.state();
        let kept = &state.data[&gridpost_ledger::keys::acknowledgement(id)].bytes;
        assert_eq!(state.acknowledgements.iter().filter(|ack| ack.document.as_bytes() == kept).count(), 5);
    });
}

#[test]
fn an_acknowledgement_that_is_still_being_tried_can_be_given_up_between_attempts() {
    run(1, async |world| {
        let id = post(world, "Plain", "", "x");
        world.state().hub_takes = Box::new(|_, _| Reaction::Hang);
        poll_and_wait(world, 3).await;
        assert!(matches!(world.give_up_acknowledgement(id).await, Mended::Refused(_)));
        world.state().hub_takes = Box::new(|_, _| Reaction::Busy(Some(HOUR)));
        sleep(30).await;
        assert!(matches!(world.give_up_acknowledgement(id).await, Mended::Done(_)));
        world.run_minutes(70).await;
        assert_eq!(reason_codes(world, id).len(), 2);
    });
}

#[test]
fn an_acknowledgement_whose_message_was_deleted_by_hand_is_dropped() {
    run(1, async |world| {
        let id = post(world, "Plain", "", "x");
        world.state().faults = Box::new(|operation, _| (operation == Operation::Acknowledge).then_some(Fault::Refuse));
        poll_and_wait(world, 2).await;
        world.state().items.remove(&Message::key_of(id));
        tokio::time::sleep(Duration::from_secs(30)).await;
        let state = world.state();
        assert!(state.rings.is_empty() && !state.items.contains_key(&AckJob::key_of(id)));
    });
}

#[test]
fn a_replay_keeps_order_and_namespace_and_is_not_acknowledged() {
    run(1, async |world| {
        let ids = [(); 3].map(|()| post(world, "Ordered", "p", "x"));
        poll_and_wait(world, 5).await;
        world.folder.borrow_mut().datasources.get_mut("a").unwrap().clear();
        world.publish().await;
        let pair = Pair { receiver: "two".parse().unwrap(), interface: "z".parse().unwrap() };
        let mut replays = Vec::new();
        for id in ids.into_iter().chain(ids) {
            let Replayed::As(replay) =
                world.as_operator("ann", async |it| it.replay(id, Some(&pair), "run").await).await
            else {
                panic!()
            };
            replays.push(replay);
        }
        tokio::time::sleep(Duration::from_secs(5)).await;
        assert_eq!(arrivals(world), [&ids, &replays[..3]].concat());
        let state = world.state();
        let last = state.deliveries.last().unwrap();
        assert_eq!(
            (&last.pair, last.headers["Gridpost-Namespace"].as_str(), &last.headers["Gridpost-Replay-Of"]),
            (&pair, "a", &ids[2].to_string())
        );
        assert_eq!(state.acknowledgements.len(), 3);
    });
}

#[test]
fn an_apply_that_is_cut_short_changes_nothing_now_or_later() {
    run(1, async |world| {
        let store = &world.services.store;
        let namespace = &"a".parse().unwrap();
        let known = async || {
            let version = Pointer::read(store).await.unwrap().version;
            Vec::from_iter(Datasources { store, namespace }.list(version).await.unwrap().into_keys())
        };
        let mut abandoned = gridpost_simulation::fixture();
        abandoned.datasources.insert(namespace.clone(), ["a2".into(), "new".into()].into());
        assert_eq!(ApplyLock::take(store, 7, "ann").await.unwrap(), Locking::Ours);
        let publication = Publication::plan(&world.services, &abandoned).await.unwrap();
        publication.stage(7, &|_| {}).await.unwrap();
        assert_eq!(known().await, ["a1", "a2"]);

        world.folder.borrow_mut().datasources.remove("a");
        world.publish().await;
        assert_eq!(known().await, ["a1", "a2"]);
        assert!(
            publication.stage(7, &|_| {}).await.is_err() && publication.switch(7, &Remark::default()).await.is_err()
        );
        let fenced = Datasources { store: &world.services.under_apply_lock(7), namespace };
        assert!(fenced.set([("late".into(), Default::default())].into(), "ann", &|_| {}).await.is_err());
        assert_eq!(known().await, ["a1", "a2"]);
    });
}

#[test]
fn the_progress_of_an_apply_ends_at_its_total() {
    run(1, async |world| {
        let store = &world.services.store;
        let namespace = &"a".parse().unwrap();
        let datasources = Datasources { store, namespace };
        // The second round also clears away what the first one removed.
        for ids in [0..150, 100..120] {
            let wanted = ids.map(|number| format!("point{number}").into()).collect();
            let version = Pointer::read(store).await.unwrap().version;
            let next = Wanted { ids: Some(&wanted), dates: &Default::default(), is_new: false };
            let changes = datasources.plan(next, version).await.unwrap();
            let done = std::cell::Cell::new(0);
            datasources.stage(&changes, version + 1, &|count| done.set(done.get() + count)).await.unwrap();
            assert_eq!(done.get(), changes.steps());
            world.folder.borrow_mut().datasources.insert(namespace.clone(), wanted);
            world.publish().await;
        }
    });
}
