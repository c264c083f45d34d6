//! A seeded storm over the real pipeline, then calm, and then the promises are judged by what the peers saw.

#![expect(clippy::unwrap_used, reason = "test support may panic")]

pub mod archives;
pub mod attention;
pub mod books;
pub mod bundles;
mod calm;
mod chance;
pub mod collected;
pub mod copies;
pub mod erasing;
pub mod features;
mod fixture;
pub mod folders;
mod judge;
pub mod meters;
pub mod model_receiver;
pub mod questions;
pub mod sending;
mod storm;
pub mod story;
mod terms;
mod timeline;
mod trace;
pub mod twin;

use std::ops::Range;

pub use self::calm::{calm, listed};
pub use self::fixture::{add_second_version, add_wide_routes, altered, fixture, note};
pub use self::judge::{broken_promises, broken_terms};

pub struct Report {
    pub broken: Vec<String>,
    /// The same for each run of one seed.
    pub fingerprint: String,
    pub documents: usize,
    pub deliveries: usize,
}

impl Report {
    fn of(state: &twin::State, broken: Vec<String>) -> Self {
        let mut trace = state.trace.clone();
        trace.add(state.operations.len().to_string());
        for (key, object) in state.data.iter().chain(&state.audit) {
            trace.add(key);
            trace.add(&object.bytes);
        }
        for call in &state.deliveries {
            trace.add(format!("{} {} {:?}", call.at, call.pair, call.headers));
            trace.add(&call.body);
        }
        Self {
            broken,
            fingerprint: trace.finish(),
            documents: state.story.documents.len(),
            deliveries: state.deliveries.len() + state.exchange.sendings.len(),
        }
    }
}

pub fn simulate(seed: u64) -> Report {
    twin::run(seed, async |world| {
        let random = &mut fastrand::Rng::with_seed(!seed);
        Box::pin(storm::storm(world, random)).await;
        let mut broken = attention::unlisted(world).await;
        match calm(world).await {
            Ok(()) => broken.extend(attention::listed_needlessly(world).await),
            Err(trouble) => broken.push(trouble),
        }
        calm::ask_for_readings(world).await;
        broken.extend(broken_promises(&world.state()));
        let features = world.state().story.features;
        if features.meters.is_some() && features.has_erasures && broken.is_empty() {
            broken = Box::pin(erasing::erase_and_judge(world, random)).await;
            broken.extend(world.state().violations.clone());
        }
        let state = world.state();
        for promise in &mut broken {
            *promise += &format!(" ({features:?})");
        }
        if seeds(0) == (seed..seed + 1) {
            println!("{}", timeline::timeline(&state));
        }
        Report::of(&state, broken)
    })
}

/// How many of something a long test takes. `make check` sets `QUICK`, and gets a tenth.
pub fn amount(full: u64) -> u64 {
    if std::env::var_os("QUICK").is_some() { full.div_ceil(10) } else { full }
}

/// `SEEDS=17` replays one seed and prints its timeline, and `SEEDS=0..100000` searches further.
pub fn seeds(count: u64) -> Range<u64> {
    let Ok(text) = std::env::var("SEEDS") else { return 0..amount(count) };
    match text.split_once("..") {
        Some((first, end)) => first.parse().unwrap()..end.parse().unwrap(),
        None => {
            let seed: u64 = text.parse().unwrap();
            seed..seed + 1
        }
    }
}

pub fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}
