//! Sorts a document's series by how they will fare.

use std::collections::BTreeMap;

use gridpost_config::{SplitBy, TypeMatch};
use gridpost_domain::{DatasourceId, Interval, NamespaceId, OnUnknownDatasource, Problem, Reasons};
use gridpost_ledger::Message;
use gridpost_market::{Excerpts, Subject};

use crate::last_check::LastCheck;
use crate::plan::{Piece, Plan, PlannedPart};
use crate::rule_check::RuleCheck;
use crate::shares::{Claimants, Share};
use crate::validity::SeriesFaults;

pub(crate) enum Planned {
    Parts(Plan),
    /// With why a series in it could not be cut, if one should have been.
    Whole {
        obstacle: Option<String>,
    },
    /// Every part would be, or what surrounds the series breaks a rule.
    Rejected(Plan),
}

/// What has to go into a part of its own, because it will fare differently.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lot<'a> {
    Share(Share<'a>),
    /// It is several owners', and cannot be divided.
    Entangled,
    Nameless,
    /// It breaks a rule, and is not cut. With its owner, if it has just one.
    Broken(Option<&'a NamespaceId>),
    /// The same for one that is invalid.
    Invalid(Option<&'a NamespaceId>),
}

impl Lot<'_> {
    fn is_unknown(self) -> bool {
        matches!(self, Lot::Share(Share::Unknown | Share::Lapsed))
    }
}

pub(crate) struct Planner<'a> {
    pub message: &'a Message,
    pub found: TypeMatch<'a>,
    pub claimants: &'a Claimants<'a>,
    pub check: &'a LastCheck<'a>,
    pub excerpts: &'a Excerpts<'a>,
    pub faults: &'a SeriesFaults,
}

impl<'a> Planner<'a> {
    pub fn plan(&self, series: &[Subject], by: SplitBy, rule_check: &mut RuleCheck<'_>) -> Result<Planned, Problem> {
        let mut parts = Vec::<PlannedPart>::new();
        let mut by_lot = BTreeMap::new();
        let mut obstacle = None;
        for (index, subject) in series.iter().enumerate() {
            let mut lots = self.lots_of(index, subject).unwrap_or_else(|reason| {
                obstacle.get_or_insert(reason);
                vec![(Interval::ALWAYS, Lot::Entangled)]
            });
            for (window, lot) in &mut lots {
                if !self.passes_last_check(index, *window, *lot) {
                    *lot = Lot::Share(Share::Foreign);
                }
            }
            let reasons = self.vet(index, &lots, rule_check)?;
            let fault = self.faults.get(&index);
            if fault.is_some() || !reasons.is_empty() {
                let owner = if let [(Interval::ALWAYS, only)] = lots[..] { self.owner_of(only) } else { None };
                lots = vec![(Interval::ALWAYS, if fault.is_some() { Lot::Invalid(owner) } else { Lot::Broken(owner) })];
            }
            for (window, lot) in lots {
                let key = (lot, (by == SplitBy::Datasource).then_some(&subject.datasources));
                let part = *by_lot.entry(key).or_insert_with(|| {
                    parts.push(self.part_for(lot));
                    parts.len() - 1
                });
                let series = subject.id.clone();
                let datasources = subject.datasources.clone();
                let is_rejected_stretch = parts[part].is_rejected && window != Interval::ALWAYS;
                let span = if is_rejected_stretch {
                    span_of(&subject.times).and_then(|span| span.overlap(window))
                } else {
                    None
                };
                let reasons = reasons.clone();
                let fault = fault.cloned();
                parts[part].pieces.push(Piece { index, series, datasources, window, reasons, fault, span });
            }
        }
        // A part that fails may hold those that follow it.
        parts.sort_by_key(|part| part.namespace_id.is_none());
        let is_uncut = |part: &PlannedPart| part.pieces.iter().all(|piece| piece.window == Interval::ALWAYS);
        let is_nobodys_reject = |part: &PlannedPart| part.is_rejected && part.namespace_id.is_none();
        Ok(match parts.as_slice() {
            [only] if is_uncut(only) && !is_nobodys_reject(only) => Planned::Whole { obstacle },
            _ if parts.iter().all(|part| part.is_rejected) || !rule_check.of_surroundings().is_empty() => {
                Planned::Rejected(Plan::of(parts))
            }
            _ => Planned::Parts(Plan::of(parts)),
        })
    }

    /// A part lies under its owner from the start, so it must pass before it is made.
    fn passes_last_check(&self, index: usize, window: Interval, lot: Lot<'a>) -> bool {
        let mentions = self.excerpts.mentions_in(index, &self.check.mentions);
        self.owner_of(lot).is_none_or(|owner| self.check.stranger_to(owner, mentions, window).is_none())
    }

    /// By the rules of each that would get any of it, and else by the polled namespace's.
    fn vet(
        &self,
        index: usize,
        lots: &[(Interval, Lot<'a>)],
        rule_check: &mut RuleCheck<'_>,
    ) -> Result<Reasons, Problem> {
        let owners = lots.iter().map(|(_, lot)| self.owner_of(*lot).unwrap_or(self.claimants.polled));
        for namespace in owners.chain(lots.is_empty().then_some(self.claimants.polled)) {
            let reasons = rule_check.of_series(namespace, self.excerpts, index)?;
            if !reasons.is_empty() {
                return Ok(reasons);
            }
        }
        Ok(Reasons::default())
    }

    fn lots_of(&self, index: usize, subject: &Subject) -> Result<Vec<(Interval, Lot<'a>)>, String> {
        let timeline_of = |id: &DatasourceId| {
            let timeline = self.claimants.timeline(&self.check.owners, id, &subject.times);
            Vec::from_iter(timeline.into_iter().map(|stretch| (stretch.window, Lot::Share(stretch.share))))
        };
        let mut timelines = subject.datasources.iter().map(timeline_of);
        let Some(timeline) = timelines.next() else { return Ok(vec![(Interval::ALWAYS, Lot::Nameless)]) };
        if timelines.any(|other| other != timeline) {
            return Err("its series is about other points too".to_owned());
        }
        let mut lots = Vec::new();
        for (window, lot) in timeline {
            lots.extend(self.excerpts.has_piece(index, window)?.then_some((window, lot)));
        }
        Ok(lots)
    }

    fn owner_of(&self, lot: Lot<'a>) -> Option<&'a NamespaceId> {
        let settings = self.found.settings;
        let polled = self.claimants.polled;
        match lot {
            Lot::Share(Share::Owner(namespace) | Share::Fallback(namespace)) => Some(namespace),
            _ if lot.is_unknown() && settings.on_unknown_datasource == OnUnknownDatasource::Accept => Some(polled),
            Lot::Nameless => self.claimants.taker_of_nameless(settings),
            Lot::Broken(owner) | Lot::Invalid(owner) => owner,
            Lot::Share(_) | Lot::Entangled => None,
        }
    }

    fn part_for(&self, lot: Lot<'a>) -> PlannedPart {
        // The sender has had the one answer by the time that a part is split again.
        let rejects_unknown = self.found.settings.on_unknown_datasource == OnUnknownDatasource::Reject
            && self.message.part_of().is_none();
        let is_rejected = matches!(lot, Lot::Broken(_) | Lot::Invalid(_)) || rejects_unknown && lot.is_unknown();
        let namespace_id = self.owner_of(lot).cloned();
        PlannedPart { message_id: self.message.id(), namespace_id, is_rejected, pieces: Vec::new() }
    }
}

fn span_of(times: &[Interval]) -> Option<Interval> {
    Some(Interval::between(times.first()?.start(), times.last()?.end()))
}
