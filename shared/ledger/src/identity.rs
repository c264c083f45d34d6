//! The latest document that was accepted under each business key. It is written with the verdict that accepts it.

use std::cmp::Ordering;

use gridpost_domain::{Code, MessageId, NamespaceId, Problem, RejectReason, Version};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::acknowledgement::Receipt;
use crate::draft::{Applied, Draft};
use crate::item::{Entity, Key};
use crate::message::Message;

/// What a document is to its sender.
#[derive(Debug, Clone, PartialEq)]
pub struct Identity {
    /// A digest of where it counts, and of the key's values.
    pub key: String,
    pub edition: Edition,
    pub conflicting_code: &'static str,
    pub outdated_code: &'static str,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Edition {
    pub version: Option<Version>,
    pub fingerprint: String,
    /// `None` for one that is split. Two namespaces' whole documents have nothing to do with each other.
    pub owner: Option<NamespaceId>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Accepted {
    message_id: MessageId,
    edition: Edition,
    receipt: Receipt,
}

#[derive(Serialize, Deserialize)]
struct Register {
    key: String,
    latest: Accepted,
    /// It counts again if the latest is withdrawn.
    previous: Option<Accepted>,
    keep_until: Timestamp,
}

impl Register {
    fn key_of(key: &str) -> Key {
        Key::single(format!("identity#{key}"))
    }
}

impl Entity for Register {
    fn key(&self) -> Key {
        Self::key_of(&self.key)
    }

    fn expires_at(&self) -> Option<Timestamp> {
        Some(self.keep_until)
    }
}

/// Why a document that is otherwise good is not to be delivered.
pub(crate) enum Precedent {
    Copy { of: MessageId, receipt: Receipt },
    Refusal(Problem),
}

impl Identity {
    /// `None` if it is the newer one.
    fn precedent_in(&self, latest: &Accepted) -> Option<Precedent> {
        let (own, other) = (self.edition.version, latest.edition.version);
        if self.edition.fingerprint == latest.edition.fingerprint {
            return Some(Precedent::Copy { of: latest.message_id, receipt: latest.receipt.clone() });
        }
        let (code, market_code, text) = match (own, other) {
            (None, None) => {
                let text = "a document with this key was accepted before, with other content".to_owned();
                (Code::ConflictingVersion, self.conflicting_code, text)
            }
            (Some(own), Some(other)) if own == other => {
                let text = format!("version {own} of this document was accepted before, with other content");
                (Code::ConflictingVersion, self.conflicting_code, text)
            }
            (Some(own), Some(other)) if own.partial_cmp(&other) == Some(Ordering::Less) => {
                let text = format!("version {own} of this document is older than version {other}, which was accepted");
                (Code::OutdatedVersion, self.outdated_code, text)
            }
            // Versions that cannot be compared come from a change of the configuration.
            _ => return None,
        };
        let reasons = vec![RejectReason::new(market_code, &text, None)];
        let detail = format!("{text} (message {})", latest.message_id);
        Some(Precedent::Refusal(Problem { reasons, ..Problem::new(code, detail) }))
    }
}

/// Makes the message the latest under its keys, unless it has a precedent. A replay goes on even then.
pub(crate) fn register(
    draft: &mut Draft,
    message: &mut Message,
    identities: &[Identity],
    receipt: &Receipt,
) -> Applied<Option<Precedent>> {
    draft.prefetch(identities.iter().map(|identity| Register::key_of(&identity.key)))?;
    let (mut registers, mut superseded) = (Vec::new(), None);
    for Identity { key, edition, .. } in identities {
        let previous = draft.get::<Register>(Register::key_of(key))?.map(|register| register.latest);
        let latest = Accepted { message_id: message.id, edition: edition.clone(), receipt: receipt.clone() };
        registers.push(Register { key: key.clone(), latest, previous, keep_until: draft.now + draft.retention });
    }
    for (identity, register) in identities.iter().zip(&registers) {
        let is_related = |it: &&Accepted| {
            let owners = it.edition.owner.as_ref().zip(identity.edition.owner.as_ref());
            it.message_id != message.id && owners.is_none_or(|(other, own)| other == own)
        };
        let Some(previous) = register.previous.as_ref().filter(is_related) else { continue };
        if let Some(precedent) = identity.precedent_in(previous) {
            return Ok(message.replay.is_none().then_some(precedent));
        }
        superseded = Some(previous.message_id);
    }
    message.supersedes = superseded.or(message.supersedes);
    message.identity_keys = identities.iter().map(|identity| identity.key.clone()).collect();
    registers.iter().for_each(|register| draft.put(register));
    Ok(None)
}

/// For a message that reaches nobody, and whose sender has not been told otherwise, so that it can be sent again.
pub(crate) fn withdraw(draft: &mut Draft, message: &mut Message) -> Applied<()> {
    for key in std::mem::take(&mut message.identity_keys) {
        let Some(register) = draft.get::<Register>(Register::key_of(&key))? else { continue };
        match register.previous {
            Some(previous) if previous.message_id == message.id => draft.put(&Register { previous: None, ..register }),
            _ if register.latest.message_id != message.id => {}
            Some(latest) => draft.put(&Register { latest, previous: None, ..register }),
            None => draft.delete(Register::key_of(&key)),
        }
    }
    Ok(())
}

/// A document that a hub has refused must be able to go again. Its keys may be with what it is a branch or a part of.
pub(crate) fn withdraw_refused(draft: &mut Draft, message: &mut Message) -> Applied<()> {
    withdraw(draft, message)?;
    let mut source = message.parent.or(message.part_of);
    while let Some(id) = source {
        let Some(mut holder) = draft.get::<Message>(Message::key_of(id))? else { break };
        if !holder.identity_keys.is_empty() {
            withdraw(draft, &mut holder)?;
            draft.save(&holder);
        }
        source = holder.part_of;
    }
    Ok(())
}
