//! A rule as it is stored, and the market's codes.

use serde::{Deserialize, Serialize};

use crate::acknowledgement::AckFormat;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    #[serde(flatten)]
    pub check: Check,
    pub code: Option<String>,
    pub text: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "check", rename_all = "snake_case")]
pub enum Check {
    CompleteSeries,
    OrderedPositions,
    WholeDays,
    NotFuture,
    NotNegative,
    MaxDecimals { value: u32 },
    Resolution { allowed: Vec<String> },
    Unit { allowed: Vec<String> },
    EanCheckDigit,
    Assert { for_each: Option<String>, assert: String },
}

impl Check {
    /// The XPath of the nodes for which an assertion does not hold.
    pub fn offenders(for_each: Option<&str>, assert: &str) -> String {
        format!("({})[not({assert})]", for_each.unwrap_or("/"))
    }

    pub fn needs_series(&self) -> bool {
        !matches!(self, Self::EanCheckDigit | Self::Assert { .. })
    }
}

/// One fault's code for NEDU, and for IEC 62325.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Codes(&'static str, &'static str);

impl Codes {
    pub const UNSPECIFIED: Self = Self("999", "999");
    pub const CONFLICTING_VERSION: Self = Self("999", "A51");
    pub const OUTDATED_VERSION: Self = Self("704", "A51");
    pub(super) const CHECK_DIGIT: Self = Self("650", "999");
    pub(super) const FUTURE: Self = Self("660", "A04");
    pub(super) const START_AFTER_END: Self = Self("661", "A04");
    pub(super) const PART_OF_A_DAY: Self = Self("663", "A04");
    pub(super) const RESOLUTION: Self = Self("666", "A41");
    pub(super) const UNIT: Self = Self("668", "999");
    pub(super) const INCOMPLETE: Self = Self("671", "A49");
    pub(super) const DISORDER: Self = Self("672", "A49");
    pub(super) const REPEATED_POSITION: Self = Self("673", "A49");
    pub(super) const FIRST_POSITION: Self = Self("676", "A49");
    pub(super) const DECIMALS: Self = Self("677", "A42");
    pub(super) const NEGATIVE: Self = Self("686", "A46");

    pub fn of(self, format: AckFormat) -> &'static str {
        match format {
            AckFormat::Nedu => self.0,
            AckFormat::Iec62325 => self.1,
        }
    }
}
