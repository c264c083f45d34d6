//! What is known of a document that goes to a hub.

use gridpost_domain::{AnswerTerms, HubVerdict, MessageId};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// On a message from its first call to the hub on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Sent {
    /// Where the bucket has the bytes of the latest call.
    pub request_key: String,
    pub terms: Option<AnswerTerms>,
    pub was_taken: bool,
    /// The hub may have had it more than once, and may say so.
    pub is_repeated: bool,
    pub answer: Option<HubVerdict>,
    /// `None` where silence counted as the answer.
    pub answer_id: Option<MessageId>,
    /// When a poll was first known to have worked past the deadline. What came later does not break the silence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub polled_at: Option<Timestamp>,
}
