//! Acknowledgement documents. They are valid whatever the original held: what would not fit is cut or left out.

mod facts;
mod iec62325;
mod nedu;

use gridpost_domain::ElementName;

pub use self::facts::{AckFacts, AckFormat, ReasonCodes, RejectedSeries, Style};

impl AckFormat {
    pub fn default_root(self) -> ElementName {
        ElementName::from_braces(match self {
            Self::Nedu => nedu::ROOT,
            Self::Iec62325 => iec62325::ROOT,
        })
    }

    /// Whether the format's own schema takes this code of three characters.
    pub fn has_reason(self, code: &str) -> bool {
        self == Self::Nedu || iec62325::is_standard_reason(code)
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

impl AckFacts<'_> {
    /// The root element, or `None` where the original names no sender.
    ///
    /// With any series, it rejects those and accepts the rest.
    pub fn write(&self, rejected: &[RejectedSeries<'_>]) -> Option<String> {
        let addressee = self.addressee()?;
        Some(gridpost_xml::writer::root(&self.style.root.local, &self.style.root.xml_namespace, |xml| {
            match self.style.format {
                AckFormat::Nedu => nedu::content(xml, self, addressee, rejected),
                AckFormat::Iec62325 => iec62325::content(xml, self, addressee, rejected),
            }
        }))
    }
}
