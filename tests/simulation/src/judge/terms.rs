//! By its own clock, the receiver `one` is called only on its terms.

use std::time::Duration;

use jiff::tz::TimeZone;

use crate::features::ReceiverTerms;
use crate::twin::{Reaction, State};

pub fn broken_terms(state: &State, terms: ReceiverTerms) -> Vec<String> {
    let mut calls = Vec::from_iter(state.deliveries.iter().chain(&state.files));
    calls.retain(|call| call.pair.receiver.as_str() == "one");
    calls.sort_by_key(|call| call.at);
    let mut broken = Vec::new();
    if let Some((most, unit)) = terms.rate.and_then(|rate| rate.split_once('/')) {
        let window = Duration::from_secs(if unit == "s" { 1 } else { 60 });
        for run in
            calls.windows(most.parse::<usize>().unwrap() + 1).filter(|run| run[run.len() - 1].at < run[0].at + window)
        {
            broken.push(format!("the rate was passed: from {} on", run[0].at));
        }
    }
    let zone = TimeZone::get("Europe/Amsterdam").unwrap();
    for call in &calls {
        let time = zone.to_datetime(call.at).strftime("%H:%M").to_string();
        if terms.closed.iter().any(|stretch| (&stretch[..5]..&stretch[6..]).contains(&time.as_str())) {
            broken.push(format!("it was called while it was closed: at {}", call.at));
        }
    }
    for pair in calls.windows(2).filter(|_| terms.is_one_at_a_time) {
        if pair[0].reply == Reaction::AcceptSlowly && pair[1].at < pair[0].ends_at() {
            broken.push(format!("it got two calls at once: at {}", pair[1].at));
        }
    }
    broken
}
