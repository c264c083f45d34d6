//! Lets one operator at a time change the configuration and the datasources.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use gridpost_domain::NamespaceId;
use gridpost_ledger::{Applied, Draft, Entity, Key, Result, StorageError, Token};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::store::Store;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ApplyLock {
    token: Token,
    pub holder: String,
    pub until: Timestamp,
    /// Namespaces whose datasources an `apply` has touched and not yet published.
    pub staged: BTreeSet<NamespaceId>,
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

    /// Takes the lock, or returns who has it.
    pub async fn take(store: &Store, token: Token, holder: &str) -> Result<Result<(), Self>> {
        Self::extend(store, token, holder, |lock, now| lock.until <= now).await
    }

    /// Never takes the lock back: what the holder has planned is out of date once another has had it.
    pub async fn renew(store: &Store, token: Token, holder: &str) -> Result<Result<(), Self>> {
        Self::extend(store, token, holder, |_, _| false).await
    }

    async fn extend(
        store: &Store,
        token: Token,
        holder: &str,
        may_take_over: fn(&Self, Timestamp) -> bool,
    ) -> Result<Result<(), Self>> {
        let extend = |draft: &mut Draft| {
            let lock: Self = draft.get(Self::only_key())?.unwrap_or_default();
            if lock.token != token && !may_take_over(&lock, draft.now) {
                return Ok(Err(lock));
            }
            draft.put(&Self { token, holder: holder.to_owned(), until: draft.now + Self::DURATION, ..lock });
            Ok(Ok(()))
        };
        store.apply(extend).await
    }

    pub async fn release(store: &Store, token: Token) -> Result<()> {
        let release = |draft: &mut Draft| {
            if let Some(lock) = draft.get::<Self>(Self::only_key())?.filter(|lock| lock.token == token) {
                draft.put(&Self { until: draft.now, ..lock });
            }
            Ok(())
        };
        store.apply(release).await
    }

    /// Fails once this token has lost the lock.
    pub fn change(draft: &mut Draft, token: Token, change: impl FnOnce(&mut Self)) -> Applied<Self> {
        let lock = draft.get::<Self>(Self::only_key())?.filter(|lock| lock.token == token);
        let mut lock =
            lock.ok_or_else(|| StorageError::unavailable("write the ledger", "another apply has taken the lock"))?;
        change(&mut lock);
        draft.put(&lock);
        Ok(lock)
    }
}

impl Store {
    /// Each commit writes the [`ApplyLock`] too, and so fails once this token has lost it.
    pub fn under_apply_lock(&self, token: Token) -> Self {
        Self { guard: Some(Rc::new(move |draft| ApplyLock::change(draft, token, |_| {}).map(drop))), ..self.clone() }
    }
}
