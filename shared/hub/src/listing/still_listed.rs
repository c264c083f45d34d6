//! A note of the messages that a hub keeps listing after their get, so that each list need not read them all again.
//!
//! It only saves reads: without it, the ledger says the same.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_domain::{MessageId, digest_parts, shard_of};
use gridpost_ledger::{Result, keys};
use gridpost_runtime::Invocation;
use gridpost_runtime::ports::Blob;

use crate::task::ListTask;

/// Fewer are cheaper to read a few more times than to write down.
const READS_WORTH_A_NOTE: usize = 16;
const SPREAD: u32 = 1024;

pub(super) struct StillListed<'a> {
    invocation: &'a Invocation<'a>,
    key: String,
    /// When the ledger last had each, in Unix seconds.
    seen_at: BTreeMap<MessageId, i64>,
}

impl<'a> StillListed<'a> {
    pub async fn read(invocation: &'a Invocation<'a>, task: &ListTask<'_>, exists: bool) -> Result<Self> {
        let key = keys::still_listed(&digest_parts(&[task.connection_id().as_str(), &task.key()]));
        let stored = if exists { invocation.services.data.get(&key).await? } else { None };
        let seen_at = stored.and_then(|blob| serde_json::from_slice(&blob.bytes).ok()).unwrap_or_default();
        Ok(Self { invocation, key, seen_at })
    }

    /// Each is read again well before it can expire, which keeps it in the ledger. Each has its own time for that.
    pub fn vouches_for(&self, id: MessageId) -> bool {
        self.seen_at.get(&id).is_some_and(|seen_at| {
            let shortest = self.invocation.store.retention / 16;
            let trusted_for = shortest + shortest * shard_of(&id.to_string(), SPREAD) / SPREAD;
            self.invocation.now().as_second() < seen_at + trusted_for.as_secs() as i64
        })
    }

    /// `known` have just been read. Returns whether there is a note that is worth reading next time.
    pub async fn update(mut self, listed: &BTreeSet<MessageId>, known: Vec<MessageId>) -> Result<bool> {
        self.seen_at.retain(|id, _| listed.contains(id));
        if known.len() >= READS_WORTH_A_NOTE {
            let now = self.invocation.now().as_second();
            self.seen_at.extend(known.into_iter().map(|id| (id, now)));
            let json = serde_json::to_vec(&self.seen_at).expect("ids are text");
            self.invocation.services.data.replace(&self.key, Blob::new(json, "application/json")).await?;
        }
        Ok(!self.seen_at.is_empty())
    }
}
