//! Collected files: many messages' readings, which go to an interface as one message.
//!
//! What must hold:
//! - To all else in the ledger, a message has landed once it is in a file. Files go out in order, so a file's reader
//!   sees its messages in the order in which they landed.
//! - Nothing joins a file after its first claim. Both write the tray, so one of the two sees the other.
//! - A file holds no value. It is a list of records, and so an erasure leaves nothing behind in it.

use std::collections::BTreeMap;

use gridpost_domain::{MessageId, MessageTypeName, NamespaceId, Pair};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::collected_file::{CollectedFile, Membership};
use crate::item::{Entity, Key, is_default};
use crate::message::Message;
use crate::rank::Rank;
use crate::transaction::{Applied, Transaction};

/// One message in a file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub message_id: MessageId,
    /// Set for a branch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parent_message_id: Option<MessageId>,
    /// `None` if its type stores no record.
    pub record_key: Option<String>,
    pub rank: Rank,
    /// Zero where that is not known.
    pub readings: usize,
    /// The edition of the owners under which it passed the last check.
    pub checked_under: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_forced: bool,
}

#[derive(Serialize, Deserialize)]
pub struct MemberEntry {
    file_id: MessageId,
    position: u32,
    pub member: Member,
    keep_until: Timestamp,
}

/// The latest file of each type that one namespace has for one interface.
#[derive(Serialize, Deserialize)]
pub(crate) struct Tray {
    namespace: NamespaceId,
    pair: Pair,
    /// `None` where the next message opens a new one.
    pub open: BTreeMap<MessageTypeName, Option<OpenFile>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OpenFile {
    pub file: CollectedFile,
    pub messages: u32,
    pub readings: usize,
}

impl Member {
    pub fn of(message: &Message, readings: usize, checked_under: u64) -> Self {
        Self {
            message_id: message.id(),
            parent_message_id: message.parent(),
            record_key: message.record_key(),
            rank: message.rank(),
            readings,
            checked_under,
            is_forced: message.choice().is_some_and(|choice| choice.is_forced),
        }
    }
}

impl MemberEntry {
    pub(crate) fn new(Membership { file, position }: &Membership, member: Member) -> Self {
        Self { file_id: file.file_id, position: *position, member, keep_until: file.members_kept_until() }
    }

    /// It has them in the order in which they landed.
    pub fn partition(file_id: MessageId) -> String {
        format!("collected#{file_id}")
    }
}

impl Entity for MemberEntry {
    fn key(&self) -> Key {
        Key { partition: Self::partition(self.file_id), sort: format!("{:06}", self.position) }
    }

    fn expires_at(&self) -> Option<Timestamp> {
        Some(self.keep_until)
    }
}

impl Tray {
    pub fn read(transaction: &Transaction, namespace: &NamespaceId, pair: &Pair) -> Applied<Self> {
        let empty = Self { namespace: namespace.clone(), pair: pair.clone(), open: BTreeMap::new() };
        Ok(transaction.get(empty.key())?.unwrap_or(empty))
    }
}

impl Entity for Tray {
    fn key(&self) -> Key {
        Key::single(format!("tray#{}#{}", self.namespace, self.pair))
    }
}

/// If the message is a collected file, nothing more goes into it.
pub(crate) fn seal(transaction: &mut Transaction, message: &Message) -> Applied<()> {
    let Some((file, pair)) = message.collected_file().zip(message.pair()) else { return Ok(()) };
    let mut tray = Tray::read(transaction, message.namespace(), pair)?;
    let latest = tray.open.entry(file.message_type.clone()).or_default();
    if latest.as_ref().is_none_or(|open| open.file.file_id == file.file_id) {
        *latest = None;
        transaction.put(&tray);
    }
    Ok(())
}
