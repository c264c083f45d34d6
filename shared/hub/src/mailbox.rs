//! What polls share about one party at one hub: who is polling it, and how often it was listed.

use std::collections::BTreeMap;
use std::time::Duration;

use gridpost_config::Connection;
use gridpost_domain::{ConnectionId, counted};
use gridpost_ledger::{Entity, Key, Lease, Result, Transaction};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::mailbox_poll::MailboxPoll;
use crate::task::ListTask;

/// A little over the hub's minute, for the difference between two clocks.
const LIST_WINDOW: Duration = Duration::from_millis(60_250);
/// A list waits this long for its turn. Without it, a tick that comes early would lose its whole minute.
const LONGEST_WAIT_FOR_TURN: Duration = Duration::from_secs(12);
/// Ticks come about a minute apart, not exactly.
const TICK_TOLERANCE: Duration = Duration::from_secs(30);
const LEASE_RETRY: Duration = Duration::from_millis(500);
const LEASE_WAITING_PERCENT: i32 = 30;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Mailbox {
    id: String,
    /// Only its holder lists and gets, which is how the limits hold across overlapping polls.
    lease: Option<Lease>,
    /// For each recent list, the latest moment at which the hub can have seen it.
    recent_lists: Vec<Timestamp>,
    pub lists: BTreeMap<String, ListHistory>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ListHistory {
    pub first_wanted: Option<Timestamp>,
    pub last_tried: Option<Timestamp>,
    pub last_success: Option<Timestamp>,
    pub last_scheduled_success: Option<Timestamp>,
    /// When the ledger was last known to hold every message that the hub lists.
    pub last_complete: Option<Timestamp>,
    /// All that the hub had for us at this moment has been recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_emptied: Option<Timestamp>,
    pub last_error: Option<String>,
    /// Lists in a row that held something, but nothing for us.
    pub fruitless: u32,
    /// Whether the bucket has a note of the messages that it keeps returning.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_note: bool,
    /// Why a file that is taken still lies in its folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unremoved: Option<String>,
}

/// A list that fits the hub's budget.
#[derive(Clone, Copy)]
pub(crate) struct ListTurn<'t> {
    pub task: &'t ListTask<'t>,
    pub not_before: Timestamp,
}

#[derive(Clone, Copy)]
pub(crate) struct ListTimes {
    /// As the list was counted before it was sent.
    pub latest_arrival: Timestamp,
    pub replied_at: Timestamp,
}

impl Entity for Mailbox {
    fn key(&self) -> Key {
        Self::key_of(&self.id)
    }
}

impl Mailbox {
    pub fn key_of(id: &str) -> Key {
        Key::single(format!("mailbox#{id}"))
    }

    pub fn history(&self, task: &ListTask<'_>) -> ListHistory {
        self.lists.get(&task.key()).cloned().unwrap_or_default()
    }

    /// When each further list may go, soonest first. There are `limit` places, and each is free a minute after its use.
    fn free_turns(&self, limit: usize, now: Timestamp) -> impl Iterator<Item = Timestamp> {
        let mut busy: Vec<Timestamp> =
            self.recent_lists.iter().map(|time| *time + LIST_WINDOW).filter(|free| *free > now).collect();
        busy.sort();
        let unused = limit.saturating_sub(busy.len());
        let surplus = busy.len().saturating_sub(limit);
        std::iter::repeat_n(now, unused).chain(busy.into_iter().skip(surplus))
    }
}

