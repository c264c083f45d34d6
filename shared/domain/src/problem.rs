//! What went wrong with a message, in a form that can be stored and shown.

use std::error::Error;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::shorten;
use crate::state::Code;

/// A code for programs and a sentence for people.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub code: Code,
    pub detail: String,
    /// For a rejection that has the market's own codes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<RejectReason>,
}

impl Problem {
    /// Details quote outside text, and a ledger item holds many of them.
    const MAX_DETAIL_CHARS: usize = 800;

    pub fn new(code: Code, detail: impl AsRef<str>) -> Self {
        Self { code, detail: shorten(detail.as_ref(), Self::MAX_DETAIL_CHARS), reasons: Vec::new() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.code, self.detail)
    }
}

impl Error for Problem {}

/// An error with all its causes, for the places where it has to become text.
pub fn cause_chain(error: &dyn Error) -> String {
    let mut text = error.to_string();
    let mut source = error.source();
    while let Some(cause) = source {
        let cause_text = cause.to_string();
        if !text.contains(&cause_text) {
            text = format!("{text}: {cause_text}");
        }
        source = cause.source();
    }
    text
}

/// NEDU's acknowledgement has no room for more.
const MAX_TEXT_CHARS: usize = 200;

const MAX_SERIES_CHARS: usize = 128;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RejectReason {
    pub code: String,
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub series: Option<String>,
}

impl RejectReason {
    pub fn new(code: &str, text: &str, series: Option<&str>) -> Self {
        let series = series.map(|id| shorten(id, MAX_SERIES_CHARS));
        Self { code: code.to_owned(), text: shorten(text, MAX_TEXT_CHARS), series }
    }
}
