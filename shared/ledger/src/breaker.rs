//! Notices that a peer is down, so that it gets a few probes and not its whole backlog.

use std::fmt;
use std::time::Duration;

use gridpost_domain::{ConnectionId, MessageId, Pair, Problem, RetryPolicy};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::item::{Entity, Key};
use crate::transaction::{Applied, Need, Transaction};
use crate::work::{Allowance, Tally};

/// This many messages in a row must fail their first attempt or time out, so that one bad message cannot do it.
const FAILURES_TO_TRIP: usize = 3;
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// Long enough for the rest of the backlog to be parked.
const REST_AFTER_TIME_OUT: Duration = Duration::from_secs(30);
const LONGEST_PROBE_WAIT: Duration = Duration::from_secs(10 * 60);

/// What is up or down as a whole.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Peer {
    Interface(Pair),
    /// For acknowledgements.
    Hub(ConnectionId),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Breaker {
    peer: String,
    /// Since the peer last replied.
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
    #[serde(rename = "scout")]
    lead_probe: Option<MessageId>,
}

/// An attempt that did not succeed.
#[derive(Debug, Clone)]
pub struct FailedAttempt {
    pub problem: Problem,
    pub kind: FailureKind,
    /// Whether it came to a call at all.
    pub was_sent: bool,
    pub may_have_arrived: bool,
    pub retry_after: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    Temporary,
    /// No reply came.
    Silence,
    /// We are not let in. A proxy in front of a peer that is down says so too.
    Denial,
    /// Sending this message again will not help.
    Refusal,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Passage {
    Open,
    Probe,
    Barred,
}

/// A call to a peer, about to be made or just made.
pub(crate) struct Call {
    pub peer: Peer,
    pub id: MessageId,
    /// The branches of one message would fail for one reason, and so count once.
    pub original: MessageId,
    pub tally: Tally,
    pub policy: RetryPolicy,
}

/// What a call's outcome means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PeerSign {
    /// The peer has taken the message or refused it, and so is up.
    Up,
    /// The same, after it has counted as down.
    Back,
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

    fn read(transaction: &Transaction, peer: &Peer) -> Applied<Self> {
        let healthy = Self { peer: peer.to_string(), failed_first_attempts: Vec::new(), outage: None };
        Ok(transaction.get(Self::key_of(peer))?.unwrap_or(healthy))
    }

    /// For when all is likely to be well, so that the calls of one batch share a read.
    fn is_absent(transaction: &Transaction, peer: &Peer) -> Applied<bool> {
        Ok(transaction.get_as::<Self>(Need::RareItem, Self::key_of(peer))?.is_none())
    }

    /// An operator's `retry` is a reason to try now, whatever the breaker thinks.
    pub(crate) fn allow_probe(transaction: &mut Transaction, peer: &Peer) -> Applied<()> {
        let mut breaker = Self::read(transaction, peer)?;
        if let Some(outage) = &mut breaker.outage {
            outage.probe_at = transaction.now;
            transaction.put(&breaker);
        }
        Ok(())
    }
}

impl Call {
    pub fn passage(&self, transaction: &mut Transaction) -> Applied<Passage> {
        if Breaker::is_absent(transaction, &self.peer)? {
            return Ok(Passage::Open);
        }
        let mut breaker = Breaker::read(transaction, &self.peer)?;
        let is_quicker_than_sweep = self.policy.delay(self.tally.failures + 1, None, 0) <= SWEEP_INTERVAL;
        match &mut breaker.outage {
            None => Ok(Passage::Open),
            Some(outage) if outage.lead_probe == Some(self.id) && is_quicker_than_sweep => Ok(Passage::Probe),
            Some(outage) if outage.probe_at > transaction.now => Ok(Passage::Barred),
            Some(outage) => {
                outage.probes += 1;
                outage.probe_at = self.next_probe(transaction, outage.probes);
                transaction.put(&breaker);
                Ok(Passage::Probe)
            }
        }
    }

    /// For a call that reached the network. `failure` is `None` if it succeeded.
    pub fn judge(
        &self,
        transaction: &mut Transaction,
        allowance: Allowance,
        failure: Option<&FailedAttempt>,
    ) -> Applied<PeerSign> {
        if failure.is_none() && Breaker::is_absent(transaction, &self.peer)? {
            return Ok(PeerSign::Up);
        }
        let mut breaker = Breaker::read(transaction, &self.peer)?;
        let is_troubled = !breaker.failed_first_attempts.is_empty();
        let Some(failure) = failure.filter(|failure| failure.kind != FailureKind::Refusal) else {
            if is_troubled {
                transaction.delete(breaker.key());
            }
            return Ok(if breaker.outage.is_some() { PeerSign::Back } else { PeerSign::Up });
        };
        let may_be_outage = is_troubled || self.tally.failures > 0 || matches!(self.peer, Peer::Hub(_));
        if failure.kind == FailureKind::Denial && !may_be_outage {
            return Ok(PeerSign::Denied);
        }
        let is_probe = allowance == Allowance::Probe;
        let hangs = failure.kind == FailureKind::Silence;
        let is_first_attempt = !is_probe && self.tally.spent == 1;
        if hangs || is_first_attempt {
            self.count_towards_outage(transaction, &mut breaker);
        }
        let Some(outage) = &mut breaker.outage else { return Ok(PeerSign::TryAgain) };

        let now = transaction.now;
        let not_before = now + failure.retry_after.unwrap_or_default().min(RetryPolicy::MAX_RETRY_AFTER);
        if hangs {
            outage.lead_probe = None;
        }
        let is_lead_probe = outage.lead_probe == Some(self.id);
        let rests_until = if hangs { now + REST_AFTER_TIME_OUT } else { not_before };
        if rests_until > now {
            outage.probe_at = outage.probe_at.max(rests_until);
            transaction.put(&breaker);
        }
        Ok(if is_probe && !is_lead_probe { PeerSign::Park { not_before } } else { PeerSign::TryAgain })
    }

    fn count_towards_outage(&self, transaction: &mut Transaction, breaker: &mut Breaker) {
        if breaker.outage.is_some() || breaker.failed_first_attempts.contains(&self.original) {
            return;
        }
        breaker.failed_first_attempts.push(self.original);
        if breaker.failed_first_attempts.len() >= FAILURES_TO_TRIP {
            let probe_at = self.next_probe(transaction, 0);
            breaker.outage = Some(Outage { since: transaction.now, probe_at, probes: 0, lead_probe: Some(self.id) });
        }
        transaction.put(breaker);
    }

    fn next_probe(&self, transaction: &Transaction, probes: u32) -> Timestamp {
        transaction.now + self.policy.delay(probes + 1, None, transaction.random).min(LONGEST_PROBE_WAIT)
    }
}
