//! Gathers an invocation's rings, because SQS charges the same for ten as for one.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use gridpost_domain::cause_chain;
use gridpost_ledger::{Queue, Result, Ringing};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::invocation::Invocation;
use crate::ports::Doorbell;

const LONGEST_DELAY: Duration = Duration::from_secs(1);
const RETURNING_TIME: Duration = Duration::from_millis(300);

struct Outbox {
    doorbell: Rc<dyn Doorbell>,
    rings: RefCell<Vec<Ringing>>,
}

#[async_trait(?Send)]
impl Doorbell for Outbox {
    async fn ring(&self, rings: &[Ringing]) -> Result<()> {
        self.rings.borrow_mut().extend_from_slice(rings);
        Ok(())
    }

    async fn postpone(&self, queue: &Queue, receipt: &str, wait: Duration) -> Result<()> {
        self.doorbell.postpone(queue, receipt, wait).await
    }

    async fn backlog(&self, queue: &Queue) -> Result<u64> {
        self.doorbell.backlog(queue).await
    }
}

impl Outbox {
    async fn send(&self, time: Duration) {
        let rings = self.rings.take();
        if rings.is_empty() {
            return;
        }
        match timeout(time, self.doorbell.ring(&rings)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!(error = cause_chain(&error), "could not ring; sweep will"),
            Err(_) => tracing::warn!("no time was left to ring; sweep will"),
        }
    }
}

impl Invocation<'_> {
    /// Runs `work`, and sends its rings each second and when it ends.
    pub async fn with_outbox<T>(&self, work: impl AsyncFnOnce(&Invocation<'_>) -> T) -> T {
        let outbox = Rc::new(Outbox { doorbell: self.store.doorbell.clone(), rings: RefCell::default() });
        let mut gathering = self.clone();
        let done = Notify::new();
        gathering.store.doorbell = outbox.clone();
        let work = async {
            let outcome = work(&gathering).await;
            done.notify_one();
            outcome
        };
        let send = async {
            let mut is_done = false;
            while !is_done {
                is_done = timeout(LONGEST_DELAY, done.notified()).await.is_ok();
                outbox.send(self.time_left().saturating_sub(RETURNING_TIME)).await;
            }
        };
        futures::join!(work, send).0
    }
}
