use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use gridpost_config::{Config, Connection};
use gridpost_domain::MessageId;
use gridpost_ledger::Token;
use gridpost_runtime::settings::Settings;
use gridpost_runtime::{Invocation, Slots};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use crate::report::PollReport;
use crate::sessions::Sessions;
use crate::task::ListTask;

/// Calls start only in this first part of the invocation, so that a poll is over before the next one.
pub(crate) const STARTING_PERCENT: i32 = 55;

/// The event that `poll` takes. The schedule's own has none of these keys.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct PollRequest {
    /// Poll whether due or not, and try waiting gets at once.
    pub force: bool,
    pub schedule: Option<String>,
    /// List, and neither record nor fetch.
    pub dry_run: bool,
    /// Fetch what has been recorded, and list nothing.
    pub only_fetch: bool,
    /// The share that another poll has handed out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mailboxes: Option<Vec<String>>,
}

impl PollRequest {
    pub(crate) fn covers(&self, connection: &Connection) -> bool {
        self.mailboxes.as_ref().is_none_or(|share| share.contains(&connection.mailbox()))
    }

    pub(crate) fn tasks<'c>(&self, config: &'c Config) -> Vec<ListTask<'c>> {
        let mut tasks = ListTask::all(config);
        tasks.retain(|task| self.schedule.as_ref().is_none_or(|wanted| *wanted == task.schedule.id));
        tasks.retain(|task| self.covers(task.connection));
        tasks
    }
}

/// A poll of one mailbox, whose lease it holds.
pub(crate) struct MailboxPoll<'a> {
    pub invocation: &'a Invocation<'a>,
    pub request: &'a PollRequest,
    pub report: &'a PollReport,
    pub mailbox: String,
    pub token: Token,
    pub gets: Semaphore,
    /// A little wider than `gets`, so that storing one message does not hold up the get of the next.
    pub width: u32,
    pub slots: Slots,
    /// What the hub has listed in this poll.
    pub listed: RefCell<BTreeSet<MessageId>>,
    /// What this poll has put on a page.
    pub recorded: RefCell<BTreeSet<MessageId>>,
    /// Set if a list has found that `apply` ran meanwhile.
    pub newer_settings: &'a Cell<Option<Rc<Settings>>>,
    pub sessions: Sessions<'a>,
}
