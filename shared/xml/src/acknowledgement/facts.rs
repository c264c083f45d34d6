//! What an acknowledgement says, in any format.

use gridpost_domain::{Code, Ean13, Interval, MessageId, Problem, shorten};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::writer::Elements;
use crate::{ElementName, Parties};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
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
    pub format: Format,
    pub root: ElementName,
    pub market_role: Option<String>,
    pub codes: ReasonCodes,
}

pub struct Acknowledgement<'a> {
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
    pub datasources: &'a [String],
}

impl RejectedSeries<'_> {
    pub(super) fn text(&self, most_chars: usize) -> String {
        let when = if self.window == Interval::ALWAYS { String::new() } else { format!(" {}", self.window) };
        shorten(&format!("series {}: {} is not known{when}", self.id, self.datasources.join(", ")), most_chars)
    }
}

impl Acknowledgement<'_> {
    pub fn addressee(&self) -> Option<&str> {
        let fits = |id: &&str| match self.style.format {
            // What passed the original's schema fits the same field of ours.
            Format::Nedu => id.parse::<Ean13>().is_ok() || self.original_was_valid(),
            Format::Iec62325 => id.chars().count() <= 16,
        };
        let in_envelope = self.original.addressing.sender_id.as_deref().filter(|id| id.parse::<Ean13>().is_ok());
        self.original.sender.id.as_deref().filter(fits).or(in_envelope)
    }

    pub(super) fn original_was_valid(&self) -> bool {
        self.rejection.is_none_or(|problem| matches!(problem.code, Code::UnknownDatasource | Code::InvalidSeries))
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
