//! Finding messages through the indexes. Only those that may match are read.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt};
use gridpost_domain::{MessageId, NamespaceId};
use gridpost_ledger::{Key, Message, Result, Shelf, Summary};
use gridpost_runtime::ports::TimeRange;
use gridpost_runtime::{Newest, Pointer, Services, Store};
use jiff::Timestamp;

use crate::by_point::by_datasource;
use crate::cursor::Cursor;
use crate::filter::Filter;
use crate::{keyed, queues};

/// The index entries that may match.
#[derive(Default)]
pub struct Candidates {
    found: BTreeMap<MessageId, Summary>,
    /// Set if some are left out: those received at or before this time.
    pub horizon: Option<Timestamp>,
    /// The same for each namespace whose finished messages are not all read.
    horizons: BTreeMap<NamespaceId, Timestamp>,
}

impl Candidates {
    /// Reads at most `limit` entries from each part of an index that grows with the history, the newest first.
    pub async fn read(store: &Store, filter: &Filter, limit: usize) -> Result<Self> {
        let pointer = Pointer::read(store).await?;
        let mut candidates = Self::default();
        let is_keyed = !filter.fields.is_empty() || filter.key.is_some();
        if let Some(queue) = &filter.queue {
            let members = queues::members(store, &pointer, queue).await?;
            let keyed = if is_keyed { Some(keyed::by_fields(store, filter, usize::MAX).await?.found) } else { None };
            let has_keys = |it: &Summary| keyed.as_ref().is_none_or(|keyed| keyed.iter().any(|hit| hit.id == it.id));
            candidates.add(filter, Newest::all(members.into_iter().filter(has_keys).collect()));
        } else if is_keyed {
            candidates.add(filter, keyed::by_fields(store, filter, limit).await?);
        } else {
            let mut shelves = filter.shelves(&pointer);
            if filter.datasource.is_some() && !pointer.lacks_earlier_points() {
                shelves.retain(|shelf| !matches!(shelf, Shelf::Finished(_)));
            }
            candidates.browse(store, filter, shelves, limit).await?;
            if let Some(id) = &filter.datasource {
                candidates.add(filter, by_datasource(store, filter, id, limit).await?);
            }
        }
        Ok(candidates)
    }

    async fn browse(&mut self, store: &Store, filter: &Filter, shelves: Vec<Shelf>, limit: usize) -> Result<()> {
        let browse = async |shelf: &Shelf| match shelf {
            Shelf::Finished(_) => {
                store.browse_newest(shelf, TimeRange { from: filter.since, to: filter.until }, limit).await
            }
            _ => Ok(Newest::all(store.browse(shelf, TimeRange::ALL, usize::MAX).await?)),
        };
        for stage in shelves.chunk_by(|left, right| std::mem::discriminant(left) == std::mem::discriminant(right)) {
            let mut pages = futures::stream::iter(stage).map(browse).buffer_unordered(4);
            while let Some(mut page) = pages.try_next().await? {
                self.horizons.extend(page.found.first().map(|any| any.namespace.clone()).zip(page.horizon));
                page.found.retain(|summary| {
                    if summary.is_acknowledgement() {
                        filter.wants_acknowledgements() || filter.only_open && !self.found.contains_key(&summary.id)
                    } else {
                        !filter.wants_acknowledgements()
                    }
                });
                self.add(filter, page);
            }
        }
        Ok(())
    }

    fn add(&mut self, filter: &Filter, summaries: Newest<Vec<Summary>>) {
        self.found.extend(summaries.found.into_iter().filter(|it| filter.may_match(it)).map(|it| (it.id, it)));
        self.horizon = self.horizon.max(summaries.horizon);
    }

    /// Each with its own horizon, and all that were read.
    pub fn by_namespace(self) -> BTreeMap<NamespaceId, (Vec<Summary>, Option<Timestamp>)> {
        let mut all =
            BTreeMap::from_iter(self.horizons.into_iter().map(|(id, horizon)| (id, (Vec::new(), Some(horizon)))));
        for summary in self.found.into_values() {
            all.entry(summary.namespace.clone()).or_default().0.push(summary);
        }
        all
    }

    /// All that are newer than the horizon.
    pub fn oldest_first(self) -> Vec<Summary> {
        let mut found = Vec::from_iter(self.found.into_values().filter(|it| Some(it.received_at) > self.horizon));
        found.sort_by_key(Cursor::of);
        found
    }
}

/// The index entries that may match, oldest first.
pub async fn summaries(store: &Store, filter: &Filter) -> Result<Vec<Summary>> {
    Ok(Candidates::read(store, filter, usize::MAX).await?.oldest_first())
}

/// Reads these messages as they are now, and keeps those that match.
pub async fn matching(services: &Services, filter: &Filter, summaries: &[Summary]) -> Result<Vec<Message>> {
    let keys: Vec<Key> = summaries.iter().map(|summary| Message::key_of(summary.id)).collect();
    let mut messages = Vec::new();
    for (message, entry) in services.store.get_many::<Message>(&keys).await?.into_iter().zip(summaries) {
        if let Some(message) = message
            && filter.matches(services, &message, entry).await?
        {
            messages.push(message);
        }
    }
    Ok(messages)
}

/// Every match, oldest first, a page at a time.
pub async fn search(services: &Services, filter: &Filter, mut on_page: impl FnMut(Vec<Message>)) -> Result<()> {
    let candidates = summaries(&services.store, filter).await?;
    let mut pages =
        futures::stream::iter(candidates.chunks(100)).map(|page| matching(services, filter, page)).buffered(8);
    while let Some(page) = pages.try_next().await? {
        on_page(page);
    }
    Ok(())
}
