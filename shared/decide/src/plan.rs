//! Which series, or pieces of them, go into which part.

use std::collections::BTreeSet;

use gridpost_domain::limits::{MAX_NAMED_SERIES, MAX_PARTS, MAX_REPEATED_BYTES};
use gridpost_domain::{Code, Interval, MessageId, NamespaceId, Problem, Reasons, RejectReason};
use gridpost_xml::acknowledgement::RejectedSeries;
use gridpost_xml::{Excerpts, Payload, Schema, Unwrapped};
use serde::{Deserialize, Serialize};

use crate::owners::some_of;

/// It is stored before any part is, so that a repeat makes the same parts whoever has the points by then.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub parts: Vec<PlannedPart>,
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
    pub datasources: Vec<String>,
    #[serde(flatten)]
    pub window: Interval,
    /// The rules that it breaks.
    #[serde(default, skip_serializing_if = "Reasons::is_empty")]
    pub reasons: Reasons,
}

impl Plan {
    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a plan has only text keys")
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
        let (code, kind) = match reasons.is_empty() {
            true => (Code::UnknownDatasource, " of points that are not known"),
            false => (Code::RuleFailed, ""),
        };
        let mut detail = format!("the rest is accepted, but not {count} series{kind}");
        if count > MAX_NAMED_SERIES {
            detail.push_str(&format!("; only the first {MAX_NAMED_SERIES} are all named"));
        }
        (count > 0).then(|| Problem { reasons: reasons.kept().to_vec(), ..Problem::new(code, detail) })
    }

    /// For a document of which nothing is left. `None` if no rule has a hand in that.
    pub(crate) fn total_rejection(&self, mut reasons: Reasons, unknown_code: &str) -> Option<Problem> {
        self.rejected_pieces().for_each(|piece| reasons.merge(&piece.reasons));
        if reasons.is_empty() {
            return None;
        }
        for series in self.rejected_series().iter().filter(|series| series.reasons.is_empty()) {
            reasons.add(unknown_code, || RejectReason::new(unknown_code, &series.why_unknown(), Some(series.id)));
        }
        reasons.into_problem(Code::RuleFailed)
    }

    pub(crate) fn breaks_rules(&self) -> BTreeSet<usize> {
        self.rejected_pieces().filter(|piece| !piece.reasons.is_empty()).map(|piece| piece.index).collect()
    }

    pub(crate) fn has_one_owner(&self) -> bool {
        let owners = BTreeSet::from_iter(self.parts.iter().filter(|it| !it.is_rejected).map(|it| &it.namespace_id));
        owners.len() == 1 && !owners.contains(&None)
    }

    /// An owner who loses a point and gets it back has two pieces of one series. Where the schema has no room for
    /// that, each piece is a part.
    pub(crate) fn fit_to(&mut self, schema: &Schema, excerpts: &Excerpts<'_>, original: MessageId) {
        let is_valid = |part: &PlannedPart| {
            let Ok(file) = excerpts.write(part.pieces.iter().map(|it| (it.index, it.window))) else { return false };
            Unwrapped::of(Payload::new(file.as_bytes())).and_then(|it| schema.validate(&it.parse()?)).is_ok()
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
        let broken = Reasons::from_iter(self.pieces.iter().map(|piece| &piece.reasons)).into_problem(Code::RuleFailed);
        broken.or_else(|| self.is_rejected.then(|| Problem::new(Code::UnknownDatasource, detail())))
    }
}

impl Piece {
    fn as_rejected(&self) -> RejectedSeries<'_> {
        let id = self.series.as_ref().or(self.datasources.first()).map_or("unnamed", String::as_str);
        RejectedSeries { id, window: self.window, datasources: &self.datasources, reasons: self.reasons.kept() }
    }
}
