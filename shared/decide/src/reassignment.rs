//! Holds one point's entries against its owners as they are now.
//!
//! It goes by the index alone, and not by what has changed. So it comes to the same after any number of changes, and
//! to nothing once its steps are done.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_config::{Config, MessageType};
use gridpost_domain::{
    DatasourceId, Interval, LedgerConfig, MessageId, MessageTypeName, NamespaceId, OnUnknownDatasource, Tenure,
};
use gridpost_ledger::{Basis, PointEntry, Routed, Run};

use crate::owners::Owners;

/// Whose the readings of one entry are.
pub struct Holding {
    /// Its namespace should not have these.
    pub misplaced: Tenure,
    /// That includes its own namespace. What nobody can take is in none.
    pub rightful: BTreeMap<NamespaceId, Tenure>,
}

pub struct Gift<'e> {
    pub entry: &'e PointEntry,
    pub to: NamespaceId,
    pub time: Tenure,
}

#[derive(Default)]
pub struct Reassignment<'e> {
    /// What is to be withdrawn from each entry's namespace.
    pub withdrawals: Vec<(&'e PointEntry, Tenure)>,
    pub gifts: Vec<Gift<'e>>,
}

impl Holding {
    pub fn of(config: &Config, owners: &Owners, point: &DatasourceId, routed: &Routed) -> Self {
        let consignment = &routed.consignment;
        let settings = config
            .config_set_of(&consignment.namespace)
            .and_then(|set| set.message_types.get(&consignment.message_type));
        let calendar =
            settings.and_then(|settings| settings.calendar().ok()).unwrap_or_else(|| config.time_zone().into());
        let aligned = |(holder, tenure): (_, &Tenure)| (holder, calendar.align(tenure.clone(), &config.time_zone()));
        let mut others = BTreeMap::from_iter(owners.of(point).map(aligned));
        let own = others.remove(&consignment.namespace);
        let not_own = routed.time().without(own.as_ref().unwrap_or(&Tenure::NEVER));
        let takes_unknown =
            settings.is_some_and(|settings| settings.on_unknown_datasource == OnUnknownDatasource::Accept);
        let went_to_a_hub = !consignment.pairs.is_empty() && consignment.pairs.iter().all(|pair| config.is_hub(pair));
        let misplaced = match consignment.basis {
            _ if went_to_a_hub => Tenure::NEVER,
            Basis::Forced => Tenure::NEVER,
            // Its own dates say that it was somebody else's, whether or not that somebody is known here.
            Basis::LookedUp if own.is_some() && !takes_unknown => not_own.clone(),
            Basis::LookedUp | Basis::Chosen => not_own.within(&united(others.values())),
        };
        let gone = misplaced.with(&routed.lost.within(&not_own));
        let mut rightful = BTreeMap::from([(consignment.namespace.clone(), routed.time().without(&gone))]);
        if gone.is_never() {
            return Self { misplaced, rightful };
        }
        // Namespaces of other mailboxes may share a point. They get it only where nobody else has it.
        let rivals = config.rivals_of(&consignment.namespace);
        others.retain(|other, _| rivals.contains(other) || can_read(config, other, settings));
        for (taker, tenure) in &others {
            let comes_before =
                |other: &&NamespaceId| other != taker && (rivals.contains(other) || !rivals.contains(taker));
            let contested = united(others.iter().filter(|(other, _)| comes_before(other)).map(|(_, tenure)| tenure));
            rightful.insert((*taker).clone(), gone.within(tenure).without(&contested));
        }
        Self { misplaced, rightful }
    }
}

fn united<'a>(all: impl Iterator<Item = &'a Tenure>) -> Tenure {
    all.flat_map(Tenure::intervals).copied().collect()
}

/// `settings` is `None` for a type that has been removed.
fn can_read(config: &Config, namespace: &NamespaceId, settings: Option<&MessageType>) -> bool {
    let (Some(set), Some(settings)) = (config.config_set_of(namespace), settings) else { return true };
    settings.versions.iter().any(|version| set.find_type(&version.root, None, None).is_some())
}

