//! The search index, and what it does not have.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gridpost_config::{Config, MessageType};
use gridpost_domain::{DatasourceId, MessageId, NamespaceId};
use gridpost_ledger::{Message, Result, SearchEntry, Shelf, Summary, Term, decode};
use gridpost_runtime::ports::{Query, TimeRange};
use gridpost_runtime::settings::Settings;
use gridpost_runtime::{Newest, Pointer, Store};
use jiff::Timestamp;

use crate::filter::{Filter, fits};
use crate::found::branch_ids;
use crate::history::Revision;

/// The longest that a function goes on under the configuration before.
pub(crate) const CHANGEOVER: Duration = Duration::from_secs(15 * 60);

/// Those with this value in any field and any case, newest first.
pub(crate) async fn entries(
    store: &Store,
    filter: &Filter,
    value: &str,
    limit: usize,
) -> Result<Newest<Vec<SearchEntry>>> {
    let query =
        Query::newest(Term::new("", value).partition(), TimeRange { from: filter.since, to: filter.until }, limit);
    let entries = store.ledger.query(&query).await?.iter().map(decode).collect::<Result<Vec<SearchEntry>>>()?;
    let horizon = if entries.len() == limit { entries.last().map(|oldest| oldest.received_at) } else { None };
    Ok(Newest { found: entries, horizon })
}

async fn having(store: &Store, filter: &Filter, term: &Term, limit: usize) -> Result<Newest<BTreeSet<MessageId>>> {
    let Newest { found: entries, horizon } = entries(store, filter, &term.value, limit).await?;
    let is_it = |entry: &SearchEntry| term.field.is_empty() || entry.term == *term;
    Ok(Newest { found: entries.into_iter().filter(is_it).map(|entry| entry.message_id).collect(), horizon })
}

pub(crate) async fn by_fields(store: &Store, filter: &Filter, limit: usize) -> Result<Newest<Vec<Summary>>> {
    let mut common = None::<BTreeSet<MessageId>>;
    let mut latest_horizon = None;
    for term in filter.fields.iter().cloned().chain(filter.key.as_ref().map(|value| Term::new("", value))) {
        let Newest { found: ids, horizon } = having(store, filter, &term, limit).await?;
        common = Some(common.map(|common| &common & &ids).unwrap_or(ids));
        latest_horizon = latest_horizon.max(horizon);
    }
    Ok(Newest { found: with_branches(store, filter, common.unwrap_or_default()).await?, horizon: latest_horizon })
}

pub(crate) async fn by_datasource(
    store: &Store,
    filter: &Filter,
    id: &DatasourceId,
    limit: usize,
) -> Result<Newest<Vec<Summary>>> {
    let certain = having(store, filter, &Term::new(Term::DATASOURCE, id), limit).await?;
    let possible = having(store, filter, &Term::any_datasource(), limit).await?;
    let horizon = certain.horizon.max(possible.horizon);
    let mut summaries = with_branches(store, filter, possible.found).await?;
    for summary in &mut summaries {
        summary.datasources = None;
    }
    let certain = with_branches(store, filter, certain.found).await?.into_iter();
    summaries.extend(certain.map(|summary| Summary { datasources: Some(vec![id.to_owned()]), ..summary }));
    Ok(Newest { found: summaries, horizon })
}

/// A branch has no entries of its own.
async fn with_branches(store: &Store, filter: &Filter, ids: BTreeSet<MessageId>) -> Result<Vec<Summary>> {
    let mut summaries = Vec::new();
    for keys in Vec::from_iter(ids.into_iter().map(Message::key_of)).chunks(800) {
        let originals = store.get_many::<Message>(keys).await?;
        let mut branches = Vec::new();
        for message in originals.iter().flatten() {
            branches.extend(branch_ids(message, &store.whole_history(message).await?).into_iter().map(Message::key_of));
        }
        let all = originals.into_iter().chain(store.get_many(&branches).await?).flatten();
        summaries.extend(
            all.filter(|it| !filter.only_open || !it.state().is_final() || it.owes_ack()).map(|it| Summary::of(&it)),
        );
    }
    Ok(summaries)
}

