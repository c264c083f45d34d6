//! A search, a page at a time and newest first. A page begins after a message, so that no change shifts its rows.

use std::fmt;
use std::str::FromStr;

use gridpost_domain::MessageId;
use gridpost_ledger::{Message, Result, Summary};
use gridpost_runtime::Services;
use jiff::Timestamp;

use crate::filter::Filter;
use crate::search::{Candidates, matching};

/// Between two given times it is worth reading this much to know the total.
const ENTRIES_TO_COUNT: usize = 5000;

/// A message's place in the order of reception.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor(Timestamp, u64, MessageId);

impl Cursor {
    pub(crate) fn of(summary: &Summary) -> Self {
        Self(summary.received_at, summary.ordinal, summary.id)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}_{}_{}", self.0.as_nanosecond(), self.1, self.2)
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = || {
            let [time, ordinal, id] = Vec::from_iter(text.split('_')).try_into().ok()?;
            Some(Self(Timestamp::from_nanosecond(time.parse().ok()?).ok()?, ordinal.parse().ok()?, id.parse().ok()?))
        };
        read().ok_or("this is not a place in a list")
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Start {
    Skipping(usize),
    OlderThan(Cursor),
}

#[derive(Default)]
pub struct Page {
    pub messages: Vec<Message>,
    /// The matches that are newer, as things stand now.
    pub skipped: usize,
    /// Where it takes little to know.
    pub total: Option<usize>,
    pub older: Option<Cursor>,
    /// `None` also where the page before is the first.
    pub newer: Option<Cursor>,
}

impl Page {
    pub async fn read(services: &Services, filter: &Filter, start: Start, size: usize) -> Result<Self> {
        let mut limit = if filter.since.and(filter.until).is_some() { ENTRIES_TO_COUNT } else { size + size / 4 };
        loop {
            let candidates = Candidates::read(&services.store, filter, limit).await?;
            let (is_everything, mut newest_first) = (candidates.horizon.is_none(), candidates.oldest_first());
            newest_first.reverse();
            let page = Self::from(services, filter, &newest_first, start, size).await?;
            if is_everything || page.older.is_some() {
                return Ok(Self { total: page.total.filter(|_| is_everything), ..page });
            }
            limit = limit.saturating_mul(8);
        }
    }

    async fn from(
        services: &Services,
        filter: &Filter,
        candidates: &[Summary],
        start: Start,
        size: usize,
    ) -> Result<Self> {
        let (mut newer, mut messages, mut rest) = (Vec::new(), Vec::new(), candidates);
        let is_newer = |place: Cursor, count: usize| match start {
            Start::Skipping(skipped) => count < skipped,
            Start::OlderThan(cursor) => place >= cursor,
        };
        while messages.len() <= size
            && let Some(next) = rest.first()
        {
            if is_newer(Cursor::of(next), newer.len()) && filter.is_settled_by(next) {
                newer.push(Cursor::of(next));
                rest = &rest[1..];
                continue;
            }
            let batch;
            (batch, rest) = rest.split_at(rest.len().min(size + 1));
            for message in matching(services, filter, batch).await? {
                let place = Cursor::of(&Summary::of(&message));
                if is_newer(place, newer.len()) { newer.push(place) } else { messages.push(message) }
            }
        }
        let total = newer.len() + messages.len() + rest.len();
        let older = (messages.len() > size).then(|| Cursor::of(&Summary::of(&messages[size - 1])));
        messages.truncate(size);
        Ok(Self {
            messages,
            skipped: newer.len(),
            total: rest.iter().all(|summary| filter.is_settled_by(summary)).then_some(total),
            older,
            newer: newer.iter().rev().nth(size).copied(),
        })
    }
}
