//! The first minutes of a seed: its features, what senders send, and what operators and the platform do meanwhile.

mod disaster;
mod faults;
mod meddling;
mod notes;
mod offers;
mod partners;
mod readings;
mod versions;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use gridpost_config::Config;
use gridpost_domain::{InboundToOutbound, RetryPolicy, Tuning};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

use self::disaster::lose_table;
use self::faults::raise_faults;
use self::meddling::meddle;
use self::notes::send_note;
use self::offers::{send_offers, stir_exchange};
use self::readings::{mind_owners, send_readings};
use self::versions::send_versions;
use crate::calm::settle_audit;
use crate::chance::{at_some_moment, pick};
use crate::copies;
use crate::erasing::any_erasure;
use crate::features::{Features, Notes};
use crate::fixture::add_wide_routes;
use crate::twin::World;

const DAY: Duration = Duration::from_secs(24 * 3600);
const MINUTES_OF_STORM: u32 = 5;

pub(crate) async fn storm(world: &Rc<World>, random: &mut Rng) {
    let features = Features::choose(random);
    world.state().story.features = features;
    configure(world, random, features).await;
    raise_faults(world, random);
    // A rate for each second is promised only between clocks that agree.
    if features.terms.rate.is_some_and(|rate| rate.ends_with("/s")) {
        world.state().skew = Duration::from_millis(20);
    }
    let mut people = Vec::new();
    if features.sending.is_some() {
        for namespace in ["a", "b"] {
            let world = world.clone();
            people.push(at_some_moment(random, async move |random| send_offers(&world, random, namespace).await));
        }
    }
    let submitting = Rc::new(Mutex::new(()));
    let backed_up_in = random.u32(..3);
    let lost_in = backed_up_in + random.u32(1..3);
    let backup = Rc::new(Cell::new(None));
    for minute in 0..MINUTES_OF_STORM {
        if features.has_restore && minute == backed_up_in {
            let (world, backup) = (world.clone(), backup.clone());
            people.push(at_some_moment(random, async move |_| backup.set(Some(world.state().backup()))));
        }
        if features.has_restore && minute == lost_in {
            for person in people.drain(..) {
                person.await.unwrap();
            }
            settle_audit(world, false).await;
            people.extend(senders(world, random, 0, &submitting));
            lose_table(world, random, backup.take().unwrap()).await;
        }
        people.extend(senders(world, random, minute, &submitting));
        people.extend(meddlers(world, random, features));
        world.run_minutes(1).await;
        // A table can go back 35 days at most.
        let awaits_restore = features.has_restore && (backed_up_in..lost_in).contains(&minute);
        if random.u8(..12) == 0 && !awaits_restore {
            // The stream keeps 24 hours, so the audit gets its turn, or is rebuilt.
            settle_audit(world, random.bool()).await;
            let days = if features.sending.is_some() { 3 } else { pick(random, &[3, 21, 100]) };
            world.jump(DAY * days).await;
        }
    }
    world.state().end_faults();
    for person in people {
        person.await.unwrap();
    }
}

async fn configure(world: &World, random: &mut Rng, features: Features) {
    if let Some(setting) = features.meters {
        setting.add_to(&mut world.folder.borrow_mut());
        readings::give_first_owners(world, random);
    }
    let modes = [InboundToOutbound::Always, InboundToOutbound::Never, InboundToOutbound::AfterFailure];
    let first_delay = Duration::from_secs(2);
    let max_delay = Duration::from_secs(90);
    let retry = RetryPolicy { max_attempts: pick(random, &[1, 2, 3, 5, 120, 120]), first_delay, max_delay };
    let stores_records = random.u8(..5) > 0;
    let change = |config: &mut Config| {
        if let Some(qos) = features.versions {
            copies::add_versioned_type(config, qos);
        }
        if let Some(setting) = features.sending {
            setting.add_to(config, offers::PEEKED);
        }
        for connection in partners::CONNECTIONS {
            if let Some(setting) = features.folder.filter(|_| config.connections.contains_key(connection)) {
                setting.apply_to(config, connection);
            }
        }
        features.terms.apply_to(config);
        config.tuning = Tuning { inbound_to_outbound: pick(random, &modes), inbound_parallel: 2 };
        for receiver in config.receivers.values_mut() {
            receiver.retry = retry;
        }
        for schedule in &mut config.schedules {
            random.shuffle(&mut schedule.message_types);
        }
        for settings in config.config_sets.values_mut().flat_map(|set| set.message_types.values_mut()) {
            settings.store_record = stores_records;
        }
        add_wide_routes(config, if features.notes.is_some_and(|notes| notes.is_wide) { 32 } else { 0 });
    };
    world.configure(change).await;
}

/// `submitting` makes an application that wants order wait for each receipt.
fn senders(world: &Rc<World>, random: &mut Rng, minute: u32, submitting: &Rc<Mutex<()>>) -> Vec<JoinHandle<()>> {
    let features = world.state().story.features;
    let mut people = Vec::new();
    if let Some(Notes { is_wide, is_crowded }) = features.notes {
        let most = match minute {
            2.. => 1,
            _ if is_crowded => 250,
            _ => 3,
        };
        for _ in 0..random.u32(most / 2..=most) {
            let world = world.clone();
            let submitting = submitting.clone();
            let send =
                async move |random: &mut Rng| send_note(&world, random, is_wide && !is_crowded, &submitting).await;
            people.push(at_some_moment(random, send));
        }
    }
    if features.versions.is_some() && minute < 2 {
        for _ in 0..random.u8(1..3) {
            let world = world.clone();
            people.push(at_some_moment(random, async move |random| send_versions(&world, random).await));
        }
    }
    if let Some(setting) = features.meters {
        for _ in 0..random.u8(if minute < 2 { 1..4 } else { 0..2 }) {
            let world = world.clone();
            people.push(at_some_moment(random, async move |random| send_readings(&world, random, setting).await));
        }
    }
    people
}

fn meddlers(world: &Rc<World>, random: &mut Rng, features: Features) -> Vec<JoinHandle<()>> {
    let mut people = Vec::new();
    for _ in 0..random.u8(..4) {
        let world = world.clone();
        people.push(at_some_moment(random, async move |random| meddle(&world, random).await));
    }
    if features.meters.is_some() {
        for _ in 0..random.u8(..3) {
            let world = world.clone();
            people.push(at_some_moment(random, async move |random| mind_owners(&world, random).await));
        }
    }
    if features.meters.is_some() && features.has_erasures && random.u8(..3) == 0 {
        let world = world.clone();
        people.push(at_some_moment(random, async move |random| drop(world.erase(&any_erasure(random)).await)));
    }
    if let Some(setting) = features.sending {
        for _ in 0..random.u8(1..4) {
            let world = world.clone();
            people.push(at_some_moment(random, async move |random| stir_exchange(&world, random, setting).await));
        }
    }
    people
}
