//! The documents that were accepted under one business key, and how a further one compares with them.

use std::cmp::Ordering;

use gridpost_domain::{MessageId, NamespaceId, Version};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::acknowledgement::Receipt;
use crate::item::{Entity, Key, is_default};
use crate::rank::{Rank, Turn};

/// Of one owner, or of those that were split. An earlier version is outdated by the ones that are kept.
const MAX_DOCUMENTS_OF_AN_OWNER: usize = 6;
const MAX_DOCUMENTS: usize = 60;

/// What a document is to its sender.
#[derive(Debug, Clone, PartialEq)]
pub struct BusinessKey {
    /// A digest of where it counts, and of the key's values.
    pub key: String,
    /// A short digest of the values alone.
    pub values: String,
    pub issue: Issue,
    pub conflicting_code: &'static str,
    pub outdated_code: &'static str,
}

/// One version of a document, with one content.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Issue {
    pub version: Option<Version>,
    pub fingerprint: String,
    /// `None` for one that is split. Two namespaces' whole documents never turn each other down.
    pub owner: Option<NamespaceId>,
    /// Digests of a few of its points. They tell that two owners' documents are versions of one, across a switch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub points: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Accepted {
    pub message_id: MessageId,
    #[serde(rename = "edition")]
    pub issue: Issue,
    /// With no measured value in it, since it outlives an erasure.
    pub receipt: Receipt,
    /// `None` before format 3. Such a document came before all that have one.
    #[serde(default)]
    pub rank: Option<Rank>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reach: Reach,
}

/// How much of an accepted document has gone, or is still to go, to its receivers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reach {
    #[default]
    Whole,
    LacksPart,
    /// It does not count, unless it is retried.
    Nothing,
}

#[derive(Serialize, Deserialize)]
#[serde(from = "StoredRegister")]
pub(crate) struct Register {
    pub key: String,
    /// In the order of acceptance.
    pub accepted: Vec<Accepted>,
    pub keep_until: Option<Timestamp>,
}

/// Before format 3 it held two documents.
#[derive(Deserialize)]
struct StoredRegister {
    key: String,
    #[serde(default)]
    accepted: Vec<Accepted>,
    previous: Option<Accepted>,
    latest: Option<Accepted>,
    keep_until: Option<Timestamp>,
}

impl From<StoredRegister> for Register {
    fn from(StoredRegister { key, accepted, previous, latest, keep_until }: StoredRegister) -> Self {
        let earlier = previous.into_iter().chain(latest);
        let earlier = earlier.map(|it| Accepted { receipt: it.receipt.without_values(), ..it });
        Self { key, accepted: earlier.chain(accepted).collect(), keep_until }
    }
}

