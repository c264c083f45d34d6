//! `keep_for`: an erasure for each day, by the function `expire`. It works in short turns, and notes how far it is.

use std::time::Duration;

use gridpost_config::Config;
use gridpost_domain::{DatasourceId, KeepFor, MessageId, NamespaceId};
use gridpost_ledger::{Entity, Key, Result, Transaction};
use gridpost_pipeline::audit::date_of;
use gridpost_runtime::{ApplyLock, GRIDPOST, Invocation, Locking, Pointer, Store};
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::request::{Erasure, Tally};
use super::seeds::{self, AuditWalk, Seed};
use super::{Erasing, POINTS_AT_ONCE, step};

/// Each turn holds the apply lock.
const SEEDS_IN_A_TURN: usize = 64;
/// In which an operator who waits for the lock can take it.
const BETWEEN_TURNS: Duration = Duration::from_millis(300);
const WORKING_PERCENT: i32 = 85;
/// A day's erasure is usually done within its first hour.
const LONGEST_LAG: Duration = Duration::from_secs(2 * 24 * 3600);

/// How far one namespace's has come.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Expiry {
    namespace: NamespaceId,
    /// When it was last complete, or else when it began.
    complete_at: Timestamp,
    /// All that was measured before this is gone, but for what was held.
    erased_before: Option<Timestamp>,
    /// The last point of the day's pass.
    last_point: Option<DatasourceId>,
    has_passed_points: bool,
    /// Each day of the audit is read once. These are the last day that is done, and the last seed of the next.
    last_date: Option<Date>,
    last_seed: Option<MessageId>,
    walk: AuditWalk,
}

/// A seed from the audit that has something left, and is tried again each day.
#[derive(Serialize, Deserialize)]
struct Postponed {
    owner: NamespaceId,
    seed: Seed,
}

impl Entity for Expiry {
    fn key(&self) -> Key {
        Self::key_of(&self.namespace)
    }
}

impl Entity for Postponed {
    fn key(&self) -> Key {
        Key { partition: Self::partition(&self.owner), sort: self.seed.message_id.to_string() }
    }
}

impl Postponed {
    fn partition(namespace: &NamespaceId) -> String {
        format!("postponed#{namespace}")
    }
}

impl Expiry {
    fn key_of(namespace: &NamespaceId) -> Key {
        Key::single(format!("expiry#{namespace}"))
    }

    /// The namespaces with a `keep_for` that has not been complete for days, each with the time since.
    pub async fn lagging(store: &Store, config: &Config) -> Result<Vec<(NamespaceId, Timestamp)>> {
        let applied_at = Pointer::read(store).await?.applied_at.unwrap_or_default();
        let mut lagging = Vec::new();
        for (namespace, _) in limits_in(config) {
            let expiry: Option<Self> = store.get(Self::key_of(namespace)).await?;
            let since = expiry.map_or(applied_at, |expiry| expiry.complete_at);
            lagging.extend((since + LONGEST_LAG < store.now()).then(|| (namespace.clone(), since)));
        }
        Ok(lagging)
    }
}

fn limits_in(config: &Config) -> impl Iterator<Item = (&NamespaceId, KeepFor)> {
    config.namespaces.iter().filter_map(|(id, namespace)| Some((id, namespace.keep_for?)))
}

/// Goes on with each namespace for as long as there is time, the one that is furthest behind first.
pub async fn expire(invocation: &Invocation<'_>) -> Result<Tally> {
    let store = &invocation.services.store;
    let mut tally = Tally::default();
    // What an earlier release stored is not all found yet, and each day of the audit is read only once.
    if Pointer::read(store).await?.lacks_earlier_points() {
        return Ok(tally);
    }
    let mut all = Vec::new();
    for (namespace, keep_for) in limits_in(invocation.config()) {
        let first = Expiry {
            namespace: namespace.clone(),
            complete_at: store.now(),
            erased_before: None,
            last_point: None,
            has_passed_points: false,
            last_date: None,
            last_seed: None,
            walk: AuditWalk::default(),
        };
        all.push((keep_for, store.get(first.key()).await?.unwrap_or(first)));
    }
    all.sort_by_key(|(_, expiry)| expiry.complete_at);
    for (keep_for, expiry) in all {
        let cutoff = keep_for.cutoff(store.now(), &invocation.config().time_zone());
        if expiry.erased_before == Some(cutoff) {
            continue;
        }
        let erasure = &Erasure {
            namespace: expiry.namespace.clone(),
            datasource: None,
            before: Some(cutoff),
            operator: GRIDPOST.to_owned(),
            reason: format!("keep_for is {keep_for}"),
        };
        let erasing = Erasing::new(invocation.services, erasure, false);
        let mut pass = Pass { invocation, keep_for, erasing, expiry };
        pass.run(cutoff).await?;
        tally.add(pass.erasing.tally.into_inner());
    }
    Ok(tally)
}

/// One day's erasure for one namespace.
struct Pass<'a> {
    invocation: &'a Invocation<'a>,
    keep_for: KeepFor,
    erasing: Erasing<'a>,
    expiry: Expiry,
}

