//! What speaks against a change to who has a point. `apply` and the commands both ask here.
//!
//! A dated switch or end is everyday business, however far back it lies. Giving a point's whole past to another
//! namespace is not: the next correction for that past would go to the wrong one.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_config::Config;
use gridpost_config::datasources::{DateConventions, SAY_WHAT_ENDS_MEAN};
use gridpost_domain::counted;
use gridpost_domain::limits::MAX_INTERVALS;
use gridpost_domain::{DatasourceId, NamespaceId, Tenure};
use gridpost_runtime::datasources::Holdings;
use jiff::Timestamp;

pub(crate) const IDS_PER_READ: usize = 1000;
const SHOWN_OBJECTIONS: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ObjectionKind {
    Overlap,
    TooManyIntervals,
    EndInDoubt,
    PastMoved,
    PastDropped,
}

impl ObjectionKind {
    fn remedy(self) -> &'static str {
        match self {
            Self::Overlap => {
                "end the one's `valid_to` where the other's `valid_from` begins, or use `datasources move`"
            }
            Self::TooManyIntervals => "join those that follow each other",
            Self::EndInDoubt => SAY_WHAT_ENDS_MEAN,
            Self::PastMoved => {
                "for a switch, keep the former owner's row with a `valid_to`, and give the new one that `valid_from`; \
                 to mend a mistake, pass --rewrite-owners"
            }
            Self::PastDropped => {
                "to end it, name only the date from which it no longer counts; \
                                  to mend a mistake, pass --rewrite-owners"
            }
        }
    }
}

/// The first few, and the number of all.
#[derive(Debug, Default)]
pub struct Objections {
    shown: Vec<String>,
    count: usize,
    kinds: BTreeSet<ObjectionKind>,
}

impl Objections {
    /// With the remedies. `None` if there are none.
    pub fn into_text(self) -> Option<String> {
        let remedies = Vec::from_iter(self.kinds.iter().map(|kind| kind.remedy())).join(". ");
        let count = self.count;
        let shown = self.shown.join("; ");
        (count > 0)
            .then(|| format!("nothing was changed, for {}: {shown}. Remedy: {remedies}", counted(count, "reason")))
    }
}

pub(crate) struct Review<'a> {
    rivals: BTreeMap<&'a NamespaceId, BTreeSet<&'a NamespaceId>>,
    calendar: DateConventions,
    now: Timestamp,
    may_rewrite: bool,
    pub objections: Objections,
}

impl<'a> Review<'a> {
    pub fn new(config: &'a Config, now: Timestamp, may_rewrite: bool) -> Self {
        let rivals = config.namespaces.keys().map(|namespace| (namespace, config.rivals_of(namespace))).collect();
        Self { rivals, calendar: config.calendar(), now, may_rewrite, objections: Objections::default() }
    }

    pub fn object(&mut self, kind: ObjectionKind, text: String) {
        if self.may_rewrite && matches!(kind, ObjectionKind::PastMoved | ObjectionKind::PastDropped) {
            return;
        }
        self.objections.count += 1;
        self.objections.kinds.insert(kind);
        if self.objections.shown.len() < SHOWN_OBJECTIONS {
            self.objections.shown.push(text);
        }
    }

    /// For a point that some namespace gains, or gets other dates for. `after` has all who then have it.
    pub fn point(&mut self, id: &DatasourceId, before: &Holdings, after: &BTreeMap<NamespaceId, Tenure>) {
        let is_changed = |namespace: &NamespaceId| before.current.get(namespace) != after.get(namespace);
        for (namespace, tenure) in after.iter().filter(|(namespace, _)| is_changed(namespace)) {
            if tenure.intervals().len() > MAX_INTERVALS {
                self.object(
                    ObjectionKind::TooManyIntervals,
                    format!("{id} would have more than {MAX_INTERVALS} intervals"),
                );
            }
            // Two that both change are compared once.
            for (other, theirs) in after.iter().filter(|(other, _)| !is_changed(other) || *other < namespace) {
                if self.are_rivals(namespace, other)
                    && let Some(when) = theirs.overlap(tenure)
                {
                    self.object(ObjectionKind::Overlap, format!("{other}, behind the same mailbox, has {id} {when}"));
                }
            }
            if let Some(loser) = self.loser_of_past(namespace, tenure, before, after) {
                self.object(
                    ObjectionKind::PastMoved,
                    format!("{namespace} would get all the past of {id}, which was {loser}'s"),
                );
            }
        }
        let intervals = Vec::from_iter(after.values().flat_map(Tenure::intervals).copied());
        if let Some(index) = self.calendar.end_in_doubt(&intervals) {
            self.object(ObjectionKind::EndInDoubt, self.calendar.describe_gap(id, intervals[index]));
        }
    }

    fn are_rivals(&self, one: &NamespaceId, other: &NamespaceId) -> bool {
        self.rivals.get(one).is_some_and(|rivals| rivals.contains(other))
    }

    /// One that no longer has the point at all, and whose very first moment the gainer gets.
    fn loser_of_past<'h>(
        &self,
        gainer: &NamespaceId,
        gained: &Tenure,
        before: &'h Holdings,
        after: &BTreeMap<NamespaceId, Tenure>,
    ) -> Option<&'h NamespaceId> {
        let had_since = before.current.get(gainer).and_then(Tenure::start);
        let mut losers = before.current.iter().chain(&before.former).filter(|(loser, _)| !after.contains_key(*loser));
        let loses_its_past = |first: Timestamp| {
            // A gainer that had the point earlier still is only having a switch called off.
            first < self.now && gained.at(first).is_some() && had_since.is_none_or(|since| since > first)
        };
        losers.find(|(_, lost)| lost.start().is_some_and(loses_its_past)).map(|(loser, _)| loser)
    }
}
