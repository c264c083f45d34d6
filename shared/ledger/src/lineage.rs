//! Which other message a message was made from.

use gridpost_domain::{MessageId, NamespaceId, Pair};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Lineage {
    pub descent: Descent,
    /// The parts and branches of a replay have it too.
    pub replay: Option<Replay>,
    /// Its branches have it too.
    pub resend: Option<Resend>,
    /// For a branch: how many its original has. Zero before format 3.
    pub branch_count: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Descent {
    Original,
    /// Some of the series of a message that was split.
    PartOf(MessageId),
    /// One of the deliveries of a message that goes to several pairs.
    BranchOf(MessageId),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Replay {
    pub of: MessageId,
    /// Replaces the routes.
    pub to: Option<Pair>,
    /// Its signature passed then, perhaps under a certificate that has been replaced since.
    pub was_trusted: bool,
    /// Where its original went. It goes there again, unless that would fail the last check.
    pub namespace: Option<NamespaceId>,
    /// When its document first came.
    pub first_received_at: Timestamp,
}

impl Lineage {
    pub const ORIGINAL: Self = Self { descent: Descent::Original, replay: None, resend: None, branch_count: 0 };
}

/// A part that gridpost has cut from an accepted document afterwards. It stays with the namespace that it was made for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Resend {
    pub cause: Cause,
    /// Replaces the routes.
    pub to: Option<Pair>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// An older value has landed after its own.
    FollowUp,
    /// Its readings have turned out to be this namespace's.
    Reassigned,
    /// `reassign` has stopped a delivery, and this is what the namespace keeps of that.
    Remainder,
}
