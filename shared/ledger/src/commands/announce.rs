//! A worker is about to call a hub. What the answer may quote is written first, since that can come before the reply.

use gridpost_domain::{AnswerTerms, ConnectionId, MessageId};

use super::claim::Claimed;
use super::report::report_delivery;
use crate::breaker::{Peer, Setback};
use crate::draft::{Applied, Draft};
use crate::event::Happened;
use crate::sent::{Clue, Expectation};

pub struct Announcement<'a> {
    pub connection: &'a ConnectionId,
    pub request_key: &'a str,
    pub sha256: &'a str,
    pub clues: &'a [Clue<'a>],
    pub revision: Option<&'a str>,
    pub terms: Option<AnswerTerms>,
}

/// Returns whether the hub may already have it, or `None` if this claim no longer holds the message.
pub fn announce(draft: &mut Draft, claimed: &Claimed, announcement: &Announcement<'_>) -> Applied<Option<bool>> {
    let &Announcement { connection, request_key, sha256, clues, revision, terms } = announcement;
    let Some((mut message, ..)) = claimed.held(draft)? else { return Ok(None) };
    // No call is made without this, so a worker that died earlier than here has sent nothing.
    let was_announced = claimed.message.sent.is_some();
    let mut sent = message.sent.take().unwrap_or_default();
    sent.is_repeated |= sent.was_taken || was_announced && message.job.may_have_arrived_before();
    sent.terms = terms;
    if sent.request_key != request_key {
        request_key.clone_into(&mut sent.request_key);
        let (connection_id, request_key, sha256) = (connection.clone(), request_key.to_owned(), sha256.to_owned());
        message.note(draft.now, Happened::Sending { connection_id, request_key, sha256 });
    }
    clues.iter().try_for_each(|clue| Expectation::add(draft, connection, *clue, message.id, revision))?;
    let is_repeated = message.sent.insert(sent).is_repeated;
    draft.save(&message);
    Ok(Some(is_repeated))
}

/// A transaction holds a hundred items.
pub const SERIES_PER_TRANSACTION: usize = 90;

/// Comes before [`announce`], because a hub may quote only a series.
pub fn announce_series(
    draft: &mut Draft,
    id: MessageId,
    announcement: &Announcement<'_>,
    series: &[String],
) -> Applied<()> {
    let &Announcement { connection, revision, .. } = announcement;
    draft.prefetch(series.iter().map(|name| Expectation::key_of(connection, Clue::Series(name))))?;
    series.iter().try_for_each(|name| Expectation::add(draft, connection, Clue::Series(name), id, revision))
}

/// As [`report_delivery`], with the id that the hub gave the document. An answer may quote that in place of ours.
pub fn report_sending(
    draft: &mut Draft,
    claimed: &Claimed,
    (connection, correlation_id): (&ConnectionId, Option<&str>),
    outcome: Result<&str, &Setback>,
) -> Applied<Option<Peer>> {
    if let Some(id) = correlation_id {
        Expectation::add(draft, connection, Clue::Correlation(id), claimed.message.id, None)?;
    }
    report_delivery(draft, claimed, outcome)
}
