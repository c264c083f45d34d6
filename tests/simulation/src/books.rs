//! Readings as a receiver books them.

use std::collections::BTreeMap;

use gridpost_operator::Erasure;
use jiff::Timestamp;
use serde_json::Value;

use crate::between;

/// The value that is held for each reading.
pub type Book = BTreeMap<Slot, u32>;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub point: String,
    pub direction: String,
    pub start: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Booking {
    pub slot: Slot,
    pub value: u32,
    /// Its series is marked so.
    pub is_broken: bool,
}

impl Slot {
    /// Whoever's it is.
    pub fn is_asked_for_by(&self, erasure: &Erasure) -> bool {
        let is_its_point = erasure.datasource.as_ref().is_none_or(|point| point.as_str() == self.point);
        is_its_point && erasure.before.is_none_or(|before| self.start < before)
    }
}

/// Of a document or a record.
pub fn bookings_in(body: &str) -> Vec<Booking> {
    match serde_json::from_str::<Value>(body) {
        Ok(record) => record["readings"].as_array().into_iter().flatten().map(booking_of).collect(),
        Err(_) => body.split("<Series>").skip(1).flat_map(bookings_in_series).collect(),
    }
}

pub fn booking_of(reading: &Value) -> Booking {
    let text = |key: &str| reading[key].as_str().unwrap().to_owned();
    let slot = Slot { point: text("datasource"), direction: text("direction"), start: text("start").parse().unwrap() };
    Booking { slot, value: text("quantity").parse().unwrap(), is_broken: false }
}

fn bookings_in_series(series: &str) -> Vec<Booking> {
    let field = |text, name: &str| between(text, &format!("<{name}>"), "<").unwrap();
    let booking = |point| {
        let first: Timestamp = field(series, "start").parse().unwrap();
        let position: i64 = field(point, "position").parse().unwrap();
        let slot = Slot {
            point: field(series, "marketEvaluationPoint.mRID").to_owned(),
            direction: field(series, "direction").to_owned(),
            start: first + jiff::SignedDuration::from_hours(position - 1),
        };
        Booking { slot, value: field(point, "quantity").parse().unwrap(), is_broken: series.contains("<broken/>") }
    };
    series.split("<Point>").skip(1).map(booking).collect()
}
