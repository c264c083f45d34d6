//! Senders send readings, versions, copies and corrections. Operators move points, mostly late and at times by mistake.

use std::rc::Rc;

use fastrand::Rng;
use gridpost_domain::State;
use gridpost_ledger::Message;

use super::partners::hand_in;
use crate::books::bookings_in;
use crate::chance::pick;
use crate::features::MeterSetting;
use crate::meters;
use crate::meters::{HOURS, MOVING_POINTS, Series, TENANTS};
use crate::twin::World;

const OWNERS: [Option<&str>; 6] = [Some("a"), Some("b"), Some("b"), Some("c"), Some("c"), None];

pub(super) fn give_first_owners(world: &World, random: &mut Rng) {
    for point in MOVING_POINTS {
        meters::set_owners(&mut world.folder.borrow_mut(), point, any_owners(random));
    }
}

fn any_owners(random: &mut Rng) -> [Option<&'static str>; HOURS as usize] {
    let before = pick(random, &OWNERS);
    let after = pick(random, &OWNERS);
    let switch = pick(random, &[0, 0, 1, 2, 3]);
    std::array::from_fn(|number| if number < switch { before } else { after })
}

pub(super) async fn send_readings(world: &Rc<World>, random: &mut Rng, setting: MeterSetting) {
    let document = next_document(world, random, setting);
    let first = bookings_in(&document).swap_remove(0).slot;
    let holder = world.state().story.eras.last().unwrap().holder_at(&first.point, first.start).map(str::to_owned);
    match TENANTS.into_iter().find(|name| Some(*name) == holder.as_deref()) {
        Some(submitter) if random.u8(..6) == 0 => drop(world.submit(submitter, document).await),
        _ => {
            let next = |random: &mut Rng| (meters::TYPE, next_document(world, random, setting));
            hand_in(world, random, meters::CONNECTION, next).await;
        }
    }
}

fn next_document(world: &World, random: &mut Rng, setting: MeterSetting) -> String {
    let documents = &world.state().story.documents;
    let earlier = random.choice(Vec::from_iter(documents.iter().filter(|sent| sent.root() == meters::TYPE)));
    match earlier {
        Some(sent) if random.u8(..6) == 0 => sent.text.clone(),
        // No other document has this value, so a receiver's book shows where each of its values came from.
        _ => any_document(random, setting, documents.len() as u32),
    }
}

fn any_document(random: &mut Rng, setting: MeterSetting, value: u32) -> String {
    let mut points = [MOVING_POINTS[0], MOVING_POINTS[0], MOVING_POINTS[1], "of-b", "of-c"].to_vec();
    random.shuffle(&mut points);
    points.truncate(if setting.split.is_some() || random.u8(..8) == 0 { random.usize(1..4) } else { 1 });
    let mut all: Vec<Series> = Vec::new();
    for point in points {
        let is_second = all.iter().any(|series| series.point == point);
        let start = pick(random, &[0, 0, 0, 1, 2]);
        all.push(Series {
            direction: if is_second { "E18" } else { "E17" },
            hours: start..pick(random, &[HOURS, HOURS, start + 1]),
            is_broken: setting.has_rules && random.u8(..10) == 0,
            ..Series::of(point, value)
        });
    }
    let own_key = format!("k{value}");
    let key = pick(random, &["k", "k", &own_key]);
    meters::document(key, random.u32(1..4), pick(random, &["p", "p", "q"]), &all)
}

pub(super) async fn mind_owners(world: &Rc<World>, random: &mut Rng) {
    match random.u8(..12) {
        0..4 => {
            let point = pick(random, &MOVING_POINTS);
            meters::set_owners(&mut world.folder.borrow_mut(), point, any_owners(random));
            world.publish().await;
        }
        4 => roll_owners_back(world, random).await,
        5 => world.configure(|config| meters::remove_routes(config, pick(random, &TENANTS))).await,
        6..8 => replay_any(world, random).await,
        8 => retry_all(world).await,
        _ => drop(world.reassign().await),
    }
}

async fn roll_owners_back(world: &World, random: &mut Rng) {
    {
        let state = world.state();
        let earlier = random.choice(&state.story.eras[1..]).unwrap();
        let folder = &mut *world.folder.borrow_mut();
        folder.datasources = earlier.datasources.clone();
        folder.dates = earlier.dates.clone();
    }
    world.publish().await;
}

/// Also what was split, rejected, cancelled or a copy, and a withdrawal.
async fn replay_any(world: &World, random: &mut Rng) {
    let is_wanted = |message: &&Message| {
        let is_of_readings = [meters::TYPE, meters::WITHDRAWAL].contains(&message.message_type().as_str());
        is_of_readings && message.state().is_final() && message.parent().is_none()
    };
    let finished = Vec::from_iter(world.state().messages.values().filter(is_wanted).map(Message::id));
    if let Some(id) = random.choice(finished) {
        world.replay(id, None).await;
    }
}

async fn retry_all(world: &World) {
    let is_failed = |message: &&Message| message.state() == State::Failed;
    let failed = Vec::from_iter(world.state().messages.values().filter(is_failed).map(Message::id));
    for id in failed {
        world.retry(id).await;
    }
}
