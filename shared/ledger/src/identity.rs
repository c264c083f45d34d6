//! The latest document that was accepted under each business key. It is written with the decision that accepts it.

use std::cmp::Ordering;

use gridpost_domain::{Code, MessageId, NamespaceId, Problem, RejectReason, Version};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::acknowledgement::Receipt;
use crate::item::{Entity, Key};
use crate::message::Message;
use crate::transaction::{Applied, Transaction};

/// What a document is to its sender.
#[derive(Debug, Clone, PartialEq)]
pub struct BusinessKey {
    /// A digest of where it counts, and of the key's values.
    pub key: String,
    pub issue: Issue,
    pub conflicting_code: &'static str,
    pub outdated_code: &'static str,
}

/// One version of a document, with one content.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Issue {
    pub version: Option<Version>,
    pub fingerprint: String,
    /// `None` for one that is split. Two namespaces' whole documents have nothing to do with each other.
    pub owner: Option<NamespaceId>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Accepted {
    message_id: MessageId,
    #[serde(rename = "edition")]
    issue: Issue,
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

impl Issue {
    fn is_related_to(&self, other: &Self) -> bool {
        match (&self.owner, &other.owner) {
            (Some(own), Some(others)) => own == others,
            _ => true,
        }
    }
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

impl BusinessKey {
    /// `None` if it is the newer one.
    fn precedent_in(&self, latest: &Accepted) -> Option<Precedent> {
        let own = self.issue.version;
        let other = latest.issue.version;
        if self.issue.fingerprint == latest.issue.fingerprint {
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
    transaction: &mut Transaction,
    message: &mut Message,
    business_keys: &[BusinessKey],
    receipt: &Receipt,
) -> Applied<Option<Precedent>> {
    transaction.prefetch(business_keys.iter().map(|business_key| Register::key_of(&business_key.key)))?;
    let mut registers = Vec::new();
    let mut superseded = None;
    for business_key in business_keys {
        let BusinessKey { key, issue, .. } = business_key;
        let previous = transaction.get::<Register>(Register::key_of(key))?.map(|register| register.latest);
        if let Some(previous) = &previous
            && previous.message_id != message.id
            && previous.issue.is_related_to(issue)
        {
            match business_key.precedent_in(previous) {
                Some(precedent) if message.replay().is_none() => return Ok(Some(precedent)),
                Some(_) => return Ok(None),
                None => superseded = Some(previous.message_id),
            }
        }
        let latest = Accepted { message_id: message.id, issue: issue.clone(), receipt: receipt.clone() };
        registers.push(Register { key: key.clone(), latest, previous, keep_until: transaction.end_of_retention() });
    }
    message.links.supersedes = superseded.or(message.links.supersedes);
    message.links.identity_keys = registers.iter().map(|register| register.key.clone()).collect();
    for register in &registers {
        transaction.put(register);
    }
    Ok(None)
}

/// For a message that reaches nobody, and whose sender has not been told otherwise, so that it can be sent again.
pub(crate) fn withdraw(transaction: &mut Transaction, message: &mut Message) -> Applied<()> {
    for key in std::mem::take(&mut message.links.identity_keys) {
        let Some(register) = transaction.get::<Register>(Register::key_of(&key))? else { continue };
        match register.previous {
            Some(previous) if previous.message_id == message.id => {
                transaction.put(&Register { previous: None, ..register })
            }
            _ if register.latest.message_id != message.id => {}
            Some(latest) => transaction.put(&Register { latest, previous: None, ..register }),
            None => transaction.delete(Register::key_of(&key)),
        }
    }
    Ok(())
}

/// A document that a hub has refused must be able to go again. Its keys may be with what it is a branch or a part of.
pub(crate) fn withdraw_refused(transaction: &mut Transaction, message: &mut Message) -> Applied<()> {
    withdraw(transaction, message)?;
    let mut source = message.parent().or(message.part_of());
    while let Some(id) = source {
        let Some(mut holder) = transaction.get::<Message>(Message::key_of(id))? else { break };
        if !holder.links.identity_keys.is_empty() {
            withdraw(transaction, &mut holder)?;
            transaction.save(&holder);
        }
        source = holder.part_of();
    }
    Ok(())
}