impl<'e> Reassignment<'e> {
    /// `entries` are all of one point that overlap `span`.
    pub fn plan(
        config: &Config,
        owners: &Owners,
        entries: &'e [PointEntry],
        void: &BTreeSet<MessageId>,
        span: Interval,
    ) -> Self {
        let routed_entries = || entries.iter().filter_map(|entry| Some((entry, entry.routed.as_ref()?)));
        let mut given = Given::default();
        // A resend that an operator has cancelled is not made again.
        for (_, routed) in
            routed_entries().filter(|(entry, it)| !void.contains(&entry.message_id) || it.cut_from.is_some())
        {
            given.add(routed, &routed.consignment.namespace, routed.kept());
            if let Some((source, window)) = routed.cut_from {
                given.add_cut(source, &routed.consignment.namespace, &Tenure::from(window).without(&routed.lost));
            }
        }
        let span = Tenure::from(span);
        let mut plan = Self::default();
        for (entry, routed) in routed_entries() {
            let Holding { misplaced, rightful } = Holding::of(config, owners, &entry.point, routed);
            let to_withdraw = misplaced.within(&span).without(&routed.lost).with(&routed.untold);
            let is_void = void.contains(&entry.message_id);
            if !to_withdraw.is_never() && (!is_void || routed.cut_from.is_some() || !routed.untold.is_never()) {
                plan.withdrawals.push((entry, to_withdraw));
            }
            for (to, time) in rightful.into_iter().filter(|_| !is_void) {
                let time = given.lacking(entry.message_id, routed, &to, &time.within(&span));
                if !time.is_never() {
                    given.add(routed, &to, routed.runs.iter().flat_map(|run| run.cut_to(&time)).collect());
                    plan.gifts.push(Gift { entry, to, time });
                }
            }
        }
        plan
    }

    fn steps(&self) -> impl Iterator<Item = (&PointEntry, &Tenure)> {
        let withdrawals = self.withdrawals.iter().map(|(entry, time)| (*entry, time));
        withdrawals.chain(self.gifts.iter().map(|gift| (gift.entry, &gift.time)))
    }

    /// `None` if there is nothing to do.
    pub fn span(&self) -> Option<Interval> {
        united(self.steps().map(|(_, time)| time)).span()
    }

    pub fn readings(&self) -> u64 {
        Self::count(self.steps())
    }

    /// The readings within these times of these entries. One that was corrected counts once.
    pub fn count<'a>(pieces: impl Iterator<Item = (&'a PointEntry, &'a Tenure)>) -> u64 {
        let mut counted: Vec<(&MessageTypeName, &Run, Tenure)> = Vec::new();
        let mut count = 0;
        for (routed, time) in pieces.filter_map(|(entry, time)| Some((entry.routed.as_ref()?, time))) {
            let name = &routed.consignment.message_type;
            for run in &routed.runs {
                let same = counted.iter().filter(|(other, earlier, _)| earlier.meets(run) && *other == name);
                let fresh = time.within(&run.time()).without(&united(same.map(|(.., time)| time)));
                count += run.readings_within(&fresh);
                counted.push((name, run, fresh));
            }
        }
        count
    }
}

/// What each namespace has, or is about to get, of each document.
#[derive(Default)]
struct Given {
    runs: BTreeMap<(MessageId, NamespaceId), Vec<Run>>,
    /// By the message that was cut. A rough run has less in it than its time suggests, and still counts as given.
    cuts: BTreeMap<(MessageId, NamespaceId), Tenure>,
}

impl Given {
    fn add(&mut self, of: &Routed, to: &NamespaceId, runs: Vec<Run>) {
        self.runs.entry((of.consignment.rank.document, to.clone())).or_default().extend(runs);
    }

    fn add_cut(&mut self, source: MessageId, to: &NamespaceId, time: &Tenure) {
        let all = self.cuts.entry((source, to.clone())).or_insert(Tenure::NEVER);
        *all = all.with(time);
    }

    fn lacking(&self, id: MessageId, routed: &Routed, to: &NamespaceId, time: &Tenure) -> Tenure {
        let had = self.runs.get(&(routed.consignment.rank.document, to.clone())).map_or(&[][..], Vec::as_slice);
        let mut lacking = Tenure::NEVER;
        for run in &routed.runs {
            let has_it: Tenure = had.iter().filter(|other| other.meets(run)).map(Run::span).collect();
            lacking = lacking.with(&time.within(&run.time()).without(&has_it));
        }
        lacking.without(self.cuts.get(&(id, to.clone())).unwrap_or(&Tenure::NEVER))
    }
}
