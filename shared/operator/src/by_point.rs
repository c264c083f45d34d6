//! Finds messages by a datasource, in the index by point.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use gridpost_domain::{DatasourceId, Interval, MessageId};
use gridpost_ledger::{Message, PointEntry, Result, Summary};
use gridpost_runtime::{Newest, Store};

use crate::filter::Filter;
use crate::keyed::with_branches;

/// Those that have been decided, and what they were split from. A few may turn out not to have the datasource.
pub(crate) async fn by_datasource(
    store: &Store,
    filter: &Filter,
    id: &DatasourceId,
    limit: usize,
) -> Result<Newest<Vec<Summary>>> {
    let received = Interval { valid_from: filter.since, valid_to: filter.until };
    let mut entries = store.entries_received(id, received).await?;
    entries.extend(store.entries_received(&PointEntry::any_point(), received).await?);
    entries.sort_by_key(|entry| Reverse(entry.received_at));
    let horizon = entries.get(limit).map(|left_out| left_out.received_at);
    entries.truncate(limit);
    let (certain, possible): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| entry.point == *id);
    let ids_of = |entries: Vec<&PointEntry>| entries.iter().map(|entry| entry.message_id).collect();
    let mut summaries = with_branches(store, filter, ids_of(possible)).await?;
    for summary in &mut summaries {
        summary.datasources = None;
    }
    let certain = with_branches(store, filter, with_originals(store, ids_of(certain)).await?).await?;
    summaries.extend(certain.into_iter().map(|summary| Summary { datasources: Some(vec![id.to_owned()]), ..summary }));
    Ok(Newest { found: summaries, horizon })
}

/// A message that is split has no entries of its own.
async fn with_originals(store: &Store, mut ids: BTreeSet<MessageId>) -> Result<BTreeSet<MessageId>> {
    let mut unread = Vec::from_iter(ids.iter().copied().map(Message::key_of));
    while !unread.is_empty() {
        let originals =
            store.get_many::<Message>(&unread).await?.into_iter().flatten().filter_map(|message| message.part_of());
        unread = originals.filter(|original| ids.insert(*original)).map(Message::key_of).collect();
    }
    Ok(ids)
}
