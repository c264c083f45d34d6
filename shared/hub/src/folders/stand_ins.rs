//! The stand-ins of one folder.

use gridpost_domain::ConnectionId;
use gridpost_ledger::{Message, Result, StandInEntry};
use gridpost_runtime::Store;

pub struct StandIn {
    pub entry: StandInEntry,
    /// `None` once an operator has cancelled it. Its file then holds nothing, and needs no attention until it changes.
    pub open: Option<Message>,
}

/// In the order of their files' names.
pub async fn stand_ins_of(store: &Store, connection: &ConnectionId) -> Result<Vec<StandIn>> {
    let mut entries: Vec<StandInEntry> = store.all_in(StandInEntry::partition(connection)).await?;
    entries.sort_by(|one, other| one.name.cmp(&other.name));
    let keys = Vec::from_iter(entries.iter().map(|entry| Message::key_of(entry.message_id)));
    let messages = store.get_many::<Message>(&keys).await?;
    let stand_in = |(entry, message): (_, Option<Message>)| StandIn {
        entry,
        open: message.filter(|message| !message.state().is_final()),
    };
    Ok(entries.into_iter().zip(messages).map(stand_in).collect())
}
