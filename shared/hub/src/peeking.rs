//! The protocol `datahub`: peek the oldest message of each category, store it, admit it, and only then dequeue it.

use futures::future::join_all;
use gridpost_config::Config;
use gridpost_decide::classify;
use gridpost_domain::{MessageId, PolledNamespace, State, sha256_hex, shorten};
use gridpost_ledger::{
    Classification, HubOrigin, Message, Origin, Overrides, PayloadFacts, Result, commands, keys, until,
};
use gridpost_runtime::as_payload;
use gridpost_runtime::ports::{Blob, CallError, Failure, HubSession, Peeked};
use gridpost_runtime::settings::Settings;
use jiff::Timestamp;

use crate::task::ListTask;
use crate::visit::{STARTING_PERCENT, Visit};

/// To the mailbox, emptying a connection's categories counts as one list.
pub(crate) async fn collect(visit: &Visit<'_>, turns: &[&(&ListTask<'_>, Timestamp)]) -> Result<()> {
    for (task, not_before) in turns {
        tokio::time::sleep(until(visit.invocation.now(), *not_before)).await;
        let Ok(session) = visit.session(task.connection_id(), task.connection, task.namespace()).await else {
            continue;
        };
        let began_at = visit.invocation.now();
        if !visit.begin_list(task, began_at).await? {
            break;
        }
        let drain = async |category: &String| {
            let outcome = Drain { visit, task, session: session.as_ref() }.empty(category).await;
            let outcome = outcome.map_err(|error| format!("{category}: {}", shorten(&error.detail, 600)));
            outcome.inspect_err(|detail| visit.report.error(task.connection_id(), task.namespace(), detail.clone()))
        };
        let outcomes = join_all(task.connection.categories.iter().map(drain)).await;
        let is_emptied = outcomes.iter().all(|outcome| *outcome == Ok(true));
        let error = outcomes.into_iter().find_map(Result::err);
        let noted = visit.end_list(task, (began_at, began_at), |history| {
            history.last_error.clone_from(&error);
            if error.is_none() && !visit.request.dry_run {
                history.last_success = Some(began_at);
                history.last_emptied = is_emptied.then_some(began_at).or(history.last_emptied);
                // What is left over is not to wait for the schedule's next turn.
                let is_done = !visit.request.force && visit.invocation.is_within(STARTING_PERCENT);
                history.last_scheduled_success = is_done.then_some(began_at).or(history.last_scheduled_success);
            }
        });
        noted.await?;
    }
    Ok(())
}

struct Drain<'a> {
    visit: &'a Visit<'a>,
    task: &'a ListTask<'a>,
    session: &'a dyn HubSession,
}

fn during(call: &'static str) -> impl Fn(CallError) -> CallError {
    move |error| CallError { detail: format!("the {call} failed: {}", error.detail), ..error }
}

enum Admission {
    New,
    Known,
    /// It is of no known type, perhaps because it was damaged on the way. A dequeue cannot be undone.
    InDoubt,
    /// An `apply` has just taken this poll off the schedule.
    Unscheduled,
}

