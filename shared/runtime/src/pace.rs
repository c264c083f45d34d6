//! Bulk work on the table, at a pace that leaves room for the messages that are moving meanwhile.

use std::time::Duration;

use gridpost_ledger::Result;
use tokio::time::{Instant, sleep, sleep_until};

/// Items a second. In a transaction each costs two write units, and a new table takes 4,000 of those.
const FASTEST: u32 = 1000;
const SLOWEST: u32 = 50;
const SPEEDING_UP: u32 = 10;
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const PATIENCE: Duration = Duration::from_secs(15 * 60);

pub struct Pace {
    items_per_second: u32,
}

impl Default for Pace {
    fn default() -> Self {
        Self { items_per_second: FASTEST }
    }
}

impl Pace {
    /// Repeats `work` while the table throttles it, and halves the pace each time.
    pub async fn patiently<T>(&mut self, work: impl AsyncFn() -> Result<T>) -> Result<T> {
        let give_up_at = Instant::now() + PATIENCE;
        let mut wait = FIRST_WAIT;
        loop {
            match work().await {
                Err(error) if error.is_throttled() && Instant::now() < give_up_at => sleep(wait).await,
                outcome => return outcome,
            }
            wait = (wait * 2).min(LONGEST_WAIT);
            self.items_per_second = (self.items_per_second / 2).max(SLOWEST);
        }
    }

    /// `commit` returns how many items it wrote, and this takes at least as long as the pace gives those.
    pub async fn write(&mut self, commit: impl AsyncFn() -> Result<usize>) -> Result<()> {
        let (began, written) = self.patiently(async || Ok((Instant::now(), commit().await?))).await?;
        sleep_until(began + Duration::from_secs(written as u64) / self.items_per_second).await;
        self.items_per_second = (self.items_per_second + SPEEDING_UP).min(FASTEST);
        Ok(())
    }
}
