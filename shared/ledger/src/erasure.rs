//! What a message and an object show of an erasure.

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

/// An object's metadata may have 2 KB. The latest event has the hash that counts.
const MAX_DAYS: usize = 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Erased {
    /// Some of its objects may be changed already.
    UnderWay,
    /// Its payload has the other series.
    Partly,
    Wholly,
}

/// On an object that has taken another's place.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ErasureMark {
    /// The days on which the audit tells of it.
    pub days: Vec<Date>,
    /// Of the object as it first was, and so is the next.
    pub original_sha256: String,
    pub written_at: Timestamp,
    /// Nothing is left. The empty object still keeps its message from being taken again.
    pub is_whole: bool,
}

impl ErasureMark {
    pub fn add_day(&mut self, day: Date) {
        if self.days.last() != Some(&day) {
            self.days.push(day);
        }
        self.days.drain(..self.days.len().saturating_sub(MAX_DAYS));
    }
}
