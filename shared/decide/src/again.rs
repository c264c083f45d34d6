//! Reads a message that has been decided once more.

use gridpost_config::Config;
use gridpost_domain::{DatasourceId, Problem};
use gridpost_ledger::{Arrival, Message, Result, SearchKeys};
use gridpost_xml::{Payload, Unwrapped};

use crate::arrivals;
use crate::classify::type_in;
use crate::outcome::AcceptedContent;
use crate::outline::outlines_of;
use crate::record::Content;
use crate::search_keys::add_search_keys;
use crate::values::datasources_of;
use crate::withdrawal::read_withdrawal;

pub fn content_again(config: &Config, message: &Message, payload: Payload<'_>) -> Result<Content, Problem> {
    Ok(read_again(config, message, payload)?.content)
}

/// Reads an accepted message again, under the configuration that accepted it.
pub fn read_again(config: &Config, message: &Message, payload: Payload<'_>) -> Result<AcceptedContent, Problem> {
    let document = Unwrapped::of(payload)?;
    let tree = document.parse()?;
    if message.is_withdrawal() {
        return read_withdrawal(&tree);
    }
    let root = tree.root_name();
    let datasources = datasources_of(&tree, type_in(config, &message.polled().0, &root, message)?)?;
    let own_type = type_in(config, message.namespace(), &root, message)?;
    let arrivals = arrivals::accepted(&tree, own_type, message.namespace(), message.id());
    let content = Content::read(&tree, own_type, datasources)?;
    Ok(AcceptedContent { outlines: outlines_of(&tree, own_type, &content), content, arrivals })
}

/// What answers an operator's questions about a message.
#[derive(Default)]
pub struct Entries {
    pub keys: SearchKeys,
    /// What it brings its namespace if it was accepted.
    pub arrivals: Vec<Arrival>,
}

/// Under this configuration, which may be newer than the message.
pub fn entries_again(config: &Config, message: &Message, payload: Payload<'_>) -> Result<Entries, Problem> {
    let document = Unwrapped::of(payload)?;
    let tree = document.parse()?;
    let root = tree.root_name();
    let mut entries = Entries::default();
    if let Ok(polled_type) = type_in(config, &message.polled().0, &root, message) {
        add_search_keys(&mut entries.keys, &tree, polled_type);
    }
    if let Ok(own_type) = type_in(config, message.namespace(), &root, message) {
        add_search_keys(&mut entries.keys, &tree, own_type);
        entries.arrivals = arrivals::accepted(&tree, own_type, message.namespace(), message.id());
    }
    Ok(entries)
}

/// All of them, where the ledger has only the first or none yet. It need not be valid.
pub fn datasources_again(
    config: &Config,
    message: &Message,
    payload: Payload<'_>,
) -> Result<Vec<DatasourceId>, Problem> {
    let document = Unwrapped::of(payload)?;
    let tree = document.parse()?;
    datasources_of(&tree, type_in(config, &message.polled().0, &tree.root_name(), message)?)
}
