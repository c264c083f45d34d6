//! Holding the apply lock, for the commands that change the configuration, the datasources or whose readings are whose.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use gridpost_ledger::Token;
use gridpost_operator::migration::migrate;
use gridpost_runtime::{ApplyLock, LockLost, Locking};

use crate::stack::Stack;

impl Stack {
    /// Migrates what an earlier release stored before it does the work.
    pub async fn with_apply_lock<T>(&self, work: impl AsyncFnOnce(Token) -> Result<T>) -> Result<T> {
        let migrate_and_work = async |token| {
            migrate(&self.services, token).await?;
            work(token).await
        };
        self.with_bare_apply_lock(migrate_and_work).await
    }

    pub async fn with_bare_apply_lock<T>(&self, work: impl AsyncFnOnce(Token) -> Result<T>) -> Result<T> {
        let operator = self.operator().await?;
        let token = self.store().clock.random();
        self.wait_for_lock(token, &operator).await?;
        let outcome = ApplyLock::keep_during(self.store(), token, &operator, work(token)).await;
        outcome
            .map_err(|LockLost { holder }| anyhow!("{holder} took over the lock; run this again when they are done"))?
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
