//! Notices that a peer is down, so that it gets a few probes and not its whole backlog.

use std::fmt;
use std::time::Duration;

use gridpost_domain::{ConnectionId, MessageId, Pair, RetryPolicy};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::ledger::{Entity, Job, Transaction};
use crate::ports::{About, CallError, Failure, Key};

/// This many messages in a row must fail their first attempt or time out, so that one bad message cannot do it.
const FAILURES_TO_TRIP: usize = 3;
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// Long enough for the rest of the backlog to be parked.
const REST_AFTER_TIME_OUT: Duration = Duration::from_secs(30);
const LONGEST_PROBE_WAIT: Duration = Duration::from_secs(10 * 60);

/// What is up or down as a whole.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Peer {
    Interface(Pair),
    /// For acknowledgements.
    Hub(ConnectionId),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Breaker {
    #[serde(alias = "receiver")]
    peer: String,
    /// Since the peer last answered.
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
    /// A peer that hangs has none, because each call to it ties up a worker.
    scout: Option<MessageId>,
}

pub(crate) enum Passage {
    Open,
    Probe,
    Barred,
}

/// A call to a peer, about to be made or just made.
pub(crate) struct Attempt<'a> {
    pub peer: &'a Peer,
    pub id: MessageId,
    /// The branches of one message would fail for one reason, and so count once.
    pub original: MessageId,
    pub job: &'a Job,
    pub policy: &'a RetryPolicy,
}

/// What a call's outcome means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sign {
    /// The peer has taken the message or refused it, and so is up.
    Answered {
        ends_outage: bool,
    },
    /// We are not let in, and nothing suggests an outage.
    Denied,
    TryAgain,
    /// It failed as a probe, and waits with the rest of the backlog.
    Park {
        not_before: Timestamp,
    },
}

impl fmt::Display for Peer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Interface(pair) => pair.fmt(formatter),
            Self::Hub(connection) => write!(formatter, "hub:{connection}"),
        }
    }
}

impl Entity for Breaker {
    fn key(&self) -> Key {
        Self::key_of(&self.peer)
    }
}

impl Breaker {
    pub fn key_of(peer: &impl fmt::Display) -> Key {
        Key::single(format!("breaker#{peer}"))
    }

    async fn read(transaction: &mut Transaction<'_>, peer: &Peer) -> Result<Self> {
        let healthy = Self { peer: peer.to_string(), failed_first_attempts: Vec::new(), outage: None };
        Ok(transaction.get(Self::key_of(peer)).await?.unwrap_or(healthy))
    }

    /// An operator's `retry` is a reason to try now, whatever the breaker thinks.
    pub(crate) async fn allow_probe(transaction: &mut Transaction<'_>, peer: &Peer) -> Result<()> {
        let mut breaker = Self::read(transaction, peer).await?;
        if let Some(outage) = &mut breaker.outage {
            outage.probe_at = transaction.now;
            transaction.put(&breaker);
        }
        Ok(())
    }
}

impl Attempt<'_> {
    pub async fn passage(&self, transaction: &mut Transaction<'_>) -> Result<Passage> {
        let mut breaker = Breaker::read(transaction, self.peer).await?;
        let is_quicker_than_sweep = self.policy.delay(self.job.failures + 1, None, 0) <= SWEEP_INTERVAL;
        match &mut breaker.outage {
            None => Ok(Passage::Open),
            Some(outage) if outage.scout == Some(self.id) && is_quicker_than_sweep => Ok(Passage::Probe),
            Some(outage) if outage.probe_at > transaction.now => Ok(Passage::Barred),
            Some(outage) => {
                outage.probes += 1;
                outage.probe_at = self.next_probe(transaction, outage.probes);
                transaction.put(&breaker);
                Ok(Passage::Probe)
            }
        }
    }

    /// For a call that reached the network.
    pub async fn judge(
        &self,
        transaction: &mut Transaction<'_>,
        is_probe: bool,
        error: Option<&CallError>,
    ) -> Result<Sign> {
        let mut breaker = Breaker::read(transaction, self.peer).await?;
        let is_troubled = !breaker.failed_first_attempts.is_empty();
        let Some(error) = error.filter(|it| it.failure != Failure::Permanent || it.about == About::Access) else {
            if is_troubled {
                transaction.delete(breaker.key());
            }
            return Ok(Sign::Answered { ends_outage: breaker.outage.is_some() });
        };
        let may_be_outage = is_troubled || self.job.failures > 0 || matches!(self.peer, Peer::Hub(_));
        if error.failure == Failure::Permanent && !may_be_outage {
            return Ok(Sign::Denied);
        }
        let (now, hangs) = (transaction.now, error.failure == Failure::UnknownOutcome && error.answer.is_none());
        let counts =
            (hangs || !is_probe && self.job.spent == 1) && !breaker.failed_first_attempts.contains(&self.original);
        if breaker.outage.is_none() && counts {
            breaker.failed_first_attempts.push(self.original);
            let probe_at = self.next_probe(transaction, 0);
            let is_down = breaker.failed_first_attempts.len() >= FAILURES_TO_TRIP;
            breaker.outage = is_down.then_some(Outage { since: now, probe_at, probes: 0, scout: Some(self.id) });
            transaction.put(&breaker);
        }
        let Some(outage) = &mut breaker.outage else { return Ok(Sign::TryAgain) };
        let not_before = now + error.retry_after.unwrap_or_default().min(RetryPolicy::MAX_RETRY_AFTER);
        outage.scout.take_if(|_| hangs);
        let (is_scout, rested) =
            (outage.scout == Some(self.id), if hangs { now + REST_AFTER_TIME_OUT } else { not_before });
        if rested > now {
            outage.probe_at = outage.probe_at.max(rested);
            transaction.put(&breaker);
        }
        Ok(if is_probe && !is_scout { Sign::Park { not_before } } else { Sign::TryAgain })
    }

    fn next_probe(&self, transaction: &Transaction<'_>, probes: u32) -> Timestamp {
        transaction.now + self.policy.delay(probes + 1, None, transaction.random).min(LONGEST_PROBE_WAIT)
    }
}
