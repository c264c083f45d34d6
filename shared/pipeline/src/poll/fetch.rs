//! Gets the recorded messages. Several are fetched at once, but EOIO messages move on strictly in list order.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt};
use gridpost_config::Connection;
use gridpost_domain::{Code, ConnectionId, MessageId, NamespaceId, Problem, State, cause_chain, sha256_hex};
use tracing::Instrument;

use super::fetch_list::{FetchEntry, FetchPage, Progress};
use super::{STARTING_PERCENT, Visit};
use crate::claim::Claimed;
use crate::decide::{Overrides, classify};
use crate::invocation::as_payload;
use crate::ledger::{Message, PayloadFacts, Readiness, Stage, Transaction};
use crate::ports::{Blob, CallError, Failure};
use crate::worker::span_of;
use crate::{Result, keys};

/// How far fetching may run ahead of a slow get.
const FETCH_AHEAD: usize = 64;
const PARALLEL_PAGES: usize = 8;
const ADMITTING_PERCENT: i32 = 90;
/// After this many failed gets in a row the hub is left alone, so that the rest keep their attempts.
const FAILURES_TO_STOP: u32 = 10;

pub(super) struct Fetcher<'a> {
    visit: &'a Visit<'a>,
    connection_id: &'a ConnectionId,
    connection: &'a Connection,
    /// Of each message that this poll has tried or admitted.
    learned: RefCell<BTreeMap<MessageId, Progress>>,
    failures_in_a_row: RefCell<BTreeMap<NamespaceId, u32>>,
    entries: Vec<FetchEntry>,
}

impl<'a> Fetcher<'a> {
    pub fn new(visit: &'a Visit<'a>, connection_id: &'a ConnectionId, connection: &'a Connection) -> Self {
        let (learned, failures_in_a_row, entries) = Default::default();
        Self { visit, connection_id, connection, learned, failures_in_a_row, entries }
    }

    pub async fn fetch_pending(&mut self) -> Result<()> {
        if self.visit.request.dry_run {
            return Ok(());
        }
        let store = &self.visit.invocation.store;
        let pages = FetchPage::all_of(store, self.connection_id).await?;
        self.entries = pages.iter().flat_map(|page| page.entries.clone()).collect();
        let this = &*self;
        let (ordered, unordered): (Vec<_>, Vec<_>) = this.entries.iter().partition(|entry| entry.is_ordered);
        let (sender, mut fetched) = futures::channel::mpsc::unbounded();
        let fetch_ordered = futures::stream::iter(ordered)
            .map(async |entry| Ok((entry, this.fetch(entry).await)))
            .buffered(FETCH_AHEAD)
            .forward(sender);
        let admit_in_order = async {
            let mut blocked_types = BTreeSet::new();
            while let Some((entry, progress)) = fetched.next().await {
                let has_left = match progress {
                    Progress::Fetched if !blocked_types.contains(&entry.message_type) => this.admit(entry).await,
                    other => other == Progress::Left,
                };
                if !has_left {
                    blocked_types.insert(&entry.message_type);
                }
            }
        };
        let fetch_unordered = futures::stream::iter(unordered).for_each_concurrent(FETCH_AHEAD, async |entry| {
            this.fetch(entry).await;
        });
        let _ = futures::join!(fetch_ordered, admit_in_order, fetch_unordered);
        let learned = self.learned.borrow().clone();
        let tidied = futures::stream::iter(&pages).map(|page| page.tidy(store, &learned));
        tidied.buffer_unordered(PARALLEL_PAGES).try_collect().await
    }

    pub fn report_pending(&self) {
        let learned = self.learned.borrow();
        for entry in self.entries.iter().filter(|entry| learned.get(&entry.message_id) != Some(&Progress::Left)) {
            self.visit.report.update(self.connection_id, &entry.namespace, |line| line.pending += 1);
        }
    }

