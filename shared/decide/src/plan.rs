//! Which series, or pieces of them, go into which part.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_config::{SplitBy, TypeMatch};
use gridpost_domain::limits::{MAX_PARTS, MAX_REPEATED_BYTES};
use gridpost_domain::{Code, Interval, MessageId, NamespaceId, OnNoDatasource, OnUnknownDatasource, Problem};
use gridpost_ledger::Message;
use gridpost_xml::acknowledgement::RejectedSeries;
use gridpost_xml::{Document, Excerpts, Payload, Schema, Subject};
use serde::{Deserialize, Serialize};

use crate::owners::{Owners, some_of};
use crate::shares::{Claimants, Share};

/// It is stored before any part is, so that a repeat makes the same parts whoever has the points by then.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub parts: Vec<PlannedPart>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PlannedPart {
    pub message_id: MessageId,
    /// `None` for one that is to fail or is rejected.
    pub namespace_id: Option<NamespaceId>,
    pub is_rejected: bool,
    pub pieces: Vec<Piece>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    /// Among those that `each` selects, from 0.
    pub index: usize,
    pub series: Option<String>,
    pub datasources: Vec<String>,
    #[serde(flatten)]
    pub window: Interval,
}

impl Plan {
    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a plan has only text keys")
    }

    /// A series with no `mRID` goes by its datasource.
    pub fn rejected_series(&self) -> Vec<RejectedSeries<'_>> {
        let pieces = self.parts.iter().filter(|part| part.is_rejected).flat_map(|part| &part.pieces);
        let named = pieces.filter_map(|it| Some((it.series.as_ref().or(it.datasources.first())?, it)));
        named.map(|(id, it)| RejectedSeries { id, window: it.window, datasources: &it.datasources }).collect()
    }

    /// What the sender is told about the document as a whole.
    pub fn rejection(&self) -> Option<Problem> {
        let count = self.rejected_series().len();
        let detail = format!("the rest is accepted, but not {count} series of points that are not known");
        (count > 0).then(|| Problem::new(Code::UnknownDatasource, detail))
    }

    /// An owner who loses a point and gets it back has two pieces of one series. Where the schema has no room for
    /// that, each piece is a part.
    pub(crate) fn fit_to(&mut self, schema: &Schema, excerpts: &Excerpts<'_>, original: MessageId) {
        let is_valid = |part: &PlannedPart| {
            let Ok(file) = excerpts.write(part.pieces.iter().map(|it| (it.index, it.window))) else { return false };
            Document::extract(Payload::new(file.as_bytes())).and_then(|it| schema.validate(&it.parse()?)).is_ok()
        };
        for part in std::mem::take(&mut self.parts) {
            if part.pieces.windows(2).all(|pair| pair[0].index != pair[1].index) || is_valid(&part) {
                self.parts.push(part);
            } else {
                let bare = PlannedPart { pieces: Vec::new(), namespace_id: part.namespace_id.clone(), ..part };
                self.parts.extend(part.pieces.into_iter().map(|it| PlannedPart { pieces: vec![it], ..bare.clone() }));
            }
        }
        self.parts.iter_mut().enumerate().for_each(|(index, part)| part.message_id = original.part(index));
    }

    pub(crate) fn within_limits(&self, excerpts: &Excerpts<'_>) -> Result<(), Problem> {
        let (count, frame) = (self.parts.len(), excerpts.frame_bytes());
        let detail = if count > MAX_PARTS {
            format!("it would have {count} parts, and the limit is {MAX_PARTS}")
        } else if count * frame > MAX_REPEATED_BYTES {
            let limit = MAX_REPEATED_BYTES >> 20;
            format!(
                "{count} parts would each repeat {frame} bytes around the series, and the limit is {limit} MiB in all"
            )
        } else {
            return Ok(());
        };
        Err(Problem::new(Code::TooManyParts, detail))
    }
}

impl PlannedPart {
    /// Each once, in the document's order.
    pub fn datasources(&self) -> Vec<String> {
        let mut seen = BTreeSet::new();
        self.pieces.iter().flat_map(|piece| &piece.datasources).filter(|id| seen.insert(*id)).cloned().collect()
    }

    pub fn rejection(&self) -> Option<Problem> {
        let detail = || format!("{} is not known", some_of(&self.datasources()));
        self.is_rejected.then(|| Problem::new(Code::UnknownDatasource, detail()))
    }
}

pub(crate) enum Planned {
    Parts(Plan),
    /// With why a series in it could not be cut, if one should have been.
    Whole {
        obstacle: Option<String>,
    },
    /// Every part would be.
    Rejected,
}

/// What has to go into a part of its own, because it will fare differently.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lot<'a> {
    Share(Share<'a>),
    /// It is several owners', and cannot be divided.
    Entangled,
    Nameless,
}

pub(crate) struct Planner<'a> {
    pub message: &'a Message,
    pub found: TypeMatch<'a>,
    pub claimants: &'a Claimants<'a>,
    pub owners: &'a Owners,
    pub excerpts: &'a Excerpts<'a>,
}

impl<'a> Planner<'a> {
    pub fn plan(&self, series: &[Subject], by: SplitBy) -> Planned {
        let (mut parts, mut by_lot, mut obstacle) = (Vec::<PlannedPart>::new(), BTreeMap::new(), None);
        for (index, subject) in series.iter().enumerate() {
            let lots = self.lots_of(index, subject).unwrap_or_else(|reason| {
                obstacle.get_or_insert(reason);
                vec![(Interval::ALWAYS, Lot::Entangled)]
            });
            for (window, lot) in lots {
                let key = (lot, (by == SplitBy::Datasource).then_some(&subject.datasources));
                let part = *by_lot.entry(key).or_insert_with(|| {
                    parts.push(self.part_for(lot));
                    parts.len() - 1
                });
                let (series, datasources) = (subject.id.clone(), subject.datasources.clone());
                parts[part].pieces.push(Piece { index, series, datasources, window });
            }
        }
        // A part that fails may hold those that follow it.
        parts.sort_by_key(|part| part.namespace_id.is_none());
        match parts.as_slice() {
            [only] if only.pieces.iter().all(|piece| piece.window == Interval::ALWAYS) => Planned::Whole { obstacle },
            _ if parts.iter().all(|part| part.is_rejected) => Planned::Rejected,
            _ => Planned::Parts(Plan { parts }),
        }
    }

    fn lots_of(&self, index: usize, subject: &Subject) -> Result<Vec<(Interval, Lot<'a>)>, String> {
        let timeline_of = |id: &String| {
            let timeline = self.claimants.timeline(self.owners, id, &subject.times);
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

    fn part_for(&self, lot: Lot<'_>) -> PlannedPart {
        let (settings, polled) = (self.found.settings, self.claimants.polled);
        let on_unknown = (lot == Lot::Share(Share::Unknown)).then_some(settings.on_unknown_datasource);
        let namespace = match lot {
            Lot::Share(Share::Owner(namespace) | Share::Fallback(namespace)) => Some(namespace),
            Lot::Nameless if settings.on_no_datasource == OnNoDatasource::Accept => Some(polled),
            _ => (on_unknown == Some(OnUnknownDatasource::Accept)).then_some(polled),
        };
        // The sender has had the one answer by the time that a part is split again.
        let is_rejected = on_unknown == Some(OnUnknownDatasource::Reject) && self.message.part_of.is_none();
        PlannedPart { message_id: self.message.id, namespace_id: namespace.cloned(), is_rejected, pieces: Vec::new() }
    }
}
