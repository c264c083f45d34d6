//! A day's readings in one file, and a backlog behind a rate.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use gridpost_ledger::Queue;
use gridpost_support::server::Response;
use gridpost_support::suppliers::{bundle_of, period, series};
use serde_json::{Value, json};

use super::Figure;
use super::function::Function;
use super::rig::{Rig, meter_id};
use super::splitting::{MEMORY_MB, SECONDS, SERIES, give_out, join_provider};

const BUCKET: &str = "billing-inbox";
const POINTS: usize = 20_000;
const POINTS_IN_A_DOCUMENT: usize = 200;
const QUARTER_HOURS: usize = 96;
const FORMATS: [&str; 2] = ["parquet", "csv"];

pub fn collecting(binary: &Path) -> Vec<Figure> {
    let rig = Rig::start(binary);
    let (stack, folder) = (&rig.example.stack, &rig.example.folder);
    let hub = join_provider(&rig);
    give_out(&rig, 1, POINTS);
    stack.create_bucket(BUCKET);
    for format in FORMATS {
        let interface = json!({ "channel": "s3", "bucket": BUCKET, "format": format, "collect": { "every": "1d" } });
        folder.write(&format!("receivers/{format}.json"), json!({ "interfaces": { "in": interface } }).to_string());
    }
    folder.route("owner_0", &[("MeteredData", "parquet/in"), ("MeteredData", "csv/in")]);
    stack.apply(folder);
    stack.aws(&["delete_mappings"]);

    let mut figures = Vec::new();
    let mut random = fastrand::Rng::with_seed(1);
    for (day, points) in [(10, POINTS / 10), (11, POINTS)] {
        for first in (0..points).step_by(POINTS_IN_A_DOCUMENT) {
            hub.post(&format!("{day}-{first}"), &document(day, first, &mut random));
        }
        rig.invoke(&rig.function("poll"), &json!({ "force": true }));
        drain(&rig, &rig.function("process"), &Queue::Inbound);
        for format in FORMATS {
            figures.extend(write_files(&rig, format, points));
        }
    }
    figures
}

/// Its values are random, so that they do not pack better than real ones.
fn document(day: u32, first: usize, random: &mut fastrand::Rng) -> String {
    let [start, end] = [day, day + 1].map(|day| format!("2026-03-{day}T23:00Z"));
    let series = (first..first + POINTS_IN_A_DOCUMENT).map(|number| {
        let readings = period(&start, &end, "PT15M", (1..=QUARTER_HOURS).map(|it| (it, random.usize(..5000))));
        series(&format!("s{number}"), &meter_id(SERIES + number), &readings)
    });
    bundle_of(&String::from_iter(series))
}

fn drain(rig: &Rig, function: &Function, queue: &Queue) {
    while let Some(event) = rig.receive(queue) {
        assert_eq!(function.invoke(&event), json!({ "batchItemFailures": [] }));
    }
}

/// Collects what waits for this format's receiver, and has its files sent at once.
fn write_files(rig: &Rig, format: &str, points: usize) -> Vec<Figure> {
    let stack = &rig.example.stack;
    let queue = Queue::Receiver(format.parse().unwrap());
    drain(rig, &rig.function("deliver"), &queue);
    let mut files = stack.json(&["messages", "--receiver", format, "--type", "gridpost.collected"]);
    files.retain(|file| file["state"] != "delivered");
    let ids = Vec::from_iter(files.iter().map(|file| file["message_id"].as_str().unwrap()));
    let deliver = rig.function("deliver");
    let mut slowest = Duration::ZERO;
    while let Some(id) = ids.iter().find(|id| stack.show(id)["code"] == "collecting") {
        stack.run(&["retry", id]).expect(0);
        let started = Instant::now();
        deliver.invoke(&rig.receive(&queue).unwrap());
        slowest = slowest.max(started.elapsed());
        drain(rig, &deliver, &queue);
    }
    let written = Vec::from_iter(ids.iter().map(|id| written_as(&stack.show(id))));
    let total = |key: &str| written.iter().map(|file| file[key].as_f64().unwrap()).sum::<f64>();
    assert_eq!(total("rows"), (points * QUARTER_HOURS) as f64);
    vec![
        Figure::new(format!("A day of {points} points as {format}: files"), [ids.len() as f64]),
        Figure::new("  MB", [total("size") / 1e6]),
        Figure::new("  seconds for the slowest", [slowest.as_secs_f64()]).at_most(SECONDS),
        Figure::new("  CPU seconds for all", [deliver.cpu_ms() / 1000.0]),
        Figure::new("  peak MB", [deliver.peak_memory_mb()]).at_most(MEMORY_MB),
    ]
}

fn written_as(file: &Value) -> Value {
    file["history"].as_array().unwrap().iter().find(|event| event["event"] == "written").unwrap().clone()
}

pub fn rate(binary: &Path) -> Vec<Figure> {
    let rig = Rig::start(binary);
    let (stack, folder) = (&rig.example.stack, &rig.example.folder);
    let mut figures = Vec::new();
    for (qos, a_second, count) in [("EO", 2, 60), ("EOIO", 2, 60), ("EO", 5, 150)] {
        folder.set("receivers/billing.json", "rate", json!(format!("{a_second}/s")));
        rig.use_qos(qos);
        stack.aws(&["delete_mappings"]);
        let calls = Arc::<Mutex<Vec<Instant>>>::default();
        let noted = calls.clone();
        rig.example.billing.answer_with(move |_| {
            noted.lock().unwrap().push(Instant::now());
            Response::new(200, "")
        });
        rig.post(0..count, 4000);
        rig.invoke(&rig.function("poll"), &json!({ "force": true }));
        drain(&rig, &rig.function("process"), &Queue::Inbound);
        drain(&rig, &rig.function("deliver"), &Queue::Receiver("billing".parse().unwrap()));

        let calls = calls.lock().unwrap();
        assert_eq!(calls.len(), count);
        let reached = (count - 1) as f64 / (calls[count - 1] - calls[0]).as_secs_f64();
        let within_a_second = |from: usize| calls[from..].partition_point(|at| (*at - calls[from]).as_secs() < 1);
        let most = (0..count).map(within_a_second).max().unwrap();
        let name = format!("{count} {qos} messages behind {a_second}/s: percent of the rate");
        figures.push(Figure::new(name, [100.0 * reached / f64::from(a_second)]).at_least(90.0));
        figures.push(Figure::new("  most calls within a second", [most as f64]).at_most(a_second.into()));
    }
    figures
}
