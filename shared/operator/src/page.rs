//! A search, a page at a time and newest first. A page begins after a message, so that no change shifts its rows.

use gridpost_ledger::{Message, Result, Summary};
use gridpost_runtime::Services;

use crate::cursor::Cursor;
use crate::filter::Filter;
use crate::search::{Candidates, matching};

/// Between two given times it is worth reading this much to know the total.
const ENTRIES_TO_COUNT: usize = 5000;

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
            let is_everything = candidates.horizon.is_none();
            let mut newest_first = candidates.oldest_first();
            newest_first.reverse();
            let page = Self::from(services, filter, &newest_first, start, size).await?;
            if is_everything || page.older.is_some() {
                return Ok(Self { total: if is_everything { page.total } else { None }, ..page });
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
        let mut newer = Vec::new();
        let mut messages = Vec::new();
        let mut rest = candidates;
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
