//! Lists each due mailbox, records what is new, and fetches it, all within the hub's limits.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use futures::future::join_all;
use gridpost_config::{Connection, Protocol};
use gridpost_domain::{ConnectionId, cause_chain};
use gridpost_ledger::Result;
use gridpost_runtime::settings::Settings;
use gridpost_runtime::{Invocation, Slots};
use tokio::sync::Semaphore;

use crate::mailbox::ListTurn;
use crate::mailbox_poll::{MailboxPoll, PollRequest};
use crate::report::{PollLine, PollReport};
use crate::sessions::{Sessions, SoapConnection};
use crate::task::ListTask;
use crate::{folders, listing, peeking};

pub async fn poll(invocation: &Invocation<'_>, request: &PollRequest) -> Vec<PollLine> {
    let report = PollReport::default();
    let work = async |invocation: &Invocation<'_>| {
        // What was listed after an `apply` is fetched under that configuration, and under no older one.
        if let Some(settings) = poll_mailboxes(invocation, request, &report).await {
            let mut renewed = invocation.clone();
            let request = PollRequest { only_fetch: true, ..request.clone() };
            renewed.settings = settings;
            for line in report.0.borrow_mut().values_mut() {
                line.pending = 0;
            }
            poll_mailboxes(&renewed, &request, &report).await;
        }
    };
    invocation.with_outbox(work).await;
    report.into_lines()
}

/// Returns the configuration that has replaced the invocation's, if a list has come across one.
async fn poll_mailboxes(
    invocation: &Invocation<'_>,
    request: &PollRequest,
    report: &PollReport,
) -> Option<Rc<Settings>> {
    let newer_settings = Cell::new(None);
    let tasks = request.tasks(invocation.config());
    for task in tasks.iter().filter(|task| !task.connection.enabled) {
        report.note(task, "not polled: the connection is disabled");
    }
    // A connection that has left the schedule may still have messages to fetch.
    let mut mailboxes: BTreeMap<String, Vec<(&ConnectionId, &Connection)>> = BTreeMap::new();
    for (id, connection) in invocation.config().connections.iter().filter(|(_, connection)| connection.enabled) {
        if request.schedule.is_none() && request.covers(connection)
            || tasks.iter().any(|task| task.connection_id() == id)
        {
            mailboxes.entry(connection.mailbox()).or_default().push((id, connection));
        }
    }
    let poll_mailbox = async |(mailbox, connections): (&String, &Vec<(&ConnectionId, &Connection)>)| {
        let is_here = |task: &&ListTask<'_>| connections.iter().any(|(id, _)| *id == task.connection_id());
        let tasks: Vec<&ListTask<'_>> =
            if request.only_fetch { Vec::new() } else { tasks.iter().filter(is_here).collect() };
        let parallel = connections.iter().map(|(_, connection)| connection.max_parallel_gets).min().unwrap_or(1);
        let poll = MailboxPoll {
            invocation,
            request,
            report,
            mailbox: mailbox.clone(),
            token: invocation.store.clock.random(),
            gets: Semaphore::new(parallel as usize),
            width: parallel + 2,
            slots: Slots::new(parallel + 2),
            listed: RefCell::default(),
            recorded: RefCell::default(),
            newer_settings: &newer_settings,
            sessions: Sessions::new(invocation),
        };
        if let Err(error) = poll.run(connections, &tasks).await {
            for task in &tasks {
                report.error(task.connection_id(), task.namespace(), cause_chain(&error));
            }
        }
    };
    let polls = join_all(mailboxes.iter().map(poll_mailbox));
    if tokio::time::timeout(invocation.working_time(), polls).await.is_err() {
        tracing::warn!("the poll ran out of time; the next one carries on");
    }
    newer_settings.take()
}

impl MailboxPoll<'_> {
    async fn run(&self, connections: &[(&ConnectionId, &Connection)], tasks: &[&ListTask<'_>]) -> Result<()> {
        let Some(mailbox) = self.take_lease().await? else {
            for task in tasks {
                self.report.note(task, "not polled: another poll is still running");
            }
            return Ok(());
        };
        let turns = self.share_list_budget(&mailbox, connections, tasks).await;
        let poll_connection = async |(id, connection): &(&ConnectionId, &Connection)| {
            let own: Vec<ListTurn<'_>> =
                turns.iter().filter(|turn| turn.task.connection_id() == *id).copied().collect();
            match &connection.protocol {
                Protocol::ListGet(settings) | Protocol::MmcHub(settings) => {
                    listing::collect(self, SoapConnection { id, connection, settings }, &own, &mailbox).await
                }
                Protocol::Datahub(settings) => peeking::collect(self, settings, &own).await,
                Protocol::Folder(settings) => folders::collect(self, settings, &own).await,
            }
        };
        let outcomes = join_all(connections.iter().map(poll_connection)).await;
        self.release_lease().await?;
        outcomes.into_iter().collect()
    }
}
