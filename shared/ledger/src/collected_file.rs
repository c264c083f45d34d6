//! What messages and their events say of a collected file. `collecting.rs` has how one is filled.

use std::time::Duration;

use gridpost_domain::limits::MAX_CLOCK_SKEW;
use gridpost_domain::{Code, MessageId, MessageTypeName, Problem};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A file that is stuck for longer than this after it was due has lost its list.
const MEMBERS_KEPT_FOR: Duration = Duration::from_secs(400 * 24 * 3600);

/// It is fixed when the file is opened, so that each attempt gives it the same name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CollectedFile {
    pub file_id: MessageId,
    /// That of its readings.
    pub message_type: MessageTypeName,
    pub due_at: Timestamp,
    /// It rises with each file of that type.
    pub number: u64,
}

/// Where a message lies in a file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    #[serde(flatten)]
    pub file: CollectedFile,
    /// From 0.
    pub position: u32,
}

/// What one attempt has made of a collected file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WrittenFile {
    pub name: String,
    pub rows: usize,
    pub size: usize,
    pub sha256: String,
    pub messages: usize,
    /// Where the list of those lies.
    pub manifest_key: String,
    pub manifest_sha256: String,
}

impl CollectedFile {
    /// By then every clock says that it is due, so no message opens a second one for the same time.
    pub fn goes_at(&self) -> Timestamp {
        self.due_at + MAX_CLOCK_SKEW
    }

    pub fn members_kept_until(&self) -> Timestamp {
        self.due_at + MEMBERS_KEPT_FOR
    }

    pub(crate) fn reason_to_wait(&self) -> Problem {
        Problem::new(Code::Collecting, format!("it collects {} until {:.0}", self.message_type, self.due_at))
    }
}
