//! What it takes `process` to split a large bundle, and to carry out each part.

use std::fmt::Write;
use std::path::Path;
use std::time::Instant;

use gridpost_ledger::Queue;
use gridpost_support::hub::SampleHub;
use gridpost_support::suppliers::{CONFIG_SET, SCHEDULES, bundle_of, period, series};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::Figure;
use super::rig::{Rig, meter_id};
use crate::suppliers;

pub(super) const SERIES: usize = 1500;
/// Quarter hours. With these, 1,500 series are about 50 MB.
const POINTS: usize = 452;
pub(super) const MEMORY_MB: f64 = 1536.0;
/// Two thirds of the default `WorkerTimeoutSeconds`.
pub(super) const SECONDS: f64 = 40.0;

/// Every hundredth point changes hands in the middle of its series.
pub(super) fn give_out(rig: &Rig, owners: usize, series: usize) {
    let folder = &rig.example.folder;
    let names = Vec::from_iter((0..owners).map(|number| format!("owner_{number}")));
    let mut files = vec!["datasource_id,valid_from,valid_to\n".to_owned(); owners];
    for number in 0..series {
        let id = meter_id(SERIES + number);
        let switch = if number % 100 == 0 { "2026-03-01" } else { "" };
        writeln!(files[number % owners], "{id},,{switch}").unwrap();
        if !switch.is_empty() {
            writeln!(files[(number + 1) % owners], "{id},{switch},").unwrap();
        }
    }
    for (name, file) in names.iter().zip(files) {
        if !folder.path(&format!("routes/{name}.json")).exists() {
            let listed = folder.read("service.toml").replacen('[', &format!("['{name}', "), 1);
            folder.write("service.toml", format!("{listed}\n[namespaces.{name}]\nconfig_set = 'metered'\n"));
            folder.write(&format!("routes/{name}.json"), r#"{ "routes": [], "on_no_receiver": "ignore" }"#);
        }
        folder.write(&format!("datasources/{name}.csv"), file);
    }
    folder.set(SCHEDULES, "schedules/1/namespaces/0/owner_namespace_ids", json!(names));
}

pub(super) fn bundle(count: usize) -> String {
    let start: Timestamp = "2026-02-26T23:00Z".parse().unwrap();
    let [start, end] =
        [start, start + SignedDuration::from_mins(15 * POINTS as i64)].map(|it| it.strftime("%FT%RZ").to_string());
    let readings = period(&start, &end, "PT15M", (1..=POINTS).map(|position| (position, 100_000 + position * 37)));
    bundle_of(&String::from_iter((0..count).map(|it| series(&format!("s{it}"), &meter_id(SERIES + it), &readings))))
}

pub(super) fn join_provider(rig: &Rig) -> SampleHub {
    let hub = suppliers::join(&rig.example);
    let folder = &rig.example.folder;
    folder.allow_made_up_documents();
    folder.remove_rules();
    folder.remove_questions();
    hub.state().get_removes = true;
    folder.set("connections/provider.json", "max_lists_per_minute", json!(1000));
    folder.set(CONFIG_SET, "message_types/MeteredData/qos", json!("EO"));
    hub
}

pub fn run(binary: &Path) -> Vec<Figure> {
    let rig = Rig::start(binary);
    let mut figures = Vec::new();
    let hub = join_provider(&rig);
    let folder = &rig.example.folder;
    let stack = &rig.example.stack;
    for (name, by, owners, count, parts) in [
        ("1 owner, so not split", "namespace", 1, SERIES, 0),
        ("5 owners, a tenth of the size", "namespace", 5, SERIES / 10, 5),
        ("5 owners", "namespace", 5, SERIES, 5),
        ("by point, a tenth of the size", "datasource", 5, SERIES / 10, 152),
        ("by point", "datasource", 5, SERIES, 1515),
        ("50 owners", "namespace", 50, SERIES, 50),
    ] {
        give_out(&rig, owners, SERIES);
        folder.set(CONFIG_SET, "message_types/MeteredData/split/by", json!(by));
        stack.run(&["apply", folder.root(), "--rewrite-owners", "--max-removals", &SERIES.to_string()]).expect(0);
        stack.aws(&["delete_mappings"]);
        let document = bundle(count);
        hub.post(name, &document);
        rig.invoke(&rig.function("poll"), &json!({ "force": true }));
        let splitter = rig.function("process");
        let worker = rig.function("process");
        let started = Instant::now();
        splitter.invoke(&rig.receive(&Queue::Inbound).unwrap());
        let seconds = started.elapsed().as_secs_f64();
        while let Some(event) = rig.receive(&Queue::Inbound) {
            worker.invoke(&event);
        }
        let shown = stack.show(name);
        assert_eq!(shown["parts"].as_array().unwrap().iter().filter(|part| part["state"] == "stored").count(), parts);
        assert_eq!(shown["state"], if parts == 0 { "stored" } else { "split" });
        figures.extend([
            Figure::new(format!("Split {:.1} MB, {name}: seconds", document.len() as f64 / 1e6), [seconds])
                .at_most(SECONDS),
            Figure::new("  CPU seconds", [splitter.cpu_ms() / 1000.0]),
            Figure::new("  peak MB", [splitter.peak_memory_mb()]).at_most(MEMORY_MB),
            Figure::new("  CPU seconds for the parts", [worker.cpu_ms() / 1000.0]),
            Figure::new("  peak MB for the parts", [worker.peak_memory_mb()]).at_most(MEMORY_MB),
        ]);
    }
    figures
}
