use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use gridpost_domain::digest_parts;
use gridpost_simulation::twin::{self, Fault, Operation};
use gridpost_simulation::{Report, amount, broken_promises, calm, note, seeds, simulate};

use super::post;

#[test]
fn every_promise_holds_for_every_seed() {
    let reports = judge_all(seeds(2000));
    assert!(reports.len() < 2000 || reports.iter().any(|report| report.documents > 200));
}

fn judge_all(seeds: std::ops::Range<u64>) -> Vec<Report> {
    let half = |parity| Vec::from_iter(seeds.clone().filter(|seed| seed % 2 == parity).map(|it| (it, simulate(it))));
    let reports =
        std::thread::scope(|scope| [0, 1].map(|parity| scope.spawn(move || half(parity))).map(|it| it.join().unwrap()));
    let reports: Vec<_> = reports.into_iter().flatten().collect();
    let mut by_promise: BTreeMap<&str, Vec<(u64, &String)>> = BTreeMap::new();
    for (seed, broken) in reports.iter().filter_map(|(seed, report)| Some((seed, report.broken.first()?))) {
        by_promise.entry(broken.split(':').next().unwrap()).or_default().push((*seed, broken));
    }
    let describe = |all: &Vec<(u64, &String)>| {
        let first_seeds = Vec::from_iter(all.iter().take(20).map(|(seed, _)| seed));
        format!("{}, such as {first_seeds:?}; the first: {}", gridpost_domain::counted(all.len(), "seed"), all[0].1)
    };
    let examples: Vec<_> = by_promise.values().map(describe).collect();
    assert!(examples.is_empty(), "replay one with SEEDS=<seed>:\n{}", examples.join("\n"));
    let total = |count: fn(&Report) -> usize| reports.iter().map(|(_, report)| count(report)).sum::<usize>();
    let documents = total(|it| it.documents);
    let deliveries = total(|it| it.deliveries);
    let fingerprint = digest_parts(&Vec::from_iter(reports.iter().map(|(_, report)| report.fingerprint.as_str())));
    println!("{} seeds, {documents} documents, {deliveries} calls to receivers, trace {fingerprint}", reports.len());
    assert!(deliveries * 2 >= documents, "hardly anything was delivered");
    reports.into_iter().map(|(_, report)| report).collect()
}

/// A change that is meant to alter what is stored, rung or delivered puts the new trace in that file.
#[test]
fn the_traces_are_as_pinned() {
    let fingerprints: Vec<String> = (0..160).map(|seed| simulate(seed).fingerprint).collect();
    let trace = digest_parts(&[&fingerprints.concat()]);
    assert!(trace == include_str!("../../traces.txt").trim(), "traces.txt would now be:\n{trace}");
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..amount(10) {
        assert_eq!(simulate(seed).fingerprint, simulate(seed).fingerprint);
        assert_ne!(simulate(seed).fingerprint, simulate(seed + 1).fingerprint);
    }
}

/// Chance may miss a spot, so this strikes each call in turn that changes anything.
#[test]
fn one_fault_at_any_write_or_call_breaks_no_promise() {
    for fault in [Fault::CrashBefore, Fault::CrashAfter, Fault::LoseReply, Fault::RepeatedWrite, Fault::ThrottleAfter] {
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
