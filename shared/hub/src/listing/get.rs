//! One attempt to fetch one message.

use gridpost_domain::{Code, Problem, Qos, State};
use gridpost_ledger::commands::{self, Bid, Got, Reply};
use gridpost_ledger::{FetchEntry, Message, Progress, Result, Stage, keys};
use gridpost_runtime::ports::{Blob, CallError, Failure};
use gridpost_runtime::span_of;
use tracing::Instrument;

use super::agenda::Miss;
use super::fetcher::Fetcher;
use super::replies::{Finding, Replies, StoredReply};
use crate::visit::STARTING_PERCENT;

/// Why an attempt brought no message.
enum Setback {
    /// The get was not made after all.
    Withdrawn,
    Failed(CallError),
    Unplaced(Problem),
}

impl<E: Into<CallError>> From<E> for Setback {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// Where a message stands that is not to be attempted now.
pub(super) fn progress_of(message: Option<&Message>) -> Progress {
    match message.filter(|message| message.stage == Stage::Fetch) {
        None => Progress::Left,
        Some(message) if message.state == State::Holding => Progress::Fetched,
        Some(message) => Progress::Missed { times: message.job.attempts, is_unread: false },
    }
}

fn miss_of(error: &CallError) -> Miss {
    match error.answer.as_ref().map(|answer| (answer.status, answer.is_truncated)) {
        None | Some((Some(401 | 403 | 408 | 429 | 502..), _) | (_, true)) => Miss::OfHub,
        Some(_) => Miss::OfMessage,
    }
}

impl Fetcher<'_> {
    pub(super) fn is_ready(&self, message: &Message) -> bool {
        let invocation = self.visit.invocation;
        let is_due = message.job.is_due(invocation.now(), self.visit.request.force);
        is_due && message.stage == Stage::Fetch && !invocation.is_behind(message.config_version)
    }

    pub(super) async fn attempt(&self, entry: &FetchEntry) -> Result<Progress> {
        let invocation = self.visit.invocation;
        let is_new = self.visit.recorded.borrow().contains(&entry.message_id) && entry.listing.is_some();
        let stored = if is_new { None } else { invocation.store.recall(Message::key_of(entry.message_id)).await? };
        let claim = if stored.is_some() { commands::claim } else { commands::claim_listed };
        let seen = stored.or_else(|| entry.as_listed());
        let Some(seen) = seen.clone().filter(|seen| self.is_ready(seen)) else { return Ok(progress_of(seen.as_ref())) };
        let _slot = self.visit.slots.take(&seen.job, None).await;
        if !self.may_start(entry) {
            return Ok(Progress::NotFetched);
        }
        let bid = Bid { is_early: self.visit.request.force, ..invocation.bid(None) };
        let claimed = invocation.store.apply(|draft| claim(draft, invocation.config(), &bid, &seen)).await?;
        let Some(claimed) = claimed else { return Ok(Progress::NotFetched) };
        let wrapper = self.connection.dialect.get_wrapper.as_deref();
        let mut replies = Replies { invocation, message: &claimed.message, wrapper, stored: Vec::new() };
        let setback = self.obtain(entry, &mut replies).instrument(span_of(&seen)).await.err();
        let is_ordered = replies
            .usable()
            .is_some_and(|reply| matches!(&reply.finding, Finding::Message(it) if it.qos == Qos::ExactlyOnceInOrder));
        let got = match setback {
            None if is_ordered && self.turn.comes_for(entry, self.visit.width as usize).await => Got::MessageInTurn,
            None => Got::Message,
            Some(Setback::Withdrawn) => Got::Withdrawn,
            Some(Setback::Unplaced(problem)) => Got::Unplaced(problem),
            Some(Setback::Failed(mut error)) => {
                self.agenda.borrow_mut().note(entry, Some(miss_of(&error)));
                self.complain(entry, format!("a get failed: {}", gridpost_domain::shorten(&error.detail, 800)));
                error.detail += &what_is_kept(&replies);
                Got::Nothing(error.setback(Code::FetchFailed, error.failure != Failure::NotAttempted))
            }
        };
        if let Got::Message | Got::MessageInTurn | Got::Unplaced(_) = got {
            self.agenda.borrow_mut().note(entry, None);
            self.visit.report.update(self.connection_id, &entry.namespace, |line| line.fetched += 1);
        }
        let reply = replies.best().map(|StoredReply { number, facts, finding }| {
            let classification = if let Finding::Message(it) = finding { Some(it) } else { None };
            Reply { number: *number, facts, classification }
        });
        if let Some(classification) = reply.as_ref().and_then(|reply| reply.classification) {
            invocation.store.enter_keys(&claimed.message, &classification.keys).await?;
        }
        let recorded =
            invocation.record(|draft| commands::fetched(draft, invocation.config(), &claimed, (reply.as_ref(), &got)));
        Ok(match recorded.await?.map_or(Progress::NotFetched, |message| progress_of(Some(&message))) {
            Progress::Missed { times, .. } => Progress::Missed { times, is_unread: replies.has_unreadable() },
            other => other,
        })
    }

    /// Succeeds if one of the stored replies is usable.
    async fn obtain(&self, entry: &FetchEntry, replies: &mut Replies<'_>) -> Result<(), Setback> {
        let (invocation, message) = (self.visit.invocation, replies.message);
        if message.job.attempts > 1 || !message.history.is_empty() {
            replies.read_earlier().await?;
        }
        if replies.usable().is_some() {
            return Ok(());
        }
        let session = self.visit.session(self.connection_id, self.connection, &entry.namespace).await?;
        let mut permit = Some(self.visit.gets.acquire().await);
        let timeout = invocation.call_timeout(self.connection.timeout);
        if timeout < self.connection.timeout && !invocation.is_within(STARTING_PERCENT + 5) || self.is_stopped(entry) {
            return Err(Setback::Withdrawn);
        }
        let (reply, error) = match session.get(message.hub().map_or("", |hub| &hub.hub_id), timeout).await {
            Ok(reply) => (reply, None),
            Err(error) => match error.answer.as_deref().filter(|it| matches!(it.status, Some(200..300))) {
                Some(answer) => {
                    (Blob { bytes: answer.body.clone(), content_type: answer.content_type.clone() }, Some(error))
                }
                None => return Err(error.into()),
            },
        };
        // After an odd reply the next get waits, since this one may stop the mailbox.
        permit.take_if(|_| error.is_none());
        let finding = replies.keep(reply).await?.finding.clone();
        if matches!(finding, Finding::Unreadable(_)) {
            self.note_unreadable(entry);
        }
        match finding {
            _ if replies.usable().is_some() => Ok(()),
            Finding::Message(_) => Ok(()),
            Finding::Unplaced(problem) => Err(Setback::Unplaced(problem)),
            Finding::NoMessage(what) | Finding::Unreadable(what) => {
                Err(error.unwrap_or_else(|| CallError::new(Failure::Temporary, format!("the reply is {what}"))).into())
            }
        }
    }
}

fn what_is_kept(replies: &Replies<'_>) -> String {
    let Some(StoredReply { number, finding, .. }) = replies.best() else { return String::new() };
    let what = match finding {
        Finding::Unplaced(problem) => &problem.detail,
        Finding::NoMessage(what) | Finding::Unreadable(what) => what,
        Finding::Message(_) => "its document",
    };
    format!("; kept as {}: {what}", keys::reply(replies.message.id, *number))
}
