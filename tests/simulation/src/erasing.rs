//! After the storm, a tenant's readings are erased. Only those go, from every version, and they do not come back.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use gridpost_config::Config;
use gridpost_ledger::Message;
use gridpost_operator::Erasure;
use gridpost_xml::Payload;

use crate::books::{Booking, Slot, bookings_in};
use crate::calm::ask_for_readings;
use crate::chance::pick;
use crate::meters::{self, HOURS, MOVING_POINTS, TENANTS};
use crate::story::{Act, Deed, Sent};
use crate::twin::{Fault, State, World};

const DAY: Duration = Duration::from_secs(24 * 3600);
const RUNS_CUT_SHORT: u32 = 3;

pub fn erasure_of(namespace: &str, point: Option<&str>, before_hour: Option<i64>) -> Erasure {
    Erasure {
        namespace: namespace.parse().unwrap(),
        datasource: point.map(Into::into),
        before: before_hour.map(meters::hour),
        operator: "ann".to_owned(),
        reason: "it has asked for that".to_owned(),
    }
}

pub(crate) fn any_erasure(random: &mut Rng) -> Erasure {
    let point = pick(random, &[MOVING_POINTS[0], MOVING_POINTS[1], "of-b", "of-c"]);
    erasure_of(pick(random, &TENANTS), Some(point), pick(random, &[None, None, Some(1), Some(HOURS / 2)]))
}

/// The readings in each object of the data bucket, in any of its versions.
pub fn stored_readings(state: &State) -> BTreeMap<String, BTreeSet<Booking>> {
    let old =
        state.old_versions.iter().flat_map(|(key, versions)| versions.iter().flatten().map(move |blob| (key, blob)));
    let mut all = BTreeMap::<String, BTreeSet<Booking>>::new();
    for (key, blob) in state.data.iter().chain(old).filter(|(_, blob)| !blob.bytes.is_empty()) {
        let own_text = String::from_utf8_lossy(&blob.bytes);
        let is_archive = Payload::new(&blob.bytes).is_archive();
        let packed = packed_in(state, key).filter(|_| is_archive).map(|sent| sent.text.as_str());
        for text in packed.chain([&*own_text]).filter(|text| text.contains(meters::TYPE)) {
            all.entry(key.clone()).or_default().extend(bookings_in(text));
        }
    }
    all
}

/// The documents that were sent in the archive under this key.
fn packed_in<'s>(state: &'s State, key: &str) -> impl Iterator<Item = &'s Sent> + use<'s> {
    let id = gridpost_ledger::keys::message_of_payload(key);
    state.story.documents.iter().filter(move |sent| sent.archive.is_some() && sent.archive == id)
}

/// An archive goes whole, and so do the files that were left when it was cancelled.
fn is_only_a_copy(state: &State, key: &str) -> bool {
    let id = gridpost_ledger::keys::message_of_payload(key);
    let was_never_unpacked = |act: &Act| Some(act.of) == id && act.deed == Deed::CancelledItsArchive;
    packed_in(state, key).next().is_some() || state.story.acts.iter().any(was_never_unpacked)
}

/// What was never read goes by the time of its reception.
fn was_never_read(state: &State, key: &str) -> bool {
    let id = gridpost_ledger::keys::message_of_payload(key);
    let is_cancelled = |act: &Act| {
        act.deed == Deed::CancelledItsArchive && (Some(act.of) == id || packed_in(state, key).any(|it| it.id == act.of))
    };
    is_damaged_reply(state, key) || state.story.acts.iter().any(is_cancelled)
}