impl Drain<'_> {
    /// Returns whether nothing is left.
    async fn empty(&self, category: &str) -> Result<bool, CallError> {
        let (Visit { invocation, request, report, .. }, task) = (self.visit, self.task);
        let timeout = || invocation.call_timeout(task.connection.timeout);
        let (mut dequeued, mut doubted) = (None, None::<Peeked>);
        while invocation.is_within(STARTING_PERCENT) {
            let Some(peeked) = self.session.peek(category, timeout()).await.map_err(during("peek"))? else {
                return Ok(true);
            };
            let earlier = doubted.take().filter(|earlier| earlier.hub_id == peeked.hub_id);
            report.update(task.connection_id(), task.namespace(), |line| line.listed += usize::from(earlier.is_none()));
            if request.dry_run {
                return Ok(false);
            } else if dequeued.as_ref() == Some(&peeked.hub_id) {
                return Err(CallError::denial(format!("the hub gives {} again after its dequeue", peeked.hub_id)));
            }
            let is_confirmed = earlier.as_ref().is_some_and(|earlier| earlier.blob.bytes == peeked.blob.bytes);
            match self.admit(&peeked, is_confirmed).await? {
                Admission::New => report.update(task.connection_id(), task.namespace(), |line| line.fetched += 1),
                Admission::Known => report.update(task.connection_id(), task.namespace(), |line| line.skipped += 1),
                Admission::InDoubt if earlier.is_some() => {
                    let detail = format!("two peeks of {} differ, and neither is a known document", peeked.hub_id);
                    return Err(CallError::new(Failure::Temporary, detail));
                }
                Admission::InDoubt => {
                    doubted = Some(peeked);
                    continue;
                }
                Admission::Unscheduled => return Ok(false),
            }
            self.session.dequeue(&peeked.hub_id, timeout()).await.map_err(during("dequeue"))?;
            dequeued = Some(peeked.hub_id);
        }
        report.note(task, "the rest is left for the next poll");
        Ok(false)
    }

    /// `is_confirmed` says that the peek before gave the same bytes.
    async fn admit(&self, Peeked { hub_id, blob }: &Peeked, is_confirmed: bool) -> Result<Admission> {
        let invocation = self.visit.invocation;
        let settings = invocation.latest_settings().await?;
        let id = MessageId::from_hub(self.task.connection_id(), hub_id);
        let Some((message, classification)) = self.message_for(&settings.config, id, hub_id, blob) else {
            return Ok(Admission::Unscheduled);
        };
        let has_type = !Classification::is_unknown(&classification.message_type);
        if !has_type && !is_confirmed {
            return Ok(Admission::InDoubt);
        }
        let Some(known) = self.enter(&settings, message.clone(), &classification, blob).await? else {
            return Ok(Admission::New);
        };
        let sha256 = sha256_hex(&blob.bytes);
        let was_useless = Classification::is_unknown(&known.message_type) || known.state == State::Rejected;
        if !has_type || !was_useless || known.payload.is_some_and(|payload| payload.sha256 == sha256) {
            return Ok(Admission::Known);
        }
        // What an earlier poll stored was damaged. A verdict is final, so these bytes are a message of their own.
        let whole =
            Message { id: MessageId::from_hub(self.task.connection_id(), &format!("{hub_id} {sha256}")), ..message };
        let reason = format!("a later peek gave other bytes, which are message {}", whole.id);
        let was_known = self.enter(&settings, whole, &classification, blob).await?.is_some();
        invocation.store.apply(|draft| commands::dismiss(draft, "gridpost", id, &reason)).await?;
        Ok(if was_known { Admission::Known } else { Admission::New })
    }

    /// Returns the message that the ledger had under this id before, if it had one.
    async fn enter(
        &self,
        settings: &Settings,
        mut message: Message,
        classification: &Classification,
        blob: &Blob,
    ) -> Result<Option<Message>> {
        let (invocation, id) = (self.visit.invocation, message.id);
        invocation.store.enter_keys(&message, &classification.keys).await?;
        classification.apply_to(&mut message);
        message.reply = self.keep(id, blob).await?;
        message.payload =
            Some(PayloadFacts { id, sha256: sha256_hex(&blob.bytes), size: blob.bytes.len(), wrapper: None });
        message.config_version = settings.version;
        message.note_reception(invocation.now());
        let (stored, was_known) =
            invocation.store.apply(|draft| commands::submit(draft, &settings.config, &message)).await?;
        Ok(was_known.then_some(stored))
    }

    /// Whatever it holds. What cannot be read or has no type is for `process` to reject or fail.
    fn message_for(
        &self,
        config: &Config,
        id: MessageId,
        hub_id: &str,
        blob: &Blob,
    ) -> Option<(Message, Classification)> {
        let (connection, namespace) = (self.task.connection_id(), self.task.namespace());
        let mut tasks = ListTask::all(config);
        tasks.retain(|task| task.connection_id() == connection && task.namespace() == namespace);
        let (first, none) = (tasks.first()?, Overrides::default());
        let classification = classify(first.config_set, as_payload(blob, None), None, None, &none);
        let classification = classification.unwrap_or_else(|| Classification::unknown(&none));
        let task = tasks.iter().find(|task| task.types.contains(&classification.message_type)).unwrap_or(first);
        let origin = Origin::Hub(HubOrigin {
            connection: connection.clone(),
            hub_id: hub_id.to_owned(),
            inbound_source: task.connection.inbound_source.clone(),
            content_type: None,
            correlation_id: None,
            sender: None,
        });
        let (polled, now) = (PolledNamespace(namespace.clone()), self.visit.invocation.now());
        let message = Message::new(id, origin, polled, classification.message_type.clone(), now);
        Some((Message { fallback: task.polled.fallback.clone(), ..message }, classification))
    }

    /// Returns which of the message's replies these bytes are. Another peek of it may have given others.
    async fn keep(&self, id: MessageId, blob: &Blob) -> Result<u32> {
        let (services, mut number) = (self.visit.invocation.services, 0);
        while !services.data.create(&keys::reply(id, number), blob.clone()).await?
            && services.stored(&keys::reply(id, number)).await?.bytes != blob.bytes
        {
            number += 1;
        }
        Ok(number)
    }
}
