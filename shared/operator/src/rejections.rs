//! What was rejected lately, by cause. Its senders know, so it needs no operator, but it tells of a sender in trouble.

use std::collections::BTreeMap;
use std::time::Duration;

use gridpost_domain::{Code, NamespaceId, State};
use gridpost_ledger::Result;
use gridpost_runtime::Store;
use jiff::Timestamp;
use serde::Serialize;

use crate::filter::Filter;
use crate::search::Candidates;

const PERIOD: Duration = Duration::from_secs(24 * 3600);
/// Of each of a namespace's four shards.
const COUNTED_ENTRIES: usize = 2500;

#[derive(Debug, Serialize)]
pub struct Rejections {
    /// A day ago, or later where a namespace has had too many messages since.
    pub since: Timestamp,
    pub causes: BTreeMap<Code, BTreeMap<NamespaceId, usize>>,
}

impl Rejections {
    pub async fn read(store: &Store) -> Result<Self> {
        let start = store.now() - PERIOD;
        let filter = Filter { state: Some(State::Rejected), since: Some(start), ..Filter::default() };
        let candidates = Candidates::read(store, &filter, COUNTED_ENTRIES).await?;
        let mut rejections = Self { since: candidates.horizon.unwrap_or(start), causes: BTreeMap::new() };
        for summary in candidates.oldest_first() {
            if let Some(code) = summary.code {
                *rejections.causes.entry(code).or_default().entry(summary.namespace).or_default() += 1;
            }
        }
        Ok(rejections)
    }
}
