//! `gridpost erase` and `keep_for`: a namespace's readings leave every object and item that holds them.
//!
//! A seed leads to a document's family, which is all the messages that were made from it. The claims say what of that
//! is the namespace's to erase. The changes are worked out for a few families, and then made as one step.
//!
//! What must hold:
//! - Nobody else's readings go. So what goes is found by whose it is, and not by where it lies.
//! - The audit has each change before it is made.
//! - It can be cut short at any call. A step is noted before it is taken, and the next run ends it.

mod changes;
mod claims;
mod expiry;
mod family;
mod request;
mod seeds;
mod step;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use gridpost_domain::{MessageId, cause_chain};
use gridpost_ledger::{Result, StorageError};
use gridpost_pipeline::audit::{Day, date_of};
use gridpost_runtime::{Pace, Services};

use self::changes::Changes;
pub use self::expiry::{Expiry, expire};
use self::family::{Family, root_of};
pub use self::request::{Erasure, Held, Obstacle, Tally};
use self::seeds::{AuditWalk, Seed};
pub(crate) use self::step::{end_earlier_in_table, erase_again};
use crate::filter::Filter;
use crate::search::search;

/// Their objects are all in memory at once.
const FAMILIES_IN_A_STEP: usize = 16;
const POINTS_AT_ONCE: usize = 64;

/// Whoever does not rehearse holds the apply lock, so that the owners stay as they are and no two change one object.
pub struct Erasing<'a> {
    services: &'a Services,
    erasure: &'a Erasure,
    is_rehearsal: bool,
    tally: RefCell<Tally>,
    /// The documents that this run has dealt with, and those of their messages that it has dealt with wholly.
    seen_roots: RefCell<BTreeSet<MessageId>>,
    seen_members: RefCell<BTreeSet<MessageId>>,
    seen_archives: RefCell<BTreeSet<MessageId>>,
}

impl<'a> Erasing<'a> {
    pub fn new(services: &'a Services, erasure: &'a Erasure, is_rehearsal: bool) -> Self {
        let (tally, seen_roots, seen_members, seen_archives) = Default::default();
        Self { services, erasure, is_rehearsal, tally, seen_roots, seen_members, seen_archives }
    }

    /// `progress` hears how far it has come.
    pub async fn run(self, progress: &dyn Fn(&Tally)) -> Result<Tally> {
        if !self.is_rehearsal {
            step::end_earlier(self.services).await?;
        }
        for points in seeds::points_of(self.services, self.erasure).await?.chunks(POINTS_AT_ONCE) {
            self.erase(seeds::of_points(self.services, self.erasure, points).await?).await?;
            progress(&self.tally.borrow());
        }
        // The audit leads to what has no point, or one that the namespace does not list.
        if self.erasure.datasource.is_none() {
            let mut walk = AuditWalk::default();
            let last_date = self.erasure.before.map(date_of);
            let is_early = |day: &Day| last_date.is_none_or(|last| day.date <= last);
            for day in seeds::days_of(self.services, &self.erasure.namespace).await?.into_iter().filter(is_early) {
                self.erase(walk.seeds_on(self.services, &self.erasure.namespace, &day).await?).await?;
                progress(&self.tally.borrow());
            }
        }
        self.hold_undecided().await?;
        Ok(self.tally.into_inner())
    }

    /// Returns the seeds of which something is left for later.
    async fn erase(&self, mut seeds: Vec<Seed>) -> Result<Vec<Seed>> {
        let mut left = Vec::new();
        seeds.reverse();
        while !seeds.is_empty() {
            let next = seeds.split_off(seeds.len().saturating_sub(FAMILIES_IN_A_STEP));
            let mut step = Vec::<Changes>::new();
            for (seed, changes) in self.plan(next.into_iter().rev(), &mut seeds).await? {
                // A copy's payload, or a batch of acknowledgements, can be in two families.
                if step.iter().any(|other| other.shares_an_object_with(&changes)) {
                    seeds.push(seed);
                    continue;
                }
                self.seen_roots.borrow_mut().insert(changes.root);
                self.seen_members.borrow_mut().extend(&changes.covered);
                self.seen_archives.borrow_mut().extend(changes.archive);
                left.extend(changes.leaves_some.then_some(seed));
                step.push(changes);
            }
            if !self.is_rehearsal {
                step = step::take(self.services, step).await?;
            }
            for changes in step {
                changes.count_in(&mut self.tally.borrow_mut());
            }
        }
        Ok(left)
    }

    /// One seed of each family. The others go back among those that are `waiting`.
    async fn plan(&self, seeds: impl Iterator<Item = Seed>, waiting: &mut Vec<Seed>) -> Result<Vec<(Seed, Changes)>> {
        let is_new = |seed: &Seed| seed.entry.is_some() || !self.seen_members.borrow().contains(&seed.message_id);
        let with_root = async |seed: Seed| Result::Ok((root_of(self.services, &seed).await?, seed));
        let mut by_root = BTreeMap::new();
        for (root, seed) in try_join_all(seeds.filter(is_new).map(with_root)).await? {
            if seed.is_by_a_point() && self.seen_roots.borrow().contains(&root) {
                continue;
            }
            waiting.extend(by_root.insert(root, seed));
        }
        let plan = async |(root, seed): (MessageId, Seed)| {
            let changes = match Pace::default().patiently(async || self.work_out(&seed, root).await).await {
                Err(error @ StorageError::Unreadable { .. }) => Changes::none(
                    root,
                    Held { detail: Some(cause_chain(&error)), ..Held::of(root, Obstacle::Unreadable) },
                ),
                changes => changes?,
            };
            Result::Ok((seed, changes))
        };
        try_join_all(by_root.into_iter().map(plan)).await
    }

    /// An archive goes with the first reading that goes from any of its files. The other files have their own payloads.
    async fn work_out(&self, seed: &Seed, root: MessageId) -> Result<Changes> {
        let mut family = Family::gather(self.services, self.erasure, seed, root).await?;
        let changes = Changes::of(&family).await?;
        let archive = family.archive_id().filter(|id| !self.seen_archives.borrow().contains(id));
        let Some(id) = archive.filter(|_| !changes.objects.is_empty()) else { return Ok(changes) };
        if !family.add_archive(id).await? {
            return Ok(Changes { archive, ..changes });
        }
        let changes = Changes::of(&family).await?;
        Ok(Changes { archive: archive.filter(|_| !changes.objects.is_empty()), ..changes })
    }

    /// No seed leads to a message that has not been decided.
    async fn hold_undecided(&self) -> Result<()> {
        let Erasure { namespace, datasource, before, .. } = self.erasure.clone();
        let filter =
            Filter { namespace: Some(namespace), datasource, until: before, only_open: true, ..Filter::default() };
        search(self.services, &filter, |page| {
            let open = page.iter().filter(|message| !message.is_at_rest());
            self.tally.borrow_mut().held.extend(open.map(|message| Held::of(message.id(), Obstacle::Unfinished)));
        })
        .await
    }
}
