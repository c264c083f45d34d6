//! Finding messages through the index. Only those that match are read.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt};
use gridpost_decide::record::Record;
use gridpost_domain::{AckState, Code, MessageId, MessageTypeName, NamespaceId, ReceiverId, State};
use gridpost_ledger::{AckJob, Event, Happened, Key, Message, Result, Shelf, Stage, StorageError, Summary};
use gridpost_runtime::settings::Pointer;
use gridpost_runtime::{Services, Store};
use jiff::Timestamp;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Filter {
    pub namespace: Option<NamespaceId>,
    pub state: Option<State>,
    pub code: Option<Code>,
    pub message_type: Option<MessageTypeName>,
    pub receiver: Option<ReceiverId>,
    pub datasource: Option<String>,
    pub ack: Option<AckState>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Leaves out what is finished and owes nothing.
    pub only_open: bool,
}

fn fits<T: PartialEq>(wanted: &Option<T>, actual: Option<&T>) -> bool {
    wanted.is_none() || wanted.as_ref() == actual
}

impl Filter {
    fn may_match(&self, summary: &Summary) -> bool {
        // An acknowledgement's entry stands for its message, whose own state is not known from here.
        let own_facts_fit = summary.is_acknowledgement()
            || fits(&self.state, Some(&summary.state))
                && fits(&self.code, summary.code.as_ref())
                && fits(&self.receiver, summary.receiver.as_ref());
        own_facts_fit
            && fits(&self.namespace, Some(&summary.namespace))
            && fits(&self.message_type, Some(&summary.message_type))
            && self
                .datasource
                .as_ref()
                .zip(summary.datasources.as_ref())
                .is_none_or(|(wanted, ids)| ids.contains(wanted))
            && self.since.is_none_or(|since| summary.received_at >= since)
            && self.until.is_none_or(|until| summary.received_at < until)
    }

    async fn matches(&self, services: &Services, message: &Message) -> Result<bool> {
        let fits_now = fits(&self.namespace, Some(message.namespace()))
            && fits(&self.state, Some(&message.state))
            && fits(&self.code, message.problem.as_ref().map(|problem| &problem.code))
            && fits(&self.receiver, message.pair.as_ref().map(|pair| &pair.receiver))
            && fits(&self.ack, message.ack.as_ref());
        let Some(wanted) = self.datasource.as_ref().filter(|wanted| fits_now && !message.datasources.contains(wanted))
        else {
            return Ok(fits_now);
        };
        let key = message.record_key().filter(|_| message.datasources.len() == Message::MAX_LISTED_DATASOURCES);
        let Some(key) = key else { return Ok(false) };
        let Some(blob) = services.data.get(&key).await? else { return Ok(false) };
        let record: Record =
            serde_json::from_slice(&blob.bytes).map_err(|error| StorageError::unreadable(key, error))?;
        Ok(record.datasources.contains(wanted))
    }

    fn shelves(&self, pointer: &Pointer) -> Vec<Shelf> {
        let mut shelves = Vec::new();
        if self.state == Some(State::Failed) {
            shelves.push(Shelf::Failed);
        } else if self.only_open || !self.state.is_some_and(State::is_final) {
            shelves.extend([Shelf::Held, Shelf::Due, Shelf::Awaiting, Shelf::Failed]);
            shelves
                .extend(Shelf::all_parked(pointer.receivers_ever.iter().filter(|id| fits(&self.receiver, Some(id)))));
        }
        if !self.only_open && self.state.is_none_or(|state| state.is_final() && state != State::Refused) {
            shelves.extend(
                pointer
                    .namespaces_ever
                    .iter()
                    .filter(|id| fits(&self.namespace, Some(id)))
                    .cloned()
                    .map(Shelf::Finished),
            );
        }
        shelves.extend((!self.only_open && fits(&self.state, Some(&State::Refused))).then_some(Shelf::Refused));
        shelves
    }
}

/// The index entries that may match, oldest first.
pub async fn summaries(store: &Store, filter: &Filter) -> Result<Vec<Summary>> {
    let shelves = filter.shelves(&Pointer::read(store).await?);
    let mut found: BTreeMap<MessageId, Summary> = BTreeMap::new();
    // In the order in which messages move, so that one that moves meanwhile is met again further on.
    for stage in shelves.chunk_by(|left, right| std::mem::discriminant(left) == std::mem::discriminant(right)) {
        let browse = async |shelf: &Shelf| {
            let times = if matches!(shelf, Shelf::Finished(_)) { (filter.since, filter.until) } else { (None, None) };
            store.browse(shelf, times, usize::MAX).await
        };
        let mut pages = futures::stream::iter(stage).map(browse).buffer_unordered(4);
        while let Some(page) = pages.try_next().await? {
            for summary in page.into_iter().filter(|summary| filter.may_match(summary)) {
                if !summary.is_acknowledgement() || filter.only_open && !found.contains_key(&summary.id) {
                    found.insert(summary.id, summary);
                }
            }
        }
    }
    let mut found: Vec<Summary> = found.into_values().collect();
    found.sort_by_key(|summary| (summary.received_at, summary.ordinal));
    Ok(found)
}

/// Reads these messages as they are now, and keeps those that match.
pub async fn matching(services: &Services, filter: &Filter, summaries: &[Summary]) -> Result<Vec<Message>> {
    let keys: Vec<Key> = summaries.iter().map(|summary| Message::key_of(summary.id)).collect();
    let mut messages = Vec::new();
    for message in services.store.get_many::<Message>(&keys).await?.into_iter().flatten() {
        if filter.matches(services, &message).await? {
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

pub struct Found {
    pub message: Message,
    pub history: Vec<Event>,
    pub branches: Vec<Message>,
    pub parts: Vec<Message>,
    /// While an acknowledgement is owed.
    pub ack: Option<AckJob>,
}

/// The messages with this id, ours or a hub's. Two connections may use the same hub id.
pub async fn find(store: &Store, id: &str) -> Result<Vec<Message>> {
    let connections = Pointer::read(store).await?.connections_ever;
    let ids =
        id.parse().ok().into_iter().chain(connections.iter().map(|connection| MessageId::from_hub(connection, id)));
    Ok(store.get_many(&ids.map(Message::key_of).collect::<Vec<_>>()).await?.into_iter().flatten().collect())
}

impl Found {
    pub async fn read(store: &Store, message: Message) -> Result<Self> {
        let history = store.whole_history(&message).await?;
        let routed = history.iter().find_map(|event| match &event.happened {
            Happened::Routed { deliveries } => Some(deliveries.clone()),
            _ => None,
        });
        let planned =
            if let Stage::CarryOut(decision) = &message.stage { Some(message.plan(decision)) } else { routed };
        let branch_ids = planned.iter().flatten().map(|delivery| delivery.message_id).filter(|id| *id != message.id);
        let branches = store.get_many(&branch_ids.map(Message::key_of).collect::<Vec<_>>()).await?;
        let part_count = match &message.stage {
            Stage::Split(division) => Some(division.parts_made),
            _ => history
                .iter()
                .find_map(|it| if let Happened::Split { parts, .. } = it.happened { Some(parts) } else { None }),
        };
        let part_keys =
            Vec::from_iter((0..part_count.unwrap_or(0)).map(|index| Message::key_of(message.id.part(index))));
        let parts = store.get_many(&part_keys).await?.into_iter().flatten().collect();
        let ack = store.get(AckJob::key_of(message.id)).await?;
        Ok(Self { message, history, branches: branches.into_iter().flatten().collect(), parts, ack })
    }
}
