//! Which series, or pieces of them, go into which part.

use std::collections::BTreeSet;

use gridpost_domain::limits::{MAX_NAMED_SERIES, MAX_PARTS, MAX_REPEATED_BYTES};
use gridpost_domain::{Code, DatasourceId, Interval, MessageId, NamespaceId, Problem, Reasons, RejectReason};
use gridpost_market::acknowledgement::RejectedSeries;
use gridpost_market::{Excerpts, LeftOut};
use gridpost_xml::Schema;
use serde::{Deserialize, Serialize};

use crate::last_check::LastCheck;
use crate::owners::some_of;
use crate::surroundings::{Surroundings, is_valid_excerpt};

/// It is stored before any part is, so that a repeat makes the same parts whoever has the points by then.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub parts: Vec<PlannedPart>,
    /// What stands outside the series, and is in no part.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<LeftOut>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PlannedPart {
    pub message_id: MessageId,
    /// `None` for one that has no single owner.
    pub namespace_id: Option<NamespaceId>,
    pub is_rejected: bool,
    pub pieces: Vec<Piece>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    /// Among those that `each` selects, from 0.
    pub index: usize,
    pub series: Option<String>,
    pub datasources: Vec<DatasourceId>,
    #[serde(flatten)]
    pub window: Interval,
    /// The rules that it breaks.
    #[serde(default, skip_serializing_if = "Reasons::is_empty")]
    pub reasons: Reasons,
    /// Why it is invalid. Only where no sender can be told does the rest of such a document go on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<Problem>,
    /// For a stretch of a series that is rejected: from its first reading to its last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub span: Option<Interval>,
}

impl Plan {
    pub(crate) fn of(parts: Vec<PlannedPart>) -> Self {
        Self { parts, left_out: Vec::new() }
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a plan has only text keys")
    }

    /// Its reasons may quote the document.
    pub fn without_values(mut self) -> Self {
        for piece in self.parts.iter_mut().flat_map(|part| &mut part.pieces) {
            piece.reasons = piece.reasons.without_values();
            piece.fault = piece.fault.as_ref().map(Problem::without_values);
        }
        self
    }

    fn rejected_pieces(&self) -> impl Iterator<Item = &Piece> {
        self.parts.iter().filter(|part| part.is_rejected).flat_map(|part| &part.pieces)
    }

