//! `recover`, beside the storm's restores.

use std::cell::Cell;
use std::rc::Rc;

use gridpost_operator::{Filter, Reassigning, recover};
use gridpost_runtime::{ApplyLock, Invocation};
use gridpost_simulation::features::MeterSetting;
use gridpost_simulation::meters::{self, Series, document};
use gridpost_simulation::model_receiver::book_of;
use gridpost_simulation::twin::{Fault, Function, Operation, Reaction, run};
use gridpost_simulation::{broken_promises, calm, listed};

use super::{arrivals, poll_and_wait, post};

#[test]
fn a_recovery_that_is_cut_short_after_any_write_can_be_run_again() {
    let strike = |victim: u32| {
        run(1, async |world| {
            let backup = world.state().backup();
            MeterSetting::PROVIDER.publish(world).await;
            post(world, "Ordered", "p", "x");
            world.run_minutes(1).await;
            world.state().receiver = Box::new(|_, _| Reaction::Busy(None));
            post(world, "Ordered", "p", "xy");
            meters::post(world, document("k", 1, "p", &["of-b", "of-c"].map(|point| Series::of(point, 7))));
            world.run_minutes(2).await;
            world.restore(backup).await;

            world.state().end_faults();
            let count = Rc::new(Cell::new(0));
            world.state().faults = Box::new(move |operation, _| {
                (operation == Operation::Commit && count.replace(count.get() + 1) == victim)
                    .then_some(Fault::CrashAfter)
            });
            let token = world.take_apply_lock().await;
            let is_cut_short =
                world.run_as(Function::Expire, async |it| recover(it, token, &|| {}).await.unwrap()).await.is_none();
            ApplyLock::release(&world.services.store, token).await.unwrap();
            world.state().end_faults();
            if is_cut_short {
                world.recover().await;
            }
            calm(world).await.unwrap();
            assert_eq!(broken_promises(&world.state()), [""; 0], "after write {victim}");
            assert_eq!(
                (arrivals(world).len(), book_of(&world.state(), "c", "x").len()),
                (5, 4),
                "after write {victim}"
            );
            is_cut_short
        })
    };
    assert!((0..).take_while(|victim| strike(*victim)).count() > 15);
}

#[test]
fn a_reassign_that_was_cut_short_in_the_lost_time_loses_no_reading() {
    let strike = |victim: u32| {
        run(1, async |world| {
            MeterSetting::PROVIDER.publish(world).await;
            meters::give(world, "m1", "b").await;
            world.state().receiver = Box::new(|_, _| Reaction::Refuse);
            meters::post(world, document("k", 1, "p", &[Series::of("m1", 7)]));
            world.run_minutes(2).await;
            let backup = world.state().backup();
            meters::switch(world, "m1", Some("b"), 2, Some("c")).await;
            let mut commits = 0;
            world.state().faults = Box::new(move |operation, _| {
                commits += u32::from(operation == Operation::Commit);
                (commits > victim).then_some(Fault::CrashAfter)
            });
            let token = world.take_apply_lock().await;
            let reassign = async |invocation: &Invocation<'_>| {
                Reassigning { invocation, operator: "ann", only_point: None, report: &|_| {} }.run(token).await.is_ok()
            };
            let is_cut_short = world.invoke(Function::Expire, reassign).await != Some(true);
            world.state().end_faults();
            world.write_audit().await;
            world.restore(backup).await;
            world.recover().await;

            meters::give(world, "m1", "b").await;
            for _ in 0..3 {
                for message in listed(world, &Filter { only_open: true, ..Filter::default() }).await {
                    world.retry(message.id()).await;
                }
                world.reassign().await;
                world.run_minutes(2).await;
            }
            let held = ["b", "c"].map(|name| book_of(&world.state(), name, "x").len());
            assert_eq!(held, [4, 0], "after write {victim}");
            is_cut_short
        })
    };
    assert!((0..).take_while(|victim| strike(*victim)).count() > 4);
}

#[test]
fn a_delivery_that_the_audit_never_had_is_withdrawn_after_a_switch() {
    run(1, async |world| {
        MeterSetting::PROVIDER.publish(world).await;
        meters::give(world, "m1", "b").await;
        let backup = world.state().backup();
        meters::post(world, document("k", 1, "p", &[Series::of("m1", 7)]));
        poll_and_wait(world, 10).await;
        let held = || ["b", "c"].map(|name| book_of(&world.state(), name, "x").len());
        assert_eq!(held(), [4, 0]);
        meters::give(world, "m1", "c").await;
        world.restore(backup).await;
        world.recover().await;
        world.reassign().await;
        world.run_minutes(2).await;
        assert_eq!(held(), [0, 4]);
    });
}

#[test]
fn no_function_works_on_a_restored_table_and_then_sequence_numbers_jump() {
    run(1, async |world| {
        let backup = world.state().backup();
        post(world, "Ordered", "p", "x");
        world.run_minutes(2).await;
        world.restore(backup).await;
        post(world, "Ordered", "p", "x");
        world.run_minutes(2).await;
        assert_eq!(arrivals(world).len(), 1);
        assert!(Invocation::begin(&world.services, jiff::Timestamp::MAX).await.is_err());

        assert_eq!(world.recover().await.sequence_jump, 1_000_000);
        world.run_minutes(2).await;
        let numbers =
            Vec::from_iter(world.state().deliveries.iter().map(|call| call.headers["Gridpost-Sequence"].clone()));
        assert_eq!(numbers, ["1", "1000001"]);
    });
}
