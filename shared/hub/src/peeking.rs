//! The protocol `datahub`: peek the oldest message of each category, store it, admit it, and only then dequeue it.

use futures::future::join_all;
use gridpost_config::DatahubSettings;
use gridpost_decide::classify;
use gridpost_domain::{MessageId, State, shorten};
use gridpost_ledger::commands::{self, Admitted};
use gridpost_ledger::{Classification, Incoming, Overrides, PayloadFacts, Result};
use gridpost_runtime::ports::{Blob, CallError, Failure, Peeked, Peeking};
use gridpost_runtime::settings::Settings;
use gridpost_runtime::{Kept, as_payload};

use crate::draining::{Drained, SiblingTasks};
use crate::mailbox::ListTurn;
use crate::mailbox_poll::{MailboxPoll, STARTING_PERCENT};
use crate::task::ListTask;

pub(crate) async fn collect(poll: &MailboxPoll<'_>, settings: &DatahubSettings, turns: &[ListTurn<'_>]) -> Result<()> {
    for turn @ ListTurn { task, .. } in turns {
        let Ok(session) = poll.sessions.datahub(task, settings).await else {
            continue;
        };
        let drain = async |category: &String| {
            let outcome = Drain { poll, task, session: session.as_ref() }.empty(category).await;
            let outcome = outcome.map_err(|error| format!("{category}: {}", shorten(&error.detail, 600)));
            outcome.inspect_err(|detail| poll.report.error(task.connection_id(), task.namespace(), detail.clone()))
        };
        let drain_all = async {
            let outcomes = join_all(settings.categories.iter().map(drain)).await;
            let is_emptied = outcomes.iter().all(|outcome| *outcome == Ok(Left::Nothing));
            Drained { is_emptied, error: outcomes.into_iter().find_map(Result::err), unremoved: None }
        };
        poll.drain_in_turn(turn, drain_all).await?;
    }
    Ok(())
}

struct Drain<'a> {
    poll: &'a MailboxPoll<'a>,
    task: &'a ListTask<'a>,
    session: &'a dyn Peeking,
}

fn during(call: &'static str) -> impl Fn(CallError) -> CallError {
    move |error| CallError { detail: format!("the {call} failed: {}", error.detail), ..error }
}

/// What a category still holds after a poll.
#[derive(PartialEq, Eq)]
enum Left {
    Nothing,
    Something,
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
    async fn empty(&self, category: &str) -> Result<Left, CallError> {
        let MailboxPoll { invocation, request, report, .. } = self.poll;
        let task = self.task;
        let timeout = || invocation.call_timeout(task.connection.timeout);
        let mut dequeued = None;
        let mut doubted = None::<Peeked>;
        while invocation.is_within(STARTING_PERCENT) {
            let Some(peeked) = self.session.peek(category, timeout()).await.map_err(during("peek"))? else {
                return Ok(Left::Nothing);
            };
            let earlier = doubted.take().filter(|earlier| earlier.hub_id == peeked.hub_id);
            report.update(task.connection_id(), task.namespace(), |line| line.listed += usize::from(earlier.is_none()));
            if request.dry_run {
                return Ok(Left::Something);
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
                Admission::Unscheduled => return Ok(Left::Something),
            }
            self.session.dequeue(&peeked.hub_id, timeout()).await.map_err(during("dequeue"))?;
            dequeued = Some(peeked.hub_id);
        }
        report.note(task, "the rest is left for the next poll");
        Ok(Left::Something)
    }

    /// `is_confirmed` says that the peek before gave the same bytes.
    async fn admit(&self, peeked: &Peeked, is_confirmed: bool) -> Result<Admission> {
        let Peeked { hub_id, blob } = peeked;
        let invocation = self.poll.invocation;
        let settings = invocation.latest_settings().await?;
        let Some(incoming) = self.incoming(&settings, peeked) else { return Ok(Admission::Unscheduled) };
        let has_type = !Classification::is_unknown(&incoming.classification.message_type)
            && !as_payload(blob, None).is_damaged_archive();
        if !has_type && !is_confirmed {
            return Ok(Admission::InDoubt);
        }
        let known = match self.store_and_admit(&settings, incoming.clone(), blob).await? {
            Some(Admitted::New(_)) => return Ok(Admission::New),
            Some(Admitted::Known(known)) => known,
            None => return Ok(Admission::Known),
        };
        let sha256 = &incoming.payload.sha256;
        let was_useless = Classification::is_unknown(known.message_type()) || known.state() == State::Rejected;
        if !has_type || !was_useless || known.payload().is_some_and(|payload| payload.sha256 == *sha256) {
            return Ok(Admission::Known);
        }
        // What an earlier poll stored was damaged. A decision is final, so these bytes are a message of their own.
        let own_id = MessageId::from_hub(self.task.connection_id(), &format!("{hub_id} {sha256}"));
        let whole = Incoming { payload: PayloadFacts { id: own_id, ..incoming.payload }, ..incoming };
        let admitted = self.store_and_admit(&settings, whole, blob).await?;
        let reason = format!("a later peek gave other bytes, which are message {own_id}");
        invocation.store.apply(|transaction| commands::dismiss(transaction, "gridpost", known.id(), &reason)).await?;
        Ok(match admitted {
            Some(Admitted::New(_)) => Admission::New,
            Some(Admitted::Known(_)) | None => Admission::Known,
        })
    }

    /// `None` for a message that has been erased. Another peek of it may have given other bytes, which are kept too.
    async fn store_and_admit(
        &self,
        settings: &Settings,
        mut incoming: Incoming,
        blob: &Blob,
    ) -> Result<Option<Admitted>> {
        let invocation = self.poll.invocation;
        loop {
            match invocation.services.keep_payload(&incoming, blob).await? {
                Kept::New => break,
                Kept::Before(stored_at) => break invocation.services.stamp_again(&incoming, blob, stored_at).await?,
                Kept::Erased => return Ok(None),
                Kept::OtherBytes => incoming.reply_number += 1,
            }
        }
        invocation.store.admit(&settings.config, &incoming).await.map(Some)
    }

    /// Whatever it holds: what has no type is for `process` to reject or fail. `None` if no schedule has this poll now.
    fn incoming(&self, settings: &Settings, peeked: &Peeked) -> Option<Incoming> {
        let tasks = SiblingTasks::of(&settings.config, self.task)?;
        let no_overrides = Overrides::default();
        let classification =
            classify(tasks.first.config_set, as_payload(&peeked.blob, None), None, None, &no_overrides);
        let classification = classification.unwrap_or_else(|| Classification::unknown(&no_overrides));
        let now = self.poll.invocation.now();
        Some(Incoming {
            source: tasks.source_of(&classification.message_type, &peeked.hub_id, None, now),
            classification,
            payload: PayloadFacts::of(
                MessageId::from_hub(self.task.connection_id(), &peeked.hub_id),
                &peeked.blob.bytes,
            ),
            ordinal: 0,
            reply_number: 0,
            stored_at: now,
            config_version: settings.version,
        })
    }
}
