//! What `show` and the console say of one metering point.

use anyhow::Result;
use gridpost_domain::{DatasourceId, Interval, NamespaceId, Tenure};
use gridpost_ledger::Message;
use gridpost_operator::{DayOfPoint, DayStatus, Filter, Page, PointQuery, PointReport, Start};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::dates::{day_in, days_between};
use crate::stack::Stack;

const DAYS_BY_DEFAULT: i64 = 7;
const LATEST_MESSAGES: usize = 10;

pub struct Point {
    pub owners: Vec<(Interval, NamespaceId)>,
    pub unowned: Tenure,
    /// That of the owners' dates.
    pub zone: TimeZone,
    pub report: PointReport,
    /// How the last of its days stands.
    pub headline: String,
    /// Set if that day has no readings, and an earlier one has.
    pub last_day: Option<Date>,
    /// Newest first.
    pub messages: Vec<Message>,
}

impl Point {
    /// `to` is not included. By default it has the week that ends with yesterday.
    pub async fn read(stack: &Stack, id: &DatasourceId, from: Option<&str>, to: Option<&str>) -> Result<Self> {
        let (settings, now) = (stack.settings().await?, stack.store().now());
        let query = PointQuery::new(&stack.services, &settings, id).await?;
        let first = from.map(|text| day_in(&query.calendar, text, now)).transpose()?;
        let end = match (first, to) {
            (Some(first), None) => first + DAYS_BY_DEFAULT.days(),
            _ => day_in(&query.calendar, to.unwrap_or("today"), now)?,
        };
        let days = days_between(first.unwrap_or(end - DAYS_BY_DEFAULT.days()), end)?;
        let report = query.report(&days).await?;
        let last = report.days.last();
        let last_day = match last.filter(|last| last.readings == 0) {
            Some(empty) => query.last_day_before(empty.day).await?,
            None => None,
        };
        let filter = Filter { datasource: Some(id.clone()), ..Filter::default() };
        let Page { messages, .. } = Page::read(&stack.services, &filter, Start::Skipping(0), LATEST_MESSAGES).await?;
        Ok(Self {
            headline: last.map(|last| headline(last, last_day)).unwrap_or_default(),
            unowned: query.unowned(),
            owners: query.owners,
            zone: settings.config.time_zone(),
            report,
            last_day,
            messages,
        })
    }

    /// As a datasource file has it. `None` for an open end.
    pub fn date(&self, time: Option<Timestamp>) -> Option<String> {
        let local = time?.to_zoned(self.zone.clone());
        Some(local.strftime(if local.time() == jiff::civil::Time::midnight() { "%F" } else { "%FT%T%:z" }).to_string())
    }
}

fn headline(last: &DayOfPoint, last_day: Option<Date>) -> String {
    let in_words = |day: Date| day.strftime(if day.year() == last.day.year() { "%-d %B" } else { "%-d %B %Y" });
    let day = in_words(last.day);
    let state = match last.status {
        DayStatus::Complete => return format!("All readings of {day} are there."),
        DayStatus::Partial => return format!("Only a part of the readings of {day} came."),
        DayStatus::Stuck => format!("The readings of {day} came in a message that is not accepted yet"),
        DayStatus::Rejected => format!("What came for {day} was rejected or cancelled"),
        DayStatus::None => format!("Nothing came for {day}"),
        DayStatus::Unowned => format!("No namespace has it on {day}"),
    };
    match last_day {
        Some(earlier) => format!("{state}; the last was {}.", in_words(earlier)),
        None => format!("{state}, and no earlier readings were accepted."),
    }
}
