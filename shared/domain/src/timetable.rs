//! When a receiver is closed, and when its files are due. Both go by the clock on its wall.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::civil::Time;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct DailyStretch {
    from: Time,
    until: Time,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ClosingHours(pub Vec<DailyStretch>);

/// When a file that collects readings is due.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cutoff {
    At(Time),
    /// Counted from a midnight.
    Every(Duration),
}

/// As people write it: "09:30", "9:30", or "24:00" for midnight.
pub fn time_of_day(text: &str) -> Option<Time> {
    match text.trim() {
        "24:00" => Some(Time::midnight()),
        text => Time::strptime("%H:%M", text).ok(),
    }
}

impl DailyStretch {
    fn contains(self, time: Time) -> bool {
        let (is_after_start, is_before_end) = (self.from <= time, time < self.until);
        if self.from < self.until { is_after_start && is_before_end } else { is_after_start || is_before_end }
    }
}

impl ClosingHours {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How much of the time between the two it is closed.
    pub fn closed_between(&self, from: Timestamp, until: Timestamp, zone: &TimeZone) -> Duration {
        let mut closed = Duration::ZERO;
        let mut moment = from;
        while !self.is_empty() && moment < until {
            let time = zone.to_datetime(moment).time();
            let edges = self.0.iter().flat_map(|stretch| [stretch.from, stretch.until]);
            let clock_change = zone.following(moment).next().map(|transition| transition.timestamp());
            let changes = edges.map(|edge| moment + time_until(time, edge)).chain(clock_change);
            let next = changes.fold(until, Timestamp::min);
            if self.0.iter().any(|stretch| stretch.contains(time)) {
                closed += next.duration_since(moment).unsigned_abs();
            }
            moment = next;
        }
        closed
    }

    /// The longest time of a day for which it is open without a break.
    pub fn longest_opening(&self) -> Duration {
        let openings = self.0.iter().map(|it| it.until).filter(|time| !self.0.iter().any(|it| it.contains(*time)));
        let length = |opening: Time| self.0.iter().map(|stretch| time_until(opening, stretch.from)).min();
        openings.filter_map(length).max().unwrap_or(if self.is_empty() { DAY } else { Duration::ZERO })
    }
}

/// On a day with no clock change. It is a whole day where the two are the same.
fn time_until(now: Time, then: Time) -> Duration {
    let difference = then.duration_since(now);
    if difference.is_positive() { difference.unsigned_abs() } else { DAY - difference.unsigned_abs() }
}

impl Cutoff {
    /// A time that the clocks skip comes an hour later, and one that they repeat counts the first time.
    pub fn next_after(self, now: Timestamp, zone: &TimeZone) -> Timestamp {
        let (period, first) = match self {
            Self::At(time) => (DAY, time.duration_since(Time::midnight())),
            // By the wall clock, the hour that is repeated would have no file.
            Self::Every(period) if period <= HOUR => return next_multiple(period, now),
            Self::Every(period) => (period, SignedDuration::ZERO),
        };
        // The wall clock's readings are written as if they were UTC. The search begins early, for a time that is skipped.
        let mut reading = now + zone.to_offset(now).duration_since(jiff::tz::Offset::UTC) - first - HOUR;
        loop {
            reading = next_multiple(period, reading);
            let moment = zone.to_timestamp(TimeZone::UTC.to_datetime(reading + first)).unwrap_or(Timestamp::MAX);
            if moment > now {
                return moment;
            }
        }
    }
}

fn next_multiple(period: Duration, after: Timestamp) -> Timestamp {
    let seconds = period.as_secs() as i64;
    Timestamp::from_second((after.as_second().div_euclid(seconds) + 1) * seconds).unwrap_or(Timestamp::MAX)
}

impl FromStr for DailyStretch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let times = text.split_once(['-', '–']).and_then(|(from, until)| time_of_day(from).zip(time_of_day(until)));
        match times {
            None => Err(format!("{text:?} is not two times of day")),
            Some((from, until)) if from == until => Err(format!("{text:?} ends when it begins")),
            Some((from, until)) => Ok(Self { from, until }),
        }
    }
}

impl fmt::Display for DailyStretch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.from.strftime("%H:%M"), self.until.strftime("%H:%M"))
    }
}

impl TryFrom<String> for DailyStretch {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<DailyStretch> for String {
    fn from(stretch: DailyStretch) -> Self {
        stretch.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPRING: &str = "2027-03-28";
    const AUTUMN: &str = "2027-10-31";

    fn amsterdam() -> TimeZone {
        TimeZone::get("Europe/Amsterdam").unwrap()
    }

    fn utc(day: &str, time: &str) -> Timestamp {
        format!("{day}T{time}Z").parse().unwrap()
    }

    /// Those from an hour before midnight UTC until noon.
    fn cutoffs(cutoff: Cutoff, day: &str) -> String {
        let next = |moment: &Timestamp| Some(cutoff.next_after(*moment, &amsterdam()));
        let all = std::iter::successors(Some(utc(day, "00:00") - HOUR), next).skip(1);
        let early = all.take_while(|moment| *moment < utc(day, "12:00"));
        Vec::from_iter(early.map(|moment| moment.strftime("%H:%M").to_string())).join(" ")
    }

    #[test]
    fn closing_hours_follow_the_wall_clock_through_both_changes() {
        for (stretch, day, minutes) in [
            ("01:00-03:00", SPRING, 60),
            ("01:00-03:00", AUTUMN, 180),
            ("02:00-02:30", SPRING, 0),
            ("02:00-02:30", AUTUMN, 60),
            ("22:00-6:00", SPRING, 7 * 60),
            ("22:00-6:00", AUTUMN, 9 * 60),
            ("23:00-24:00", AUTUMN, 60),
        ] {
            let hours = ClosingHours(vec![stretch.parse().unwrap()]);
            let noon = utc(day, "12:00");
            let closed = hours.closed_between(noon - DAY, noon, &amsterdam());
            assert_eq!(closed.as_secs() / 60, minutes, "{stretch} on {day}");
        }
    }

    #[test]
    fn each_day_has_its_one_cutoff_through_both_changes() {
        let at = |time| Cutoff::At(time_of_day(time).unwrap());
        assert_eq!([SPRING, AUTUMN].map(|day| cutoffs(at("09:30"), day)), ["07:30", "08:30"]);
        assert_eq!([SPRING, AUTUMN].map(|day| cutoffs(at("02:30"), day)), ["01:30", "00:30"]);
        assert_eq!(at("02:30").next_after(utc(SPRING, "01:10"), &amsterdam()), utc(SPRING, "01:30"));
        assert_eq!(at("02:30").next_after(utc(AUTUMN, "01:10"), &amsterdam()), utc("2027-11-01", "01:30"));
    }

    #[test]
    fn a_period_is_counted_from_the_local_midnight() {
        let every = |hours| Cutoff::Every(HOUR * hours);
        assert_eq!([SPRING, AUTUMN].map(|day| cutoffs(every(6), day)), ["04:00 10:00", "05:00 11:00"]);
        assert!(cutoffs(every(1), AUTUMN).starts_with("00:00 01:00 02:00 03:00"));
        assert_eq!(every(24).next_after(utc(AUTUMN, "00:00"), &amsterdam()), utc(AUTUMN, "23:00"));
    }
}
