//! Dates and times, as documents spell them.

use gridpost_domain::Calendar;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;

/// As [`instant`], but a plain date is the start of that day in the calendar.
pub(crate) fn instant_in(text: &str, calendar: &Calendar) -> Result<Timestamp, String> {
    let at = instant(text, &calendar.zone)?;
    if calendar.starts_at_midnight() || text.contains(['T', 't', ' ']) {
        return Ok(at);
    }
    let date = text.get(.."2026-03-01".len()).unwrap_or(text).parse::<Date>().ok();
    Ok(date.and_then(|date| calendar.start_of(date)).unwrap_or(at))
}

/// A date, or a date and time. One with no offset is in the time zone.
pub fn instant(text: &str, time_zone: &TimeZone) -> Result<Timestamp, String> {
    let unreadable = || format!("{text:?} is not a date and time");
    // XSD spells the end of a day as 24:00.
    if let Some((date, rest)) = text.split_once("T24:00").filter(|(_, rest)| !rest.contains('T')) {
        let next_day = date.parse::<Date>().and_then(|date| date.tomorrow()).map_err(|_| unreadable())?;
        return instant(&format!("{next_day}T00:00{rest}"), time_zone);
    }
    // An XSD date may have an offset.
    if let Some((date, offset)) = text.split_at_checked("2026-03-01".len())
        && offset.starts_with(['Z', '+', '-'])
    {
        return format!("{date}T00:00{offset}").parse().map_err(|_| unreadable());
    }
    if let Ok(timestamp) = text.parse() {
        return Ok(timestamp);
    }
    let local: DateTime = text.parse().map_err(|_| unreadable())?;
    let exact = time_zone.to_ambiguous_timestamp(local).unambiguous();
    exact.map_err(|_| format!("{text:?} has no UTC offset and falls in a change of the clocks"))
}
