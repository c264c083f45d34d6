//! What peeking and a folder have in common: a poll takes documents whole, one after the other, until none is left.

use gridpost_config::Config;
use gridpost_domain::{MessageTypeName, PolledNamespace};
use gridpost_ledger::{FileOrigin, HubOrigin, Origin, Result, Source, until};
use jiff::Timestamp;

use crate::mailbox::{ListTimes, ListTurn};
use crate::mailbox_poll::{MailboxPoll, STARTING_PERCENT};
use crate::task::ListTask;

#[derive(Default)]
pub(crate) struct Drained {
    pub is_emptied: bool,
    pub error: Option<String>,
    /// Why a file that is taken still lies in its folder.
    pub unremoved: Option<String>,
}

impl MailboxPoll<'_> {
    /// To the mailbox, all of `drain` counts as one list.
    pub(crate) async fn drain_in_turn(&self, turn: &ListTurn<'_>, drain: impl Future<Output = Drained>) -> Result<()> {
        tokio::time::sleep(until(self.invocation.now(), turn.not_before)).await;
        let began_at = self.invocation.now();
        if !self.begin_list(turn.task, began_at).await? {
            return Ok(());
        }
        let Drained { is_emptied, error, unremoved } = drain.await;
        self.end_list(turn.task, ListTimes { latest_arrival: began_at, replied_at: began_at }, |history| {
            history.last_error.clone_from(&error);
            if error.is_some() || self.request.dry_run {
                return;
            }
            history.last_success = Some(began_at);
            history.unremoved.clone_from(&unremoved);
            if is_emptied {
                history.last_emptied = Some(began_at);
            }
            // What is left over is not to wait for the schedule's next turn.
            if !self.request.force && self.invocation.is_within(STARTING_PERCENT) {
                history.last_scheduled_success = Some(began_at);
            }
        })
        .await
    }
}

/// The tasks that one namespace has on one connection. A document is taken whichever of them names its type.
pub(crate) struct SiblingTasks<'c> {
    pub first: ListTask<'c>,
    others: Vec<ListTask<'c>>,
}

impl<'c> SiblingTasks<'c> {
    /// `config` may be newer than the task's. `None` if it has taken this poll off the schedule.
    pub fn of(config: &'c Config, task: &ListTask<'_>) -> Option<Self> {
        let is_sibling =
            |it: &ListTask<'_>| it.connection_id() == task.connection_id() && it.namespace() == task.namespace();
        let mut tasks = ListTask::all(config).into_iter().filter(is_sibling);
        Some(Self { first: tasks.next()?, others: tasks.collect() })
    }

    pub fn source_of(
        &self,
        message_type: &MessageTypeName,
        hub_id: &str,
        file: Option<FileOrigin>,
        received_at: Timestamp,
    ) -> Source {
        let mut tasks = [&self.first].into_iter().chain(&self.others);
        let task = tasks.find(|task| task.types.contains(message_type)).unwrap_or(&self.first);
        let hub = HubOrigin { file, ..HubOrigin::new(task.connection_id(), hub_id, &task.connection.inbound_source) };
        let polled = PolledNamespace(task.namespace().clone());
        Source::new(Origin::Hub(hub), polled, task.polled.fallback.clone(), received_at)
    }
}
