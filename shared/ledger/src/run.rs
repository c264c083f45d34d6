//! A point's readings in outline: when they are, and not their values.

use gridpost_domain::{Interval, Tenure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::item::is_default;

/// Readings that follow each other without a gap, and have the same labels and the same length.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// A digest of all that a reading is known by, but for its type, point and interval.
    pub labels: String,
    pub start: Timestamp,
    pub end: Timestamp,
    pub readings: u32,
    /// It stands for too many runs to list. It may have gaps, and its readings any length.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_rough: bool,
}

impl Run {
    /// For a rough run that stands for too many sets of labels to list.
    pub const ANY_LABELS: &str = "*";

    pub fn span(&self) -> Interval {
        Interval::between(self.start, self.end)
    }

    pub fn time(&self) -> Tenure {
        self.span().into()
    }

    fn step_millis(&self) -> i128 {
        (self.end.duration_since(self.start).as_millis() / i128::from(self.readings.max(1))).max(1)
    }

    /// Whether it certainly has a value for each of the other's readings that lie within its time.
    pub fn replaces(&self, other: &Self) -> bool {
        let is_aligned = self.start.duration_since(other.start).as_millis() % self.step_millis() == 0;
        let are_exact = !self.is_rough && !other.is_rough;
        are_exact && self.labels == other.labels && self.step_millis() == other.step_millis() && is_aligned
    }

    /// Whether the two may have a reading in common.
    pub fn meets(&self, other: &Self) -> bool {
        let may_share_labels =
            self.labels == other.labels || [self, other].iter().any(|run| run.labels == Self::ANY_LABELS);
        let may_match = self.replaces(other) || may_share_labels && (self.is_rough || other.is_rough);
        may_match && self.span().overlap(other.span()).is_some()
    }

    /// A reading counts if any of it lies within that time.
    pub fn readings_within(&self, time: &Tenure) -> u64 {
        let steps = |interval: &Interval| {
            let millis = interval.end().duration_since(interval.start()).as_millis().unsigned_abs();
            millis.div_ceil(self.step_millis().unsigned_abs()) as u64
        };
        time.within(&self.time()).intervals().iter().map(steps).sum::<u64>().min(self.readings.into())
    }

    /// What is left of it within that time.
    pub fn cut_to(&self, time: &Tenure) -> Vec<Self> {
        let piece = |interval: &Interval| {
            let readings = self.readings_within(&(*interval).into()) as u32;
            let piece = Self { start: interval.start(), end: interval.end(), readings, ..self.clone() };
            Self { is_rough: !self.replaces(&piece), ..piece }
        };
        time.within(&self.time()).intervals().iter().map(piece).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(start_minute: i64, end_minute: i64, readings: u32) -> Run {
        let [start, end] = [start_minute, end_minute].map(|minute| Timestamp::from_second(60 * minute).unwrap());
        Run { labels: String::new(), start, end, readings, is_rough: false }
    }

    #[test]
    fn a_total_replaces_no_quarter_hour() {
        let quarters = run(0, 120, 8);
        let others = [run(60, 180, 8), run(0, 120, 1), run(5, 125, 8), run(120, 240, 8)];
        assert_eq!(others.map(|other| other.meets(&quarters)), [true, false, false, false]);
    }

    #[test]
    fn a_rough_run_may_meet_any_and_replaces_none() {
        let rough = Run { is_rough: true, ..run(0, 120, 8) };
        assert_eq!((rough.meets(&run(0, 120, 1)), rough.replaces(&run(0, 120, 8))), (true, false));
    }

    #[test]
    fn a_cut_inside_a_reading_leaves_a_rough_run() {
        let cut = |from| run(0, 120, 2).cut_to(&run(from, 120, 1).time()).pop().map(|it| (it.readings, it.is_rough));
        assert_eq!([cut(60), cut(30)], [Some((1, false)), Some((2, true))]);
    }
}