/// For a world in which all work has ended. Returns the promises that are broken.
pub(crate) async fn erase_and_judge(world: &Rc<World>, random: &mut Rng) -> Vec<String> {
    let stored = stored_readings(&world.state());
    let books = world.state().story.readings.clone();
    // One of these may have been cut short, and is ended now.
    let earlier = world.state().story.erasures.clone();
    let may_go = |slot: &Slot| earlier.iter().any(|erasure| slot.is_asked_for_by(erasure));
    let erasure = erase_through_faults(world, random).await;
    let era = crate::story::Era::of(&world.folder.borrow());
    let is_to_go = |slot: &Slot| {
        slot.is_asked_for_by(&erasure) && era.holder_at(&slot.point, slot.start) == Some(erasure.namespace.as_str())
    };

    let mut broken = Vec::new();
    let left = stored_readings(&world.state());
    let is_undated = |key: &str| erasure.before.is_some() && was_never_read(&world.state(), key);
    for (key, bookings) in left.iter().filter(|(key, _)| !is_undated(key)) {
        let kept = bookings.iter().find(|booking| is_to_go(&booking.slot));
        broken.extend(kept.map(|booking| format!("an erased reading is still stored: {key} {booking:?} {erasure:?}")));
    }
    let must_stay = |state: &State, key: &str| !is_damaged_reply(state, key) && !is_only_a_copy(state, key);
    for (key, bookings) in stored.iter().filter(|(key, _)| must_stay(&world.state(), key)) {
        let is_lost = |booking: &&Booking| {
            !is_to_go(&booking.slot) && !may_go(&booking.slot) && left.get(key).is_none_or(|it| !it.contains(booking))
        };
        let lost = bookings.iter().find(is_lost);
        broken.extend(lost.map(|booking| format!("a neighbour's reading was erased: {key} {booking:?} {erasure:?}")));
    }
    ask_for_readings(world).await;
    for (tenant, mut book) in books {
        book.retain(|slot, _| !is_to_go(slot) && !may_go(slot));
        let mut now = world.state().story.readings[tenant].clone();
        now.retain(|slot, _| is_to_go(slot) || !may_go(slot));
        if now != book {
            broken.push(format!("`readings` does not give just what was not erased: {tenant} {erasure:?}"));
        }
    }

    let calls_before = world.state().deliveries.len();
    stir_up(world).await;
    for call in world.state().deliveries[calls_before..].iter().filter(|call| call.message_type() == meters::TYPE) {
        let again = bookings_in(&call.text()).into_iter().find(|booking| is_to_go(&booking.slot));
        broken.extend(again.map(|booking| format!("an erased reading was delivered: {} {booking:?}", call.message_id)));
    }
    broken
}

/// By the command or by `keep_for`, and at times after its messages have left the ledger.
async fn erase_through_faults(world: &Rc<World>, random: &mut Rng) -> Erasure {
    let is_by_keep_for = random.u8(..3) == 0;
    let mut erasure = any_erasure(random);
    if is_by_keep_for || random.u8(..3) == 0 {
        erasure.datasource = None;
    }
    world.jump(DAY * pick(random, &[3, 100])).await;
    if is_by_keep_for {
        erasure.before = None;
        let keep_for = Some("1d".to_owned().try_into().unwrap());
        let limit = |config: &mut Config| config.namespaces.get_mut(&erasure.namespace).unwrap().keep_for = keep_for;
        world.configure(limit).await;
    }
    let faults = [Fault::CrashBefore, Fault::CrashAfter, Fault::Refuse, Fault::LoseReply];
    let odds = pick(random, &[60, 200, 600]);
    world.state().faults = Box::new(move |_, random| faults.get(random.usize(..odds)).copied());
    for run in 0..=RUNS_CUT_SHORT {
        if run == RUNS_CUT_SHORT {
            world.state().end_faults();
        }
        let tally = if is_by_keep_for { world.expire().await } else { world.erase(&erasure).await };
        if run == RUNS_CUT_SHORT && tally.is_none() {
            world.state().violations.push("an erasure failed with no fault".to_owned());
        }
        // The lock of a run that has died runs out.
        world.jump(Duration::from_secs(300)).await;
    }
    erasure
}

/// It has no readings for anybody, and goes whole.
fn is_damaged_reply(state: &State, key: &str) -> bool {
    let id = gridpost_ledger::keys::message_of_payload(key);
    state.gets.iter().any(|get| Some(get.message_id) == id && !get.reply.is_usable())
}

/// All that could send a reading again: polls, replays and `reassign`.
async fn stir_up(world: &Rc<World>) {
    let is_wanted = |it: &&Message| it.message_type().as_str() == meters::TYPE && it.parent().is_none();
    let ids = Vec::from_iter(world.state().messages.values().filter(is_wanted).map(Message::id));
    for id in ids.into_iter().take(6) {
        world.replay(id, None).await;
    }
    world.reassign().await;
    world.run_minutes(2).await;
}
