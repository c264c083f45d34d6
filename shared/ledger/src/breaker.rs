//! Notices that a peer is down, so that it gets a few probes and not its whole backlog.

use std::fmt;
use std::time::Duration;

use gridpost_domain::{ConnectionId, MessageId, Pair, Problem, RetryPolicy};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::draft::{Applied, Draft, Need};
use crate::item::{Entity, Key};
use crate::work::Tally;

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

/// An attempt that did not succeed.
#[derive(Debug, Clone)]
pub struct Setback {
    pub problem: Problem,
    pub fault: Fault,
    /// Whether it came to a call at all.
    pub was_sent: bool,
    pub may_have_arrived: bool,
    pub retry_after: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Temporary,
    /// No answer came.
    Silence,
    /// We are not let in. A proxy in front of a peer that is down says so too.
    Denial,
    /// Sending this message again will not help.
    Refusal,
}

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

    fn read(draft: &Draft, peer: &Peer) -> Applied<Self> {
        let healthy = Self { peer: peer.to_string(), failed_first_attempts: Vec::new(), outage: None };
        Ok(draft.get(Self::key_of(peer))?.unwrap_or(healthy))
    }

    /// For when all is likely to be well, so that the calls of one batch share a read.
    fn is_absent(draft: &Draft, peer: &Peer) -> Applied<bool> {
        Ok(draft.get_as::<Self>(Need::RareItem, Self::key_of(peer))?.is_none())
    }

    /// An operator's `retry` is a reason to try now, whatever the breaker thinks.
    pub(crate) fn allow_probe(draft: &mut Draft, peer: &Peer) -> Applied<()> {
        let mut breaker = Self::read(draft, peer)?;
        if let Some(outage) = &mut breaker.outage {
            outage.probe_at = draft.now;
            draft.put(&breaker);
        }
        Ok(())
    }
}

impl Call {
    pub fn passage(&self, draft: &mut Draft) -> Applied<Passage> {
        if Breaker::is_absent(draft, &self.peer)? {
            return Ok(Passage::Open);
        }
        let mut breaker = Breaker::read(draft, &self.peer)?;
        let is_quicker_than_sweep = self.policy.delay(self.tally.failures + 1, None, 0) <= SWEEP_INTERVAL;
        match &mut breaker.outage {
            None => Ok(Passage::Open),
            Some(outage) if outage.scout == Some(self.id) && is_quicker_than_sweep => Ok(Passage::Probe),
            Some(outage) if outage.probe_at > draft.now => Ok(Passage::Barred),
            Some(outage) => {
                outage.probes += 1;
                outage.probe_at = self.next_probe(draft, outage.probes);
                draft.put(&breaker);
                Ok(Passage::Probe)
            }
        }
    }

    /// For a call that reached the network.
    pub fn judge(&self, draft: &mut Draft, is_probe: bool, setback: Option<&Setback>) -> Applied<Sign> {
        if setback.is_none() && Breaker::is_absent(draft, &self.peer)? {
            return Ok(Sign::Answered { ends_outage: false });
        }
        let mut breaker = Breaker::read(draft, &self.peer)?;
        let is_troubled = !breaker.failed_first_attempts.is_empty();
        let Some(setback) = setback.filter(|it| it.fault != Fault::Refusal) else {
            if is_troubled {
                draft.delete(breaker.key());
            }
            return Ok(Sign::Answered { ends_outage: breaker.outage.is_some() });
        };
        let may_be_outage = is_troubled || self.tally.failures > 0 || matches!(self.peer, Peer::Hub(_));
        if setback.fault == Fault::Denial && !may_be_outage {
            return Ok(Sign::Denied);
        }
        let (now, hangs) = (draft.now, setback.fault == Fault::Silence);
        let counts =
            (hangs || !is_probe && self.tally.spent == 1) && !breaker.failed_first_attempts.contains(&self.original);
        if breaker.outage.is_none() && counts {
            breaker.failed_first_attempts.push(self.original);
            let probe_at = self.next_probe(draft, 0);
            let is_down = breaker.failed_first_attempts.len() >= FAILURES_TO_TRIP;
            breaker.outage = is_down.then_some(Outage { since: now, probe_at, probes: 0, scout: Some(self.id) });
            draft.put(&breaker);
        }
        let Some(outage) = &mut breaker.outage else { return Ok(Sign::TryAgain) };
        let not_before = now + setback.retry_after.unwrap_or_default().min(RetryPolicy::MAX_RETRY_AFTER);
        outage.scout.take_if(|_| hangs);
        let (is_scout, rested) =
            (outage.scout == Some(self.id), if hangs { now + REST_AFTER_TIME_OUT } else { not_before });
        if rested > now {
            outage.probe_at = outage.probe_at.max(rested);
            draft.put(&breaker);
        }
        Ok(if is_probe && !is_scout { Sign::Park { not_before } } else { Sign::TryAgain })
    }

    fn next_probe(&self, draft: &Draft, probes: u32) -> Timestamp {
        draft.now + self.policy.delay(probes + 1, None, draft.random).min(LONGEST_PROBE_WAIT)
    }
}
