//! The deployed functions under fire: processes are killed, queues are purged, and hub and receivers fail or hang.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use gridpost_simulation::between;
use gridpost_support::documents::measurements;
use gridpost_support::hub::{Call, fault};
use gridpost_support::receiver::SampleReceiver;
use gridpost_support::server::{RUNTIME, Response};
use serde_json::json;

use crate::example::Example;
use crate::stack::LocalStack;

const RECEIVERS: usize = 3;
/// From one process to one peer.
const CALLS_AT_ONCE: usize = 5;
/// Past the time-out of 2 s that hub and receivers are configured with.
const HANG: Duration = Duration::from_secs(3);
const PAUSE_BETWEEN_BLOWS: Duration = Duration::from_secs(8);
const GIVE_UP_WITHOUT_PROGRESS: Duration = Duration::from_secs(300);

#[derive(Debug, Default)]
pub struct Outcome {
    pub expected: usize,
    pub lost: usize,
    pub out_of_order: usize,
    pub repeated_under_same_key: usize,
    pub repeated_under_another_key: usize,
    /// Deliveries and acknowledgements that came again although the call before had got a prompt yes.
    pub repeated_after_a_yes: usize,
    pub unacknowledged: usize,
    pub processes_killed: usize,
    pub queues_purged: usize,
    pub calls_spoiled: usize,
}

impl Outcome {
    pub fn is_sound(&self) -> bool {
        self.lost + self.out_of_order + self.repeated_under_another_key + self.unacknowledged == 0
            && self.repeated_after_a_yes <= self.repeats_allowed()
    }

    /// Only a kill loses a yes.
    pub fn repeats_allowed(&self) -> usize {
        self.processes_killed * CALLS_AT_ONCE
    }
}

struct Run {
    example: Example,
    receivers: Vec<SampleReceiver>,
    messages: usize,
    queue_names: usize,
    /// The calls that a peer took and did not answer in time.
    hangs: Arc<AtomicUsize>,
}

fn meter(queue: usize) -> String {
    format!("8716871200001{queue:04}1")
}

/// Each queue name goes to one receiver, and every fifth to the next one too.
fn receivers_of(queue: usize) -> Vec<usize> {
    if queue.is_multiple_of(5) { vec![queue % RECEIVERS, (queue + 1) % RECEIVERS] } else { vec![queue % RECEIVERS] }
}

pub fn run(
    name: &str,
    messages: usize,
    queue_names: usize,
    seed: u64,
    report_progress: &dyn Fn(usize, usize),
) -> Outcome {
    let receivers = (0..RECEIVERS).map(|_| SampleReceiver::start(None)).collect();
    let run = Run {
        example: Example::on(LocalStack::for_test(name)),
        receivers,
        messages,
        queue_names,
        hangs: Arc::default(),
    };
    run.configure();
    let is_stormy = Arc::new(AtomicBool::new(true));
    let spoiled = run.spoil_calls(seed, &is_stormy);
    (0..messages).for_each(|number| {
        run.example
            .hub
            .post(&format!("m{number}"), &measurements(&format!("m{number}"), &meter(number % queue_names), 1))
    });

    let is_over = AtomicBool::new(false);
    let (killed, purged) = std::thread::scope(|scope| {
        // In place of the schedule, only more often.
        for function in ["poll", "sweep"] {
            let stack = &run.example.stack;
            let is_over = &is_over;
            scope.spawn(move || {
                while !is_over.load(Ordering::Relaxed) {
                    stack.invoke(function, &json!({ "force": true }));
                    std::thread::sleep(Duration::from_secs(5));
                }
            });
        }
        let blows = run.strike_until_done(seed, &is_stormy, report_progress);
        is_over.store(true, Ordering::Relaxed);
        blows
    });
    Outcome {
        processes_killed: killed,
        queues_purged: purged,
        calls_spoiled: spoiled.load(Ordering::Relaxed),
        ..run.count()
    }
}

impl Run {
    fn configure(&self) {
        let folder = &self.example.folder;
        let retry = json!({ "first_delay": "1s", "max_delay": "4s" });
        folder.allow_made_up_documents();
        for (key, value) in [("max_lists_per_minute", json!(60)), ("timeout", json!("2s")), ("retry", retry.clone())] {
            folder.set("connections/mmc.json", key, value);
        }
        folder.write(
            "datasources/enrx_org_004.csv",
            (0..self.queue_names).map(|queue| meter(queue) + "\n").collect::<String>(),
        );
        let mut routes = Vec::new();
        for (index, receiver) in self.receivers.iter().enumerate() {
            let interface = json!({ "channel": "http", "url": receiver.url("/"), "format": "json", "timeout": "2s" });
            folder.write(
                &format!("receivers/r{index}.json"),
                json!({ "retry": retry, "interfaces": { "in": interface } }).to_string(),
            );
            let meters: Vec<String> =
                (0..self.queue_names).filter(|queue| receivers_of(*queue).contains(&index)).map(meter).collect();
            let when = format!("contains('{}', //m:MarketEvaluationPoint/m:mRID)", meters.join(" "));
            routes.push(json!({ "message_type": "MeasurementSeriesNotification", "receiver": format!("r{index}"), "interface": "in", "when": when }));
        }
        folder.set("routes/enrx_org_004.json", "routes", routes.into());
        self.example.stack.apply(folder);
    }