    /// In the document's order. A series with no `mRID` goes by its datasource.
    pub fn rejected_series(&self) -> Vec<RejectedSeries<'_>> {
        let mut pieces = Vec::from_iter(self.rejected_pieces());
        pieces.sort_by_key(|piece| piece.index);
        pieces.into_iter().map(Piece::as_rejected).collect()
    }

    /// What the sender is told about the document as a whole.
    pub fn rejection(&self) -> Option<Problem> {
        let count = self.rejected_pieces().count();
        let reasons = Reasons::from_iter(self.rejected_pieces().map(|piece| &piece.reasons));
        let (code, kind) = match self.rejected_pieces().find_map(|piece| piece.fault.as_ref()) {
            Some(fault) => (fault.code, ""),
            None if reasons.is_empty() => (Code::UnknownDatasource, " of points that are not known"),
            None => (Code::RuleFailed, ""),
        };
        let mut detail = format!("the rest is accepted, but not {count} series{kind}");
        if count > MAX_NAMED_SERIES {
            detail.push_str(&format!("; only the first {MAX_NAMED_SERIES} are all named"));
        }
        (count > 0).then(|| Problem { reasons: reasons.kept().to_vec(), ..Problem::new(code, detail) })
    }

    /// For a document of which nothing is left. `None` if no rule has a hand in that.
    pub(crate) fn total_rejection(&self, mut reasons: Reasons, unknown_code: &str) -> Option<Problem> {
        for piece in self.rejected_pieces() {
            reasons.merge(&piece.reasons);
        }
        if reasons.is_empty() {
            return None;
        }
        for series in self.rejected_series().iter().filter(|series| series.reasons.is_empty()) {
            reasons.add(unknown_code, || RejectReason::new(unknown_code, &series.why_unknown(), Some(series.id)));
        }
        reasons.into_problem(Code::RuleFailed)
    }

    /// The series that break a rule, or are invalid.
    pub(crate) fn broken_series(&self) -> BTreeSet<usize> {
        let is_broken = |piece: &&Piece| !piece.reasons.is_empty() || piece.fault.is_some();
        self.rejected_pieces().filter(is_broken).map(|piece| piece.index).collect()
    }

    pub(crate) fn has_invalid_series(&self) -> bool {
        self.rejected_pieces().any(|piece| piece.fault.is_some())
    }

    pub(crate) fn has_one_owner(&self) -> bool {
        let owners = BTreeSet::from_iter(self.parts.iter().filter(|it| !it.is_rejected).map(|it| &it.namespace_id));
        owners.len() == 1 && !owners.contains(&None)
    }

    pub(crate) fn has_parts_of_others_than(&self, namespace: &NamespaceId) -> bool {
        self.parts.iter().any(|part| part.namespace_id.as_ref().is_some_and(|owner| owner != namespace))
    }

    /// Keeps totals, and what is said of single points, out of every part. Fails if the schema does not allow that.
    pub(crate) fn clear_surroundings<'t>(
        &mut self,
        schema: &Schema,
        excerpts: &mut Excerpts<'t>,
        check: &LastCheck<'t>,
    ) -> Result<(), Problem> {
        let pieces = Vec::from_iter(self.parts.iter().flat_map(|part| &part.pieces));
        let surroundings = Surroundings {
            mentions: &check.mentions,
            owners: &check.owners,
            points_of_series: pieces.iter().map(|piece| &piece.datasources[..]).collect(),
            sample: pieces.iter().find(|piece| piece.fault.is_none()).map_or(0, |piece| piece.index),
        };
        self.left_out = surroundings.clear(schema, excerpts)?;
        Ok(())
    }

    /// An owner who loses a point and gets it back has two pieces of one series. Where the schema has no room for
    /// that, each piece is a part.
    pub(crate) fn fit_to(&mut self, schema: &Schema, excerpts: &Excerpts<'_>, original: MessageId) {
        let is_valid = |part: &PlannedPart| {
            is_valid_excerpt(schema, excerpts, part.pieces.iter().map(|piece| (piece.index, piece.window)))
        };
        for part in std::mem::take(&mut self.parts) {
            if part.pieces.windows(2).all(|pair| pair[0].index != pair[1].index) || is_valid(&part) {
                self.parts.push(part);
            } else {
                let bare = PlannedPart { pieces: Vec::new(), namespace_id: part.namespace_id.clone(), ..part };
                self.parts.extend(part.pieces.into_iter().map(|it| PlannedPart { pieces: vec![it], ..bare.clone() }));
            }
        }
        for (index, part) in self.parts.iter_mut().enumerate() {
            part.message_id = original.part(index);
        }
    }

    pub(crate) fn within_limits(&self, excerpts: &Excerpts<'_>) -> Result<(), Problem> {
        let count = self.parts.len();
        let frame = excerpts.frame_bytes();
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
    pub fn datasources(&self) -> Vec<DatasourceId> {
        let mut seen = BTreeSet::new();
        self.pieces.iter().flat_map(|piece| &piece.datasources).filter(|id| seen.insert(*id)).cloned().collect()
    }

    pub fn rejection(&self) -> Option<Problem> {
        if let Some((piece, fault)) = self.pieces.iter().find_map(|piece| Some((piece, piece.fault.as_ref()?))) {
            let name = piece.as_rejected().id;
            return Some(Problem::new(fault.code, format!("series {name}, taken on its own: {}", fault.detail)));
        }
        let detail = || format!("{} is not known", some_of(&self.datasources()));
        let broken = Reasons::from_iter(self.pieces.iter().map(|piece| &piece.reasons)).into_problem(Code::RuleFailed);
        broken.or_else(|| self.is_rejected.then(|| Problem::new(Code::UnknownDatasource, detail())))
    }
}

impl Piece {
    fn as_rejected(&self) -> RejectedSeries<'_> {
        let id = self.series.as_deref().or(self.datasources.first().map(DatasourceId::as_str)).unwrap_or("unnamed");
        RejectedSeries {
            id,
            window: self.window,
            span: self.span,
            datasources: &self.datasources,
            reasons: self.reasons.kept(),
        }
    }
}
