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
    /// Until when each need not be read, in Unix seconds. A later change of the retention must not move that.
    trusted_until: BTreeMap<MessageId, i64>,
}

impl<'a> StillListed<'a> {
    pub async fn read(invocation: &'a Invocation<'a>, task: &ListTask<'_>, exists: bool) -> Result<Self> {
        let key = keys::still_listed(&digest_parts(&[task.connection_id().as_str(), &task.key()]));
        let stored = if exists { invocation.services.data.get(&key).await? } else { None };
        let trusted_until = stored.and_then(|blob| serde_json::from_slice(&blob.bytes).ok()).unwrap_or_default();
        Ok(Self { invocation, key, trusted_until })
    }

    pub fn vouches_for(&self, id: MessageId) -> bool {
        self.trusted_until.get(&id).is_some_and(|until| self.invocation.now().as_second() < *until)
    }

    /// Each is read again well before it can expire, which keeps it in the ledger. Each has its own time for that.
    fn end_of_trust(&self, id: MessageId) -> i64 {
        let shortest = self.invocation.store.retention / 16;
        (self.invocation.now() + shortest + shortest * shard_of(&id.to_string(), SPREAD) / SPREAD).as_second()
    }

    /// `known` have just been read. Returns whether there is a note that is worth reading next time.
    pub async fn update(mut self, listed: &BTreeSet<MessageId>, known: Vec<MessageId>) -> Result<bool> {
        self.trusted_until.retain(|id, _| listed.contains(id));
        if known.len() >= READS_WORTH_A_NOTE {
            for id in known {
                self.trusted_until.insert(id, self.end_of_trust(id));
            }
            let json = serde_json::to_vec(&self.trusted_until).expect("ids are text");
            self.invocation.services.data.replace(&self.key, Blob::new(json, "application/json")).await?;
        }
        Ok(!self.trusted_until.is_empty())
    }
}
