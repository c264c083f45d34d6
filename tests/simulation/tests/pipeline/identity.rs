//! Copies and versions, where they meet splitting, operators and crashes.

use std::cell::Cell;
use std::rc::Rc;

use gridpost_config::{IdentityPaths, SplitBy};
use gridpost_domain::{MessageId, OnUnknownDatasource, Qos};
use gridpost_market::rules::{Check, Rule};
use gridpost_simulation::bundles::{Setting, add_route, bundle};
use gridpost_simulation::copies::{know_notes_by_queue, unnumbered};
use gridpost_simulation::twin::{Fault, Operation, Reaction, World, run};
use gridpost_simulation::{calm, note};

use super::{arrivals, reason_codes, shown};
use crate::sleep;

fn version(root: &str, value: &str) -> String {
    unnumbered(note(root, &["a1"], "p", "x", value))
}

async fn carry(world: &Rc<World>, root: &str, document: String) -> MessageId {
    let id = world.post("a", root, document);
    world.run_minutes(2).await;
    id
}

#[test]
fn a_crash_at_any_call_delivers_one_of_two_copies() {
    for fault in [Fault::CrashBefore, Fault::CrashAfter, Fault::LoseReply, Fault::RepeatedWrite] {
        let strike = |victim: u32| {
            run(1, async |world| {
                know_notes_by_queue(world).await;
                let ids = [(); 2].map(|()| world.post("a", "Plain", version("Plain", "1")));
                let count = Rc::new(Cell::new(0));
                let counted = count.clone();
                world.state().faults = Box::new(move |operation, _| {
                    let is_write = matches!(operation, Operation::Commit | Operation::WriteBlob);
                    (is_write && counted.replace(counted.get() + 1) == victim).then_some(fault)
                });
                world.run_minutes(1).await;
                calm(world).await.unwrap();
                let mut fates = ids.map(|id| shown(world, id));
                fates.sort();
                assert_eq!(fates, ["delivered", "stored duplicate"], "{fault:?} at {victim}");
                assert!(arrivals(world).windows(2).all(|pair| pair[0] == pair[1]));
                count.get() > victim
            })
        };
        assert!((0..).take_while(|victim| strike(*victim)).count() > 15);
    }
}

#[test]
fn what_reached_nobody_and_was_not_accepted_can_be_sent_again() {
    run(1, async |world| {
        know_notes_by_queue(world).await;
        let first = carry(world, "Plain", version("Plain", "1")).await;
        let second = world.post("a", "Plain", version("Plain", "2"));
        let mut writes = 0;
        // The page of the list and the payload are stored, and the record is not.
        world.state().faults = Box::new(move |operation, _| {
            writes += u32::from(operation == Operation::WriteBlob);
            (operation == Operation::WriteBlob && writes > 2).then_some(Fault::Refuse)
        });
        world.run_minutes(1).await;
        assert!(world.message(second).phase().is_routed());
        world.cancel(second, true).await;
        world.state().end_faults();
        let copy_of_first = carry(world, "Plain", version("Plain", "1")).await;
        let again = carry(world, "Plain", version("Plain", "2")).await;
        assert_eq!((world.message(copy_of_first).duplicate_of(), arrivals(world)), (Some(first), vec![first, again]));

        world.state().receiver = Box::new(|_, _| Reaction::Refuse);
        world.submit("a", version("Quick", "1")).await;
        world.state().end_faults();
        let (sent, _) = world.submit("a", version("Quick", "1")).await;
        let (copy, _) = world.submit("a", version("Quick", "1")).await;
        assert_eq!([sent.id, copy.id].map(|id| shown(world, id)), ["delivered", "stored duplicate"]);
    });
}

#[test]
fn a_replay_is_never_a_duplicate_and_does_not_turn_the_version_back() {
    run(1, async |world| {
        know_notes_by_queue(world).await;
        carry(world, "Plain", version("Plain", "2")).await;
        let copy = carry(world, "Plain", version("Plain", "2")).await;
        let old = carry(world, "Plain", version("Plain", "1")).await;
        for id in [copy, old] {
            world.replay(id, None).await;
            sleep(10).await;
        }
        let late = carry(world, "Plain", version("Plain", "2")).await;
        assert_eq!(crate::crossings::note_versions_taken(world), ["2", "2", "1", "2"]);
        assert_eq!(shown(world, late), "stored duplicate");
    });
}

#[test]
fn a_bundle_counts_as_one_document_whether_or_not_it_is_split() {
    run(1, async |world| {
        let on_unknown = OnUnknownDatasource::Error;
        Setting { by: SplitBy::Namespace, qos: Qos::ExactlyOnce, has_queue_for_each_point: false, on_unknown }
            .publish(world)
            .await;
        world
            .configure(|config| {
                add_route(config, "c");
                let own =
                    &mut config.config_sets.get_mut("notes").unwrap().message_types.get_mut("Bundle").unwrap().versions
                        [0];
                own.identity = Some(IdentityPaths { key: vec!["//SenderID".into()], version: Some("/*/@v".into()) });
                let check = Check::Assert { for_each: Some("/*/Series".into()), assert: "*[1] != 'b2'".into() };
                own.rules = vec![Rule { check, code: Some("686".into()), text: None }];
            })
            .await;
        let send = async |version: u32, points: &[&str]| {
            carry(world, "Bundle", unnumbered(bundle(points)).replace("<Bundle>", &format!("<Bundle v='{version}'>")))
                .await
        };
        let first = send(2, &["b1", "b2", "c1"]).await;
        let copy = send(2, &["b1", "b2", "c1"]).await;
        assert_eq!((arrivals(world).len(), world.message(copy).duplicate_of()), (2, Some(first)));
        let answers = Vec::from_iter(world.state().acknowledgements.iter().map(|it| it.document.clone()));
        let reasons = Vec::from_iter(answers.iter().map(|it| it.split_once("<Reason>").unwrap().1));
        assert!(reasons[0] == reasons[1] && reasons[0].contains("b2") && reason_codes(world, copy) == ["686"]);

        let older = send(1, &["b1"]).await;
        let whole = send(3, &["b1"]).await;
        assert_eq!(
            (shown(world, older), world.message(whole).supersedes()),
            ("rejected outdated_version".into(), Some(first))
        );
        let split = send(4, &["b1", "c1"]).await;
        assert_eq!(world.message(split.part(1)).supersedes(), Some(whole));
        let of_b = send(5, &["b1"]).await;
        let of_c = send(5, &["c1"]).await;
        assert_eq!([of_b, of_c].map(|id| shown(world, id)), ["delivered"; 2]);
    });
}

#[test]
fn a_replay_to_one_receiver_is_not_split_among_owners() {
    run(1, async |world| {
        let on_unknown = OnUnknownDatasource::Reject;
        Setting { by: SplitBy::Namespace, qos: Qos::ExactlyOnce, has_queue_for_each_point: false, on_unknown }
            .publish(world)
            .await;
        let id = carry(world, "Bundle", bundle(&["lateb", "latec"])).await;
        gridpost_simulation::bundles::add_late_points(world, &["lateb", "latec"]).await;
        let pair = world.folder.borrow().config.pairs().next();
        world.replay(id, pair).await;
        world.run_minutes(2).await;
        let replay = world.state().messages.values().find(|it| it.replay().is_some()).unwrap().id();
        assert_eq!((arrivals(world), shown(world, replay)), (vec![], "failed mixed_datasources".to_owned()));
    });
}
