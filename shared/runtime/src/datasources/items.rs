//! A datasource is stored twice, in one transaction: with its namespace, for listing, and with its other owners, so
//! that one read says whose it is.

use gridpost_domain::{DatasourceId, Interval, NamespaceId, Tenure, shard_of};
use gridpost_ledger::{Applied, Entity, Key, Transaction};
use serde::{Deserialize, Serialize};

pub(super) const SHARDS: u32 = 16;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Datasource {
    pub namespace: NamespaceId,
    pub id: DatasourceId,
    pub from_version: u64,
    pub until_version: Option<u64>,
    #[serde(default, skip_serializing_if = "Tenure::is_always")]
    pub valid: Tenure,
    /// Other dates, and the version from which those count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub redated: Option<(u64, Tenure)>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Holders {
    id: DatasourceId,
    pub all: Vec<Datasource>,
}

impl Datasource {
    pub fn new(namespace: &NamespaceId, id: &DatasourceId, from_version: u64, valid: Tenure) -> Self {
        Self {
            namespace: namespace.clone(),
            id: id.to_owned(),
            from_version,
            until_version: None,
            valid,
            redated: None,
        }
    }

    pub fn partition(namespace: &NamespaceId, shard: u32) -> String {
        format!("datasources#{namespace}#{shard}")
    }

    pub fn key_of(namespace: &NamespaceId, id: &DatasourceId) -> Key {
        Key { partition: Self::partition(namespace, shard_of(id, SHARDS)), sort: id.to_string() }
    }

    pub fn is_for_every_version(&self) -> bool {
        self.from_version == 0 && self.until_version.is_none() && self.redated.is_none()
    }

    /// `None` if it does not count in that version.
    pub fn tenure_in(&self, version: u64) -> Option<&Tenure> {
        let counts = self.from_version <= version && self.until_version.is_none_or(|until| version < until);
        let redated = self.redated.as_ref().filter(|(from, _)| *from <= version).map(|(_, tenure)| tenure);
        counts.then(|| redated.unwrap_or(&self.valid))
    }
}

impl Holders {
    pub fn key_of(id: &DatasourceId) -> Key {
        Key::single(format!("owners#{id}"))
    }
}

impl Entity for Datasource {
    fn key(&self) -> Key {
        Self::key_of(&self.namespace, &self.id)
    }
}

impl Entity for Holders {
    fn key(&self) -> Key {
        Self::key_of(&self.id)
    }
}

/// What a namespace is to have of an id.
#[derive(Clone)]
pub(super) struct Edit {
    pub id: DatasourceId,
    pub wanted: Option<Datasource>,
    /// For one that a file has dropped. It stays among the holders, where it no longer counts, so that `apply` can
    /// tell when the point turns up in another file.
    pub is_remembered: bool,
}

impl Edit {
    pub fn put(datasource: Datasource) -> Self {
        Self { id: datasource.id.clone(), wanted: Some(datasource), is_remembered: false }
    }

    /// For one that does not count in this version.
    pub fn clear_away(stored: &Datasource, version: u64) -> Self {
        let has_counted = stored.until_version.is_some_and(|until| until <= version);
        Self { id: stored.id.clone(), wanted: None, is_remembered: has_counted }
    }

    /// For every version. With no time left, the namespace no longer has it.
    pub fn at_once(namespace: &NamespaceId, id: &DatasourceId, valid: Tenure) -> Self {
        let wanted = (!valid.is_never()).then(|| Datasource::new(namespace, id, 0, valid));
        Self { id: id.to_owned(), wanted, is_remembered: false }
    }
}

pub(super) fn keys_of(namespace: &NamespaceId, id: &DatasourceId) -> [Key; 2] {
    [Datasource::key_of(namespace, id), Holders::key_of(id)]
}

/// Writes only what is not so yet.
pub(super) fn edit(transaction: &mut Transaction, namespace: &NamespaceId, edits: &[Edit]) -> Applied<()> {
    transaction.prefetch(edits.iter().flat_map(|it| keys_of(namespace, &it.id)))?;
    for Edit { id, wanted, is_remembered } in edits {
        let key = Datasource::key_of(namespace, id);
        match wanted {
            _ if transaction.get::<Datasource>(key.clone())? == *wanted => {}
            Some(wanted) => transaction.put(wanted),
            None => transaction.delete(key),
        }
        let mut holders = transaction.get(Holders::key_of(id))?.unwrap_or(Holders { id: id.clone(), all: Vec::new() });
        if !is_remembered && holders.all.iter().find(|it| it.namespace == *namespace) != wanted.as_ref() {
            holders.all.retain(|it| it.namespace != *namespace);
            holders.all.extend(wanted.clone());
            if holders.all.is_empty() { transaction.delete(holders.key()) } else { transaction.put(&holders) }
        }
    }
    Ok(())
}

/// The time in which a change from one tenure to another may misplace readings. A gas day begins hours after its date.
pub(super) fn time_in_doubt(before: &Tenure, after: &Tenure) -> Option<Interval> {
    let Interval { valid_from, valid_to } = before.without(after).with(&after.without(before)).span()?;
    let day = jiff::SignedDuration::from_hours(24);

    Some(Interval {
        valid_from: valid_from.and_then(|time| time.checked_sub(day).ok()),
        valid_to: valid_to.and_then(|time| time.checked_add(day).ok()),
    })
}
