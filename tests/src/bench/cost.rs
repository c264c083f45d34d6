//! Counted requests at us-east-1's prices.

use std::path::Path;

use gridpost_domain::MessageId;
use gridpost_ledger::{Message, Transaction, decode};
use gridpost_runtime::ports::Ledger;
use gridpost_simulation::altered;
use gridpost_support::documents::measurements;
use gridpost_support::server::RUNTIME;
use serde_json::json;

use super::Figure;
use super::meter::Usage;
use super::rig::{Chain, Rig, SMALL, meter_id};

const WAVE: usize = 100;
const WAVES: usize = 3;
const STILL_LISTED: usize = 10_000;
const MINUTES_IN_A_MONTH: f64 = 30.0 * 24.0 * 60.0;
const DOLLARS_A_MONTH_FOR_AN_IDLE_MAPPING: f64 = 0.32;
/// Lambda gives a whole processor at this size, and a share of one below it.
const GB_FOR_A_PROCESSOR: f64 = 1769.0 / 1024.0;

/// Dollars for a million times this usage.
fn dollars(usage: &Usage, invocations: usize, cpu_ms: f64) -> Bill {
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

/// Its name, its QoS, on how many queue names, whether it stores records, and the dollars that it should not pass.
type Case = (&'static str, &'static str, usize, bool, f64);

const CASES: [Case; 4] = [
    ("EO", "EO", WAVE, true, 23.0),
    ("EOIO", "EOIO", WAVE, true, 30.0),
    ("EOIO on 5 queue names", "EOIO", 5, true, 40.0),
    ("EO with no record", "EO", WAVE, false, 18.0),
];

type Bill = [(&'static str, f64); 7];

fn for_requests(bill: &Bill) -> f64 {
    bill.iter().filter(|(part, _)| *part != "Lambda").map(|(_, dollars)| dollars).sum()
}

struct Till<'a> {
    rig: &'a Rig,
    chain: Chain,
    largest_item: usize,
}

impl Till<'_> {
    fn set_up(&self, (_, qos, _, stores_records, _): Case) {
        let pair = if stores_records { "billing/readings" } else { "billing/documents" };
        self.rig.example.folder.route("enrx_org_004", &[("MeasurementSeriesNotification", pair)]);
        self.rig.set_on_type("store_record", json!(stores_records));
        self.rig.use_qos(qos);
        self.rig.wave(&self.chain, 0..1, SMALL);
    }

    /// For each message of one wave, or for a poll that finds none.
    fn bill(&mut self, count: usize, queue_names: usize) -> Bill {
        let rig = self.rig;
        let chain = &self.chain;
        let (cpu_before, ..) = (chain.cpu_ms(), rig.usage(), rig.invocations.take());
        rig.wave(chain, (0..count).map(|number| number % queue_names), SMALL);
        let usage = rig.usage();
        self.largest_item = usage.largest_message_item.max(self.largest_item);
        let bill = dollars(&usage, rig.invocations.take(), chain.cpu_ms() - cpu_before);
        bill.map(|(part, sum)| (part, sum / count.max(1) as f64))
    }
}

/// As if the hub had given these long ago: it still lists them, and the ledger has them as it has `model`.
fn keep_listed(rig: &Rig, model: MessageId) {
    let table = rig.table();
    let hub = &rig.example.hub;
    let document = measurements("old", &meter_id(0), 1);
    let stored = RUNTIME.block_on(table.get(&[Message::key_of(model)])).unwrap().remove(0).unwrap();
    let model: Message = decode(&stored).unwrap();
    hub.state().get_removes = false;
    for _ in 0..STILL_LISTED / 100 {
        let mut transaction = Transaction::default();
        for hub_id in (0..100).map(|_| uuid::Uuid::new_v4().to_string()) {
            hub.post(&hub_id, &document);
            transaction.save(&altered(&model, json!({ "id": MessageId::from_hub(&"mmc".parse().unwrap(), &hub_id) })));
        }
        RUNTIME.block_on(table.commit(transaction.effects.writes.into_values().collect())).unwrap();
    }
}

pub fn run(binary: &Path) -> Vec<Figure> {
    let rig = Rig::start(binary);
    let mut figures = Vec::new();
    let mut plain = Vec::new();
    let mut till = Till { rig: &rig, chain: rig.chain(), largest_item: 0 };
    for case @ (name, _, queue_names, _, goal) in CASES {
        till.set_up(case);
        let waves = Vec::from_iter((0..WAVES).map(|_| till.bill(WAVE, queue_names)));
        let total = Figure::new(format!("$ per million in requests, {name}"), waves.iter().map(for_requests));
        plain.push(total.gridpost.median);
        figures.push(total.at_most(goal));
        for (index, (part, _)) in waves[0].iter().enumerate() {
            figures.push(Figure::new(format!("  {name}: {part}"), waves.iter().map(|parts| parts[index].1)));
        }
        let alone = (0..WAVES).map(|_| for_requests(&till.bill(1, 1)) - for_requests(&till.bill(0, 1)));
        figures.push(Figure::new(format!("  {name}: alone, beyond an idle poll"), alone));
    }
    figures.push(Figure::new("Bytes in the largest message item", [till.largest_item as f64]).at_most(1024.0));
    figures.push(idle_month(&rig, &till.chain));

    let model = rig.post(0..1, SMALL)[0];
    rig.carry(&till.chain);
    keep_listed(&rig, model);
    for (case @ (name, _, queue_names, ..), plain) in CASES.into_iter().zip(plain) {
        till.set_up(case);
        // A wave pays for reading the one before it again, so the first does not count.
        let shares = (0..2).map(|_| 100.0 * for_requests(&till.bill(WAVE, queue_names)) / plain).skip(1);
        figures.push(Figure::new(format!("% with 10,000 still listed, {name}"), shares).at_most(110.0));
    }
    let idle_poll = |_| {
        let _ = rig.usage();
        till.chain.0[0].invoke(&json!({ "force": true }));
        rig.usage().reads
    };
    figures.push(Figure::new("Read units of an idle poll of those", (0..=WAVES).map(idle_poll).skip(1)).at_most(30.0));
    figures
}

fn idle_month(rig: &Rig, chain: &Chain) -> Figure {
    let poll = &chain.0[0];
    let sweep = rig.function("sweep");
    let minute = |_| {
        let cpu_before = poll.cpu_ms() + sweep.cpu_ms();
        let _ = rig.usage();
        poll.invoke(&json!({ "force": true }));
        sweep.invoke(&json!({}));
        let parts = dollars(&rig.usage(), 2, poll.cpu_ms() + sweep.cpu_ms() - cpu_before);
        // Inbound, acknowledgements and the example's two receivers.
        parts.iter().map(|(_, dollars)| dollars / 1e6 * MINUTES_IN_A_MONTH).sum::<f64>()
            + 4.0 * DOLLARS_A_MONTH_FOR_AN_IDLE_MAPPING
    };
    Figure::new("$ a month for the idle example", (0..=WAVES).map(minute).skip(1))
}