    fn may_start(&self, entry: &FetchEntry) -> bool {
        let failures = self.failures_in_a_row.borrow().get(&entry.namespace).copied().unwrap_or(0);
        failures < FAILURES_TO_STOP && self.visit.invocation.is_within(STARTING_PERCENT)
    }

    fn complain(&self, entry: &FetchEntry, error: String) {
        self.visit.report.error(self.connection_id, &entry.namespace, error);
    }

    async fn fetch(&self, entry: &FetchEntry) -> Progress {
        let known = self.learned.borrow().get(&entry.message_id).copied();
        if let Some(progress) = known.or(entry.is_fetched.then_some(Progress::Fetched)) {
            return progress;
        }
        if !self.may_start(entry) {
            return Progress::NotFetched;
        }
        let progress = self.try_fetch(entry).await.unwrap_or_else(|error| {
            self.complain(entry, cause_chain(&error));
            Progress::NotFetched
        });
        self.learned.borrow_mut().insert(entry.message_id, progress);
        progress
    }

    async fn try_fetch(&self, entry: &FetchEntry) -> Result<Progress> {
        let invocation = self.visit.invocation;
        let seen: Option<Message> = invocation.store.recall(Message::key_of(entry.message_id)).await?;
        let Some(seen) = seen.filter(|message| message.stage == Stage::Fetch) else {
            return Ok(Progress::Left);
        };
        if !self.is_ready(&seen) {
            return Ok(if seen.payload.is_some() { Progress::Fetched } else { Progress::NotFetched });
        }
        let _slot = self.visit.slots.take(&seen.job, None).await;
        if !self.may_start(entry) {
            return Ok(Progress::NotFetched);
        }
        let lease = invocation.new_lease();
        let claim = async |transaction: &mut Transaction<'_>| match transaction.latest(&seen).await? {
            Some(message) if message.job.is_held_by(lease.token) => {
                Ok(Some(Claimed { message, token: lease.token, is_probe: false }))
            }
            Some(message) if self.is_ready(&message) => {
                transaction.claim(message, lease, Some(self.connection.retry.max_attempts)).await
            }
            _ => Ok(None),
        };
        let Some(claimed) = invocation.store.transact(claim).await? else { return Ok(Progress::NotFetched) };
        let obtained = self.obtain(entry, &claimed.message).instrument(span_of(&seen)).await;
        if obtained.is_ok() {
            self.failures_in_a_row.borrow_mut().remove(&entry.namespace);
        } else {
            *self.failures_in_a_row.borrow_mut().entry(entry.namespace.clone()).or_default() += 1;
        }
        match obtained {
            Ok(payload) => self.note_fetched(entry, &claimed, payload).await,
            Err(error) => self.note_failure(entry, &claimed, &error).await.map(|()| Progress::NotFetched),
        }
    }

    fn is_ready(&self, message: &Message) -> bool {
        let now = self.visit.invocation.now();
        message.stage == Stage::Fetch
            && match message.job.readiness(now) {
                Readiness::Idle => false,
                Readiness::NotBefore(_) => self.visit.request.force && !message.job.is_running(now),
                Readiness::Ready => true,
            }
    }

    /// The payload, which is in the bucket by the time that this returns.
    async fn obtain(&self, entry: &FetchEntry, message: &Message) -> Result<Blob, CallError> {
        let (invocation, key) = (self.visit.invocation, keys::payload(message.id));
        // An earlier get may have been stored, and the hub may have dropped the message since.
        let is_repeat = message.job.attempts > 1 || !message.history.is_empty();
        if is_repeat && let Some(stored) = invocation.services.data.get(&key).await? {
            return Ok(stored);
        }
        let session = self.visit.session(self.connection_id, self.connection, &entry.namespace).await?;
        let permit = self.visit.gets.acquire().await.expect("the semaphore is never closed");
        let timeout = invocation.call_timeout(self.connection.timeout);
        if timeout < self.connection.timeout && !invocation.is_within(STARTING_PERCENT + 5) {
            return Err(CallError::new(Failure::NotAttempted, "the poll ran out of time before this get"));
        }
        let payload = session.get(message.hub().map_or("", |hub| &hub.hub_id), timeout).await?;
        drop(permit);
        // If a get removes the message, this copy is the only one: keep trying for as long as there is time.
        loop {
            match invocation.services.data.create(&key, payload.clone()).await {
                Ok(true) => return Ok(payload),
                Ok(false) => return Ok(invocation.services.stored(&key).await?),
                Err(_) if invocation.is_within(ADMITTING_PERCENT) => {
                    tokio::time::sleep(std::time::Duration::from_secs(1)).await
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    async fn note_fetched(&self, entry: &FetchEntry, claimed: &Claimed, payload: Blob) -> Result<Progress> {
        let (invocation, message) = (self.visit.invocation, &claimed.message);
        let wrapper = self.connection.dialect.get_wrapper.clone();
        let classification = invocation.config().config_set_of(&entry.namespace).and_then(|set| {
            let content_type = message.hub().and_then(|hub| hub.content_type.as_deref());
            classify(
                set,
                as_payload(&payload, wrapper.as_deref()),
                content_type,
                Some(&message.message_type),
                &Overrides::default(),
            )
        });
        let facts =
            PayloadFacts { id: message.id, sha256: sha256_hex(&payload.bytes), size: payload.bytes.len(), wrapper };
        drop(payload);
        let note = async |transaction: &mut Transaction<'_>| {
            let Some(mut message) = transaction.claimed(message, claimed.token).await? else {
                return Ok(Progress::NotFetched);
            };
            match &classification {
                Some(classification) => classification.apply_to(&mut message),
                None => message.queue_name = entry.is_ordered.then(|| (&message.message_type).into()),
            }
            message.payload = Some(facts.clone());
            message.note_reception(transaction.now);
            if entry.is_ordered {
                (message.state, message.problem) = (State::Holding, None);
                message.job.stop();
            } else {
                transaction.admit(&mut message, &invocation.config().tuning).await?;
            }
            transaction.save(message);
            Ok(if entry.is_ordered { Progress::Fetched } else { Progress::Left })
        };
        let progress = invocation.store.transact(note).await?;
        self.visit.report.update(self.connection_id, &entry.namespace, |line| line.fetched += 1);
        Ok(progress)
    }

    /// Every failed get is tried again: a refusal may be about our certificate, and not about this message.
    async fn note_failure(&self, entry: &FetchEntry, claimed: &Claimed, error: &CallError) -> Result<()> {
        let problem = Problem::new(Code::FetchFailed, &error.detail);
        self.complain(entry, format!("a get failed: {}", problem.detail));
        let note = async |transaction: &mut Transaction<'_>| {
            let Some(mut message) = transaction.claimed(&claimed.message, claimed.token).await? else { return Ok(()) };
            if error.failure == Failure::NotAttempted {
                message.job.refund(false);
            }
            transaction.retry_later(&mut message, problem.clone(), &self.connection.retry, error.retry_after).await?;
            transaction.save(message);
            Ok(())
        };
        self.visit.invocation.store.transact(note).await
    }

    /// Returns whether the message has left the list.
    async fn admit(&self, entry: &FetchEntry) -> bool {
        let invocation = self.visit.invocation;
        if !invocation.is_within(ADMITTING_PERCENT) {
            return false;
        }
        let admit = async |transaction: &mut Transaction<'_>| {
            let message: Option<Message> = transaction.get_to_change(Message::key_of(entry.message_id)).await?;
            let Some(mut message) = message.filter(|message| message.stage == Stage::Fetch) else {
                return Ok(());
            };
            transaction.admit(&mut message, &invocation.config().tuning).await?;
            transaction.save(message);
            Ok(())
        };
        match invocation.store.transact(admit).await {
            Ok(()) => {
                self.learned.borrow_mut().insert(entry.message_id, Progress::Left);
                true
            }
            Err(error) => {
                self.complain(entry, cause_chain(&error));
                false
            }
        }
    }
}
