//! The calendar of what is expected, and each day's rows.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use gridpost_config::Config;
use gridpost_operator::history::Revision;
use gridpost_operator::{Completeness, DayCount, Watch};
use jiff::ToSpan;
use jiff::civil::Date;
use serde_json::json;

use super::form::{FormFields, parsed};
use super::page::Response;
use super::{Console, page};
use crate::commands::missing::{as_csv, day_in, watch_for};
use crate::exit::Misuse;

const DAYS: usize = 31;
const ROWS_A_PAGE: usize = 200;

/// By default, the first.
fn watch_in<'c>(config: &'c Config, query: &FormFields) -> Result<Option<Watch<'c>>> {
    match parsed(query, "namespace")? {
        Some(namespace) => watch_for(config, &namespace, parsed(query, "type")?.as_ref()).map(Some),
        None => Ok(Watch::all(config).into_iter().next()),
    }
}

impl Console {
    fn day_in(&self, watch: &Watch<'_>, query: &FormFields) -> Result<Date, Misuse> {
        day_in(watch, query.get("day").map_or("yesterday", String::as_str), self.stack.store().now())
    }

    pub(super) async fn missing(&self, query: &FormFields) -> Result<Response> {
        let store = self.stack.store();
        let settings = self.stack.settings().await?;
        let Some(watch) = watch_in(&settings.config, query)? else {
            return self.show("missing.html", json!({ "watch": null }));
        };
        let day = self.day_in(&watch, query)?;
        let completeness = Completeness::read(store, &watch, settings.version).await?;
        let (count, gaps) = completeness.gaps(day).await?;

        let mut days = Vec::from_iter(watch.yesterday(store.now()).series(-1.day()).take(DAYS));
        days.reverse();
        let stored = store.get_many(&Vec::from_iter(days.iter().map(|day| DayCount::key_of(&watch.day(*day))))).await?;
        let installed_at = Revision::read(store, 1).await?.and_then(|first| first.at);
        let cell = async |(other, stored): (&Date, Option<DayCount>)| {
            let count = if *other == day { count.clone() } else { completeness.count(*other, stored).await? };
            let mood = match count.points - count.complete {
                _ if count.points == 0 => "blank",
                0 => "good",
                _ if !count.has_arrivals && installed_at.is_some_and(|at| *other < watch.yesterday(at)) => "uncounted",
                _ if !count.has_arrivals && watch.caveat(store, settings.version, *other).await?.is_some() => {
                    "uncounted"
                }
                _ if !watch.is_due(*other, store.now()) => "early",
                _ if watch.is_alarming(&count) => "bad",
                _ => "warn",
            };
            anyhow::Ok(json!({
                "day": other,
                "label": other.strftime("%-d %b").to_string(),
                "lacking": count.points - count.complete,
                "percent": (count.share() * 1000.0).floor() / 10.0,
                "mood": mood,
            }))
        };
        let calendar: Vec<_> =
            futures::stream::iter(days.iter().zip(stored)).map(cell).buffered(4).try_collect().await?;

        let skipped = parsed::<usize>(query, "skip")?.filter(|skipped| *skipped < gaps.len()).unwrap_or(0);
        let scope = |it: &Watch<'_>| json!({ "namespace": it.namespace, "type": it.message_type });
        let values = json!({
            "watch": scope(&watch),
            "watches": Vec::from_iter(Watch::all(&settings.config).iter().map(scope)),
            "daily_by": format!("{} in {}", watch.expected.daily_by.strftime("%H:%M"), watch.calendar.zone.iana_name().unwrap_or("UTC")),
            "alarm_percent": (watch.expected.alarm_below * 1000.0).round() / 10.0,
            "first_weekday": days[0].weekday().to_monday_zero_offset(),
            "calendar": calendar,
            "day": day,
            "points": count.points,
            "caveat": watch.caveat(store, settings.version, day).await?,
            "count": gaps.len(),
            "skipped": skipped,
            "page_size": ROWS_A_PAGE,
            "gaps": gaps[skipped..].chunks(ROWS_A_PAGE).next(),
        });
        self.show("missing.html", values)
    }

    pub(super) async fn missing_as_csv(&self, query: &FormFields) -> Result<Response> {
        let store = self.stack.store();
        let settings = self.stack.settings().await?;
        let watch = watch_in(&settings.config, query)?.ok_or(Misuse("No type has `expect`.".into()))?;
        let day = self.day_in(&watch, query)?;
        let (_, gaps) = Completeness::read(store, &watch, settings.version).await?.gaps(day).await?;
        page::download(&format!("missing-{}-{day}.csv", watch.namespace), as_csv(&gaps)?.into())
    }
}
