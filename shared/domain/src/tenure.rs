//! When a datasource is a namespace's.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// `valid_from` is included and `valid_to` is not. What is absent is open.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Interval {
    pub valid_from: Option<Timestamp>,
    pub valid_to: Option<Timestamp>,
}

impl Interval {
    pub const ALWAYS: Self = Self { valid_from: None, valid_to: None };

    pub fn between(start: Timestamp, end: Timestamp) -> Self {
        Self { valid_from: Some(start), valid_to: Some(end) }
    }

    pub fn before(end: Timestamp) -> Self {
        Self { valid_from: None, valid_to: Some(end) }
    }

    pub fn instant(at: Timestamp) -> Self {
        Self { valid_from: Some(at), valid_to: at.checked_add(std::time::Duration::from_nanos(1)).ok() }
    }

    pub fn start(self) -> Timestamp {
        self.valid_from.unwrap_or(Timestamp::MIN)
    }

    pub fn end(self) -> Timestamp {
        self.valid_to.unwrap_or(Timestamp::MAX)
    }

    pub fn is_empty(self) -> bool {
        self.start() >= self.end()
    }

    pub fn contains(self, at: Timestamp) -> bool {
        (self.start()..self.end()).contains(&at)
    }

    /// In order and apart, with neighbours joined.
    pub fn united(mut intervals: Vec<Self>) -> Vec<Self> {
        intervals.sort();
        intervals.dedup_by(|later, earlier| {
            let touches = later.start() <= earlier.end();
            if touches && later.end() > earlier.end() {
                earlier.valid_to = later.valid_to;
            }
            touches
        });
        intervals
    }

    /// The shortest that holds both.
    pub fn spanning(self, other: Self) -> Self {
        let valid_to = self.valid_to.zip(other.valid_to).map(|(own, others)| own.max(others));
        Self { valid_from: self.valid_from.min(other.valid_from), valid_to }
    }

    pub fn covers(self, other: Self) -> bool {
        self.start() <= other.start() && other.end() <= self.end()
    }

    pub fn overlap(self, other: Self) -> Option<Self> {
        let valid_to = self.valid_to.into_iter().chain(other.valid_to).min();
        Some(Self { valid_from: self.valid_from.max(other.valid_from), valid_to }).filter(|it| !it.is_empty())
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.valid_from, self.valid_to) {
            (None, None) => write!(formatter, "for all time"),
            (Some(from), None) => write!(formatter, "from {from}"),
            (None, Some(to)) => write!(formatter, "until {to}"),
            (Some(from), Some(to)) => write!(formatter, "from {from} until {to}"),
        }
    }
}

/// Intervals that do not overlap, in order. By default, all time.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Tenure(Vec<Interval>);

impl Default for Tenure {
    fn default() -> Self {
        Interval::ALWAYS.into()
    }
}

impl From<Interval> for Tenure {
    fn from(interval: Interval) -> Self {
        Self(vec![interval])
    }
}

impl FromIterator<Interval> for Tenure {
    fn from_iter<I: IntoIterator<Item = Interval>>(intervals: I) -> Self {
        Self(Interval::united(intervals.into_iter().collect()))
    }
}

impl Tenure {
    pub const NEVER: Self = Self(Vec::new());

    pub fn intervals(&self) -> &[Interval] {
        &self.0
    }

    pub fn is_always(&self) -> bool {
        self.0 == [Interval::ALWAYS]
    }

    pub fn is_never(&self) -> bool {
        self.0.is_empty()
    }

    /// Its first moment, which for an open start is the earliest that there is.
    pub fn start(&self) -> Option<Timestamp> {
        self.0.first().map(|first| first.start())
    }

    pub fn at(&self, at: Timestamp) -> Option<Interval> {
        self.0.get(self.0.partition_point(|it| it.end() <= at)).copied().filter(|it| it.contains(at))
    }

    pub fn overlap(&self, other: &Self) -> Option<Interval> {
        self.0.iter().find_map(|own| other.0.iter().find_map(|it| own.overlap(*it)))
    }

    /// The time that both have.
    pub fn within(&self, other: &Self) -> Self {
        Self(self.0.iter().flat_map(|own| other.0.iter().filter_map(|it| own.overlap(*it))).collect())
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        for gap in &other.0 {
            rest.cut_out(*gap);
        }
        rest
    }

    pub fn with(&self, other: &Self) -> Self {
        self.0.iter().chain(&other.0).copied().collect()
    }

    /// From its first moment to its last.
    pub fn span(&self) -> Option<Interval> {
        Some(Interval { valid_from: self.0.first()?.valid_from, valid_to: self.0.last()?.valid_to })
    }

    /// The interval takes the place of those that it overlaps.
    pub fn put(&mut self, interval: Interval) {
        self.0.retain(|it| it.overlap(interval).is_none());
        self.0.insert(self.0.partition_point(|it| *it < interval), interval);
    }

    /// What lies before and after the interval stays.
    pub fn cut_out(&mut self, gap: Interval) {
        let before = gap.valid_from.map(|at| Interval { valid_from: None, valid_to: Some(at) });
        let after = gap.valid_to.map(|at| Interval { valid_from: Some(at), valid_to: None });
        let remains = |own: &Interval| [before, after].map(|side| own.overlap(side?));
        self.0 = self.0.iter().flat_map(remains).flatten().collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn an_interval_has_its_start_and_not_its_end() {
        let mut tenure = Tenure::default();
        tenure.cut_out(Interval::between(at(10), at(20)));
        assert_eq!([9, 10, 19, 20].map(|second| tenure.at(at(second)).is_some()), [true, false, false, true]);
        assert_eq!(tenure.overlap(&Interval::between(at(10), at(20)).into()), None);
    }

    #[test]
    fn a_new_interval_replaces_only_what_it_overlaps() {
        let mut tenure = Tenure::NEVER;
        let [first, open, closed] = [(0, Some(10)), (10, None), (10, Some(15))]
            .map(|(from, to)| Interval { valid_from: Some(at(from)), valid_to: to.map(at) });
        for interval in [open, first, closed] {
            tenure.put(interval);
        }
        assert_eq!(tenure.intervals(), [first, closed]);
    }
}
