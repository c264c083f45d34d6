//! Where a datasource's readings belong at each moment: the table in `docs/ownership.md`.

use std::collections::BTreeSet;

use gridpost_config::{Config, MessageType};
use gridpost_domain::{DatasourceId, Fallback, Interval, NamespaceId, OnNoDatasource};
use gridpost_ledger::Message;

use crate::owners::Owners;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Share<'a> {
    Owner(&'a NamespaceId),
    Fallback(&'a NamespaceId),
    Unknown,
    /// Unknown too: nobody has it then, but somebody has it at another time. So it is no stray for the fallback.
    Lapsed,
    /// It would go to the fallback, or where an operator chose, but another namespace has it.
    Foreign,
    /// Two of the polled namespace and its owners have it.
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
    /// For a replay: where its original went.
    pub former: Option<&'a NamespaceId>,
    /// Whether the mailbox serves others than the polled namespace.
    pub share_a_mailbox: bool,
}

impl<'a> Claimants<'a> {
    /// The owners are those of today's schedule, so that a retry finds one that was added since.
    pub fn of(config: &'a Config, message: &'a Message) -> Self {
        let polled = &message.polled().0;
        let (connection, owners) = match (message.hub(), message.submitted_as().and_then(|id| config.schedule(id))) {
            (Some(hub), _) => {
                (Some(&hub.connection), config.owners_behind(&hub.connection, polled, message.message_type()))
            }
            (None, Some(schedule)) => {
                let owners = schedule.entry_of(polled).into_iter().flat_map(|entry| &entry.owners);
                (Some(&schedule.connection), owners.collect())
            }
            (None, None) => (None, BTreeSet::new()),
        };
        let fallback = message.fallback();
        let has_other_pollers = connection.is_some_and(|connection| config.pollers_of(connection).len() > 1);
        Self {
            polled,
            share_a_mailbox: !owners.is_empty() || fallback.is_some() || has_other_pollers,
            owners,
            fallback,
            chosen: message.choice().map(|choice| &choice.namespace).or(message.resend().map(|_| polled)),
            former: message.replayed_from(),
        }
    }

    pub fn all(&self) -> BTreeSet<&'a NamespaceId> {
        let others = self.fallback.map(|fallback| &fallback.namespace).into_iter().chain(self.chosen);
        self.owners.iter().copied().chain([self.polled]).chain(others).chain(self.former).collect()
    }

    /// Who gets a document, or a series, in which the type's `datasource` finds nothing.
    pub fn taker_of_nameless(&self, settings: &MessageType) -> Option<&'a NamespaceId> {
        let by_default = if self.share_a_mailbox { OnNoDatasource::Error } else { OnNoDatasource::Accept };
        let is_accepted = settings.on_no_datasource.unwrap_or(by_default) == OnNoDatasource::Accept;
        self.former.or(is_accepted.then_some(self.polled))
    }

    /// `holders` have the datasource at the moment in question. `is_listed` says whether anyone ever has.
    fn share(&self, holders: &[&'a NamespaceId], is_listed: bool) -> Share<'a> {
        if let Some(chosen) = self.chosen {
            // A namespace may be given datasources that nobody has, and never those that only another has.
            let is_harmless = holders.is_empty() || holders.contains(&chosen);
            return if is_harmless { Share::Owner(chosen) } else { Share::Foreign };
        }
        if let Some(former) = self.former.filter(|former| !is_listed || holders.contains(former)) {
            return Share::Owner(former);
        }
        let mut behind_mailbox = holders.iter().filter(|it| **it == self.polled || self.owners.contains(*it));
        match (behind_mailbox.next(), behind_mailbox.next()) {
            (Some(owner), None) => return Share::Owner(owner),
            (Some(_), Some(_)) => return Share::Contested,
            (None, _) => {}
        }
        match self.fallback {
            _ if is_listed && holders.is_empty() => Share::Lapsed,
            Some(fallback) if holders.contains(&&fallback.namespace) => Share::Fallback(&fallback.namespace),
            Some(Fallback { verify: true, .. }) | None => Share::Unknown,
            Some(fallback) if holders.is_empty() => Share::Fallback(&fallback.namespace),
            Some(_) => Share::Foreign,
        }
    }

    /// Whether it is one namespace's for some of this time, and another's for some.
    pub fn changes_hands(&self, owners: &'a Owners, id: &DatasourceId, time: Interval) -> bool {
        let held = self.timeline(owners, id, &[time]).into_iter().filter(|stretch| !stretch.holders.is_empty());
        BTreeSet::from_iter(held.map(|stretch| stretch.share)).len() > 1
    }

    /// One stretch for each change of share that these times see. They are in order and apart.
    pub fn timeline(&self, owners: &'a Owners, id: &DatasourceId, times: &[Interval]) -> Vec<Stretch<'a>> {
        let intervals = owners.of(id).flat_map(|(_, tenure)| tenure.intervals());
        let switches: BTreeSet<_> = intervals.flat_map(|it| [it.valid_from, it.valid_to]).chain([None]).collect();
        let ends = switches.iter().skip(1).copied().chain([None]);
        let segments = switches.iter().zip(ends).map(|(from, valid_to)| Interval { valid_from: *from, valid_to });
        let is_listed = owners.of(id).next().is_some();
        let mut timeline: Vec<Stretch<'a>> = Vec::new();
        let is_seen = |segment: &Interval| {
            let first_to_reach = times.get(times.partition_point(|time| time.end() <= segment.start()));
            first_to_reach.is_some_and(|time| time.overlap(*segment).is_some())
        };
        for segment in segments.filter(is_seen) {
            let holders = owners.of(id).filter(|(_, tenure)| tenure.at(segment.start()).is_some());
            let holders = Vec::from_iter(holders.map(|(namespace, _)| namespace));
            let share = self.share(&holders, is_listed);
            let mut window = Interval::ALWAYS;
            match timeline.last_mut() {
                Some(last) if last.share == share => continue,
                Some(last) => {
                    last.window.valid_to = segment.valid_from;
                    window.valid_from = segment.valid_from;
                }
                None => {}
            }
            timeline.push(Stretch { window, share, holders });
        }
        timeline
    }
}
