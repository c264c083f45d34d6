//! `process` beside the Python baseline. Both work on the same messages, which are put back before each round.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use gridpost_domain::MessageId;
use gridpost_ledger::sort_key::{sortable, start_of};
use gridpost_ledger::{AckJob, Expect, FRESH_SECTION, Item, Message, PointEntry, Queue, Write, decode};
use gridpost_runtime::ports::{Clock, Ledger, Query, SystemClock};
use gridpost_support::project_root;
use gridpost_support::server::RUNTIME;
use serde_json::{Value, json};

use super::Figure;
use super::function::Function;
use super::rig::{Rig, SMALL, meter_id};

const ROUNDS: usize = 9;

/// Messages that have been fetched and not yet processed.
struct Batch<'a> {
    rig: &'a Rig,
    table: gridpost_aws::Table,
    ids: Vec<MessageId>,
    items: Vec<Item>,
    event: Value,
}

impl<'a> Batch<'a> {
    fn fetch(rig: &'a Rig, count: usize, bytes: usize) -> Self {
        let ids = rig.post(0..count, bytes);
        rig.function("poll").invoke(&json!({ "force": true }));
        let table = rig.table();
        let mut batch = Self { rig, table, ids, items: Vec::new(), event: rig.receive(&Queue::Inbound).unwrap() };
        batch.items = batch.read();
        batch
    }

    fn read(&self) -> Vec<Item> {
        let keys: Vec<_> = self.ids.iter().copied().map(Message::key_of).collect();
        RUNTIME.block_on(self.table.get(&keys)).unwrap().into_iter().flatten().collect()
    }

    /// Removes them from the index by point.
    fn take_entries(&self) -> Value {
        let mut entries = Vec::new();
        for number in 0..self.ids.len() {
            let query = Query::first(PointEntry::partition(&meter_id(number).into()), 10);
            for item in RUNTIME.block_on(self.table.query(&query)).unwrap() {
                entries.push(json!([item.key.sort, decode::<PointEntry>(&item).unwrap()]));
                RUNTIME.block_on(self.table.commit(vec![Write::Delete(item.key, Expect::Anything)])).unwrap();
            }
        }
        assert_eq!(entries.len(), self.ids.len());
        entries.into()
    }

    /// Puts the messages back, and returns all that two correct runs must agree on.
    fn undo(&self) -> Value {
        let stack = &self.rig.example.stack;
        let bucket = &self.rig.resources.data_bucket;
        let mut records = Vec::new();
        for (key, text) in stack.objects(bucket, "records/") {
            records.push(serde_json::from_str::<Value>(&text).unwrap());
            RUNTIME
                .block_on(aws_sdk_s3::Client::new(&stack.sdk).delete_object().bucket(bucket).key(key).send())
                .unwrap();
        }
        assert_eq!(records.len(), self.ids.len());
        let standing = |item: &Item| {
            let message: Message = decode(item).unwrap();
            let events: Vec<_> = message.history().iter().map(|event| &event.happened).collect();
            let is_owed = AckJob::inline_in(&message).is_some();
            json!([
                json!(message)["stage"],
                message.pair(),
                message.ack_state(),
                is_owed,
                events,
                item.index.as_ref().unwrap().summary
            ])
        };
        let mut calls = self.rig.usage().calls;
        // We also ring after each second, so the number depends on the emulator's speed.
        assert!(calls.remove("SendMessageBatch") >= Some(2));
        let outcome =
            json!([records, [self.read().iter().map(standing).collect::<Value>(), self.take_entries()], calls]);
        let messages = self.items.iter().map(|item| Write::Put(as_just_fetched(item), Expect::Anything));
        RUNTIME.block_on(self.table.commit(messages.collect())).unwrap();
        outcome
    }

    /// The CPU for one message, in each round after a first that warms up, for each of the two.
    fn measure(&self, functions: &[Function; 2]) -> [Vec<f64>; 2] {
        let mut times = [Vec::new(), Vec::new()];
        for round in 0..=ROUNDS {
            let [ours, theirs] = [0, 1].map(|side| {
                let before = functions[side].cpu_ms();
                let _ = self.rig.usage();
                functions[side].invoke(&self.event);
                times[side].extend((round > 0).then(|| (functions[side].cpu_ms() - before) / self.ids.len() as f64));
                self.undo()
            });
            assert!(ours[0] == theirs[0], "the records differ");
            assert_eq!(ours[1], theirs[1], "the ledger differs");
            assert!(round == 0 || ours[2] == theirs[2], "the calls differ: {} and {}", ours[2], theirs[2]);
        }
        times
    }
}

/// With an entry that stays fresh for the next round.
fn as_just_fetched(item: &Item) -> Item {
    let mut item = item.clone();
    let sort = &mut item.index.as_mut().unwrap().key.sort;
    let (_, id) = sort.rsplit_once('#').unwrap();
    *sort = format!("{}{}#{id}", start_of(FRESH_SECTION), sortable(SystemClock.now() + Duration::from_secs(29)));
    item
}

fn launch(rig: &Rig, side: usize) -> Function {
    let mut python = Command::new(project_root().join(".tools/baseline/bin/python"));
    python.current_dir(project_root().join("tests/baseline")).args(["-m", "awslambdaric", "process.handler"]);
    if side == 0 { rig.function("process") } else { rig.launch("process", &mut python) }
}

pub fn run(binary: &Path) -> Vec<Figure> {
    let rig = Rig::start(binary);
    rig.use_qos("EO");
    let functions = [0, 1].map(|side| launch(&rig, side));
    let [ours, theirs] = Batch::fetch(&rig, 10, SMALL).measure(&functions);
    let [our_peak, their_peak] = functions.each_ref().map(Function::peak_memory_mb);
    let mut figures = vec![
        Figure::new("CPU ms per 40 KB message in process", ours).beside(theirs, 25),
        Figure::new("Peak MB of process at 40 KB", [our_peak]).beside([their_peak], 50),
    ];
    for (name, bytes, cpu_goal, memory_goal) in [("1.2 MB", 1_200_000, 30, 50), ("12 MB", 12_000_000, 35, 40)] {
        let functions = [0, 1].map(|side| launch(&rig, side));
        let [ours, theirs] = Batch::fetch(&rig, 1, bytes).measure(&functions);
        let [our_peak, their_peak] = functions.each_ref().map(Function::peak_memory_mb);
        figures.push(Figure::new(format!("CPU ms per {name} message in process"), ours).beside(theirs, cpu_goal));
        figures
            .push(Figure::new(format!("Peak MB of process at {name}"), [our_peak]).beside([their_peak], memory_goal));
    }

    let first = Batch::fetch(&rig, 1, SMALL);
    let cold_start = |side| {
        let started = Instant::now();
        let function = launch(&rig, side);
        function.invoke(&first.event);
        let times = (started.elapsed().as_secs_f64() * 1e3, function.cpu_ms());
        first.undo();
        times
    };
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..ROUNDS).map(|_| (cold_start(0), cold_start(1))).unzip();
    figures
        .push(Figure::new("Cold start, CPU ms", ours.iter().map(|it| it.1)).beside(theirs.iter().map(|it| it.1), 10));
    figures.push(
        Figure::new("Cold start, ms with the emulator's", ours.iter().map(|it| it.0))
            .beside(theirs.iter().map(|it| it.0), 10),
    );
    figures
}
