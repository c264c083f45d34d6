//! The ways in, and the decision: all the commits that give a message its search keys.
//!
//! A message must be found by its keys from the moment that the ledger has them, and a transaction has no room for
//! their entries. So each of these writes the entries first, and then applies its command.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use gridpost_config::Config;
use gridpost_ledger::commands::{
    self, Admitted, Claimed, Decided, Decision, FetchedPayload, FileTaken, Got, PartsAdded,
};
use gridpost_ledger::{Counter, FetchProgress, Findings, Incoming, Message, NewPart, Result, StorageError, keys};
use jiff::Timestamp;

use crate::invocation::{Invocation, Services};
use crate::ports::{Blob, Marks};
use crate::store::Store;

const PARALLEL_PARTS: usize = 16;

impl Store {
    /// The one admission of a document that has come whole, whoever brought it. It can be repeated.
    pub async fn admit(&self, config: &Config, incoming: &Incoming) -> Result<Admitted> {
        let message = self.make_findable(incoming).await?;
        self.apply(|transaction| commands::admit(transaction, config, &message)).await
    }

    /// The same admission, in one commit with what the ledger keeps of a folder. `counter` has just given its turn.
    pub async fn admit_file(&self, config: &Config, incoming: &Incoming, counter: &Counter) -> Result<FileTaken> {
        let message = self.make_findable(incoming).await?;
        self.apply(|transaction| commands::take_file(transaction, config, &message, counter)).await
    }

    async fn make_findable(&self, incoming: &Incoming) -> Result<Message> {
        self.enter_first_keys(incoming.payload.id, incoming.source.received_at, &incoming.classification.keys).await?;
        let message = Message::received(incoming);
        self.enter_hub_id(&message).await?;
        Ok(message)
    }
}

/// `recover` looks only at recent payloads. This is well within its margin.
const STAMP_HOLDS_FOR: Duration = Duration::from_secs(60);

/// What lies under the key of a payload that has come whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kept {
    New,
    /// These bytes, since this time.
    Before(Timestamp),
    /// These bytes were there, and some or all of them are erased.
    Erased,
    OtherBytes,
}

impl Services {
    /// Stores the payload of `incoming`, unless its key has one.
    pub async fn keep_payload(&self, incoming: &Incoming, payload: &Blob) -> Result<Kept> {
        let key = keys::reply(incoming.payload.id, incoming.reply_number);
        if self.data.create(&key, payload.clone().stamped(incoming.stamp())).await? {
            return Ok(Kept::New);
        }
        let stored = self.data.get(&key).await?.ok_or_else(|| StorageError::missing(&key))?;
        Ok(match stored.marks {
            Marks { erasure: Some(mark), .. } if mark.original_sha256 == incoming.payload.sha256 => Kept::Erased,
            Marks { erasure: None, stamp } if stored.bytes == payload.bytes => {
                Kept::Before(stamp.map_or(Timestamp::MIN, |stamp| stamp.at))
            }
            _ => Kept::OtherBytes,
        })
    }

    /// For a payload that an earlier attempt has stored at this time, and that may be about to get its first item.
    pub async fn stamp_again(&self, incoming: &Incoming, payload: &Blob, stored_at: Timestamp) -> Result<()> {
        let id = incoming.payload.id;
        if stored_at + STAMP_HOLDS_FOR > incoming.stored_at
            || self.store.get::<Message>(Message::key_of(id)).await?.is_some()
        {
            return Ok(());
        }
        self.data.replace(&keys::reply(id, incoming.reply_number), payload.clone().stamped(incoming.stamp())).await
    }
}

impl Invocation<'_> {
    /// For a message that was listed before, and whose get has ended.
    pub async fn admit_fetched(
        &self,
        claimed: &Claimed,
        payload: Option<&FetchedPayload<'_>>,
        got: &Got,
    ) -> Result<FetchProgress> {
        self.store.enter_hub_id(&claimed.message).await?;
        if let Some(classification) = payload.and_then(|payload| payload.classification) {
            self.store.enter_keys(&claimed.message, &classification.keys).await?;
        }
        self.record(|transaction| commands::fetched(transaction, self.config(), claimed, payload, got)).await
    }

    /// For the next parts of the message that is claimed.
    pub async fn admit_parts(&self, claimed: &Claimed, parts: &[NewPart]) -> Result<PartsAdded> {
        let original = &claimed.message;
        let entries = futures::stream::iter(parts).map(|part| {
            self.store.enter_first_keys(original.id().part(part.index), original.received_at(), &part.keys)
        });
        entries.buffered(PARALLEL_PARTS).try_collect::<()>().await?;
        self.store
            .ringing_all()
            .apply(|transaction| commands::add_parts(transaction, self.config(), claimed, parts))
            .await
    }

    /// For the next files of the archive that is claimed.
    pub async fn admit_packed(&self, claimed: &Claimed, files: &[Incoming]) -> Result<PartsAdded> {
        let entered = futures::stream::iter(files).map(|file| self.store.make_findable(file));
        let files: Vec<Message> = entered.buffered(PARALLEL_PARTS).try_collect().await?;
        self.store
            .ringing_all()
            .apply(|transaction| commands::add_packed(transaction, self.config(), claimed, &files))
            .await
    }

    pub async fn store_decision(&self, claimed: &Claimed, findings: &Findings, decision: &Decision) -> Result<Decided> {
        let message = &claimed.message;
        self.store.enter_keys(message, &findings.keys).await?;
        for answer in findings.other_answers(decision) {
            self.store.apply(|transaction| commands::settle(transaction, message, &findings.placement, answer)).await?;
        }
        let version = self.settings.version;
        self.store
            .apply(|transaction| commands::decide(transaction, self.config(), version, claimed, findings, decision))
            .await
    }
}
