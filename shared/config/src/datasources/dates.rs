//! Dates as people type them, and as spreadsheets and SAP save them.

use gridpost_domain::shorten;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::sheet::is_null;

pub(super) const AS_ISO: &str = "write it as 2026-03-01; in a spreadsheet, give the column the format yyyy-mm-dd";
/// What other systems write for "no end".
const YEAR_OF_NO_END: i16 = 9999;
/// A spreadsheet's numbers for the days from 1990 to 2099, and for 31 December 9999.
const SERIAL_DAYS: [std::ops::RangeInclusive<u32>; 2] = [32_874..=73_050, 2_958_465..=2_958_465];
/// How each month's name begins in English, Dutch, German, Danish and French.
const MONTHS: [&[&str]; 12] = [
    &["jan"],
    &["feb", "fév", "fev"],
    &["mar", "mrt", "maa", "mär", "mrz"],
    &["apr", "avr"],
    &["may", "mei", "mai", "maj"],
    &["jun", "juin"],
    &["jul", "juil"],
    &["aug", "aoû", "aou"],
    &["sep"],
    &["oct", "okt"],
    &["nov"],
    &["dec", "dez", "déc"],
];
const LONGEST_MONTH_NAME: usize = "september".len();

/// How the dates of datasources are meant.
#[derive(Debug, Clone)]
pub struct DateConventions {
    pub time_zone: TimeZone,
    /// Whether `valid_to` is the last day that counts. `None` where nobody has said, and then it is not.
    pub includes_last_day: Option<bool>,
}

/// Which part of `1-3-2026` is the day, as far as a file shows, with the row that shows it.
#[derive(Default)]
pub(super) struct Order {
    day_first: Option<u64>,
    month_first: Option<u64>,
}

/// A cell's moment, before it is taken as a start or an end.
enum Moment {
    Open,
    /// A date alone, or with the midnight that a spreadsheet adds to it.
    Day(Date),
    Exact(Timestamp),
}

impl Order {
    pub fn learn(&mut self, cell: &str, row: u64) {
        let date = date_and_time(cell).0;
        if is_dotted(date) {
            return;
        }
        match year_last(date) {
            Some((13..=31, 1..=12, _)) => self.day_first.get_or_insert(row),
            Some((1..=12, 13..=31, _)) => self.month_first.get_or_insert(row),
            _ => return,
        };
    }

    /// `None` is open.
    pub fn read_start(&self, cell: &str, calendar: &DateConventions) -> Result<Option<Timestamp>, String> {
        Ok(self.read(cell, &calendar.time_zone)?.map(after_last_second))
    }

    /// The first moment that no longer counts. `None` is open.
    pub fn read_end(&self, cell: &str, calendar: &DateConventions) -> Result<Option<Timestamp>, String> {
        match self.moment(cell, &calendar.time_zone)? {
            Moment::Day(last) if calendar.includes_last_day == Some(true) => {
                let next = last.tomorrow().map_err(|_| out_of_range(cell))?;
                midnight(next, &calendar.time_zone).map(Some).ok_or_else(|| out_of_range(cell))
            }
            _ => self.read_start(cell, calendar),
        }
    }

    fn read(&self, cell: &str, time_zone: &TimeZone) -> Result<Option<Timestamp>, String> {
        match self.moment(cell, time_zone)? {
            Moment::Open => Ok(None),
            Moment::Day(day) => midnight(day, time_zone).map(Some).ok_or_else(|| out_of_range(cell)),
            Moment::Exact(exact) => Ok(Some(exact)),
        }
    }

