//! Finds the messages to restore, each as the table has it or as it was first made, and puts them in order.
//!
//! A part or a branch that the table lacks is not among them. Its original makes it.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt};
use gridpost_decide::content_again;
use gridpost_domain::{MessageId, sha256_hex};
use gridpost_hub::pages_of;
use gridpost_ledger::{
    Classification, Event, Happened, Incoming, Message, Origin, PayloadFacts, Provenance, Result, SearchKeys, Stamp,
    keys,
};
use gridpost_runtime::ports::Blob;
use gridpost_runtime::{Invocation, as_payload};
use jiff::Timestamp;

use super::leads::{Leads, PARALLEL_MESSAGES};
use crate::filter::Filter;
use crate::search::summaries;

#[derive(Default)]
pub(super) struct Origins {
    /// What came by each connection and from each submitting namespace, oldest first.
    pub by_source: BTreeMap<String, Vec<Message>>,
    /// What was made from those, oldest first.
    pub sequels: Vec<Sequel>,
}

pub(super) enum Sequel {
    Made(Box<Message>),
    /// It is made from its original, once that is restored.
    Replay {
        of: MessageId,
        event: Box<Event>,
    },
}

impl Origins {
    pub async fn find(invocation: &Invocation<'_>, leads: &Leads) -> Result<Self> {
        let store = &invocation.services.store;
        let mut listed = BTreeMap::new();
        for connection in &leads.connections {
            for entry in pages_of(store, connection).await?.iter().flat_map(|page| &page.entries) {
                listed.insert(entry.message_id, entry.as_listed());
            }
        }
        let open = summaries(store, &Filter { only_open: true, ..Filter::default() }).await?;
        let told =
            leads.stories.keys().chain(leads.payloads.keys()).chain(leads.splits.keys()).chain(leads.sent.keys());
        let ids = BTreeSet::from_iter(told.chain(listed.keys()).copied().chain(open.iter().map(|summary| summary.id)));

        let find = async |id: MessageId| match store.get::<Message>(Message::key_of(id)).await? {
            Some(stored) => Ok(Some(stored)),
            None => first_form(invocation, leads, id, listed.get(&id).cloned().flatten()).await,
        };
        let found: Vec<Option<Message>> =
            futures::stream::iter(ids).map(find).buffered(PARALLEL_MESSAGES).try_collect().await?;
        let mut messages = Vec::from_iter(found.into_iter().flatten());
        messages.sort_by_cached_key(|it| {
            // A file has the turn of the stand-ins that it has had.
            let stand_in_since = it.history().first().map(|event| event.at).filter(|_| it.is_stand_in());
            let among_those = stand_in_since.unwrap_or(Timestamp::MAX);
            (it.received_at(), it.ordinal(), among_those, it.place().map(|place| place.rank()))
        });

        let mut origins = Self { sequels: replays_in(leads, &messages), ..Self::default() };
        for message in messages {
            let source = match message.origin() {
                _ if message.replay().is_some() || message.resend().is_some() || message.is_withdrawal() => {
                    origins.sequels.push(Sequel::Made(message.into()));
                    continue;
                }
                Origin::Hub(hub) => hub.connection.to_string(),
                Origin::Submitted { .. } => format!("submitter {}", message.polled().0),
            };
            origins.by_source.entry(source).or_default().push(message);
        }
        origins.sequels.sort_by_key(|sequel| match sequel {
            Sequel::Made(message) => message.received_at(),
            Sequel::Replay { event, .. } => event.at,
        });
        Ok(origins)
    }
}

/// Both a replay and its original have the event, and the audit may have either.
fn replays_in(leads: &Leads, known: &[Message]) -> Vec<Sequel> {
    let mut seen = BTreeSet::from_iter(known.iter().map(Message::id));
    let mut replays = Vec::new();
    for event in leads.stories.values().flat_map(|story| &story.events) {
        if let Happened::Replayed { original_message_id, replay_message_id, .. } = &event.happened
            && seen.insert(*replay_message_id)
        {
            replays.push(Sequel::Replay { of: *original_message_id, event: event.clone().into() });
        }
    }
    replays
}

/// For a message that has no item. `None` if it is no original, or had left the ledger before.
async fn first_form(
    invocation: &Invocation<'_>,
    leads: &Leads,
    id: MessageId,
    listed: Option<Message>,
) -> Result<Option<Message>> {
    let data = &invocation.services.data;
    let story_begins = leads.stories.get(&id).map(|story| story.events[0].number == 1);
    let Some(payloads) = leads.payloads.get(&id).filter(|_| story_begins != Some(false)) else {
        let has_older_payload = listed.is_some() && data.head(&keys::payload(id)).await?.is_some();
        return Ok(listed.filter(|_| !has_older_payload));
    };
    if listed.is_some() {
        return Ok(listed);
    }
    let mut newest_first = Vec::from_iter(payloads);
    newest_first.sort_by_key(|(key, _)| std::cmp::Reverse(keys::number_of_reply(key)));
    for (key, stamp) in newest_first {
        let Some(blob) = data.get(key).await? else { continue };
        let facts = facts_of(id, &blob);
        match &stamp.provenance {
            Provenance::Received { source, .. } if has_own_message(leads, &source.origin, &facts) => {}
            Provenance::Received { .. } => return Ok(received(stamp, facts, keys::number_of_reply(key))),
            _ => return Ok(made(invocation, stamp, facts, &blob)),
        }
    }
    Ok(None)
}

pub(super) fn facts_of(id: MessageId, blob: &Blob) -> PayloadFacts {
    let sha256 =
        blob.marks.erasure.as_ref().map_or_else(|| sha256_hex(&blob.bytes), |mark| mark.original_sha256.clone());
    PayloadFacts { id, sha256, size: blob.bytes.len(), wrapper: None }
}

/// A peek that mends a damaged one is stored under both ids.
fn has_own_message(leads: &Leads, origin: &Origin, facts: &PayloadFacts) -> bool {
    let Origin::Hub(hub) = origin else { return false };
    let own_id = MessageId::from_hub(&hub.connection, &format!("{} {}", hub.hub_id, facts.sha256));
    own_id != facts.id && leads.payloads.contains_key(&own_id)
}

fn received(stamp: &Stamp, payload: PayloadFacts, reply_number: u32) -> Option<Message> {
    let Provenance::Received { source, message_type, qos, queue_name, ordinal } = stamp.provenance.clone() else {
        return None;
    };
    Some(Message::received(&Incoming {
        source,
        classification: Classification { message_type, qos, queue_name, keys: SearchKeys::default() },
        payload,
        ordinal,
        reply_number,
        stored_at: stamp.at,
        config_version: stamp.config_version,
    }))
}

fn made(invocation: &Invocation<'_>, stamp: &Stamp, facts: PayloadFacts, blob: &Blob) -> Option<Message> {
    let unread = Message::made(stamp, facts.clone(), &[])?;
    let payload = as_payload(blob, None);
    let datasources = content_again(invocation.config(), &unread, payload).unwrap_or_default().datasources;
    Message::made(stamp, facts, &datasources)
}
