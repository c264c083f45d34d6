//! Notices that a receiver is down, so that it gets a few probes and not its whole backlog.

use std::time::Duration;

use gridpost_domain::{MessageId, ReceiverId, RetryPolicy};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::ledger::{Entity, Message, Transaction};
use crate::ports::Key;

/// This many messages in a row must fail their first attempt. Repeats never count, so one bad message cannot do it.
const FAILURES_TO_TRIP: usize = 3;
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const LONGEST_PROBE_WAIT: Duration = Duration::from_secs(10 * 60);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Breaker {
    receiver: ReceiverId,
    /// Since the receiver last answered.
    failed_first_attempts: Vec<MessageId>,
    pub outage: Option<Outage>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Outage {
    pub since: Timestamp,
    /// When another message may go as a probe.
    pub probe_at: Timestamp,
    probes: u32,
    /// It keeps to its own schedule of retries for as long as that finds the end of the outage sooner than `sweep` would.
    scout: MessageId,
}

pub(super) enum Passage {
    Open,
    Probe,
    Barred,
}

impl Entity for Breaker {
    fn key(&self) -> Key {
        Self::key_of(&self.receiver)
    }
}

impl Breaker {
    pub fn key_of(receiver: &ReceiverId) -> Key {
        Key::single(format!("breaker#{receiver}"))
    }

    pub(super) async fn read(transaction: &mut Transaction<'_>, receiver: &ReceiverId) -> Result<Self> {
        let healthy = Self { receiver: receiver.clone(), failed_first_attempts: Vec::new(), outage: None };
        Ok(transaction.get(Self::key_of(receiver)).await?.unwrap_or(healthy))
    }

    pub(super) async fn passage(
        transaction: &mut Transaction<'_>,
        receiver: &ReceiverId,
        message: &Message,
        policy: &RetryPolicy,
    ) -> Result<Passage> {
        let mut breaker = Self::read(transaction, receiver).await?;
        let is_quicker_than_sweep = policy.delay(message.job.failures + 1, None, 0) <= SWEEP_INTERVAL;
        match &mut breaker.outage {
            None => Ok(Passage::Open),
            Some(outage) if outage.scout == message.id && is_quicker_than_sweep => Ok(Passage::Probe),
            Some(outage) if outage.probe_at > transaction.now => Ok(Passage::Barred),
            Some(outage) => {
                outage.probes += 1;
                outage.probe_at = next_probe(transaction, policy, outage.probes);
                transaction.put(&breaker);
                Ok(Passage::Probe)
            }
        }
    }

    /// An operator's `retry` is a reason to try now, whatever the breaker thinks.
    pub(crate) async fn allow_probe(transaction: &mut Transaction<'_>, receiver: &ReceiverId) -> Result<()> {
        let mut breaker = Self::read(transaction, receiver).await?;
        if let Some(outage) = &mut breaker.outage {
            outage.probe_at = transaction.now;
            transaction.put(&breaker);
        }
        Ok(())
    }

    /// Any definite answer shows that the receiver is up. Returns whether that ends an outage.
    pub(super) fn note_answer(self, transaction: &mut Transaction<'_>) -> bool {
        if !self.failed_first_attempts.is_empty() {
            transaction.delete(self.key());
        }
        self.outage.is_some()
    }

    pub(super) fn note_first_failure(
        mut self,
        transaction: &mut Transaction<'_>,
        message: &Message,
        policy: &RetryPolicy,
    ) {
        // The branches of one message would fail for one reason.
        let original = message.parent.unwrap_or(message.id);
        if self.outage.is_some() || self.failed_first_attempts.contains(&original) {
            return;
        }
        self.failed_first_attempts.push(original);
        if self.failed_first_attempts.len() >= FAILURES_TO_TRIP {
            let probe_at = next_probe(transaction, policy, 0);
            self.outage = Some(Outage { since: transaction.now, probe_at, probes: 0, scout: message.id });
        }
        transaction.put(&self);
    }

    /// Returns whether the message should now wait with the rest of the backlog.
    pub(super) fn note_failed_probe(
        mut self,
        transaction: &mut Transaction<'_>,
        message: &Message,
        retry_after: Option<Duration>,
    ) -> bool {
        let Some(outage) = &mut self.outage else { return false };
        let is_scout = outage.scout == message.id;
        if retry_after.is_some() {
            outage.probe_at = outage.probe_at.max(transaction.now + Self::bounded(retry_after));
            transaction.put(&self);
        }
        !is_scout
    }

    pub(super) fn bounded(retry_after: Option<Duration>) -> Duration {
        retry_after.unwrap_or_default().min(RetryPolicy::MAX_RETRY_AFTER)
    }
}

fn next_probe(transaction: &Transaction<'_>, policy: &RetryPolicy, probes: u32) -> Timestamp {
    transaction.now + policy.delay(probes + 1, None, transaction.store.clock.random()).min(LONGEST_PROBE_WAIT)
}
