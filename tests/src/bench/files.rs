//! Files from a bucket: many small ones, many that stay, and a zipped bundle.

use std::path::Path;
use std::time::Instant;

use gridpost_ledger::Queue;
use gridpost_simulation::archives::zip_of;
use gridpost_support::suppliers::SCHEDULES;
use serde_json::{Value, json};

use super::Figure;
use super::documents::Documents;
use super::function::Function;
use super::rig::{METERS, Rig, SMALL, meter_id};
use super::splitting::{MEMORY_MB, SECONDS, bundle, give_out, join_provider};

const BUCKET: &str = "partner-drop";
const FILES: usize = 1200;
/// They make a bundle of 60 MB.
const SERIES: usize = 1800;
const OWNERS: usize = 5;

pub fn run(binary: &Path) -> Vec<Figure> {
    let rig = Rig::start(binary);
    rig.example.stack.create_bucket(BUCKET);
    let mut figures = zipped_bundles(&rig);
    figures.extend(small_files(&rig));
    figures
}

fn connection(prefix: &str, after: &str) -> Value {
    json!({ "protocol": "s3", "bucket": BUCKET, "prefix": prefix, "after": after })
}

fn apply(rig: &Rig) {
    rig.example.stack.apply(&rig.example.folder);
    rig.example.stack.aws(&["delete_mappings"]);
}

/// Returns the number of files that it took.
fn poll_once(poll: &Function, schedule: &str) -> usize {
    let lines = poll.invoke(&json!({ "force": true, "schedule": schedule }))["polls"].take();
    assert_eq!(lines[0]["errors"], json!([]), "{lines}");
    lines[0]["fetched"].as_u64().unwrap() as usize
}

fn small_files(rig: &Rig) -> Vec<Figure> {
    let mut documents = Documents::new();
    let mut figures = Vec::new();
    for after in ["delete", "keep"] {
        rig.example.folder.add_polled(after, connection(&format!("{after}/"), after));
        apply(rig);
        for number in 0..FILES {
            let document = documents.next(&meter_id(number % METERS), SMALL);
            rig.example.stack.put_object(BUCKET, &format!("{after}/{number:05}.xml"), document);
        }
        let poll = rig.function("poll");
        rig.usage();
        let started = Instant::now();
        let mut taken = 0;
        while taken < FILES {
            taken += poll_once(&poll, after);
        }
        let seconds = started.elapsed().as_secs_f64();
        let calls: usize = rig.usage().calls.values().sum();
        figures.extend([
            Figure::new(format!("{FILES} files of 40 KB, {after}: files a second"), [FILES as f64 / seconds]),
            Figure::new("  CPU ms for each", [poll.cpu_ms() / FILES as f64]),
            Figure::new("  calls to AWS for each", [calls as f64 / FILES as f64]),
        ]);
        assert_eq!(poll_once(&poll, after), 0);
        figures.push(Figure::new("  calls of the next poll", [rig.usage().calls.values().sum::<usize>() as f64]));
    }
    figures
}

fn zipped_bundles(rig: &Rig) -> Vec<Figure> {
    let stack = &rig.example.stack;
    let folder = &rig.example.folder;
    let _hub = join_provider(rig);
    folder.write("connections/bundles.json", connection("bundles/", "delete").to_string());
    folder.set(SCHEDULES, "schedules/1/connection_id", json!("bundles"));
    give_out(rig, OWNERS, SERIES);
    apply(rig);
    let mut figures = Vec::new();
    for count in [SERIES / 10, SERIES] {
        let document = bundle(count);
        let name = format!("{count}.zip");
        let archive = zip_of([("bundle.xml", &document)]);
        let sizes = format!("{:.1} MB, zipped to {:.1}", document.len() as f64 / 1e6, archive.len() as f64 / 1e6);
        stack.put_object(BUCKET, &format!("bundles/{name}"), archive);
        let [poll, process] = ["poll", "process"].map(|role| rig.function(role));
        let started = Instant::now();
        assert_eq!(poll_once(&poll, "bundles"), 1);
        while let Some(event) = rig.receive(&Queue::Inbound) {
            process.invoke(&event);
        }
        let seconds = started.elapsed().as_secs_f64();
        let file = stack.show(stack.show(&name)["files"][0]["message_id"].as_str().unwrap());
        assert_eq!(file["parts"].as_array().unwrap().iter().filter(|part| part["state"] == "stored").count(), OWNERS);
        figures.extend([
            Figure::new(format!("A bundle of {sizes}: seconds until its parts are stored"), [seconds]).at_most(SECONDS),
            Figure::new("  CPU seconds of poll", [poll.cpu_ms() / 1000.0]),
            Figure::new("  peak MB of poll", [poll.peak_memory_mb()]),
            Figure::new("  CPU seconds of process", [process.cpu_ms() / 1000.0]),
            Figure::new("  peak MB of process", [process.peak_memory_mb()]).at_most(MEMORY_MB),
        ]);
    }
    figures
}
