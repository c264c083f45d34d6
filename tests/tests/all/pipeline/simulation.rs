use std::cell::Cell;
use std::rc::Rc;

use gridpost_tests::simulation::{broken_promises, calm, note, simulate};
use gridpost_tests::twin::{self, Fault, Operation};

use super::post;

/// `SEEDS=17` replays one seed, and `SEEDS=0..100000` searches further.
fn seeds() -> std::ops::Range<u64> {
    let text = std::env::var("SEEDS").unwrap_or("0..2000".to_owned());
    let (first, end) = text.split_once("..").map_or((text.as_str(), None), |(first, end)| (first, Some(end)));
    first.parse().unwrap()..end.map_or(first.parse::<u64>().unwrap() + 1, |end| end.parse().unwrap())
}

#[test]
fn every_promise_holds_for_every_seed() {
    let half =
        |parity| seeds().filter(|seed| seed % 2 == parity).map(|seed| (seed, simulate(seed))).collect::<Vec<_>>();
    let reports =
        std::thread::scope(|scope| [0, 1].map(|parity| scope.spawn(move || half(parity))).map(|it| it.join().unwrap()));
    let reports: Vec<_> = reports.into_iter().flatten().collect();
    let failures: Vec<_> = reports
        .iter()
        .filter(|(_, report)| !report.broken.is_empty())
        .map(|(seed, it)| (seed, &it.broken[0]))
        .collect();
    assert!(
        failures.is_empty(),
        "{} seed(s) failed; replay one with SEEDS=<seed>: {:#?}",
        failures.len(),
        &failures[..failures.len().min(4)]
    );
    assert!(
        reports.iter().map(|(_, report)| report.deliveries).sum::<usize>() >= reports.len(),
        "hardly anything was delivered"
    );
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..10 {
        assert_eq!(simulate(seed).fingerprint, simulate(seed).fingerprint);
        assert_ne!(simulate(seed).fingerprint, simulate(seed + 1).fingerprint);
    }
}

/// Chance may miss a spot, so this strikes each call in turn that changes anything.
#[test]
fn one_fault_at_any_write_or_call_breaks_no_promise() {
    for fault in [Fault::CrashBefore, Fault::CrashAfter, Fault::LoseReply, Fault::RepeatedWrite] {
        let mut victim = 0;
        while strike(fault, victim) {
            victim += 1;
        }
        assert!(victim > 40, "only {victim} calls were struck");
    }
}

fn strike(fault: Fault, victim: u32) -> bool {
    twin::run(1, async |world| {
        post(world, "Ordered", "p", "xy");
        post(world, "Ordered", "p", "x");
        world.post("a", "Plain", note("Plain", &["b1"], "p", "z", "invalid"));
        let count = Rc::new(Cell::new(0));
        let counted = count.clone();
        world.state().get_removes = true;
        world.state().faults = Box::new(move |operation, _| {
            let is_read = matches!(operation, Operation::ReadLedger | Operation::ReadBlob);
            (!is_read && counted.replace(counted.get() + 1) == victim).then_some(fault)
        });
        world.run_minutes(1).await;
        calm(world).await.unwrap();
        assert_eq!(broken_promises(&world.state()), [""; 0], "{fault:?} at call {victim}");
        count.get() > victim
    })
}
