//! Which message it is, and how it came.

use gridpost_domain::{MessageId, MessageTypeName, Pair};
use jiff::Timestamp;

use super::Message;
use crate::classification::Overrides;
use crate::collected_file::CollectedFile;
use crate::item::Key;
use crate::lineage::{Descent, Lineage, Replay, Resend};
use crate::rank::{Rank, Turn};
use crate::source::{FileOrigin, HubOrigin, Origin, Packed};

impl Message {
    pub fn key_of(id: MessageId) -> Key {
        Key::single(format!("message#{id}"))
    }

    pub fn is_key(partition: &str) -> bool {
        partition.starts_with("message#")
    }

    pub fn id(&self) -> MessageId {
        self.id
    }

    /// The message that it is a branch of.
    pub fn parent(&self) -> Option<MessageId> {
        match self.lineage.descent {
            Descent::BranchOf(parent) => Some(parent),
            Descent::Original | Descent::PartOf(_) => None,
        }
    }

    /// The message that it was split from.
    pub fn part_of(&self) -> Option<MessageId> {
        match self.lineage.descent {
            Descent::PartOf(original) => Some(original),
            Descent::Original | Descent::BranchOf(_) => None,
        }
    }

    pub fn replay(&self) -> Option<&Replay> {
        self.lineage.replay.as_ref()
    }

    pub fn resend(&self) -> Option<&Resend> {
        self.lineage.resend.as_ref()
    }

    pub fn is_withdrawal(&self) -> bool {
        self.message_type() == MessageTypeName::withdrawal()
    }

    pub fn is_archive(&self) -> bool {
        self.message_type() == MessageTypeName::archive()
    }

    pub fn is_stand_in(&self) -> bool {
        self.message_type() == MessageTypeName::stand_in()
    }

    /// Set if it is one.
    pub fn collected_file(&self) -> Option<&CollectedFile> {
        self.document.collected_file.as_deref()
    }

    /// Set for a file from an archive, and for all that is made from one.
    pub fn packed(&self) -> Option<&Packed> {
        self.source.packed.as_ref()
    }

    /// Whether it is neither a part, a branch, a replay nor a resend.
    pub fn is_as_received(&self) -> bool {
        self.lineage == Lineage::ORIGINAL
    }

    /// Set for the message that a folder's file itself became, and for a stand-in.
    pub fn file(&self) -> Option<&FileOrigin> {
        self.hub()?.file.as_ref().filter(|_| self.is_as_received() && self.packed().is_none())
    }

    /// The id of the schedule whose owners a submission has.
    pub fn submitted_as(&self) -> Option<&str> {
        match self.origin() {
            Origin::Submitted { schedule, .. } => schedule.as_deref(),
            Origin::Hub(_) => None,
        }
    }

    /// What the submitter of an archive chose for its files.
    pub fn overrides(&self) -> Overrides {
        match self.origin() {
            Origin::Submitted { overrides, .. } => overrides.clone(),
            Origin::Hub(_) => Overrides::default(),
        }
    }

    /// The pair that replaces its routes, if one does.
    pub fn only_pair(&self) -> Option<&Pair> {
        match self.resend() {
            Some(resend) => resend.to.as_ref(),
            None => self.replay()?.to.as_ref(),
        }
    }

    pub fn rank(&self) -> Rank {
        self.links.rank.clone().unwrap_or_else(|| Rank {
            turn: Turn(self.first_reception(), self.ordinal),
            document: self.payload_id(),
            key: None,
            version: None,
        })
    }

    pub fn completes_document(&self) -> bool {
        self.links.completes
    }

    /// The message that had its document's version before.
    pub fn supersedes(&self) -> Option<MessageId> {
        self.links.supersedes
    }

    /// The message that this is a hub's answer to.
    pub fn answer_to(&self) -> Option<MessageId> {
        self.links.answer_to
    }

    pub fn origin(&self) -> &Origin {
        &self.source.origin
    }

    pub fn hub(&self) -> Option<&HubOrigin> {
        match &self.source.origin {
            Origin::Hub(hub) => Some(hub),
            Origin::Submitted { .. } => None,
        }
    }

    pub fn inbound_source(&self) -> &str {
        match self.hub() {
            Some(hub) => &hub.inbound_source,
            None if self.resend().is_some() || self.is_withdrawal() || self.collected_file().is_some() => "gridpost",
            None => "ingest",
        }
    }

    pub fn received_at(&self) -> Timestamp {
        self.source.received_at
    }

    /// When its document came, which for a replay may be long ago.
    pub fn first_reception(&self) -> Timestamp {
        match (self.replay(), self.resend().and(self.links.rank.as_ref())) {
            (Some(replay), _) => replay.first_received_at,
            (None, Some(rank)) => rank.turn.0,
            (None, None) => self.received_at(),
        }
    }

    pub fn ordinal(&self) -> u64 {
        self.ordinal
    }

    /// The oldest configuration that may handle it: the one in force when it arrived, was routed or was retried.
    pub fn config_version(&self) -> u64 {
        self.config_version
    }
}
