//! A hub's verdicts, at the moments and in the forms that chance seldom gives.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use gridpost_config::ProtocolName;
use gridpost_domain::MessageId;
use gridpost_simulation::note;
use gridpost_simulation::sending::{EANS, WITHIN, offer, pair};
use gridpost_simulation::twin::exchange::{Form, Habit, Naming, field, verdict};
use gridpost_simulation::twin::{Fault, Operation, Reaction, World, run};

use super::{arrivals, poll_and_wait, shown, sleep};
use gridpost_simulation::features::ExchangeSetting;

async fn set_up(world: &World, protocol: ProtocolName) {
    world.configure(|config| ExchangeSetting { protocol, accepts_silence: false }.apply_to(config)).await;
}

async fn send(world: &Rc<World>, name: &str, value: &str, naming: Option<Naming>) -> MessageId {
    let habit =
        naming.map(|naming| (value.to_owned(), Habit { naming, form: Form::Plain, delay: Duration::ZERO, copies: 1 }));
    world.state().exchange.habits.extend(habit);
    let (sent, _) = world.submit("a", offer(name, value)).await;
    sleep(3).await;
    sent.id
}

fn post_verdict(world: &World, name: &str, about: &str, reason: &str) -> MessageId {
    let now = world.now();
    world.state().exchange.post(verdict(name, EANS[0].1, about, reason), now)
}

fn sent_values(world: &World) -> Vec<String> {
    world.state().exchange.sendings.iter().map(|it| field(&it.request, "value").to_owned()).collect()
}

#[test]
fn a_verdict_that_comes_before_the_reply_settles_it_and_nothing_is_sent_again() {
    for naming in [Naming::OurId, Naming::HubsId, Naming::ReferenceAlone] {
        run(1, async |world| {
            set_up(world, ProtocolName::MmcHub).await;
            world.state().hub_takes = Box::new(|_, _| Reaction::Hang);
            let id = send(world, "doc", "bad", Some(naming)).await;
            poll_and_wait(world, 3).await;
            assert_eq!(shown(world, id), "refused hub_refused", "{naming:?}");
            world.run_minutes(3).await;
            assert_eq!((shown(world, id), sent_values(world).len()), ("refused hub_refused".to_owned(), 1));
        });
    }
}

#[test]
fn an_early_verdict_on_a_revision_does_not_settle_the_one_before() {
    run(1, async |world| {
        set_up(world, ProtocolName::MmcHub).await;
        // After a lost reply, an answer with an id that nobody knows would be taken for the first one's.
        let mut replies = [Reaction::Hang].into_iter();
        world.state().hub_takes = Box::new(move |_, _| replies.next().unwrap_or(Reaction::Accept));
        let first = send(world, "doc", "good", None).await;
        world.run_minutes(2).await;
        world.state().hub_takes = Box::new(|_, _| Reaction::AcceptSlowly);
        let second = send(world, "doc", "bad", Some(Naming::HubsId)).await;
        poll_and_wait(world, 30).await;
        assert_eq!([first, second].map(|id| shown(world, id)), ["awaiting", "refused hub_refused"]);
    });
}

#[test]
fn verdicts_by_reference_take_the_revisions_in_turn_and_a_copy_settles_no_other() {
    run(1, async |world| {
        set_up(world, ProtocolName::Datahub).await;
        let ids = [send(world, "doc", "1", None).await, send(world, "doc", "2", None).await];
        for (about, reason, expected) in [
            ("1", "no", ["refused hub_refused", "awaiting"]),
            ("1", "no", ["refused hub_refused", "awaiting"]),
            ("2", "", ["refused hub_refused", "delivered"]),
            ("2", "second thoughts", ["refused hub_refused", "delivered"]),
        ] {
            post_verdict(world, "doc", about, reason);
            poll_and_wait(world, 3).await;
            assert_eq!(ids.map(|id| shown(world, id)), expected);
        }
    });
}

#[test]
fn the_hubs_already_had_is_a_refusal_only_of_a_first_sending() {
    run(1, async |world| {
        set_up(world, ProtocolName::MmcHub).await;
        let once = send(world, "once", "1", None).await;
        let twice = send(world, "twice", "2", None).await;
        world.jump(WITHIN).await;
        world.run_minutes(1).await;
        assert_eq!([once, twice].map(|id| shown(world, id)), ["failed no_answer"; 2]);
        world.retry(twice).await;
        sleep(3).await;
        ["once", "twice"].iter().for_each(|name| _ = post_verdict(world, name, "", "TEN-500023"));
        poll_and_wait(world, 3).await;
        assert_eq!([once, twice].map(|id| shown(world, id)), ["refused hub_refused", "awaiting"]);
        assert_eq!(
            (sent_values(world), world.message(twice).attempts()),
            (vec!["1".into(), "2".into(), "2".into()], 2)
        );
    });
}

#[test]
fn an_answer_to_nothing_waits_and_then_fails_and_a_replay_settles_nothing() {
    run(1, async |world| {
        set_up(world, ProtocolName::MmcHub).await;
        let answer = post_verdict(world, "doc", "", "");
        world.run_minutes(2).await;
        assert_eq!(shown(world, answer), "waiting unmatched_answer");
        world.run_minutes(5).await;
        assert_eq!(shown(world, answer), "failed unmatched_answer");
        let first = send(world, "doc", "1", None).await;
        world.retry(answer).await;
        let second = send(world, "doc", "2", None).await;
        world.replay(answer, None).await;
        sleep(3).await;
        assert_eq!([answer, first, second].map(|id| shown(world, id)), ["stored", "delivered", "awaiting"]);
    });
}

#[test]
fn a_held_message_follows_its_interface_to_another_channel_and_back() {
    run(1, async |world| {
        set_up(world, ProtocolName::MmcHub).await;
        let hub = world.folder.borrow().config.interface(&pair()).unwrap().1.clone();
        let http = world.folder.borrow().config.receivers["one"].interfaces["x"].clone();
        for (value, interface, expected) in [("1", http, "delivered"), ("2", hub, "awaiting")] {
            world.configure(|config| config.receivers.get_mut("one").unwrap().enabled = false).await;
            let id = send(world, value, value, None).await;
            world
                .configure(|config| {
                    let receiver = config.receivers.get_mut("one").unwrap();
                    receiver.enabled = true;
                    receiver.interfaces.insert(pair().interface, interface);
                })
                .await;
            sleep(5).await;
            assert_eq!(shown(world, id), expected);
        }
    });
}

#[test]
fn a_crash_at_any_step_from_peek_to_dequeue_loses_and_repeats_nothing() {
    for fault in [Fault::CrashBefore, Fault::CrashAfter, Fault::LoseReply, Fault::Refuse] {
        for victim in 0..24 {
            run(1, async |world| {
                set_up(world, ProtocolName::Datahub).await;
                let now = world.now();
                let ids =
                    ["1", "2"].map(|value| world.state().exchange.post(note("Ordered", &["a1"], "p", "x", value), now));
                let counted = Cell::new(0);
                world.state().faults = Box::new(move |operation, _| {
                    (operation != Operation::ReadLedger && counted.replace(counted.get() + 1) == victim)
                        .then_some(fault)
                });
                world.run_minutes(5).await;
                let mut delivered = arrivals(world);
                delivered.dedup();
                let state = world.state();
                assert_eq!((&delivered[..], &state.violations[..]), (&ids[..], &[][..]), "{fault:?} at {victim}");
                assert!(state.exchange.mailbox.iter().all(|it| it.is_gone));
            });
        }
    }
}
