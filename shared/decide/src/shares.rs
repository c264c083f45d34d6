//! Where a datasource's readings belong at each moment: the table in `docs/ownership.md`.

use std::collections::BTreeSet;

use gridpost_config::{Config, Fallback};
use gridpost_domain::{Interval, NamespaceId};
use gridpost_ledger::Message;

use crate::owners::Owners;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Share<'a> {
    Owner(&'a NamespaceId),
    Fallback(&'a NamespaceId),
    Unknown,
    /// It would go to the fallback, or where an operator chose, but another namespace has it.
    Foreign,
    /// Two owners behind this mailbox have it.
    Contested,
}

#[derive(Debug, Clone)]
pub(crate) struct Stretch<'a> {
    /// The first of a timeline has no start, and the last no end.
    pub window: Interval,
    pub share: Share<'a>,
    /// All that have the datasource where the window begins to count.
    pub holders: Vec<&'a NamespaceId>,
}

/// The namespaces that one message can go to.
pub(crate) struct Claimants<'a> {
    pub polled: &'a NamespaceId,
    pub owners: BTreeSet<&'a NamespaceId>,
    pub fallback: Option<&'a Fallback>,
    pub chosen: Option<&'a NamespaceId>,
}

impl<'a> Claimants<'a> {
    /// The owners are those of today's schedule, so that a retry finds one that was added since.
    pub fn of(config: &'a Config, message: &'a Message) -> Self {
        let polled = &message.polled.0;
        let owners = message.hub().map(|hub| config.owners_behind(&hub.connection, polled, &message.message_type));
        let chosen = message.settled.as_ref().map(|settled| &settled.0);
        Self { polled, owners: owners.unwrap_or_default(), fallback: message.fallback.as_ref(), chosen }
    }

    pub fn all(&self) -> BTreeSet<&'a NamespaceId> {
        let others = self.fallback.map(|fallback| &fallback.namespace).into_iter().chain(self.chosen);
        self.owners.iter().copied().chain([self.polled]).chain(others).collect()
    }

    fn share(&self, holders: &[&'a NamespaceId]) -> Share<'a> {
        // A namespace may be given datasources that nobody has, and never those that only another has.
        let is_harmless_for = |namespace| holders.is_empty() || holders.contains(&namespace);
        let mut owners = holders.iter().filter(|holder| self.owners.contains(*holder));
        match (self.chosen, owners.next(), self.fallback) {
            (Some(chosen), ..) if is_harmless_for(chosen) => Share::Owner(chosen),
            (Some(_), ..) => Share::Foreign,
            _ if holders.contains(&self.polled) => Share::Owner(self.polled),
            (_, Some(_), _) if owners.next().is_some() => Share::Contested,
            (_, Some(owner), _) => Share::Owner(owner),
            (.., None) => Share::Unknown,
            (.., Some(Fallback { namespace, verify: true })) if !holders.contains(&namespace) => Share::Unknown,
            (.., Some(Fallback { namespace, .. })) if is_harmless_for(namespace) => Share::Fallback(namespace),
            (.., Some(_)) => Share::Foreign,
        }
    }

    /// One stretch for each change of share that these times see.
    pub fn timeline(&self, owners: &'a Owners, id: &str, times: &[Interval]) -> Vec<Stretch<'a>> {
        let intervals = owners.of(id).flat_map(|(_, tenure)| tenure.intervals());
        let switches: BTreeSet<_> = intervals.flat_map(|it| [it.valid_from, it.valid_to]).chain([None]).collect();
        let ends = switches.iter().skip(1).copied().chain([None]);
        let segments = switches.iter().zip(ends).map(|(from, valid_to)| Interval { valid_from: *from, valid_to });
        let mut timeline: Vec<Stretch<'a>> = Vec::new();
        for segment in segments.filter(|segment| times.iter().any(|time| time.overlap(*segment).is_some())) {
            let holders = owners.of(id).filter(|(_, tenure)| tenure.at(segment.start()).is_some());
            let holders = Vec::from_iter(holders.map(|(namespace, _)| namespace));
            let (share, mut window) = (self.share(&holders), Interval::ALWAYS);
            match timeline.last_mut() {
                Some(last) if last.share == share => continue,
                Some(last) => (last.window.valid_to, window.valid_from) = (segment.valid_from, segment.valid_from),
                None => {}
            }
            timeline.push(Stretch { window, share, holders });
        }
        timeline
    }
}
