use std::collections::BTreeSet;
use std::time::Duration;

use gridpost_domain::{MessageId, PolledNamespace, shorten};
use gridpost_ledger::commands::{IDS_PER_PAGE, Recorded};
use gridpost_ledger::{HubOrigin, Message, Origin, Result, Source, commands, keys};
use gridpost_runtime::OpenTransaction;
use gridpost_runtime::ports::Blob;
use gridpost_xml::soap::Listed;

use super::fetch_list::{expired_among, pages_of};
use super::still_listed::StillListed;
use crate::mailbox::{ListTimes, Mailbox};
use crate::mailbox_poll::MailboxPoll;
use crate::report::FRUITLESS_LIST;
use crate::sessions::SoapConnection;
use crate::task::ListTask;

const MAX_HUB_ID_BYTES: usize = 1024;
/// Recording stops here to leave time for fetching. Listing consumes nothing, so the rest is listed again.
const RECORDING_PERCENT: i32 = 45;
/// A quarter of the shortest retention. Today's says nothing of the one that a listed message was kept under.
const LONG_GAP: Duration = Duration::from_secs(6 * 3600);
const FRUITLESS_LISTS_TO_WARN: u32 = 3;

/// How far the recording of a list got.
struct Recording {
    new: usize,
    /// Those that the ledger had.
    known: Vec<MessageId>,
    is_all_recorded: bool,
}

