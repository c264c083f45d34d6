//! A document that goes to a hub, and the ids by which the hub's answer finds it again.

use gridpost_domain::{AnswerState, AnswerTerms, ConnectionId, MessageId, digest_parts};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::draft::{Applied, Draft};
use crate::item::{Entity, Key};

/// Revisions share their document's id. An answer by that id alone finds only the latest ones.
const MAX_NAMESAKES: usize = 50;

/// On a message from its first call to the hub on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Sent {
    /// Where the bucket has the bytes of the latest call.
    pub request_key: String,
    pub terms: Option<AnswerTerms>,
    pub was_taken: bool,
    /// The hub may have had it more than once, and may say so.
    pub is_repeated: bool,
    pub answer: Option<AnswerState>,
    /// `None` where silence counted as the answer.
    pub answer_id: Option<MessageId>,
    /// When a poll was first known to have worked past the deadline. What came later does not break the silence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub polled_at: Option<Timestamp>,
}

/// What an answer may quote.
#[derive(Debug, Clone, Copy)]
pub enum Clue<'a> {
    Correlation(&'a str),
    Reference(&'a str),
    Series(&'a str),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Namesake {
    pub message_id: MessageId,
    /// The fingerprint of the answer that settled it, so that a copy of that settles no other.
    pub answered_by: Option<String>,
    /// Its document's `revisionNumber`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
}

/// The messages that one connection sent under one clue, oldest first.
#[derive(Serialize, Deserialize)]
pub(crate) struct Expectation {
    id: String,
    pub sent: Vec<Namesake>,
    keep_until: Timestamp,
}

impl Entity for Expectation {
    fn key(&self) -> Key {
        Key::single(format!("expectation#{}", self.id))
    }

    fn expires_at(&self) -> Option<Timestamp> {
        Some(self.keep_until)
    }
}

impl Expectation {
    pub fn read(draft: &Draft, connection: &ConnectionId, clue: Clue<'_>) -> Applied<Self> {
        let empty = Self { id: Self::id_of(connection, clue), sent: Vec::new(), keep_until: draft.now };
        Ok(draft.get(empty.key())?.unwrap_or(empty))
    }

    pub fn key_of(connection: &ConnectionId, clue: Clue<'_>) -> Key {
        Key::single(format!("expectation#{}", Self::id_of(connection, clue)))
    }

    fn id_of(connection: &ConnectionId, clue: Clue<'_>) -> String {
        match clue {
            Clue::Correlation(id) => digest_parts(&[connection.as_str(), "correlation", &id.to_lowercase()]),
            Clue::Reference(id) => digest_parts(&[connection.as_str(), "reference", id]),
            Clue::Series(id) => digest_parts(&[connection.as_str(), "series", id]),
        }
    }

    pub fn has(&self, id: MessageId) -> bool {
        self.sent.iter().any(|it| it.message_id == id)
    }

    pub fn add(
        draft: &mut Draft,
        connection: &ConnectionId,
        clue: Clue<'_>,
        message_id: MessageId,
        revision: Option<&str>,
    ) -> Applied<()> {
        let mut expectation = Self::read(draft, connection, clue)?;
        if !expectation.has(message_id) {
            expectation.sent.push(Namesake { message_id, answered_by: None, revision: revision.map(str::to_owned) });
            expectation.sent.drain(..expectation.sent.len().saturating_sub(MAX_NAMESAKES));
        }
        expectation.keep_until = draft.now + draft.retention;
        draft.put(&expectation);
        Ok(())
    }
}
