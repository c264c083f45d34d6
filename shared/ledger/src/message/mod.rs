//! A message, and what can be read of it. Only this crate's commands change one.

mod contents;
mod events;
mod owner;
mod provenance;
mod standing;

use gridpost_domain::MessageId;
use jiff::Timestamp;

use crate::acknowledgement::Acknowledgement;
use crate::document::DocumentFacts;
use crate::event::Event;
use crate::lineage::Lineage;
use crate::phase::Phase;
use crate::rank::Rank;
use crate::sent::Sent;
use crate::source::Source;
use crate::tenancy::Tenancy;

/// An original, a part of one, or a branch of either.
#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    pub(crate) id: MessageId,
    pub(crate) lineage: Lineage,
    pub(crate) source: Source,
    /// Orders messages that were received in the same instant.
    pub(crate) ordinal: u64,
    pub(crate) config_version: u64,
    pub(crate) tenancy: Tenancy,
    pub(crate) document: DocumentFacts,
    pub(crate) links: Links,
    pub(crate) phase: Phase,
    /// A delivery of it may land after a newer value. Its branches inherit this.
    pub(crate) may_land_late: bool,
    /// It was unfinished after a restore, and so may have been sent in the time that is lost. Its offspring inherit this.
    pub(crate) is_recovered: bool,
    /// Set from its first call to a hub on.
    pub(crate) sent: Option<Sent>,
    pub(crate) acknowledgement: Acknowledgement,
    pub(crate) ack_batch: Option<String>,
    /// It expires then, if nothing about it is open any more.
    pub(crate) keep_until: Option<Timestamp>,
    pub(crate) history: Vec<Event>,
}

/// Its ties to the messages that carry other documents.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Links {
    /// `None` where it follows from the message itself.
    pub rank: Option<Rank>,
    /// Its document was sent again, for owners that did not get all of it. The others do not get it twice.
    pub completes: bool,
    /// The business keys under which its document is entered.
    pub identity_keys: Vec<String>,
    pub supersedes: Option<MessageId>,
    pub answer_to: Option<MessageId>,
}
