//! A receiver's rate, closing hours and limit of one call. A run begins at 09:00 on its clock.

use std::rc::Rc;

use gridpost_domain::MessageId;
use gridpost_simulation::broken_terms;
use gridpost_simulation::features::ReceiverTerms;
use gridpost_simulation::twin::{Reaction, World, run};
use jiff::Timestamp;

use crate::{allow_attempts, arrivals, health, jump_to, post, shown};

const NO_TERMS: ReceiverTerms = ReceiverTerms { rate: None, closed: &[], is_one_at_a_time: false };

async fn agree_to(world: &World, terms: ReceiverTerms) {
    world.configure(|config| terms.apply_to(config)).await;
}

async fn pause(world: &World, is_paused: bool) {
    world.configure(|config| config.receivers.get_mut("one").unwrap().enabled = !is_paused).await;
}

/// Messages that are all due at once when this returns.
async fn backlog(world: &Rc<World>, root: &str, count: usize) -> Vec<MessageId> {
    pause(world, true).await;
    let ids = Vec::from_iter((0..count).map(|_| post(world, root, "p", "x")));
    world.run_minutes(3).await;
    pause(world, false).await;
    ids
}

fn call_times(world: &World) -> Vec<Timestamp> {
    let mut times = Vec::from_iter(world.state().deliveries.iter().map(|call| call.at));
    times.sort();
    times
}

#[test]
fn a_backlog_drains_at_nine_tenths_of_the_rate_or_more_and_never_faster_than_it() {
    for (root, rate, a_second, count) in [
        ("Plain", "2/s", 2.0, 150),
        ("Ordered", "2/s", 2.0, 150),
        ("Plain", "10/s", 10.0, 300),
        ("Plain", "6/m", 0.1, 25),
        ("Ordered", "6/m", 0.1, 25),
    ] {
        run(1, async |world| {
            let terms = ReceiverTerms { rate: Some(rate), ..NO_TERMS };
            agree_to(world, terms).await;
            backlog(world, root, count).await;
            world.run_minutes(7).await;
            assert_eq!(broken_terms(&world.state(), terms), [""; 0]);
            let times = call_times(world);
            assert_eq!(times.len(), count, "{root} at {rate}");
            let seconds = times[count - 1].duration_since(times[0]).as_secs_f64();
            let share = (count - 1) as f64 / seconds / a_second;
            assert!(share >= 0.9, "{root} at {rate}: {share}");
        });
    }
}

#[test]
fn waiting_for_the_rate_costs_no_attempt() {
    run(1, async |world| {
        agree_to(world, ReceiverTerms { rate: Some("2/m"), ..NO_TERMS }).await;
        allow_attempts(world, 1).await;
        let ids = backlog(world, "Plain", 12).await;
        world.run_minutes(9).await;
        for id in ids {
            assert_eq!((shown(world, id), world.message(id).attempts()), ("delivered".to_owned(), 1));
        }
    });
}

#[test]
fn the_rate_holds_for_all_of_a_receivers_interfaces_together_and_for_its_retries() {
    run(1, async |world| {
        let terms = ReceiverTerms { rate: Some("1/s"), ..NO_TERMS };
        agree_to(world, terms).await;
        let mut calls = 0;
        world.state().receiver = Box::new(move |_, _| {
            calls += 1;
            if calls % 3 == 0 { Reaction::Busy(None) } else { Reaction::Accept }
        });
        for _ in 0..20 {
            post(world, "Plain", "p", "xy");
        }
        world.run_minutes(10).await;
        assert_eq!(arrivals(world).len(), 40);
        assert_eq!(broken_terms(&world.state(), terms), [""; 0]);
    });
}

#[test]
fn a_receiver_that_takes_one_call_at_a_time_never_has_two() {
    run(1, async |world| {
        let terms = ReceiverTerms { is_one_at_a_time: true, ..NO_TERMS };
        agree_to(world, terms).await;
        world.state().receiver = Box::new(|_, _| Reaction::AcceptSlowly);
        backlog(world, "Plain", 8).await;
        world.run_minutes(6).await;
        assert_eq!(arrivals(world).len(), 8);
        assert_eq!(broken_terms(&world.state(), terms), [""; 0]);
    });
}

#[test]
fn closing_hours_hold_messages_in_order_and_do_not_make_them_old() {
    run(1, async |world| {
        agree_to(world, ReceiverTerms { closed: &["08:00-12:00"], ..NO_TERMS }).await;
        let ids = ["Ordered", "Ordered", "Plain"].map(|root| post(world, root, "p", "x"));
        world.run_minutes(2).await;
        assert_eq!([shown(world, ids[0]), shown(world, ids[2])], ["holding receiver_closed"; 2]);

        jump_to(world, "2027-01-15T10:57:30Z").await;
        world.run_minutes(2).await;
        let health = health(world).await;
        assert_eq!((health.namespaces["a"].holding, health.namespaces["a"].oldest_unfinished_seconds), (3, 0));
        assert!(health.receivers.iter().any(|receiver| receiver.closed) && arrivals(world).is_empty());

        world.run_minutes(2).await;
        let ordered = Vec::from_iter(arrivals(world).into_iter().filter(|id| *id != ids[2]));
        assert_eq!((ordered, shown(world, ids[2])), (ids[..2].to_vec(), "delivered".to_owned()));
    });
}

#[test]
fn the_time_before_and_after_closing_hours_still_makes_a_message_old() {
    run(1, async |world| {
        agree_to(world, ReceiverTerms { closed: &["09:10-12:00"], ..NO_TERMS }).await;
        pause(world, true).await;
        post(world, "Plain", "p", "x");
        world.run_minutes(1).await;
        jump_to(world, "2027-01-15T11:05:00Z").await;
        assert_eq!(health(world).await.namespaces["a"].oldest_unfinished_seconds.div_ceil(60), 15);
    });
}

#[test]
fn closing_hours_follow_the_clock_on_the_days_that_it_changes() {
    // In spring the clock skips from 02:00 to 03:00, and in autumn it goes back from 03:00 to 02:00.
    for (closes, opens) in
        [("2027-03-28T00:00:00Z", "2027-03-28T01:30:00Z"), ("2027-10-30T23:00:00Z", "2027-10-31T02:30:00Z")]
    {
        run(1, async |world| {
            let terms = ReceiverTerms { closed: &["01:00-03:30"], ..NO_TERMS };
            agree_to(world, terms).await;
            jump_to(world, closes).await;
            let id = post(world, "Plain", "p", "x");
            let opens: Timestamp = opens.parse().unwrap();
            while world.now() < opens {
                world.run_minutes(10).await;
            }
            world.run_minutes(2).await;
            assert_eq!(shown(world, id), "delivered");
            let minutes_late =
                call_times(world).into_iter().map(|at| at.duration_since(opens).as_secs().div_euclid(70));
            assert_eq!(Vec::from_iter(minutes_late), [0]);
        });
    }
}

#[test]
fn closing_hours_that_are_taken_away_let_the_waiting_messages_go() {
    run(1, async |world| {
        agree_to(world, ReceiverTerms { closed: &["08:00-12:00"], ..NO_TERMS }).await;
        let id = post(world, "Plain", "p", "x");
        world.run_minutes(2).await;
        agree_to(world, NO_TERMS).await;
        world.run_minutes(2).await;
        assert_eq!(arrivals(world), [id]);
    });
}
