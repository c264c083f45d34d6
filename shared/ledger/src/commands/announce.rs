//! A worker is about to call a hub. What the answer may quote is written first, since that can come before the reply.

use gridpost_domain::{AnswerTerms, ConnectionId, MessageId};

use super::claim::{Claimed, Held};
use crate::event::Happened;
use crate::expectation::{CorrelationKey, Expectation};
use crate::transaction::{Applied, Transaction};

pub struct Announcement<'a> {
    pub connection: &'a ConnectionId,
    pub request_key: &'a str,
    pub sha256: &'a str,
    pub keys: &'a [CorrelationKey<'a>],
    pub revision: Option<&'a str>,
    pub terms: Option<AnswerTerms>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Announced {
    ForTheFirstTime,
    /// The hub may have the document already.
    Again,
    ClaimLost,
}

pub fn announce(
    transaction: &mut Transaction,
    claimed: &Claimed,
    announcement: &Announcement<'_>,
) -> Applied<Announced> {
    let &Announcement { connection, request_key, sha256, keys, revision, terms } = announcement;
    let Some(Held { mut message, work, .. }) = claimed.held(transaction)? else { return Ok(Announced::ClaimLost) };
    // No call is made without this, so a worker that died earlier than here has sent nothing.
    let was_announced = claimed.message.sent.is_some();
    let mut sent = message.sent.take().unwrap_or_default();
    sent.is_repeated |= message.is_recovered || sent.was_taken || was_announced && work.tally.may_have_arrived_before();
    sent.terms = terms;
    if sent.request_key != request_key {
        request_key.clone_into(&mut sent.request_key);
        let sending = Happened::Sending {
            connection_id: connection.clone(),
            request_key: request_key.to_owned(),
            sha256: sha256.to_owned(),
        };
        message.note(transaction.now, sending);
    }
    for key in keys {
        Expectation::add(transaction, connection, *key, message.id, revision)?;
    }
    let announced = if sent.is_repeated { Announced::Again } else { Announced::ForTheFirstTime };
    message.sent = Some(sent);
    transaction.save(&message);
    Ok(announced)
}

/// A transaction holds a hundred items.
pub const KEYS_PER_TRANSACTION: usize = 90;

/// Lets an answer that quotes any of these keys find the message.
pub fn expect(
    transaction: &mut Transaction,
    id: MessageId,
    connection: &ConnectionId,
    keys: &[CorrelationKey<'_>],
    revision: Option<&str>,
) -> Applied<()> {
    transaction.prefetch(keys.iter().map(|key| Expectation::key_of(connection, *key)))?;
    for key in keys {
        Expectation::add(transaction, connection, *key, id, revision)?;
    }
    Ok(())
}

/// The hub has given the document an id of its own, which an answer may quote in place of ours.
pub fn note_correlation_id(
    transaction: &mut Transaction,
    id: MessageId,
    connection: &ConnectionId,
    correlation_id: &str,
) -> Applied<()> {
    Expectation::add(transaction, connection, CorrelationKey::Correlation(correlation_id), id, None)
}