/// Whether each of its messages is entered under its datasources, if it has any.
pub(crate) fn has_searchable_datasources(settings: &MessageType) -> bool {
    settings.versions.iter().all(|it| it.datasource.is_none() || it.search.contains(Term::DATASOURCE))
}

/// What a search for a datasource must still look for on the shelves.
pub(crate) struct Unindexed {
    /// The namespaces whose messages are all in the search index: always, or from this time on.
    indexed_from: BTreeMap<NamespaceId, Option<Timestamp>>,
    is_nothing: bool,
}

impl Unindexed {
    pub async fn read(store: &Store, pointer: &Pointer, filter: &Filter) -> Result<Self> {
        let mut indexed_from = BTreeMap::new();
        if filter.datasource.is_some() {
            let config = Settings::load(store, pointer.version).await?.config;
            let revision = Revision::read(store, pointer.version).await?.unwrap_or_default();
            for id in config.namespaces.keys() {
                let types = config.config_set_of(id).into_iter().flat_map(|set| &set.message_types);
                let mut asked_for = types.filter(|(name, _)| fits(&filter.message_type, Some(name))).peekable();
                if asked_for.peek().is_some() && asked_for.all(|(_, settings)| has_searchable_datasources(settings)) {
                    indexed_from.insert(id.clone(), revision.began(id, Term::DATASOURCE).map(|at| at + CHANGEOVER));
                }
            }
        }
        // What is shared has come through any of the others.
        if pointer.namespaces_ever.iter().all(|id| indexed_from.contains_key(id))
            && let Some(latest) = indexed_from.values().max().copied()
        {
            indexed_from.insert(NamespaceId::shared().clone(), latest);
        }
        let mut asked_for = pointer.namespaces_with_messages().filter(|id| fits(&filter.namespace, Some(id)));
        let is_nothing = !indexed_from.is_empty() && asked_for.all(|id| indexed_from.get(id) == Some(&None));
        Ok(Self { indexed_from, is_nothing })
    }

    pub fn is_partial(&self) -> bool {
        !self.indexed_from.is_empty()
    }

    /// Each with the time until which it is to be read.
    pub fn among(&self, shelves: Vec<Shelf>, until: Option<Timestamp>) -> Vec<(Shelf, Option<Timestamp>)> {
        let end_for = |shelf: &Shelf| match shelf {
            Shelf::Finished(id) if let Some(from) = self.indexed_from.get(id) => {
                from.map(|from| Some(until.map_or(from, |until| until.min(from))))
            }
            _ if self.is_nothing => None,
            _ => Some(until),
        };
        shelves.into_iter().filter_map(|shelf| end_for(&shelf).map(|end| (shelf, end))).collect()
    }
}

/// Says which messages a search by fields cannot find, because they came before `search` named those.
pub async fn caveats(store: &Store, settings: &Settings, filter: &Filter) -> Result<Vec<String>> {
    let names = match (&filter.key, filter.fields.as_slice()) {
        (None, []) => return Ok(Vec::new()),
        (None, fields) => fields.iter().map(|term| term.field.as_str()).collect(),
        (Some(_), _) => searchable_fields(&settings.config),
    };
    let revision = Revision::read(store, settings.version).await?.unwrap_or_default();
    let caveat = |name: &str| {
        let namespaces = settings.config.namespaces.keys().filter(|id| fits(&filter.namespace, Some(id)));
        let began = namespaces.filter_map(|id| revision.began(id, name)).max()?;
        let matters = began + store.retention > store.now() && filter.since.is_none_or(|since| since < began);
        matters.then(|| {
            format!("Messages from before {began:.0} may not be found by `{name}`, which was not yet in `search`; run `gridpost reindex`.")
        })
    };
    Ok(names.into_iter().filter_map(caveat).collect())
}

fn searchable_fields(config: &Config) -> BTreeSet<&str> {
    config.searchable().into_iter().filter(|name| *name != Term::DATASOURCE).collect()
}