pub(crate) enum Comparison<'r> {
    New,
    /// It has the version of one that some owner did not get all of.
    Completes,
    Copy(&'r Accepted),
    Conflicts(&'r Accepted),
    Outdated(&'r Accepted),
}

impl Issue {
    fn is_related_to(&self, other: &Self) -> bool {
        match (&self.owner, &other.owner) {
            (Some(own), Some(others)) => own == others,
            _ => true,
        }
    }

    /// `None` comes only from a change of the configuration.
    fn compare_version(&self, other: &Self) -> Option<Ordering> {
        match (self.version, other.version) {
            (None, None) => Some(Ordering::Equal),
            (own, others) => own?.partial_cmp(&others?),
        }
    }
}

impl Register {
    pub fn key_of(key: &str) -> Key {
        Key::single(format!("identity#{key}"))
    }

    fn counting(&self) -> impl DoubleEndedIterator<Item = &Accepted> {
        self.accepted.iter().filter(|accepted| accepted.reach != Reach::Nothing)
    }

    /// The last that was accepted comes first.
    fn related_to<'r>(&'r self, issue: &Issue, version_is: Ordering) -> Vec<&'r Accepted> {
        let related = self.counting().rev().filter(|accepted| accepted.issue.is_related_to(issue));
        related.filter(|accepted| accepted.issue.compare_version(issue) == Some(version_is)).collect()
    }

    pub fn copy_of(&self, issue: &Issue) -> Option<&Accepted> {
        let is_copy = |accepted: &&Accepted| accepted.issue.fingerprint == issue.fingerprint;
        self.counting().rev().filter(|accepted| accepted.issue.is_related_to(issue)).find(is_copy)
    }

    /// `ordered_turn` is set for an ordered document. A higher version that came after that does not outdate it.
    pub fn compare(&self, issue: &Issue, ordered_turn: Option<Turn>) -> Comparison<'_> {
        let came_first =
            |higher: &&Accepted| ordered_turn.zip(higher.rank.as_ref()).is_none_or(|(own, rank)| rank.turn < own);
        if let Some(higher) = self.related_to(issue, Ordering::Greater).into_iter().find(came_first) {
            return Comparison::Outdated(higher);
        }
        if let Some(copy) = self.copy_of(issue) {
            return if copy.reach == Reach::LacksPart { Comparison::Completes } else { Comparison::Copy(copy) };
        }
        let same_version = self.related_to(issue, Ordering::Equal);
        let Some(last) = same_version.first() else { return Comparison::New };
        let has_its_owners =
            |accepted: &&&Accepted| accepted.issue.owner.is_none() || accepted.issue.owner == issue.owner;
        match same_version.iter().find(has_its_owners) {
            Some(earlier) if earlier.reach == Reach::LacksPart || earlier.receipt.rejection.is_some() => {
                Comparison::Completes
            }
            _ => Comparison::Conflicts(last),
        }
    }

    pub fn superseded_by(&self, issue: &Issue) -> Option<MessageId> {
        let is_older = |it: &&Accepted| it.issue.compare_version(issue).is_none_or(Ordering::is_lt);
        self.counting().rev().filter(|it| it.issue.is_related_to(issue)).find(is_older).map(|it| it.message_id)
    }

    /// The turn that puts a document after its lower versions, and before its higher ones.
    pub fn place(&self, issue: &Issue, own: Turn) -> Turn {
        // A copy is new to the namespace that has its points by now, but no newer than it was.
        let is_former_owners =
            |it: &&Accepted| it.issue.fingerprint == issue.fingerprint && !it.issue.is_related_to(issue);
        let own =
            self.counting().filter(is_former_owners).filter_map(|it| Some(it.rank.as_ref()?.turn)).fold(own, Turn::min);
        let turns_of = |version_is: Ordering| {
            let is_akin =
                |other: &Issue| other.is_related_to(issue) || other.points.iter().any(|it| issue.points.contains(it));
            let akin = self
                .counting()
                .filter(move |it| is_akin(&it.issue) && it.issue.compare_version(issue) == Some(version_is));
            akin.filter_map(|accepted| Some(accepted.rank.as_ref()?.turn))
        };
        let lifted = turns_of(Ordering::Less).fold(own, Turn::max);
        turns_of(Ordering::Greater).fold(lifted, Turn::min)
    }

    pub fn add(&mut self, new: Accepted) {
        let owner = new.issue.owner.clone();
        self.accepted.push(new);
        let own = Vec::from_iter(self.accepted.iter().enumerate().filter(|(_, it)| it.issue.owner == owner));
        let least_needed =
            own.iter().min_by_key(|(_, it)| (it.reach != Reach::Nothing, &it.rank)).map(|(index, _)| *index);
        match least_needed {
            Some(index) if own.len() > MAX_DOCUMENTS_OF_AN_OWNER => drop(self.accepted.remove(index)),
            _ if self.accepted.len() > MAX_DOCUMENTS => drop(self.accepted.remove(0)),
            _ => {}
        }
    }
}

impl Entity for Register {
    fn key(&self) -> Key {
        Self::key_of(&self.key)
    }

    fn expires_at(&self) -> Option<Timestamp> {
        self.keep_until
    }
}