    /// About two hundred calls to each peer are spoiled, or a tenth of them in a small run.
    fn spoil_calls(&self, seed: u64, is_stormy: &Arc<AtomicBool>) -> Arc<AtomicUsize> {
        let count = Arc::<AtomicUsize>::default();
        let odds = (self.messages / 20).max(40);
        let dice = |number: u64| {
            let mut random = fastrand::Rng::with_seed(seed + number);
            let is_stormy = is_stormy.clone();
            let count = count.clone();
            move || {
                let roll = Some(random.usize(..odds)).filter(|roll| *roll < 4 && is_stormy.load(Ordering::Relaxed));
                roll.inspect(|_| _ = count.fetch_add(1, Ordering::Relaxed))
            }
        };
        let hangs = self.hangs.clone();
        let hang = move |response: Response| {
            hangs.fetch_add(1, Ordering::Relaxed);
            response.after(HANG)
        };
        for (number, receiver) in (1..).zip(&self.receivers) {
            let mut roll = dice(number);
            let hang = hang.clone();
            receiver.answer_with(move |_| match roll() {
                Some(0) => hang(Response::new(200, "")),
                Some(_) => Response::new(503, ""),
                None => Response::new(200, ""),
            });
        }
        let mut roll = dice(0);
        self.example.hub.misbehave(move |call, mut proper| match roll() {
            Some(0) if *call == Call::Acknowledgement => hang(proper),
            Some(0) => proper.after(HANG),
            Some(1) if *call != Call::Acknowledgement => {
                proper.body.truncate(proper.body.len() / 2);
                proper
            }
            Some(2) => Response::new(502, "<html><body>Bad gateway</body></html>"),
            Some(_) => fault(500, "try later"),
            None => proper,
        });
        count
    }

    /// The storm lasts until nine tenths have arrived. Returns how many processes it killed and queues it purged.
    fn strike_until_done(
        &self,
        seed: u64,
        is_stormy: &AtomicBool,
        report_progress: &dyn Fn(usize, usize),
    ) -> (usize, usize) {
        let stack = &self.example.stack;
        let mut random = fastrand::Rng::with_seed(seed);
        let mut killed = 0;
        let mut purged = 0;
        let mut missing_before = usize::MAX;
        let mut progressed_at = Instant::now();
        let mut next_blow = Instant::now() + Duration::from_secs(2);
        while progressed_at.elapsed() < GIVE_UP_WITHOUT_PROGRESS {
            std::thread::sleep(Duration::from_secs(1));
            if Instant::now() < next_blow {
                continue;
            }
            next_blow = Instant::now() + PAUSE_BETWEEN_BLOWS;
            let Outcome { expected, lost, unacknowledged, .. } = self.count();
            report_progress(expected - lost, expected);
            if lost + unacknowledged == 0 {
                break;
            } else if lost + unacknowledged < missing_before {
                missing_before = lost + unacknowledged;
                progressed_at = Instant::now();
            }
            // A small run has only a few blows' worth of work.
            is_stormy.fetch_and(lost * 10 > expected && purged < 2 + self.messages / 20, Ordering::Relaxed);
            if is_stormy.load(Ordering::Relaxed) {
                let victims = Vec::from_iter(random.choice(stack.function_processes()));
                stack.kill_functions(&victims);
                let purge = aws_sdk_sqs::Client::new(&stack.sdk)
                    .purge_queue()
                    .queue_url(random.choice(stack.queue_urls()).unwrap());
                killed += victims.len();
                purged += usize::from(RUNTIME.block_on(purge.send()).is_ok());
            }
        }
        (killed, purged)
    }

    /// Judges by what hub and receivers saw, never by the ledger.
    fn count(&self) -> Outcome {
        let mut outcome = Outcome::default();
        for (index, receiver) in self.receivers.iter().enumerate() {
            let mut keys = BTreeMap::new();
            let mut latest = BTreeMap::new();
            for call in receiver.accepted() {
                let number: usize = between(&call.text(), "\"series\":\"m", "\"").unwrap().parse().unwrap();
                match keys.insert(number, call.header("idempotency-key").to_owned()) {
                    Some(key) if key == call.header("idempotency-key") => outcome.repeated_under_same_key += 1,
                    Some(_) => outcome.repeated_under_another_key += 1,
                    None => {}
                }
                let latest = latest.entry(number % self.queue_names).or_insert(number);
                outcome.out_of_order += usize::from(number < *latest);
                *latest = number.max(*latest);
            }
            let expected = (0..self.messages).filter(|number| receivers_of(number % self.queue_names).contains(&index));
            outcome.expected += expected.clone().count();
            outcome.lost += expected.filter(|number| !keys.contains_key(number)).count();
        }
        let answers = self.example.hub.acknowledgements();
        let answered: BTreeSet<String> = answers
            .iter()
            .map(|it| between(&it.text(), "<Received_MarketDocument>", "</").unwrap().to_owned())
            .collect();
        let repeats = outcome.repeated_under_same_key + answers.len() - answered.len();
        let repeated_after_a_yes = repeats.saturating_sub(self.hangs.load(Ordering::Relaxed));
        Outcome { unacknowledged: self.messages - answered.len(), repeated_after_a_yes, ..outcome }
    }
}
