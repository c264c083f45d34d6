//! Each reading goes to its owner, once and in order, and its sender hears the truth.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_domain::{Code, Qos};
use serde_json::Value;

use super::metered::{Landing, Metered, Sending};
use crate::books::{Booking, bookings_in};
use crate::story::{Act, Deed};
use crate::twin::State;

pub(super) fn broken_promises(metered: &Metered<'_>) -> Vec<String> {
    let mut broken = Vec::new();
    for sending in &metered.sendings {
        for booking in sending.bookings.iter().filter(|booking| metered.counts(sending, booking)) {
            if !metered.has_landed(booking) {
                broken.push(format!("a reading was lost: {booking:?}"));
            }
        }
        if !is_rightly_turned_down(metered, sending) {
            broken.push(format!("it was turned down for no reason: {:?} {}", sending.turned_down, sending.sent.text));
        }
        if sending.sent.is_to_be_acknowledged() && !is_truly_acknowledged(metered, sending) {
            broken.push(format!("it has not one true acknowledgement: {}", sending.sent.text));
        }
    }
    broken.extend(strays(metered));
    broken.extend(repeats(metered));
    broken.extend(overtakings(metered));
    broken.extend(leaks(metered.state));
    broken
}

fn is_rightly_turned_down(metered: &Metered<'_>, sending: &Sending<'_>) -> bool {
    let is_akin = |other: &&Sending<'_>| other.key == sending.key && other.sent.id != sending.sent.id;
    let mut others = metered.sendings.iter().filter(is_akin);
    let keeps_order = metered.setting.qos == Qos::ExactlyOnceInOrder;
    match sending.turned_down {
        None => true,
        Some(Code::Duplicate) => others.any(|other| other.value() == sending.value()),
        Some(Code::ConflictingVersion) => others.any(|other| other.version == sending.version),
        Some(Code::OutdatedVersion) => others
            .any(|other| other.version > sending.version && !(keeps_order && came_before_all_akin(metered, sending))),
        // It had failed as best effort, and its sender had used the version again.
        Some(Code::Superseded) => {
            metered.setting.qos == Qos::BestEffort && others.any(|other| other.version >= sending.version)
        }
        Some(Code::RuleFailed) => sending.bookings.iter().any(|booking| booking.is_broken),
        Some(Code::UnknownDatasource) => {
            let may_be_unknown = |booking: &Booking| !sending.sent.is_from_hub() || !metered.is_settled(&booking.slot);
            sending.bookings.iter().any(may_be_unknown)
        }
        Some(_) => false,
    }
}

fn came_before_all_akin(metered: &Metered<'_>, sending: &Sending<'_>) -> bool {
    let mut higher =
        metered.sendings.iter().filter(|other| other.key == sending.key && other.version > sending.version);
    higher.all(|other| metered.arrived_before(sending, other))
}

fn is_truly_acknowledged(metered: &Metered<'_>, sending: &Sending<'_>) -> bool {
    let id = sending.sent.id;
    let sent = Vec::from_iter(metered.state.acknowledgements.iter().filter(|ack| ack.message_id == id));
    // One that a restore has forgotten is made again, with another time.
    let remembered = sent.iter().filter(|ack| !metered.state.story.is_forgotten(ack.call.at));
    let texts = BTreeSet::from_iter(remembered.map(|ack| &ack.document));
    let is_cancelled =
        |act: &Act| act.of == id && matches!(act.deed, Deed::Cancelled { .. } | Deed::CancelledItsArchive);
    if metered.state.story.acts.iter().any(is_cancelled) {
        return texts.len() <= 1;
    }
    let is_rejected = !matches!(sending.turned_down, None | Some(Code::Duplicate | Code::Superseded));
    let must_be_negative = is_rejected || sending.bookings.iter().any(|booking| booking.is_broken);
    let may_be_negative = must_be_negative || sending.bookings.iter().any(|booking| !metered.is_settled(&booking.slot));
    let is_true = |text: &&String| if text.contains("<code>000<") { !must_be_negative } else { may_be_negative };
    texts.len() == 1 && texts.iter().all(is_true) && sent.iter().any(|ack| ack.call.landed_at.is_some())
}

