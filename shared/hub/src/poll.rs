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

use crate::report::{PollLine, Report};
use crate::task::ListTask;
use crate::visit::{PollRequest, Visit};
use crate::{listing, peeking};

pub async fn poll(invocation: &Invocation<'_>, request: &PollRequest) -> Vec<PollLine> {
    let report = Report::default();
    let work = async |invocation: &Invocation<'_>| {
        // What was listed after an `apply` is fetched under that configuration, and under no older one.
        if let Some(settings) = visit_mailboxes(invocation, request, &report).await {
            let (mut renewed, request) = (invocation.clone(), PollRequest { only_fetch: true, ..request.clone() });
            renewed.settings = settings;
            report.0.borrow_mut().values_mut().for_each(|line| line.pending = 0);
            visit_mailboxes(&renewed, &request, &report).await;
        }
    };
    invocation.with_outbox(work).await;
    report.0.take().into_values().collect()
}

/// Returns the configuration that has replaced the invocation's, if a list has come across one.
async fn visit_mailboxes(invocation: &Invocation<'_>, request: &PollRequest, report: &Report) -> Option<Rc<Settings>> {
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
    let visit = async |(mailbox, connections): (&String, &Vec<(&ConnectionId, &Connection)>)| {
        let is_here = |task: &&ListTask<'_>| connections.iter().any(|(id, _)| *id == task.connection_id());
        let tasks: Vec<&ListTask<'_>> = tasks.iter().filter(is_here).filter(|_| !request.only_fetch).collect();
        let parallel = connections.iter().map(|(_, connection)| connection.max_parallel_gets).min().unwrap_or(1);
        let visit = Visit {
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
            sessions: RefCell::default(),
        };
        if let Err(error) = visit.run(connections, &tasks).await {
            tasks.iter().for_each(|task| report.error(task.connection_id(), task.namespace(), cause_chain(&error)));
        }
    };
    let visits = join_all(mailboxes.iter().map(visit));
    if tokio::time::timeout(invocation.working_time(), visits).await.is_err() {
        tracing::warn!("the poll ran out of time; the next one carries on");
    }
    newer_settings.take()
}

impl Visit<'_> {
    async fn run(&self, connections: &[(&ConnectionId, &Connection)], tasks: &[&ListTask<'_>]) -> Result<()> {
        let Some(mailbox) = self.take_lease().await? else {
            tasks.iter().for_each(|task| self.report.note(task, "not polled: another poll is still running"));
            return Ok(());
        };
        let turns = self.share_list_budget(&mailbox, connections, tasks).await;
        let poll_connection = async |(id, connection): &(&ConnectionId, &Connection)| {
            let own: Vec<_> = turns.iter().filter(|(task, _)| task.connection_id() == *id).collect();
            match connection.protocol {
                Protocol::ListGet | Protocol::MmcHub => listing::collect(self, (id, connection), &own, &mailbox).await,
                Protocol::Datahub => peeking::collect(self, &own).await,
            }
        };
        let outcomes = join_all(connections.iter().map(poll_connection)).await;
        self.release_lease().await?;
        outcomes.into_iter().collect()
    }
}
