//! Gets a connection's recorded messages. Several are fetched at once, but EOIO messages move on strictly in list order.

use std::cell::Cell;

use futures::future::join_all;
use futures::{StreamExt, TryStreamExt};
use gridpost_domain::cause_chain;
use gridpost_ledger::{FetchEntry, FetchProgress, Message, Result, commands};
use tokio::sync::Notify;

use super::fetch_list::{entries_of, expired_on, pages_of, tidy};
use super::fetcher::Fetcher;
use super::turn::Turn;

const PARALLEL_PAGES: usize = 8;
/// Until here new messages go before those that have failed.
const FRESH_FIRST_PERCENT: i32 = 35;
const ADMITTING_PERCENT: i32 = 90;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pass {
    /// A list is still to come, and gets that may hang must not keep its messages waiting.
    Early,
    Last,
}

impl Fetcher<'_> {
    pub async fn fetch_pending(&mut self, pass: Pass) -> Result<()> {
        if self.poll.request.dry_run {
            return Ok(());
        }
        let store = &self.poll.invocation.store;
        let pages = pages_of(store, self.hub.id).await?;
        self.entries = entries_of(&pages);
        for page in &pages {
            let expired = expired_on(self.poll.invocation, page).await?;
            self.learned.borrow_mut().extend(expired.into_iter().map(|id| (id, FetchProgress::Left)));
        }
        self.turn = Turn::among(&self.entries);
        self.plan(pass).await?;

        let progressed = Notify::new();
        let is_over = Cell::new(false);
        let get_all = async {
            join_all((0..self.poll.width).map(|_| self.work_through_agenda(&progressed))).await;
            is_over.set(true);
            progressed.notify_one();
        };
        let admit_all = async {
            let mut rest = self.admit_in_order(&self.entries).await;
            while !is_over.get() {
                progressed.notified().await;
                rest = self.admit_in_order(rest).await;
            }
        };
        futures::join!(get_all, admit_all);
        // Once more from the top, for one that was listed as EO and has turned out to be EOIO.
        self.admit_in_order(&self.entries).await;

        let learned = self.learned.borrow().clone();
        let tidied = futures::stream::iter(&pages).map(|page| tidy(store, page, &learned));
        tidied.buffer_unordered(PARALLEL_PAGES).try_collect().await
    }

    async fn plan(&self, pass: Pass) -> Result<()> {
        // A poll that outlived its lease may report an unreadable reply after a later poll has fetched the message.
        for entry in self.entries.iter().filter(|entry| entry.is_unread && !entry.is_fetched) {
            self.unread.borrow_mut().entry(entry.message_id).or_insert(true);
        }
        let open = || self.entries.iter().filter(|entry| self.progress(entry).is_none());
        let repeats: Vec<&FetchEntry> = open().filter(|entry| entry.misses > 0).collect();
        self.agenda.borrow_mut().is_troubled |= !repeats.is_empty();
        if pass == Pass::Last && !repeats.is_empty() {
            // Most of them are not due, or wait for an operator, and are far quicker to read together.
            let keys: Vec<_> = repeats.iter().map(|entry| Message::key_of(entry.message_id)).collect();
            for (entry, message) in repeats.iter().zip(self.poll.invocation.store.get_many::<Message>(&keys).await?) {
                if message.as_ref().is_none_or(|message| self.ready_work(message).is_none()) {
                    self.learn(entry, FetchProgress::of(message.as_ref()));
                }
            }
        }
        self.agenda.borrow_mut().set(open().filter(|entry| pass == Pass::Last || entry.misses == 0).cloned());
        Ok(())
    }

    async fn work_through_agenda(&self, progressed: &Notify) {
        let next = || self.agenda.borrow_mut().next(!self.poll.invocation.is_within(FRESH_FIRST_PERCENT));
        while let Some(entry) = next() {
            if !self.may_start(&entry) {
                continue;
            }
            match self.attempt(&entry).await {
                Ok(FetchProgress::NotFetched | FetchProgress::Missed { times: 0, .. }) if self.is_stopped(&entry) => {}
                Ok(progress) => self.learn(&entry, progress),
                Err(error) => {
                    self.complain(&entry, cause_chain(&error));
                    self.learn(&entry, FetchProgress::NotFetched);
                }
            }
            progressed.notify_one();
        }
    }

    /// Any ordered message may turn out to share a queue name with any later one. Returns what is left.
    async fn admit_in_order<'e>(&self, entries: &'e [FetchEntry]) -> &'e [FetchEntry] {
        for (index, entry) in entries.iter().enumerate() {
            let is_out_of_the_way = match self.progress(entry) {
                Some(FetchProgress::Left) => true,
                Some(FetchProgress::Fetched) => self.admit(entry).await,
                _ => !entry.is_ordered,
            };
            if !is_out_of_the_way {
                self.turn.pass_to(entry);
                return &entries[index..];
            }
        }
        &[]
    }

    /// Returns whether the message has left the list.
    async fn admit(&self, entry: &FetchEntry) -> bool {
        let invocation = self.poll.invocation;
        if !invocation.is_within(ADMITTING_PERCENT) {
            return false;
        }
        match invocation
            .store
            .apply(|transaction| commands::release_fetched(transaction, invocation.config(), entry.message_id))
            .await
        {
            Ok(()) => self.learn(entry, FetchProgress::Left),
            Err(error) => self.complain(entry, cause_chain(&error)),
        }
        self.progress(entry) == Some(FetchProgress::Left)
    }
}
