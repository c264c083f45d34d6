//! What the requests for a million messages cost, for types with `expect` and no `identity`.

use std::path::Path;

use gridpost_domain::MessageId;
use gridpost_ledger::{Message, Transaction, decode};
use gridpost_runtime::ports::Ledger;
use gridpost_simulation::altered;
use gridpost_support::documents::measurements;
use gridpost_support::server::RUNTIME;
use serde_json::json;

use super::Figure;
use super::rig::{Rig, SMALL, meter_id};
use super::till::{Till, WAVE};

const WAVES: usize = 3;
const STILL_LISTED: usize = 10_000;
const POINT: &str = "/*/m:Measurement_Series/m:MarketEvaluationPoint/m:mRID";

struct Case {
    name: &'static str,
    qos: &'static str,
    has_five_queue_names: bool,
    stores_records: bool,
    most_dollars: f64,
}

const EO: Case = Case { name: "EO", qos: "EO", has_five_queue_names: false, stores_records: true, most_dollars: 22.0 };
const EOIO: Case = Case { name: "EOIO", qos: "EOIO", most_dollars: 29.0, ..EO };
const CASES: [Case; 4] = [
    EO,
    EOIO,
    Case { name: "EOIO on 5 queue names", has_five_queue_names: true, most_dollars: 40.0, ..EOIO },
    Case { name: "EO with no record", stores_records: false, most_dollars: 17.0, ..EO },
];

impl Case {
    fn set_up(&self, till: &mut Till<'_>) {
        let rig = till.rig;
        let pair = if self.stores_records { "billing/readings" } else { "billing/documents" };
        rig.example.folder.route("enrx_org_004", &[("MeasurementSeriesNotification", pair)]);
        rig.set_on_type("store_record", json!(self.stores_records));
        let one_of_five = format!("string(number(substring({POINT}, 17, 1)) mod 5)");
        rig.set_on_type("queue_name", json!({ "xpath": if self.has_five_queue_names { &one_of_five } else { POINT } }));
        rig.use_qos(self.qos);
        till.wave(1);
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
    rig.restore_on_type("expect");
    let mut figures = Vec::new();
    let mut plain = Vec::new();
    let mut till = Till::new(&rig);
    for case @ Case { name, .. } in &CASES {
        case.set_up(&mut till);
        let waves = Vec::from_iter((0..WAVES).map(|_| till.wave(WAVE).charges));
        let total = Figure::new(format!("$ per million in requests, {name}"), waves.iter().map(|it| it.for_requests()));
        plain.push(total.gridpost.median);
        figures.push(total.at_most(case.most_dollars));
        for (index, (part, _)) in waves[0].requests.iter().enumerate() {
            figures.push(Figure::new(format!("  {name}: {part}"), waves.iter().map(|it| it.requests[index].1)));
        }
        figures.push(Figure::new(format!("  {name}: Lambda, on top"), waves.iter().map(|it| it.lambda)));
        let alone = (0..WAVES).map(|_| till.wave(1).charges.for_requests() - till.wave(0).charges.for_requests());
        figures.push(Figure::new(format!("  {name}: alone, beyond an idle poll"), alone));
    }
    figures.push(Figure::new("Bytes in the largest message item", [till.largest_item as f64]).at_most(1024.0));

    let model = rig.post(0..1, SMALL)[0];
    rig.carry(&till.chain);
    keep_listed(&rig, model);
    EO.set_up(&mut till);
    // A wave pays for reading the one before it again, so the first does not count.
    let shares = (0..2).map(|_| 100.0 * till.wave(WAVE).charges.for_requests() / plain[0]).skip(1);
    figures.push(Figure::new("% with 10,000 still listed, EO", shares).at_most(110.0));
    let idle_poll = |_| {
        let _ = rig.usage();
        till.chain.0[0].invoke(&json!({ "force": true }));
        rig.usage().reads
    };
    figures.push(Figure::new("Read units of an idle poll of those", (0..=WAVES).map(idle_poll).skip(1)).at_most(30.0));
    figures
}
