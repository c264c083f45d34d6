//! Counted requests at us-east-1's prices.

use std::path::Path;

use serde_json::json;

use super::Figure;
use super::meter::Usage;
use super::rig::{Rig, SMALL};

const WAVE: usize = 100;
const WAVES: usize = 3;
const MINUTES_IN_A_MONTH: f64 = 30.0 * 24.0 * 60.0;
const DOLLARS_A_MONTH_FOR_AN_IDLE_MAPPING: f64 = 0.32;
/// Lambda gives a whole processor at this size, and a share of one below it.
const GB_FOR_A_PROCESSOR: f64 = 1769.0 / 1024.0;

/// Dollars for a million times this usage.
fn dollars(usage: &Usage, invocations: usize, cpu_ms: f64) -> [(&'static str, f64); 7] {
    [
        ("S3 puts", usage.s3_puts * 5.0),
        ("S3 gets", usage.s3_gets * 0.4),
        ("table writes", usage.table_writes * 0.625),
        ("index writes", usage.index_writes * 0.625),
        ("table reads", usage.reads * 0.125),
        ("SQS", usage.sqs_requests * 0.5),
        ("Lambda", invocations as f64 * 0.2 + cpu_ms / 1000.0 * GB_FOR_A_PROCESSOR * 13.3),
    ]
}

pub fn run(binary: &Path) -> Vec<Figure> {
    let (rig, mut figures, mut largest) = (Rig::start(binary), Vec::new(), 0);
    let chain = rig.chain();
    for (name, qos, queue_names, goal) in
        [("EO", "EO", WAVE, 35.0), ("EOIO", "EOIO", WAVE, 55.0), ("EOIO on 5 queue names", "EOIO", 5, 55.0)]
    {
        rig.use_qos(qos);
        rig.wave(&chain, 0..1, SMALL);
        let mut wave = |_| {
            let (cpu_before, ..) = (chain.cpu_ms(), rig.usage(), rig.invocations.take());
            rig.wave(&chain, (0..WAVE).map(|number| number % queue_names), SMALL);
            let usage = rig.usage();
            largest = usage.largest_message_item.max(largest);
            dollars(&usage, rig.invocations.take(), chain.cpu_ms() - cpu_before)
                .map(|(part, sum)| (part, sum / WAVE as f64))
        };
        let waves: Vec<_> = (0..WAVES).map(&mut wave).collect();
        let totals = waves.iter().map(|parts| parts.iter().map(|(_, dollars)| dollars).sum());
        figures.push(Figure::new(format!("$ per million, {name}"), totals).at_most(goal));
        for (index, (part, _)) in waves[0].iter().enumerate() {
            figures.push(Figure::new(format!("  {name}: {part}"), waves.iter().map(|parts| parts[index].1)));
        }
    }
    figures.push(Figure::new("Bytes in the largest message item", [largest as f64]));

    let (poll, sweep) = (&chain.0[0], rig.function("sweep"));
    let minute = |_| {
        let (cpu_before, _) = (poll.cpu_ms() + sweep.cpu_ms(), rig.usage());
        poll.invoke(&json!({ "force": true }));
        sweep.invoke(&json!({}));
        let parts = dollars(&rig.usage(), 2, poll.cpu_ms() + sweep.cpu_ms() - cpu_before);
        // Inbound, acknowledgements and the example's two receivers.
        parts.iter().map(|(_, dollars)| dollars / 1e6 * MINUTES_IN_A_MONTH).sum::<f64>()
            + 4.0 * DOLLARS_A_MONTH_FOR_AN_IDLE_MAPPING
    };
    figures.push(Figure::new("$ a month for the idle example", (0..=WAVES).map(minute).skip(1)));
    figures
}
