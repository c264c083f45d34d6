//! The protocol `datahub`: peek the oldest message of each category, store it, admit it, and only then dequeue it.

use futures::future::join_all;
use gridpost_config::Config;
use gridpost_decide::classify;
use gridpost_domain::{MessageId, PolledNamespace, sha256_hex, shorten};
use gridpost_ledger::{
    Classification, HubOrigin, Message, Origin, Overrides, PayloadFacts, Result, commands, keys, until,
};
use gridpost_runtime::as_payload;
use gridpost_runtime::ports::{Blob, CallError, HubSession, Peeked};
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
            let error = Drain { visit, task, session: session.as_ref() }.empty(category).await.err()?;
            let detail = format!("{category}: {}", shorten(&error.detail, 600));
            visit.report.error(task.connection_id(), task.namespace(), detail.clone());
            Some(detail)
        };
        let error = join_all(task.connection.categories.iter().map(drain)).await.into_iter().flatten().next();
        let noted = visit.end_list(task, (began_at, began_at), |history| {
            history.last_error.clone_from(&error);
            if error.is_none() && !visit.request.dry_run {
                history.last_success = Some(began_at);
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

impl Drain<'_> {
    async fn empty(&self, category: &str) -> Result<(), CallError> {
        let (Visit { invocation, request, report, .. }, task) = (self.visit, self.task);
        let timeout = || invocation.call_timeout(task.connection.timeout);
        let mut dequeued = None;
        while invocation.is_within(STARTING_PERCENT) {
            let Some(peeked) = self.session.peek(category, timeout()).await.map_err(during("peek"))? else {
                return Ok(());
            };
            report.update(task.connection_id(), task.namespace(), |line| line.listed += 1);
            if request.dry_run {
                return Ok(());
            } else if dequeued.as_ref() == Some(&peeked.hub_id) {
                return Err(CallError::denial(format!("the hub gives {} again after its dequeue", peeked.hub_id)));
            }
            let Some(is_known) = self.admit(&peeked).await? else { return Ok(()) };
            report.update(task.connection_id(), task.namespace(), |line| {
                *(if is_known { &mut line.skipped } else { &mut line.fetched }) += 1;
            });
            self.session.dequeue(&peeked.hub_id, timeout()).await.map_err(during("dequeue"))?;
            dequeued = Some(peeked.hub_id);
        }
        report.note(task, "the rest is left for the next poll");
        Ok(())
    }

    /// Returns whether the ledger had it before, or `None` if an `apply` has just taken this poll off the schedule.
    async fn admit(&self, Peeked { hub_id, blob }: &Peeked) -> Result<Option<bool>> {
        let invocation = self.visit.invocation;
        let settings = invocation.latest_settings().await?;
        let id = MessageId::from_hub(self.task.connection_id(), hub_id);
        let Some((mut message, classification)) = self.message_for(&settings.config, id, hub_id, blob) else {
            return Ok(None);
        };
        invocation.store.enter_keys(&message, &classification.keys).await?;
        classification.apply_to(&mut message);
        message.reply = self.keep(id, blob).await?;
        message.payload =
            Some(PayloadFacts { id, sha256: sha256_hex(&blob.bytes), size: blob.bytes.len(), wrapper: None });
        message.config_version = settings.version;
        message.note_reception(invocation.now());
        Ok(Some(invocation.store.apply(|draft| commands::submit(draft, &settings.config, &message)).await?.1))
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
