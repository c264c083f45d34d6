//! Dates on the command line, which are in the configuration's time zone.

use anyhow::{Result, bail};
use gridpost_config::{Config, datasources};
use gridpost_domain::Calendar;
use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};

use crate::exit::Misuse;

const MOST_DAYS: usize = 93;

pub fn day_in(calendar: &Calendar, text: &str, now: Timestamp) -> Result<Date, Misuse> {
    match text.trim().to_lowercase().as_str() {
        "yesterday" => Ok(calendar.day_of(now) - 1.day()),
        "today" => Ok(calendar.day_of(now)),
        date => Date::strptime("%Y-%m-%d", date)
            .ok()
            .filter(|day| (1970..9000).contains(&day.year()))
            .ok_or_else(|| Misuse(format!("{text:?} is not a day; write 2026-03-01, yesterday or today"))),
    }
}

/// At least one. `end` is not among them.
pub fn days_between(first: Date, end: Date) -> Result<Vec<Date>, Misuse> {
    let days = Vec::from_iter(first.series(1.day()).take_while(|day| *day < end).take(MOST_DAYS + 1));
    match days.len() {
        0 => Err(Misuse(format!("{first} is not before {end}, which is the first day that no longer counts"))),
        1..=MOST_DAYS => Ok(days),
        _ => Err(Misuse(format!("that is more than {MOST_DAYS} days; ask for fewer at a time"))),
    }
}

pub fn date(config: &Config, flag: &str, text: Option<String>) -> Result<Option<Timestamp>> {
    let Some(text) = text else { return Ok(None) };
    expect_time_zone(config)?;
    Ok(datasources::read_date(&text, &config.time_zone()).map_err(|reason| Misuse(format!("{flag} {reason}")))?)
}

pub fn expect_time_zone(config: &Config) -> Result<()> {
    match config.doubt_about_time_zone() {
        Some(doubt) => bail!(Misuse(format!("{doubt}; run `gridpost apply` with a `time_zone` there"))),
        None => Ok(()),
    }
}
