//! Each row of the tables in `docs/ownership.md` and `docs/routing.md`, and the branching rules.

use std::collections::BTreeSet;
use std::rc::Rc;

use gridpost_config::Config;
use gridpost_domain::{Code, MessageId, OnNoReceiver, OnUnknownDatasource, Pair, Qos, State};
use gridpost_ledger::commands::Mended;
use gridpost_ledger::{Message, Queue, Task};
use gridpost_operator::Found;
use gridpost_simulation::twin::{Fault, Operation, Reaction, World, run};
use gridpost_simulation::{add_wide_routes, note};

use super::*;

type Outcome = (String, State, Option<Code>, Vec<String>);

/// What becomes of one EO message with these datasources: its namespace, state, code and acknowledgements.
fn outcome_of(polled: &'static str, datasources: &[&str], value: &str, change: impl FnOnce(&mut Config)) -> Outcome {
    run(1, async |world| {
        world.configure(change).await;
        let id = world.post(polled, "Plain", note("Plain", datasources, "", "x", value));
        world.run_minutes(2).await;
        let (state, code) = standing(world, id);
        let namespace = world.message(id).namespace().to_string();
        let records: Vec<String> =
            world.state().data.keys().filter(|key| key.starts_with("records/")).cloned().collect();
        assert_eq!(
            records,
            Vec::from_iter((state == State::Delivered).then(|| format!("records/namespace={namespace}/{id}.json.gz")))
        );
        assert!(world.state().audit.keys().all(|key| key.starts_with(&format!("audit/namespace={namespace}/"))));
        (namespace, state, code, reason_codes(world, id))
    })
}

const SHARED: &str = "gridpost.shared";

fn delivered(namespace: &str) -> Outcome {
    (namespace.to_owned(), State::Delivered, None, vec!["000".to_owned()])
}

fn failed(namespace: &str, code: Code) -> Outcome {
    (namespace.to_owned(), State::Failed, Some(code), Vec::new())
}

fn rejected(namespace: &str, code: Code, reason: &str) -> Outcome {
    (namespace.to_owned(), State::Rejected, Some(code), vec![reason.to_owned()])
}

fn plain(config: &mut Config) -> &mut gridpost_config::MessageType {
    config.config_sets.get_mut("notes").unwrap().message_types.get_mut("Plain").unwrap()
}

fn verify_fallback(config: &mut Config) {
    config.schedules[0].namespaces[0].fallback.as_mut().unwrap().verify = true;
}

#[test]
fn all_datasources_found_stays_with_or_without_a_fallback() {
    assert_eq!(outcome_of("a", &["a1", "a2", "a1"], "1", |_| {}), delivered("a"));
    assert_eq!(outcome_of("c", &["c1"], "1", |_| {}), delivered("c"));
}

#[test]
fn a_type_with_no_datasource_stays_unless_it_names_anothers_point() {
    let without_datasource = |point| outcome_of("a", &[point], "1", |it| plain(it).versions[0].datasource = None);
    assert_eq!(without_datasource("nobodys"), delivered("a"));
    assert_eq!(without_datasource("b1"), failed(SHARED, Code::ForeignDatasource));
}

#[test]
fn a_message_with_no_datasource_stays_only_in_a_mailbox_of_its_own() {
    assert_eq!(outcome_of("c", &[], "1", |_| {}), delivered("c"));
    assert_eq!(outcome_of("a", &[], "1", |_| {}), failed("a", Code::NoDatasource));
    let accept = |config: &mut Config| plain(config).on_no_datasource = Some(gridpost_domain::OnNoDatasource::Accept);
    assert_eq!(outcome_of("a", &[], "1", accept), delivered("a"));
    assert_eq!(outcome_of("a", &[" "], "invalid", |_| {}), rejected("a", Code::SchemaInvalid, "999"));
}

#[test]
fn none_found_falls_back_without_a_second_look() {
    assert_eq!(outcome_of("a", &["nobodys"], "1", |_| {}), delivered("b"));
}

#[test]
fn a_verified_fallback_must_have_them_all() {
    assert_eq!(outcome_of("a", &["b1"], "1", verify_fallback), delivered("b"));
    assert_eq!(outcome_of("a", &["nobodys"], "1", verify_fallback), failed("a", Code::UnknownDatasource));
    assert_eq!(outcome_of("a", &["b1", "nobodys"], "1", verify_fallback), failed(SHARED, Code::MixedDatasources));
}

