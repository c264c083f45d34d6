//! The calendar of what is expected, and each day's rows.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use gridpost_config::Config;
use gridpost_operator::history::Revision;
use gridpost_operator::{Completeness, DayCount, Watch};
use gridpost_runtime::settings::Settings;
use jiff::ToSpan;
use jiff::civil::Date;
use serde_json::json;

use super::form::{FormFields, parsed};
use super::page::Response;
use super::{Console, page};
use crate::commands::missing::{as_csv, watches_for};
use crate::dates::day_in;
use crate::exit::Misuse;

const DAYS: usize = 31;
const ROWS_A_PAGE: usize = 200;

/// With the share of its points that have all of yesterday. `None` if it has no points.
type Ranked<'c> = (Watch<'c>, Option<f64>);

fn percent(share: f64) -> f64 {
    (share * 1000.0).floor() / 10.0
}

fn watch_in<'c>(config: &'c Config, query: &FormFields) -> Result<Watch<'c>> {
    Ok(watches_for(config, parsed(query, "namespace")?.as_ref(), parsed(query, "type")?.as_ref())?.remove(0))
}

impl Console {
    fn day_in(&self, watch: &Watch<'_>, query: &FormFields) -> Result<Date, Misuse> {
        day_in(&watch.calendar, query.get("day").map_or("yesterday", String::as_str), self.stack.store().now())
    }

    /// The worst first. It counts only where `sweep` has not.
    async fn ranked<'c>(&self, settings: &'c Settings) -> Result<Vec<Ranked<'c>>> {
        let store = self.stack.store();
        let rank = async |watch: Watch<'c>| {
            let day = watch.yesterday(store.now());
            let count = match store.get::<DayCount>(DayCount::key_of(&watch.day(day))).await? {
                Some(count) => count,
                None => Completeness::read(store, &watch, settings.version).await?.count(day, None).await?,
            };
            anyhow::Ok((watch, (count.points > 0).then(|| count.share())))
        };
        let mut all: Vec<Ranked<'c>> =
            futures::stream::iter(Watch::all(&settings.config)).map(rank).buffered(4).try_collect().await?;
        all.sort_by(|(_, one), (_, other)| one.unwrap_or(f64::MAX).total_cmp(&other.unwrap_or(f64::MAX)));
        Ok(all)
    }

    pub(super) async fn missing(&self, query: &FormFields) -> Result<Response> {
        let store = self.stack.store();
        let settings = self.stack.settings().await?;
        let ranked = self.ranked(&settings).await?;
        let watch = match ranked.first() {
            None => return self.show("missing.html", json!({ "watch": null })),
            Some((worst, _)) if !query.contains_key("namespace") => worst.clone(),
            Some(_) => watch_in(&settings.config, query)?,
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
                "percent": percent(count.share()),
                "mood": mood,
            }))
        };
        let calendar: Vec<_> =
            futures::stream::iter(days.iter().zip(stored)).map(cell).buffered(4).try_collect().await?;

        let skipped = parsed::<usize>(query, "skip")?.filter(|skipped| *skipped < gaps.len()).unwrap_or(0);
        let scope = |it: &Watch<'_>| json!({ "namespace": it.namespace, "type": it.message_type });
        let values = json!({
            "watch": scope(&watch),
            "watches": Vec::from_iter(ranked.iter().map(|(watch, share)| (scope(watch), share.map(percent)))),
            "daily_by": format!("{} in {}", watch.expected.daily_by.strftime("%H:%M"), watch.calendar.zone.iana_name().unwrap_or("UTC")),
            "alarm_percent": (watch.expected.alarm_below * 1000.0).round() / 10.0,
            "first_weekday": days[0].weekday().to_monday_zero_offset(),
            "calendar": calendar,
            "day": day,
            "next_day": day.tomorrow()?,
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
        let watch = watch_in(&settings.config, query)?;
        let day = self.day_in(&watch, query)?;
        let counted = Completeness::read(store, &watch, settings.version).await?.gaps(day).await?;
        page::download(&format!("missing-{}-{day}.csv", watch.namespace), as_csv(&[counted], true)?.into())
    }
}
