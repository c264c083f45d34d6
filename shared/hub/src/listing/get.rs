//! One attempt to fetch one message.

use gridpost_domain::{Code, Problem, Qos};
use gridpost_ledger::commands::{self, ClaimRequest, FetchedPayload, Got};
use gridpost_ledger::{FetchEntry, FetchProgress, Message, Phase, Result, Task, Work, keys};
use gridpost_runtime::ports::{Blob, CallError, Failure};
use gridpost_runtime::span_of;
use tracing::Instrument;

use super::agenda::Miss;
use super::fetcher::Fetcher;
use super::replies::{Replies, ReplyContent, StoredReply};
use crate::mailbox_poll::STARTING_PERCENT;

/// Why an attempt brought no message.
enum NoMessage {
    /// The get was not made after all.
    Withdrawn,
    Failed(CallError),
    Unplaced(Problem),
}

impl<E: Into<CallError>> From<E> for NoMessage {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

fn miss_of(error: &CallError) -> Miss {
    match error.reply.as_ref().map(|reply| (reply.status, reply.is_truncated)) {
        None | Some((Some(401 | 403 | 408 | 429 | 502..), _) | (_, true)) => Miss::OfHub,
        Some(_) => Miss::OfMessage,
    }
}

impl Fetcher<'_> {
    /// Its work, if that is a get which this poll may make now.
    pub(super) fn ready_work<'m>(&self, message: &'m Message) -> Option<&'m Work> {
        let Phase::Active(Task::Fetch, work) = message.phase() else { return None };
        let invocation = self.poll.invocation;
        let is_due = work.is_due(invocation.now(), self.poll.request.force);
        (is_due && !invocation.is_behind(message.config_version())).then_some(work)
    }

    pub(super) async fn attempt(&self, entry: &FetchEntry) -> Result<FetchProgress> {
        let invocation = self.poll.invocation;
        let is_new = self.poll.recorded.borrow().contains(&entry.message_id) && entry.listing.is_some();
        let stored = if is_new { None } else { invocation.store.recall(Message::key_of(entry.message_id)).await? };
        let claim = if stored.is_some() { commands::claim } else { commands::claim_listed };
        let Some(seen) = stored.or_else(|| entry.as_listed()) else { return Ok(FetchProgress::Left) };
        let Some(work) = self.ready_work(&seen) else { return Ok(FetchProgress::of(Some(&seen))) };
        let _slot = self.poll.slots.take(work, None).await;
        if !self.may_start(entry) {
            return Ok(FetchProgress::NotFetched);
        }
        let claim_request = ClaimRequest { is_early: self.poll.request.force, ..invocation.claim_request(None) };
        let claimed = invocation
            .store
            .apply(|transaction| claim(transaction, invocation.config(), &claim_request, &seen))
            .await?;
        let Some(claimed) = claimed else { return Ok(FetchProgress::NotFetched) };
        let wrapper = self.hub.settings.dialect.get_wrapper.as_deref();
        let mut replies = Replies { invocation, message: &claimed.message, wrapper, stored: Vec::new() };
        let no_message = self.obtain(entry, &mut replies).instrument(span_of(&seen)).await.err();
        let is_ordered = replies.usable().is_some_and(
            |reply| matches!(&reply.finding, ReplyContent::Message(it) if it.qos == Qos::ExactlyOnceInOrder),
        );
        let got = match no_message {
            None if is_ordered && self.turn.comes_for(entry, self.poll.width as usize).await => Got::MessageInTurn,
            None => Got::Message,
            Some(NoMessage::Withdrawn) => Got::Withdrawn,
            Some(NoMessage::Unplaced(problem)) => Got::Unplaced(problem),
            Some(NoMessage::Failed(mut error)) => {
                self.agenda.borrow_mut().note(entry, Some(miss_of(&error)));
                self.complain(entry, format!("a get failed: {}", gridpost_domain::shorten(&error.detail, 800)));
                error.detail += &what_is_kept(&replies);
                Got::Nothing(error.failed_attempt(Code::FetchFailed, error.failure != Failure::NotAttempted))
            }
        };
        if let Got::Message | Got::MessageInTurn | Got::Unplaced(_) = got {
            self.agenda.borrow_mut().note(entry, None);
            self.poll.report.update(self.hub.id, &entry.namespace, |line| line.fetched += 1);
        }
        let payload = replies.best().map(|StoredReply { number, facts, finding }| {
            let classification =
                if let ReplyContent::Message(classification) = finding { Some(classification) } else { None };
            FetchedPayload { reply_number: *number, facts, classification }
        });
        Ok(match invocation.admit_fetched(&claimed, payload.as_ref(), &got).await? {
            FetchProgress::Missed { times, .. } => FetchProgress::Missed { times, is_unread: replies.has_unreadable() },
            other => other,
        })
    }

    /// Succeeds if one of the stored replies is usable.
    async fn obtain(&self, entry: &FetchEntry, replies: &mut Replies<'_>) -> Result<(), NoMessage> {
        let invocation = self.poll.invocation;
        let message = replies.message;
        if message.attempts() > 1 || !message.history().is_empty() {
            replies.read_earlier().await?;
        }
        if replies.usable().is_some() {
            return Ok(());
        }
        let session = self.poll.sessions.soap(self.hub, &entry.namespace).await?;
        let mut permit = Some(self.poll.gets.acquire().await);
        let timeout = invocation.call_timeout(self.hub.connection.timeout);
        if timeout < self.hub.connection.timeout && !invocation.is_within(STARTING_PERCENT + 5)
            || self.is_stopped(entry)
        {
            return Err(NoMessage::Withdrawn);
        }
        let (reply, error) = match session.get(message.hub().map_or("", |hub| &hub.hub_id), timeout).await {
            Ok(reply) => (reply, None),
            Err(error) => match error.reply.as_deref().filter(|it| matches!(it.status, Some(200..300))) {
                Some(reply) => (Blob::as_received(reply.body.clone(), reply.content_type.clone()), Some(error)),
                None => return Err(error.into()),
            },
        };
        // After an odd reply the next get waits, since this one may stop the mailbox.
        if error.is_none() {
            permit.take();
        }
        let finding = replies.keep(reply).await?.finding.clone();
        if matches!(finding, ReplyContent::Unreadable(_)) {
            self.note_unreadable(entry);
        }
        match finding {
            _ if replies.usable().is_some() => Ok(()),
            ReplyContent::Message(_) => Ok(()),
            ReplyContent::Unplaced(problem) => Err(NoMessage::Unplaced(problem)),
            ReplyContent::NoMessage(what) | ReplyContent::Unreadable(what) => {
                Err(error.unwrap_or_else(|| CallError::new(Failure::Temporary, format!("the reply is {what}"))).into())
            }
        }
    }
}

fn what_is_kept(replies: &Replies<'_>) -> String {
    let Some(StoredReply { number, finding, .. }) = replies.best() else { return String::new() };
    let what = match finding {
        ReplyContent::Unplaced(problem) => &problem.detail,
        ReplyContent::NoMessage(what) | ReplyContent::Unreadable(what) => what,
        ReplyContent::Message(_) => "its document",
    };
    format!("; kept as {}: {what}", keys::reply(replies.message.id(), *number))
}
