//! Lets one operator at a time change the configuration and the datasources.

use std::collections::BTreeSet;

use std::time::Duration;

use gridpost_domain::NamespaceId;
use gridpost_ledger::{Applied, Entity, Key, Result, StorageError, Token, Transaction};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::store::Store;

/// A commit's place in the journal.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct JournalMark {
    pub number: u64,
    /// Of its object, and of that of the commit before.
    pub key: String,
    pub follows: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ApplyLock {
    token: Token,
    pub holder: String,
    pub until: Timestamp,
    /// Namespaces whose datasources an `apply` has touched and not yet published.
    pub staged: BTreeSet<NamespaceId>,
    /// The last commit that was made under it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) journal: Option<JournalMark>,
}

#[must_use]
#[derive(Debug, PartialEq, Eq)]
pub enum Locking {
    Ours,
    HeldByAnother { holder: String },
}

impl Entity for ApplyLock {
    fn key(&self) -> Key {
        Self::only_key()
    }
}

impl ApplyLock {
    /// Short, so that a killed `apply` is soon forgotten. A running one renews it.
    pub const DURATION: Duration = Duration::from_secs(45);

    pub fn only_key() -> Key {
        Key::single("apply-lock".to_owned())
    }

    pub(crate) fn is_anothers(&self, own: Option<Token>, now: Timestamp) -> bool {
        self.until > now && Some(self.token) != own
    }

    pub async fn take(store: &Store, token: Token, holder: &str) -> Result<Locking> {
        Self::extend(store, token, holder, |lock, now| lock.until <= now).await
    }

    /// Never takes the lock back: what the holder has planned is out of date once another has had it.
    pub async fn renew(store: &Store, token: Token, holder: &str) -> Result<Locking> {
        Self::extend(store, token, holder, |_, _| false).await
    }

    async fn extend(
        store: &Store,
        token: Token,
        holder: &str,
        may_take_over: fn(&Self, Timestamp) -> bool,
    ) -> Result<Locking> {
        let extend = |transaction: &mut Transaction| {
            let lock: Self = transaction.get(Self::only_key())?.unwrap_or_default();
            if lock.token != token && !may_take_over(&lock, transaction.now) {
                return Ok(Locking::HeldByAnother { holder: lock.holder });
            }
            transaction.put(&Self {
                token,
                holder: holder.to_owned(),
                until: transaction.now + Self::DURATION,
                ..lock
            });
            Ok(Locking::Ours)
        };
        store.apply(extend).await
    }

    pub async fn release(store: &Store, token: Token) -> Result<()> {
        let release = |transaction: &mut Transaction| {
            if let Some(lock) = transaction.get::<Self>(Self::only_key())?.filter(|lock| lock.token == token) {
                transaction.put(&Self { until: transaction.now, ..lock });
            }
            Ok(())
        };
        store.apply(release).await
    }

    /// Fails once this token has lost the lock.
    pub fn change(transaction: &mut Transaction, token: Token, change: impl FnOnce(&mut Self)) -> Applied<Self> {
        let lock = transaction.get::<Self>(Self::only_key())?.filter(|lock| lock.token == token);
        let mut lock =
            lock.ok_or_else(|| StorageError::unavailable("write the ledger", "another apply has taken the lock"))?;
        change(&mut lock);
        transaction.put(&lock);
        Ok(lock)
    }
}

/// Why work under the lock was not done, or not to its end.
#[derive(Debug, thiserror::Error)]
#[error("{holder} has the lock")]
pub struct LockLost {
    pub holder: String,
}

impl ApplyLock {
    /// For a token that has taken it. It is renewed while the work goes on, and then released.
    pub async fn keep_during<T>(
        store: &Store,
        token: Token,
        holder: &str,
        work: impl Future<Output = T>,
    ) -> Result<T, LockLost> {
        let keep = async {
            loop {
                tokio::time::sleep(Self::DURATION / 4).await;
                if let Ok(Locking::HeldByAnother { holder }) = Self::renew(store, token, holder).await {
                    break LockLost { holder };
                }
            }
        };
        let outcome = tokio::select! {
            biased;
            lost = keep => Err(lost),
            outcome = work => Ok(outcome),
        };
        // If this fails, the lock runs out by itself.
        let _ = Self::release(store, token).await;
        outcome
    }
}
