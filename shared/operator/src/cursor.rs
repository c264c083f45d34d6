//! A message's place in a listing, as it stands in the link to the next page.

use std::fmt;
use std::str::FromStr;

use gridpost_domain::MessageId;
use gridpost_ledger::{Result, Summary};
use jiff::Timestamp;

/// A message's place in the order of reception.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor(Timestamp, u64, MessageId);

impl Cursor {
    pub(crate) fn of(summary: &Summary) -> Self {
        Self(summary.received_at, summary.ordinal, summary.id)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}_{}_{}", self.0.as_nanosecond(), self.1, self.2)
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = || {
            let [time, ordinal, id] = Vec::from_iter(text.split('_')).try_into().ok()?;
            Some(Self(Timestamp::from_nanosecond(time.parse().ok()?).ok()?, ordinal.parse().ok()?, id.parse().ok()?))
        };
        read().ok_or("this is not a place in a list")
    }
}
