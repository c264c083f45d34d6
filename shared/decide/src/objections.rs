//! Why a document as a whole is no one namespace's, in words.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_domain::{Code, Interval, Problem, shorten};

use crate::owners::some_of;
use crate::shares::{Claimants, Share, Stretch};

pub(crate) struct MixedOwners<'a> {
    pub claimants: &'a Claimants<'a>,
    /// By datasource, in the document's order.
    pub stretches: &'a [(&'a str, Stretch<'a>)],
    pub names_others: bool,
}

impl<'a> MixedOwners<'a> {
    pub fn only_share(&self) -> Option<Share<'a>> {
        let first = self.stretches.first()?.1.share;
        if self.stretches.iter().all(|(_, stretch)| stretch.share == first) {
            return Some(first);
        }
        let is_unknown = |(_, it): &(_, Stretch<'_>)| matches!(it.share, Share::Unknown | Share::Lapsed);
        self.stretches.iter().all(is_unknown).then_some(Share::Unknown)
    }

    /// For unknown datasources: a remark on who has them, if anyone does.
    pub fn other_holders(&self) -> String {
        let is_held = self.names_others && self.stretches.iter().any(|(_, stretch)| !stretch.holders.is_empty());
        if is_held { format!(" ({})", self.by_holder()) } else { String::new() }
    }

    pub fn problem(&self, why_whole: &str) -> Problem {
        if let Some(story) = self.first_switch() {
            return Problem::new(Code::SpansOwners, format!("{story}, and {why_whole}"));
        }
        let Claimants { chosen, fallback, .. } = self.claimants;
        let is_only_foreign = |(_, it): &(_, Stretch<'_>)| it.share == Share::Foreign || it.holders.is_empty();
        let has_foreign = self.stretches.iter().any(|(_, it)| it.share == Share::Foreign);
        let holders = self.by_holder();
        match chosen.or(fallback.map(|it| &it.namespace)) {
            Some(taker) if has_foreign && self.stretches.iter().all(is_only_foreign) => {
                Problem::new(Code::ForeignDatasource, format!("it cannot go to {taker}: {holders}"))
            }
            _ => Problem::new(Code::MixedDatasources, format!("it is not one namespace's: {holders}")),
        }
    }

    /// Of the first datasource that changes hands within the document.
    fn first_switch(&self) -> Option<String> {
        let mut shares = BTreeMap::new();
        let (id, _) = self.stretches.iter().find(|(id, it)| *shares.entry(id).or_insert(it.share) != it.share)?;
        let tell = |(_, it): &(_, Stretch<'_>)| match it.window {
            Interval::ALWAYS => format!("{} it for a series", self.who_has(it)),
            window => format!("{} it {window}", self.who_has(it)),
        };
        let mut told = BTreeSet::new();
        let story =
            self.stretches.iter().filter(|(other, _)| other == id).map(tell).filter(|it| told.insert(it.clone()));
        Some(format!("{} changes hands: {}", shorten(id, 40), Vec::from_iter(story.take(4)).join("; ")))
    }

    /// The odd ones out come first, so that no limit on the length cuts them off.
    fn by_holder(&self) -> String {
        let mut groups = BTreeMap::<_, Vec<&str>>::new();
        let mut seen = BTreeSet::new();
        for (id, stretch) in self.stretches.iter().filter(|(id, _)| seen.insert(id)) {
            let is_placed = matches!(stretch.share, Share::Owner(_) | Share::Fallback(_));
            groups.entry((is_placed, self.who_has(stretch))).or_default().push(id);
        }
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|((is_placed, _), ids)| (ids.len(), *is_placed));
        Vec::from_iter(groups.iter().map(|((_, who), ids)| format!("{who} {}", some_of(ids)))).join("; ")
    }

    fn who_has(&self, Stretch { share, holders, .. }: &Stretch<'_>) -> String {
        match (share, holders.as_slice()) {
            (Share::Owner(own) | Share::Fallback(own), _) if holders.contains(own) => format!("{own} has"),
            _ if !self.names_others => {
                format!("{} does not have", self.claimants.chosen.unwrap_or(self.claimants.polled))
            }
            (_, []) => "nobody has".to_owned(),
            (_, [only]) => format!("{only} has"),
            (_, all) => format!("{} each have", Vec::from_iter(all.iter().map(|it| it.as_str())).join(" and ")),
        }
    }
}
