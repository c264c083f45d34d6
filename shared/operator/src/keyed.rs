//! The search index, and what it does not have.

use std::collections::BTreeSet;
use std::time::Duration;

use gridpost_config::Config;
use gridpost_domain::MessageId;
use gridpost_ledger::{Message, Result, SearchEntry, Summary, Term, decode};
use gridpost_runtime::ports::{Query, TimeRange};
use gridpost_runtime::settings::Settings;
use gridpost_runtime::{Newest, Store};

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

/// A branch has no entries of its own.
pub(crate) async fn with_branches(store: &Store, filter: &Filter, ids: BTreeSet<MessageId>) -> Result<Vec<Summary>> {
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
