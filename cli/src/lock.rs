//! Holding the apply lock, for the commands that change the configuration or the datasources.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use gridpost_ledger::Token;
use gridpost_operator::migration::migrate;
use gridpost_runtime::{ApplyLock, Locking};

use crate::stack::Stack;

impl Stack {
    /// Migrates what an earlier release stored before it does the work.
    pub async fn with_apply_lock<T>(&self, work: impl AsyncFnOnce(Token) -> Result<T>) -> Result<T> {
        let store = self.store();
        let operator = self.operator().await?;
        let token = store.clock.random();
        self.wait_for_lock(token, &operator).await?;
        let keep_lock = async {
            loop {
                tokio::time::sleep(ApplyLock::DURATION / 4).await;
                if let Ok(Locking::HeldByAnother { holder }) = ApplyLock::renew(store, token, &operator).await {
                    break holder;
                }
            }
        };
        let migrate_and_work = async {
            migrate(store, token).await?;
            work(token).await
        };
        let outcome = tokio::select! {
            outcome = migrate_and_work => outcome,
            holder = keep_lock => Err(anyhow!("{holder} took over the lock; run this again when they are done")),
        };
        // If this fails, the lock runs out by itself.
        let _ = ApplyLock::release(store, token).await;
        outcome
    }

    /// Waits long enough for the lock of a killed command to run out.
    async fn wait_for_lock(&self, token: Token, operator: &str) -> Result<()> {
        let give_up_at = self.store().now() + ApplyLock::DURATION * 2;
        let mut has_said_so = false;
        while let Locking::HeldByAnother { holder } = ApplyLock::take(self.store(), token, operator).await? {
            if self.store().now() > give_up_at {
                bail!("{holder} is still applying a configuration or datasources; try again when that is done");
            }
            if !has_said_so {
                has_said_so = true;
                eprintln!("Waiting for the apply of {holder} to end");
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        Ok(())
    }
}
