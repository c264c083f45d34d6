//! A document's version, which is a number or a time.

use std::cmp::Ordering;
use std::fmt;

use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

/// A number has no order with a time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Version {
    Number(Decimal),
    Time(Timestamp),
}

impl Version {
    /// Where the two have no order, the number comes first.
    pub fn total_cmp(&self, other: &Self) -> Ordering {
        let is_time = |version: &Self| matches!(version, Self::Time(_));
        self.partial_cmp(other).unwrap_or_else(|| is_time(self).cmp(&is_time(other)))
    }

    pub fn number(text: &str) -> Option<Self> {
        Decimal::from_str_exact(text).ok().map(Self::Number)
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Number(own), Self::Number(other)) => own.partial_cmp(other),
            (Self::Time(own), Self::Time(other)) => own.partial_cmp(other),
            _ => None,
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(formatter),
            Self::Time(time) => time.fmt(formatter),
        }
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl TryFrom<String> for Version {
    type Error = jiff::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::number(&text).map_or_else(|| text.parse().map(Self::Time), Ok)
    }
}