#[test]
fn none_found_and_no_fallback_follows_the_types_policy() {
    let with = |policy| outcome_of("c", &["nobodys"], "1", |config| plain(config).on_unknown_datasource = policy);
    assert_eq!(with(OnUnknownDatasource::Error), failed("c", Code::UnknownDatasource));
    assert_eq!(with(OnUnknownDatasource::Reject), rejected("c", Code::UnknownDatasource, "653"));
    assert_eq!(with(OnUnknownDatasource::Accept), delivered("c"));
}

#[test]
fn accepting_unknown_points_does_not_accept_anothers() {
    let accept = |config: &mut Config| plain(config).on_unknown_datasource = OnUnknownDatasource::Accept;
    assert_eq!(outcome_of("c", &["a1"], "1", accept), failed(SHARED, Code::ForeignDatasource));
}

#[test]
fn some_found_is_an_error_with_or_without_a_fallback() {
    assert_eq!(outcome_of("a", &["a1", "b1"], "1", |_| {}), failed(SHARED, Code::MixedDatasources));
    assert_eq!(outcome_of("c", &["c1", "b1"], "1", |_| {}), failed(SHARED, Code::MixedDatasources));
}

#[test]
fn an_invalid_document_is_rejected_even_where_its_namespace_is_an_error() {
    assert_eq!(outcome_of("a", &["a1", "b1"], "invalid", |_| {}), rejected(SHARED, Code::SchemaInvalid, "999"));
    assert_eq!(outcome_of("c", &["a1"], "invalid", |_| {}), rejected(SHARED, Code::SchemaInvalid, "999"));
    assert_eq!(outcome_of("a", &["b1"], "invalid", |_| {}), rejected("b", Code::SchemaInvalid, "999"));
}

#[test]
fn a_failed_look_up_never_counts_as_not_found() {
    run(1, async |world| {
        world.state().faults =
            Box::new(|operation, _| (operation == Operation::ReadDatasources).then_some(Fault::Refuse));
        let id = post(world, "Plain", "", "x");
        world.run_minutes(1).await;
        assert_eq!(standing(world, id), (State::Waiting, Some(Code::StorageUnavailable)));
        assert!(world.state().audit.is_empty());
        world.state().faults = Box::new(|_, _| None);
        world.run_minutes(2).await;
        assert_eq!((world.message(id).namespace().as_str(), arrivals(world)), ("a", vec![id]));
    });
}

#[test]
fn bad_messages_get_a_code_and_harm_no_other() {
    run(1, async |world| {
        let before = post(world, "Plain", "", "x");
        let malformed = world.post("a", "Plain", note("Plain", &["a1"], "", "x", "<open>"));
        let deep = world.post(
            "a",
            "Plain",
            note("Plain", &["a1"], "", "x", &format!("{}{}", "<a>".repeat(127), "</a>".repeat(127))),
        );
        let foreign = world.post("a", "Plain", note("Other", &["a1"], "", "x", "1"));
        let after = post(world, "Plain", "", "x");
        poll_and_wait(world, 5).await;
        assert_eq!(standing(world, malformed), (State::Rejected, Some(Code::NotWellFormed)));
        assert_eq!(standing(world, deep), (State::Rejected, Some(Code::TooDeep)));
        assert_eq!(standing(world, foreign), (State::Failed, Some(Code::UnknownMessageType)));
        assert_eq!([malformed, deep, foreign].map(|id| reason_codes(world, id).len()), [1, 1, 0]);
        assert_eq!(BTreeSet::from_iter(arrivals(world)), BTreeSet::from([before, after]));
        assert_eq!(world.state().data.keys().filter(|key| key.starts_with("payloads/")).count(), 5);
    });
}

#[test]
fn no_pair_follows_the_namespaces_policy_for_every_qos() {
    let fixed = OnNoReceiver::SendTo(Pair { receiver: "two".parse().unwrap(), interface: "z".parse().unwrap() });
    let rows = [
        (OnNoReceiver::Error, (State::Failed, Some(Code::NoReceiver)), 0, 0),
        (OnNoReceiver::Ignore, (State::Stored, None), 1, 0),
        (fixed, (State::Delivered, None), 1, 1),
    ];
    for (root, (policy, expected, stored, sent)) in
        ["Quick", "Plain", "Ordered"].iter().flat_map(|root| rows.clone().map(|row| (root, row)))
    {
        run(1, async |world| {
            world.configure(|config| config.namespaces.get_mut("a").unwrap().on_no_receiver = policy).await;
            let id = post(world, root, "p", "");
            poll_and_wait(world, 5).await;
            let records = world.state().data.keys().filter(|key| key.starts_with("records/")).count();
            assert_eq!(
                (standing(world, id), records, reason_codes(world, id).len(), calls(world).len()),
                (expected, stored, stored, sent)
            );
        });
    }
}

