//! Collected files come in the order of their names, and have each of their namespace's readings once.

use std::collections::BTreeSet;

use super::metered::Metered;
use crate::collected::files_of;
use crate::meters::TENANTS;

pub(super) fn broken_promises(metered: &Metered<'_>) -> Vec<String> {
    let state = metered.state;
    let mut broken = Vec::new();
    for call in &state.files {
        let name = call.file_name();
        let readings = call.readings();
        if BTreeSet::from_iter(readings.iter().map(|booking| &booking.slot)).len() < readings.len() {
            broken.push(format!("a file has a reading twice: {name}"));
        }
        for booking in readings.iter().filter(|booking| metered.is_astray(call, booking)) {
            broken.push(format!("a reading went astray in a file: {booking:?} in {name}"));
        }
        if state.files.iter().any(|other| other.file_name() == name && other.message_id != call.message_id) {
            broken.push(format!("two files have one name: {name}"));
        }
    }
    for tenant in TENANTS {
        // What a restore has forgotten is sent again.
        let files = files_of(state, tenant).into_values().filter(|call| !state.story.is_forgotten(call.at));
        if !files.map(|call| call.landed_at).is_sorted() {
            broken.push(format!("a file was overtaken: for {tenant}"));
        }
    }
    broken
}
