//! What a seed makes of the first minutes: the configuration, the documents, and how the peers misbehave.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use gridpost_domain::{InboundToOutbound, RetryPolicy, Tuning};
use jiff::Timestamp;
use tokio::sync::Mutex;
use tokio::task::{JoinHandle, spawn_local};

use crate::calm::settle_audit;
use crate::meddling::meddle;
use crate::twin::{Fault, GetReply, Operation, Reaction, World};
use crate::{add_wide_routes, note};

const DAY: Duration = Duration::from_secs(24 * 3600);
const MINUTES_OF_STORM: u32 = 5;

pub(crate) fn pick<T: Copy>(random: &mut Rng, options: &[T]) -> T {
    options[random.usize(..options.len())]
}

/// One of the `rare` ones, each once in `odds` times. Odds of 0 mean never.
fn rarely<T: Copy>(random: &mut Rng, odds: usize, rare: &[T]) -> Option<T> {
    rare.get((odds > 0).then(|| random.usize(..odds))?).copied()
}

pub(crate) async fn storm(world: &Rc<World>, random: &mut Rng) {
    let is_wide = random.u8(..100) == 0;
    let is_crowded = random.u16(..300) == 0;
    configure(world, random, is_wide).await;
    raise_faults(world, random);
    let submitting = Rc::new(Mutex::new(()));
    let mut people = Vec::new();
    for minute in 0..MINUTES_OF_STORM {
        let most = if minute >= 2 {
            1
        } else if is_crowded {
            250
        } else {
            3
        };
        for _ in 0..random.u32(most / 2..=most) {
            let world = world.clone();
            let submitting = submitting.clone();
            let send =
                async move |random: &mut Rng| send_any(&world, random, is_wide && !is_crowded, &submitting).await;
            people.push(at_some_moment(random, send));
        }
        for _ in 0..random.u32(..4) {
            let world = world.clone();
            people.push(at_some_moment(random, async move |random| meddle(&world, random).await));
        }
        world.run_minutes(1).await;
        if random.u8(..12) == 0 {
            // The stream keeps 24 hours, so the audit gets its turn, or is rebuilt.
            settle_audit(world, random.bool()).await;
            world.jump(DAY * pick(random, &[3, 21, 100])).await;
        }
    }
    world.state().end_faults();
    for person in people {
        person.await.unwrap();
    }
}

/// Most of a minute's work happens in its first seconds.
pub(crate) fn at_some_moment(random: &mut Rng, act: impl AsyncFnOnce(&mut Rng) + 'static) -> JoinHandle<()> {
    let within = pick(random, &[1, 2000, 10_000, 50_000]);
    let mut random = random.fork();
    spawn_local(async move {
        tokio::time::sleep(Duration::from_millis(random.u64(..within))).await;
        act(&mut random).await;
    })
}

async fn configure(world: &World, random: &mut Rng, is_wide: bool) {
    let modes = [InboundToOutbound::Always, InboundToOutbound::Never, InboundToOutbound::AfterFailure];
    let first_delay = Duration::from_secs(2);
    let max_delay = Duration::from_secs(90);
    let retry = RetryPolicy { max_attempts: pick(random, &[1, 2, 3, 5, 120, 120]), first_delay, max_delay };
    let stores_records = random.u8(..5) > 0;
    world
        .configure(|config| {
            config.tuning = Tuning { inbound_to_outbound: pick(random, &modes), inbound_parallel: 2 };
            config.receivers.values_mut().for_each(|receiver| receiver.retry = retry);
            config.schedules.iter_mut().for_each(|schedule| random.shuffle(&mut schedule.message_types));
            let types = config.config_sets.values_mut().flat_map(|set| set.message_types.values_mut());
            types.for_each(|settings| settings.store_record = stores_records);
            add_wide_routes(config, if is_wide { 32 } else { 0 });
        })
        .await;
}

