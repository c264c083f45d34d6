//! What an operator is told.

use crate::event::Happened;
use crate::message::Message;

/// Its call could otherwise land after its successor's.
pub(super) const UNDER_WAY: &str = "an attempt is under way; try again in a minute";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Mended {
    Done(String),
    /// It was already so, perhaps by someone else's hand.
    Unchanged(String),
    Refused(String),
    NotFound,
}

impl Mended {
    pub(super) fn refused(reason: &str) -> Self {
        Self::Refused(reason.to_owned())
    }
}

/// Says where a message stands, and who put it there if an operator did.
pub(super) fn standing(message: &Message) -> String {
    let by = message.history.iter().rev().take(3).find_map(|event| match &event.happened {
        Happened::Retried { operator, .. } => Some(format!(" (retried by {operator})")),
        Happened::Cancelled { operator, .. } => Some(format!(" (by {operator})")),
        _ => None,
    });
    format!("it is {}{}", message.state(), by.unwrap_or_default())
}
