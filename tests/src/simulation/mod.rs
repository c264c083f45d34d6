//! A seeded storm over the real pipeline, then calm, and then the promises are checked.

mod promises;

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use gridpost_config::{Config, InboundToOutbound, Route};
use gridpost_domain::{AckState, Code, MessageId, Pair, RetryPolicy, State};
use gridpost_pipeline::audit::{self, Change};
use gridpost_pipeline::ledger::{Message, Stage};
use gridpost_pipeline::operator::{Cancellation, Filter, search};
use tokio::task::spawn_local;

pub use self::promises::broken_promises;
use crate::twin::{self, Fault, Operation, Reply, World};

const DAY: Duration = Duration::from_secs(24 * 3600);
const MINUTES_OF_STORM: u32 = 5;
const ROUNDS_OF_CALM: u32 = 40;

/// A document of the fixture's types. `to` holds the letters of the routes that it matches.
pub fn note(root: &str, datasources: &[&str], queue: &str, to: &str, value: &str) -> String {
    let datasources: String = datasources.iter().map(|id| format!("<datasource>{id}</datasource>")).collect();
    let source = "<Source><SenderID>8712345000011</SenderID></Source>";
    format!("<{root}>{source}{datasources}<queue>{queue}</queue><to>{to}</to><value>{value}</value></{root}>")
}

/// Gives receiver `one` this many more interfaces, to which `w` routes.
pub fn add_wide_routes(config: &mut Config, count: usize) {
    let receiver = config.receivers.get_mut("one").unwrap();
    for number in 0..count {
        let pair = Pair { receiver: "one".parse().unwrap(), interface: format!("w{number}").parse().unwrap() };
        receiver.interfaces.insert(pair.interface.clone(), receiver.interfaces["x"].clone());
        for (namespace, root) in ["a", "b", "c"].into_iter().flat_map(|it| [(it, "Ordered"), (it, "Plain")]) {
            let route = Route {
                message_type: root.parse().unwrap(),
                pair: pair.clone(),
                when: Some("contains(/*/to, 'w')".to_owned()),
            };
            config.namespaces.get_mut(namespace).unwrap().routes.push(route);
        }
    }
}

pub struct Report {
    pub broken: Vec<String>,
    /// The same for each run of one seed.
    pub fingerprint: String,
    pub deliveries: usize,
}

pub fn simulate(seed: u64) -> Report {
    twin::run(seed, async |world| {
        let mut random = Rng::with_seed(!seed);
        storm(world, &mut random).await;
        let mut broken = Vec::from_iter(calm(world).await.err());
        broken.extend(broken_promises(&world.state()));
        let state = world.state();
        let trace = format!(
            "{:?}{:?}",
            state.operations,
            state.deliveries.iter().map(|it| (it.at, it.message_id)).collect::<Vec<_>>()
        );
        Report {
            broken,
            fingerprint: gridpost_domain::sha256_hex(trace.as_bytes()),
            deliveries: state.deliveries.len(),
        }
    })
}

async fn storm(world: &Rc<World>, random: &mut Rng) {
    let is_wide = random.u8(..60) == 0;
    let mode =
        [InboundToOutbound::Always, InboundToOutbound::Never, InboundToOutbound::AfterFailure][random.usize(..3)];
    let retry = RetryPolicy {
        max_attempts: random.u32(1..6),
        first_delay: Duration::from_secs(2),
        max_delay: Duration::from_secs(90),
    };
    world
        .configure(|config| {
            config.tuning = gridpost_config::Tuning { inbound_to_outbound: mode, inbound_parallel: 2 };
            config.receivers.values_mut().for_each(|receiver| receiver.retry = retry);
            add_wide_routes(config, if is_wide { 32 } else { 0 });
        })
        .await;
    raise_faults(world, random);
    for minute in 0..MINUTES_OF_STORM {
        for _ in 0..if minute < 2 { random.u32(1..4) } else { random.u32(..3) / 2 } {
            post_any(world, random, is_wide);
        }
        for _ in 0..random.u32(..4) {
            let (world, mut random) = (world.clone(), random.fork());
            // Most of a minute's work happens in its first seconds.
            let within = [2000, 10_000, 50_000][random.usize(..3)];
            let delay = Duration::from_millis(random.u64(..within));
            spawn_local(async move {
                tokio::time::sleep(delay).await;
                meddle(&world, &mut random).await;
            });
        }
        world.run_minutes(1).await;
        if random.u8(..12) == 0 {
            // The stream keeps 24 hours, so the audit gets its turn, or is rebuilt.
            settle_audit(world, random.bool()).await;
            world.jump(DAY * [3, 21, 100][random.usize(..3)]).await;
        }
    }
}