#[must_use]
#[derive(Clone, Copy, PartialEq, Eq)]
enum Got {
    Through,
    /// Time is up, an operator has the lock, or `keep_for` has changed.
    Stopped,
}

impl Pass<'_> {
    async fn run(&mut self, cutoff: Timestamp) -> Result<()> {
        let is_through = (self.expiry.has_passed_points || self.pass_points().await? == Got::Through)
            && self.pass_audit(cutoff).await? == Got::Through;
        if is_through {
            self.expiry.complete_at = self.invocation.now();
            self.expiry.erased_before = Some(cutoff);
            self.expiry.has_passed_points = false;
        }
        self.note_progress().await
    }

    /// And then the seeds that were postponed.
    async fn pass_points(&mut self) -> Result<Got> {
        let Erasing { services, erasure, .. } = self.erasing;
        let mut points = seeds::points_of(services, erasure).await?;
        points.retain(|point| Some(point) > self.expiry.last_point.as_ref());
        for some in points.chunks(POINTS_AT_ONCE) {
            let seeds = seeds::of_points(services, erasure, some).await?;
            if self.erase(&seeds).await? == Got::Stopped {
                return Ok(Got::Stopped);
            }
            self.expiry.last_point = some.last().cloned();
        }
        let postponed: Vec<Postponed> = services.store.all_in(Postponed::partition(&erasure.namespace)).await?;
        let got = self.erase(&Vec::from_iter(postponed.into_iter().map(|it| it.seed))).await?;
        if got == Got::Through {
            self.expiry.last_point = None;
            self.expiry.has_passed_points = true;
        }
        Ok(got)
    }

    /// The days that lie wholly before the cutoff.
    async fn pass_audit(&mut self, cutoff: Timestamp) -> Result<Got> {
        let Erasing { services, erasure, .. } = self.erasing;
        let mut days = seeds::days_of(services, &erasure.namespace).await?;
        days.retain(|day| Some(day.date) > self.expiry.last_date && day.date < date_of(cutoff));
        for same_date in days.chunk_by(|one, other| one.date == other.date) {
            let mut walk = self.expiry.walk.clone();
            let mut seeds = Vec::new();
            for day in same_date {
                seeds.extend(walk.seeds_on(services, &erasure.namespace, day).await?);
            }
            seeds.sort_by_key(|seed| seed.message_id);
            seeds.retain(|seed| Some(seed.message_id) > self.expiry.last_seed);
            for some in seeds.chunks(SEEDS_IN_A_TURN) {
                if self.erase(some).await? == Got::Stopped {
                    return Ok(Got::Stopped);
                }
                self.expiry.last_seed = some.last().map(|seed| seed.message_id);
            }
            self.expiry.walk = walk;
            self.expiry.last_date = Some(same_date[0].date);
            self.expiry.last_seed = None;
            self.note_progress().await?;
        }
        Ok(Got::Through)
    }

    async fn erase(&self, seeds: &[Seed]) -> Result<Got> {
        let store = &self.invocation.services.store;
        if !self.invocation.is_within(WORKING_PERCENT) {
            return Ok(Got::Stopped);
        }
        for some in seeds.chunks(SEEDS_IN_A_TURN) {
            let token = store.clock.random();
            if !self.invocation.is_within(WORKING_PERCENT)
                || ApplyLock::take(store, token, GRIDPOST).await? != Locking::Ours
            {
                return Ok(Got::Stopped);
            }
            if ApplyLock::keep_during(store, token, GRIDPOST, self.turn(some)).await.unwrap_or(Ok(Got::Stopped))?
                == Got::Stopped
            {
                return Ok(Got::Stopped);
            }
            tokio::time::sleep(BETWEEN_TURNS).await;
        }
        Ok(Got::Through)
    }

    async fn turn(&self, seeds: &[Seed]) -> Result<Got> {
        let services = self.invocation.services;
        let owner = &self.expiry.namespace;
        let settings = services.settings.current(&services.store, services.secrets.as_ref()).await?;
        if settings.config.namespaces.get(owner).and_then(|namespace| namespace.keep_for) != Some(self.keep_for) {
            return Ok(Got::Stopped);
        }
        step::end_earlier(services).await?;
        let left = self.erasing.erase(seeds.to_vec()).await?;
        let note = |transaction: &mut Transaction| {
            let all = seeds.iter().filter(|seed| seed.entry.is_none());
            let all = Vec::from_iter(all.map(|seed| Postponed { owner: owner.clone(), seed: seed.clone() }));
            transaction.prefetch(all.iter().map(Entity::key))?;
            for postponed in all {
                let is_left = left.iter().any(|seed| seed.message_id == postponed.seed.message_id);
                match (is_left, transaction.get::<Postponed>(postponed.key())?) {
                    (true, None) => transaction.put(&postponed),
                    (false, Some(_)) => transaction.delete(postponed.key()),
                    _ => {}
                }
            }
            Ok(())
        };
        services.store.apply(note).await?;
        Ok(Got::Through)
    }

    async fn note_progress(&self) -> Result<()> {
        let note = |transaction: &mut Transaction| {
            transaction.overwrite(&self.expiry);
            Ok(())
        };
        self.invocation.services.store.apply(note).await
    }
}
