//! Messages whose values do not repeat, so that compression gains no more than it would on real ones.

use std::collections::BTreeMap;
use std::fmt::Write;

use gridpost_runtime::ports::{Clock, SystemClock};
use gridpost_simulation::between;
use gridpost_support::documents::measurements;
use jiff::{RoundMode, SignedDuration, Timestamp, TimestampRound, Unit};

const DAY: SignedDuration = SignedDuration::from_hours(24);
/// With it, a message of 40 KB lies within one day.
const RESOLUTION: SignedDuration = SignedDuration::from_mins(5);

/// Each point's next message is for the day after its last, so none corrects another.
pub struct Documents {
    random: fastrand::Rng,
    first_day: Timestamp,
    days_sent: BTreeMap<String, i32>,
}

impl Documents {
    pub fn new() -> Self {
        let to_midnight = TimestampRound::new().smallest(Unit::Hour).increment(24).mode(RoundMode::Floor);
        let first_day = SystemClock.now().round(to_midnight).unwrap() - 5 * DAY;
        Self { random: fastrand::Rng::with_seed(1), first_day, days_sent: BTreeMap::new() }
    }

    /// One series of just under this many bytes.
    pub fn next(&mut self, meter: &str, bytes: usize) -> String {
        let make = |points| measurements(&uuid::Uuid::new_v4().to_string(), meter, points);
        let empty = make(0).len();
        let guess = bytes / 300;
        let points = guess * (bytes - empty) / (make(guess).len() - empty);

        let days_sent = self.days_sent.entry(meter.to_owned()).or_default();
        let start = self.first_day + *days_sent * DAY;
        *days_sent += 1;
        let end = start + points as i32 * RESOLUTION;
        let document = make(points).replace("PT15M", "PT5M");
        let old_times = between(&document, "<DateAndOrTime>", "</DateAndOrTime>").unwrap();
        let times = format!("<startDateTime>{start}</startDateTime><endDateTime>{end}</endDateTime>");
        self.with_random_values(&document.replace(old_times, &times))
    }

    fn with_random_values(&mut self, document: &str) -> String {
        let mut pieces = document.split("<quantity>");
        let mut written = pieces.next().unwrap().to_owned();
        for piece in pieces {
            let (_, rest) = piece.split_once('<').unwrap();
            write!(written, "<quantity>{}.{:03}<{rest}", self.random.u8(..10), self.random.u16(..1000)).unwrap();
        }
        written
    }
}
