//! From whatever id an operator has to the messages that it names.

use std::collections::BTreeSet;

use gridpost_domain::{DatasourceId, MessageId};
use gridpost_ledger::{Message, Result, StandInEntry, TakenFile, Term};
use gridpost_runtime::settings::Settings;
use gridpost_runtime::{Pointer, Services, Store};

use crate::filter::Filter;
use crate::keyed;
use crate::page::{Page, Start};
use crate::search::{Candidates, matching};

/// Of each shard of a namespace's finished messages.
const RECENT_ENTRIES: usize = 5000;
const EAN_DIGITS: usize = 18;

pub enum Lookup {
    /// It is their own id.
    Named(Vec<Message>),
    /// It is a searchable field's value, or a datasource.
    Matching(Box<Filter>),
}

/// The messages with this id: ours, a hub's, a submitter's key or a file's name. All but ours may be used twice.
pub async fn find(store: &Store, id: &str) -> Result<Vec<Message>> {
    let Pointer { connections_ever, namespaces_ever, .. } = Pointer::read(store).await?;
    let on_hubs = |id: &str| Vec::from_iter(connections_ever.iter().map(|it| MessageId::from_hub(it, id)));
    let readings = [
        id.parse().into_iter().chain(on_hubs(id)).collect(),
        namespaces_ever.iter().map(|namespace| MessageId::from_submission(namespace, id)).collect(),
        [id.to_lowercase(), id.to_uppercase()].iter().filter(|it| *it != id).flat_map(|it| on_hubs(it)).collect(),
    ];
    for ids in readings {
        let keys = Vec::from_iter(BTreeSet::<MessageId>::into_iter(ids).map(Message::key_of));
        let found = Vec::from_iter(store.get_many(&keys).await?.into_iter().flatten());
        if !found.is_empty() {
            return Ok(found);
        }
    }
    let files: Vec<TakenFile> = store.all_in(TakenFile::partition(id)).await?;
    let mut keys = Vec::from_iter(files.iter().map(|file| Message::key_of(file.message_id)));
    for connection in &connections_ever {
        let stand_ins: Vec<StandInEntry> = store.all_in(StandInEntry::partition(connection)).await?;
        keys.extend(stand_ins.iter().filter(|it| it.name == id).map(|it| Message::key_of(it.message_id)));
    }
    let mut found: Vec<Message> = store.get_many(&keys).await?.into_iter().flatten().collect();
    found.sort_by_key(Message::received_at);
    Ok(found)
}

/// As [`find`], and else by a field, a datasource or the start of our id.
pub async fn look_up(services: &Services, settings: &Settings, text: &str) -> Result<Lookup> {
    let store = &services.store;
    let text = text.trim();
    let all = Filter::default();
    let named = find(store, text).await?;
    if !named.is_empty() || text.is_empty() {
        return Ok(Lookup::Named(named));
    }
    let entry = keyed::entries(store, &all, text, 1).await?.found.pop();
    let is_datasource = match &entry {
        Some(entry) => entry.term.field == Term::DATASOURCE,
        None if text.len() == EAN_DIGITS && text.bytes().all(|byte| byte.is_ascii_digit()) => true,
        None if store.has_entries(&text.into()).await? => true,
        None => settings.owner_index().owners(store, &settings.config, &[text.into()]).await?.of(text).count() > 0,
    };
    let value = Some(entry.as_ref().map_or(text, |entry| &entry.term.value).to_owned());
    Ok(match entry {
        _ if is_datasource => Lookup::Matching(Filter { datasource: value.map(DatasourceId::from), ..all }.into()),
        Some(_) => Lookup::Matching(Filter { key: value, ..all }.into()),
        None if let Some(start) = ShortId::of(text) => Lookup::Named(start.newest(services).await?),
        None => Lookup::Named(Vec::new()),
    })
}

/// The start of one of our ids. No index has these, so they are looked for among the messages themselves.
pub struct ShortId(String);

impl ShortId {
    /// As many as the console prints.
    pub const CHARS: usize = 8;

    pub fn of(text: &str) -> Option<Self> {
        let fits = |(at, byte): (usize, u8)| if at == 8 || at == 13 { byte == b'-' } else { byte.is_ascii_hexdigit() };
        let is_start = (Self::CHARS..2 * Self::CHARS).contains(&text.len()) && text.bytes().enumerate().all(fits);
        is_start.then(|| Self(text.to_lowercase()))
    }

    /// It reads back from now until it meets one, since ids that are typed are mostly recent.
    async fn newest(&self, services: &Services) -> Result<Vec<Message>> {
        for limit in [200, RECENT_ENTRIES, usize::MAX] {
            let (found, is_everything) = self.among(services, limit).await?;
            if is_everything || !found.is_empty() {
                return Ok(found);
            }
        }
        Ok(Vec::new())
    }

    /// For a command that acts on it. Where the ledger is too large to read whole, it gives only unfinished messages,
    /// because an older one might begin the same.
    pub async fn all(&self, services: &Services) -> Result<Vec<Message>> {
        let (mut found, is_everything) = self.among(services, RECENT_ENTRIES).await?;
        found.retain(|message| is_everything || !message.is_at_rest());
        Ok(found)
    }

    /// Also returns whether it has read every entry.
    async fn among(&self, services: &Services, limit: usize) -> Result<(Vec<Message>, bool)> {
        let all = Filter::default();
        let candidates = Candidates::read(&services.store, &all, limit).await?;
        let is_everything = candidates.horizon.is_none();
        let read = candidates.by_namespace().into_values().flat_map(|(summaries, _)| summaries);
        let found = Vec::from_iter(read.filter(|summary| summary.id.to_string().starts_with(&self.0)));
        Ok((matching(services, &all, &found).await?, is_everything))
    }
}

pub struct Originals {
    pub messages: Vec<Message>,
    pub has_more: bool,
}

/// The last `count` that match, without the branches, parts and replays of other matches.
pub async fn newest_originals(services: &Services, filter: &Filter, count: usize) -> Result<Originals> {
    let mut size = count;
    loop {
        let Page { mut messages, older, .. } = Page::read(services, filter, Start::Skipping(0), size).await?;
        // Offspring are newer, so at the end of a page that is cut their sources are yet to come.
        let ids = BTreeSet::from_iter(messages.iter().map(|message| message.id()));
        let sources = |it: &Message| [it.parent(), it.part_of(), it.replay().map(|replay| replay.of)];
        let cut_at = if older.is_some() { messages.last().map(Message::received_at) } else { None };
        messages
            .retain(|it| Some(it.received_at()) != cut_at && !sources(it).iter().flatten().any(|id| ids.contains(id)));
        if older.is_none() || messages.len() > count {
            let has_more = messages.len() > count;
            messages.truncate(count);
            return Ok(Originals { messages, has_more });
        }
        size *= 4;
    }
}
