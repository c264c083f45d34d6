//! What an acknowledgement says, in any format.

use std::collections::BTreeSet;

use gridpost_domain::limits::{MAX_NAMED_SERIES, MAX_REASONS};
use gridpost_domain::{Code, DatasourceId, Ean13, ElementName, Interval, MessageId, Problem, RejectReason, shorten};
use gridpost_xml::writer::Elements;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Parties;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AckFormat {
    Nedu,
    Iec62325,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReasonCodes {
    pub accepted: String,
    pub rejected: String,
    pub unknown_datasource: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Style {
    pub format: AckFormat,
    pub root: ElementName,
    pub market_role: Option<String>,
    pub codes: ReasonCodes,
}

pub struct AckFacts<'a> {
    pub style: &'a Style,
    pub message_id: MessageId,
    pub created_at: Timestamp,
    pub source_ean: &'a Ean13,
    pub original: &'a Parties,
    /// Replaces the format's usual reference to the original.
    pub reference: Option<&'a str>,
    /// `None` accepts the original.
    pub rejection: Option<&'a Problem>,
}

/// In a document of which the rest is accepted.
pub struct RejectedSeries<'a> {
    pub id: &'a str,
    /// The stretch of it that is rejected.
    pub window: Interval,
    /// What it has within that stretch, unless that is all of it.
    pub span: Option<Interval>,
    pub datasources: &'a [DatasourceId],
    /// The rules that it breaks. With none, its point is not known.
    pub reasons: &'a [RejectReason],
}

impl RejectedSeries<'_> {
    pub fn why_unknown(&self) -> String {
        let when = if self.window == Interval::ALWAYS { String::new() } else { format!(" {}", self.window) };
        format!("series {}: {} is not known{when}", self.id, self.datasources.join(", "))
    }
}

/// One reason against one series.
pub(super) struct Charge<'a> {
    pub series: &'a RejectedSeries<'a>,
    /// `None` for a point that is not known.
    pub code: Option<&'a str>,
    /// Only the first few have one.
    pub text: Option<String>,
}

/// Each series once for each of its codes. Past the limit, only a series that has a new code is named.
pub(super) fn charges<'a>(rejected: &'a [RejectedSeries<'a>], most_chars: usize) -> Vec<Charge<'a>> {
    let mut charges = Vec::new();
    let mut codes = BTreeSet::new();
    for (number, series) in rejected.iter().enumerate() {
        let unknown = series.reasons.is_empty().then(|| (None, series.why_unknown()));
        let mut own_codes = BTreeSet::new();
        for (code, text) in series.reasons.iter().map(|it| (Some(it.code.as_str()), it.text.clone())).chain(unknown) {
            let is_new = codes.insert(code);
            if own_codes.insert(code) && (is_new || number < MAX_NAMED_SERIES) {
                let text = (is_new || number < MAX_REASONS).then(|| shorten(&text, most_chars));
                charges.push(Charge { series, code, text });
            }
        }
    }
    charges
}

impl AckFacts<'_> {
    pub fn addressee(&self) -> Option<&str> {
        let fits = |id: &&str| match self.style.format {
            // What passed the original's schema fits the same field of ours.
            AckFormat::Nedu => id.parse::<Ean13>().is_ok() || self.original_was_valid(),
            AckFormat::Iec62325 => id.chars().count() <= 16,
        };
        let in_envelope = self.original.addressing.sender_id.as_deref().filter(|id| id.parse::<Ean13>().is_ok());
        self.original.sender.id.as_deref().filter(fits).or(in_envelope)
    }

    pub(super) fn original_was_valid(&self) -> bool {
        let is_about_content =
            |problem: &Problem| matches!(problem.code, Code::UnknownDatasource | Code::InvalidSeries);
        self.rejection.is_none_or(is_about_content) || !self.reasons().is_empty()
    }

    pub(super) fn reasons(&self) -> &[RejectReason] {
        self.rejection.map_or(&[], |problem| &problem.reasons)
    }

    pub(super) fn reason_code(&self) -> &str {
        let codes = &self.style.codes;
        match self.rejection {
            None => &codes.accepted,
            Some(problem) if problem.code == Code::UnknownDatasource => &codes.unknown_datasource,
            Some(_) => &codes.rejected,
        }
    }

    pub(super) fn created_at(&self) -> String {
        self.created_at.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
    }
}

pub(super) fn reason(xml: &mut Elements, code: &str, text: Option<&str>) {
    xml.parent("Reason", |xml| {
        xml.leaf("code", code);
        xml.leaf("text", text);
    });
}