#[test]
fn one_pair_keeps_the_id_and_only_best_effort_skips_the_receivers_queue() {
    for (root, qos, attempts, state) in [
        ("Quick", "BE", 1, State::Failed),
        ("Plain", "EO", 2, State::Delivered),
        ("Ordered", "EOIO", 2, State::Delivered),
    ] {
        run(1, async |world| {
            let id = post(world, root, "p", "x");
            reply_to(world, id, Reaction::Busy(None), 1);
            poll_and_wait(world, 2).await;
            let is_queued = world.state().rings.iter().any(|rung| matches!(rung.queue, Queue::Receiver(_)));
            world.run_minutes(2).await;
            assert_eq!((calls(world), standing(world, id).0, is_queued), (vec![id; attempts], state, qos != "BE"));
            let headers = world.state().deliveries[0].headers.clone();
            let optional = ["Gridpost-Parent-Id", "Gridpost-Queue-Name", "Gridpost-Sequence"]
                .map(|name| headers.get(name).map(String::as_str));
            assert_eq!(optional, if qos == "EOIO" { [None, Some("p"), Some("1")] } else { [None; 3] });
            assert_eq!((headers["Gridpost-Qos"].as_str(), &headers["Idempotency-Key"]), (qos, &id.to_string()));
        });
    }
}

#[test]
fn best_effort_with_two_interfaces_of_one_receiver_sends_nothing() {
    run(1, async |world| {
        let id = post(world, "Quick", "", "xy");
        poll_and_wait(world, 5).await;
        assert_eq!(
            (standing(world, id), calls(world)),
            ((State::Failed, Some(Code::BestEffortMultipleReceivers)), vec![])
        );
    });
}

fn branches(world: &World, original: MessageId) -> Vec<Message> {
    let mut found: Vec<Message> =
        world.state().messages.values().filter(|it| it.parent() == Some(original)).cloned().collect();
    found.sort_by_key(|branch| branch.ordinal());
    found
}

#[test]
fn several_pairs_branch_and_eo_becomes_eoio_only_where_a_receiver_gets_two() {
    run(1, async |world| {
        world
            .configure(|config| config.namespaces.values_mut().for_each(|it| it.routes.extend(it.routes.clone())))
            .await;
        let plain = post(world, "Plain", "p", "xyz");
        let ordered = post(world, "Ordered", "p", "xyz");
        poll_and_wait(world, 5).await;
        let shape = |id| -> Vec<_> {
            branches(world, id)
                .into_iter()
                .map(|it| (it.pair().unwrap().to_string(), it.qos(), it.queue_name().map(|name| name.to_string())))
                .collect()
        };
        let in_order = |pair: &str, queue: &str| (pair.to_owned(), Qos::ExactlyOnceInOrder, Some(queue.to_owned()));
        let generated = format!("eo-{plain}");
        assert_eq!(
            shape(plain),
            [
                in_order("one/x", &generated),
                in_order("one/y", &generated),
                ("two/z".to_owned(), Qos::ExactlyOnce, None)
            ]
        );
        assert_eq!(shape(ordered), [in_order("one/x", "p"), in_order("one/y", "p"), in_order("two/z", "p")]);
        assert_eq!([plain, ordered].map(|id| standing(world, id).0), [State::Branched; 2]);
        assert_eq!((arrivals(world).len(), world.state().acknowledgements.len()), (6, 2));
    });
}

