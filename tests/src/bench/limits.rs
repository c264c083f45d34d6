//! Memory at the largest sizes, the rate of fetching, and what a larger installation changes.

use std::path::Path;
use std::time::Duration;

use gridpost_domain::limits::MAX_MESSAGE_BYTES;
use gridpost_support::server::{RUNTIME, Response};
use serde_json::json;

use super::rig::{Chain, METERS, Rig, SMALL, meter_id};
use super::{Figure, Spread};
use crate::example::Example;

const GET_TIME: Duration = Duration::from_millis(200);
const WAVE: usize = 50;
const HELD: usize = 30;
const MAILBOXES: usize = 200;

pub fn memory(binary: &Path) -> Vec<Figure> {
    let rig = Rig::start(binary);
    let mut figures = Vec::new();
    // Conditions that hold, and that look at every node.
    let when = "//m:quantity > 6 and count(//m:Point[../m:resolution = 'PT5M']) > 0 and count(//node()) > 0";
    rig.example.folder.set("routes/enrx_org_004.json", "routes/0/when", json!(when));
    rig.example.stack.apply(&rig.example.folder);
    let lambda = aws_sdk_lambda::Client::new(&rig.example.stack.sdk);
    // The envelope counts towards the limit too.
    for (name, count, bytes) in [("one of 64 MiB", 1, MAX_MESSAGE_BYTES - 20_000), ("ten of 12 MB", 10, 12_000_000)] {
        let chain = rig.chain();
        rig.wave(&chain, 0..count, bytes);
        for (role, function) in Chain::ROLES.iter().zip(&chain.0) {
            let deployed =
                RUNTIME.block_on(lambda.get_function_configuration().function_name(format!("gridpost-{role}")).send());
            let figure = Figure::new(format!("Peak MB of {role}, {name}"), [function.peak_memory_mb()]);
            figures.push(figure.at_most(deployed.unwrap().memory_size.unwrap().into()));
        }
    }
    figures
}

pub fn fetching(binary: &Path) -> Vec<Figure> {
    let rig = Rig::start(binary);
    let poll = rig.function("poll");
    let hub = &rig.example.hub;
    hub.state().get_delay = GET_TIME;
    let share = |_| {
        let count = rig.post(0..200, SMALL).len();
        let started = std::time::Instant::now();
        assert_eq!(poll.invoke(&json!({ "force": true }))["polls"][0]["fetched"], count);
        assert_eq!(hub.state().most_gets_at_once, 2);
        100.0 * (GET_TIME * count as u32 / 2).as_secs_f64() / started.elapsed().as_secs_f64()
    };
    vec![Figure::new("Fetch rate, % of the hub's limit", (0..3).map(share)).at_least(90.0)]
}

/// One scheduled poll, with a cold process for each helper.
pub fn mailboxes(binary: &Path) -> Vec<Figure> {
    let rig = Rig::start(binary);
    let Example { hub, folder, stack, .. } = &rig.example;
    folder.add_mailboxes(MAILBOXES - 1, true);
    stack.apply(folder);
    hub.state().get_removes = false;
    hub.state().get_delay = GET_TIME;
    // The sample hub lists them in every mailbox.
    let count = rig.post(0..2, SMALL).len();
    rig.helpers.lock().unwrap().extend((0..MAILBOXES / 10).map(|_| rig.function("poll")));
    let started = std::time::Instant::now();
    let reply = rig.function("poll").invoke(&json!({}));
    let seconds = started.elapsed().as_secs_f64();
    let lines = reply["polls"].as_array().unwrap();
    assert_eq!(lines.iter().filter(|line| line["fetched"] == count).count(), MAILBOXES, "{reply}");
    let invocations = 1 + MAILBOXES / 10 - rig.helpers.lock().unwrap().len();
    vec![
        Figure::new("Seconds to poll 200 mailboxes of 2 messages", [seconds]).at_most(60.0),
        Figure::new("  invocations", [invocations as f64]),
    ]
}

/// Each change is made on top of the ones before it.
pub fn scale(binary: &Path) -> Vec<Figure> {
    let rig = Rig::start(binary);
    let chain = rig.chain();
    let example = &rig.example;
    let folder = &rig.example.folder;
    let stuck = meter_id(METERS - 1);
    example.billing.answer_with(move |call| {
        Response::new(if call.header("gridpost-queue-name") == stuck { 400 } else { 200 }, "")
    });
    let hold = |count| {
        rig.post(std::iter::repeat_n(METERS - 1, count), SMALL);
        rig.carry(&chain);
    };
    let per_message = |count: usize| {
        example.stack.apply(folder);
        rig.wave(&chain, 0..1, SMALL);
        let wave = |_| {
            let before = chain.cpu_ms();
            let _ = rig.usage();
            rig.wave(&chain, 0..count, SMALL);
            ((chain.cpu_ms() - before) / count as f64, rig.usage().calls.values().sum::<usize>() as f64 / count as f64)
        };
        let (cpu, calls): (Vec<f64>, Vec<f64>) = (0..if count == WAVE { 3 } else { 1 }).map(wave).unzip();
        [("CPU ms", cpu), ("AWS calls", calls)]
    };
    hold(HELD);
    let base = per_message(WAVE);
    let mut figures: Vec<Figure> = base
        .iter()
        .map(|(what, values)| Figure::new(format!("{what} per EOIO message, all functions"), values.clone()))
        .collect();
    let mut compare = |name: &str, count| {
        for ((what, values), (_, before)) in per_message(count).into_iter().zip(&base) {
            let before = Spread::of(before.clone()).median;
            let shares = values.into_iter().map(|value| 100.0 * value / before);
            figures.push(Figure::new(format!("  % of {what} with ten times the {name}"), shares).at_most(120.0));
        }
    };

    for name in (0..18).map(|number| format!("tenant_{number}")) {
        let listed =
            folder.read("service.toml").replace("ewx_namespaces = [", &format!("ewx_namespaces = ['{name}', "));
        folder.write("service.toml", format!("{listed}\n[namespaces.{name}]\nconfig_set = 'allocation'\n"));
        folder.route(&name, &[("MeasurementSeriesNotification", "archive/raw")]);
    }
    compare("namespaces", WAVE);
    folder.write("datasources/enrx_org_004.csv", (0..10 * METERS).map(|it| meter_id(it) + "\n").collect::<String>());
    compare("datasources", WAVE);
    hold(9 * HELD);
    compare("held backlog", WAVE);
    compare("messages", 10 * WAVE);
    figures
}
