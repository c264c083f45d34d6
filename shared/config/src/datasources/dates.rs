//! Dates as people type them and spreadsheets save them.

use gridpost_domain::shorten;
use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;

pub(super) const AS_ISO: &str = "write it as 2026-03-01; in a spreadsheet, give the column the format yyyy-mm-dd";
/// What other systems write for "no end".
const YEAR_OF_NO_END: i16 = 9999;

/// Which part of `1-3-2026` is the day, as far as a file shows, with the row that shows it.
#[derive(Default)]
pub(super) struct Order {
    day_first: Option<u64>,
    month_first: Option<u64>,
}

impl Order {
    pub fn learn(&mut self, cell: &str, row: u64) {
        match year_last(date_and_time(cell).0) {
            Some((13..=31, 1..=12, _)) => self.day_first.get_or_insert(row),
            Some((1..=12, 13..=31, _)) => self.month_first.get_or_insert(row),
            _ => return,
        };
    }

    /// `None` is open.
    pub fn read(&self, cell: &str, time_zone: &TimeZone) -> Result<Option<Timestamp>, String> {
        if cell.is_empty() {
            return Ok(None);
        }
        let shown = format!("`{}`", shorten(cell, 40).escape_debug());
        let (date, time) = date_and_time(cell);
        let date = self.date(date).map_err(|reason| format!("{shown} {reason}"))?;
        if date.year() == YEAR_OF_NO_END {
            return Ok(None);
        } else if let Ok(exact) = format!("{date}T{}", time.replace(' ', "")).parse() {
            return Ok(Some(exact));
        } else if time.is_empty() {
            let midnight = date.to_zoned(time_zone.clone()).map_err(|_| format!("{shown} is out of range"))?;
            return Ok(Some(midnight.timestamp()));
        }
        let clock =
            ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"].iter().find_map(|it| Time::strptime(it, time).ok());
        let local = date.to_datetime(clock.ok_or_else(|| format!("{shown} has a time that cannot be read"))?);
        let exact = time_zone.to_ambiguous_timestamp(local).unambiguous();
        exact.map(Some).map_err(|_| format!("{shown} has no UTC offset and falls in a change of the clocks"))
    }

    fn date(&self, text: &str) -> Result<Date, String> {
        let Some((first, second, year)) = year_last(text) else {
            return named_or_year_first(text).ok_or_else(|| {
                match numbers_in(text).as_deref() {
                    Some([serial]) if serial.len() == 5 => "is a date that a spreadsheet turned into a number",
                    Some([first, _, last]) if first.len().max(last.len()) <= 2 => {
                        "does not show which part is the year"
                    }
                    _ => "is not a date",
                }
                .to_owned()
            });
        };
        let (day, month) = match (self.day_first, self.month_first) {
            _ if first == second || first.min(second) > 12 => (first, second),
            (Some(_), None) => (first, second),
            (None, Some(_)) => (second, first),
            (Some(day), Some(month)) => {
                return Err(format!("is ambiguous: row {day} has the day first, and row {month} the month"));
            }
            (None, None) => return Err("is ambiguous: no date in the file shows which part is the day".to_owned()),
        };
        Date::new(year, month, day).map_err(|_| "is not a day in the calendar".to_owned())
    }
}

/// One date by itself, as in a command. `None` is open.
pub fn read_date(text: &str, time_zone: &TimeZone) -> Result<Option<Timestamp>, String> {
    let mut order = Order::default();
    order.learn(text.trim(), 1);
    order.read(text.trim(), time_zone).map_err(|reason| format!("{reason}; write it as 2026-03-01"))
}

pub(super) fn looks_like_date(cell: &str) -> bool {
    let date = date_and_time(cell).0;
    year_last(date).is_some() || date.contains(['-', '/', '.', ' ']) && named_or_year_first(date).is_some()
}

fn date_and_time(cell: &str) -> (&str, &str) {
    let before_minutes = cell.split_once(':').map(|(before, _)| before);
    match before_minutes.and_then(|before| before.rfind([' ', 'T'])) {
        Some(at) => (cell[..at].trim_end_matches([' ', ',']), &cell[at + 1..]),
        None => (cell, ""),
    }
}

fn numbers_in(text: &str) -> Option<Vec<&str>> {
    let parts = Vec::from_iter(text.split(['-', '/', '.']).map(str::trim));
    parts.iter().all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit())).then_some(parts)
}

fn year_last(text: &str) -> Option<(i8, i8, i16)> {
    match numbers_in(text)?[..] {
        [first, second, year] if year.len() == 4 => {
            Some((first.parse().ok()?, second.parse().ok()?, year.parse().ok()?))
        }
        _ => None,
    }
}

fn named_or_year_first(text: &str) -> Option<Date> {
    let formats = ["%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"];
    let spaced = text.replace(['-', '/', '.', ','], " ");
    // `%Y` takes a year of two digits as it stands.
    let has_whole_year = spaced.split(' ').any(|part| matches!(part.len(), 4 | 8) && part.parse::<u32>().is_ok());
    formats.iter().find_map(|format| Date::strptime(format, &spaced).ok()).filter(|_| has_whole_year)
}