/// Kills `process` just after it has stored its decision, and made this many rounds of branches.
async fn crash_while_carrying_out(world: &Rc<World>, id: MessageId, branches_made: usize) {
    let watcher = Rc::downgrade(world);
    tokio::task::spawn_local(async move {
        let world = watcher.upgrade().unwrap();
        while !matches!(world.state().messages.get(&id).and_then(|it| it.phase().task()), Some(Task::CarryOut(_, it)) if it.branches_made == branches_made)
        {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        world.state().faults = Box::new(|operation, _| (operation == Operation::Commit).then_some(Fault::CrashBefore));
    });
    poll_and_wait(world, 5).await;
    assert!(matches!(world.message(id).phase().task(), Some(Task::CarryOut(..))));
    world.state().faults = Box::new(|_, _| None);
}

#[test]
fn a_repeat_completes_the_decided_branches_although_routes_schema_and_datasources_have_changed() {
    for branches_made in [0, 30] {
        run(1, async |world| {
            world.configure(|config| add_wide_routes(config, 150)).await;
            let id = post(world, "Ordered", "p", "w");
            crash_while_carrying_out(world, id, branches_made).await;
            assert_eq!(reason_codes(world, id), [""; 0]);

            world.folder.borrow_mut().datasources.get_mut("a").unwrap().clear();
            world
                .configure(|config| {
                    config.namespaces.values_mut().for_each(|it| it.routes.clear());
                    config.schemas.clear();
                })
                .await;
            world.run_minutes(5).await;
            let expected: Vec<String> = (0..150).map(|number| format!("one/w{number}")).collect();
            assert_eq!(world.state().deliveries.iter().map(|call| call.pair.to_string()).collect::<Vec<_>>(), expected);
            assert_eq!(
                arrivals(world),
                branches(world, id).iter().map(|it| id.branch(it.pair().unwrap())).collect::<Vec<_>>()
            );
            assert_eq!(
                (world.message(id).namespace().as_str(), reason_codes(world, id)),
                ("a", vec!["000".to_owned()])
            );
        });
    }
}

#[test]
fn a_message_that_is_being_carried_out_can_be_cancelled_and_the_branches_that_it_has_go_on() {
    for branches_made in [0, 30] {
        run(1, async |world| {
            world.configure(|config| add_wide_routes(config, 40)).await;
            let [id, next] = ["w", "x"].map(|to| post(world, "Ordered", "p", to));
            crash_while_carrying_out(world, id, branches_made).await;
            assert!(matches!(world.cancel(id, false).await, Mended::Refused(why) if why.contains("under way")));
            world.state().rings.clear();
            sleep(70).await;
            // What a receiver has is accepted.
            assert_eq!(matches!(world.cancel(id, true).await, Mended::Refused(_)), branches_made > 0);
            world.cancel(id, false).await;
            world.run_minutes(3).await;
            assert_eq!((shown(world, id).as_str(), arrivals(world).len()), ("cancelled", branches_made + 1));
            assert_eq!(arrivals(world).last(), Some(&next));
            let found = Found::read(&world.services.store, world.message(id)).await.unwrap();
            assert_eq!(found.branches.len(), branches_made);
        });
    }
}

#[test]
fn a_branch_for_a_receiver_that_was_just_removed_fails() {
    run(1, async |world| {
        let id = post(world, "Plain", "", "xz");
        crash_while_carrying_out(world, id, 0).await;
        world.configure(|config| drop(config.receivers.remove("two"))).await;
        world.run_minutes(4).await;
        let states: Vec<_> = branches(world, id).iter().map(|branch| standing(world, branch.id())).collect();
        assert_eq!(states, [(State::Delivered, None), (State::Failed, Some(Code::UnknownReceiver))]);
    });
}

#[test]
fn an_error_holds_its_successors_and_a_rejection_does_not() {
    run(1, async |world| {
        let invalid = world.post("a", "Ordered", note("Ordered", &["a1"], "p", "x", "invalid"));
        let [first, unrouted, held] = ["x", "", "x"].map(|to| post(world, "Ordered", "p", to));
        poll_and_wait(world, 5).await;
        let states = [invalid, first, unrouted, held].map(|id| standing(world, id).0);
        assert_eq!(states, [State::Rejected, State::Delivered, State::Failed, State::Holding]);
        world.configure(|config| config.namespaces.get_mut("a").unwrap().routes[0].when = None).await;
        world.as_operator("ann", async |it| it.retry(unrouted, None).await).await;
        tokio::time::sleep(Duration::from_secs(5)).await;
        assert_eq!(arrivals(world), [first, unrouted, held]);
    });
}

#[test]
fn two_hundred_pairs_are_the_limit() {
    for (pairs, outcome, deliveries) in [(200, "branched", 200), (201, "failed too_many_pairs", 0)] {
        run(1, async |world| {
            world.configure(|config| add_wide_routes(config, pairs)).await;
            let id = post(world, "Ordered", "p", "w");
            world.run_minutes(5).await;
            assert_eq!((shown(world, id).as_str(), arrivals(world).len()), (outcome, deliveries));
        });
    }
}
