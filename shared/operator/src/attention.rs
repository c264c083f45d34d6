//! The one list of what needs an operator. `status` and the console put it in words, and the alarms watch its gauges.

use gridpost_config::Config;
use gridpost_domain::{ConnectionId, NamespaceId, ReceiverId};
use gridpost_ledger::{Misplaced, Result};
use gridpost_runtime::{Pointer, Store};
use jiff::Timestamp;

use crate::completeness::DayCount;
use crate::erasure::Expiry;
use crate::health::{Health, PollHealth};
use crate::stuck::{Holdup, Stuck, Unfinished};
use crate::watch::Watch;

const LATE_POLL_SECONDS: u64 = 4 * 60;

#[derive(Debug, Clone)]
pub enum Concern {
    NoConfiguration,
    Stuck(Stuck),
    /// With nothing that waits for it yet.
    Paused(ReceiverId),
    Refused(NamespaceId, usize),
    Unheard(NamespaceId, usize),
    Polling(PollHealth),
    FolderFillsUp(ConnectionId, String),
    MissingData(DayCount),
    Misplaced(Vec<Misplaced>),
    NeedsReindex,
    KeepForLags(NamespaceId, Timestamp),
}

pub struct Attention {
    pub counted_at: Timestamp,
    pub health: Health,
    pub concerns: Vec<Concern>,
}

/// The list in figures, one for each alarm.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Gauges {
    pub failed_messages: usize,
    pub unheard_rejections: usize,
    pub oldest_message_seconds: u64,
    pub oldest_acknowledgement_seconds: u64,
    pub poll_overdue_seconds: u64,
    /// The concerns that have no alarm of their own.
    pub other_concerns: usize,
}

impl Attention {
    /// Counts at most `limit` entries of each part of the index, oldest first.
    pub async fn read(store: &Store, config: &Config, limit: usize) -> Result<Self> {
        let counted_at = store.now();
        let pointer = Pointer::read(store).await?;
        let unfinished = Unfinished::read(store, &pointer, limit).await?;
        let health = Health::read_around(&unfinished.summaries, store, config, &pointer, limit).await?;

        let mut concerns = Vec::from_iter((pointer.version == 0).then_some(Concern::NoConfiguration));
        concerns.extend(Stuck::among(unfinished, store, config, &health).await?.into_iter().map(Concern::Stuck));
        concerns.extend(concerns_in(&health));
        for (watch, count) in Watch::last_counts(store, config).await? {
            concerns.extend(count.filter(|count| watch.is_alarming(count)).map(Concern::MissingData));
        }
        let misplaced: Vec<Misplaced> = store.all_in(Misplaced::PARTITION.to_owned()).await?;
        concerns.extend((!misplaced.is_empty()).then_some(Concern::Misplaced(misplaced)));
        concerns.extend(pointer.lacks_earlier_points().then_some(Concern::NeedsReindex));
        for (namespace, since) in Expiry::lagging(store, config).await? {
            concerns.push(Concern::KeepForLags(namespace, since));
        }
        Ok(Self { counted_at, health, concerns })
    }

    pub fn gauges(&self) -> Gauges {
        let mut gauges = Gauges::default();
        for concern in &self.concerns {
            match concern {
                Concern::Stuck(stuck) => gauges.add(stuck),
                Concern::Unheard(_, count) => gauges.unheard_rejections += count,
                Concern::Polling(poll) => {
                    gauges.poll_overdue_seconds = gauges.poll_overdue_seconds.max(poll.overdue_seconds)
                }
                Concern::FolderFillsUp(..)
                | Concern::Misplaced(_)
                | Concern::NeedsReindex
                | Concern::KeepForLags(..) => gauges.other_concerns += 1,
                // Their alarms go by the newest refusals, and by the count that `sweep` is about to renew.
                Concern::Refused(..) | Concern::MissingData(_) => {}
                // An operator has chosen these.
                Concern::NoConfiguration | Concern::Paused(_) => {}
            }
        }
        gauges
    }
}

impl Gauges {
    fn add(&mut self, stuck: &Stuck) {
        if let Holdup::Failure { .. } = stuck.holdup {
            self.failed_messages += stuck.count() - stuck.behind;
        }
        let oldest = if stuck.is_of_acknowledgements() {
            &mut self.oldest_acknowledgement_seconds
        } else {
            &mut self.oldest_message_seconds
        };
        *oldest = stuck.oldest.as_secs().max(*oldest);
    }
}

fn concerns_in(health: &Health) -> Vec<Concern> {
    let idle = health.receivers.iter().filter(|it| it.paused && it.waiting.is_empty());
    let mut concerns = Vec::from_iter(idle.map(|it| Concern::Paused(it.receiver.clone())));
    for (namespace, backlog) in &health.namespaces {
        concerns.extend((backlog.refused > 0).then(|| Concern::Refused(namespace.clone(), backlog.refused)));
        concerns.extend((backlog.unheard > 0).then(|| Concern::Unheard(namespace.clone(), backlog.unheard)));
    }
    for poll in health.polls.iter().filter(|poll| poll.enabled) {
        if poll.last_error.is_some() || poll.overdue_seconds > LATE_POLL_SECONDS {
            concerns.push(Concern::Polling(poll.clone()));
        }
        concerns.extend(poll.unremoved.clone().map(|why| Concern::FolderFillsUp(poll.connection_id.clone(), why)));
    }
    concerns
}