impl MailboxPoll<'_> {
    pub(super) async fn list(&self, hub: SoapConnection<'_>, task: &ListTask<'_>, mailbox: &Mailbox) -> Result<()> {
        let connection_id = task.connection_id();
        let namespace = task.namespace();
        let Ok(session) = self.sessions.soap(hub, namespace).await else { return Ok(()) };
        let latest_arrival = self.invocation.lease_end();
        if !self.begin_list(task, latest_arrival).await? {
            return Ok(());
        }
        let timeout = self.invocation.call_timeout(task.connection.timeout);
        let asked_at = self.invocation.now();
        let reply = session.list(&task.wanted_types(), timeout).await;
        let times = ListTimes { latest_arrival, replied_at: self.invocation.now() };
        let listing = match reply {
            Ok(listing) => listing,
            Err(error) => {
                let detail = format!("the list failed: {}", shorten(&error.detail, 600));
                self.report.error(connection_id, namespace, detail.clone());
                return self.end_list(task, times, |history| history.last_error = Some(detail.clone())).await;
            }
        };
        if self.request.dry_run {
            self.report.update(connection_id, namespace, |line| line.listed += listing.len());
            return self.end_list(task, times, |_| {}).await;
        }

        let history = mailbox.history(task);
        let ids = Vec::from_iter(listing.iter().map(|entry| MessageId::from_hub(connection_id, &entry.hub_id)));
        self.listed.borrow_mut().extend(&ids);
        let note = StillListed::read(self.invocation, task, history.has_note && !ids.is_empty()).await?;
        let to_check = listing.iter().zip(&ids).filter(|(_, id)| !note.vouches_for(**id)).map(|(entry, _)| entry);
        let mut wanted = self.wanted_now(task, &Vec::from_iter(to_check)).await?;
        let count_before = wanted.len();
        // After a long gap in polling, a message that the hub still lists may have left the ledger.
        let is_after_gap =
            history.last_complete.or(history.first_wanted).is_some_and(|last| last + LONG_GAP < self.invocation.now());
        // A restore may have lost the times of all earlier lists.
        let may_have_forgotten = history.last_complete.is_none() && self.invocation.settings.was_restored();
        if is_after_gap || may_have_forgotten {
            let expired = expired_among(self.invocation, wanted.iter().map(|message| message.id())).await?;
            wanted.retain(|message| !expired.contains(&message.id()));
        }
        let are_all_alive = wanted.len() == count_before;
        let Recording { new, known, is_all_recorded } = self.record(task, wanted).await?;
        let has_note = note.update(&BTreeSet::from_iter(ids), known).await?;
        let is_complete = is_all_recorded && are_all_alive;
        let fruitless = if new == 0 && !listing.is_empty() { history.fruitless + 1 } else { 0 };
        self.report.update(connection_id, namespace, |line| {
            line.listed += listing.len();
            line.skipped += listing.len() - new;
        });
        if fruitless >= FRUITLESS_LISTS_TO_WARN {
            self.report.note(task, FRUITLESS_LIST);
        }
        self.end_list(task, times, |history| {
            history.last_success = Some(times.replied_at);
            if is_all_recorded {
                history.last_emptied = Some(asked_at);
            }
            if is_all_recorded && !self.request.force {
                history.last_scheduled_success = history.last_success;
            }
            if is_complete {
                history.last_complete = history.last_success;
            }
            history.last_error = None;
            history.fruitless = fruitless;
            history.has_note = has_note;
        })
        .await
    }

    /// The list may hold messages that arrived after an `apply`, which has come since this poll began.
    async fn wanted_now(&self, task: &ListTask<'_>, listing: &[&Listed]) -> Result<Vec<Message>> {
        if listing.is_empty() {
            return Ok(Vec::new());
        }
        let settings = self.invocation.latest_settings().await?;
        if !self.invocation.is_behind(settings.version) {
            return Ok(self.wanted_entries(task, listing, settings.version));
        }
        self.newer_settings.set(Some(settings.clone()));
        let tasks = ListTask::all(&settings.config);
        let is_same = |new: &&ListTask<'_>| new.key() == task.key() && new.connection_id() == task.connection_id();
        Ok(match tasks.iter().find(is_same) {
            Some(renewed) => self.wanted_entries(renewed, listing, settings.version),
            // Whichever schedule has the connection now lists them again.
            None if settings.config.connections.contains_key(task.connection_id()) => Vec::new(),
            None => self.wanted_entries(task, listing, settings.version),
        })
    }

    /// A new message for each entry that is for us, each once and in list order.
    fn wanted_entries(&self, task: &ListTask<'_>, listing: &[&Listed], config_version: u64) -> Vec<Message> {
        let mut seen = BTreeSet::new();
        let mut wanted = Vec::new();
        for entry in listing.iter().filter(|entry| seen.insert(&entry.hub_id)) {
            let Some(message_type) = task.wanted_type(entry) else { continue };
            if entry.hub_id.len() > MAX_HUB_ID_BYTES {
                let error = format!("the id {} is too long to be real, and was left", shorten(&entry.hub_id, 40));
                self.report.error(task.connection_id(), task.namespace(), error);
                continue;
            }
            let bounded = |text: &Option<String>| text.clone().filter(|text| text.len() <= MAX_HUB_ID_BYTES);
            let origin = Origin::Hub(HubOrigin {
                connection: task.connection_id().clone(),
                hub_id: entry.hub_id.clone(),
                inbound_source: task.connection.inbound_source.clone(),
                content_type: bounded(&entry.content_type),
                correlation_id: bounded(&entry.correlation_id),
                sender: bounded(&entry.sender),
                file: None,
            });
            // The namespace comes from the request that listed the message, never from the message.
            let polled = PolledNamespace(task.namespace().clone());
            let source = Source::new(origin, polled, task.polled.fallback.clone(), self.invocation.now());
            let id = MessageId::from_hub(task.connection_id(), &entry.hub_id);
            let qos = task.provisional_qos(entry, message_type);
            wanted.push(Message::listed(id, source, message_type.clone(), qos, config_version));
        }
        wanted
    }

    async fn record(&self, task: &ListTask<'_>, mut wanted: Vec<Message>) -> Result<Recording> {
        let mut known = Vec::new();
        let mut new = 0;
        let store = &self.invocation.store;
        if !wanted.is_empty() {
            // Pages first: an entry goes only after its message has an item.
            let pages = pages_of(store, task.connection_id()).await?;
            let paged: BTreeSet<_> = pages.iter().flat_map(|page| &page.entries).map(|it| it.message_id).collect();
            wanted.retain(|message| !paged.contains(&message.id()));
        }
        for batch in wanted.chunks(IDS_PER_PAGE) {
            if new > 0 && !self.invocation.is_within(RECORDING_PERCENT) {
                self.report.note(task, "the rest of the list is left for the next poll");
                return Ok(Recording { new, known, is_all_recorded: false });
            }
            let had = store.transact(async |open| self.record_page(open, task, batch).await).await?;
            self.recorded.borrow_mut().extend(batch.iter().map(|it| it.id()).filter(|id| !had.contains(id)));
            new += batch.len() - had.len();
            known.extend(had);
        }
        Ok(Recording { new, known, is_all_recorded: true })
    }

    /// Returns those that the ledger had. The bucket gets the page first, since only that keeps its order past a restore.
    async fn record_page(
        &self,
        open: &mut OpenTransaction<'_>,
        task: &ListTask<'_>,
        batch: &[Message],
    ) -> Result<Vec<MessageId>> {
        let Recorded { page, known } =
            open.apply(|transaction| commands::list(transaction, task.connection_id(), batch)).await?;
        if let Some(page) = page {
            let json = serde_json::to_vec(&page).expect("a page has only text keys");
            let key = keys::listed_page(open.now, &open.revision());
            self.invocation.services.data.create(&key, Blob::new(json, "application/json")).await?;
        }
        Ok(known)
    }
}
