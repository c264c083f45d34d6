//! The receiver of the promise in `docs/corrections.md`. It keeps the last value that it got for each reading, and drops
//! what is withdrawn.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use crate::books::{Book, bookings_in};
use crate::meters;
use crate::twin::{State, first_landings};

/// What one interface holds for one namespace by now.
pub fn book_of(state: &State, namespace: &str, interface: &str) -> Book {
    let mut calls = first_landings(state, meters::TYPE);
    calls.retain(|call| call.pair.interface.as_str() == interface);
    calls.extend(first_landings(state, meters::WITHDRAWAL));
    calls.retain(|call| call.namespace() == namespace);
    calls.sort_by_key(|call| call.landed_at);
    let mut book = BTreeMap::new();
    for call in calls {
        if call.message_type() == meters::TYPE {
            book.extend(bookings_in(&call.text()).into_iter().map(|booking| (booking.slot, booking.value)));
            continue;
        }
        let record: Value = serde_json::from_slice(&call.body).unwrap();
        for withdrawn in record["withdrawn"].as_array().unwrap() {
            let [start, end]: [Timestamp; 2] =
                ["start", "end"].map(|key| withdrawn[key].as_str().unwrap().parse().unwrap());
            book.retain(|slot, _| slot.point != withdrawn["datasource"] || !(start..end).contains(&slot.start));
        }
    }
    book
}
