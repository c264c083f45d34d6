//! How long a namespace keeps its readings.

use std::fmt;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, SpanFieldwise, Timestamp};
use serde::{Deserialize, Serialize};

/// Whole years, months, weeks or days.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct KeepFor(SpanFieldwise);

impl KeepFor {
    /// What was measured before this is no longer kept. It is the start of a day, so that no day is cut in two.
    pub fn cutoff(self, now: Timestamp, zone: &TimeZone) -> Timestamp {
        let day: Date = zone.to_datetime(now).date().saturating_sub(self.0.0);
        zone.to_timestamp(day.into()).unwrap_or(Timestamp::MIN)
    }
}

impl TryFrom<String> for KeepFor {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let span: Span = text.to_lowercase().parse().map_err(|_| format!("{text:?} is not a length of time"))?;
        let days = Span::new().years(span.get_years()).months(span.get_months());
        let days = days.weeks(span.get_weeks()).days(span.get_days());
        if days.fieldwise() != span {
            return Err(format!("{text:?} is not whole days; `m` is minutes, and months are `mo`"));
        }
        if !span.is_positive() {
            return Err(format!("{text:?} would keep nothing"));
        }
        Ok(Self(span.fieldwise()))
    }
}

impl fmt::Display for KeepFor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:#}", self.0.0)
    }
}

impl From<KeepFor> for String {
    fn from(keep_for: KeepFor) -> Self {
        keep_for.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cutoff_is_the_start_of_a_local_day() {
        let zone = TimeZone::get("Europe/Amsterdam").unwrap();
        for (text, now, cutoff) in [
            ("3y", "2027-01-01T23:30:00Z", "2024-01-01T23:00:00Z"),
            ("1 Year", "2028-02-29T12:00:00Z", "2027-02-27T23:00:00Z"),
            ("18mo", "2027-01-15T12:00:00Z", "2025-07-14T22:00:00Z"),
        ] {
            let keep_for = KeepFor::try_from(text.to_owned()).unwrap();
            assert_eq!(keep_for.cutoff(now.parse().unwrap(), &zone).to_string(), cutoff);
            assert_eq!(KeepFor::try_from(keep_for.to_string()), Ok(keep_for));
        }
    }

    #[test]
    fn what_could_erase_everything_by_a_slip_is_refused() {
        for text in ["18m", "18M", "3", "0d", "-3y", "1y 2h", ""] {
            assert!(KeepFor::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