fn strays(metered: &Metered<'_>) -> Vec<String> {
    let state = metered.state;
    let mut broken = Vec::new();
    for call in state.deliveries.iter().filter(|call| call.message_type() == crate::meters::TYPE) {
        for booking in bookings_in(&call.text()).iter().filter(|booking| metered.is_astray(call, booking)) {
            broken.push(format!("a reading went astray: {booking:?} to {}", call.namespace()));
        }
    }
    broken
}

/// Whether it is an ordinary delivery, of points that never gave a reason to send anything again.
fn is_undisturbed(metered: &Metered<'_>, landing: &Landing<'_>) -> bool {
    let is_settled = |booking: &Booking| metered.is_settled(&booking.slot);
    let of_value = |sending: &&Sending<'_>| sending.value() == landing.bookings[0].value;
    let mut documents = metered.sendings.iter().filter(of_value);
    !landing.call.headers.contains_key("Gridpost-Replay-Of") && documents.all(|it| it.bookings.iter().all(is_settled))
}

fn repeats(metered: &Metered<'_>) -> Vec<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    for landing in metered.landings.iter().filter(|landing| is_undisturbed(metered, landing)) {
        for booking in &landing.bookings {
            *counts.entry((booking, &landing.call.pair)).or_default() += 1;
        }
    }
    let mut broken = Vec::new();
    for ((booking, _), count) in counts.into_iter().filter(|((booking, _), _)| !metered.given_up.contains(booking)) {
        // A best-effort call may land although its sender is told that it failed, and sends it again.
        let was_tried = |it: &Sending<'_>| {
            metered.setting.qos == Qos::BestEffort
                && metered.state.deliveries.iter().any(|call| call.message_id == it.sent.id)
        };
        let copies = metered
            .sendings
            .iter()
            .filter(|it| it.value() == booking.value && (it.turned_down.is_none() || was_tried(it)));
        if count > copies.count() {
            broken.push(format!("a reading has two keys: {booking:?}"));
        }
    }
    broken
}

fn overtakings(metered: &Metered<'_>) -> Vec<String> {
    let is_by_choice = metered.state.story.acts.iter().any(|act| matches!(act.deed, Deed::Settled(_)));
    let mut latest = BTreeMap::new();
    let mut broken = Vec::new();
    for landing in metered.landings.iter().filter(|landing| !is_by_choice && is_undisturbed(metered, landing)) {
        let copies = Vec::from_iter(metered.sendings.iter().filter(|it| it.value() == landing.bookings[0].value));
        let (Some(queue), [only]) = (landing.call.headers.get("Gridpost-Queue-Name"), copies.as_slice()) else {
            continue;
        };
        let serial = only.sent.serial;
        let lane = (landing.call.namespace(), queue);
        if only.sent.is_from_hub() && latest.insert(lane, serial).is_some_and(|before| before > serial) {
            broken.push(format!("a part was overtaken: {:?}", landing.bookings));
        }
    }
    broken
}

fn leaks(state: &State) -> Vec<String> {
    let mut leaks = Vec::new();
    for (tenant, theirs) in [("b", "of-c"), ("c", "of-b")] {
        // A submitter knows what it sent.
        if state.story.documents.iter().any(|sent| sent.namespace == tenant && sent.text.contains(theirs)) {
            continue;
        }
        let own =
            state.data.iter().chain(&state.audit).filter(|(key, _)| key.contains(&format!("namespace={tenant}/")));
        let stored = own.flat_map(|(_, blob)| serde_json::Deserializer::from_slice(&blob.bytes).into_iter::<Value>());
        for text in stored.map(|value| value.unwrap().to_string()).filter(|text| text.contains(theirs)) {
            leaks.push(format!("a tenant has another's point: {text}"));
        }
    }
    leaks
}