fn raise_faults(world: &World, random: &mut Rng) {
    let (odds, receiver_odds) = ([15, 40, 150][random.usize(..3)], [5, 10, 30][random.usize(..3)]);
    let mut state = world.state();
    state.get_removes = random.bool();
    state.is_unruly = true;
    state.faults = Box::new(move |operation, random| {
        let faults = [
            Fault::CrashBefore,
            Fault::CrashAfter,
            Fault::Refuse,
            Fault::LoseReply,
            Fault::RepeatedWrite,
            Fault::Conflict,
        ];
        let odds = if operation == Operation::ReadLedger { odds * 4 } else { odds };
        (random.u32(..odds) == 0).then(|| faults[random.usize(..faults.len())])
    });
    state.receiver = Box::new(move |_, random| {
        let replies = [
            Reply::Busy(None),
            Reply::Busy(Some(Duration::from_secs(20))),
            Reply::Refuse,
            Reply::Hang,
            Reply::AcceptSlowly,
        ];
        replies.get(random.usize(..receiver_odds)).copied().unwrap_or(Reply::Accept)
    });
}

fn post_any(world: &World, random: &mut Rng, is_wide: bool) {
    let mut pick = |options: &[&'static str]| options[random.usize(..options.len())];
    let root = pick(&["Ordered", "Ordered", "Ordered", "Ordered", "Plain", "Plain", "Quick"]);
    let namespace = pick(&["a", "a", "a", "a", "c"]);
    let datasources = pick(if namespace == "a" {
        &["a1", "a1", "a1", "a1", "b1", "moving", "moving", "a1 b1"]
    } else {
        &["c1", "c1", "a1"]
    });
    let to = pick(if is_wide { &["w", "x"] } else { &["x", "x", "x", "xy", "xz", "xyz", "z", ""] });
    let (queue, value) = (pick(&["p", "p", "p", "q"]), pick(&["1", "1", "1", "1", "1", "1", "1", "invalid"]));
    world.post(namespace, root, note(root, &datasources.split(' ').collect::<Vec<_>>(), queue, to, value));
}

/// One thing that an operator, or the platform, may do at any moment.
async fn meddle(world: &Rc<World>, random: &mut Rng) {
    let unfinished: Vec<MessageId> =
        world.state().messages.values().filter(|it| !it.state.is_final()).map(|it| it.id).collect();
    let cancellation = Cancellation { reject: random.bool(), reason: None };
    match (random.u8(..12), random.choice(unfinished)) {
        (0..=2, Some(id)) => drop(world.as_operator("storm", async |it| it.retry(id, None).await).await),
        (3..=4, Some(id)) => drop(world.as_operator("storm", async |it| it.cancel(id, &cancellation).await).await),
        (5, _) => world.configure(|config| config.receivers.get_mut("one").unwrap().enabled ^= true).await,
        (6, _) => world.configure(|config| config.namespaces.values_mut().for_each(|it| it.routes.reverse())).await,
        (7, _) => {
            toggle_moving_datasource(world);
            world.publish().await;
        }
        (8, _) => world.configure(toggle_second_receiver).await,
        (9, _) => world.state().rings.clear(),
        (number, _) => drop(world.poll(number == 10).await),
    }
}

fn toggle_moving_datasource(world: &World) {
    let mut folder = world.folder.borrow_mut();
    let known = folder.datasources.get_mut("a").unwrap();
    if !known.remove("moving") {
        known.insert("moving".to_owned());
    }
}

fn toggle_second_receiver(config: &mut Config) {
    if config.receivers.remove("two").is_none() {
        let mut receiver = config.receivers["one"].clone();
        receiver.interfaces = [("z".parse().unwrap(), receiver.interfaces["x"].clone())].into();
        config.receivers.insert("two".parse().unwrap(), receiver);
    }
}

async fn settle_audit(world: &World, loses_stream: bool) {
    world.jump(Duration::from_secs(10)).await;
    let mut changes = std::mem::take(&mut world.state().stream);
    if loses_stream {
        changes.clear();
        let all = |page: Vec<Message>| changes.extend(page.into_iter().map(|after| Change { before: None, after }));
        search(&world.services, &Filter::default(), all).await.unwrap();
    }
    audit::write(&world.services.store, world.services.audit.as_ref(), &changes).await.unwrap();
}

/// The faults stop. An operator retries what has failed, and cancels only what no retry can mend.
pub async fn calm(world: &Rc<World>) -> Result<(), String> {
    tokio::time::sleep(Duration::from_secs(1)).await;
    {
        let mut state = world.state();
        state.faults = Box::new(|_, _| None);
        state.receiver = Box::new(|_, _| Reply::Accept);
        state.is_unruly = false;
    }
    world
        .configure(|config| {
            if !config.receivers.contains_key("two") {
                toggle_second_receiver(config);
            }
            config.receivers.values_mut().for_each(|receiver| receiver.enabled = true);
        })
        .await;
    let mut open = Vec::new();
    for _ in 0..ROUNDS_OF_CALM {
        world.run_minutes(1).await;
        open = world.state().messages.values().filter(|it| !it.state.is_final() || it.owes_ack).cloned().collect();
        let is_all_known = {
            let state = world.state();
            state.hub.iter().all(|entry| state.messages.contains_key(&entry.message_id))
        };
        if open.is_empty() && is_all_known {
            // A poll that died left its list for the next one to tidy.
            world.jump(Duration::from_secs(120)).await;
            world.poll(false).await;
            settle_audit(world, false).await;
            return Ok(());
        }
        for message in &open {
            mend(world, message).await;
        }
        world.jump(Duration::from_secs(120)).await;
    }
    Err(format!(
        "the work never ended: {:?}",
        open.iter().map(|it| (it.id, it.state, &it.stage, &it.problem, &it.job)).collect::<Vec<_>>()
    ))
}

async fn mend(world: &World, message: &Message) {
    let id = message.id;
    if message.ack == Some(AckState::Failed) && message.payload.is_none() {
        world.as_operator("calm", async |it| it.cancel_acknowledgement(id, None).await).await;
    } else if message.state == State::Failed && is_beyond_retrying(world, message) {
        world.as_operator("calm", async |it| it.cancel(id, &Cancellation::default()).await).await;
    } else if message.state == State::Failed || message.ack == Some(AckState::Failed) {
        world.as_operator("calm", async |it| it.retry(id, None).await).await;
    }
}

fn is_beyond_retrying(world: &World, message: &Message) -> bool {
    let state = world.state();
    let code = message.problem.as_ref().unwrap().code;
    if message.stage == Stage::Fetch {
        // Only a get that removed the message, and whose reply never reached the bucket, is beyond help.
        let is_gone = state.hub.iter().any(|entry| entry.message_id == message.id && entry.is_gone);
        return is_gone && !state.data.contains_key(&gridpost_pipeline::keys::payload(message.id));
    }
    matches!(
        code,
        Code::NoReceiver | Code::MixedDatasources | Code::UnknownDatasource | Code::BestEffortMultipleReceivers
    )
}