    fn moment(&self, cell: &str, time_zone: &TimeZone) -> Result<Moment, String> {
        if is_blank(cell) {
            return Ok(Moment::Open);
        }
        let (date, time) = date_and_time(cell);
        let mut date = self.date(date).map_err(|reason| format!("{} {reason}", shown(cell)))?;
        if date.year() == YEAR_OF_NO_END {
            return Ok(Moment::Open);
        }
        let mut time = time.to_owned();
        let ends_the_day = ["24:00", "2400"].iter().any(|end| time.starts_with(end));
        if ends_the_day {
            date = date.tomorrow().map_err(|_| out_of_range(cell))?;
            time.replace_range(..2, "00");
        }
        if let Ok(exact) = format!("{date}T{}", time.replace(' ', "")).parse() {
            return Ok(Moment::Exact(exact));
        }
        let clock = clock(&time).ok_or_else(|| format!("{} has a time that cannot be read", shown(cell)))?;
        if clock == Time::midnight() && !ends_the_day {
            return Ok(Moment::Day(date));
        }
        let exact = time_zone.to_ambiguous_timestamp(DateTime::from_parts(date, clock)).unambiguous();
        let ambiguous = |_| format!("{} has no UTC offset and falls in a change of the clocks", shown(cell));
        exact.map(Moment::Exact).map_err(ambiguous)
    }

    fn date(&self, text: &str) -> Result<Date, String> {
        let Some((first, second, year)) = year_last(text) else {
            return named_or_year_first(text).ok_or_else(|| why_unreadable(text).to_owned());
        };
        let (day, month) = match (self.day_first, self.month_first) {
            _ if is_dotted(text) || first == second || first.min(second) > 12 => (first, second),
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

/// One moment by itself, exactly as it is written. `None` if the text is empty.
pub fn read_time(text: &str, time_zone: &TimeZone) -> Result<Option<Timestamp>, String> {
    let mut order = Order::default();
    order.learn(text.trim(), 1);
    order.read(text.trim(), time_zone).map_err(|reason| format!("{reason}; write it as 2026-03-01"))
}

/// As [`read_time`], for the moment at which a datasource changes hands. `None` is open.
pub fn read_date(text: &str, time_zone: &TimeZone) -> Result<Option<Timestamp>, String> {
    Ok(read_time(text, time_zone)?.map(after_last_second))
}

/// An end at 23:59:59 means midnight, and so does the 23:59 that a spreadsheet makes of it.
fn after_last_second(time: Timestamp) -> Timestamp {
    let second_of_hour = time.as_second().rem_euclid(3600);
    if ![3540, 3599].contains(&second_of_hour) {
        return time;
    }
    let rest_of_hour = SignedDuration::new(3600 - second_of_hour, -time.subsec_nanosecond());
    time.checked_add(rest_of_hour).unwrap_or(time)
}

fn midnight(day: Date, time_zone: &TimeZone) -> Option<Timestamp> {
    Some(day.to_zoned(time_zone.clone()).ok()?.timestamp())
}

fn clock(text: &str) -> Option<Time> {
    if text.is_empty() {
        return Some(Time::midnight());
    }
    let formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H%M%S"];
    formats.iter().find_map(|format| Time::strptime(format, text).ok())
}

fn shown(cell: &str) -> String {
    format!("`{}`", shorten(cell, 40).escape_debug())
}

fn out_of_range(cell: &str) -> String {
    format!("{} is out of range", shown(cell))
}

fn why_unreadable(date: &str) -> &'static str {
    match numbers_in(date).as_deref() {
        _ if is_serial_day(date) => "is a date that a spreadsheet turned into a number",
        Some([serial]) if serial.len() == 5 => "is a date that a spreadsheet turned into a number",
        _ if has_short_year(date) => "does not show which part is the year",
        _ => "is not a date",
    }
}

/// Empty, or what a database or SAP writes for no date, such as `NULL` and `00.00.0000`.
pub(super) fn is_blank(cell: &str) -> bool {
    let is_zeros = cell.contains('0') && cell.chars().all(|c| "0.-/: ".contains(c));
    cell.is_empty() || is_zeros || is_null(cell)
}

/// Whether it can hardly be anything else, even if it cannot be read.
pub(super) fn looks_like_date(cell: &str) -> bool {
    let date = date_and_time(cell).0;
    let is_spelled_out = !date.bytes().all(|byte| byte.is_ascii_digit()) || date.len() < cell.len();
    is_spelled_out && (year_last(date).is_some() || named_or_year_first(date).is_some() || has_short_year(date))
}

/// A number that is a date if the rest of its column is too, such as `20260315` or a spreadsheet's `46096`.
pub(super) fn may_be_date(cell: &str) -> bool {
    let is_plausible = |date: Date| (1990..2100).contains(&date.year()) || date.year() == YEAR_OF_NO_END;
    is_serial_day(cell) || named_or_year_first(cell).is_some_and(is_plausible)
}

fn is_serial_day(text: &str) -> bool {
    let day = text.split_once([',', '.']).map_or(text, |(day, _)| day);
    day.parse().is_ok_and(|day| SERIAL_DAYS.iter().any(|days| days.contains(&day)))
}

/// Such as `15-03-26`, `15-mrt-26` and `Mar-26`.
fn has_short_year(date: &str) -> bool {
    let is_short = |part: &str| (1..=2).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_month = |part: &str| part.parse().is_ok_and(|month: u8| (1..=12).contains(&month));
    match words_in(date)[..] {
        [day, month, year] if month_named(month).is_some() => is_short(day) && is_short(year),
        [first, second, third] => {
            [first, second, third].into_iter().all(is_short)
                && (is_month(first) || is_month(second))
                && !date.contains(' ')
        }
        [first, second] if date.contains('-') => {
            month_named(first).is_some() && is_short(second) || is_short(first) && month_named(second).is_some()
        }
        _ => false,
    }
}

fn date_and_time(cell: &str) -> (&str, &str) {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    // SAP's time stamp, with or without a mark between its date and its time.
    if let Some((date, time)) = cell.split_at_checked("20260301".len())
        && let time = time.strip_prefix([' ', 'T']).unwrap_or(time)
        && time.len() == "235959".len()
        && is_digits(date)
        && is_digits(time)
        && ["19", "20", "9999"].iter().any(|century| date.starts_with(century))
    {
        return (date, time);
    }
    let before_minutes = cell.split_once(':').map(|(before, _)| before);
    match before_minutes.and_then(|before| before.rfind([' ', 'T'])) {
        Some(at) => (cell[..at].trim_end_matches([' ', ',']), &cell[at + 1..]),
        None => (cell, ""),
    }
}

/// Nobody who writes dots puts the month first.
fn is_dotted(date: &str) -> bool {
    date.contains('.')
}

fn words_in(text: &str) -> Vec<&str> {
    text.split(['-', '/', '.', ',', ' ']).filter(|word| !word.is_empty()).collect()
}

fn numbers_in(text: &str) -> Option<Vec<&str>> {
    let parts = Vec::from_iter(text.split(['-', '/', '.']).map(str::trim));
    parts.iter().all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit())).then_some(parts)
}

