//! What a decision comes to.

use gridpost_domain::{Code, Problem};
use gridpost_ledger::commands::Decision;
use gridpost_ledger::{Arrival, Findings, Outline, StorageError};
use gridpost_xml::Archive;

use crate::plan::Plan;
use crate::record::Content;

pub struct Outcome {
    pub findings: Findings,
    pub decision: Decision,
    pub product: Product,
}

/// What a decision leaves to be stored outside the message's item.
pub enum Product {
    Nothing,
    /// Stored after the decision, when its namespace is final.
    Accepted(AcceptedContent),
    /// Stored before the decision, which names it.
    Plan(Plan),
    /// Its files are stored after the decision.
    Archive(Box<Archive>),
}

/// What an accepted document gives its record, the index by point, and the days that are expected.
#[derive(Debug)]
pub struct AcceptedContent {
    pub content: Content,
    pub outlines: Vec<Outline>,
    pub arrivals: Vec<Arrival>,
}

/// Why the steps ended early.
pub(crate) enum Stop {
    Reject(Problem),
    Fail(Problem),
    Storage(StorageError),
}

impl Stop {
    /// What is wrong with a valid document's content is the sender's to mend, and anything else ours.
    pub fn about_content(problem: Problem) -> Self {
        match problem.code {
            Code::InvalidSeries | Code::TooLarge => Self::Reject(problem),
            _ => Self::Fail(problem),
        }
    }
}

impl From<StorageError> for Stop {
    fn from(error: StorageError) -> Self {
        Self::Storage(error)
    }
}
