//! Acknowledgement documents. They are valid whatever the original held: what would not fit is cut or left out.

mod iec62325;
mod nedu;

use gridpost_domain::{Code, Ean13, MessageId, Problem};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{ElementName, Parties};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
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

impl Format {
    pub fn default_root(self) -> ElementName {
        ElementName::from_braces(match self {
            Self::Nedu => nedu::ROOT,
            Self::Iec62325 => iec62325::ROOT,
        })
    }

    pub fn default_codes(self) -> ReasonCodes {
        let [accepted, rejected, unknown_datasource] = match self {
            Self::Nedu => ["000", "999", "653"],
            Self::Iec62325 => ["A01", "A02", "A02"],
        }
        .map(str::to_owned);
        ReasonCodes { accepted, rejected, unknown_datasource }
    }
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

impl Acknowledgement<'_> {
    /// The root element, or `None` where the original names no sender to answer.
    pub fn write(&self) -> Option<String> {
        let addressee = self.addressee()?;
        let content = match self.style.format {
            Format::Nedu => nedu::content(self, addressee),
            Format::Iec62325 => iec62325::content(self, addressee),
        };
        let ElementName { xml_namespace, local } = &self.style.root;
        Some(format!("<{local} xmlns=\"{}\">{content}</{local}>", crate::escape(xml_namespace)))
    }

    pub fn addressee(&self) -> Option<&str> {
        let fits = |id: &&str| match self.style.format {
            // What passed the original's schema fits the same field of ours.
            Format::Nedu => id.parse::<Ean13>().is_ok() || self.original_was_valid(),
            Format::Iec62325 => id.chars().count() <= 16,
        };
        let in_envelope = self.original.addressing.sender_id.as_deref().filter(|id| id.parse::<Ean13>().is_ok());
        self.original.sender.id.as_deref().filter(fits).or(in_envelope)
    }

    fn original_was_valid(&self) -> bool {
        self.rejection.is_none_or(|problem| matches!(problem.code, Code::UnknownDatasource | Code::InvalidSeries))
    }

    fn reason_code(&self) -> &str {
        let codes = &self.style.codes;
        match self.rejection {
            None => &codes.accepted,
            Some(problem) if problem.code == Code::UnknownDatasource => &codes.unknown_datasource,
            Some(_) => &codes.rejected,
        }
    }

    fn created_at(&self) -> String {
        self.created_at.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
    }
}