/// The two numbers before the year, of which either may be the month, and the year.
fn year_last(text: &str) -> Option<(i8, i8, i16)> {
    match numbers_in(text)?[..] {
        [first, second, year] if year.len() == 4 => {
            Some((first.parse().ok()?, second.parse().ok()?, year.parse().ok()?))
        }
        _ => None,
    }
}

fn month_named(word: &str) -> Option<i8> {
    if word.chars().count() > LONGEST_MONTH_NAME || !word.chars().all(char::is_alphabetic) {
        return None;
    }
    let word = word.to_lowercase();
    (1..).zip(MONTHS).find(|(_, starts)| starts.iter().any(|start| word.starts_with(start))).map(|(month, _)| month)
}

fn named_or_year_first(text: &str) -> Option<Date> {
    let (year, month, day) = match words_in(text)[..] {
        [compact] if compact.len() == 8 && compact.is_ascii() => (&compact[..4], &compact[4..6], &compact[6..]),
        [year, month, day] if year.len() == 4 && month_named(year).is_none() => (year, month, day),
        [month, day, year] if month_named(month).is_some() => (year, month, day),
        [day, month, year] if month_named(month).is_some() => (year, month, day),
        _ => return None,
    };
    if year.len() != 4 {
        return None;
    }
    let month = month_named(month).or_else(|| month.parse().ok())?;
    Date::new(year.parse().ok()?, month, day.parse().ok()?).ok()
}
