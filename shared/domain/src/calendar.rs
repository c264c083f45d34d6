//! A market's days.

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;

use crate::{Interval, Tenure};

#[derive(Debug, Clone)]
pub struct Calendar {
    pub zone: TimeZone,
    /// Midnight, or 06:00 for gas.
    pub day_starts_at: Time,
}

impl From<TimeZone> for Calendar {
    fn from(zone: TimeZone) -> Self {
        Self { zone, day_starts_at: Time::midnight() }
    }
}

impl Calendar {
    pub fn starts_at_midnight(&self) -> bool {
        self.day_starts_at == Time::midnight()
    }

    pub fn start_of(&self, day: Date) -> Option<Timestamp> {
        self.zone.to_timestamp(day.to_datetime(self.day_starts_at)).ok()
    }

    /// It may have 23 or 25 hours.
    pub fn span_of(&self, day: Date) -> Option<Interval> {
        Some(Interval::between(self.start_of(day)?, self.start_of(day.tomorrow().ok()?)?))
    }

    pub fn day_of(&self, time: Timestamp) -> Date {
        let local = self.zone.to_datetime(time);
        if local.time() < self.day_starts_at { local.date().yesterday().unwrap_or(local.date()) } else { local.date() }
    }

    pub fn starts_day(&self, time: Timestamp) -> bool {
        self.start_of(self.day_of(time)) == Some(time)
    }

    /// A plain date is stored as midnight in `dates_zone`. This moves each to the start of that day here.
    pub fn align(&self, tenure: Tenure, dates_zone: &TimeZone) -> Tenure {
        if self.starts_at_midnight() {
            return tenure;
        }
        let align = |time: Timestamp| {
            let local = dates_zone.to_datetime(time);
            if local.time() == Time::midnight() { self.start_of(local.date()).unwrap_or(time) } else { time }
        };
        let mut aligned = Tenure::NEVER;
        for interval in tenure.intervals() {
            let interval =
                Interval { valid_from: interval.valid_from.map(align), valid_to: interval.valid_to.map(align) };
            if !interval.is_empty() {
                aligned.cut_out(interval);
                aligned.put(interval);
            }
        }
        aligned
    }
}