impl MailboxPoll<'_> {
    pub(crate) async fn take_lease(&self) -> Result<Option<Mailbox>> {
        let take = |transaction: &mut Transaction| {
            let new =
                Mailbox { id: self.mailbox.clone(), lease: None, recent_lists: Vec::new(), lists: BTreeMap::new() };
            let mut mailbox: Mailbox = transaction.get(new.key())?.unwrap_or(new);
            if mailbox.lease.is_some_and(|lease| lease.token != self.token && lease.until > transaction.now) {
                return Ok(None);
            }
            mailbox.lease = Some(Lease { token: self.token, until: self.invocation.lease_end() });
            let wanted = ListTask::all(self.invocation.config());
            let keys = wanted
                .iter()
                .filter(|task| task.connection.enabled && task.connection.mailbox() == self.mailbox)
                .map(ListTask::key);
            for key in keys {
                mailbox.lists.entry(key).or_default().first_wanted.get_or_insert(transaction.now);
            }
            transaction.put(&mailbox);
            Ok(Some(mailbox))
        };
        loop {
            let taken = self.invocation.store.apply(&take).await?;
            if taken.is_some() || !self.invocation.is_within(LEASE_WAITING_PERCENT) {
                return Ok(taken);
            }
            tokio::time::sleep(LEASE_RETRY).await;
        }
    }

    pub(crate) async fn release_lease(&self) -> Result<()> {
        self.update_mailbox(|mailbox, _| mailbox.lease = None).await.map(drop)
    }

    /// Returns whether this poll still held the lease.
    async fn update_mailbox(&self, change: impl Fn(&mut Mailbox, Timestamp)) -> Result<bool> {
        let update = |transaction: &mut Transaction| {
            let mailbox: Option<Mailbox> = transaction.get(Mailbox::key_of(&self.mailbox))?;
            let is_ours = |mailbox: &Mailbox| mailbox.lease.is_some_and(|lease| lease.token == self.token);
            let Some(mut mailbox) = mailbox.filter(is_ours) else { return Ok(false) };
            change(&mut mailbox, transaction.now);
            transaction.put(&mailbox);
            Ok(true)
        };
        self.invocation.store.apply(update).await
    }

    /// Counts a list before it is sent, as late as it could arrive, so that a crash cannot hide it.
    pub(crate) async fn begin_list(&self, task: &ListTask<'_>, latest_arrival: Timestamp) -> Result<bool> {
        self.update_mailbox(|mailbox, now| {
            mailbox.recent_lists.retain(|time| *time + LIST_WINDOW > now);
            mailbox.recent_lists.push(latest_arrival);
            mailbox.lists.entry(task.key()).or_default().last_tried = Some(now);
        })
        .await
    }

    pub(crate) async fn end_list(
        &self,
        task: &ListTask<'_>,
        times: ListTimes,
        change: impl Fn(&mut ListHistory),
    ) -> Result<()> {
        let update = self.update_mailbox(|mailbox, _| {
            if let Some(counted) = mailbox.recent_lists.iter_mut().find(|time| **time == times.latest_arrival) {
                *counted = times.replied_at;
            }
            change(mailbox.lists.entry(task.key()).or_default());
        });
        update.await.map(drop)
    }

    /// Picks the due lists that fit the hub's budget, longest waiting first. Returns them in schedule order.
    pub(crate) async fn share_list_budget<'t>(
        &self,
        mailbox: &Mailbox,
        connections: &[(&ConnectionId, &Connection)],
        tasks: &[&'t ListTask<'t>],
    ) -> Vec<ListTurn<'t>> {
        let now = self.invocation.now();
        let mut ready = Vec::new();
        for (index, task) in tasks.iter().enumerate() {
            let last = mailbox.history(task).last_scheduled_success;
            let is_due =
                self.request.force || last.is_none_or(|last| last + task.schedule.every <= now + TICK_TOLERANCE);
            // A namespace with no usable certificate must not use up a turn.
            match self.sessions.open_for(task).await {
                Ok(expiry) => {
                    self.report.update(task.connection_id(), task.namespace(), |it| it.certificate_expires_at = expiry);
                    ready.extend(is_due.then_some(index));
                }
                Err(error) => {
                    self.report.error(task.connection_id(), task.namespace(), error.detail.clone());
                    let note = |it: &mut Mailbox, _| {
                        it.lists.entry(task.key()).or_default().last_error = Some(error.detail.clone())
                    };
                    let _ = self.update_mailbox(note).await;
                }
            }
        }
        let limit = connections.iter().map(|(_, connection)| connection.max_lists_per_minute).min().unwrap_or(1);
        let turns = mailbox.free_turns(limit as usize, now).take_while(|turn| *turn <= now + LONGEST_WAIT_FOR_TURN);
        let turns: Vec<Timestamp> = turns.take(ready.len()).collect();
        ready.sort_by_key(|index| mailbox.history(tasks[*index]).last_tried);
        for index in ready.split_off(turns.len()) {
            self.report.note(tasks[index], format!("not listed: the hub allows {} a minute", counted(limit, "list")));
        }
        ready.sort();
        ready.into_iter().zip(turns).map(|(index, not_before)| ListTurn { task: tasks[index], not_before }).collect()
    }
}