pub(crate) fn raise_faults(world: &World, random: &mut Rng) {
    let mut state = world.state();
    state.get_removes = random.bool();
    state.list_names_types = random.u8(..3) > 0;
    state.is_unruly = true;
    state.list_delay = Duration::from_secs(pick(random, &[0, 0, 4]));
    state.skew = Duration::from_millis(pick(random, &[0, 100, 2000]));
    state.concurrency = pick(random, &[1, 2, usize::MAX]);

    let odds = pick(random, &[0, 90, 240, 900]);
    let throttling_odds = pick(random, &[0, 0, 8]);
    state.faults = Box::new(move |operation, random| {
        use Fault::*;
        let is_call = matches!(operation, Operation::Deliver | Operation::Acknowledge | Operation::Get);
        let odds = if operation == Operation::ReadLedger { odds * 4 } else { odds };
        rarely(random, odds, &[CrashBefore, CrashAfter, Refuse, LoseReply, RepeatedWrite, Conflict]).or_else(|| {
            let throttled = rarely(random, throttling_odds, &[ThrottleAfter]);
            if is_call { throttled } else { None }
        })
    });
    let odds = pick(random, &[0, 16, 50]);
    state.hub_gives = Box::new(move |_, random| {
        use GetReply::*;
        let odd = [Bare, CutOff, Garbled, ErrorDocument, HtmlPage, Fault(200), Fault(500), Hang];
        rarely(random, odds, &odd).unwrap_or(Proper)
    });
    let mut hub = moods(random);
    state.hub_takes = Box::new(move |ack, random| hub(ack.mailbox.clone(), ack.call.at, random));
    let mut receivers = moods(random);
    state.receiver = Box::new(move |call, random| receivers(call.pair.to_string(), call.at, random));
}

/// Peers that spoil a call now and then, and each have outages of their own.
fn moods(random: &mut Rng) -> impl FnMut(String, Timestamp, &mut Rng) -> Reaction + use<> {
    let odds = pick(random, &[0, 7, 15, 40]);
    let outage_odds = pick(random, &[0, 0, 4]);
    let mut down_until: BTreeMap<String, Timestamp> = BTreeMap::new();
    move |peer, now, random| {
        use Reaction::*;
        let down_until = down_until.entry(peer).or_default();
        if *down_until > now {
            return pick(random, &[Busy(None), Busy(None), Hang, Deny]);
        }
        if let Some(seconds) = rarely(random, outage_odds, &[100]) {
            *down_until = now + Duration::from_secs(random.u64(..seconds));
            return Busy(None);
        }
        let odd = [Busy(None), Busy(Some(Duration::from_secs(20))), Refuse, Deny, Hang, AcceptSlowly];
        rarely(random, odds, &odd).unwrap_or(Accept)
    }
}

async fn send_any(world: &World, random: &mut Rng, is_wide: bool, submitting: &Mutex<()>) {
    let is_submitted = random.u8(..5) == 0;
    let root = if is_submitted {
        pick(random, &["Ordered", "Sequenced", "Plain", "Quick", "Quick"])
    } else {
        pick(random, &["Ordered", "Ordered", "Ordered", "Sequenced", "Sequenced", "Plain", "Plain", "Quick"])
    };
    let namespace = pick(random, if is_submitted { &["a", "b", "c"] } else { &["a", "a", "a", "a", "c"] });
    let points = match (namespace, random.u8(..10)) {
        ("a", 0) => pick(random, &["a1 b1", "b1 c1", "c1", "b1 nobodys"]),
        ("a", 1..4) => pick(random, &["b1", "moving", "moving"]),
        (_, 0) => "a1",
        (_, 1) => "moving",
        _ => &format!("{namespace}1"),
    };
    let to = if is_wide && root != "Quick" {
        pick(random, &["w", "x"])
    } else {
        pick(random, &["x", "x", "x", "x", "x", "y", "xy", "xz", "xyz", "z", "z", ""])
    };
    let queue = pick(random, &["p", "p", "p", "q"]);
    let value = if random.u8(..10) == 0 { "invalid" } else { "1" };
    let version = if root == "Ordered" && !is_submitted && random.u8(..10) == 0 { "Ordered2" } else { root };
    let document = note(version, &points.split(' ').collect::<Vec<_>>(), queue, to, value);
    if is_submitted {
        // An application that wants order waits for each receipt.
        let _turn = submitting.lock().await;
        world.submit(namespace, document).await;
    } else {
        world.post(namespace, root, document);
    }
}
