//! The two lists that lead from a change of owners to `reassign`.

use std::collections::BTreeMap;

use gridpost_domain::{DatasourceId, Interval};
use serde::{Deserialize, Serialize};

use crate::item::{Entity, Key};
use crate::sort_key::sortable;
use crate::transaction::Transaction;

/// Points whose readings may have gone to the wrong namespace, each with the time in question. Whoever changes owners
/// writes this no later than the change. A survey then turns it into [`Misplaced`] items, and deletes it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Doubts {
    name: String,
    pub points: BTreeMap<DatasourceId, Interval>,
}

/// A point that `reassign` has work to do for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Misplaced {
    pub datasource_id: DatasourceId,
    #[serde(flatten)]
    pub span: Interval,
    pub readings: u64,
}

impl Doubts {
    pub const PARTITION: &str = "doubts";
    /// With the longest ids they fit in one item.
    pub const MAX_POINTS: usize = 500;

    /// For a change that is in force with this transaction at the latest. At most once in a transaction.
    pub fn note(transaction: &mut Transaction, points: impl IntoIterator<Item = (DatasourceId, Interval)>) {
        Self::note_for_version(transaction, 0, points);
    }

    /// For a change that takes effect with this version of the configuration. No survey reads them before that.
    pub fn note_for_version(
        transaction: &mut Transaction,
        version: u64,
        points: impl IntoIterator<Item = (DatasourceId, Interval)>,
    ) {
        let points = BTreeMap::from_iter(points);
        if !points.is_empty() {
            let name = format!("{version:020}#{}#{}", sortable(transaction.now), transaction.revision());
            transaction.overwrite(&Self { name, points });
        }
    }

    /// For each point, one span that covers all of its own.
    pub fn merge(points: impl Iterator<Item = (DatasourceId, Interval)>) -> BTreeMap<DatasourceId, Interval> {
        let mut merged = BTreeMap::<DatasourceId, Interval>::new();
        for (point, span) in points {
            merged.entry(point).and_modify(|earlier| *earlier = earlier.spanning(span)).or_insert(span);
        }
        merged
    }

    /// The last sort key of those whose change is in force under this version.
    pub fn last_key_in_force(version: u64) -> String {
        format!("{version:020}~")
    }
}

impl Misplaced {
    pub const PARTITION: &str = "misplaced";

    pub fn key_of(point: &DatasourceId) -> Key {
        Key { partition: Self::PARTITION.to_owned(), sort: point.to_string() }
    }
}

impl Entity for Doubts {
    fn key(&self) -> Key {
        Key { partition: Self::PARTITION.to_owned(), sort: self.name.clone() }
    }
}

impl Entity for Misplaced {
    fn key(&self) -> Key {
        Self::key_of(&self.datasource_id)
    }
}
